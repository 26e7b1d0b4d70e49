"""A stack over other detectors, which is the default for single texts."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import safetensors.numpy
from pydantic import Field, field_validator

from mgt_core.contracts import (
    MACHINE,
    Detector,
    Engine,
    InputError,
    Record,
    Score,
    TokenRequest,
    TrainableDetector,
    register,
    registry,
    specs,
)
from mgt_core.contracts.detectors import Method
from mgt_core.contracts.plugins import Plugin
from mgt_core.training.recipe import local

if TYPE_CHECKING:
    from mgt_core.engine.engine import LocalEngine

    from .stacking import Stack

MEMBERS, NUMBERS, FORMAT = "members.json", "stack.safetensors", "mgt-ensemble/1"
_CPU_PASSAGES, _ACCELERATOR_PASSAGES = 4, 512
_STACK_SHARE = "2:1:0"


def models_of(members: Sequence[Plugin]) -> dict[str, str]:
    return {f"{key} of member {n}": model for n, each in enumerate(members, 1) for key, model in each.models().items()}


def member_folder(folder: Path, place: int) -> Path:
    return folder / f"member-{place + 1}"


class FittedEnsemble(Detector):
    """Scores with what `Ensemble` saved. The engine caches what its members ask of it."""

    name = "ensemble"
    cached = False
    uses_defence = True

    members: tuple[Any, ...]
    digest: str
    _stack: Any = None
    _versions: tuple[tuple[str, int], ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FittedEnsemble) and (self.members, self.digest) == (other.members, other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)

    def models(self) -> dict[str, str]:
        return models_of(self.members)

    def member_versions(self) -> dict[str, int]:
        return dict(self._versions)

    def built_on(self) -> Sequence[Plugin]:
        versions = dict(self._versions)
        return [each for each in self.members if versions.get(each.name, each.version) == each.version]

    def destinations(self) -> dict[str, bool]:
        return {address: named for member in self.members for address, named in member.destinations().items()}

    def check(self, engine: Engine) -> None:
        for member in self.members:
            member.check(engine)

    def passages_read(self, text: str) -> list[str]:
        from mgt_core.text.normalise import passages, plain_prose

        return passages(plain_prose(text))

    def requests(self) -> tuple[TokenRequest, ...]:
        return tuple(request for member in self.members for request in member.requests())

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        divided = [self.passages_read(text) for text in texts]
        parts = list(dict.fromkeys(part for own in divided for part in own if part))
        found = dict(zip(parts, self._score_passages(parts, local(engine)), strict=True))
        found[""] = Score(refused="the text has nothing but markup and invisible characters")
        return [_mean([found[part] for part in own], [len(part) for part in own]) for own in divided]

    def _score_passages(self, parts: Sequence[str], engine: "LocalEngine") -> Iterator[Score]:
        from .stacking import count_phrases

        size = _ACCELERATOR_PASSAGES if engine.accelerated else _CPU_PASSAGES
        for start in range(0, len(parts), size):
            chunk = parts[start : start + size]
            engine.monitor.check()
            answers = [member.score(chunk, engine) for member in self.members]
            for place, part in enumerate(chunk):
                own = [each[place] for each in answers]
                if refusals := [(m.name, s.refused) for m, s in zip(self.members, own, strict=True) if s.refused]:
                    yield Score(refused="{}: {}".format(*refusals[0]))
                    continue
                features = np.array([[value for score in own for value in score.features]], float)
                phrases = count_phrases([part]) if len(self._stack.phrase_weights) else None
                [margin] = self._stack.margins(features, phrases).tolist()
                yield Score(margin, margin, share_read=min((score.share_read for score in own), default=1.0))


def _mean(scores: Sequence[Score], sizes: Sequence[int]) -> Score:
    if len(scores) == 1 or any(score.refused for score in scores):
        return max(scores, key=lambda score: bool(score.refused))
    value, share = (
        math.fsum(getattr(score, key) * size for score, size in zip(scores, sizes, strict=True)) / sum(sizes)
        for key in ("value", "share_read")
    )
    return Score(value, value, share_read=share)


def save(folder: Path, methods: Sequence[Plugin], stack: "Stack", engine: "LocalEngine") -> None:
    """Each member's models are pinned to their revisions."""
    from mgt_core.models.hub import pinned_name

    members = []
    for method in methods:
        pinned = {key: pinned_name(engine.resolve(name)) for key, name in method.models().items()}
        parameters = {key: pinned.get(key, value) for key, value in method.model_dump(mode="json").items()}
        members.append({"name": method.name, "version": method.version, "parameters": parameters})
    numbers = safetensors.numpy.save(vars(stack))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NUMBERS).write_bytes(numbers)
    stored = {"format": FORMAT, "members": members, "sha256": hashlib.sha256(numbers).hexdigest()}
    (folder / MEMBERS).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def load(folder: Path) -> Detector:
    from .stacking import Stack

    try:
        stored, numbers = json.loads((folder / MEMBERS).read_bytes()), (folder / NUMBERS).read_bytes()
        if stored["format"] != FORMAT:
            raise InputError(f"{folder / MEMBERS} has the format {stored['format']}: upgrade MGT Lab.")
        if hashlib.sha256(numbers).hexdigest() != stored["sha256"]:
            raise InputError(f"{folder / NUMBERS} has changed: copy the whole detector folder, or train again.")
        found = [_member(each, member_folder(folder, place)) for place, each in enumerate(stored["members"])]
        detector = FittedEnsemble(members=tuple(member for member, _ in found), digest=stored["sha256"])
        detector._versions = tuple(version for _, version in found)
        detector._stack = Stack(**safetensors.numpy.load(numbers))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read the ensemble in {folder}: copy the whole detector folder.") from error
    return detector


def _member(stored: dict[str, Any], folder: Path) -> tuple[Plugin, tuple[str, int]]:
    """A member, with its name and the version whose numbers it gives."""
    plugin = registry.find("detectors", stored["name"])
    method, version = plugin.restore(str(folder.parent), stored["version"], stored["parameters"])
    return method.load(folder) if isinstance(method, TrainableDetector) else method, (plugin.name, version)


@register("ensemble")
class Ensemble(TrainableDetector):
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
        methods = [cast(Method, method) for spec in self.members for _, method in specs.parse("detectors", spec)]
        if unfit := [method.name for method in methods if method.imports_scores or method.name == self.name]:
            raise InputError(f"{unfit[0]} cannot score passages for the ensemble: leave it out of members.")
        if not methods and not self.phrases:
            raise InputError("The ensemble has nothing to go by: give it members, or phrases=true.")
        return methods

    def models(self) -> dict[str, str]:
        return models_of(self._methods())

    def destinations(self) -> dict[str, bool]:
        return {address: named for method in self._methods() for address, named in method.destinations().items()}

    def check(self, engine: Engine) -> None:
        for method in self._methods():
            method.check(engine)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.data.splits import assign_splits
        from mgt_core.stats.calibration import Unfittable
        from mgt_core.text.normalise import plain_prose

        from .stacking import fit_stack

        methods, members = self._methods(), list[Any]()
        own, held_out = ([replace(r, text=plain_prose(r.text)) for r in part] for part in (train, validation))
        if any(isinstance(method, TrainableDetector) for method in methods):
            # A member is too sure of the texts that it was trained on for its weight to be learnt from them.
            dealt = assign_splits(own, _STACK_SHARE, engine.seed)
            first, own = ([record for record in dealt if record.split == name] for name in ("train", "validation"))
        for place, method in enumerate(methods):
            if isinstance(method, TrainableDetector):
                method.fit(first, held_out, engine, member_folder(folder, place))
            members.append(
                method.load(member_folder(folder, place)) if isinstance(method, TrainableDetector) else method
            )
        examples = self.examples(own, members, engine)
        try:
            save(folder, methods, fit_stack(examples), local(engine))
        except Unfittable as problem:
            raise InputError(f"The ensemble cannot be fitted: {problem}. Give more training texts.") from None
        return {"passages": len(examples.labels), "passages that the members scored": int(examples.measured.sum())}

    def examples(self, records: Sequence[Record], members: Sequence[Detector], engine: Engine) -> Any:
        """The stack's training passages, from records of plain prose."""
        from mgt_core.data.splits import balanced, families
        from mgt_core.engine.scoring import Job, score_texts
        from mgt_core.text.normalise import passages

        from .stacking import Examples, count_phrases

        family = families(records)
        parts = [replace(record, text=part) for record in records for part in passages(record.text)]
        sampled = {part.text for part in balanced(parts, self.sample)} if members else {part.text for part in parts}
        texts = list(sampled)
        found = score_texts([Job(member, texts) for member in members], local(engine), "Scoring for the ensemble")
        scores = [dict(zip(texts, own, strict=True)) for own in found]
        rows = {
            text: [value for own in scores for value in own[text].features]
            for text in sampled
            if not any(own[text].refused for own in scores)
        }
        if refused := len(sampled) - len(rows):
            engine.monitor.warn(f"A member of the ensemble refused {refused:,} of {len(sampled):,} training passages.")
        if not rows:
            raise InputError("The members of the ensemble refused every training passage: choose other members.")
        first = [own[next(iter(rows))] for own in scores]
        declared = [not isinstance(score.raw, tuple) for score in first for _ in score.features]
        absent = [np.nan] * len(declared)

        def numbers(names: Sequence[str | None]) -> Any:
            return np.unique([name or "" for name in names], return_inverse=True)[1]

        return Examples(
            labels=np.array([part.label == MACHINE for part in parts]),
            domains=numbers([part.source for part in parts]),
            generators=numbers([part.model for part in parts]),
            families=numbers([family[part.id] for part in parts]),
            features=np.array([rows.get(part.text, absent) for part in parts], float),
            phrases=count_phrases([part.text for part in parts]) if self.phrases else None,
            declared=tuple(np.flatnonzero(declared).tolist()),
        )

    def load(self, folder: Path) -> Detector:
        return load(folder)
