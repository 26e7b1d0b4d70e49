"""Which runs of an unfinished study are done."""

import json
from pathlib import Path

from mgt_core.contracts.hashing import digest
from mgt_core.store import checkpoints
from mgt_core.store.files import stamp, write_atomically

FORMAT = 1


class FinishedRuns:
    """It is kept among the checkpoints until the study ends. If it is damaged, the runs are simply done again."""

    def __init__(self, key: str) -> None:
        self._file = checkpoints.folder() / f"study-v{FORMAT}-{key[:32]}.json"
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
        checkpoints.discard([self._file])
