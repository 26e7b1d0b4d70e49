"""Length-sorted batches under a token budget, which shrink when memory runs out."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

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


def within_memory(
    planned: Iterable[Sequence[T]], run: Callable[[Sequence[T]], R], models: Sequence[Loaded], monitor: Monitor
) -> Iterator[tuple[Sequence[T], R]]:
    """Each batch with its result. When one runs out of memory it is halved, and no later one is larger."""
    waiting, most = deque(planned), None
    while waiting:
        monitor.check()
        batch = waiting.popleft()
        if most and len(batch) > most:
            waiting.appendleft(batch[most:])
            batch = batch[:most]
        try:
            result = run(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        else:
            yield batch, result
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
    """Token ids and their attention mask."""
    width = max(map(len, rows))
    ids = torch.full((len(rows), width), filler)
    mask = torch.zeros_like(ids)
    for index, row in enumerate(rows):
        place = slice(width - len(row), None) if left else slice(len(row))
        ids[index, place] = torch.tensor(row)
        mask[index, place] = 1
    return ids.to(device), mask.to(device)
