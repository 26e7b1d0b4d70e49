"""What one tab has made is chosen in the tabs that can use it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gradio as gr

from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import data_choices, detector_choices
from mgt_core.ui.widgets.panel import QUIET
from mgt_core.workflows.calls import listed


class HandOver:
    """Keeps the tabs' lists of data and detectors up to date, also on each event of `refresh_on`."""

    def __init__(self, tabs: Sequence[Any], refresh_on: Sequence[Any]) -> None:
        demo, build, attack, train, evaluate = tabs
        self._demo, self._attacks, self.compared = demo, evaluate.attacks.dropdown, evaluate.detectors.dropdown
        self._next = [tab.data.dropdown for tab in (attack, train, evaluate)]
        self._data = [build.data.dropdown, *self._next, *evaluate.more_data.inputs, evaluate.vendor.data.dropdown]
        self._detectors = {each.dropdown: each.choices for each in (evaluate.detectors, demo.detectors, train.detector)}
        self.outputs = [*self._data, *self._detectors, self._attacks, demo.choices]
        gr.on(refresh_on, lambda: self.offer({}), None, self.outputs, **QUIET)
        for panel in (panel for tab in tabs for panel in tab.panels if self.chosen(panel.verb, "", [])):
            panel.made.change(partial(self._after, panel.verb), [panel.made, self.compared], self.outputs, **QUIET)

    def _after(self, verb: str, made: tuple[str, str] | None, compared: list[str] | None) -> Any:
        """In a tab that has not been drawn yet, a state reports a change even if it had none."""
        return self.offer(self.chosen(verb, made[0], listed(compared))) if made else gr.skip()

    def chosen(self, verb: str, name: str, compared: Sequence[str]) -> Values:
        """The values that select what this verb has saved. `compared` are the detectors that Evaluate holds."""
        in_demo: Values = {self._demo.detectors.dropdown: [name], self._demo.choices: gr.update(open=True)}
        by_verb: dict[str, Values] = {
            "build": dict.fromkeys(self._next, name),
            "data": dict.fromkeys(self._next, name),
            "attack": dict.fromkeys(self._next[1:], name) | {self._attacks: []},  # the file holds the attacked copies
            "train": in_demo | {self.compared: list(dict.fromkeys([name, *compared]))},
            "certify": in_demo,
        }
        return by_verb.get(verb, {})

    def offer(self, chosen: Values) -> Values:
        """These values, together with new lists of all that has been saved."""
        choices: dict[Any, Any] = dict.fromkeys(self._data, data_choices())
        choices |= {dropdown: detector_choices(methods) for dropdown, methods in self._detectors.items()}
        values = {dropdown: {"value": chosen[dropdown]} for dropdown in choices if dropdown in chosen}
        return chosen | {each: gr.update(choices=offered, **values.get(each, {})) for each, offered in choices.items()}
