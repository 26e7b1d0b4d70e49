"""Running a model in batches, which shrink when memory runs out, and measuring the time and memory they take."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, TypeVar

import psutil
import torch
from torch.nn.utils.rnn import pad_sequence

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.costs import SAVE_MEMORY, WORKING, Work, is_out_of_memory
from mgt_core.models.devices import POOL, free_memory, release_memory
from mgt_core.models.loading import LoadedModel

T = TypeVar("T")

# Larger batches are no faster on a CPU, and their activations fall out of its caches.
_MOST_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 65536}
_MOST_REPLIES = {"cpu": 64, "mps": 64, "cuda": 512}
# The activations of a token that are alive at once, in multiples of the model's width. It is generous, to leave room
# for architectures whose attention is not fused.
_WIDTHS_A_TOKEN = 64
# On a CPU a padding token costs as much as a real one; an accelerator gains more from a full batch.
_SHORTEST_SHARE = {"cpu": 0.9, "mps": 0.7, "cuda": 0.7}
_SAMPLE_SECONDS = 0.01


def token_budget(loaded: LoadedModel) -> int:
    """How many tokens the model reads at once. On a GPU, they take at most half of the memory that is free."""
    most = _MOST_TOKENS[loaded.device.partition(":")[0]]
    if not loaded.device.startswith("cuda"):
        return most
    config = loaded.config.get_text_config()
    holds_logits = not loaded.plain_head and loaded.model.get_output_embeddings() is not None
    numbers = _WIDTHS_A_TOKEN * config.hidden_size + (2 * len(loaded.tokenizer) if holds_logits else 0)
    return _at_most(most, free_memory(loaded.device) / (2 * numbers * loaded.model.dtype.itemsize))


def reply_budget(loaded: LoadedModel, tokens: int) -> int:
    """How many replies the model writes at once, if each has this many tokens with its prompt.

    Their keys and values take at most a quarter of the free memory, as they are copied when some replies end.
    """
    config = loaded.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    width = config.hidden_size * (getattr(config, "num_key_value_heads", None) or heads) // heads
    size = 2 * config.num_hidden_layers * width * tokens * loaded.model.dtype.itemsize
    return _at_most(_MOST_REPLIES[loaded.device.partition(":")[0]], free_memory(loaded.device) / (4 * size))


def _at_most(most: int, fitting: float) -> int:
    """A power of two, so that a little more or less free memory does not change the batches and their rounding."""
    return min(most, 1 << max(int(fitting).bit_length() - 1, 0))


def batches(lengths: Sequence[int], models: Sequence[LoadedModel], batch_size: int | None) -> Iterator[list[int]]:
    """Indices into `lengths`, longest first. `batch_size` replaces the token budget by a number of rows."""
    kind, budget = models[0].device.partition(":")[0], min(map(token_budget, models))
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if batch:
            longest = lengths[batch[0]]
            room = batch_size or budget // longest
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
    padded = pad_sequence(ids, batch_first=True, padding_value=filler, padding_side=side)
    return send(padded, device), send(mask, device)


def send(tensor: torch.Tensor, device: str | torch.device) -> torch.Tensor:
    """A tensor of the CPU on a device. A plain copy would first wait until a GPU has finished all its work."""
    return tensor.pin_memory().to(device, non_blocking=True) if str(device).startswith("cuda") else tensor.to(device)


class Timeline:
    """Times the steps of a batch. A CUDA device notes the times itself, so that nothing has to wait for it."""

    def __init__(self) -> None:
        self._steps: list[tuple[Hashable, Any, Any]] = []

    @contextmanager
    def step(self, name: Hashable, device: str) -> Iterator[None]:
        """Add the time that the device needs for this block to the step of this name."""
        began = _moment(device)
        yield
        self._steps.append((name, began, _moment(device)))

    def seconds(self) -> defaultdict[Hashable, float]:
        """The total of each step. It waits for the devices to finish them."""
        totals = defaultdict[Hashable, float](float)
        for name, began, ended in self._steps:
            if isinstance(ended, float):
                totals[name] += ended - began
            else:
                ended.synchronize()
                totals[name] += began.elapsed_time(ended) / 1000
        return totals


def _moment(device: str) -> Any:
    if device.startswith("cuda"):
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(device))
        return event
    if device == "mps":
        torch.mps.synchronize()
    return time.perf_counter()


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
        finished, is_counted = False, all(device.startswith("cuda") for device in self._peaks)
        while not finished:
            finished = self._done.wait(None if is_counted else _SAMPLE_SECONDS)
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
