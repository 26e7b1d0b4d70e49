"""A stack over other detectors, which is the default for single texts."""

import hashlib
import json
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.numpy
from pydantic import Field, field_validator

from mgt_core.contracts import (
    MACHINE,
    Detector,
    Engine,
    InputError,
    Method,
    Record,
    Score,
    TokenRequest,
    TrainableDetector,
    find_detector,
    parse_detectors,
    passages,
    plain_prose,
    register,
)

from .stacking import Examples, Stack, count_phrases, fit_stack

_MEMBERS_FILE, _STACK_FILE, _FORMAT = "members.json", "stack.safetensors", "mgt-ensemble/1"
_MEMBER = "member-{}"
_CPU_PASSAGES, _ACCELERATOR_PASSAGES = 4, 512
# Members with weights are trained on the first part of the training texts, and the stack on the second.
_MEMBERS_TO_STACK = "2:1:0"


def _scorers(members: Sequence[Any], folder: Path) -> tuple[Detector, ...]:
    """Each member itself, or what it has learnt if it has weights."""
    return tuple(m.load(folder / _MEMBER.format(n)) if m.has_weights else m for n, m in enumerate(members, 1))


class _WithMembers(Method):
    """It needs all that its members need."""

    @abstractmethod
    def _methods(self) -> Sequence[Method]: ...

    def models(self) -> dict[str, str]:
        numbered = enumerate(self._methods(), 1)
        return {f"{key} of member {n}": name for n, member in numbered for key, name in member.models().items()}

    def destinations(self) -> dict[str, bool]:
        return {address: named for member in self._methods() for address, named in member.destinations().items()}

    def check(self, engine: Engine) -> None:
        for member in self._methods():
            member.check(engine)


class FittedEnsemble(_WithMembers, Detector):
    """Scores with what `Ensemble` saved. The engine caches what its members ask of it."""

    name = "ensemble"
    cached = False
    uses_defence = True

    members: tuple[Any, ...]
    digest: str
    _stack: Any = None
    _versions: dict[str, int] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FittedEnsemble) and (self.members, self.digest) == (other.members, other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)

    def _methods(self) -> Sequence[Method]:
        return self.members

    def member_versions(self) -> dict[str, int]:
        return self._versions

    def built_on(self) -> Sequence[Method]:
        return [m for m in self.members if self._versions.get(m.name, m.version) == m.version]

    def passages_read(self, text: str) -> list[str]:
        return passages(plain_prose(text))

    def requests(self) -> tuple[TokenRequest, ...]:
        return tuple(request for member in self.members for request in member.requests())

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        divided = [self.passages_read(text) for text in texts]
        distinct = list(dict.fromkeys(part for parts in divided for part in parts if part))
        scores = dict(zip(distinct, self._score_passages(distinct, engine), strict=True))
        scores[""] = Score(refused="the text has nothing but markup and invisible characters")
        return [_mean([scores[part] for part in parts], [len(part) for part in parts]) for parts in divided]

    def _score_passages(self, parts: Sequence[str], engine: Engine) -> Iterator[Score]:
        size = _ACCELERATOR_PASSAGES if engine.accelerated else _CPU_PASSAGES
        for start in range(0, len(parts), size):
            chunk = parts[start : start + size]
            engine.monitor.check()
            answers = [member.score(chunk, engine) for member in self.members]
            for part, *scores in zip(chunk, *answers, strict=True):
                if refusals := [(m.name, s.refused) for m, s in zip(self.members, scores, strict=True) if s.refused]:
                    yield Score(refused="{}: {}".format(*refusals[0]))
                    continue
                features = np.array([[value for score in scores for value in score.features]], float)
                phrases = count_phrases([part]) if len(self._stack.phrase_weights) else None
                [margin] = self._stack.margins(features, phrases).tolist()
                yield Score(margin, margin, share_read=min((score.share_read for score in scores), default=1.0))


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
class Ensemble(_WithMembers, TrainableDetector):
    """Weighs the values of other detectors, and a text's words and pairs of words. It reads a text in passages, behind
    the Unicode defence and without its layout. The raw value is their mean margin, higher for machine text.
    """

    paper = "stacked generalisation: Wolpert, Neural Networks 1992"
    cost = "that of its members: by default two shared forward passes"

    members: tuple[str, ...] = ("token-profile", "binoculars")
    """The detectors to weigh, as [lrr,"gltr:model=ID"]. One with weights of its own is trained first."""
    phrases: bool = True
    """Also learn which words and pairs of words tell the classes apart."""
    sample: int = Field(1000, ge=2)
    """The members score up to this many machine passages of each domain and generator, and as many human ones."""

    @field_validator("members")
    @classmethod
    def _once_each(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(members))

    def _methods(self) -> list[Method]:
        methods = [method for spec in self.members for method in parse_detectors(spec)]
        if unfit := [method.name for method in methods if method.imports_scores or method.name == self.name]:
            raise InputError(f"{unfit[0]} cannot score passages for the ensemble: leave it out of members.")
        if not methods and not self.phrases:
            raise InputError("The ensemble has nothing to go by: give it members, or phrases=true.")
        return methods

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.contracts import Unfittable, assign_splits  # they import SciPy

        methods = self._methods()
        records, held_out = ([replace(r, text=plain_prose(r.text)) for r in split] for split in (train, validation))
        if recipes := {n: cast(TrainableDetector, m) for n, m in enumerate(methods, 1) if m.has_weights}:
            # A member is too sure of the texts that it was trained on for its weight to be learnt from them.
            dealt = assign_splits(records, _MEMBERS_TO_STACK, engine.seed)
            for_members, records = ([r for r in dealt if r.split == name] for name in ("train", "validation"))
            for number, recipe in recipes.items():
                recipe.fit(for_members, held_out, engine, folder / _MEMBER.format(number))
        examples = self.examples(records, _scorers(methods, folder), engine)
        try:
            _save(folder, methods, fit_stack(examples), engine)
        except Unfittable as problem:
            raise InputError(f"The ensemble cannot be fitted: {problem}. Give more training texts.") from None
        return {"passages": len(examples.labels), "passages that the members scored": int(examples.measured.sum())}

    def examples(self, records: Sequence[Record], members: Sequence[Detector], engine: Engine) -> Examples:
        """The stack's training passages, from records of plain prose."""
        from mgt_core.contracts import balanced, families, score_with  # they import SciPy

        family = families(records)
        parts = [replace(record, text=part) for record in records for part in passages(record.text)]
        texts = list({part.text for part in (balanced(parts, self.sample) if members else parts)})
        by_text = zip(texts, *score_with(members, texts, engine, "Scoring for the ensemble"), strict=True)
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
        try:
            stored, numbers = json.loads((folder / _MEMBERS_FILE).read_bytes()), (folder / _STACK_FILE).read_bytes()
            if stored["format"] != _FORMAT:
                raise InputError(f"{folder / _MEMBERS_FILE} has the format {stored['format']}: upgrade MGT Lab.")
            if hashlib.sha256(numbers).hexdigest() != stored["sha256"]:
                raise InputError(f"{folder / _STACK_FILE} has changed: copy the whole detector folder, or train again.")
            restored = [
                find_detector(member["name"]).restore(str(folder), member["version"], member["parameters"])
                for member in stored["members"]
            ]
            members = _scorers([method for method, _ in restored], folder)
            detector = FittedEnsemble(members=members, digest=stored["sha256"])
            detector._versions = {method.name: version for method, version in restored}
            detector._stack = Stack(**safetensors.numpy.load(numbers))
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"Cannot read the ensemble in {folder}: copy the whole detector folder.") from error
        return detector


def _save(folder: Path, methods: Sequence[Method], stack: Stack, engine: Engine) -> None:
    """Write the stack and the members, whose models are pinned to their revisions."""
    members = []
    for method in methods:
        pinned = {key: engine.exact_name(name) for key, name in method.models().items()}
        parameters = {key: pinned.get(key, value) for key, value in method.model_dump(mode="json").items()}
        members.append({"name": method.name, "version": method.version, "parameters": parameters})
    numbers = safetensors.numpy.save(vars(stack))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STACK_FILE).write_bytes(numbers)
    stored = {"format": _FORMAT, "members": members, "sha256": hashlib.sha256(numbers).hexdigest()}
    (folder / _MEMBERS_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
