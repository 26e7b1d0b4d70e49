"""GREATER's two losses: the detector's on clean and attacked texts, and that of the adversary's importance head."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from mgt_core.contracts import (
    MACHINE,
    Encoder,
    Engine,
    Example,
    InputError,
    Learner,
    ParameterGroup,
    Recipe,
    Record,
    Step,
    derive_seed,
)

_PROBE_LENGTH, _STEP_LENGTH = 0.01, 0.3
_CANDIDATES = 20
# An accelerator tries this many numbers of edits at once, and takes the smallest that works.
_AT_ONCE = 16
_HEAD_WIDTH, _HEAD_WEIGHT = 256, 20
_HEAD_RATE, _HEAD_DECAY = 1e-3, 0.9
ATTACKS, CHANGED, FOOLED = "attacks", "attacks that changed the text", "attacks that fooled the detector"


@dataclass(frozen=True)
class Tokenised:
    """A text as the masked model reads it."""

    text: str
    ids: list[int]
    spans: list[tuple[int, int]]
    editable: list[int]
    """The positions of tokens that are no control token, and share no character with another."""


class Adversary:
    """Replaces tokens with those that a masked language model proposes, until the detector is fooled."""

    def __init__(self, masked: Encoder, edit_rate: float) -> None:
        self._masked, self._edit_rate = masked, edit_rate
        self._control = set(masked.tokenizer.all_special_ids)

    def tokenise(self, text: str) -> Tokenised:
        """Split a text, and find the tokens that can be replaced."""
        ids, spans = self._masked.encode(text), self._masked.offsets(text)
        real = [place for place, (start, end) in enumerate(spans) if start < end]
        shared = {p for a, b in pairwise(real) if spans[b][0] < spans[a][1] for p in (a, b)}
        return Tokenised(text, ids, spans, [place for place in real if place not in shared])

    @torch.no_grad()
    def states(self, tokens: Tokenised) -> torch.Tensor:
        """The last layer's vector of each editable token."""
        ids = torch.tensor([tokens.ids], device=self._masked.device)
        states: torch.Tensor = self._masked.model.base_model(input_ids=ids)[0]
        return states[0, tokens.editable]

    def attack(
        self, tokens: Tokenised, importance: torch.Tensor, fools: Callable[[list[str]], list[bool]], rng: random.Random
    ) -> tuple[str, bool]:
        """Change the most important token, then the two most important, and so on, until a version fools.

        It returns the last version, and whether that fooled the detector.
        """
        budget = max(1, int(self._edit_rate * len(tokens.editable)))
        ranked = [tokens.editable[n] for n in importance.argsort(descending=True, stable=True)[:budget].tolist()]
        seeds = [rng.getrandbits(60) for _ in ranked]
        with torch.no_grad():
            clean = self._logits(tokens, ranked, None)[0].log_softmax(1)
        size = 1 if self._masked.device == "cpu" else _AT_ONCE
        for first in range(1, budget + 1, size):
            counts = range(first, min(first + size, budget + 1))
            places = ranked[: counts[-1]]
            proposed = self._propose(tokens, places, counts, seeds[first - 1 :], clean[: len(places)])
            texts = [self._edited(tokens, places[:count], top) for count, top in zip(counts, proposed, strict=True)]
            for text, fooled in zip(texts, fools(texts), strict=True):
                if fooled and text != tokens.text:
                    return text, True
        return texts[-1], False

    def _logits(self, tokens: Tokenised, places: Sequence[int], shifts: torch.Tensor | None) -> torch.Tensor:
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
            logits: torch.Tensor = model(input_ids=at.new_tensor(tokens.ids).repeat(rows, 1)).logits
        return logits if logits.shape[1] == len(places) else logits[:, at]

    def _propose(
        self, tokens: Tokenised, places: Sequence[int], counts: range, seeds: Sequence[int], clean: torch.Tensor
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
            moved = self._logits(tokens, places, probe).log_softmax(2)
            divergence = (clean.exp() * (clean - moved) * chosen).sum()
            [gradient] = torch.autograd.grad(divergence, probe)
        with torch.no_grad():
            # The gradient can be far shorter than the length that `normalize` takes for zero by default.
            shifts = _STEP_LENGTH * functional.normalize(gradient, dim=2, eps=1e-30) * chosen
            return list(self._logits(tokens, places, shifts).topk(min(_CANDIDATES, clean.shape[1])).indices.tolist())

    def _edited(self, tokens: Tokenised, places: Sequence[int], proposed: Sequence[Sequence[int]]) -> str:
        """Tokens are replaced where they lie in the text, which leaves all else as it was."""
        text = tokens.text
        for place, candidates in sorted(zip(places, proposed, strict=False), reverse=True):
            start, end = tokens.spans[place]
            for token in candidates:
                word = self._masked.decode([token]).strip().removeprefix("##")
                usable = token not in self._control and any(map(str.isalnum, word)) and "\ufffd" not in word
                # An uncased model would otherwise propose the token itself.
                if usable and word.casefold() != text[start:end].casefold():
                    text = text[:start] + word + text[end:]
                    break
        return text


@dataclass(frozen=True)
class Target:
    """A text that is attacked, with what the head should learn to say about each editable token."""

    tokens: Tokenised
    importance: torch.Tensor
    states: torch.Tensor | None = None
    """The head's input, held only for the step in progress."""


def scaled(values: torch.Tensor) -> torch.Tensor:
    """The values, stretched to run from 0 to 1."""
    return (values - values.min()) / (values.max() - values.min()).clamp(min=1e-8)


def gradient_norms(surrogate: Learner, tokens: Tokenised) -> torch.Tensor:
    """How much the surrogate's loss depends on each editable token. Two tokenizers are aligned by character."""
    example, embeddings = surrogate.example(tokens.text, MACHINE), []

    def watch(layer: nn.Module, given: Any, output: torch.Tensor) -> torch.Tensor:
        embeddings.append(output.detach().requires_grad_())
        return embeddings[0].clone()

    surrogate.eval()
    with surrogate.model.get_input_embeddings().register_forward_hook(watch):
        logits = surrogate.logits([example])[0]
    # The loss's gradient is this one times a factor, which scaling removes, and which rounds to 0 on easy texts.
    [gradient] = torch.autograd.grad(logits[1] - logits[0], embeddings[0])
    by_character = torch.zeros(len(tokens.text))
    spans = surrogate.encoder.offsets(tokens.text)
    for (start, end), norm in zip(spans, gradient[0].norm(dim=1).tolist(), strict=False):
        by_character[start:end] = norm
    return torch.stack([by_character[slice(*tokens.spans[place])].max() for place in tokens.editable])


class GreaterLearner(Learner):
    """Trains on attacked texts too, whose `extra` is a `Target`. Weights change after each batch, not each text."""

    def __init__(
        self, recipe: Recipe, engine: Engine, surrogate: Learner, masked_model: str, share: float, edit_rate: float
    ) -> None:
        super().__init__(recipe, engine)
        masked = self.frozen(masked_model, "masked")
        width = masked.model.config.hidden_size
        self.head = nn.Sequential(nn.Linear(width, _HEAD_WIDTH), nn.ReLU(), nn.Linear(_HEAD_WIDTH, 1), nn.Sigmoid())
        self.adversary, self._attack_share = Adversary(masked, edit_rate), share
        self._surrogate = [surrogate]  # in a list, so that its weights are not taken for ours

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """The surrogate never changes, so its gradients are taken here once, and it is then freed."""
        examples = self.examples(records)
        machines = [index for index, example in enumerate(examples) if example.label == MACHINE]
        count = min(max(1, round(self._attack_share * len(machines))), len(machines))
        for index in random.Random(derive_seed("attacked", self.engine.seed)).sample(machines, count):
            self.engine.monitor.check()
            if (tokens := self.adversary.tokenise(examples[index].text)).editable:
                target = Target(tokens, scaled(gradient_norms(self._surrogate[0], tokens)))
                examples[index] = replace(examples[index], extra=target)
        if not self.estimating:
            self._surrogate.clear()
        return examples

    def _fools(self, texts: list[str]) -> list[bool]:
        margins = self.margins([self.example(text, MACHINE) for text in texts])
        return [margin < 0 and not self.estimating for margin in margins.tolist()]

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        attacked = []
        for target in (example.extra for example in batch if example.extra):
            states = self.adversary.states(target.tokens)
            with torch.no_grad():
                importance = self.head(states)[:, 0]
            text, fooled = self.adversary.attack(target.tokens, importance, self._fools, step.rng)
            step.counts.update({ATTACKS: 1, CHANGED: int(text != target.tokens.text), FOOLED: int(fooled)})
            attacked.append(self.example(text, MACHINE, replace(target, states=states)))
        return [*batch, *attacked]

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        """The authors add the detector's loss to the head's, but no gradient crosses the discrete text."""
        loss = super().loss(batch)
        if targets := [e.extra for e in batch if e.extra and e.extra.states is not None]:
            with torch.autocast(loss.device.type, enabled=False):
                errors = [
                    functional.mse_loss(scaled(self.head(target.states)[:, 0]), target.importance.to(loss.device))
                    for target in targets
                ]
            head = _HEAD_WEIGHT * torch.stack(errors).mean()
            loss = loss + (head - head.detach())  # the curve shows the detector's loss alone
        return loss

    def parameter_groups(self) -> list[ParameterGroup]:
        return [
            ParameterGroup(list(self.model.parameters()), self.learning_rate),
            ParameterGroup(list(self.head.parameters()), lambda step: _HEAD_RATE * _HEAD_DECAY**step.epoch),
        ]

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        if not counts.get(CHANGED):
            raise InputError(
                f"The adversary changed no text in {counts.get(ATTACKS, 0):,} attacks, so this would be plain "
                "fine-tuning. Choose a masked_model for the texts' language, or raise attack_share."
            )
        self.engine.monitor.log(
            f"The adversary changed the text in {counts[CHANGED]:,} of {counts[ATTACKS]:,} attacks, and fooled the "
            f"detector in {counts[FOOLED]:,}."
        )
        return dict(counts)
