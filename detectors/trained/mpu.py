"""MPU's multiscaling and positive-unlabelled loss. Its positive class is the human one."""

import random
import re
from collections.abc import Sequence

import numpy as np
import torch

from mgt_core.contracts import HUMAN, Engine, Example, Learner, Recipe, Record, Step, sentence_spans

_SHORTEST_WALK = 3
# In HC3 only human texts have these spaces.
_STRAY_SPACE = re.compile(r"(?<=\S) +(?=[.,;:!?)](?:\s|$))|(?<=\() +")


def priors(chance: float, longest: int) -> tuple[float, ...]:
    """The prior of the human class for each length up to `longest`.

    It is 1 minus the mean height, per step, of a random walk that falls with this chance but never below 0.
    """
    heights, table = np.eye(1, longest + 2)[0], [chance]
    for length in range(1, longest + 1):
        rises, falls = (1 - chance) * heights, chance * heights
        heights = np.r_[falls[0], rises[:-1]] + np.r_[falls[1:], 0]
        table.append(chance if length < _SHORTEST_WALK else 1 - float(heights @ np.arange(len(heights))) / length)
    return tuple(table)


def multiscale(text: str, dropout: float, rng: random.Random) -> str:
    """Some of the sentences, in order, each with the whitespace after it. A text never loses them all."""
    starts = [0, *(start for start, _ in sentence_spans(text)[1:])]
    kept = [text[a:b] for a, b in zip(starts, [*starts[1:], len(text)], strict=True) if rng.random() >= dropout]
    return "".join(kept).rstrip() if 0 < len(kept) < len(starts) else text


def risks(
    human: torch.Tensor, labels: torch.Tensor, lengths: torch.Tensor, prior: torch.Tensor, short: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The positive risk, and the negative one before it is clamped. `human` is each text's chance of being human."""

    def mean(values: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
        return (values * chosen).sum() / chosen.sum().clamp(min=1)

    positive, unlabelled = (labels == HUMAN) & (lengths >= short), (labels != HUMAN) & (lengths < short)
    # The authors do apply the logistic function to a probability.
    negative = mean(human.sigmoid(), unlabelled) - mean(prior * human.sigmoid(), positive)
    return mean(prior * (-human).sigmoid(), positive), negative


class MpuLearner(Learner):
    """Shortens texts as they are drawn, and adds the positive-unlabelled loss. The recipe explains its settings."""

    def __init__(self, recipe: Recipe, engine: Engine, dropout: float, weight: float, prior: float, short: int) -> None:
        super().__init__(recipe, engine)
        self._dropout, self._weight, self._short = dropout, weight, short
        self._priors = priors(prior, self.encoder.max_tokens)

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        return [self.example(_STRAY_SPACE.sub("", record.text), self.target(record)) for record in records]

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        drawn = [self.example(multiscale(whole.text, self._dropout, step.rng), whole.label) for whole in batch]
        step.counts["texts drawn"] += len(drawn)
        step.counts["texts shortened"] += sum(new.text != old.text for new, old in zip(drawn, batch, strict=True))
        step.counts["texts treated as unlabelled"] += sum(e.label != HUMAN and len(e.ids) < self._short for e in drawn)
        return drawn

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        logits, lengths = self.logits(batch), [len(example.ids) for example in batch]
        human, prior = logits.softmax(1)[:, HUMAN], logits.new_tensor([self._priors[length] for length in lengths])
        positive, negative = risks(human, self.labels(batch), logits.new_tensor(lengths), prior, self._short)
        return self.cross_entropy(logits, batch) + self._weight * (positive + negative.clamp(min=0))
