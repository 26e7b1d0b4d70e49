"""Where unfinished trainings, studies and shards are kept, until the run that they belong to has been saved."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mgt_core.store.files import drafted, flush, home

FORMAT = 1


def folder() -> Path:
    return home() / "checkpoints"


def place(key: str) -> Path:
    return folder() / f"v{FORMAT}-{key[:32]}.safetensors"


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write, which takes the file's place if the block ends without an error."""
    # The draft is a folder, as some writers put temporary files of their own beside the one that they write.
    with drafted(file) as drafts:
        drafts.mkdir(parents=True)
        yield drafts / file.name
        flush(drafts)
        (drafts / file.name).replace(file)


def discard(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)


def stored() -> list[Path]:
    return [file for file in folder().rglob("*") if file.is_file()]
