"""Choosing a device, and measuring time and memory on it."""

import ctypes
import sys
import threading
import time
from types import TracebackType
from typing import Self

import psutil
import torch

from mgt_core.contracts import InputError

_SAMPLE_SECONDS = 0.01


def choose_device(name: str) -> str:
    """Check a device's name. `auto` is CUDA if there is one, then Apple's MPS, then the CPU."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    device = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if device not in present:
        raise InputError(f"The device {name!r} is not available here. Choose from: auto, {', '.join(present)}.")
    return device


def total_memory(device: str) -> int:
    if device.startswith("cuda"):
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


def release_memory(device: str) -> None:
    """Hand freed memory back, so that it shows as free and its reuse shows as use."""
    if device.startswith("cuda"):
        torch.cuda.empty_cache()
    elif device == "mps":
        torch.mps.empty_cache()
    elif sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def clock(device: str) -> float:
    """The time once the device has finished all that it was given."""
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
    elif device == "mps":
        torch.mps.synchronize()
    return time.perf_counter()


class WorkingMemory:
    """How many `bytes` a block needed beyond what was in use before it.

    CUDA counts it exactly. Elsewhere a thread samples it, so a very brief peak can be missed.
    """

    def __init__(self, device: str) -> None:
        self.device = device
        self.bytes = 0
        self._process = psutil.Process()
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def _in_use(self) -> int:
        if self.device.startswith("cuda"):
            return torch.cuda.max_memory_allocated(self.device)
        return torch.mps.driver_allocated_memory() if self.device == "mps" else self._process.memory_info().rss

    def _sample(self) -> None:
        finished = False
        while not finished:
            finished = self._done.wait(_SAMPLE_SECONDS)
            self.bytes = max(self.bytes, self._in_use() - self._before)

    def __enter__(self) -> Self:
        if self.device.startswith("cuda"):
            torch.cuda.reset_peak_memory_stats(self.device)
        else:
            release_memory(self.device)
        self._before = self._in_use()
        self._sampler.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._done.set()
        self._sampler.join()
