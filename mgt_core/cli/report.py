from pathlib import Path
from typing import Annotated, Any

import typer

import mgt_core
from mgt_core.cli.options import options_of
from mgt_core.cli.output import reporting, say, say_evaluation
from mgt_core.workflows.config import CompareConfig


@options_of(CompareConfig)
def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Evaluation folders.")], **options: Any
) -> None:
    """Print a saved evaluation and redraw its report, or merge several into a new one. No model is needed."""
    from mgt_core.store.evaluations import REPORT

    with reporting() as monitor:
        evaluation = mgt_core.compare(runs, monitor=monitor, **options)
    say_evaluation(evaluation)
    say(evaluation.path / REPORT)
