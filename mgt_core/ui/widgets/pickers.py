"""Forms for choosing data, with a preview of its table, the task, and detectors and attacks, with their parameters.

Only the chosen methods have controls, as the time that a page takes for an event grows with the square of their
number. The browser itself copies each value into one hidden box, so a click on Run can never overtake an edit.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import gradio as gr

from mgt_core.contracts import InputError, Monitor, TextAttack, registry, specs
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import DETECTION, Parameter, TaskName
from mgt_core.contracts.specs import format_spec, parse_value
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.options import ReadOptions
from mgt_core.models.hub import preset_note
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.figures.distributions import length_histogram
from mgt_core.report.page import fragment
from mgt_core.report.wording import short_name
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import EXAMPLE_CHOICE, data_choices, upload_types
from mgt_core.ui.widgets.forms import Fields, captions, from_controls, to_controls
from mgt_core.ui.widgets.panel import QUIET, JobPanel, ResultBox
from mgt_core.workflows.attack import SAMPLE_TEXT, example_of
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.data import DataResult
from mgt_core.workflows.options import FitOptions

_COLUMNS = ("text_column", "label_column", "id_column", "human_label", "human_column", "machine_column")
_AUDIT = "Looks for duplicates, and for differences in length or layout that would give machine texts away."
_FIXED = "It takes no parameters here, as it is already trained, or a set of several."
_TYPED = "Its parameters are those that are typed into the box above. To get a control for each, choose {} itself."
_SKIPPED_SHOWN = 20
_COPY = """(box, ...values) => JSON.stringify({
    ...JSON.parse(box), [%s]: Object.fromEntries(%s.map((name, place) => [name, values[place]]))
})"""


class DataPicker:
    """A form for a data set and the options for reading it, with a preview and an audit.

    The options in `without` get their controls elsewhere.
    """

    def __init__(
        self, host: Host, label: str, elem_id: str, start: str | None = EXAMPLE, without: Sequence[str] = ()
    ) -> None:
        self._host = host
        options = {option.name: option for option in ReadOptions.parameters() if option.name not in without}
        self.names: Sequence[str] = ["data", *options]
        typed = "" if host.public else " You can also type a path, or hf:owner/name for Hugging Face."
        with gr.Row(elem_classes="mgt-data"):
            self.dropdown = gr.Dropdown(
                [EXAMPLE_CHOICE],
                value=start,
                label=label,
                info=f"Pick one, or upload tables or documents.{typed}",
                allow_custom_value=True,
                scale=5,
                min_width=280,
                elem_id=elem_id,
            )
            upload = gr.UploadButton(
                "Upload",
                file_types=upload_types(host.public),
                file_count="multiple",
                size="md",
                elem_id=f"{elem_id}-upload",
            )
        with gr.Accordion(
            "Look at the data, and choose its columns", open=False, elem_id=f"{elem_id}-more"
        ) as self._more:
            self._preview = gr.HTML(padding=False, elem_id=f"{elem_id}-preview")
            with gr.Row():
                self._columns = {n: _column_picker(options[n], f"{elem_id}-{n}") for n in _COLUMNS if n in options}
            self._fields = Fields(host, ReadOptions, [name for name in options if name not in _COLUMNS], elem_id)
            panel = JobPanel(host, f"{elem_id}-audit", "Audit the data", _AUDIT)
            self._audit = ResultBox(f"{elem_id}-audit")
            with self._audit.column:
                self._lengths = gr.Plot(show_label=False)
        self._chosen_for = gr.State(start)
        """The data that the other controls were set for."""
        self.inputs = [self.dropdown, self._chosen_for, *self._columns.values(), *self._fields.inputs]
        options_set: list[Any] = [*self._columns.values(), *self._fields.inputs]
        self.changes = [self.dropdown.change, *(c.blur if isinstance(c, gr.Textbox) else c.input for c in options_set)]
        """The events after which the data may read differently. Filling in the whole form fires only the first."""

        outputs = [self._more, self._preview, self._audit.column, *self.inputs]
        upload.upload(self._use_uploads, upload, outputs, **QUIET)
        self.dropdown.change(self._switch_data, set(self.inputs), outputs, **QUIET)
        triggers = [self._more.expand, *(control.input for control in self._columns.values())]
        gr.on(triggers, self._show_preview, set(self.inputs), outputs, trigger_mode="always_last", **QUIET)
        panel.connect("audit", self.read, self._show_audit, self.inputs, self._audit.column)

    def read(self, values: Values) -> dict[str, Any]:
        chosen = {name: values[control] for name, control in self._columns.items() if values[control]}
        single = {name: chosen[name][0] for name in ("text_column", "label_column", "id_column") if name in chosen}
        return {"data": values[self.dropdown] or ""} | chosen | single | self._fields.read(values)

    def show(self, keywords: Mapping[str, Any]) -> Values:
        data = listed(keywords["data"])[0]
        columns = {control: listed(keywords.get(name)) for name, control in self._columns.items()}
        return {self.dropdown: data, self._chosen_for: data} | columns | self._fields.show(keywords)

    def _use_uploads(self, uploads: list[str]) -> Values:
        try:
            name = self._host.receive(*uploads)
        except InputError as error:
            return self._show_problem(error)
        return {self.dropdown: gr.update(choices=data_choices(), value=name)}

    def _switch_data(self, values: Values) -> Values:
        """Preview newly chosen data, and clear the columns that were picked for the table before it."""
        cleared = {}
        if values[self._chosen_for] != values[self.dropdown]:
            cleared = self.show({"data": values[self.dropdown] or ""})
            del cleared[self.dropdown]
        shown = self._show_preview(values | cleared) | {self._audit.column: gr.update(visible=False)}
        return cleared | shown | {c: shown[c] | {"value": value} for c, value in cleared.items() if c in shown}

    def _show_problem(self, error: InputError) -> Values:
        return {self._preview: self._host.message("", [error]), self._more: gr.update(open=True)}

    def _show_preview(self, values: Values) -> Values:
        try:
            table = self._host.preview(self.read(values))
        except InputError as error:
            return self._show_problem(error)
        message = self._host.message(table.reading, listed(table.problem or None))
        shown: Values = {self._preview: fragment("preview", Path(table.file).name, table.columns, table.rows) + message}
        for name, control in self._columns.items():
            shown[control] = gr.update(choices=table.labels if name == "human_label" else table.columns)
        return shown | ({self._more: gr.update(open=True)} if table.problem else {})

    def _show_audit(self, result: DataResult, call: Call, monitor: Monitor) -> Values:
        return {
            self._audit.message: describe_reading(result, self._host) + fragment("audit", result.audit),
            self._lengths: result.audit and length_histogram(result.audit),
        }


class TaskPicker:
    """A form for the task, which offers those that the chosen data allows. It is hidden while there is no choice."""

    names: Sequence[str] = ("task",)

    def __init__(self, host: Host, data: DataPicker, elem_id: str) -> None:
        self._host, self._data = host, data
        [task] = (option for option in FitOptions.parameters() if option.name == "task")
        # A loaded YAML may set the task before the choices have followed its data.
        with gr.Row(visible=False) as self._row:
            self.dropdown = gr.Dropdown(
                [DETECTION], value=DETECTION, allow_custom_value=True, elem_id=elem_id, **captions(task)
            )
        self.inputs: list[Any] = [self.dropdown]
        triggers, inputs = [*data.changes, self.dropdown.change], {*data.inputs, self.dropdown}
        gr.on(triggers, self._offer, inputs, [self.dropdown, self._row], trigger_mode="always_last", **QUIET)

    def _offer(self, values: Values) -> Any:
        try:
            tasks = self._host.tasks(self._data.read(values))
        except InputError:  # the preview or the run says what is wrong, which may depend on the task
            tasks = get_args(TaskName)
        return gr.update(choices=tasks), gr.update(visible={*tasks, values[self.dropdown]} != {DETECTION})

    def suggest(self, detectors: "PluginPicker", usual: Mapping[TaskName, Any]) -> None:
        """When the user changes the task, swap one task's `usual` detectors for the new one's. Their own stay."""

        def swap(task: TaskName, chosen: Any) -> Any:
            return usual[task] if task in usual and chosen in usual.values() else gr.skip()

        self.dropdown.input(swap, [self.dropdown, detectors.dropdown], detectors.dropdown, **QUIET)

    def read(self, values: Values) -> dict[str, Any]:
        return {} if values[self.dropdown] == DETECTION else {"task": values[self.dropdown]}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self.dropdown: keywords.get("task", DETECTION)}


def describe_reading(result: DataResult, host: Host) -> str:
    """HTML that says what was read, with the warnings and the first rows that were skipped."""
    skipped = [f"Skipped {item}." for item in result.skipped[1:_SKIPPED_SHOWN]]
    return host.message(f"Read {result.describe()}.", [*result.warnings, *skipped])


def _column_picker(option: Parameter, elem_id: str) -> gr.Dropdown:
    shared = {"value": None, "multiselect": True, "allow_custom_value": True, **captions(option)}
    return gr.Dropdown([], max_choices=None if option.many else 1, elem_id=elem_id, **shared)


def _key_box(plugin: type[Plugin], prefix: str) -> gr.Textbox:
    info = "The key is neither logged nor saved. If you leave this empty, the environment variable is read."
    shown: dict[str, Any] = {"label": plugin.key_variable, "info": info, "elem_id": f"{prefix}-{plugin.name}-key"}
    return gr.Textbox(type="password", interactive=True, visible=False, **shown)


class PluginPicker:
    """A form for the `keyword` detector, detectors or attacks: a dropdown, and the parameters of what it holds.

    Whatever else the dropdown holds, such as a group or a trained detector's folder, is passed on as a spec.
    `more` are such choices, and `hidden` parameters get no control.
    """

    def __init__(
        self,
        host: Host,
        keyword: str,
        plugins: Mapping[str, type[Plugin]],
        value: Sequence[str],
        elem_id: str,
        info: str,
        more: Sequence[str],
        hidden: Sequence[str] = (),
    ) -> None:
        self.names: Sequence[str] = [keyword]
        self._kind: registry.Kind = "attacks" if keyword == "attacks" else "detectors"
        self._many, self.choices = keyword != "detector", [*plugins, *more]
        self._default = value if self._kind == "detectors" else ()
        """What a call means that lacks the keyword."""
        self.dropdown = gr.Dropdown(
            self.choices,
            value=list(value) if self._many else value[0],
            multiselect=self._many,
            allow_custom_value=True,
            label=keyword.capitalize(),
            info=info,
            elem_id=elem_id,
        )
        self._host, self._plugins, self._elem_id = host, plugins, elem_id
        self._parameters = {
            name: [field for field in host.settable(plugin).values() if field.name not in hidden]
            for name, plugin in plugins.items()
        }
        self._box = gr.Textbox("{}", container=False, visible="hidden")
        self._filled = gr.State("")
        """Changes when the box is filled from elsewhere, so that the controls are drawn again."""
        if not self._many:
            about = gr.HTML(self._describe(value[0]), padding=False, elem_id=f"{elem_id}-about")
            self.dropdown.change(self._describe, self.dropdown, about, **QUIET)
        title = f"About these {keyword}, and their parameters" if self._many else "Its parameters and presets"
        with gr.Accordion(title, open=False) as self._fold:
            triggers = [self.dropdown.change, self._filled.change, self._fold.expand]
            gr.render([self.dropdown, self._box], triggers, show_progress="hidden")(self._draw)
        self._keys = {name: _key_box(plugin, elem_id) for name, plugin in plugins.items() if plugin.key_variable}
        self.inputs = [self.dropdown, self._box, self._filled, *self._keys.values()]
        if self._keys:
            self.dropdown.change(self._show_keys, self.dropdown, list(self._keys.values()), **QUIET)

    def _describe(self, spec: str | None) -> str:
        plugin = self._plugins.get(str(spec).partition(":")[0])
        return fragment("plugin", plugin) if plugin else ""

    def _draw(self, chosen: str | list[str] | None, box: str) -> None:
        for spec in dict.fromkeys(map(str, listed(chosen or None))):
            if spec in self._plugins:
                self._draw_plugin(self._plugins[spec], json.loads(box).get(spec, {}))
            else:
                note = _TYPED.format(name) if (name := spec.partition(":")[0]) in self._plugins else _FIXED
                gr.HTML(fragment("hint", f"{short_name(spec)}: {note}"), padding=False)

    def _draw_plugin(self, plugin: type[Plugin], held: dict[str, Any]) -> tuple[gr.HTML, Fields]:
        prefix = f"{self._elem_id}-{plugin.name}"
        about = gr.HTML(self._about(plugin, held), visible=self._many, padding=False, elem_id=f"{prefix}-about")
        as_spec = {name: format_spec(plugin.name, {"preset": name}) for name in plugin.presets}
        if offered := [name for name, spec in as_spec.items() if self._host.allows("evaluate", {self._kind: spec})]:
            choices = [("defaults", ""), *((f"{name}: {preset_note(plugin, name)}", name) for name in offered)]
            label = "Fill in a preset"
            start = self._preset_of(plugin.name, held) or ""
            presets = gr.Radio(choices, value=start, label=label, interactive=True, elem_id=f"{prefix}-preset")
        fields = Fields(self._host, plugin, [field.name for field in self._parameters[plugin.name]], prefix, held)
        if offered:
            presets.input(lambda name: fields.show(plugin.presets.get(name, {})), presets, fields.inputs, **QUIET)
        if changes := [control.change for control in fields.inputs]:
            copy = _COPY % (json.dumps(plugin.name), json.dumps(list(fields.controls)))
            gr.on(changes, None, [self._box, *fields.inputs], self._box, js=copy, trigger_mode="multiple", **QUIET)
        return about, fields

    def _about(self, plugin: type[Plugin], held: dict[str, Any]) -> str:
        return fragment("plugin", plugin)

    def _show_keys(self, chosen: str | list[str] | None) -> Values:
        names = {str(spec).partition(":")[0] for spec in listed(chosen)}
        return {field: gr.update(visible=name in names) for name, field in self._keys.items()}

    def _preset_of(self, name: str, held: Mapping[str, Any]) -> str | None:
        """The preset that a method's controls spell out, if there is one."""
        parameters = self._parameters[name]
        for preset, values in self._plugins[name].presets.items() if held else ():
            has_controls = values.keys() <= {parameter.name for parameter in parameters}
            if has_controls and held == to_controls(parameters, values) != to_controls(parameters, {}):
                return preset
        return None

    def _spec(self, name: str, held: Mapping[str, Any], also: Mapping[str, Any] = {}) -> str:
        if name not in self._plugins:
            return format_spec(name, also)
        preset = self._preset_of(name, held)
        given = {"preset": preset} if preset else from_controls(self._parameters[name], held)
        return format_spec(name, {**given, **also})

    def _specs(self, values: Values, also: Mapping[str, Any] = {}) -> list[str]:
        held = json.loads(values[self._box])
        return [self._spec(name, held.get(name, {}), also) for name in map(str, listed(values[self.dropdown] or None))]

    def read(self, values: Values) -> dict[str, Any]:
        if not (chosen := self._specs(values)):
            raise InputError("No detector is chosen: choose one from the list.")
        return {self.names[0]: chosen if self._many else chosen[0]}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        """A spec goes into its method's controls if they give it back to the letter, and else stands as typed."""
        given, chosen, box = listed(keywords.get(self.names[0], self._default)), list[str](), {}
        for spec in given:
            name = spec.partition(":")[0]
            if name in self._plugins and name not in (*given, *chosen) and "+" not in spec:
                method = specs.parse(self._kind, spec)[0][1]
                held = to_controls(self._parameters[name], method.model_dump(mode="json"))
                if self._spec(name, held) == spec:
                    box[name], spec = held, name
            chosen.append(spec)
        shown = {self._box: json.dumps(box), self._filled: uuid.uuid4().hex}
        return shown | {self.dropdown: chosen if self._many else chosen[0]}


def groups_of(plugins: Mapping[str, type[Plugin]], kind: registry.Kind) -> list[str]:
    """The groups, such as @fast, whose members are all among these plug-ins."""
    groups = sorted({group for plugin in plugins.values() for group in plugin.groups})
    return [f"@{group}" for group in groups if set(registry.group(kind, group)) <= plugins.keys()]


class AttackPicker(PluginPicker):
    """A form for attacks, which also sweeps their rate, chains them, and shows an example of each."""

    def __init__(self, host: Host, value: Sequence[str], elem_id: str, info: str, quick: bool = False) -> None:
        attacks = host.methods("attacks", quick)
        super().__init__(host, "attacks", attacks, value, elem_id, info, groups_of(attacks, "attacks"))
        with self._fold, gr.Row():
            self._rates = gr.Textbox(
                label="Try several rates",
                info="Such as 0.05, 0.2, 0.6. Each attack is run at each of these, instead of its own rate.",
                max_lines=1,
                min_width=220,
                elem_id=f"{elem_id}-sweep",
            )
            self._chain = gr.Checkbox(
                label="Combine the attacks",
                info="Apply all of them to the same copy, in the order chosen.",
                elem_classes="mgt-box",
                elem_id=f"{elem_id}-chain",
            )
        self.inputs += [self._rates, self._chain]

    def _about(self, plugin: type[Plugin], held: dict[str, Any]) -> str:
        try:
            given = from_controls(self._parameters[plugin.name], held)
            if self._host.public and issubclass(plugin, TextAttack):
                self._host.plan("try", {"text": SAMPLE_TEXT, "attacks": format_spec(plugin.name, given)})
            example = example_of(plugin, given)
        except InputError as error:
            return fragment("plugin", plugin) + self._host.message("", [error])
        return fragment("plugin", plugin, example and mark_changes(*example.values())[1])

    def _draw_plugin(self, plugin: type[Plugin], held: dict[str, Any]) -> tuple[gr.HTML, Fields]:
        about, fields = super()._draw_plugin(plugin, held)

        def redraw(values: Values) -> str:
            return self._about(plugin, {name: values[control] for name, control in fields.controls.items()})

        if issubclass(plugin, TextAttack) and (changes := [control.change for control in fields.inputs]):
            gr.on(changes, redraw, set(fields.inputs), about, trigger_mode="always_last", **QUIET)
        return about, fields

    def read(self, values: Values) -> dict[str, Any]:
        rates = str(values[self._rates] or "").strip().strip("[]")
        for name in listed(values[self.dropdown]):
            if rates and ":" in str(name):
                raise InputError(f"{name} has parameters of its own: write the sweep into it, as rate=[{rates}].")
        chosen = self._specs(values, {"rate": parse_value(str(self._rates.label), f"[{rates}]")} if rates else {})
        return {"attacks": ["+".join(chosen)] if chosen and values[self._chain] else chosen}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return super().show(keywords) | {self._rates: "", self._chain: False}
