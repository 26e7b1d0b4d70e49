"""Choosing attacks: their parameters with a live example, published sets, a sweep and a chain."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, TextAttack
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.specs import format_spec, parse_value
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.forms import Fields, from_controls
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import QUIET
from mgt_core.ui.plugin_picker import PluginPicker, groups_of
from mgt_core.workflows.attack_examples import SAMPLE_TEXT, example_of
from mgt_core.workflows.calls import listed


class AttackPicker(PluginPicker):
    def __init__(
        self, host: Host, value: Sequence[str], elem_id: str, info: str, opened: bool = False, quick: bool = False
    ) -> None:
        attacks = host.methods("attacks", quick)
        groups = groups_of(attacks, "attacks")
        super().__init__(host, "attacks", attacks, value, elem_id, info=info, more=groups, opened=opened)

    def _shared_controls(self) -> list[Any]:
        with gr.Row():
            self._rates = gr.Textbox(
                label="Sweep the rate",
                info="Such as 0.05, 0.2, 0.6. Each attack is run at each of these, instead of its own rate.",
                max_lines=1,
                min_width=220,
                elem_id=f"{self._elem_id}-sweep",
            )
            self._chain = gr.Checkbox(
                label="Chain them",
                info="Apply the attacks one after the other, in the order chosen, instead of apart.",
                elem_classes="mgt-box",
                elem_id=f"{self._elem_id}-chain",
            )
        return [self._rates, self._chain]

    def _about(self, plugin: type[Plugin], held: dict[str, Any]) -> str:
        try:
            given = from_controls(self._parameters[plugin.name], held)
            if self._host.public and issubclass(plugin, TextAttack):
                self._host.plan("try", {"text": SAMPLE_TEXT, "attacks": format_spec(plugin.name, given)})
            example = example_of(plugin, given)
        except InputError as error:
            return fragment("plugin", plugin) + fragment("outcome", "", [str(error)])
        return fragment("plugin", plugin, example and mark_changes(*example.values())[1])

    def _keep_current(self, plugin: type[Plugin], about: gr.HTML, fields: Fields) -> None:
        def redraw(*values: Any) -> str:
            return self._about(plugin, dict(zip(fields.controls, values, strict=True)))

        if issubclass(plugin, TextAttack):
            changes = [control.change for control in fields.inputs]
            gr.on(changes, redraw, fields.inputs, about, trigger_mode="always_last", **QUIET)

    def read(self, values: Values) -> dict[str, Any]:
        rates = str(values[self._rates] or "").strip().strip("[]")
        for name in listed(values[self.dropdown]):
            if rates and ":" in str(name):
                raise InputError(f"{name} has parameters of its own: write the sweep into it, as rate=[{rates}].")
        chosen = self._specs(values, {"rate": parse_value(str(self._rates.label), f"[{rates}]")} if rates else {})
        return {"attacks": ["+".join(chosen)] if chosen and values[self._chain] else chosen}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return super().show(keywords) | {self._rates: "", self._chain: False}
