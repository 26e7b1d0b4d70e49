"""Controls derived from typed fields, so that a new plug-in or option needs no code here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import Parameter, Settings
from mgt_core.contracts.specs import format_spec, parse_value
from mgt_core.models.downloads import preset_note
from mgt_core.report.page import fragment
from mgt_core.ui.jobs import QUIET, Values, key_field

HARDWARE_OPTIONS = ("seed", "device", "dtype", "quantization", "batch_size", "no_cache", "trust_remote_code")
CERTIFYING_OPTIONS = ("fpr", "confidence", "bands", "worst_group")
FITTING_OPTIONS = ("threshold", "split", "limit", "min_words", *HARDWARE_OPTIONS)
REPEAT = " Repeat it for several."
"""Advice for the command line, which a form leaves out."""
_UNSET = "(not set)"
_SIMPLE = (bool, int, float)


def _shown(parameter: Parameter, value: Any) -> Any:
    """A single value as its control holds it."""
    if parameter.role or parameter.choices:
        return _UNSET if value is None and parameter.optional else value
    if parameter.type is bool or (parameter.type in _SIMPLE and not parameter.optional):
        return value
    return "" if value is None else str(value)


def _control(parameter: Parameter, value: Any, elem_id: str, public: bool) -> Any:
    shared: dict[str, Any] = {
        "label": parameter.name.replace("_", " ").capitalize(),
        "info": " ".join(parameter.help.split()).removesuffix(REPEAT),
        "elem_id": elem_id,
        "interactive": True,
        "min_width": 400 if parameter.role else 220,
    }
    if parameter.many and (parameter.role or parameter.choices):
        listed = parameter.role.suggestions if parameter.role else parameter.choices
        custom = bool(parameter.role) and not public
        return gr.Dropdown(list(listed), value=list(value), multiselect=True, allow_custom_value=custom, **shared)
    if parameter.many:
        return gr.Textbox(", ".join(map(str, value or ())), max_lines=1, **shared)
    if parameter.role or parameter.choices:
        choices = parameter.role.suggestions if parameter.role else parameter.choices
        value = _shown(parameter, value)
        offered = dict.fromkeys([*[_UNSET] * parameter.optional, *choices, *[value] * (value is not None)])
        # Gradio checks a dropdown's value on the server, which keeps a stranger to the listed models.
        return gr.Dropdown(list(offered), value=value, allow_custom_value=bool(parameter.role) and not public, **shared)
    if parameter.type is bool:
        return gr.Checkbox(bool(value), elem_classes="mgt-box", **shared)
    # An empty number box reports 0, so a number that may be left out is typed as text.
    if parameter.type in _SIMPLE and not parameter.optional:
        return gr.Number(value, step=1 if parameter.type is int else 0.01, **shared)
    return gr.Textbox(_shown(parameter, value), max_lines=8 if parameter.name == "template" else 1, **shared)


class Fields:
    """Controls for some of the fields of a config or a plug-in. `start` replaces their defaults."""

    def __init__(
        self,
        settings: type[Settings],
        names: Iterable[str],
        prefix: str,
        start: Mapping[str, Any] | None = None,
        public: bool = False,
    ) -> None:
        known = {parameter.name: parameter for parameter in settings.parameters()}
        self._controls = []
        with gr.Row():
            for parameter in (known[name] for name in names):
                value = (start or {}).get(parameter.name, parameter.default)
                self._controls.append((parameter, _control(parameter, value, f"{prefix}-{parameter.name}", public)))
        self.inputs = [control for _, control in self._controls]

    def read(self, values: Values) -> dict[str, Any]:
        """The values that differ from their defaults. Validating them is the work of their own class."""
        given = {}
        for parameter, control in self._controls:
            value = values[control]
            value = value.strip() if isinstance(value, str) else value
            if value in (None, "", _UNSET):
                if parameter.many or (parameter.default is None and parameter.optional):
                    continue
                if not parameter.optional:
                    raise InputError(f"{control.label} is empty: give it a value.")
                value = None
            if parameter.many and isinstance(value, str):
                value = parse_value(control.label, value if value.startswith("[") else f"[{value}]")
            if value != parameter.default and not (parameter.many and tuple(value) == parameter.default):
                given[parameter.name] = value
        return given

    def show(self, settings: Mapping[str, Any]) -> Values:
        """Updates that put these values into the controls, and the defaults into the others."""
        return {c: _shown(p, settings.get(p.name, p.default)) for p, c in self._controls if not p.many}

    def defaults(self) -> Values:
        return {control: control.value for control in self.inputs}


class PluginPicker:
    """A choice of one or several plug-ins, with the description and parameters of those that are chosen.

    Anything else that the dropdown holds, such as a trained detector's folder, is passed on as a spec.
    `nothing` is the name of a further choice that stands for no plug-in, and `hidden` parameters get no control.
    With `groups`, those are choices too, as are the specs in `more`.
    """

    def __init__(
        self,
        plugins: Mapping[str, type[Plugin]],
        label: str,
        value: str | Sequence[str],
        elem_id: str,
        public: bool = False,
        nothing: str | None = None,
        hidden: Sequence[str] = (),
        opened: bool = False,
        groups: bool = False,
        more: Sequence[str] = (),
    ) -> None:
        many = not isinstance(value, str)
        self._nothing = nothing
        self.names = [*filter(None, [nothing]), *plugins, *more]
        self.names += sorted({f"@{group}" for plugin in plugins.values() for group in plugin.groups if groups})
        self.dropdown = gr.Dropdown(
            self.names,
            value=list(value) if many else value,
            multiselect=many,
            allow_custom_value=not public,
            label=label,
            elem_id=elem_id,
        )
        self._fields, self._panels, keys = {}, {}, []
        chosen = as_list(value)
        with gr.Accordion(f"{label}: descriptions and parameters", open=opened or not many):
            for name, plugin in plugins.items():
                # A stranger may choose among values, but never type a string, which could name a file.
                names = [
                    p.name
                    for p in plugin.parameters()
                    if p.name not in hidden
                    and (not public or (not p.many and (p.role or p.choices or p.type in _SIMPLE)))
                ]
                with gr.Column(visible=name in chosen) as self._panels[name]:
                    about = gr.HTML(self._about(plugin, {}), elem_id=f"{elem_id}-{name}-about")
                    presets = _presets(plugin, f"{elem_id}-{name}-preset") if plugin.presets and not public else None
                    self._fields[name] = Fields(plugin, names, f"{elem_id}-{name}", public=public)
                    self._keep_current(plugin, about, self._fields[name])
                    if presets:
                        _fill_in(presets, plugin, self._fields[name])
                    if plugin.key_variable:
                        keys.append(key_field(plugin.key_variable, f"{elem_id}-{name}-key"))
        self.inputs = [self.dropdown, *keys, *(control for each in self._fields.values() for control in each.inputs)]
        self.dropdown.change(self._show_chosen, self.dropdown, list(self._panels.values()), **QUIET)

    def _about(self, plugin: type[Plugin], values: dict[str, Any]) -> str:
        return fragment("plugin", plugin)

    def _keep_current(self, plugin: type[Plugin], about: gr.HTML, fields: Fields) -> None:
        """For a description that depends on the parameters."""

    def _show_chosen(self, value: str | list[str] | None) -> Values:
        return {panel: gr.update(visible=name in as_list(value)) for name, panel in self._panels.items()}

    def specs(self, values: Values) -> list[str]:
        return [
            format_spec(name, self._fields[name].read(values)) if name in self._fields else name
            for name in as_list(values[self.dropdown])
            if name != self._nothing
        ]


def _presets(plugin: type[Plugin], elem_id: str) -> gr.Radio:
    choices = [("defaults", ""), *((f"{name}: {preset_note(plugin, name)}", name) for name in plugin.presets)]
    return gr.Radio(choices, value="", label="Fill in a preset", elem_id=elem_id)


def _fill_in(presets: gr.Radio, plugin: type[Plugin], fields: Fields) -> None:
    presets.input(lambda name: fields.show(plugin.presets.get(name, {})), presets, fields.inputs, **QUIET)


def as_list(value: str | Sequence[str] | None) -> list[str]:
    return [each for each in ([value] if isinstance(value, str) else value or ()) if each]
