"""What went wrong, in words, and going on without a detector that fails."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from mgt_core.contracts import Cancelled, InputError, Monitor
from mgt_core.models.memory import SAVE_MEMORY, is_out_of_memory
from mgt_core.store.files import is_disk_full
from mgt_core.workflows.candidates import Candidate

T = TypeVar("T")


def cause_and_fix(error: BaseException) -> str | None:
    """None for a fault that nobody foresaw. Its own message might hold a text or a key, and so is never saved."""
    if isinstance(error, InputError):
        return str(error)
    if is_disk_full(error):
        return (
            "The disk is full. Free some space, or move --out or MGT_HOME to another disk, and run the same command "
            "to go on. mgt cache --clear frees space too, but drops the work done so far."
        )
    if isinstance(error, MemoryError) or is_out_of_memory(error):
        return f"Memory ran out. Use fewer texts with --limit, or a smaller batch. {SAVE_MEMORY}"
    return str(error) if isinstance(error, OSError) else None


def details(error: BaseException) -> str:
    """For the eyes of whoever started the run."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {str(error)[:500]}"


class Failures:
    """The detectors that have dropped out of a run. When none is left, the first one's error ends it."""

    def __init__(self, monitor: Monitor) -> None:
        self.reasons: dict[str, str] = {}
        self._monitor = monitor

    def spare(
        self,
        candidates: Sequence[Candidate],
        work: Callable[[Sequence[Candidate]], Sequence[T]],
        *,
        others: bool = False,
    ) -> list[tuple[Candidate, T]]:
        """Each candidate that `work` succeeds for, with its result. `others` says that the run has more of them.

        They go together, as they share work. After a failure each goes alone, and the cache spares the repetition.
        """
        candidates = [each for each in candidates if each.label not in self.reasons]
        if candidates[1:] and not isinstance(together := self._attempt(candidates, work), Exception):
            return together
        done, errors = [], dict[str, Exception]()
        for each in candidates:
            if isinstance(alone := self._attempt([each], work), Exception):
                errors[each.label] = alone
            else:
                done += alone
        done = [(each, result) for each, result in done if each.label not in errors]
        if errors and not (done or others):
            raise next(iter(errors.values()))
        for label, error in errors.items():
            if (reason := cause_and_fix(error)) is None:
                self._monitor.log(f"{label}: {details(error)}")
            self.reasons[label] = reason or f"It raised an unexpected {type(error).__name__}: the log has the details."
            self._monitor.warn(f"{label} failed, and the run went on without it. {self.reasons[label]}")
        return done

    @staticmethod
    def _attempt(
        candidates: Sequence[Candidate], work: Callable[[Sequence[Candidate]], Sequence[T]]
    ) -> list[tuple[Candidate, T]] | Exception:
        try:
            return list(zip(candidates, work(candidates), strict=True))
        except Exception as error:
            if isinstance(error, Cancelled) or is_disk_full(error):
                raise
            traceback.clear_frames(error.__traceback__)  # they may hold the tensors that filled the memory
            return error
