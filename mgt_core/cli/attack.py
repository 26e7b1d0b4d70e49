from typing import Any

import mgt_core
from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import reporting, say
from mgt_core.workflows.config import AttackConfig


@options_of(AttackConfig)
def command(data: DataArgument, **options: Any) -> None:
    """Add attacked copies of the machine texts. Prints the file that holds the result."""
    with reporting() as monitor:
        result = mgt_core.attack(data, monitor=monitor, **options)
    say(result.path)
