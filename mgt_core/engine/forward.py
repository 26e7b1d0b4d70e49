"""The shared forward pass: each model reads each text once, and every request is reduced from those logits.

The logits of a batch are never held whole. The output layer runs on a slice of positions at a time, and
each slice is reduced to a few numbers per position and dropped.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from mgt_core.contracts import TokenRequest, TokenStats, Witness
from mgt_core.contracts.digests import derive_seed
from mgt_core.models.batching import Measurement, Stopwatch, Timeline, attempts, batches, pad, send
from mgt_core.models.costs import Work
from mgt_core.models.loading import LoadedModel
from mgt_core.models.runtime import Runtime

Results = dict[TokenRequest, list[tuple[TokenStats | str, Work]]]
"""For each request, each text's statistics or refusal, with what it would have cost alone."""
Table = NDArray[np.float32]
_WINDOW = 1024
"""The most tokens read at once. It is the same for all models, so that they can share windows."""
# The output layer is efficient from about 100 rows. The reductions are bound by memory, and are fastest on
# a CPU when the rows that they work on fit in its cache.
_CPU_HEAD_ROWS, _CPU_REDUCE_ROWS = 160, 8
_ACCELERATOR_LOGITS = 2**26


@dataclass(frozen=True)
class _Reading:
    """One way of reducing the logits, which gives one table for each text."""

    scoring: LoadedModel
    reference: LoadedModel
    witness: Witness | None = None

    @property
    def models(self) -> tuple[LoadedModel, LoadedModel]:
        return self.scoring, self.reference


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


def plan_pass(requests: Sequence[TokenRequest], texts: Sequence[str], runtime: Runtime) -> Callable[[], Results]:
    """Load the models and tokenise. What it returns runs the pass, and may do so on another thread.

    The requests have one `max_tokens`. Each gets a result without samples, and one with the most that were asked for.
    """
    names = list(dict.fromkeys(name for request in requests for name in (request.model, request.reference) if name))
    named = dict(zip(names, runtime.load(names, "causal"), strict=True))
    by_samples = sorted(requests, key=lambda request: request.samples)
    asked = {_Reading(named[r.model], named[r.reference or r.model], r.witness): r for r in by_samples}
    models, limit, watch = list(dict.fromkeys(named.values())), requests[0].max_tokens, Stopwatch([])
    tokens = {model: model.encode(texts) for model in models}
    per_token = watch.lap() / max(1, sum(len(ids) for of_model in tokens.values() for ids in of_model))

    # A reading's windows depend on its own two models alone, so that no other request changes its numbers.
    with_same_windows: dict[tuple[int, tuple[tuple[int, ...], ...]], dict[_Reading, int]] = defaultdict(dict)
    for reading, request in asked.items():
        both = zip(tokens[reading.scoring], tokens[reading.reference], strict=True)
        rows = tuple(() if _refusal(ids[:limit], other[:limit]) else tuple(ids[:limit]) for ids, other in both)
        with_same_windows[min(_WINDOW, *(model.context for model in reading.models)), rows][reading] = request.samples
    planned = [(each, list(_batches(rows, size, models, runtime))) for (size, rows), each in with_same_windows.items()]

    def run() -> Results:
        started = []
        with Measurement(models) as measured, torch.inference_mode():
            for readings, windows in planned:
                for attempt in attempts(windows, models, runtime.monitor):
                    with attempt as batch:
                        started.append((batch, *_run_batch(readings, batch)))
            # Only now is anything copied back, so a GPU has never had to wait for its next batch.
            tables, seconds = _copy_back(started)
        results: Results = defaultdict(list)
        for reading, request in asked.items():
            memory = measured.memory(reading.models)
            for samples in {0, request.samples}:
                found = results[replace(request, samples=samples)]
                for text, (ids, other) in enumerate(zip(*(tokens[model] for model in reading.models), strict=True)):
                    refusal, spent = _refusal(ids[:limit], other[:limit]), seconds[reading, text].tolist()
                    work = Work(per_token * len(ids) + spent[0] + (spent[1] if samples else 0), memory)
                    found.append((refusal or _token_stats(tables[reading, text], samples, len(ids)), work))
        return results

    return run


def _copy_back(
    started: Sequence[tuple[Sequence[_Window], Mapping[_Reading, torch.Tensor], Timeline]],
) -> tuple[dict[tuple[_Reading, int], dict[int, Table]], dict[tuple[_Reading, int], NDArray[np.float64]]]:
    """For each reading and text: the table of each window by its first row, and the seconds to read and to sample."""
    tables: dict[tuple[_Reading, int], dict[int, Table]] = defaultdict(dict)
    seconds: dict[tuple[_Reading, int], NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for batch, found, timeline in started:
        spent, ends = timeline.seconds(), np.cumsum([window.end - window.first for window in batch])
        for reading, table in found.items():
            alone = sum(spent[step] for step in {reading, *reading.models}), spent["sampling", reading]
            for window, part in zip(batch, np.split(table.cpu().numpy(), ends[:-1]), strict=True):
                tables[reading, window.text][window.first] = part
                seconds[reading, window.text] += np.multiply(alone, len(part) / len(table))
    return tables, seconds


def _refusal(ids: list[int], other: list[int]) -> str | None:
    if ids != other:
        return "the two models split the text into different tokens"
    return "too short: under two tokens" if len(ids) < 2 else None


def _token_stats(windows: Mapping[int, Table], samples: int, tokens: int) -> TokenStats:
    """From the table of each window, by its first row: the five columns of `summarise`, and then the samples."""
    table = np.concatenate([windows[first][:, : 5 + samples] for first in sorted(windows)], dtype=np.float64)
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
    for batch in batches([window.end - window.start for window in windows], models, batch_size):
        yield [windows[index] for index in batch]


def _run_batch(
    readings: Mapping[_Reading, int], batch: Sequence[_Window]
) -> tuple[dict[_Reading, torch.Tensor], Timeline]:
    """Each reading's table for the batch's new rows, still on its device. Nothing here waits for a device."""
    models = list(dict.fromkeys(model for reading in readings for model in reading.models))
    # Padding goes on the right, where a causal model never looks, so it needs no mask.
    ids, _ = pad([window.read(models[0].tokenizer.bos_token_id) for window in batch], 0, "cpu")
    places = [n * ids.shape[1] - w.start + np.arange(w.first, w.end) for n, w in enumerate(batch)]
    scored = torch.from_numpy(np.concatenate(places))
    # The last row of a text has no next token. It gets a filler, and only its cross-entropy is used.
    following = [t for w in batch for t in [*w.ids[w.first + 1 : w.end + 1], 0][: w.end - w.first]]
    head_rows, reduce_rows = _slice_rows(models)
    slices, timeline = math.ceil(len(scored) / head_rows), Timeline()

    states = {}
    for loaded in models:
        network = loaded.model.base_model if loaded.plain_head else loaded.model
        with timeline.step(loaded, loaded.device):
            output = network(input_ids=send(ids, loaded.device), use_cache=False)[0]
            states[loaded] = output.flatten(0, 1).index_select(0, send(scored, loaded.device)).tensor_split(slices)

    uniform = torch.from_numpy(np.concatenate([window.uniform(max(readings.values())) for window in batch]))
    wholes, devices = (torch.from_numpy(np.array(following)[:, None]), uniform), {r.scoring.device for r in readings}
    given = {device: [send(whole, device).tensor_split(slices) for whole in wholes] for device in devices}
    rows: dict[_Reading, list[torch.Tensor]] = defaultdict(list)
    for part in range(slices):
        logits = {}
        for loaded, state in states.items():
            with timeline.step(loaded, loaded.device):
                logits[loaded] = loaded.model.get_output_embeddings()(state[part]) if loaded.plain_head else state[part]
        for reading, samples in readings.items():
            device, is_pair = reading.scoring.device, reading.scoring is not reading.reference
            targets, draws = (whole[part] for whole in given[device])
            inputs = (logits[reading.scoring], logits[reading.reference], targets, draws[:, :samples])
            for scoring, reference, target, draw in zip(*(whole.split(reduce_rows) for whole in inputs), strict=True):
                with timeline.step(reading, device):
                    scoring, log_p, weights = _distributions(scoring, reference if is_pair else None)
                    log_p = _through(reading.witness, log_p) if reading.witness else log_p
                with timeline.step(("sampling", reading), device):
                    sampled = _sample(log_p, weights, draw) if samples else draw
                with timeline.step(reading, device):
                    rows[reading].append(torch.cat([summarise(scoring, log_p, weights, target), sampled], dim=1))
    return {reading: torch.cat(rows[reading]) for reading in readings}, timeline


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


def _through(witness: Witness, log_p: torch.Tensor) -> torch.Tensor:
    """The witness of every log-probability. It overwrites `log_p`."""
    curve, scratch = log_p.clamp_(min=witness.floor) * witness.slope, torch.empty_like(log_p)
    for knot, bend in witness.bends:
        torch.sub(log_p, knot, out=scratch).clamp_(max=0)
        curve.addcmul_(scratch, scratch, value=bend)
    return curve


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
