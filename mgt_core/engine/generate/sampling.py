"""Decoding a batch of prompts, each with its own settings and its own random generator.

`model.generate` runs the model. For a causal one, two things here make it faster, as benchmarks/decoding.py shows:
the key-value cache is allocated once, and a shared prompt is read once.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, cast

import torch
import transformers
from torch.nn import functional

from mgt_core.engine.generate.requests import Sampling
from mgt_core.models.batching import pad
from mgt_core.models.loading import LoadedModel, quietly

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
    cut_off: bool = False


def generate(loaded: LoadedModel, rows: Sequence[EncodedPrompt], on_step: Callable[[int], None]) -> list[Completion]:
    """Each row's reply. `on_step` is called before every token, and may raise to stop.

    With beams, the rows must agree in their number and in `max_tokens`.
    """
    model, causal = loaded.model, not loaded.config.is_encoder_decoder
    stops, longest = _reset_defaults(loaded), max(row.max_tokens for row in rows)
    ids, mask = pad([row.ids for row in rows], model.generation_config.pad_token_id, loaded.device, left=causal)
    run = functools.partial(model.generate, input_ids=ids, attention_mask=mask, do_sample=False, max_new_tokens=longest)
    with torch.inference_mode(), quietly():
        if rows[0].beams > 1:
            with model.register_forward_hook(lambda *given: on_step(0)):
                result = run(num_beams=rows[0].beams, return_dict_in_generate=True, output_scores=True)
            sequences = result.sequences[:, 1:].tolist()
            beams = (list(takewhile(lambda token: token not in stops, sequence)) for sequence in sequences)
            return [
                Completion(tokens, mean * len(tokens), cut_off=len(tokens) >= longest)
                for tokens, mean in zip(beams, result.sequences_scores.tolist(), strict=True)
            ]
        is_shared = causal and len(rows) > 1 and len(rows[0].ids) > 1 and all(row.ids == rows[0].ids for row in rows)
        if is_shared and (cache := _plain_cache(model(input_ids=ids[:1, :-1], use_cache=True))) is not None:
            cache.batch_select_indices([0] * len(rows))
            run = functools.partial(run, cache=cache)
        sampler = _Sampler(rows, stops, causal, on_step)
        with model.register_forward_hook(lambda module, arguments, output: _preallocate(output, longest)):
            run(logits_processor=transformers.LogitsProcessorList([sampler]))
    return sampler.completions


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
        self._step, self._end = 0, stops[0] if stops else 0

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self._on_step(self._step)
        chosen = [self._draw(index, logits) for index, logits in enumerate(scores.float().cpu())]
        self._step += 1
        places = torch.tensor(chosen, device=scores.device)[:, None]
        return cast(torch.FloatTensor, torch.full_like(scores, -torch.inf).scatter_(1, places, 0))

    def _draw(self, index: int, logits: torch.Tensor) -> int:
        row, output, seen = self._rows[index], self.completions[index], self._seen[index]
        has_ended = len(output.tokens) < self._step
        if has_ended or self._step >= row.max_tokens or row.finished(output.tokens):
            return self._end
        log_p = logits.log_softmax(0)
        if log_p[0].isnan():  # 16 bits overflowed; the caller finds it in the log-probability
            output.log_prob = torch.nan
            return self._end
        if self._step < row.min_tokens:
            logits[self._stops] = -torch.inf
        token = draw(logits, row.sampling, seen, self._generators[index])
        if token not in self._stops:
            seen.add(token)
            output.tokens.append(token)
            output.log_prob += float(log_p[token])
            output.cut_off = len(output.tokens) >= row.max_tokens and not row.finished(output.tokens)
        return token


def _reset_defaults(loaded: LoadedModel) -> list[int]:
    """Drop a checkpoint's decoding defaults, which would apply unrecorded. Return the tokens that end a reply."""
    defaults = loaded.model.generation_config
    declared: Any = defaults.eos_token_id
    stops = sorted({*(declared if isinstance(declared, list) else [declared]), loaded.tokenizer.eos_token_id} - {None})
    filler, start = stops[0] if stops else 0, defaults.decoder_start_token_id
    # Marian's padding token was added after training, and its logit of 0 can beat every real one.
    banned = [start] if loaded.config.model_type == "marian" else None
    loaded.model.generation_config = transformers.GenerationConfig(
        eos_token_id=stops or None, pad_token_id=filler, decoder_start_token_id=start, suppress_tokens=banned
    )
    return stops


def _plain_cache(output: Any) -> Any:
    """The key-value cache of a forward pass, if it is of the usual kind. Others are left to the library."""
    cache: Any = getattr(output, "cache", None)
    layers = cache.layers if type(cache) is transformers.DynamicCache else []
    is_plain = layers and all(type(layer) is transformers.DynamicLayer and layer.get_seq_length() for layer in layers)
    return cache if is_plain else None


def _preallocate(output: Any, room: int) -> None:
    if (cache := _plain_cache(output)) is not None:
        for index, layer in enumerate(cache.layers):
            cache.layers[index] = _PreallocatedLayer(layer, room)


class _PreallocatedLayer(transformers.DynamicLayer):
    """Keys and values with room for those to come. The library's own layer copies them all for every token."""

    def __init__(self, layer: Any, room: int) -> None:
        vars(self).update(vars(layer))
        self._stores = [functional.pad(states, (0, 0, 0, room)) for states in (layer.keys, layer.values)]

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[..., start:end, :] = states
        self.keys, self.values = (store[..., :end, :] for store in self._stores)
        return self.keys, self.values
