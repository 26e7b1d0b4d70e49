"""Choosing detectors or attacks, with the description and parameters of those that are chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, registry, specs
from mgt_core.contracts.plugins import Plugin
from mgt_core.models.downloads import preset_note
from mgt_core.report.page import fragment
from mgt_core.ui.forms import Fields
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import QUIET, key_field
from mgt_core.workflows.calls import listed


class PluginPicker:
    """`keyword` is detector, detectors or attacks.

    Whatever else the dropdown holds, such as a group or a trained detector's folder, is passed on as a spec.
    `more` are such choices, and `hidden` parameters get no control. `default` is what the keyword's absence means.
    """

    def __init__(
        self,
        host: Host,
        keyword: str,
        plugins: Mapping[str, type[Plugin]],
        value: Sequence[str],
        elem_id: str,
        *,
        info: str,
        default: Sequence[str] = (),
        hidden: Sequence[str] = (),
        more: Sequence[str] = (),
        opened: bool = False,
    ) -> None:
        self.names: Sequence[str] = [keyword]
        self._kind: registry.Kind = "attacks" if keyword == "attacks" else "detectors"
        self._many, self._default, self.choices = keyword != "detector", default, [*plugins, *more]
        self.dropdown = gr.Dropdown(
            self.choices,
            value=list(value) if self._many else value[0],
            multiselect=self._many,
            allow_custom_value=True,
            label=keyword.capitalize(),
            info=info,
            elem_id=elem_id,
        )
        self._fields, self._panels, keys = {}, {}, []
        with gr.Accordion(f"{keyword.capitalize()}: descriptions and parameters", open=opened):
            for name, plugin in plugins.items():
                with gr.Column(visible=name in value) as self._panels[name]:
                    about = gr.HTML(self._about(plugin, {}), padding=False, elem_id=f"{elem_id}-{name}-about")
                    presets = _presets(plugin, host, f"{elem_id}-{name}-preset")
                    own = [parameter.name for parameter in plugin.parameters() if parameter.name not in hidden]
                    self._fields[name] = Fields(host, plugin, own, f"{elem_id}-{name}")
                    self._keep_current(plugin, about, self._fields[name])
                    if presets:
                        _fill_in(presets, plugin, self._fields[name])
                    if plugin.key_variable:
                        keys.append(key_field(plugin.key_variable, f"{elem_id}-{name}-key"))
            shared = self._shared_controls()
        own_controls = (control for each in self._fields.values() for control in each.inputs)
        self.inputs = [self.dropdown, *keys, *own_controls, *shared]
        self.dropdown.change(self._show_chosen, self.dropdown, list(self._panels.values()), **QUIET)

    def _shared_controls(self) -> list[Any]:
        return []

    def _about(self, plugin: type[Plugin], values: dict[str, Any]) -> str:
        return fragment("plugin", plugin)

    def _keep_current(self, plugin: type[Plugin], about: gr.HTML, fields: Fields) -> None:
        """For a description that depends on the parameters."""

    def _show_chosen(self, value: str | list[str] | None) -> Values:
        return {panel: gr.update(visible=name in listed(value)) for name, panel in self._panels.items()}

    def _specs(self, values: Values, also: Mapping[str, Any] = {}) -> list[str]:
        return [
            specs.format_spec(name, {**(self._fields[name].read(values) if name in self._fields else {}), **also})
            for name in map(str, listed(values[self.dropdown] or None))
        ]

    def read(self, values: Values) -> dict[str, Any]:
        if not (chosen := self._specs(values)):
            raise InputError("No detector is chosen: choose one from the list.")
        return {self.names[0]: chosen if self._many else chosen[0]}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        """A spec goes into its method's controls if they give it back to the letter, and else stands as typed."""
        shown: Values = {c: value for fields in self._fields.values() for c, value in fields.show({}).items()}
        given, chosen = listed(keywords.get(self.names[0], self._default)), []
        for spec in given:
            name, own = spec.partition(":")[0], None
            if name in self._fields and name not in given and name not in chosen:
                own = self._in_controls(name, spec)
            chosen.append(spec if own is None else name)
            shown |= own or {}
        return shown | {self.dropdown: chosen if self._many else chosen[0]}

    def _in_controls(self, name: str, spec: str) -> Values | None:
        if "+" in spec:
            return None
        fields, (_, method) = self._fields[name], specs.parse(self._kind, spec)[0]
        values = fields.show(method.model_dump(mode="json"))
        return values if specs.format_spec(name, fields.read(values)) == spec else None


def groups_of(plugins: Mapping[str, type[Plugin]], kind: registry.Kind) -> list[str]:
    """Those whose members are all on offer."""
    groups = sorted({group for plugin in plugins.values() for group in plugin.groups})
    return [f"@{group}" for group in groups if set(registry.group(kind, group)) <= plugins.keys()]


def _presets(plugin: type[Plugin], host: Host, elem_id: str) -> gr.Radio | None:
    offered = [name for name in plugin.presets if host.allows(plugin, name)]
    choices = [("defaults", ""), *((f"{name}: {preset_note(plugin, name)}", name) for name in offered)]
    return gr.Radio(choices, value="", label="Fill in a preset", elem_id=elem_id) if offered else None


def _fill_in(presets: gr.Radio, plugin: type[Plugin], fields: Fields) -> None:
    presets.input(lambda name: fields.show(plugin.presets.get(name, {})), presets, fields.inputs, **QUIET)
