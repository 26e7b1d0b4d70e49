"""Choosing attacks: their parameters with a live example, published sets, a sweep and a chain."""

from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, TextAttack, registry
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.specs import format_spec, parse_value
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.forms import Fields, PluginPicker, as_list
from mgt_core.ui.jobs import QUIET, Values
from mgt_core.workflows.config import DEFAULT_ATTACK
from mgt_core.workflows.examples import example_of


class AttackPicker(PluginPicker):
    def __init__(self, elem_id: str, opened: bool = False) -> None:
        attacks = registry.available("attacks")
        super().__init__(attacks, "Attacks", [DEFAULT_ATTACK], elem_id, opened=opened, groups=True)
        with gr.Row():
            self._rates = gr.Textbox(
                label="Sweep the rate",
                info="Such as 0.05, 0.2, 0.6. Each attack is run at each of these, instead of its own rate.",
                max_lines=1,
                elem_id=f"{elem_id}-sweep",
            )
            self._chain = gr.Checkbox(
                label="Chain them",
                info="Apply the attacks one after the other, in the order chosen, instead of apart.",
                elem_id=f"{elem_id}-chain",
            )
        self.inputs += [self._rates, self._chain]

    def _about(self, plugin: type[Plugin], values: dict[str, Any]) -> str:
        example = example_of(plugin, values)
        return fragment("plugin", plugin, example and mark_changes(*example.values())[1])

    def _keep_current(self, plugin: type[Plugin], about: gr.HTML, fields: Fields) -> None:
        def redraw(values: Values) -> str:
            try:
                return self._about(plugin, fields.read(values))
            except InputError as error:
                return fragment("plugin", plugin) + fragment("outcome", "", [str(error)])

        if issubclass(plugin, TextAttack) and fields.inputs:
            changes = [control.change for control in fields.inputs]
            gr.on(changes, redraw, set(fields.inputs), about, trigger_mode="always_last", **QUIET)

    def specs(self, values: Values) -> list[str]:
        rates = str(values[self._rates] or "").strip().strip("[]")
        sweep = {"rate": parse_value(str(self._rates.label), f"[{rates}]")} if rates else {}
        specs = []
        for name in as_list(values[self.dropdown]):
            if sweep and ":" in name:
                raise InputError(f"{name} has parameters of its own: write the sweep into it, as rate=[{rates}].")
            specs.append(format_spec(name, (self._fields[name].read(values) if name in self._fields else {}) | sweep))
        return ["+".join(specs)] if specs and values[self._chain] else specs
