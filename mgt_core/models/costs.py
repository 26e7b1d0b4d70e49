"""The time and memory that model work costs, and memory running out. Nothing here imports torch."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil

from mgt_core.contracts.scores import Usage

SAVE_MEMORY = "Pass --dtype bfloat16 or --quantization 4bit, give each model a device, or choose a smaller model."
ACCELERATORS: dict[str, Callable[[], tuple[int, int]]] = {}
"""Those that a run has chosen, each with a way to read its used and its total bytes."""
_FULL = re.compile("out of memory|can't allocate memory|ALLOC_FAILED")
WORKING = "working memory"


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error of its own for it. Its libraries, MPS and the CPU only say so."""
    return isinstance(error, RuntimeError) and (
        type(error).__name__ == "OutOfMemoryError" or bool(_FULL.search(str(error)))
    )


def memory_in_use() -> dict[str, tuple[int, int]]:
    """By device: the bytes that this process holds, and those that there are."""
    found = {device: read() for device, read in ACCELERATORS.copy().items()}
    return found | {"cpu": (psutil.Process().memory_info().rss, psutil.virtual_memory().total)}


@dataclass(frozen=True)
class Work:
    """One piece of model work, which several detectors may share."""

    seconds: float = 0.0
    memory: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each device, the bytes of each model's weights, by revision, and those of `WORKING`."""


class CostMeter:
    """The model work that one detector asked for, by text, and the time that the engine kept it waiting."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._memory: dict[tuple[str, str], int] = defaultdict(int)
        self._waited = 0.0

    def charge(self, text: str, work: Iterable[Work]) -> None:
        for each in work:
            self._seconds[text] += each.seconds
            for device, uses in each.memory.items():
                for use, size in uses.items():
                    self._memory[device, use] = max(self._memory[device, use], size)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        began, before = time.perf_counter(), self._waited
        yield
        self._waited = before + time.perf_counter() - began  # so that one wait inside another counts once

    def usages(self, texts: Sequence[str], elapsed: float) -> list[Usage]:
        """The detector's own arithmetic, and work on texts that it made up, are spread evenly."""
        direct = [self._seconds.get(text, 0.0) for text in texts]
        spread = (elapsed - self._waited + sum(self._seconds.values()) - sum(direct)) / len(texts)
        devices = ",".join(sorted({device for device, _ in self._memory})) or "cpu"
        on_gpus = sum(size for (device, _), size in self._memory.items() if device != "cpu")
        return [Usage(seconds + spread, sum(self._memory.values()), devices, on_gpus) for seconds in direct]
