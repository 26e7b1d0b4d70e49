"""Decoding a batch of prompts, each with its own settings and its own random generator.

`model.generate` runs the model. For a causal one, two things here make it faster, as benchmarks/decoding.py shows:
the key-value cache is allocated once, and a shared prompt is read once.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
import transformers
from torch.nn import functional

from mgt_core.engine.generate.requests import Sampling
from mgt_core.models.batching import pad
from mgt_core.models.loading import Loaded, quietly

# Sorting a whole vocabulary for each token would cost as much as the model does.
_LIKELIEST = 512
# Drawing a block and then a token in it takes far fewer random numbers than one for every token.
_BLOCK = 256


@dataclass(frozen=True)
class EncodedPrompt:
    """The tokens that the model reads, and how many it must write and may write. It is one row of a batch."""

    ids: list[int]
    sampling: Sampling
    seed: int
    max_tokens: int
    min_tokens: int = 0
    beams: int = 1
    finished: Callable[[list[int]], bool] = lambda tokens: False
    """Whether enough has been written, though the model would go on."""


@dataclass
class Completion:
    """The tokens written for a prompt, without the one that ended it, and their log-probability at temperature 1."""

    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0
    ended: bool = False
    cut_off: bool = False


def generate(loaded: Loaded, rows: Sequence[EncodedPrompt], on_step: Callable[[int], None]) -> list[Completion]:
    """Sample each row's reply. `on_step` is called before every token, and may raise to stop."""
    model, causal = loaded.model, not loaded.config.is_encoder_decoder
    stops, filler = _reset_defaults(loaded)
    longest = max(row.max_tokens for row in rows)
    ids, mask = pad([row.ids for row in rows], filler, loaded.device, left=causal)
    sampler, key_values = _Sampler(rows, stops, causal, on_step), _KeyValueCache(longest)
    with torch.inference_mode(), quietly(), model.register_forward_hook(key_values.adopt):
        if causal and len(rows) > 1 and len(rows[0].ids) > 1 and all(row.ids == rows[0].ids for row in rows):
            model(input_ids=ids[:1, :-1], use_cache=True)  # a prompt that all rows share is read once
            if key_values.cache is not None:
                key_values.cache.batch_select_indices([0] * len(rows))
        model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,
            max_new_tokens=longest,
            logits_processor=transformers.LogitsProcessorList([sampler]),
            **({} if key_values.cache is None else {"cache": key_values.cache}),
        )
    return sampler.completions


def beam_search(loaded: Loaded, rows: Sequence[EncodedPrompt], on_step: Callable[[], None]) -> list[Completion]:
    """An encoder-decoder's likeliest replies by beam search. The rows must agree in beams and `max_tokens`."""
    stops, filler = _reset_defaults(loaded)
    ids, mask = pad([row.ids for row in rows], filler, loaded.device)
    with torch.inference_mode(), quietly(), loaded.model.register_forward_hook(lambda *given: on_step()):
        result = loaded.model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,
            num_beams=rows[0].beams,
            max_new_tokens=rows[0].max_tokens,
            return_dict_in_generate=True,
            output_scores=True,
        )
    outputs = []
    for written, mean in zip(result.sequences[:, 1:].tolist(), result.sequences_scores.tolist(), strict=True):
        tokens = list(itertools.takewhile(lambda token: token not in stops, written))
        outputs.append(Completion(tokens, mean * len(tokens), True, len(tokens) >= rows[0].max_tokens))
    return outputs


def draw(logits: torch.Tensor, sampling: Sampling, seen: set[int], generator: torch.Generator) -> int:
    """One token, after the repetition penalty, temperature, top-k and top-p, in that order."""
    if sampling.repetition_penalty != 1 and seen:
        repeated, penalty = logits[places := list(seen)], sampling.repetition_penalty
        logits[places] = torch.where(repeated > 0, repeated / penalty, repeated * penalty)
    if sampling.temperature == 0:
        return int(logits.argmax())
    probabilities = (logits / sampling.temperature).softmax(0)
    if sampling.top_p == 1 and not sampling.top_k:
        blocks = functional.pad(probabilities, (0, -len(probabilities) % _BLOCK)).view(-1, _BLOCK)
        block = _race(blocks.sum(1), generator)
        return block * _BLOCK + _race(blocks[block], generator)
    weights, tokens = probabilities.topk(min(sampling.top_k or _LIKELIEST, len(logits)))
    if sampling.top_k:
        weights = weights / weights.sum()
    elif weights.sum() < sampling.top_p:
        weights, tokens = probabilities.sort(descending=True)
    total = weights.cumsum(0)
    total = total[total - weights < sampling.top_p]
    return int(tokens[(total < torch.rand(1, generator=generator) * total[-1]).sum()])


def _race(weights: torch.Tensor, generator: torch.Generator) -> int:
    """A weighted draw that rounding almost never changes, whereas in a running total its errors add up."""
    return int((weights / torch.empty_like(weights).exponential_(generator=generator)).argmax())


class _Sampler(transformers.LogitsProcessor):
    """Draws each row's token itself, and leaves the library that one token to choose."""

    def __init__(
        self, rows: Sequence[EncodedPrompt], stops: list[int], causal: bool, on_step: Callable[[int], None]
    ) -> None:
        self.completions = [Completion() for _ in rows]
        self._rows, self._stops, self._on_step = rows, stops, on_step
        self._generators = [torch.Generator().manual_seed(row.seed) for row in rows]
        self._seen = [set(row.ids if causal else ()) for row in rows]
        self._step = 0

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self._on_step(self._step)
        logits = scores.float().cpu()
        chosen = [self._draw(index, row) for index, row in enumerate(logits)]
        self._step += 1
        places = torch.tensor(chosen, device=scores.device)[:, None]
        return cast(torch.FloatTensor, torch.full_like(scores, -torch.inf).scatter_(1, places, 0))

    def _draw(self, index: int, logits: torch.Tensor) -> int:
        row, output, seen = self._rows[index], self.completions[index], self._seen[index]
        output.ended |= self._step >= row.max_tokens or row.finished(output.tokens)
        if not output.ended:
            log_p = logits.log_softmax(0)
            if log_p[0].isnan():  # 16 bits overflowed; the caller finds it in the log-probability
                output.log_prob, output.ended = torch.nan, True
                return self._stops[0] if self._stops else 0
            if self._step < row.min_tokens:
                logits[self._stops] = -torch.inf
            token = draw(logits, row.sampling, seen, self._generators[index])
            output.ended = token in self._stops
            if not output.ended:
                seen.add(token)
                output.tokens.append(token)
                output.log_prob += float(log_p[token])
                output.cut_off = len(output.tokens) >= row.max_tokens and not row.finished(output.tokens)
                return token
        return self._stops[0] if self._stops else 0


def _reset_defaults(loaded: Loaded) -> tuple[list[int], int]:
    """The tokens that end a reply, and one to pad with.

    A checkpoint's own decoding defaults, such as a repetition penalty, would apply without being recorded.
    """
    defaults = loaded.model.generation_config
    declared: Any = defaults.eos_token_id
    stops = sorted({*(declared if isinstance(declared, list) else [declared]), loaded.tokenizer.eos_token_id} - {None})
    filler, start = stops[0] if stops else 0, defaults.decoder_start_token_id
    # Marian's padding token was added after training, and its logit of 0 can beat every real one.
    banned = [start] if loaded.config.model_type == "marian" else None
    loaded.model.generation_config = transformers.GenerationConfig(
        eos_token_id=stops or None, pad_token_id=filler, decoder_start_token_id=start, suppress_tokens=banned
    )
    return stops, filler


class _PreallocatedLayer(transformers.DynamicLayer):
    """Keys and values with room for those to come. The library's own layer copies them all for every token."""

    def __init__(self, layer: Any, room: int) -> None:
        vars(self).update(vars(layer))
        self._stores = [functional.pad(states, (0, 0, 0, room)) for states in (layer.keys, layer.values)]
        self._show(self.get_seq_length())

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[..., start:end, :] = states
        self._show(end)
        return self.keys, self.values

    def batch_select_indices(self, indices: Any) -> None:
        self._stores = [store[indices] for store in self._stores]
        self._show(self.get_seq_length())

    def _show(self, length: int) -> None:
        self.keys, self.values = (store[..., :length, :] for store in self._stores)


class _KeyValueCache:
    """Takes over a model's cache after its first pass. `cache` stays None for a kind that it does not know."""

    def __init__(self, room: int) -> None:
        self.cache: Any = None
        self._room = room

    def adopt(self, module: Any, arguments: Any, output: Any) -> None:
        """A forward hook for the model."""
        cache: Any = getattr(output, "cache", None)
        if self.cache is not None or type(cache) is not transformers.DynamicCache:
            return
        if cache.layers and all(
            type(layer) is transformers.DynamicLayer and layer.get_seq_length() for layer in cache.layers
        ):
            for index, layer in enumerate(cache.layers):
                cache.layers[index] = _PreallocatedLayer(layer, self._room)
            self.cache = cache
