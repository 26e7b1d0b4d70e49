"""The time and memory that model work takes, and what the runs of one process share. Nothing here imports torch."""

import ctypes
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import psutil

from mgt_core.contracts.scores import Usage

SAVE_MEMORY = "Pass --dtype bfloat16 or --quantization 4bit, give each model a device, or choose a smaller model."
WORKING = "working memory"
ACCELERATORS: dict[str, Callable[[], tuple[int, int]]] = {}
"""The accelerators that a run has chosen, each with a function that reads its used and its total bytes."""
MODEL_COPY: ContextVar[str] = ContextVar("model copy", default="")
"""Names this thread's copy of each model and tokenizer. Runs put hooks on them, so two at once need a copy each."""
LOADING_LOCK = threading.RLock()
"""Held while transformers is imported or loads anything, as it then changes the state of the whole process."""

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|Invalid buffer size|ALLOC_FAILED")
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_GLIBC = _LIBC if hasattr(_LIBC, "malloc_trim") else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@dataclass(frozen=True)
class Work:
    """What one piece of model work cost. Several detectors may share it."""

    seconds: float = 0.0
    memory: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each device, the bytes of each model's weights, by revision, and those of `WORKING`."""


class CostMeter:
    """The model work that one detector asked for, by text, and the time that the engine kept it waiting."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._memory: dict[tuple[str, str], int] = defaultdict(int)
        self._waited = 0.0

    def charge(self, text: str, work: Work) -> None:
        """Add the work's seconds to the text's. Of each use of memory, only the peak counts."""
        self._seconds[text] += work.seconds
        for device, uses in work.memory.items():
            for use, size in uses.items():
                self._memory[device, use] = max(self._memory[device, use], size)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Leave this block's time out of the detector's own."""
        began, before = time.perf_counter(), self._waited
        yield
        self._waited = before + time.perf_counter() - began  # so that one wait inside another counts once

    def usages(self, texts: Sequence[str], elapsed: float) -> list[Usage]:
        """What each text cost. The detector's own arithmetic, and work on texts that it made up, are spread evenly."""
        direct = [self._seconds.get(text, 0.0) for text in texts]
        spread = (elapsed - self._waited + sum(self._seconds.values()) - sum(direct)) / len(texts)
        devices = ",".join(sorted({device for device, _ in self._memory})) or "cpu"
        on_gpus = sum(size for (device, _), size in self._memory.items() if device != "cpu")
        return [Usage(seconds + spread, sum(self._memory.values()), devices, on_gpus) for seconds in direct]


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error class for it. CUDA's libraries, MPS and the CPU only say so in their messages."""
    return isinstance(error, RuntimeError) and (
        type(error).__name__ == "OutOfMemoryError" or bool(_OUT_OF_MEMORY.search(str(error)))
    )


def memory_in_use() -> dict[str, tuple[int, int]]:
    """By device: the bytes that this process holds, and the device's total."""
    accelerators = {device: read() for device, read in ACCELERATORS.copy().items()}
    return accelerators | {"cpu": (psutil.Process().memory_info().rss, psutil.virtual_memory().total)}


def trim_heap() -> None:
    """Hand freed memory back to the system. It changes none of the allocator's settings."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def tune_allocator(*, serving: bool = False) -> None:
    """Have glibc keep freed memory for the next text. It lasts, so it is only for a process of ours, at its start.

    `mgt` and `app.py` call it. A call of the library never changes your program's allocator. For the same effect, start
    a script with `MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456`. A program that serves
    `create_app()` itself also gains from `MALLOC_ARENA_MAX=1`.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it allows
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        if serving:  # each thread would otherwise keep its own freed memory, which trimming partly misses
            _GLIBC.mallopt(_M_ARENA_MAX, 1)
