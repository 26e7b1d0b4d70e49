from typing import Any

import mgt_core
from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import reporting, say
from mgt_core.workflows.config import BuildConfig


@options_of(BuildConfig)
def command(data: DataArgument, **options: Any) -> None:
    """Pair human texts with machine texts. Prints the folder that holds them."""
    with reporting() as monitor:
        result = mgt_core.build(data, monitor=monitor, **options)
    say(result.path)
