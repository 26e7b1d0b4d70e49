"""DeTeCtive's contrastive terms and its index of training texts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from mgt_core.contracts import HUMAN, MACHINE, Record, Score
from mgt_core.engine import encoders
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.loading import Loaded
from mgt_core.training.learner import Example, Learner

if TYPE_CHECKING:
    from .recipes import Detective, TrainedDetective

INDEX = "index.safetensors"


def embed(loaded: Loaded, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    output, mask = encoders.run(loaded, rows)
    return functional.normalize((output.last_hidden_state.float() * mask[..., None]).sum(1), dim=1)


@dataclass(frozen=True)
class Index:
    vectors: torch.Tensor
    labels: torch.Tensor

    def log_odds(self, vectors: torch.Tensor, neighbours: int, temperature: float) -> torch.Tensor:
        """The authors' majority vote has too few values to set a low false-positive rate by, so each class's
        nearest texts are weighed by their similarity instead.
        """
        similarity = vectors.to(self.vectors.device) @ self.vectors.T / temperature
        classes = [similarity[:, self.labels == label] for label in (HUMAN, MACHINE)]
        count = min(neighbours, *(own.shape[1] for own in classes))
        human, machine = (own.topk(count).values.logsumexp(1) for own in classes)
        return machine - human


def _term(similarity: torch.Tensor, anchors: torch.Tensor, near: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """An anchor is not its own positive, and one that has none is left out."""
    near = near & ~torch.eye(len(near), dtype=torch.bool, device=near.device)
    anchors = anchors & near.any(1)
    positive = (similarity * near).sum(1) / near.sum(1).clamp(min=1)
    everything = torch.cat([positive[:, None], similarity.masked_fill(~far, -math.inf)], 1).logsumexp(1)
    return ((everything - positive) * anchors).sum() / anchors.sum().clamp(min=1)


def contrastive_terms(
    vectors: torch.Tensor, labels: torch.Tensor, generators: torch.Tensor, families: torch.Tensor, temperature: float
) -> dict[str, torch.Tensor]:
    """Human texts must have a generator and a family of their own."""
    similarity = (vectors @ vectors.detach().T).float() / temperature
    machine = labels == MACHINE
    same_class, same_generator, same_family = (each[:, None] == each[None] for each in (labels, generators, families))
    return {
        "generator": _term(similarity, machine, same_generator, ~same_generator),
        "family": _term(similarity, machine, same_family & ~same_generator, ~same_family),
        "class": _term(similarity, machine, same_class & ~same_family, ~same_class),
        "human": _term(similarity, ~machine, same_class, ~same_class),
    }


def _origin(record: Record) -> tuple[str, str]:
    """A text's generator and family. Without a column that names it, each generator is a family."""
    if record.label == HUMAN:
        return "", ""
    generator = record.model or "unknown"
    return generator, str(record.meta.get("family") or generator)


class DetectiveLearner(Learner):
    """A training example's `extra` is the numbers of its generator and its family."""

    recipe: "Detective"
    task = "new encoder"
    adam = MappingProxyType({"betas": (0.9, 0.98), "eps": 1e-6})

    def __init__(self, recipe: "Detective", engine: LocalEngine) -> None:
        super().__init__(recipe, engine)
        width = self.loaded.config.hidden_size
        wide, narrow = max(width // 4, 2), max(width // 16, 2)
        self.head = nn.Sequential(
            nn.Linear(width, wide), nn.Tanh(), nn.Linear(wide, narrow), nn.Tanh(), nn.Linear(narrow, 2)
        )

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        origins = [_origin(record) for record in records]
        self._generators, self._families = (sorted(set(names)) for names in zip(*origins, strict=True))
        self._indexed = [
            self.example(r.text, int(r.label or 0), (self._generators.index(generator), self._families.index(family)))
            for r, (generator, family) in zip(records, origins, strict=True)
        ]
        return self._indexed

    def _embed(self, batch: Sequence[Example]) -> torch.Tensor:
        return embed(self.loaded, [example.ids for example in batch])

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        vectors = self._embed(batch)
        generators, families = torch.tensor([example.extra for example in batch], device=vectors.device).T
        terms = contrastive_terms(vectors, self.labels(batch), generators, families, self.recipe.temperature)
        machine = terms["generator"] + terms["family"] + terms["class"]
        return machine + 3 * terms["human"] + self.cross_entropy(self.head(vectors), batch)

    def settle(self) -> None:
        self.index = Index(self.in_batches(self._embed, self._indexed), self.labels(self._indexed).cpu())

    def margins(self, examples: Sequence[Example]) -> torch.Tensor:
        recipe = self.recipe
        return self.in_batches(
            lambda batch: self.index.log_odds(self._embed(batch), recipe.neighbours, recipe.temperature), examples
        )

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        return {"generators": len(self._generators) - 1, "families": len(self._families) - 1}

    def save(self, folder: Path) -> None:
        """The head served only the loss."""
        super().save(folder)
        save_file(vars(self.index), folder / INDEX)


def score(detector: "TrainedDetective", texts: Sequence[str], engine: LocalEngine) -> list[Score]:
    def prepare(loaded: Loaded) -> encoders.Margins:
        index = Index(**load_file(Path(detector.model) / INDEX, loaded.device))
        return lambda places, rows: index.log_odds(embed(loaded, rows), detector.neighbours, detector.temperature)

    return engine.run_encoder(detector.model, "encoder", texts, detector.max_tokens, prepare)
