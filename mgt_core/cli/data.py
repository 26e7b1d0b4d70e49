from typing import Any

from mgt_core.cli.options import DataArgument, JsonFlag, options_of
from mgt_core.cli.output import reporting, say, say_audit, say_json
from mgt_core.workflows.config import DataConfig


@options_of(DataConfig)
def command(data: DataArgument, as_json: JsonFlag = False, **options: Any) -> None:
    """Count, sample, convert, defend or audit a data set. Lists every row that could not be read."""
    from mgt_core.workflows.data import inspect_data

    with reporting() as monitor:
        result = inspect_data(data, monitor=monitor, **options)
    if as_json:
        say_json(result.to_json())
        return
    say("\n".join([result.describe(), *(f"Skipped {item}" for item in result.skipped)]))
    if result.defence:
        say(result.defence.sentence)
    if result.audit:
        say_audit(result.audit)
