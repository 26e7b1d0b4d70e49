"""The shared forward pass: each model reads each text once, and every request is reduced from those logits.

The logits of a batch are never held whole. The output layer runs on a slice of positions at a time, and
each slice is reduced to a few numbers per position and dropped.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from mgt_core.contracts import TokenRequest, TokenStats
from mgt_core.contracts.digests import derive_seed
from mgt_core.models.batching import Measurement, Stopwatch, attempts, batches, pad
from mgt_core.models.costs import Work
from mgt_core.models.loading import LoadedModel
from mgt_core.models.runtime import Runtime

_Pair = tuple[LoadedModel, LoadedModel]
"""The scoring model and the reference model."""
_WINDOW = 1024
"""The most tokens read at once. It is the same for all models, so that they can share windows."""
# The output layer is efficient from about 100 rows. The reductions are bound by memory, and are fastest on
# a CPU when the rows that they work on fit in its cache.
_CPU_HEAD_ROWS, _CPU_REDUCE_ROWS = 160, 8
_ACCELERATOR_LOGITS = 2**26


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
        return np.random.default_rng(self.seed).random((samples, _WINDOW), np.float32)[:, : self.end - self.first].T


def run_pass(
    requests: Sequence[TokenRequest], texts: Sequence[str], runtime: Runtime
) -> dict[TokenRequest, list[tuple[TokenStats | str, Work]]]:
    """Each text's `TokenStats` or refusal, with what it would have cost alone. The requests have one `max_tokens`.

    Each pair of models gets a result without samples, and one with the most samples that were asked of it.
    """
    names = list(dict.fromkeys(name for request in requests for name in (request.model, request.reference) if name))
    named = dict(zip(names, runtime.load(names, "causal"), strict=True))
    asked = {(named[r.model], named[r.reference or r.model]): r for r in sorted(requests, key=lambda r: r.samples)}
    models, limit, watch = list(dict.fromkeys(named.values())), requests[0].max_tokens, Stopwatch([])
    tokens = {model: model.encode(texts) for model in models}
    per_token = watch.lap() / max(1, sum(len(ids) for of_model in tokens.values() for ids in of_model))

    # A pair's windows depend on its own two models alone, so that no other request changes its numbers.
    with_same_windows: dict[tuple[int, tuple[tuple[int, ...], ...]], dict[_Pair, int]] = defaultdict(dict)
    for (scoring, reference), request in asked.items():
        both = zip(tokens[scoring], tokens[reference], strict=True)
        rows = tuple(() if _refusal(ids[:limit], other[:limit]) else tuple(ids[:limit]) for ids, other in both)
        with_same_windows[min(_WINDOW, scoring.context, reference.context), rows][scoring, reference] = request.samples

    tables: dict[tuple[_Pair, int], dict[int, torch.Tensor]] = defaultdict(dict)
    seconds: dict[tuple[_Pair, int], NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    with Measurement(models) as measured, torch.inference_mode():
        for (size, rows), pairs in with_same_windows.items():
            for attempt in attempts(_batches(rows, size, models, runtime), models, runtime.monitor):
                with attempt as batch:
                    for pair, (table, spent) in _run_batch(pairs, batch).items():
                        parts = table.cpu().split([window.end - window.first for window in batch])
                        for window, part in zip(batch, parts, strict=True):
                            tables[pair, window.text][window.first] = part
                            seconds[pair, window.text] += np.multiply(spent, len(part) / len(table))

    results = defaultdict(list)
    for pair, request in asked.items():
        for text, (ids, other) in enumerate(zip(tokens[pair[0]], tokens[pair[1]], strict=True)):
            reading, sampling = seconds[pair, text].tolist()
            for samples in {0, request.samples}:
                value = _refusal(ids[:limit], other[:limit]) or _token_stats(tables[pair, text], samples, len(ids))
                work = Work(per_token * len(ids) + reading + (sampling if samples else 0), measured.memory(pair))
                results[replace(request, samples=samples)].append((value, work))
    return results


def _refusal(ids: list[int], other: list[int]) -> str | None:
    if ids != other:
        return "the two models split the text into different tokens"
    return "too short: under two tokens" if len(ids) < 2 else None


def _token_stats(windows: Mapping[int, torch.Tensor], samples: int, tokens: int) -> TokenStats:
    """From the table of each window, by its first row: the five columns of `summarise`, and then the samples."""
    table = torch.cat([windows[first][:, : 5 + samples] for first in sorted(windows)]).double().numpy()
    log_prob, rank, cross_entropy, variance, top = table[:-1, :5].T
    last_cross_entropy, share_read = float(table[-1, 2]), len(table) / tokens
    return TokenStats(log_prob, rank, cross_entropy, variance, last_cross_entropy, top, table[:-1, 5:], share_read)


def _batches(
    texts: Sequence[Sequence[int]], size: int, models: Sequence[LoadedModel], runtime: Runtime
) -> Iterator[list[_Window]]:
    """Windows that cover every token once. A later window starts a quarter of its size early, for context."""
    windows = []
    for text, ids in enumerate(map(list, texts)):
        first, seed = 0, derive_seed("samples", runtime.seed, ids)
        while first < len(ids):
            start = max(0, first - size // 4)
            windows.append(_Window(text, ids, start, first, min(start + size, len(ids)), seed + first))
            first = start + size
    batch_size = runtime.batch_size if all(model.mixes_texts for model in models) else 1
    for batch in batches([window.end - window.start for window in windows], models[0].device, batch_size):
        yield [windows[index] for index in batch]


def _run_batch(
    pairs: Mapping[_Pair, int], batch: Sequence[_Window]
) -> dict[_Pair, tuple[torch.Tensor, tuple[float, float]]]:
    """Each pair's table for the batch's new rows, with the seconds that it alone would take to read and to sample."""
    models = list(dict.fromkeys(model for pair in pairs for model in pair))
    # Padding goes on the right, where a causal model never looks, so it needs no mask.
    ids, _ = pad([window.read(models[0].tokenizer.bos_token_id) for window in batch], 0, "cpu")
    scored = torch.tensor([n * ids.shape[1] + i - w.start for n, w in enumerate(batch) for i in range(w.first, w.end)])
    # The last row of a text has no next token. It gets a filler, and only its cross-entropy is used.
    following = torch.tensor([t for w in batch for t in [*w.ids[w.first + 1 : w.end + 1], 0][: w.end - w.first]])
    head_rows, reduce_rows = _slice_rows(models)
    slices = math.ceil(len(scored) / head_rows)
    watch = Stopwatch(model.device for model in models)
    spent: dict[Hashable, float] = defaultdict(float)

    states = {}
    for loaded in models:
        network = loaded.model.base_model if loaded.plain_head else loaded.model
        output = network(input_ids=ids.to(loaded.device), use_cache=False)[0]
        states[loaded] = output.flatten(0, 1).index_select(0, scored.to(loaded.device)).tensor_split(slices)
        spent[loaded] += watch.lap()

    rows: dict[_Pair, list[torch.Tensor]] = defaultdict(list)
    uniform = torch.from_numpy(np.concatenate([window.uniform(max(pairs.values())) for window in batch]))
    for part, targets, draws in zip(
        range(slices), following.tensor_split(slices), uniform.tensor_split(slices), strict=True
    ):
        logits = {}
        for loaded, state in states.items():
            logits[loaded] = loaded.model.get_output_embeddings()(state[part]) if loaded.plain_head else state[part]
            spent[loaded] += watch.lap()
        for pair, samples in pairs.items():
            device = pair[0].device
            inputs = (logits[pair[0]], logits[pair[1]], targets[:, None].to(device), draws[:, :samples].to(device))
            for scoring, reference, target, draw in zip(*(whole.split(reduce_rows) for whole in inputs), strict=True):
                scoring, log_p, weights = _distributions(scoring, None if pair[0] is pair[1] else reference)
                spent[pair] += watch.lap()
                sampled = _sample(log_p, weights, draw) if samples else draw
                spent["sampling", pair] += watch.lap()
                rows[pair].append(torch.cat([summarise(scoring, log_p, weights, target), sampled], dim=1))
                spent[pair] += watch.lap()
    return {
        pair: (torch.cat(rows[pair]), (sum(spent[step] for step in {pair, *pair}), spent["sampling", pair]))
        for pair in pairs
    }


def _slice_rows(models: Sequence[LoadedModel]) -> tuple[int, int]:
    """How many positions go through the output layer at once, and how many through the reductions."""
    if all(model.device == "cpu" for model in models):
        return _CPU_HEAD_ROWS, _CPU_REDUCE_ROWS
    rows = max(1, _ACCELERATOR_LOGITS // max(len(model.tokenizer) for model in models))
    return rows, rows


def _distributions(scoring: torch.Tensor, reference: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    """The scoring model's logits and log-probabilities, and the reference model's probabilities."""
    if reference is None:
        logits = scoring.float()
        log_p = logits.log_softmax(1)
        return logits, log_p, log_p.exp()
    # Some models pad their output layer beyond the vocabulary. The cut must come before the softmax.
    width = min(scoring.shape[1], reference.shape[1])
    logits = scoring[:, :width].float()
    return logits, logits.log_softmax(1), reference[:, :width].to(scoring.device).float().softmax(1)


def _sample(log_p: torch.Tensor, weights: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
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
