"""Continuing texts with a local causal model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
import transformers

from mgt_core.contracts import Monitor
from mgt_core.models.batching import pad
from mgt_core.models.loading import Loaded, quietly

INSTRUCTION = "Write a passage of at least {words} words, in plain prose, that begins as follows.\n\n{opening}"
# The text runs past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_TOKENS = 24
_SPARE_SHARE = 0.1


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    top_k: int


@dataclass(frozen=True)
class Prompt:
    """What the model reads, how many tokens it must write and may write, and the seed of its draws."""

    text: str
    ids: list[int]
    min_tokens: int
    max_tokens: int
    seed: int


def make_prompt(loaded: Loaded, opening: str, model_text: str, words: int, seed: int) -> Prompt:
    """Ask for a continuation of `opening` that is as long as `model_text`, which the model never sees.

    A chat model gets an instruction, and finds its reply already begun with the opening. That leaves it no
    place for a preamble. A base model gets the opening alone.
    """
    tokenizer = loaded.tokenizer
    if tokenizer.chat_template:
        request = [{"role": "user", "content": INSTRUCTION.format(words=2 * words, opening=opening)}]
        frame = tokenizer.apply_chat_template(
            request, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        # Only the template's own control tokens may act as such, never those spelled out in the opening.
        before, _, after = frame.rpartition(opening)
        pieces = [(before, False), (opening, True), (after, False), (opening, True)]
        ids = [
            token
            for piece, literal in pieces
            for token in loaded.encode([piece], add_special_tokens=False, split_special_tokens=literal)[0]
        ]
        text = frame + opening
    else:
        text, ids = opening, loaded.encode([opening])[0]
    target = len(loaded.encode([model_text])[0])
    most = min(int(target * (1 + _SPARE_SHARE)) + _SPARE_TOKENS, loaded.context - len(ids))
    return Prompt(text, ids, int(target * (1 - _SPARE_SHARE)), most, seed)


class _RowSampler(transformers.LogitsProcessor):
    """Draws each row's token from that row's own generator, so that batching cannot change a text."""

    def __init__(self, prompts: Sequence[Prompt], sampling: Sampling, stops: list[int], monitor: Monitor) -> None:
        self._prompts, self._sampling, self._stops, self._monitor = prompts, sampling, stops, monitor
        self._generators = [torch.Generator().manual_seed(prompt.seed) for prompt in prompts]
        self._written = 0

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self._monitor.check()
        for row, prompt in enumerate(self._prompts):
            if self._written < prompt.min_tokens:
                scores[row, self._stops] = -torch.inf
        self._written += 1
        top = (scores / self._sampling.temperature).topk(min(self._sampling.top_k or scores.shape[1], scores.shape[1]))
        probabilities = top.values.softmax(1)
        probabilities[probabilities.cumsum(1) - probabilities >= self._sampling.top_p] = 0
        total = probabilities.cumsum(1)
        draws = torch.cat([torch.rand(1, generator=each) for each in self._generators]).to(total.device)
        chosen = top.indices.gather(1, (total < draws[:, None] * total[:, -1:]).sum(1, keepdim=True))
        return cast(torch.FloatTensor, torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0))


def fitting_batches(prompts: Sequence[Prompt], context: int, size: int) -> list[list[int]]:
    """Batches of prompts with like targets, in which no row is run past the model's last position."""
    result: list[list[int]] = []
    for index in sorted(range(len(prompts)), key=lambda i: -prompts[i].max_tokens):
        last = result[-1] if result else []
        if last and len(last) < size and len(prompts[index].ids) + prompts[last[0]].max_tokens <= context:
            last.append(index)
        else:
            result.append([index])
    return result


def generate(loaded: Loaded, prompts: Sequence[Prompt], sampling: Sampling, monitor: Monitor) -> list[str]:
    """The new text for each prompt of one batch."""
    model = loaded.model
    declared: Any = model.generation_config.eos_token_id
    stops = sorted({*(declared if isinstance(declared, list) else [declared]), loaded.tokenizer.eos_token_id} - {None})
    filler = stops[0] if stops else 0
    ids, mask = pad([prompt.ids for prompt in prompts], filler, model.device, left=True)
    # A checkpoint's own decoding defaults, such as a repetition penalty, would apply without being recorded.
    model.generation_config = transformers.GenerationConfig(eos_token_id=stops or None, pad_token_id=filler)
    with torch.inference_mode(), quietly():
        output = model.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,  # the sampler leaves one token to choose
            max_new_tokens=max(prompt.max_tokens for prompt in prompts),
            logits_processor=transformers.LogitsProcessorList([_RowSampler(prompts, sampling, stops, monitor)]),
        )
    return [
        loaded.tokenizer.decode(row[: prompt.max_tokens], skip_special_tokens=True)
        for row, prompt in zip(output[:, ids.shape[1] :], prompts, strict=True)
    ]
