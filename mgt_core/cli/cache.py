from dataclasses import asdict
from typing import Annotated

import typer

from mgt_core.cli.options import JsonFlag
from mgt_core.cli.output import say, say_json


def command(
    clear: Annotated[bool, typer.Option("--clear", help="Empty both. Saved runs and downloaded models stay.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what the score cache and the checkpoints of unfinished trainings hold, or clear them."""
    from mgt_core.store import checkpoints
    from mgt_core.store.cache import LIMIT_VARIABLE, Cache

    cache = Cache()
    if clear:
        cache.clear()
        checkpoints.discard(checkpoints.stored())
    contents, unfinished = cache.contents(), sum(file.stat().st_size for file in checkpoints.stored())
    if as_json:
        say_json(asdict(contents) | {"checkpoint_bytes": unfinished})
        return
    say(contents.path)
    say(f"{contents.bytes / 1e6:,.1f} MB, of the {contents.limit / 1e6:,.0f} MB that {LIMIT_VARIABLE} allows")
    for kind, held in contents.kinds.items():
        say(f"  {kind:12}{held['entries']:>12,} entries{held['bytes'] / 1e6:>10,.1f} MB")
    say(f"{unfinished / 1e6:,.1f} MB of checkpoints, in {checkpoints.folder()}")
