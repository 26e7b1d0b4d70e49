import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import reporting, say, say_table
from mgt_core.contracts import InputError
from mgt_core.workflows.config import TrainConfig


@options_of(TrainConfig)
def command(
    data: DataArgument,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say how long it would take.")] = False,
    **options: Any,
) -> None:
    """Calibrate or fine-tune a detector. Prints its folder, which -d then accepts."""
    from mgt_core.report.tables import held_out_table
    from mgt_core.workflows import train

    detector, *others = options.pop("detector")
    if others:
        raise InputError("train fits one detector at a time: give -d once.")
    with reporting() as monitor:
        result = (train.estimate if estimate else train.train)(data, detector=detector, monitor=monitor, **options)
    if not isinstance(result, str) and result.summary.results:
        # Standard output holds the folder alone, for scripts.
        with redirect_stdout(sys.stderr):
            say_table(held_out_table(result.summary.results))
    say(result if isinstance(result, str) else result.path)
