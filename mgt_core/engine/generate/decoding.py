"""Writing the replies to a batch of prompts, token by token, each with its own settings and its own seed.

`model.generate` prepares the inputs, and the loop is ours. Three things make it faster: a reply that has ended leaves
the batch, the key-value cache is allocated once, and what the prompts share is read once.
"""

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeGuard

import torch
import transformers
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils.generic import ModelOutput

from mgt_core.engine.generate.requests import Sampling
from mgt_core.engine.generate.sampling import Steer, draw
from mgt_core.models.batching import pad, send
from mgt_core.models.loading import LoadedModel, quietly

_ENDED_SHARE = 1 / 8
"""Rows that have ended leave once they are this share of the batch, because it takes a copy of the cache."""
_FOR_THE_LIBRARY_S_LOOP = ("stopping_criteria", "generation_config")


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
    blanks: frozenset[int] = frozenset()
    """Tokens of whitespace, of which it may not write more than two in a row."""
    steer: Steer | None = None


@dataclass
class Completion:
    """The tokens written for a prompt, without the one that ended it, and their log-probability at temperature 1."""

    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0.0
    cut_off: bool = False


def generate(loaded: LoadedModel, rows: Sequence[EncodedPrompt], on_step: Callable[[int], None]) -> list[Completion]:
    """Each row's reply. `on_step` is called before every token and while prompts are read, and may raise to stop.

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
        sampler = _Sampler(rows, stops, causal, loaded.device)

        def loop(model: Any, input_ids: torch.Tensor, logits_processor: Any, **given: Any) -> None:
            inputs = {key: value for key, value in given.items() if key not in _FOR_THE_LIBRARY_S_LOOP}
            _decode(model, input_ids, logits_processor, inputs, sampler, on_step)

        run(custom_generate=loop)
    return sampler.completions


class _Sampler:
    """Chooses the tokens of a batch, and keeps each row's reply. `batch` lists the rows that are still in it."""

    def __init__(self, rows: Sequence[EncodedPrompt], stops: list[int], causal: bool, device: str) -> None:
        self.rows, self.completions = rows, [Completion() for _ in rows]
        self.batch, self.step, self._stops, self._device = list(range(len(rows))), 0, stops, device
        self._ended = {index for index, row in enumerate(rows) if row.finished([])}
        self._generators = [torch.Generator().manual_seed(row.seed) for row in rows]
        # A prompt is filled up with its own last token, so that padding is never penalised as a repetition.
        longest = max(len(row.ids) for row in rows)
        prompts = [row.ids + row.ids[-1:] * (longest - len(row.ids)) if causal else [] for row in rows]
        self._seen = send(torch.tensor(prompts, dtype=torch.long), device)

    @property
    def running(self) -> list[int]:
        """The places in the batch of the rows that have not ended."""
        return [place for place, index in enumerate(self.batch) if index not in self._ended]

    def keep(self, places: list[int]) -> torch.Tensor:
        """Drop all other rows, and return these places on the device."""
        kept = send(torch.tensor(places), self._device)
        self.batch, self._seen = [self.batch[place] for place in places], self._seen[kept]
        return kept

    def choose(self, logits: torch.Tensor) -> torch.Tensor:
        """Each row's next token. Only those and their log-probabilities leave the device, in one copy."""
        log_p, rows = logits.log_softmax(1), [self.rows[index] for index in self.batch]
        if banned := [(place, token) for place, index in enumerate(self.batch) for token in self._banned(index)]:
            logits.index_put_(tuple(send(torch.tensor(banned).T, self._device)), logits.new_full((), -torch.inf))
        alike = defaultdict(list)
        for place, row in enumerate(rows):
            alike[row.sampling, row.steer is not None].append(place)
        tokens = self._seen.new_empty(len(rows))
        for (sampling, is_steered), places in alike.items():
            some = send(torch.tensor(places), self._device) if len(alike) > 1 else slice(None)
            generators = [self._generators[self.batch[place]] for place in places]
            steers = [self._steer(self.batch[place]) for place in places] if is_steered else []
            tokens[some] = draw(logits[some], sampling, self._seen[some], generators, steers)
        self._seen = torch.cat([self._seen, tokens[:, None]], 1)
        chosen = torch.stack([tokens.float(), log_p.gather(1, tokens[:, None])[:, 0]], 1).tolist()
        for place in self.running:
            self._add(self.batch[place], int(chosen[place][0]), chosen[place][1])
        self.step += 1
        return tokens

    def _steer(self, index: int) -> Callable[[torch.Tensor], torch.Tensor]:
        steer, written = self.rows[index].steer, self.completions[index].tokens
        return functools.partial(steer, written) if steer and index not in self._ended else torch.clone

    def _banned(self, index: int) -> list[int]:
        row, last = self.rows[index], self.completions[index].tokens[-2:]
        is_blank = len(last) == 2 and row.blanks.issuperset(last)
        return [*(self._stops if self.step < row.min_tokens else ()), *(row.blanks if is_blank else ())]

    def _add(self, index: int, token: int, log_prob: float) -> None:
        row, output = self.rows[index], self.completions[index]
        if math.isnan(log_prob):  # 16 bits overflowed; the caller finds it in the log-probability
            output.log_prob = math.nan
        elif token not in self._stops:
            output.tokens.append(token)
            output.log_prob += log_prob
            is_finished = row.finished(output.tokens)
            output.cut_off = len(output.tokens) >= row.max_tokens and not is_finished
            if not (is_finished or output.cut_off):
                return
        self._ended.add(index)


def _decode(
    model: Any,
    ids: torch.Tensor,
    banning: Any,
    inputs: dict[str, Any],
    sampler: _Sampler,
    on_step: Callable[[int], None],
) -> None:
    """Run the model until every row has ended. `inputs` holds its masks, positions and cache."""
    is_seq2seq, unread = model.config.is_encoder_decoder, None
    prompts, longest = [tuple(row.ids[:-1]) for row in sampler.rows], max(row.max_tokens for row in sampler.rows)
    # A GPU reads different prompts faster in one batch. So must a model that cannot be told where each begins.
    reads_apart = len(set(prompts)) == 1 or (ids.is_cpu and "position_ids" in inputs)
    if len(ids) > 1 and all(prompts) and reads_apart and not is_seq2seq and _is_plain(inputs.get("cache")):
        _read_prompts(model, prompts, inputs["cache"], lambda: on_step(0))
        unread = 1
    while sampler.running:
        on_step(sampler.step)
        read = {"next_sequence_length": unread, "is_first_iteration": not sampler.step}
        output = model(**model.prepare_inputs_for_generation(ids, **read, **inputs), return_dict=True)
        inputs = model._update_model_kwargs_for_generation(output, inputs, is_seq2seq)
        ids = torch.cat([ids, sampler.choose(banning(ids, output.logits[:, -1].float()))[:, None]], 1)
        unread = 1 if inputs["use_cache"] else None
        if not _is_plain(cache := inputs.get("cache")):
            continue
        if sampler.step == 1:
            layers = (cache.self_attention_cache if is_seq2seq else cache).layers
            for number, layer in enumerate(layers):
                layers[number] = _PreallocatedLayer(layer, longest) if layer.get_seq_length() else layer
        if 0 < len(running := sampler.running) <= (1 - _ENDED_SHARE) * len(ids):
            kept = sampler.keep(running)
            ids, inputs = ids[kept], {key: _select(value, kept) for key, value in inputs.items()}


def _read_prompts(model: Any, prompts: Sequence[tuple[int, ...]], cache: Any, check: Callable[[], None]) -> None:
    """Fill an empty cache as a batch with padding on its left would, but read no padding, and a shared start once."""

    def read(tokens: Sequence[int], before: Any) -> Any:
        check()
        after = copy.deepcopy(before)
        if tokens:
            model.base_model(input_ids=send(torch.tensor([tokens]), model.device), cache=after, use_cache=True)
        return after

    shared = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*prompts, strict=False))))
    start, width = read(prompts[0][:shared], cache), max(map(len, prompts))
    caches = {prompt: read(prompt[shared:], start) for prompt in dict.fromkeys(prompts)}
    for number in range(len(cache.layers)):
        # Each layer is let go as it is copied, so that the batch's keys and values are never held twice.
        layers = {prompt: own.layers.pop(0) for prompt, own in caches.items()}
        keys, values = (
            torch.cat([functional.pad(getattr(layers[each], kind), (0, 0, width - len(each), 0)) for each in prompts])
            for kind in ("keys", "values")
        )
        cache.update(keys, values, number)


def _select(value: Any, kept: torch.Tensor) -> Any:
    """These rows of one of the model's inputs."""
    if isinstance(value, transformers.Cache):
        value.batch_select_indices(kept)
    if isinstance(value, ModelOutput):
        return BaseModelOutput(last_hidden_state=value[0][kept])
    return value[kept] if isinstance(value, torch.Tensor) else value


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


def _is_plain(cache: Any) -> TypeGuard[Any]:
    """Whether a cache holds keys and values for every token, and nothing else. Other kinds are left as they are."""
    if type(cache) is transformers.EncoderDecoderCache:
        return _is_plain(cache.self_attention_cache)
    layers = cache.layers if type(cache) is transformers.DynamicCache else []
    return bool(layers) and all(type(layer) in (transformers.DynamicLayer, _PreallocatedLayer) for layer in layers)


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

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        end, self._stores = self.get_seq_length(), [store[indices] for store in self._stores]
        self.keys, self.values = (store[..., :end, :] for store in self._stores)
