"""Where unfinished trainings, studies and shards are kept, until the run that they belong to has been saved."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mgt_core.contracts.digests import digest
from mgt_core.store.files import drafted, flush, home, stamp, write_atomically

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


class FinishedRuns:
    """It is kept among the checkpoints until the study ends. If it is damaged, the runs are simply done again."""

    def __init__(self, key: str) -> None:
        self._file = folder() / f"study-v{FORMAT}-{key[:32]}.json"
        try:
            self._done = {
                run: (path, state) for run, (path, state) in dict(json.loads(self._file.read_bytes())).items()
            }
        except (FileNotFoundError, ValueError, TypeError):
            self._done = {}

    def finished(self, run: str) -> Path | None:
        """Where its results are, if they are still as it left them."""
        path, state = self._done.get(run, ("", ""))
        return Path(path) if digest(stamp(path)) == state else None

    def note(self, run: str, path: Path) -> None:
        self._done[run] = str(path), digest(stamp(path))
        with write_atomically(self._file) as file:
            json.dump(self._done, file)

    def end(self) -> None:
        discard([self._file])
