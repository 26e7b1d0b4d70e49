"""MPU's multiscaling and positive-unlabelled loss. Its positive class is the human one."""

import functools
import random
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from mgt_core.contracts import HUMAN, Record
from mgt_core.text.segment import sentence_spans
from mgt_core.training.learner import Example, Learner, Step

if TYPE_CHECKING:
    from .recipes import Mpu

_SHORTEST_WALK = 3
# In HC3 only human texts have these spaces.
_STRAY_SPACE = re.compile(r"(?<=\S) +(?=[.,;:!?)](?:\s|$))|(?<=\() +")


@functools.lru_cache(maxsize=8)
def priors(chance: float, longest: int) -> tuple[float, ...]:
    """For each length, 1 less the mean height per step of a walk that falls with this chance, but not below 0."""
    heights, found = np.eye(1, longest + 2)[0], [chance]
    for length in range(1, longest + 1):
        rises, falls = (1 - chance) * heights, chance * heights
        heights = np.r_[falls[0], rises[:-1]] + np.r_[falls[1:], 0]
        found.append(chance if length < _SHORTEST_WALK else 1 - float(heights @ np.arange(len(heights))) / length)
    return tuple(found)


def multiscale(text: str, dropout: float, rng: random.Random) -> str:
    """Some of the sentences, in order, each with the whitespace after it. A text never loses them all."""
    starts = [0, *(start for start, _ in sentence_spans(text)[1:])]
    kept = [text[a:b] for a, b in zip(starts, [*starts[1:], len(text)], strict=True) if rng.random() >= dropout]
    return "".join(kept).rstrip() if 0 < len(kept) < len(starts) else text


def risks(
    human: torch.Tensor, labels: torch.Tensor, lengths: torch.Tensor, prior: torch.Tensor, short: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The positive risk, and the negative one before it is clamped. `human` is each text's probability of that."""

    def mean(values: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
        return (values * chosen).sum() / chosen.sum().clamp(min=1)

    positive, unlabelled = (labels == HUMAN) & (lengths >= short), (labels != HUMAN) & (lengths < short)
    # The authors do apply the logistic function to a probability.
    negative = mean(human.sigmoid(), unlabelled) - mean(prior * human.sigmoid(), positive)
    return mean(prior * (-human).sigmoid(), positive), negative


class MpuLearner(Learner):
    recipe: "Mpu"

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        return [self.example(_STRAY_SPACE.sub("", record.text), int(record.label or 0)) for record in records]

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        texts = [multiscale(example.text, self.recipe.sentence_dropout, step.rng) for example in batch]
        drawn = [self.example(text, example.label) for text, example in zip(texts, batch, strict=True)]
        step.counts["texts drawn"] += len(drawn)
        step.counts["texts shortened"] += sum(text != each.text for text, each in zip(texts, batch, strict=True))
        step.counts["texts treated as unlabelled"] += sum(
            each.label != HUMAN and len(each.ids) < self.recipe.short_tokens for each in drawn
        )
        return drawn

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        recipe, logits = self.recipe, self.logits(batch)
        table = priors(recipe.prior, min(recipe.max_tokens, self.loaded.context))
        lengths = [len(example.ids) for example in batch]
        prior = logits.new_tensor([table[length] for length in lengths])
        human = logits.softmax(1)[:, HUMAN]
        positive, negative = risks(human, self.labels(batch), logits.new_tensor(lengths), prior, recipe.short_tokens)
        return self.cross_entropy(logits, batch) + recipe.pu_weight * (positive + negative.clamp(min=0))
