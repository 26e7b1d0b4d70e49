"""Length-sorted batches under a token budget."""

from collections.abc import Iterator, Sequence

import torch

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
