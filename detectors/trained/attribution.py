"""Attribution: detectors that say which generator wrote a text, or that it is none of those that they know."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core import contracts
from mgt_core.contracts import (
    HUMAN,
    HUMAN_CLASS,
    UNKNOWN_CLASS,
    Detector,
    EncoderModel,
    Engine,
    InputError,
    Recipe,
    Record,
    Score,
    TrainableDetector,
    register,
)

from ._members import FittedStack, Stacking
from .recipes import QUICK

if TYPE_CHECKING:
    from .attribution_encoder import AttributionLearner

Floats = NDArray[np.float64]
_MOST_GENERATORS = 200
_CLIP = 6
_CONFIG, _UNKNOWN_BELOW = "config.json", "unknown_below"


def _log_sum_exp(logits: Floats) -> float:
    return float(np.logaddexp.reduce(logits))


def answer(logits: Floats, classes: Sequence[str], unknown_below: float, share_read: float) -> Score:
    """Each class gets its probability, and unknown gets the least that a generator needs to be the answer.

    The value is the log-odds of any generator against a person. Without a human class there is none.
    """
    chances = dict(zip(classes, np.exp(logits - _log_sum_exp(logits)).tolist(), strict=True))
    chances[UNKNOWN_CLASS] = unknown_below * (1 - chances.get(HUMAN_CLASS, 0))
    if HUMAN_CLASS not in classes:
        return Score(None, tuple(logits.tolist()), classes=chances, share_read=share_read)
    odds = _log_sum_exp(logits[1:]) - float(logits[0])
    return Score(odds, odds, classes=chances, share_read=share_read)


class _Attributing(TrainableDetector):
    """What both recipes share: their classes, and the point below which the answer is unknown."""

    outputs = ("score", "classes")
    groups = ("attribution",)

    by: Literal["model", "family"] = "model"
    """What it names: the model as the data calls it, or that model's family, such as Llama."""
    unknown_rate: float = Field(0.1, ge=0, lt=1)
    """It answers unknown for this share of the validation texts by generators that it knows: the least clear ones."""

    def class_of(self, record: Record) -> str | None:
        """None for a machine text whose generator is not stated."""
        if record.label == HUMAN:
            return HUMAN_CLASS
        generator = contracts.generator_of(record)
        return contracts.family_of(record) if generator and self.by == "family" else generator

    def labelled(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine
    ) -> tuple[tuple[str, ...], list[Record], list[Record]]:
        """The classes, with the human one first, and the texts of each split that have one of them."""
        spellings = {record.model.casefold(): record.model for record in [*validation, *train] if record.model}
        train, validation = (
            [replace(r, model=spellings[r.model.casefold()]) if r.model else r for r in split]
            for split in (train, validation)
        )
        names = {name for record in train if (name := self.class_of(record))}
        generators = sorted(names - {HUMAN_CLASS})
        if not 2 <= len(generators) <= _MOST_GENERATORS:
            raise InputError(
                f"{self.name} needs training texts by 2 to {_MOST_GENERATORS} generators, and has {len(generators):,} "
                f"when it goes by {self.by}. Name each machine text's generator in a column called model."
            )
        known, held_out = ([r for r in split if self.class_of(r) in names] for split in (train, validation))
        if unnamed := len(train) - len(known):
            engine.monitor.warn(f"{self.name} does not learn from {unnamed:,} machine texts that name no generator.")
        if all(record.label == HUMAN for record in held_out):
            raise InputError(f"{self.name} has no validation text by a generator that it trains on: give more texts.")
        return (*(names & {HUMAN_CLASS}), *generators), known, held_out

    def unknown_below(self, logits: Floats, records: Sequence[Record], classes: Sequence[str]) -> float:
        """From the validation texts: the likeliest generator's share of all generators' probability."""
        of_generators = logits[[record.label != HUMAN for record in records], int(HUMAN_CLASS in classes) :]
        leads = [np.exp(row.max() - _log_sum_exp(row)) for row in of_generators]
        return float(np.quantile(leads, self.unknown_rate)) if self.unknown_rate else 0.0


class FittedFeatures(FittedStack):
    """Scores with what `AttributionFeatures` saved."""

    name = "attribution-features"
    outputs = ("score", "classes")

    classes: tuple[str, ...]

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        def scored(values: Score) -> Score:
            logits = _logits(np.array(values.features), self._arrays)
            return answer(logits, self.classes, self._arrays[_UNKNOWN_BELOW].item(), values.share_read)

        return [values if values.refused else scored(values) for values in self.values(texts, engine)]


def _standardised(features: Floats, arrays: Any) -> Floats:
    """Clipped, so that one odd value in an odd text cannot decide its class."""
    return np.asarray(np.clip((features - arrays["centre"]) / arrays["scale"], -_CLIP, _CLIP))


def _logits(row: Floats, arrays: Any) -> Floats:
    return np.asarray((_standardised(row, arrays) * arrays["weights"]).sum(axis=1) + arrays["bias"])


@register("attribution-features")
class AttributionFeatures(_Attributing, Stacking):
    """Learns from other detectors' scores to name the model that wrote a text, or to answer unknown.

    It is a logistic regression on the values of zero-shot detectors. The raw value is the log-odds of any generator
    against a person, so machine text is higher.
    """

    paper = "our own"
    cost = "that of its members: by default one shared forward pass"
    stored_as = "mgt-attribution/1"

    members: tuple[str, ...] = Field(
        ("likelihood", "log-rank", "entropy", "lrr", "gltr", "fast-detectgpt", "stylometric"), min_length=1
    )
    """The detectors whose values it reads, as [token-profile,"gltr:model=ID"]."""

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from sklearn.linear_model import LogisticRegression

        classes, known, held_out = self.labelled(train, validation, engine)
        members, unseen = self.train_members(known, held_out, engine, folder)
        records, features = self.measured(members, unseen, engine)
        names = [self.class_of(record) for record in records]
        if missing := [name for name in classes if name not in names]:
            raise InputError(f"{self.name} has no scored training text by {missing[0]}: give more, or leave it out.")
        try:
            arrays = dict(zip(("centre", "scale"), contracts.standardisation(features), strict=True))
        except contracts.Unfittable as problem:
            raise InputError(f"{self.name} cannot be fitted: {problem}. Choose other members.") from None
        model = LogisticRegression(class_weight="balanced", max_iter=2000)
        model.fit(_standardised(features, arrays), [classes.index(str(name)) for name in names])
        weights, bias = model.coef_, model.intercept_
        if len(classes) == 2:  # scikit-learn then keeps only the second class's logit
            weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
        arrays |= {"weights": weights, "bias": bias}
        held_out, features = self.measured(members, held_out, engine)
        below = self.unknown_below(np.array([_logits(row, arrays) for row in features]), held_out, classes)
        self.save(folder, arrays | {_UNKNOWN_BELOW: np.array([below])}, engine, classes=classes)
        return {"classes": list(classes), "unknown below": round(below, 4)}

    def load(self, folder: Path) -> Detector:
        return self.open(folder, FittedFeatures)


class TrainedAttribution(Detector):
    """Scores with what `AttributionEncoder` saved."""

    name = "attribution-encoder"
    outputs = ("score", "classes")

    model: EncoderModel
    max_tokens: int
    unknown_below: float

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        classes = engine.labels(self.model)
        return [
            each if each.refused else answer(np.array(each.features), classes, self.unknown_below, each.share_read)
            for each in engine.logits(self.model, texts, self.max_tokens)
        ]


@register("attribution-encoder")
class AttributionEncoder(_Attributing, Recipe):
    """Trains a neural network to name the model that wrote a text, or to answer unknown.

    It fine-tunes an encoder. The raw value is the log-odds of any generator against a person, so machine text is
    higher.
    """

    paper = "the baseline of SemEval-2024 task 8B"
    presets = {"cpu": QUICK | {"epochs": 3}}

    def _learner(self, classes: Sequence[str], train: Sequence[Record], engine: Engine) -> "AttributionLearner":
        from .attribution_encoder import AttributionLearner

        return AttributionLearner(self, engine, classes, self.class_of, train)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        classes, known, held_out = self.labelled(train, validation, engine)
        trained = self.train(known, held_out, engine, learner=lambda engine: self._learner(classes, known, engine))
        learner = trained.learner
        logits = learner.in_batches(learner.logits, learner.examples(held_out)).double().numpy()
        facts, below = trained.save(folder), self.unknown_below(logits, held_out, classes)
        config = json.loads((folder / _CONFIG).read_bytes()) | {_UNKNOWN_BELOW: below}
        (folder / _CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        return facts | {"classes": list(classes), "unknown below": round(below, 4)}

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        """A head with two classes takes as long."""
        return self.plain().estimate(train, validation, engine)

    def load(self, folder: Path) -> Detector:
        try:
            below = json.loads((folder / _CONFIG).read_bytes())[_UNKNOWN_BELOW]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"Cannot read {folder / _CONFIG}: copy the whole detector folder.") from error
        return TrainedAttribution(model=str(folder), max_tokens=self.max_tokens, unknown_below=below)
