"""The learner of `attribution-encoder`: a class for each generator, and every class weighs the same."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from mgt_core.contracts import Engine, Example, Learner, Recipe, Record


class AttributionLearner(Learner):
    """`class_of` names a record's class, and `train` tells how rare each is."""

    def __init__(
        self,
        recipe: Recipe,
        engine: Engine,
        classes: Sequence[str],
        class_of: Callable[[Record], str | None],
        train: Sequence[Record],
    ) -> None:
        super().__init__(recipe, engine, classes)
        sizes, self._class_of = Counter(map(class_of, train)), class_of
        self._weights = torch.tensor([len(train) / (len(classes) * sizes[name]) for name in classes])

    def target(self, record: Record) -> int:
        return self.class_names.index(str(self._class_of(record)))

    def cross_entropy(self, logits: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        labels, smoothing = self.labels(batch).to(logits.device), self.recipe.label_smoothing
        losses = functional.cross_entropy(logits.float(), labels, reduction="none", label_smoothing=smoothing)
        return (losses * self._weights.to(logits.device)[labels]).mean()

    def validate(self, examples: Sequence[Example]) -> tuple[float, float]:
        logits = self.in_batches(self.logits, examples)
        right = logits.argmax(1) == self.labels(examples).cpu()
        return self.cross_entropy(logits, examples).item(), right.double().mean().item()
