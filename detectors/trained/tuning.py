"""The learners of `imbd` and `ddl`. Each tunes a language model on pairs of a human and a machine text."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn import functional

from mgt_core.contracts import MACHINE, Engine, Example, Learner, Recipe, Record

from ._pairs import pairs_of

_LEAST_SPREAD = 1e-8


@dataclass(frozen=True)
class Partner:
    """The human text of a pair, whose machine text is the example."""

    ids: list[int]
    lead_before: float = 0.0
    """How much likelier the machine text was than this one before training, in nats."""


def discrepancy(log_p: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
    """Fast-DetectGPT's score of one text. Gradients flow through its mean and its variance too."""
    weights = log_p.exp()
    mean = (weights * log_p).sum(1)
    variance = (weights * (log_p - mean[:, None]).square()).sum(1)
    return (log_likelihood(log_p, following) - mean.sum()) / (variance.sum().sqrt() + _LEAST_SPREAD)


def log_likelihood(log_p: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
    """The sum of the log-probabilities of one text's tokens."""
    return log_p.gather(1, following[:, None]).sum()


class PairLearner(Learner):
    """It measures both texts of each pair, and a subclass turns those two numbers into a loss."""

    is_causal = True

    @abstractmethod
    def measure(self, log_p: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
        """One number for a text, from its rows of log-probabilities and the token that follows each."""

    @abstractmethod
    def outcomes(self, measured: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        """For each pair its loss, and a margin that is positive if it is told apart the right way round."""

    def examples(self, records: Sequence[Record]) -> list[Example]:
        pairs = pairs_of(records, self.engine.seed)
        return [self.example(p.machine.text, MACHINE, Partner(self.encoder.encode(p.human.text))) for p in pairs]

    def measured(self, batch: Sequence[Example]) -> torch.Tensor:
        """A row for each pair: the measure of its human text, and that of its machine text."""
        rows = [ids for example in batch for ids in (example.extra.ids, example.ids)]
        logits = self.encoder.run(rows, use_cache=False)[0].logits
        values = [
            self.measure(row[: len(ids) - 1].float().log_softmax(1), torch.tensor(ids[1:], device=row.device))
            for row, ids in zip(logits, rows, strict=True)
        ]
        return torch.stack(values).view(-1, 2)

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        return self.outcomes(self.measured(batch), batch)[:, 0].mean()

    def validate(self, examples: Sequence[Example]) -> tuple[float, float]:
        if self.estimating and not examples:  # its few texts may all be of one class
            return 0, 0
        losses, margins = self.in_batches(lambda batch: self.outcomes(self.measured(batch), batch), examples).T
        return losses.mean().item(), (margins > 0).double().mean().item()


class PreferenceLearner(PairLearner):
    """Direct preference optimisation, in which the machine text is the preferred one."""

    def __init__(self, recipe: Recipe, engine: Engine, beta: float) -> None:
        super().__init__(recipe, engine)
        self._beta = beta

    def measure(self, log_p: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
        return log_likelihood(log_p, following)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        """Examples are made before any step or checkpoint, so the model is still the frozen one of the paper."""
        if not (examples := super().examples(records)):
            return []
        leads = self.in_batches(self.measured, examples).diff()[:, 0].tolist()
        return [replace(e, extra=Partner(e.extra.ids, lead)) for e, lead in zip(examples, leads, strict=True)]

    def outcomes(self, measured: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        gain = measured.diff()[:, 0] - measured.new_tensor([example.extra.lead_before for example in batch])
        return torch.stack([-functional.logsigmoid(self._beta * gain), gain], 1)


class DiscrepancyLearner(PairLearner):
    """Pulls Fast-DetectGPT's score to 0 for human text, and to the margin for machine text."""

    def __init__(self, recipe: Recipe, engine: Engine, margin: float) -> None:
        super().__init__(recipe, engine)
        self._margin = margin

    def measure(self, log_p: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
        return discrepancy(log_p, following)

    def outcomes(self, measured: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        human, machine = measured.T
        return torch.stack([human.abs() + (self._margin - machine).abs(), machine - human], 1)
