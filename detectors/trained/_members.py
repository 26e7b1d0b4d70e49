"""Detectors that are built on others: naming their members, training those with weights, and storing both."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import field_validator

from mgt_core import contracts  # its helpers for fitting import SciPy, so they are looked up only when called
from mgt_core.contracts import (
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
)

Arrays = Mapping[str, NDArray[Any]]
_MEMBERS_FILE, _NUMBERS_FILE = "members.json", "stack.safetensors"
_MEMBER = "member-{}"
_CPU_TEXTS, _ACCELERATOR_TEXTS = 4, 512
# Members with weights are trained on the first part of the training texts, and what weighs them on the second.
_MEMBERS_TO_STACK = "2:1:0"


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


class FittedStack(_WithMembers, Detector):
    """Scores with what a `Stacking` saved. The engine caches what its members ask of it."""

    cached = False

    members: tuple[Any, ...]
    digest: str
    _arrays: Any = None
    _versions: dict[str, int] = {}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.digest)

    def _methods(self) -> Sequence[Method]:
        return self.members

    def member_versions(self) -> dict[str, int]:
        return self._versions

    def built_on(self) -> Sequence[Method]:
        return [m for m in self.members if self._versions.get(m.name, m.version) == m.version]

    def requests(self) -> tuple[TokenRequest, ...]:
        return tuple(request for member in self.members for request in member.requests())

    def values(self, texts: Sequence[str], engine: Engine) -> Iterator[Score]:
        """For each text, the values of all members as one feature vector, or the first refusal among them."""
        size = _ACCELERATOR_TEXTS if engine.accelerated else _CPU_TEXTS
        for start in range(0, len(texts), size):
            chunk = texts[start : start + size]
            engine.monitor.check()
            for _, *scores in zip(chunk, *(member.score(chunk, engine) for member in self.members), strict=True):
                yield _together(self.members, scores)


F = TypeVar("F", bound=FittedStack)


class Stacking(_WithMembers, TrainableDetector):
    """A recipe that fits something to the values of other detectors."""

    stored_as: ClassVar[str]
    """The format that its members.json names."""

    members: tuple[str, ...]

    @field_validator("members")
    @classmethod
    def _once_each(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(members))

    def _methods(self) -> list[Method]:
        methods = [method for spec in self.members for method in parse_detectors(spec)]
        if unfit := [method.name for method in methods if method.imports_scores or method.name == self.name]:
            raise InputError(f"{unfit[0]} cannot score passages for {self.name}: leave it out of members.")
        return methods

    def train_members(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> tuple[tuple[Detector, ...], Sequence[Record]]:
        """The members, ready to score, and the training texts that none of them has learnt from."""
        methods = self._methods()
        if recipes := {n: cast(TrainableDetector, m) for n, m in enumerate(methods, 1) if m.has_weights}:
            # A member is too sure of the texts that it was trained on for its weight to be learnt from them.
            dealt = contracts.assign_splits(train, _MEMBERS_TO_STACK, engine.seed)
            for_members, train = ([r for r in dealt if r.split == name] for name in ("train", "validation"))
            for number, recipe in recipes.items():
                recipe.fit(for_members, validation, engine, folder / _MEMBER.format(number))
        return _scorers(methods, folder), train

    def measured(
        self, members: Sequence[Detector], records: Sequence[Record], engine: Engine
    ) -> tuple[list[Record], NDArray[np.float64]]:
        """The records that no member refused, and a row of values for each."""
        texts = [record.text for record in records]
        by_text = zip(*contracts.score_with(members, texts, engine, f"Scoring for {self.name}"), strict=True)
        values = [_together(members, scores) for scores in by_text]
        kept = [(record, each.features) for record, each in zip(records, values, strict=True) if not each.refused]
        if refused := len(records) - len(kept):
            engine.monitor.warn(f"A member of {self.name} refused {refused:,} of {len(records):,} texts in training.")
        if not kept:
            raise InputError(f"The members of {self.name} scored no text in training: choose other members.")
        return [record for record, _ in kept], np.array([row for _, row in kept], float)

    def save(self, folder: Path, arrays: Arrays, engine: Engine, **fields: Any) -> None:
        """Write the fitted numbers, any `fields` of the fitted detector, and the members with their models pinned."""
        members = []
        for method in self._methods():
            pinned = {key: engine.exact_name(name) for key, name in method.models().items()}
            parameters = {key: pinned.get(key, value) for key, value in method.model_dump(mode="json").items()}
            members.append({"name": method.name, "version": method.version, "parameters": parameters})
        numbers = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _NUMBERS_FILE).write_bytes(numbers)
        stored: dict[str, Any] = {"format": self.stored_as, "members": members}
        stored |= {"sha256": hashlib.sha256(numbers).hexdigest()} | ({"fields": fields} if fields else {})
        (folder / _MEMBERS_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")

    def open(self, folder: Path, fitted: type[F]) -> F:
        """What `save` wrote."""
        try:
            stored, numbers = json.loads((folder / _MEMBERS_FILE).read_bytes()), (folder / _NUMBERS_FILE).read_bytes()
            if stored["format"] != self.stored_as:
                raise InputError(f"{folder / _MEMBERS_FILE} has the format {stored['format']}: upgrade MGT Lab.")
            if hashlib.sha256(numbers).hexdigest() != stored["sha256"]:
                fix = "copy the whole detector folder, or train again"
                raise InputError(f"{folder / _NUMBERS_FILE} has changed: {fix}.")
            restored = [
                find_detector(member["name"]).restore(str(folder), member["version"], member["parameters"])
                for member in stored["members"]
            ]
            members = _scorers([method for method, _ in restored], folder)
            detector = fitted(members=members, digest=stored["sha256"], **stored.get("fields", {}))
            detector._versions = {method.name: version for method, version in restored}
            detector._arrays = safetensors.numpy.load(numbers)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"Cannot read the {self.name} in {folder}: copy the whole detector folder.") from error
        return detector


def _scorers(members: Sequence[Any], folder: Path) -> tuple[Detector, ...]:
    """Each member itself, or what it has learnt if it has weights."""
    return tuple(m.load(folder / _MEMBER.format(n)) if m.has_weights else m for n, m in enumerate(members, 1))


def _together(members: Sequence[Detector], scores: Sequence[Score]) -> Score:
    if refusals := [(m.name, score.refused) for m, score in zip(members, scores, strict=True) if score.refused]:
        return Score(refused="{}: {}".format(*refusals[0]))
    features = tuple(value for score in scores for value in score.features)
    return Score(raw=features, share_read=min((score.share_read for score in scores), default=1.0))
