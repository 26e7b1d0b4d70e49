from typing import Annotated

import typer

from mgt_core.cli.options import JsonFlag
from mgt_core.cli.output import say, say_json


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Empty both. Runs, paid replies and models stay.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what the score cache and the checkpoints of unfinished runs hold, or clear them."""
    from mgt_core.workflows.caching import cache_contents, clear_cache, describe_cache

    if clear:
        clear_cache()
    say_json(cache_contents()) if as_json else say(describe_cache())
