"""A Parquet file with one value for each text of a shard. Workers and their driver exchange nothing else."""

import json
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mgt_core.store import checkpoints
from mgt_core.store.files import drafted, expand, flush

FORMAT = "mgt-shard/1"
FOLDER_VARIABLE = "MGT_SHARDS"
_SUFFIX = ".shard.parquet"


def place(name: str) -> Path:
    given = os.environ.get(FOLDER_VARIABLE)
    return (expand(given).absolute() if given else checkpoints.folder() / "shards") / f"{name[:40]}{_SUFFIX}"


def stored() -> list[Path]:
    folder = place("").parent
    return [*folder.glob(f"*{_SUFFIX}"), *folder.glob(".texts.*.draft/*")]


def texts_folder() -> AbstractContextManager[Path]:
    """Where a stage's texts wait for the workers. It goes when the stage ends, or after a kill when the next begins."""
    return drafted(place("").with_name("texts"))


def write_shard(file: Path, values: Sequence[bytes], notes: Any = None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    about = {"format": FORMAT, "notes": json.dumps(notes)}
    table = pa.table({"value": pa.array(values, pa.large_binary())}, metadata=about)
    file.parent.mkdir(parents=True, exist_ok=True)
    with drafted(file) as draft:
        pq.write_table(table, draft, write_page_checksum=True, write_statistics=False)
        flush(draft)
        draft.replace(file)


def read_shard(file: Path) -> tuple[list[bytes], Any] | None:
    """Its values and notes, or None if it is absent, damaged or of another format."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as opened:
            table = opened.read(use_threads=False)
        about = table.schema.metadata or {}
        if about.get(b"format") == FORMAT.encode():
            return table["value"].to_pylist(), json.loads(about[b"notes"])
    except (OSError, ValueError, KeyError, pa.ArrowException):
        return None
    return None
