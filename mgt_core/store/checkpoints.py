"""Where unfinished trainings, studies and shards are kept, until the run that they belong to has been saved."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mgt_core.contracts.digests import digest
from mgt_core.store.files import drafted, flush, home, stamp, write_atomically

FORMAT = 1


def folder() -> Path:
    """Where checkpoints lie. `mgt cache --clear` empties it."""
    return home() / "checkpoints"


def place(key: str) -> Path:
    """The checkpoint of a training, by the digest of all that the training depends on."""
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
    """Delete the checkpoints of a run that has been saved."""
    for file in files:
        file.unlink(missing_ok=True)


def stored() -> list[Path]:
    """Every file that unfinished runs have left."""
    return [file for file in folder().rglob("*") if file.is_file()]


class FinishedRuns:
    """The runs that a study has finished, kept until it ends. If the file is damaged, they are simply done again."""

    def __init__(self, key: str) -> None:
        self._file = folder() / f"study-v{FORMAT}-{key[:32]}.json"
        self._done: dict[str, tuple[str, str]] = {}
        with suppress(FileNotFoundError, ValueError, TypeError):
            noted = dict(json.loads(self._file.read_bytes()))
            self._done = {run: (path, state) for run, (path, state) in noted.items()}

    def finished(self, run: str) -> Path | None:
        """Where a run's results are, if they are still as it left them."""
        path, state = self._done.get(run, ("", ""))
        return Path(path) if digest(stamp(path)) == state else None

    def note(self, run: str, path: Path) -> None:
        """Record that a run has finished, with its results at `path`."""
        self._done[run] = str(path), digest(stamp(path))
        with write_atomically(self._file) as file:
            json.dump(self._done, file)

    def end(self) -> None:
        """Forget the runs, as the study is complete."""
        discard([self._file])
