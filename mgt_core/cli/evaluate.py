from typing import Annotated, Any

import typer

import mgt_core
from mgt_core.cli.options import options_of
from mgt_core.cli.output import check_whole, reporting, say, say_evaluation
from mgt_core.workflows.config import EvaluateConfig


@options_of(EvaluateConfig)
def command(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA", help="Data sets, each evaluated apart. By default: example."),
    ] = None,
    train: Annotated[str | None, typer.Option(metavar="DATA", help="Fit on this data set instead.")] = None,
    **options: Any,
) -> None:
    """Compare detectors on clean and attacked texts. Writes a summary, predictions and a report."""
    with reporting() as monitor:
        evaluation = mgt_core.evaluate(data or "example", train=train, monitor=monitor, **options)
    say_evaluation(evaluation)
    say(evaluation.path)
    check_whole(evaluation.summary.failures)
