"""Running a model in batches, which shrink when memory runs out, and measuring the time and memory they take."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Self, TypeVar

import psutil
import torch
from torch.nn.utils.rnn import pad_sequence

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.costs import SAVE_MEMORY, WORKING, Work, is_out_of_memory
from mgt_core.models.devices import POOL, release_memory
from mgt_core.models.loading import LoadedModel

T = TypeVar("T")

# Larger batches are no faster on a CPU, and their activations fall out of its caches.
_TOKEN_BUDGET = {"cpu": 1024, "mps": 4096, "cuda": 16384}
# On a CPU a padding token costs as much as a real one; an accelerator gains more from a full batch.
_SHORTEST_SHARE = {"cpu": 0.9, "mps": 0.7, "cuda": 0.5}
_SAMPLE_SECONDS = 0.01


def batches(lengths: Sequence[int], device: str, batch_size: int | None) -> Iterator[list[int]]:
    """Indices into `lengths`, longest first. `batch_size` replaces the token budget by a number of rows."""
    kind = device.partition(":")[0]
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if batch:
            longest = lengths[batch[0]]
            room = batch_size or _TOKEN_BUDGET[kind] // longest
            if len(batch) >= room or (not batch_size and lengths[index] < _SHORTEST_SHARE[kind] * longest):
                yield batch
                batch = []
        batch.append(index)
    if batch:
        yield batch


def attempts(
    planned: Iterable[Sequence[T]], models: Sequence[LoadedModel], monitor: Monitor
) -> Iterator[AbstractContextManager[Sequence[T]]]:
    """Run each batch in a block `with attempt as batch`. One that runs out of memory comes again in halves.

    No later batch is larger than those halves. The block must keep no tensor of a batch that failed.
    """
    waiting, most, ran_out = deque(planned), None, False

    @contextmanager
    def attempt(batch: Sequence[T]) -> Iterator[Sequence[T]]:
        nonlocal ran_out
        try:
            yield batch
        except RuntimeError as error:
            if not (ran_out := is_out_of_memory(error)):
                raise

    while waiting:
        monitor.check()
        batch, ran_out = waiting.popleft(), False
        if most and len(batch) > most:
            waiting.appendleft(batch[most:])
            batch = batch[:most]
        yield attempt(batch)
        if not ran_out:
            continue
        # Only here is the error gone, whose traceback kept the failed batch's tensors alive.
        for device in {model.device for model in models}:
            release_memory(device)
        if len(batch) > 1:
            most = (len(batch) + 1) // 2
            monitor.log(f"Memory ran out on a batch of {len(batch):,}. Going on with batches of {most:,}.")
        elif not POOL.drop_all_but(models):
            names = " and ".join(f"{model.info.source} on {model.device}" for model in models)
            raise InputError(f"Memory ran out for {names}, even with one text at a time. {SAVE_MEMORY}")
        waiting.appendleft(batch)


def pad(
    rows: Sequence[Sequence[int]], filler: int, device: str | torch.device, *, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids that are padded to the longest row, and their attention mask."""
    ids, side = [torch.tensor(row, dtype=torch.long) for row in rows], "left" if left else "right"
    mask = pad_sequence(list(map(torch.ones_like, ids)), batch_first=True, padding_side=side)
    return pad_sequence(ids, batch_first=True, padding_value=filler, padding_side=side).to(device), mask.to(device)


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


class Measurement:
    """The seconds that a block took on these models' devices, and the bytes that it needed beyond those in use before.

    CUDA counts memory exactly. Elsewhere a thread samples it, so a very brief peak can be missed.
    """

    def __init__(self, models: Sequence[LoadedModel]) -> None:
        self._models, self._peaks = models, {model.device: 0 for model in models}
        self._process = psutil.Process()
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def share(self, part: int, whole: int) -> Work:
        """The cost of a part of the block's texts or tokens: their share of the time, and all the memory."""
        return Work(self._seconds * part / max(whole, 1), self.memory(self._models))

    def memory(self, models: Iterable[LoadedModel]) -> dict[str, dict[str, int]]:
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
        self._watch = Stopwatch(self._peaks)
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._sampler.join()
        self._seconds = self._watch.lap()
