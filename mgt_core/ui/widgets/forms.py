"""Controls derived from typed fields, so that a new plug-in or option needs no code here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import gradio as gr

from mgt_core.contracts import InputError
from mgt_core.contracts.settings import Parameter, Settings
from mgt_core.contracts.specs import format_value, parse_value
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.labels import label_of, with_field_names
from mgt_core.ui.sources import SMALL_MODELS, is_upload
from mgt_core.workflows.calls import listed

_REPEAT = " Repeat it for several."
"""Advice for the command line, which a form leaves out."""
_UNSET = "(not set)"
_SIMPLE = (bool, int, float)


class Form(Protocol):
    """Controls that stand for some keywords of a call."""

    names: Sequence[str]
    inputs: list[Any]

    def read(self, values: Values) -> dict[str, Any]:
        """The keywords that these values of its inputs stand for."""

    def show(self, keywords: Mapping[str, Any]) -> Values:
        """The value of each input that makes `read` give these keywords."""


def captions(parameter: Parameter) -> dict[str, Any]:
    """The label and the help of a parameter's control."""
    return {
        "label": label_of(parameter),
        "info": with_field_names(" ".join(parameter.help.split()).replace(_REPEAT, "")),
    }


def _to_control(parameter: Parameter, value: Any) -> Any:
    """A value as its control holds it."""
    if parameter.many:
        listing = parameter.role or parameter.choices
        return listed(value) if listing else ", ".join(map(format_value, listed(value)))
    if parameter.role or parameter.choices:
        return _UNSET if value is None and parameter.optional else value
    if parameter.type is bool or (parameter.type in _SIMPLE and not parameter.optional):
        return value
    return "" if value is None else str(value)


def _choices(parameter: Parameter, host: Host) -> list[Any]:
    offered = [*(parameter.role.suggestions if parameter.role else parameter.choices), *listed(parameter.default)]
    if parameter.role and host.limits:
        # Nothing says what kind of model the operator has added.
        offered = [name for name in host.limits.models if name in offered or name not in SMALL_MODELS]
    return list(dict.fromkeys([_UNSET, *offered] if parameter.optional and not parameter.many else offered))


def _control(parameter: Parameter, held: Any, elem_id: str, host: Host) -> Any:
    shared = {"value": held, "elem_id": elem_id, "interactive": True, "min_width": 280 if parameter.role else 220}
    shared |= captions(parameter)
    if parameter.role or parameter.choices:
        custom = bool(parameter.role)
        return gr.Dropdown(_choices(parameter, host), multiselect=parameter.many, allow_custom_value=custom, **shared)
    if parameter.type is bool:
        return gr.Checkbox(elem_classes="mgt-box", **shared)
    # An empty number box reports 0, so a number that may be left out is typed as text.
    if parameter.type in _SIMPLE and not parameter.optional and not parameter.many:
        return gr.Number(step=1 if parameter.type is int else 0.01, **shared)
    return gr.Textbox(max_lines=8 if parameter.name == "template" else 1, **shared)


def to_controls(parameters: Iterable[Parameter], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """By name, what the controls hold for these keywords."""
    return {p.name: _to_control(p, keywords.get(p.name, p.default)) for p in parameters}


def from_controls(parameters: Iterable[Parameter], held: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that differ from their defaults. Validating them is the work of their own class."""
    given = {}
    for parameter in (p for p in parameters if p.name in held):
        value = held[parameter.name]
        # A template's own line ends are part of the prompt.
        value = value.strip() if isinstance(value, str) and parameter.name != "template" else value
        if value in (None, "", _UNSET):
            if parameter.many or (parameter.default is None and parameter.optional):
                continue
            if not parameter.optional:
                raise InputError(f"{label_of(parameter)} is empty: give it a value.")
            value = None
        if value == _to_control(parameter, parameter.default):
            continue
        if parameter.many and isinstance(value, str):
            value = parse_value(label_of(parameter), value if value.startswith("[") else f"[{value}]")
        given[parameter.name] = value
    return given


class Fields:
    """Controls for those of the named fields that the host lets a user set. `start` replaces their defaults."""

    def __init__(
        self, host: Host, settings: type[Settings], names: Iterable[str], prefix: str, start: Mapping[str, Any] = {}
    ) -> None:
        self.names: Sequence[str] = list(names)
        known = host.settable(settings)
        self._parameters = [known[name] for name in self.names if name in known]
        held = to_controls(self._parameters, {}) | dict(start)
        with gr.Row():
            self.controls = {p.name: _control(p, held[p.name], f"{prefix}-{p.name}", host) for p in self._parameters}
        self.inputs = list(self.controls.values())

    def read(self, values: Values) -> dict[str, Any]:
        return from_controls(self._parameters, {name: values[control] for name, control in self.controls.items()})

    def changed(self, values: Values) -> list[str]:
        """Each control that no longer holds its first value, in words."""
        said = []
        for control in self.inputs:
            if (held := values[control]) != control.value and (held or control.value):
                words = (
                    {True: "yes", False: "no"}[held] if isinstance(held, bool) else ", ".join(map(str, listed(held)))
                )
                said.append(f"{control.label}: {words or 'empty'}")
        return said

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self.controls[name]: held for name, held in to_controls(self._parameters, keywords).items()}


class Together:
    """Several forms as one."""

    def __init__(self, *forms: Form) -> None:
        self._forms = forms
        self.names: Sequence[str] = [name for form in forms for name in form.names]
        self.inputs = [control for form in forms for control in form.inputs]

    def read(self, values: Values) -> dict[str, Any]:
        return {name: value for form in self._forms for name, value in form.read(values).items()}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {control: value for form in self._forms for control, value in form.show(keywords).items()}


class Uploads:
    """A form for a box of uploaded files."""

    def __init__(self, keyword: str, **look: Any) -> None:
        self.names: Sequence[str] = (keyword,)
        self.box = gr.File(file_count="multiple", **look)
        self.inputs: list[Any] = [self.box]

    def read(self, values: Values) -> dict[str, Any]:
        return {self.names[0]: list(map(str, values[self.box] or ()))}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        """Gradio deletes its uploads after a day. A part of them must not pass for all."""
        files = listed(keywords.get(self.names[0]))
        return {self.box: files if files and all(map(is_upload, files)) else None}
