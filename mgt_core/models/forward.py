"""The shared forward pass: each model reads each text once, and every request is reduced from those logits.

The logits of a batch are never held whole. The output layer runs on a slice of positions at a time, and
each slice is reduced to a few numbers per position and dropped.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.batching import batches, pad
from mgt_core.models.devices import clock
from mgt_core.models.loading import Loaded

WINDOW = 1024
"""The most tokens read at once. It is the same for all models, so that they can share windows."""

Pair = tuple[int, int]
"""The scoring model and the reference model, as indices into the list of models."""

# The output layer is efficient from about 128 rows. The reductions are bound by memory, and are fastest on
# a CPU when the rows that they work on fit in its cache.
_HEAD_ROWS = {"cpu": 128}
_REDUCE_ROWS = {"cpu": 8}
_ACCELERATOR_ROWS = 1024


@dataclass(frozen=True)
class _Window:
    """Tokens `start` to `end` of a text. Rows before `first` are only context: an earlier window scored them."""

    text: int
    start: int
    first: int
    end: int


@dataclass
class Reading:
    """One pair's result for one text, and the seconds that the pair alone would have spent on it."""

    table: NDArray[np.float32]
    """A column for each token: log-probability, rank, cross-entropy and variance."""
    seconds: float


def _windows(text: int, length: int, size: int) -> Iterator[_Window]:
    """Cover every row once. A later window starts a quarter of its size early, for context."""
    first = 0
    while first < length:
        start = max(0, first - size // 4)
        yield _Window(text, start, first, min(start + size, length))
        first = start + size


def check_same_vocabulary(one: Loaded, other: Loaded) -> None:
    probe = ["Two models must read one text alike."]
    if one.tokenizer.get_vocab() != other.tokenizer.get_vocab() or one.encode(probe) != other.encode(probe):
        raise _different_tokenizers(one, other)


def _different_tokenizers(one: Loaded, other: Loaded) -> InputError:
    return InputError(
        f"{one.info.source} and {other.info.source} have different tokenizers, so their probabilities cannot "
        "be compared. Choose two models of one family, such as a base model and its instruction-tuned form."
    )


def run_pass(
    models: Sequence[Loaded],
    pairs: Sequence[Pair],
    texts: Sequence[str],
    device: str,
    batch_size: int | None,
    monitor: Monitor,
) -> dict[Pair, list[Reading]]:
    """Compute every pair's statistics. The pairs must link all the models, which then share a tokenizer."""
    began = clock(device)
    tokens = models[0].encode(texts)
    for other in models[1:]:
        if other.encode(texts) != tokens:
            raise _different_tokenizers(models[0], other)
    tokenising = (clock(device) - began) / len(models) / max(1, sum(map(len, tokens)))

    # A pair's window depends on its own two models alone, so that its numbers never depend on its company.
    by_size = defaultdict(list)
    for pair in pairs:
        by_size[min(WINDOW, *(models[index].context for index in pair))].append(pair)
    result = {
        pair: [Reading(np.zeros((4, len(ids)), np.float32), tokenising * len(ids)) for ids in tokens] for pair in pairs
    }
    for size, members in by_size.items():
        windows = [w for text, ids in enumerate(tokens) if len(ids) > 1 for w in _windows(text, len(ids), size)]
        for indices in batches([w.end - w.start for w in windows], device, batch_size):
            monitor.check()
            batch = [windows[index] for index in indices]
            for pair, (rows, seconds) in _run_batch(models, members, tokens, batch, device).items():
                done = 0
                for window in batch:
                    count, reading = window.end - window.first, result[pair][window.text]
                    reading.table[:, window.first : window.end] = rows[:, done : done + count]
                    reading.seconds += seconds * count / rows.shape[1]
                    done += count
    return result


@torch.inference_mode()
def _run_batch(
    models: Sequence[Loaded],
    pairs: Sequence[Pair],
    tokens: list[list[int]],
    batch: list[_Window],
    device: str,
) -> dict[Pair, tuple[NDArray[np.float32], float]]:
    """Each pair's four statistics for the batch's new rows, and its stand-alone time."""
    # Padding goes on the right, where a causal model never looks, so it needs no mask.
    ids, _ = pad([tokens[w.text][w.start : w.end] for w in batch], 0, device)
    width = ids.shape[1]
    places = [row * width + i - w.start for row, w in enumerate(batch) for i in range(w.first, w.end)]
    # The last row of a text has no next token. It gets a filler, and only its cross-entropy is kept.
    following = [t for w in batch for t in [*tokens[w.text][w.first + 1 : w.end + 1], 0][: w.end - w.first]]
    targets = torch.tensor(following, device=device)[:, None]

    spent: dict[int | Pair, float] = defaultdict(float)
    last = clock(device)

    def charge(account: int | Pair) -> None:
        nonlocal last
        now = clock(device)
        spent[account] += now - last
        last = now

    states = {}
    for index in sorted({index for pair in pairs for index in pair}):
        loaded = models[index]
        network = loaded.model.base_model if loaded.plain_head else loaded.model
        states[index] = network(input_ids=ids, use_cache=False)[0].flatten(0, 1)[places]
        charge(index)

    tables = {pair: torch.empty(4, len(places), device=device) for pair in pairs}
    head_rows, reduce_rows = (rows.get(device, _ACCELERATOR_ROWS) for rows in (_HEAD_ROWS, _REDUCE_ROWS))
    for start in range(0, len(places), head_rows):
        logits = {}
        for index, state in states.items():
            part = state[start : start + head_rows]
            head = models[index].model.get_output_embeddings()
            logits[index] = head(part) if models[index].plain_head else part
            charge(index)
        for pair in pairs:
            pieces = zip(
                logits[pair[0]].split(reduce_rows),
                logits[pair[1]].split(reduce_rows),
                targets[start : start + head_rows].split(reduce_rows),
                tables[pair][:, start : start + head_rows].split(reduce_rows, dim=1),
                strict=True,
            )
            for scoring, reference, target, out in pieces:
                out.copy_(_reduce(scoring, None if pair[0] == pair[1] else reference, target))
            charge(pair)
    return {pair: (tables[pair].cpu().numpy(), spent[pair] + sum(spent[i] for i in set(pair))) for pair in pairs}


def _reduce(scoring: torch.Tensor, reference: torch.Tensor | None, target: torch.Tensor) -> torch.Tensor:
    """Log-probability, rank, cross-entropy and variance of each row, in float32."""
    if reference is not None:
        # Some models pad their output layer beyond the vocabulary. The cut must come before the softmax.
        width = min(scoring.shape[1], reference.shape[1])
        scoring, reference = scoring[:, :width], reference[:, :width]
    scoring = scoring.float()
    rank = (scoring > scoring.gather(1, target)).sum(1, dtype=torch.int32) + 1
    log_p = scoring.log_softmax(1)
    log_prob = log_p.gather(1, target)[:, 0]
    weights = log_p.exp() if reference is None else reference.float().softmax(1)
    mean = (weights * log_p).sum(1, keepdim=True)
    # Centring first keeps the variance from going negative, as E[x²] - E[x]² can by rounding.
    variance = weights.mul_(log_p.sub_(mean).square_()).sum(1)
    return torch.stack([log_prob, rank.float(), -mean[:, 0], variance])
