"""The ensemble: a model of short phrases, and a kernel machine on its margin and on other detectors' values.

Human text lies in the middle of most statistics. Cautious sampling leaves that middle on one side and a high
temperature on the other, so no straight boundary would do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core import contracts  # its helpers for fitting import SciPy, so they are looked up only when called
from mgt_core.contracts import (
    MACHINE,
    Detector,
    Engine,
    InputError,
    Method,
    Record,
    Score,
    passages,
    plain_prose,
    register,
)

from ._members import FittedStack, Stacking

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
_BUCKETS = 2**16
_PHRASE_C = 0.3
_KERNEL_WIDTH, _LINEAR_WEIGHT = 0.5, 0.3
_FOLDS = 5
_CLIP = 4


def count_phrases(texts: Sequence[str]) -> Any:
    """A sparse row for each text. Words, punctuation and pairs of them are hashed, so the weights hold no text."""
    from sklearn.feature_extraction.text import HashingVectorizer  # takes seconds to import

    return HashingVectorizer(
        token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), n_features=_BUCKETS, alternate_sign=False, binary=True
    ).transform(texts)


@dataclass(frozen=True)
class Examples:
    """A row for each training passage. `features` is NaN for those that only the model of phrases learns from."""

    labels: Flags
    domains: Integers
    generators: Integers
    families: Integers
    features: Floats
    phrases: Any | None
    scalars: tuple[int, ...] = ()
    """The columns of `features` that are scalar detectors' scores, which are meant to be higher for machine text."""

    @property
    def measured(self) -> Flags:
        """The passages that the members scored."""
        return np.asarray(~np.isnan(self.features).any(axis=1))

    def take(self, rows: Flags) -> Self:
        """Only these passages."""
        columns = {name: column for name, column in vars(self).items() if name != "scalars" and column is not None}
        return replace(self, **{name: column[rows] for name, column in columns.items()})

    def weights(self) -> Floats:
        """Sample weights, equal for each domain, for the two classes within it, and for each generator within that."""
        sides = np.unique(2 * self.domains + self.labels, return_inverse=True)[1]
        kinds = sides * (self.generators.max() + 1) + self.generators * self.labels
        kinds_of_side = np.bincount(sides[np.unique(kinds, return_index=True)[1]])
        weights = 1 / (np.bincount(kinds)[kinds] * kinds_of_side[sides])
        return np.asarray(weights / weights.mean())


@dataclass(frozen=True)
class Stack:
    """The fitted numbers. `weights` and `phrase_weights` end with their bias; the latter is empty without phrases."""

    centre: Floats
    scale: Floats
    supports: Floats
    weights: Floats
    phrase_weights: Floats
    human_centre: Floats
    slopes: Floats
    """Above the human centre, scalar scores and the phrases' margin also count by themselves, as a kernel levels off
    among machine texts and says nothing of unseen regions.
    """

    def margins(self, features: Floats, phrases: Any | None) -> Floats:
        """The raw value of each passage, higher for machine text."""
        from scipy.spatial.distance import cdist

        if phrases is not None:
            features = np.column_stack([features, _phrase_margins(phrases, self.phrase_weights)])
        rows = _standardised(features, self.centre, self.scale)
        nearness = np.exp(-_KERNEL_WIDTH / rows.shape[1] * cdist(rows, self.supports, "sqeuclidean"))
        # A matrix product's rounding would depend on the other rows.
        linear = (np.maximum(rows - self.human_centre, 0) * self.slopes).sum(axis=1)
        return np.asarray((nearness * self.weights[:-1]).sum(axis=1) + self.weights[-1] + linear)


def _phrase_margins(phrases: Any, weights: Floats) -> Floats:
    return np.asarray(phrases @ weights[:-1] + weights[-1], float)


def _standardised(features: Floats, centre: Floats, scale: Floats) -> Floats:
    """Clipped, so that one odd value in an odd text cannot decide its score."""
    return np.asarray(np.clip((features - centre) / scale, -_CLIP, _CLIP))


def _fit_phrases(examples: Examples) -> Floats:
    from sklearn.svm import LinearSVC

    contracts.check_classes(examples.labels)
    model = LinearSVC(C=_PHRASE_C, random_state=0).fit(examples.phrases, examples.labels, examples.weights())
    return np.append(model.coef_[0], model.intercept_).astype(np.float32)


def _held_out_margins(examples: Examples) -> Floats:
    """From models that never saw the passage's domain, or with few domains, its family.

    Phrases give a topic away, so within a known domain they would earn more trust than they deserve in a new one.
    """
    classes = (np.bincount(examples.domains, side) for side in (examples.labels, ~examples.labels))
    by_domain = (np.minimum(*classes) >= 2).sum() >= 3  # domains with two passages of each class
    folds = examples.domains % (2 * _FOLDS) if by_domain else examples.families % _FOLDS
    margins = np.zeros(len(folds))
    for held in (folds == fold for fold in np.unique(folds)):
        margins[held] = _phrase_margins(examples.take(held).phrases, _fit_phrases(examples.take(~held)))
    return margins


def fit_stack(examples: Examples) -> Stack:
    """Fit the model of phrases, and then a support-vector machine on its margin and the members' values."""
    from sklearn.svm import SVC

    features, phrase_weights = examples.features, np.zeros(0)
    if examples.phrases is not None:
        features, phrase_weights = np.column_stack([features, _held_out_margins(examples)]), _fit_phrases(examples)
    features, used = features[examples.measured], examples.take(examples.measured)
    contracts.check_classes(used.labels)
    centre, scale = contracts.standardisation(features)
    rows = _standardised(features, centre, scale)
    model = SVC(gamma=_KERNEL_WIDTH / rows.shape[1]).fit(rows, used.labels, used.weights())
    humans, slopes = rows[~used.labels], np.zeros(rows.shape[1])
    for scores in (examples.scalars, [] if examples.phrases is None else [-1]):
        if rising := [n for n in scores if rows[used.labels, n].mean() > humans[:, n].mean()]:
            slopes[rising] = _LINEAR_WEIGHT / len(rising) / np.maximum(humans.std(axis=0)[rising], 0.1)
    weights = np.append(model.dual_coef_[0], model.intercept_)
    return Stack(centre, scale, model.support_vectors_, weights, phrase_weights, humans.mean(axis=0), slopes)


class FittedEnsemble(FittedStack):
    """Scores with what `Ensemble` saved."""

    name = "ensemble"
    uses_defence = True

    def passages_read(self, text: str) -> list[str]:
        return passages(plain_prose(text))

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        divided = [self.passages_read(text) for text in texts]
        distinct = list(dict.fromkeys(part for parts in divided for part in parts if part))
        scores = dict(zip(distinct, self._score_passages(distinct, engine), strict=True))
        scores[""] = Score(refused="the text has nothing but markup and invisible characters")
        return [_mean([scores[part] for part in parts], [len(part) for part in parts]) for parts in divided]

    def _score_passages(self, parts: Sequence[str], engine: Engine) -> Iterator[Score]:
        stack = Stack(**self._arrays)
        for part, values in zip(parts, self.values(parts, engine), strict=True):
            if values.refused:
                yield values
                continue
            phrases = count_phrases([part]) if len(stack.phrase_weights) else None
            [margin] = stack.margins(np.array([values.features], float), phrases).tolist()
            yield Score(margin, margin, share_read=values.share_read)


def _mean(scores: Sequence[Score], sizes: Sequence[int]) -> Score:
    """The mean of the passages' scores, weighted by their lengths, or the first refusal among them."""
    if len(scores) == 1 or any(score.refused for score in scores):
        return max(scores, key=lambda score: bool(score.refused))
    value, share = (
        math.fsum(getattr(score, key) * size for score, size in zip(scores, sizes, strict=True)) / sum(sizes)
        for key in ("value", "share_read")
    )
    return Score(value, value, share_read=share)


@register("ensemble")
class Ensemble(Stacking):
    """Learns how to combine several other detectors with the words and phrases of a text.

    It weighs their values, and the text's words and pairs of words. It reads a text in passages, behind the Unicode
    defence and without its layout. The raw value is their mean margin, higher for machine text.

    By default, SmolLM2-135M and its instruction-tuned twin read each passage of about 200 words, for `token-profile`
    and `binoculars`. A linear SVM weighs its words, and is trusted as far as it works on domains that it was not fitted
    on. An SVM with a radial kernel then combines the eighteen values.
    """

    paper = "stacked generalisation: Wolpert, Neural Networks 1992"
    cost = "that of its members: by default two shared forward passes"
    stored_as = "mgt-ensemble/1"

    members: tuple[str, ...] = ("token-profile", "binoculars")
    """The detectors to weigh, as [lrr,"gltr:model=ID"]. One with weights of its own is trained first."""
    phrases: bool = True
    """Also learn which words and pairs of words tell the classes apart."""
    sample: int = Field(1000, ge=2)
    """The members score up to this many machine passages of each domain and generator, and as many human ones."""

    def _methods(self) -> list[Method]:
        methods = super()._methods()
        if not methods and not self.phrases:
            raise InputError("The ensemble has nothing to go by: give it members, or phrases=true.")
        return methods

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        records, held_out = ([replace(r, text=plain_prose(r.text)) for r in split] for split in (train, validation))
        members, unseen = self.train_members(records, held_out, engine, folder)
        examples = self.examples(unseen, members, engine)
        try:
            self.save(folder, vars(fit_stack(examples)), engine)
        except contracts.Unfittable as problem:
            raise InputError(f"The ensemble cannot be fitted: {problem}. Give more training texts.") from None
        return {"passages": len(examples.labels), "passages that the members scored": int(examples.measured.sum())}

    def examples(self, records: Sequence[Record], members: Sequence[Detector], engine: Engine) -> Examples:
        """The stack's training passages, from records of plain prose."""
        family = contracts.families(records)
        parts = [replace(record, text=part) for record in records for part in passages(record.text)]
        texts = list({part.text for part in (contracts.balanced(parts, self.sample) if members else parts)})
        by_text = zip(texts, *contracts.score_with(members, texts, engine, "Scoring for the ensemble"), strict=True)
        scored = {text: scores for text, *scores in by_text if not any(score.refused for score in scores)}
        if refused := len(texts) - len(scored):
            engine.monitor.warn(f"A member of the ensemble refused {refused:,} of {len(texts):,} training passages.")
        if not scored:
            raise InputError("The members of the ensemble refused every training passage: choose other members.")
        rows = {text: [value for score in scores for value in score.features] for text, scores in scored.items()}
        is_scalar = [not isinstance(score.raw, tuple) for score in next(iter(scored.values())) for _ in score.features]

        def numbers(names: Sequence[str | None]) -> Any:
            return np.unique([name or "" for name in names], return_inverse=True)[1]

        return Examples(
            labels=np.array([part.label == MACHINE for part in parts]),
            domains=numbers([part.source for part in parts]),
            generators=numbers([part.model for part in parts]),
            families=numbers([family[part.id] for part in parts]),
            features=np.array([rows.get(part.text, [np.nan] * len(is_scalar)) for part in parts], float),
            phrases=count_phrases([part.text for part in parts]) if self.phrases else None,
            scalars=tuple(np.flatnonzero(is_scalar).tolist()),
        )

    def load(self, folder: Path) -> Detector:
        return self.open(folder, FittedEnsemble)
