import sys
from contextlib import redirect_stdout
from typing import Any

import mgt_core
from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import reporting, say, say_table
from mgt_core.workflows.config import AttackConfig


@options_of(AttackConfig)
def command(data: DataArgument, **options: Any) -> None:
    """Add attacked copies of the machine texts. Prints the file that holds the result."""
    from mgt_core.report.robustness_tables import damage_table

    with reporting() as monitor:
        result = mgt_core.attack(data, monitor=monitor, **options)
    with redirect_stdout(sys.stderr):  # so that a script can take the path
        say_table(damage_table(result.summaries))
    say(result.path)
