"""Length-sorted batches under a token budget, which shrink when memory runs out."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import torch
from torch.nn.utils.rnn import pad_sequence

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.costs import SAVE_MEMORY, is_out_of_memory
from mgt_core.models.devices import release_memory
from mgt_core.models.loading import Loaded
from mgt_core.models.pool import POOL

T = TypeVar("T")
R = TypeVar("R")

# Larger batches are no faster on a CPU, and their activations fall out of its caches.
_TOKEN_BUDGET = {"cpu": 1024, "mps": 4096, "cuda": 16384}
# On a CPU a padding token costs as much as a real one; an accelerator gains more from a full batch.
_SHORTEST_SHARE = {"cpu": 0.9, "mps": 0.7, "cuda": 0.5}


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
    planned: Iterable[Sequence[T]], models: Sequence[Loaded], monitor: Monitor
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


def within_memory(
    planned: Iterable[Sequence[T]], run: Callable[[Sequence[T]], R], models: Sequence[Loaded], monitor: Monitor
) -> Iterator[tuple[Sequence[T], R]]:
    """Each batch that fitted in memory, with what `run` gave for it."""
    for attempt in attempts(planned, models, monitor):
        with attempt as batch:
            yield batch, run(batch)


def pad(
    rows: Sequence[Sequence[int]], filler: int, device: str | torch.device, *, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids that are padded to the longest row, and their attention mask."""
    ids, side = [torch.tensor(row, dtype=torch.long) for row in rows], "left" if left else "right"
    mask = pad_sequence(list(map(torch.ones_like, ids)), batch_first=True, padding_side=side)
    return pad_sequence(ids, batch_first=True, padding_value=filler, padding_side=side).to(device), mask.to(device)
