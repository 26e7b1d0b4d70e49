"""Choosing a device, and measuring time and memory on it."""

import threading
import time
from collections.abc import Iterable
from typing import Self

import psutil
import torch

from mgt_core.contracts import InputError
from mgt_core.models.costs import ACCELERATORS, WORKING, trim_heap
from mgt_core.models.loading import Loaded

_SAMPLE_SECONDS = 0.01


def choose_device(name: str) -> str:
    """Check a device's name. `auto` is CUDA if there is one, then Apple's MPS, then the CPU."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    device = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if device not in present:
        raise InputError(f"The device {name!r} is not available here. Choose from: auto, {', '.join(present)}.")
    if device != "cpu":
        ACCELERATORS[device] = lambda: (_reserved(device), total_memory(device))
    return device


def device_name(device: str) -> str:
    """A GPU's model, whatever its number."""
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device


def operations_a_second(device: str) -> float:
    """A device's speed in a product of float32 matrices, which is most of a model's work."""
    side, times = 1024 if device == "cpu" else 4096, []
    matrix = torch.ones(side, side, device=device)
    for _ in range(5):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)


def _reserved(device: str) -> int:
    return torch.mps.driver_allocated_memory() if device == "mps" else torch.cuda.memory_reserved(device)


def total_memory(device: str) -> int:
    """The bytes of a CUDA device, or else those of the computer, which MPS shares."""
    if device.startswith("cuda"):
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


def release_memory(device: str) -> None:
    """Hand freed memory back, so that it shows as free and its reuse shows as use."""
    if device.startswith("cuda"):
        torch.cuda.empty_cache()
    elif device == "mps":
        torch.mps.empty_cache()
    else:
        trim_heap()


class Stopwatch:
    """Times work on these devices, which an accelerator does after the call that asked for it has returned."""

    def __init__(self, devices: Iterable[str]) -> None:
        self._devices = set(devices) - {"cpu"}
        self._last = 0.0
        self.lap()

    def lap(self) -> float:
        """The seconds since the last lap, once the devices have finished all that they were given."""
        for device in self._devices:
            torch.accelerator.synchronize(device)
        began, self._last = self._last, time.perf_counter()
        return self._last - began


class WorkingMemory:
    """How many bytes a block needed on these models' devices, beyond what was in use before it.

    CUDA counts it exactly. Elsewhere a thread samples it, so a very brief peak can be missed.
    """

    def __init__(self, models: Iterable[Loaded]) -> None:
        self._peaks = {model.device: 0 for model in models}
        self._process = psutil.Process()
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def of(self, models: Iterable[Loaded]) -> dict[str, dict[str, int]]:
        """The `Work.memory` of these models."""
        memory: dict[str, dict[str, int]] = {}
        for model in models:
            memory.setdefault(model.device, {WORKING: self._peaks[model.device]})[model.info.revision] = model.bytes
        return memory

    def _in_use(self, device: str) -> int:
        if device.startswith("cuda"):
            return torch.cuda.max_memory_allocated(device)
        return torch.mps.driver_allocated_memory() if device == "mps" else self._process.memory_info().rss

    def _sample(self) -> None:
        finished = False
        while not finished:
            finished = self._done.wait(_SAMPLE_SECONDS)
            for device, peak in self._peaks.items():
                self._peaks[device] = max(peak, self._in_use(device) - self._before[device])

    def __enter__(self) -> Self:
        for device in self._peaks:
            if device.startswith("cuda"):
                torch.cuda.reset_peak_memory_stats(device)
            else:
                release_memory(device)
        self._before = {device: self._in_use(device) for device in self._peaks}
        self._sampler.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._sampler.join()
