"""A local app's list of jobs, which opens any of them again. A page that loads opens the latest ones by itself."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError
from mgt_core.ui.hand_over import HandOver
from mgt_core.ui.history import JobRecord, stored_jobs
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import Choices, name_of
from mgt_core.ui.widgets.panel import QUIET, JobPanel
from mgt_core.workflows.calls import listed


class JobList:
    """Opening a job goes to its tab, fills in its form, and shows its progress or its result."""

    def __init__(self, host: Host, panels: Sequence[JobPanel], hand_over: HandOver, app: gr.Blocks) -> None:
        self._host, self._hand_over, self._panels = host, hand_over, {panel.name: panel for panel in panels}
        with gr.Accordion("All jobs", open=False, elem_id="jobs") as fold:
            info = "Open one to get its form and its result back. To resume one that did not finish, run it again."
            self._list = gr.Dropdown([], label="Job", info=info, allow_custom_value=True, elem_id="jobs-list")
            with gr.Row(elem_classes="mgt-actions"):
                button = gr.Button("Open this job", elem_id="jobs-open")
                clear = gr.Button("Clear the list", elem_id="jobs-clear")
            self._note = gr.HTML(padding=False, elem_id="jobs-note")
        forms = (control for panel in panels if panel.fill for control in panel.inputs)
        self._ways = {panel: _way_to(panel) for panel in panels}  # now, as a button loses its parent when clicked
        places = (place for way in self._ways.values() for place in way)
        outputs = list(dict.fromkeys([*forms, *places, *hand_over.outputs, *(p.wanted for p in panels), self._note]))

        # An event with so many outputs is slow, so a page that has nothing to open is spared it.
        wanted = gr.State()
        app.load(lambda: self._request(self._latest()), None, wanted, **QUIET)
        button.click(lambda id: self._request([id]), self._list, wanted, **QUIET)
        wanted.change(self._open, [wanted, hand_over.compared], outputs, **QUIET)
        button.click(None, js="() => scrollTo(0, 0)", **QUIET)
        fold.expand(self._newest_chosen, None, self._list, **QUIET)
        self._list.focus(lambda: gr.update(choices=self._choices()), None, self._list, **QUIET)
        clear.click(self._clear, None, self._note, **QUIET).then(self._newest_chosen, None, self._list, **QUIET)

    def _records(self) -> dict[str, JobRecord]:
        """By id, newest first. A form that failed its own check started no job."""
        live = (job.record for panel in self._panels.values() for job in panel.jobs.values())
        records = {record.id: record for record in (*stored_jobs(), *live) if record.panel in self._panels}
        ordered = sorted(records.values(), key=lambda record: record.started, reverse=True)
        return {record.id: record for record in ordered if record.keywords}

    def _is_running(self, record: JobRecord) -> bool:
        job = self._panels[record.panel].jobs.get(record.id)
        return bool(job and job.running)

    def _choices(self) -> Choices:
        choices = []
        for record in self._records().values():
            if (panel := self._panels[record.panel]).fill:
                given = [name for key in ("data", "files", "runs") for name in listed(record.keywords.get(key))]
                subject = Path(given[0]).name if given else "a pasted text"
                status = "running" if self._is_running(record) else record.status
                choices.append((f"{panel.label}: {subject}, {status} ({record.started:%d %b %H:%M:%S})", record.id))
        return choices

    def _newest_chosen(self) -> Any:
        choices = self._choices()
        return gr.update(choices=choices, value=choices[0][1] if choices else None)

    def _clear(self) -> str:
        for record in self._records().values():
            if not self._is_running(record):
                record.forget()
                self._panels[record.panel].jobs.pop(record.id, None)
        return self._host.message("The jobs that have ended are no longer listed. What they saved is still there.")

    def _latest(self) -> list[str]:
        """For each place that shows results, the last job since the app was started, in the order of their ends."""
        latest: dict[Any, JobRecord] = {}
        for record in sorted(self._records().values(), key=lambda each: (not each.ended, each.ended or each.started)):
            panel = self._panels[record.panel]
            if record.id in panel.jobs and (panel.fill or self._is_running(record)):
                latest.pop(panel.results, None)
                latest[panel.results] = record
        return [record.id for record in latest.values()]

    def _request(self, ids: list[str]) -> Any:
        return (ids, uuid.uuid4().hex) if ids else gr.skip()

    def _open(self, wanted: tuple[list[str], str] | None, compared: list[str] | None) -> Any:
        """Replay the jobs in order, so that each tab ends up with what was last chosen in it or handed to it."""
        if not wanted:
            return gr.skip()
        records, shown, hand_over = self._records(), Values(), self._hand_over
        for id in wanted[0]:
            if (record := records.get(id)) is None:
                return {self._note: self._host.message("", ["Choose a job from the list."])}
            panel = self._panels[record.panel]
            try:
                shown |= panel.fill(record.keywords) if panel.fill else {}
            except InputError as error:
                return {self._note: self._host.message("That job cannot be opened.", [error])}
            if record.status == "finished" and record.saved and record.saved.exists():
                others = listed(shown.get(hand_over.compared, compared))
                shown |= hand_over.chosen(record.verb, name_of(record.saved), others)
            shown |= self._ways[panel] | {panel.wanted: f"{id} {wanted[1]}"}
        return hand_over.offer(shown) | {self._note: ""}


def _way_to(panel: JobPanel) -> Values:
    """The updates that open each tab and fold around a panel."""
    way: Values = {}
    for block in _ancestors(panel.run):
        if isinstance(block, gr.Accordion):
            way[block] = gr.update(open=True)
        elif isinstance(block, gr.Tab):
            way[block.parent] = gr.update(selected=block.id)
    return way


def _ancestors(block: Any) -> Iterator[Any]:
    while block := block.parent:
        yield block
