"""What the score cache, the checkpoints of unfinished runs and the paid replies hold, and clearing the first two."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mgt_core.engine import cluster
from mgt_core.store import checkpoints
from mgt_core.store.cache import LIMIT_VARIABLE, Cache, PaidReplies


def _unfinished() -> set[Path]:
    return {*checkpoints.stored(), *cluster.stored()}


def clear_cache() -> None:
    """Delete the cached scores and the checkpoints. Paid replies stay."""
    Cache().clear()
    checkpoints.discard(_unfinished())


def cache_contents() -> dict[str, Any]:
    """The places and sizes, as `mgt cache --json` prints them."""
    paid = PaidReplies().contents()
    return asdict(Cache().contents()) | {
        "checkpoint_bytes": sum(file.stat().st_size for file in _unfinished()),
        "replies": {"path": paid.path, "bytes": paid.bytes, "entries": sum(k["entries"] for k in paid.kinds.values())},
    }


def describe_cache() -> str:
    """The places and sizes, in lines of text."""
    held = cache_contents()
    sizes = held["kinds"]
    kinds = (f"  {name:12}{n['entries']:>12,} entries{n['bytes'] / 1e6:>10,.1f} MB" for name, n in sizes.items())
    used = f"{held['bytes'] / 1e6:,.1f} MB, of the {held['limit'] / 1e6:,.0f} MB that {LIMIT_VARIABLE} allows"
    unfinished = f"{held['checkpoint_bytes'] / 1e6:,.1f} MB of checkpoints, in {checkpoints.folder()}"
    paid = "{entries:,} paid replies, which stay until you delete {path}".format(**held["replies"])
    return "\n".join([str(held["path"]), used, *kinds, unfinished, paid])
