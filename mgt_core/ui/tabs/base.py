"""What the five tabs have in common: forms that stand for one call, which can be checked, shown, loaded and run."""

import uuid
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import gradio as gr
import yaml

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.specs import has_alias
from mgt_core.report.page import fragment
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.widgets.forms import Fields, Form, Together
from mgt_core.ui.widgets.panel import PANELS, QUIET, JobPanel
from mgt_core.workflows.calls import VERBS, Call, listed
from mgt_core.workflows.study_file import calls_in, check_destinations

_MOST_CHARACTERS = 2_000_000
_NAME = "The YAML"
_KEPT_BY_PRESETS = ("data", "train", "texts", "files")
F = TypeVar("F", bound=Form)


class CommandBox:
    """Shows a tab's forms as a command and as YAML, and loads YAML into them."""

    def __init__(self, host: Host, verb: str, name: str) -> None:
        self._host, self._verb = host, verb
        with gr.Accordion(
            "This form as a command or a YAML file", open=False, elem_classes="mgt-tool", elem_id=f"{name}-recipe"
        ) as box:
            shared: dict[str, Any] = {"buttons": ["copy"], "elem_classes": "mgt-code", "autoscroll": False}
            self._command = gr.Textbox(
                label="Command", max_lines=5, interactive=False, elem_id=f"{name}-command", **shared
            )
            self._yaml = gr.Textbox(
                label="YAML",
                info="The command mgt run takes this file. You can also paste another here, and load it into the form.",
                lines=4,
                max_lines=16,
                interactive=True,
                elem_id=f"{name}-yaml",
                **shared,
            )
            with gr.Row():
                self._load = gr.Button("Load this YAML", size="sm", elem_id=f"{name}-load")
                self._upload = gr.UploadButton(
                    "Load a YAML file", file_types=[".yaml", ".yml"], size="sm", elem_id=f"{name}-yaml-upload"
                )
            self._note = gr.HTML(padding=False, elem_id=f"{name}-loaded")
        self._last_load = gr.State("")
        self.outputs = [self._command, self._yaml]
        self.triggers = [box.expand, self._last_load.change]
        """When the form should be described anew. YAML that fails to load stays in its box, to be mended."""

    def connect(self, fill: Callable[[Mapping[str, Any]], Values], controls: list[Any]) -> None:
        """Have the Load buttons `fill` the tab's `controls` from the YAML."""

        def load(text: str) -> Values:
            try:
                call, others = self._read(text or "")
            except InputError as error:
                return {self._note: self._host.message("", [error])}
            note = "Loaded into the form above."
            if others:
                note += f" It describes {others} more {'runs' if others > 1 else 'run'}, which mgt run would also do."
            return fill(call.keywords) | {self._note: self._host.message(note), self._last_load: uuid.uuid4().hex}

        def read(path: str) -> str:
            with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_MOST_CHARACTERS + 1)

        uploaded = self._upload.upload(read, self._upload, self._yaml, **QUIET)
        for on in (self._load.click, uploaded.success):
            on(load, self._yaml, [self._note, self._last_load, *controls], **QUIET)

    def _read(self, text: str) -> tuple[Call, int]:
        most = self._host.limits.characters if self._host.limits else _MOST_CHARACTERS
        if len(text) > most:
            raise InputError(f"{_NAME} is over the limit of {most:,} characters: shorten it, or use mgt run.")
        with suppress(yaml.YAMLError):  # the reading below says what is wrong with it
            if self._host.public and has_alias(text):
                raise InputError(f"{_NAME} has an alias, which this server does not read: write its value out.")
        calls = list(calls_in(text, _NAME))
        if not (matching := [call for call in calls if call.verb == self._verb]):
            verb = calls[0].verb if calls else "no"
            raise InputError(f"{_NAME} describes a {verb} run, and this tab needs a section {self._verb}.")
        call = self._host.plan(self._verb, matching[0].keywords)
        check_destinations(call, _NAME)
        if "files" in call.inputs or "exclude" in call.options or len(listed(call.inputs.get("texts"))) > 1:
            raise InputError(f"{_NAME} names files or several texts, which this tab cannot fill in: use mgt run.")
        if self._verb != "evaluate" and len(listed(call.inputs.get("data"))) > 1:
            raise InputError(f"{_NAME} names several data sets, and this tab takes one: use mgt run.")
        return call, len(calls) - 1


class Tab:
    """A page of forms that stand for one call of a verb, with a button to run it and a place for its result."""

    title: ClassVar[str]
    verb: ClassVar[str]
    about: ClassVar[str]
    hint: ClassVar[str]
    kept: ClassVar[str] = ""
    """What a stopped job leaves."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __init__(self, host: Host) -> None:
        self.host, self.name = host, self.title.lower()
        self._forms: list[Form] = []
        self._presets: dict[gr.Button, Mapping[str, Any]] = {}
        self._data_keywords: set[str] = set()
        self.panels: list[JobPanel] = []
        PANELS.set(self.panels)
        self._folded: list[Fields] = []
        self.lay_out()

    def lay_out(self) -> None:
        """Add the tab's controls, and connect them."""
        raise NotImplementedError

    def introduce(self) -> None:
        """Add the sentences that say what the tab is for."""
        gr.Markdown(self.about, elem_classes="mgt-introduction")

    def add(self, form: F) -> F:
        """Make a form part of the tab's call."""
        self._forms.append(form)
        return form

    def fields(self, *names: str, start: Mapping[str, Any] = {}) -> Fields:
        """Add controls for these options of the tab's verb. `start` replaces their defaults."""
        return self.add(Fields(self.host, VERBS[self.verb].config, names, self.name, start))

    def offer_presets(self) -> None:
        """Add a button for each preset. A preset leaves alone the forms above it, which hold the data."""
        self._data_keywords = {name for form in self._forms for name in form.names} | set(_KEPT_BY_PRESETS)
        with gr.Row(elem_classes="mgt-presets"):
            gr.Markdown("Presets", elem_classes="mgt-caption")
            for label, keywords in self.presets.items():
                if self.host.allows(self.verb, keywords):
                    self._presets[gr.Button(label, size="sm", scale=0, min_width=0)] = keywords

    def more_settings(
        self,
        sections: Mapping[str, Sequence[str]] = {},
        start: Mapping[str, Any] = {},
        first: Callable[[], object] = lambda: None,
    ) -> None:
        """Fold away what `first` adds, these sections of options, and then every option that has no control yet."""
        with gr.Accordion("More settings", open=False, elem_id=f"{self.name}-settings"):
            first()
            for title, names in sections.items():
                self._section(title, names, start)
            placed = {name for form in self._forms for name in form.names}
            rest = [name for name in VERBS[self.verb].config.model_fields if name not in placed]
            self._section("Seed and more" if self.host.public else "Seed, hardware and more", rest, start)

    def _section(self, title: str, names: Sequence[str], start: Mapping[str, Any]) -> None:
        heading = gr.Markdown(f"**{title}**")
        self._folded.append(fields := self.fields(*names, start=start))
        heading.visible = bool(fields.inputs)

    @property
    def inputs(self) -> list[Any]:
        return Together(*self._forms).inputs

    def keywords(self, values: Values) -> dict[str, Any]:
        """What the forms hold, as keywords of the tab's verb."""
        return Together(*self._forms).read(values)

    def plan(self, values: Values) -> Call:
        """The checked call that the forms stand for."""
        return self.host.plan(self.verb, self.keywords(values))

    def fill(self, keywords: Mapping[str, Any], kept: Set[str] = frozenset()) -> Values:
        """The values that make the forms stand for these keywords. A form with a `kept` keyword is left alone."""
        return Together(*(form for form in self._forms if kept.isdisjoint(form.names))).show(keywords)

    def show(self, result: Any, call: Call, monitor: Monitor) -> Values:
        """The updates that show the result of a call."""
        raise NotImplementedError

    def actions(self) -> None:
        """Add the Run button, below a line that names the folded settings which have been changed."""
        self._changed = gr.HTML(padding=False, elem_id=f"{self.name}-changed")
        self.panel = JobPanel(self.host, self.name, self.verb.capitalize(), self.hint, self.kept, main=True)

    def connect(self, results: gr.Column, *outputs: Any, live: Callable[[Monitor], Values] | None = None) -> None:
        """Add the command box, and wire up Run, the presets and the check after each edit. See `JobPanel.connect`."""
        self._command_box = CommandBox(self.host, self.verb, self.name)
        panel = self.panel
        panel.connect(self.verb, self.keywords, self.show, self.inputs, results, outputs, live=live, fill=self.fill)
        # A text is sent once its box is left, and not with every key.
        edits = [c.blur if getattr(c, "lines", 1) > 1 else c.change for c in self.inputs if not isinstance(c, gr.State)]
        self._command_box.connect(self.fill, self.inputs)
        checking = (self._check, set(self.inputs), [panel.problem, self._changed, *self._command_box.outputs])
        # A control that is folded away reports no change, so whatever fills one must ask for the check itself.
        triggers = [*edits, *self._command_box.triggers, panel.wanted.change]
        gr.on(triggers, *checking, trigger_mode="always_last", **QUIET)
        for button, keywords in self._presets.items():
            fill = partial(self.fill, keywords, self._data_keywords)
            button.click(fill, outputs=self.inputs, **QUIET).then(*checking, **QUIET)

    def _check(self, values: Values) -> tuple[str, str, str, str]:
        """The forms' problem, their changed settings, their command and their YAML."""
        changes = "; ".join(change for fields in self._folded for change in fields.changed(values))
        changed = fragment("hint", changes and f"Changed under “More settings”. {changes}.")
        try:
            call = self.plan(values)
        except InputError as error:
            return self.host.message("", [error]), changed, "", ""
        return "", changed, call.command(), call.to_yaml()
