"""DeTeCtive's contrastive terms and its index of training texts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from mgt_core.contracts import HUMAN, MACHINE, Encoder, Engine, Example, Learner, Recipe, Record

_INDEX_FILE = "index.safetensors"


def embed(encoder: Encoder, rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """The mean of each text's last hidden states, scaled to length 1."""
    output, mask = encoder.run(rows)
    return functional.normalize((output.last_hidden_state.float() * mask[..., None]).sum(1), dim=1)


@dataclass(frozen=True)
class Index:
    """The vectors of the training texts, which a new text is compared with."""

    vectors: torch.Tensor
    labels: torch.Tensor

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        """The index that the learner saved."""
        return cls(**load_file(folder / _INDEX_FILE, device))

    def log_odds(self, vectors: torch.Tensor, neighbours: int, temperature: float) -> torch.Tensor:
        """Weigh each class's nearest texts by their similarity.

        The authors' majority vote has too few values to set a low false-positive rate by.
        """
        similarity = vectors.to(self.vectors.device) @ self.vectors.T / temperature
        classes = [similarity[:, self.labels == label] for label in (HUMAN, MACHINE)]
        count = min(neighbours, *(side.shape[1] for side in classes))
        human, machine = (side.topk(count).values.logsumexp(1) for side in classes)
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
    """The four terms of the loss. Human texts must have a generator and a family of their own."""
    similarity = (vectors @ vectors.detach().T).float() / temperature
    machine = labels == MACHINE
    same_class, same_generator, same_family = (ids[:, None] == ids[None] for ids in (labels, generators, families))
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
    """Trains the encoder to place texts by origin. An example's `extra` numbers its generator and its family."""

    has_head = False
    adam_options = {"betas": (0.9, 0.98), "eps": 1e-6}

    def __init__(self, recipe: Recipe, engine: Engine, neighbours: int, temperature: float) -> None:
        super().__init__(recipe, engine)
        self._neighbours, self._temperature = neighbours, temperature
        width = self.model.config.hidden_size
        wide, narrow = max(width // 4, 2), max(width // 16, 2)
        self.head = nn.Sequential(
            nn.Linear(width, wide), nn.Tanh(), nn.Linear(wide, narrow), nn.Tanh(), nn.Linear(narrow, 2)
        )

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        origins = [_origin(record) for record in records]
        self._generators, self._families = (sorted(set(names)) for names in zip(*origins, strict=True))
        self._indexed = [
            self.example(r.text, self.target(r), (self._generators.index(generator), self._families.index(family)))
            for r, (generator, family) in zip(records, origins, strict=True)
        ]
        return self._indexed

    def _embed(self, batch: Sequence[Example]) -> torch.Tensor:
        return embed(self.encoder, [example.ids for example in batch])

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        vectors = self._embed(batch)
        generators, families = torch.tensor([example.extra for example in batch], device=vectors.device).T
        terms = contrastive_terms(vectors, self.labels(batch), generators, families, self._temperature)
        machine = terms["generator"] + terms["family"] + terms["class"]
        return machine + 3 * terms["human"] + self.cross_entropy(self.head(vectors), batch)

    def refresh(self) -> None:
        self.index = Index(self.in_batches(self._embed, self._indexed), self.labels(self._indexed).cpu())

    def margins(self, examples: Sequence[Example]) -> torch.Tensor:
        return self.in_batches(
            lambda batch: self.index.log_odds(self._embed(batch), self._neighbours, self._temperature), examples
        )

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        return {"generators": len(self._generators) - 1, "families": len(self._families) - 1}

    def save(self, folder: Path) -> None:
        """Save the encoder and the index. The head served only the loss."""
        super().save(folder)
        save_file(vars(self.index), folder / _INDEX_FILE)
