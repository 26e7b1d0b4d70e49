"""The shared forward pass: each model reads each text once, and every request is reduced from those logits.

The logits of a batch are never held whole. The output layer runs on a slice of positions at a time, and
each slice is reduced to a few numbers per position and dropped.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from mgt_core.contracts.digests import derive_seed
from mgt_core.models.batching import batches, pad, within_memory
from mgt_core.models.devices import Stopwatch
from mgt_core.models.loading import Loaded
from mgt_core.models.runtime import Runtime

WINDOW = 1024
"""The most tokens read at once. It is the same for all models, so that they can share windows."""
COLUMNS = 5
Pair = tuple[int, int]
"""The scoring model and the reference model, as indices into the list of models."""

# The output layer is efficient from about 100 rows. The reductions are bound by memory, and are fastest on
# a CPU when the rows that they work on fit in its cache.
_CPU_HEAD_ROWS, _CPU_REDUCE_ROWS = 160, 8
_ACCELERATOR_LOGITS = 2**26


def distributions(scoring: torch.Tensor, reference: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    """The scoring model's logits and log-probabilities, and the reference model's probabilities."""
    if reference is None:
        logits = scoring.float()
        log_p = logits.log_softmax(1)
        return logits, log_p, log_p.exp()
    # Some models pad their output layer beyond the vocabulary. The cut must come before the softmax.
    width = min(scoring.shape[1], reference.shape[1])
    logits = scoring[:, :width].float()
    return logits, logits.log_softmax(1), reference[:, :width].to(scoring.device).float().softmax(1)


def sample(log_p: torch.Tensor, weights: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
    """The log-probabilities of the tokens that these numbers from [0, 1) draw from each row's weights."""
    total = weights.cumsum(1)
    tokens = torch.searchsorted(total, (uniform * total[:, -1:]).contiguous(), right=True)
    return log_p.gather(1, tokens.clamp_(max=total.shape[1] - 1))


def summarise(logits: torch.Tensor, log_p: torch.Tensor, weights: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Log-probability, rank, cross-entropy, variance and top log-probability. It overwrites `log_p` and `weights`."""
    log_prob, top = log_p.gather(1, target)[:, 0], log_p.amax(1)
    scratch = weights * log_p
    mean = scratch.sum(1, keepdim=True)
    # Compared into floats, which add up several times faster than booleans do, and exactly up to 16 million.
    rank = torch.gt(logits, logits.gather(1, target), out=scratch).sum(1) + 1
    # Centring first keeps the variance from going negative, as E[x²] - E[x]² can by rounding.
    variance = weights.mul_(log_p.sub_(mean).square_()).sum(1)
    return torch.stack([log_prob, rank, -mean[:, 0], variance, top], dim=1)


@dataclass(frozen=True)
class _Window:
    """Tokens `start` to `end` of a text. Rows before `first` are only context: an earlier window scored them."""

    text: int
    ids: list[int]
    start: int
    first: int
    end: int
    seed: int

    def read(self, bos: int | None) -> list[int]:
        """A model whose tokenizer begins every text with a BOS token needs one in every window."""
        ids = self.ids[self.start : self.end]
        return [self.ids[0], *ids[1:]] if self.ids[0] == bos else ids

    def uniform(self, samples: int) -> NDArray[np.float32]:
        """A position's first draws are the same however many are asked for."""
        return np.random.default_rng(self.seed).random((samples, WINDOW), np.float32)[:, : self.end - self.first].T


@dataclass
class Reading:
    """One pair's result for one text, and the seconds that the pair alone would have spent on it."""

    table: NDArray[np.float32]
    """A row for each token that was read: the `COLUMNS` of `summarise`, and then its samples."""
    tokens: int
    """Those of the whole text."""
    seconds: float
    sampling_seconds: float = 0.0
    refused: str | None = None


def _windows(text: int, ids: list[int], size: int, seed: int) -> Iterator[_Window]:
    """Cover every row once. A later window starts a quarter of its size early, for context."""
    first = 0
    while first < len(ids):
        start = max(0, first - size // 4)
        yield _Window(text, ids, start, first, min(start + size, len(ids)), seed + first)
        first = start + size


def run_pass(
    models: Sequence[Loaded], pairs: Mapping[Pair, int], texts: Sequence[str], limit: int | None, runtime: Runtime
) -> dict[Pair, list[Reading]]:
    """Every pair's statistics, with that many samples, on the first `limit` tokens of each text."""
    watch = Stopwatch([])
    tokens = [model.encode(texts) for model in models]
    per_token = watch.lap() / max(1, sum(len(ids) for each in tokens for ids in each))
    result: dict[Pair, list[Reading]] = {pair: [] for pair in pairs}
    # A pair's windows depend on its own two models alone, so that its numbers never depend on its company.
    teams: dict[tuple[int, tuple[tuple[int, ...], ...]], list[Pair]] = defaultdict(list)
    for pair, samples in pairs.items():
        readable = []
        for whole, other in zip(tokens[pair[0]], tokens[pair[1]], strict=True):
            refused = _unreadable(whole[:limit], other[:limit])
            readable.append(() if refused else tuple(whole[:limit]))
            table = np.zeros((len(readable[-1]), COLUMNS + samples), np.float32)
            result[pair].append(Reading(table, len(whole), per_token * len(whole), refused=refused))
        teams[min(WINDOW, *(models[index].context for index in pair)), tuple(readable)].append(pair)

    for (size, rows), members in teams.items():
        seeds = (derive_seed("samples", runtime.seed, ids) for ids in rows)
        windows = [w for n, seed in enumerate(seeds) for w in _windows(n, list(rows[n]), size, seed)]
        run = functools.partial(_run_batch, models, {pair: pairs[pair] for pair in members})
        for batch, found in within_memory(_batches(windows, models, runtime), run, models, runtime.monitor):
            for pair, (part, seconds, sampling) in found.items():
                table, done = part.cpu().numpy(), 0
                for window in batch:
                    count, reading = window.end - window.first, result[pair][window.text]
                    reading.table[window.first : window.end] = table[done : done + count]
                    reading.seconds += seconds * count / len(table)
                    reading.sampling_seconds += sampling * count / len(table)
                    done += count
    return result


def _unreadable(ids: list[int], other: list[int]) -> str | None:
    if ids != other:
        return "the two models split the text into different tokens"
    return "too short: under two tokens" if len(ids) < 2 else None


def _batches(windows: list[_Window], models: Sequence[Loaded], runtime: Runtime) -> list[list[_Window]]:
    size = runtime.batch_size if all(model.mixes_texts for model in models) else 1
    return [[windows[n] for n in b] for b in batches([w.end - w.start for w in windows], models[0].device, size)]


@torch.inference_mode()
def _run_batch(
    models: Sequence[Loaded], pairs: Mapping[Pair, int], batch: Sequence[_Window]
) -> dict[Pair, tuple[torch.Tensor, float, float]]:
    """Each pair's table for the batch's new rows, its stand-alone time, and the time of its sampling."""
    # Padding goes on the right, where a causal model never looks, so it needs no mask.
    ids, _ = pad([w.read(models[next(iter(pairs))[0]].tokenizer.bos_token_id) for w in batch], 0, "cpu")
    places = torch.tensor([n * ids.shape[1] + i - w.start for n, w in enumerate(batch) for i in range(w.first, w.end)])
    # The last row of a text has no next token. It gets a filler, and only its cross-entropy is used.
    following = torch.tensor([t for w in batch for t in [*w.ids[w.first + 1 : w.end + 1], 0][: w.end - w.first]])
    used = {index: models[index] for pair in pairs for index in pair}
    watch = Stopwatch([loaded.device for loaded in used.values()])
    spent: dict[Hashable, float] = defaultdict(float)

    states = {}
    for index, loaded in used.items():
        network = loaded.model.base_model if loaded.plain_head else loaded.model
        output = network(input_ids=ids.to(loaded.device), use_cache=False)[0]
        states[index] = output.flatten(0, 1).index_select(0, places.to(loaded.device))
        spent[index] += watch.lap()

    head_rows, reduce_rows = _slice_rows(list(used.values()))
    slices = -(-len(places) // head_rows)
    rows: dict[Pair, list[torch.Tensor]] = defaultdict(list)
    uniform = torch.from_numpy(np.concatenate([window.uniform(max(pairs.values())) for window in batch]))
    for part, (targets, draws) in enumerate(
        zip(following.tensor_split(slices), uniform.tensor_split(slices), strict=True)
    ):
        logits = {}
        for index, loaded in used.items():
            state = states[index].tensor_split(slices)[part]
            logits[index] = loaded.model.get_output_embeddings()(state) if loaded.plain_head else state
            spent[index] += watch.lap()
        for pair, samples in pairs.items():
            device = models[pair[0]].device
            inputs = (logits[pair[0]], logits[pair[1]], targets[:, None].to(device), draws[:, :samples].to(device))
            for scoring, reference, target, draw in zip(*(each.split(reduce_rows) for each in inputs), strict=True):
                scoring, log_p, weights = distributions(scoring, None if pair[0] == pair[1] else reference)
                spent[pair] += watch.lap()
                sampled = sample(log_p, weights, draw) if samples else draw
                spent["sampling", pair] += watch.lap()
                rows[pair].append(torch.cat([summarise(scoring, log_p, weights, target), sampled], dim=1))
                spent[pair] += watch.lap()
    return {
        pair: (torch.cat(rows[pair]), spent[pair] + sum(spent[i] for i in set(pair)), spent["sampling", pair])
        for pair in pairs
    }


def _slice_rows(models: Sequence[Loaded]) -> tuple[int, int]:
    """How many positions go through the output layer at once, and how many through the reductions."""
    if all(model.device == "cpu" for model in models):
        return _CPU_HEAD_ROWS, _CPU_REDUCE_ROWS
    rows = max(1, _ACCELERATOR_LOGITS // max(len(model.tokenizer) for model in models))
    return rows, rows
