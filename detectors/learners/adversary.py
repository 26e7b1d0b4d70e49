"""GREATER's search for a few changed tokens that fool a detector."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch.nn import functional

from mgt_core.models import classifier
from mgt_core.models.loading import Loaded

_PROBE_LENGTH, _STEP_LENGTH = 0.01, 0.3
_CANDIDATES = 20
# An accelerator tries this many numbers of edits at once, and takes the smallest that works.
_AT_ONCE = 16


@dataclass(frozen=True)
class Reading:
    """A text as the masked model reads it."""

    text: str
    ids: list[int]
    spans: list[tuple[int, int]]
    editable: list[int]
    """The positions of tokens that are no control token, and share no character with another."""


@dataclass(frozen=True)
class Outcome:
    text: str
    selected: int
    """How many tokens it tried to change."""
    fooled: bool


class Adversary:
    def __init__(self, masked: Loaded, max_tokens: int, edit_rate: float) -> None:
        self._masked, self._max_tokens, self._edit_rate = masked, max_tokens, edit_rate
        self._control = set(masked.tokenizer.all_special_ids)

    def read(self, text: str) -> Reading:
        [ids] = classifier.encode(self._masked, [text], self._max_tokens)
        spans = classifier.spans(self._masked, text, self._max_tokens)
        real = [place for place, (start, end) in enumerate(spans) if start < end]
        shared = {p for a, b in pairwise(real) if spans[b][0] < spans[a][1] for p in (a, b)}
        return Reading(text, ids, spans, [place for place in real if place not in shared])

    @torch.no_grad()
    def states(self, reading: Reading) -> torch.Tensor:
        """The last layer's vector of each editable token."""
        ids = torch.tensor([reading.ids], device=self._masked.device)
        states: torch.Tensor = self._masked.model.base_model(input_ids=ids)[0]
        return states[0, reading.editable]

    def attack(
        self, reading: Reading, importance: torch.Tensor, fools: Callable[[list[str]], list[bool]], rng: random.Random
    ) -> Outcome:
        """Change the most important token, then the two most important, and so on, until a version fools."""
        budget = max(1, int(self._edit_rate * len(reading.editable)))
        ranked = [reading.editable[n] for n in importance.argsort(descending=True, stable=True)[:budget].tolist()]
        seeds = [rng.getrandbits(60) for _ in ranked]
        with torch.no_grad():
            clean = self._logits(reading, ranked, None)[0].log_softmax(1)
        size = 1 if self._masked.device == "cpu" else _AT_ONCE
        for first in range(1, budget + 1, size):
            counts = range(first, min(first + size, budget + 1))
            places = ranked[: counts[-1]]
            proposed = self._propose(reading, places, counts, seeds[first - 1 :], clean[: len(places)])
            texts = [self._edited(reading, places[:count], own) for count, own in zip(counts, proposed, strict=True)]
            for count, text, fooled in zip(counts, texts, fools(texts), strict=True):
                if fooled and text != reading.text:
                    return Outcome(text, count, True)
        return Outcome(texts[-1], budget, False)

    def _logits(self, reading: Reading, places: Sequence[int], shifts: torch.Tensor | None) -> torch.Tensor:
        """The model's predictions at these places, for each row of shifts to their embeddings. Nothing is masked."""
        model, rows = self._masked.model, 1 if shifts is None else len(shifts)
        at = torch.tensor(places, device=self._masked.device)
        with (
            model.get_input_embeddings().register_forward_hook(
                lambda layer, given, output: output if shifts is None else output.index_add(1, at, shifts)
            ),
            # The output layer is as costly as the rest of a small model, and only these places need it.
            model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0][:, at]),
        ):
            logits: torch.Tensor = model(input_ids=at.new_tensor([reading.ids] * rows)).logits
        return logits if logits.shape[1] == len(places) else logits[:, at]

    def _propose(
        self, reading: Reading, places: Sequence[int], counts: range, seeds: Sequence[int], clean: torch.Tensor
    ) -> list[list[list[int]]]:
        """For each count, the likeliest tokens at each place, once that many embeddings have been pushed in the
        direction that most changes the model's predictions.
        """
        width, device = self._masked.model.get_input_embeddings().embedding_dim, clean.device
        noise = torch.zeros(len(counts), len(places), width)
        for row, (count, seed) in enumerate(zip(counts, seeds, strict=False)):
            noise[row, :count] = torch.rand(count, width, generator=torch.Generator().manual_seed(seed)) - 0.5
        chosen = noise.any(2, keepdim=True).to(device)
        probe = (_PROBE_LENGTH * functional.normalize(noise, dim=2)).to(device).requires_grad_()
        with torch.enable_grad():
            moved = self._logits(reading, places, probe).log_softmax(2)
            divergence = (clean.exp() * (clean - moved) * chosen).sum()
            [gradient] = torch.autograd.grad(divergence, probe)
        with torch.no_grad():
            # The gradient can be far shorter than the length that `normalize` takes for zero by default.
            shifts = _STEP_LENGTH * functional.normalize(gradient, dim=2, eps=1e-30) * chosen
            return list(self._logits(reading, places, shifts).topk(min(_CANDIDATES, clean.shape[1])).indices.tolist())

    def _edited(self, reading: Reading, places: Sequence[int], proposed: Sequence[Sequence[int]]) -> str:
        """Tokens are replaced where they lie in the text, which leaves all else as it was."""
        text = reading.text
        for place, candidates in sorted(zip(places, proposed, strict=False), reverse=True):
            start, end = reading.spans[place]
            for token in candidates:
                word = self._masked.decode([token]).strip().removeprefix("##")
                usable = token not in self._control and any(map(str.isalnum, word)) and "\ufffd" not in word
                # An uncased model would otherwise propose the token itself.
                if usable and word.casefold() != text[start:end].casefold():
                    text = text[:start] + word + text[end:]
                    break
        return text
