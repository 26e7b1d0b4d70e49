from pathlib import Path
from typing import Annotated

import typer

from mgt_core.cli.output import reporting, say, say_evaluation


def command(runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Evaluation folders.")]) -> None:
    """Print saved evaluations and redraw their reports. No model is needed."""
    from mgt_core.report.page import write_report
    from mgt_core.store.evaluations import Evaluation

    for evaluation in [Evaluation.read(run) for run in runs]:
        with reporting() as monitor:
            for warning in evaluation.summary.warnings:
                monitor.warn(warning)
        say_evaluation(evaluation)
        say(write_report(evaluation, evaluation.path))
