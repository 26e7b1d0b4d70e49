"""The terminal: results go to standard output, and progress and warnings to standard error."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from mgt_core.contracts import Event, InputError, Message, Monitor, Progress

if TYPE_CHECKING:
    from mgt_core.detection.verdict import Detection
    from mgt_core.report.tables import Table
    from mgt_core.store.evaluations import Audit, Evaluation
    from mgt_core.workflows.study import RunResult

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_EVERY_SECONDS = 10
_UNLIMITED_WIDTH = 1000


def _printable(text: str) -> str:
    """Spell out control characters, which a name in a data file could use to drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: object, err: bool = False) -> None:
    """Print a line with its control characters spelt out: to standard output, or with `err` to standard error."""
    typer.echo(_printable(str(text)), err=err)


def say_json(value: Any) -> None:
    """Print strict JSON, which has no NaN."""
    typer.echo(json.dumps(value, indent=2, allow_nan=False))


def say_table(table: "Table", err: bool = False) -> None:
    """Print a table with its caption and notes. In a file or a pipe, each row stays on one line."""
    from rich import box, console
    from rich import table as rich_table
    from rich.text import Text

    terminal = console.Console(stderr=err)
    if not terminal.is_terminal:
        terminal.width = _UNLIMITED_WIDTH
    grid = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=terminal.is_terminal)
    for header in table.headers:
        grid.add_column(header, overflow="fold")
    gap = "\n" if terminal.is_terminal else " "
    for row in table.rows:
        details = [f"{gap}({_printable(cell.detail)})" if cell.detail else "" for cell in row]
        grid.add_row(*(Text.assemble(_printable(c.text), (d, "dim")) for c, d in zip(row, details, strict=True)))
    say(f"{table.title}. {table.caption}", err)
    terminal.print(grid)
    if table.notes:
        say("".join(f"{note}\n" for note in table.footnotes), err)


def say_audit(audit: "Audit") -> None:
    """Print a data set's lengths, and each check of its audit with any remedy."""
    from mgt_core.report.tables import length_table

    say("")
    say_table(length_table(audit))
    for finding in audit.findings:
        examples = f" Such as: {', '.join(finding.examples)}." if finding.examples else ""
        say(f"{'PROBLEM' if finding.flagged else 'ok':8}{finding.sentence}{examples}")
        if finding.remedy:
            say(f"{'':8}{finding.remedy}")


def say_evaluation(evaluation: "Evaluation", *, in_full: bool) -> None:
    """Print a report's tables and then its findings, as the end is what stays in view in a terminal."""
    from mgt_core.report.page import across, findings_of, open_tables

    for name, part in evaluation.by_dataset().items():
        say(f"\n== {name} ==\n")
        for table in open_tables(part, in_full=in_full):
            say_table(table)
        said = findings_of(part)
        say(f"In short. {said.overall}\n")
        for detector, text in said.detectors:
            say(f"{detector}: {text}\n")
        say(f"The limits of this sample: {said.limits}\n")
    for table in across(evaluation).tables:
        say_table(table)


def say_detections(detections: Sequence["Detection"], *, in_full: bool = False) -> None:
    """Print the verdict on one document with its marks and numbers. Several get a table, unless `in_full`."""
    from mgt_core.report import pile, wording

    if not in_full and len(pile.by_document(detections)) > 1:
        say_table(pile.table(detections))
        say("\n".join(pile.summary(detections)))
        return
    for detection in detections:
        subject = detection.name + (f" under {detection.attack}" if detection.attack else "")
        say(f"{subject}, by {detection.detector}. {wording.headline(detection)}.")
        for line in (*wording.lead(detection), *detection.cautions):
            say(f"  {line}")
        if runs := [(label, " ".join(text.split())) for label, text in wording.marked_runs(detection, longest=0)]:
            say("")
        for label, text in (run for run in runs if any(map(str.isalpha, run[1]))):
            typer.secho(_printable(f"  [{label}] {text}\n"), fg=None if label == "human" else "magenta")
        known = wording.facts(detection) | wording.background(detection)
        lines = list(filter(None, [wording.describe_standing(detection)]))
        lines += [f"{name}: {value}".replace("\n", "; ") for name, value in known.items()]
        lines += [*wording.passage_lines(detection), wording.caveat(detection)]
        say("".join(f"  {line}\n" for line in lines))


def say_outcomes(outcomes: Iterable["RunResult"]) -> dict[str, str]:
    """Print the result of each run of a study as it comes, and return the detectors that failed."""
    from mgt_core.workflows.study import failures_of

    failures: dict[str, str] = {}
    for outcome in outcomes:
        say_detections(outcome) if isinstance(outcome, list) else say(getattr(outcome, "path", outcome))
        failures |= failures_of(outcome)
    return failures


def check_no_failures(failures: Mapping[str, str]) -> None:
    """Raise an error if a detector failed. Called after printing, so that no script takes a part for the whole."""
    if failures:
        raise InputError(" ".join(f"{name} failed. {reason}" for name, reason in failures.items()))


@contextmanager
def terminal_monitor() -> Iterator[Monitor]:
    """A monitor that shows progress bars on a terminal, and a line now and then anywhere else."""
    from rich import console, progress

    terminal = console.Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bars = progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal, transient=True)
    tasks: dict[str, progress.TaskID] = {}
    last_line = time.monotonic()

    def show(event: Event) -> None:
        nonlocal last_line
        if isinstance(event, Message) and event.level == "warning":
            terminal.print(f"Warning: {_printable(event.text)}", style="yellow")
        elif isinstance(event, Message):
            terminal.print(_printable(event.text))
        elif isinstance(event, Progress) and terminal.is_terminal:
            if event.task not in tasks:
                tasks[event.task] = bars.add_task(_printable(event.task))
            bars.update(tasks[event.task], completed=event.done, total=event.total or None)
        elif isinstance(event, Progress) and time.monotonic() - last_line > _LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            total = f" of {event.total:,}" if event.total else ""
            terminal.print(f"{_printable(event.task)}: {event.done:,}{total}")

    with bars:
        yield Monitor(show)
