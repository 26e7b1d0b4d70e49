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
    Cache().clear()
    checkpoints.discard(_unfinished())


def cache_contents() -> dict[str, Any]:
    paid = PaidReplies().contents()
    return asdict(Cache().contents()) | {
        "checkpoint_bytes": sum(file.stat().st_size for file in _unfinished()),
        "replies": {"path": paid.path, "bytes": paid.bytes, "entries": sum(k["entries"] for k in paid.kinds.values())},
    }


def describe_cache() -> str:
    held = cache_contents()
    kinds = (
        f"  {k:12}{own['entries']:>12,} entries{own['bytes'] / 1e6:>10,.1f} MB" for k, own in held["kinds"].items()
    )
    used = f"{held['bytes'] / 1e6:,.1f} MB, of the {held['limit'] / 1e6:,.0f} MB that {LIMIT_VARIABLE} allows"
    unfinished = f"{held['checkpoint_bytes'] / 1e6:,.1f} MB of checkpoints, in {checkpoints.folder()}"
    paid = "{entries:,} paid replies, which stay until you delete {path}".format(**held["replies"])
    return "\n".join([str(held["path"]), used, *kinds, unfinished, paid])
