"""Writing a run, so that its folder says success only while all of it is there.

A finished run with other options or inputs is replaced only with `--overwrite`. Inputs are the data, imported scores,
models, trained detectors and plug-in code, but not the device. If the same inputs give other results, the new run goes
into the workspace instead, with an error. A build may raise its limit or add to a sweep. Files that no run wrote are
never replaced, and two runs cannot write one folder at once.
"""

import json
import shutil
import time
import uuid
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import filelock
import numpy as np

from mgt_core.contracts import Cancelled, InputError, Monitor
from mgt_core.contracts.digests import digest
from mgt_core.store import runs
from mgt_core.store.builds import DATA, BuildSummary
from mgt_core.store.files import drafted, flush, is_disk_full, new_workspace_path, write_atomically
from mgt_core.store.predictions import read_predictions
from mgt_core.store.runs import CONFIG, SUMMARY, Status, Summary, read_header

_ROUNDING = 1e-3
S = TypeVar("S", bound=Summary)
_LOCK, _DRAFT = ".lock", ".draft-"


class RunFolder(Generic[S]):
    """Files go to `draft`, and move into place, with the summary last, when the block ends.

    A run that fails or is stopped records that status, unless the folder holds a finished run. That one is replaced
    only by a run that finishes, and that was told to overwrite, or was given the same and found the same. Other files
    are left alone.
    """

    def __init__(self, path: Path, summary: S, monitor: Monitor, *, config: str = "", overwrite: bool = False) -> None:
        self.path = path
        self.summary = summary
        self.draft = path / f"{_DRAFT}{uuid.uuid4().hex[:8]}"
        self._monitor, self._config, self._overwrite = monitor, config, overwrite
        self._began = time.perf_counter()
        self._held = ExitStack()
        self._holds_finished_run = self._check()

    def _check(self) -> bool:
        """Refuse a folder that may not be written, and say whether it holds a finished run."""
        path, summary = self.path, self.summary
        runs.check_format(path, header := read_header(path))
        taken = [name for name in (SUMMARY, CONFIG, *summary.contents) if (path / name).exists()]
        if header.get("kind") == summary.kind:
            left_nothing = header.get("status") in ("error", "cancelled") and not summary.keeps_part
            taken = taken[1:] if left_nothing else []
        if taken:
            raise InputError(
                f"{path} already holds {taken[0]}, which is not from an earlier {summary.kind}: choose another folder."
            )
        finished = header.get("status") == "success"
        if finished and not self._overwrite and (difference := _difference(header, summary)):
            raise InputError(
                f"{path} holds a finished {summary.kind} {difference}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        return finished

    def __enter__(self) -> Self:
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(self.path / _LOCK, blocking=False))
                held.callback(_unlink, self.path / _LOCK)
                self._holds_finished_run = self._check()
                for left in self.path.glob(f"{_DRAFT}{'[0-9a-f]' * 8}"):  # by a run that was killed
                    shutil.rmtree(left)
                self.draft.mkdir()
            except filelock.Timeout:
                raise InputError(f"Another run is writing to {self.path}: wait, or choose another folder.") from None
            except OSError as error:
                if is_disk_full(error):
                    raise
                raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another folder.") from error
            held.callback(shutil.rmtree, self.draft)
            self.summary.started = datetime.now(UTC).isoformat(timespec="seconds")
            self.summary.versions = runs.package_versions()
            if not self._holds_finished_run:
                self._clear()
            self._held = held.pop_all()
        return self

    def _clear(self) -> None:
        """Mark the run as started. What a killed run had moved into place would later pass for the user's own."""
        unfinished = read_header(self.path).get("status") == "started" and not self.summary.keeps_part
        self.summary.write(self.path)
        if unfinished:
            self._move_out()

    def stamp(self, status: Status) -> None:
        """Bring the summary's status, wall time and warnings up to date."""
        self.summary.status = status
        self.summary.wall_seconds = round(time.perf_counter() - self._began, 2)
        self.summary.warnings = list(self._monitor.warnings)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._held:
            if error is None:
                self._publish(self.summary.status if self.summary.status != "started" else "success")
            elif not self._holds_finished_run:
                stopped = isinstance(error, Cancelled | KeyboardInterrupt)
                # Only our own messages are known to hold no secret.
                known = str(error) if isinstance(error, InputError) else type(error).__name__
                self.summary.error = None if stopped else known
                self.stamp("cancelled" if stopped else "error")
                with suppress(OSError):  # on a full disk the status stays started, and the first error is reported
                    self._publish(self.summary.status) if self.summary.keeps_part else self.summary.write(self.path)

    def _publish(self, status: Status) -> None:
        """All is written before anything moves, as moving needs no space."""
        if self.summary.status != status:
            self.stamp(status)
        if self._config:
            with write_atomically(self.draft / CONFIG) as file:
                file.write(self._config)
        self.summary.write(self.draft)
        flush(self.draft)
        # No list of inputs is complete: a user's function, for one, may read anything.
        if self._holds_finished_run and not self._overwrite and not _same_results(self.path, self.draft):
            raise InputError(
                f"{self.path} holds other results, and was left as it is. The new ones are in {self._set_aside()}. "
                "To replace a run, pass --overwrite."
            )
        # While files move, a reader or a crash must find a run that says it is not whole.
        self.summary.model_copy(update={"status": "started"}).write(self.path)
        self._move_out()
        for name in (CONFIG, *self.summary.contents, SUMMARY):
            if (self.draft / name).exists():
                (self.draft / name).replace(self.path / name)

    def _set_aside(self) -> Path:
        place = new_workspace_path(self.path.name[:50])
        with drafted(place) as copy:
            shutil.copytree(self.draft, copy).rename(place)
        return place

    def _move_out(self) -> None:
        for name in (CONFIG, *self.summary.contents):
            if (self.path / name).exists():
                (self.path / name).rename(self.draft / f".old-{name}")


def _difference(earlier: dict[str, Any], summary: Summary) -> str | None:
    """How an earlier run differs from this one in what it was given."""
    if earlier.get("request", "") != summary.request:
        return "with other options or data"
    changed = runs.changed_inputs(earlier, summary.inputs)
    return f"from before a change to {' and '.join(changed)}" if changed else None


def _same_results(old: Path, new: Path) -> bool:
    """Up to rounding. The new run may have more, as when a detector that had failed now answers."""
    before, after = _numbers(old), _numbers(new)
    numbers_agree = all(key in after and _close(numbers, after[key]) for key, numbers in before.items())
    return numbers_agree and _built(old) <= _built(new)


def _built(folder: Path) -> set[str]:
    """A digest of each text of a build, with its label and split."""
    if BuildSummary.is_in(folder):
        with suppress(OSError, ValueError, KeyError), (folder / DATA).open("rb") as file:
            return {digest(row["text"], row["label"], row["split"]) for row in map(json.loads, file)}
    return set()


def _numbers(folder: Path) -> dict[tuple[Any, ...], Any]:
    """A run's threshold, calibration, metrics and scores."""
    header = read_header(folder)
    fit = header.get("fit") or {}
    by_name: dict[tuple[Any, ...], Any] = {("threshold",): fit.get("threshold")}
    if calibration := fit.get("calibration"):
        by_name["calibration",] = [*calibration["weights"], calibration["bias"]]
    # Data sets are known by their place, as a file that was only renamed is the same data.
    names = list(dict.fromkeys(result["dataset"] for result in header.get("results", [])))
    for result in header.get("results", []):
        condition = names.index(result["dataset"]), result["detector"], result["attack"], result.get("defended", False)
        by_name |= {(*condition, key): metric["value"] for key, metric in result["metrics"].items()}
    with suppress(InputError, ValueError):  # only an evaluation has predictions, and damaged ones are not worth keeping
        for scored in read_predictions(folder):
            by_name[names.index(scored.dataset), scored.detector, scored.attack, scored.defended] = scored.score
    return {key: numbers for key, numbers in by_name.items() if numbers is not None}


def _close(old: Any, new: Any) -> bool:
    if np.shape(old) != np.shape(new):
        return False
    scale = np.nanmax(np.abs(old), initial=0)
    return bool(np.allclose(old, new, rtol=0, atol=_ROUNDING * scale + 1e-12, equal_nan=True))


def _unlink(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()
