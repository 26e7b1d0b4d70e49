"""A stack over other detectors, which is the default for single texts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from mgt_core.contracts import MACHINE, Detector, Engine, InputError, Record, TrainableDetector, register, specs
from mgt_core.contracts.plugins import Plugin, RecordDetector
from mgt_core.models.training.recipe import local

_STACK_SHARE = "2:1:0"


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

    def _methods(self) -> list[Plugin]:
        methods = [method for spec in self.members for _, method in specs.parse("detectors", spec)]
        if unfit := [method.name for method in methods if isinstance(method, RecordDetector | Ensemble)]:
            raise InputError(f"{unfit[0]} cannot score passages for the ensemble: leave it out of members.")
        if not methods and not self.phrases:
            raise InputError("The ensemble has nothing to go by: give it members, or phrases=true.")
        return methods

    def models(self) -> dict[str, str]:
        from ._stack import models_of

        return models_of(self._methods())

    def destinations(self) -> dict[str, bool]:
        return {address: named for method in self._methods() for address, named in method.destinations().items()}

    def check(self, engine: Engine) -> None:
        for method in self._methods():
            method.check(engine)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.data.prose import plain_prose
        from mgt_core.data.splits import assign_splits
        from mgt_core.stats.calibration import Unfittable
        from mgt_core.stats.stacking import fit_stack

        from ._stack import member_folder, save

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
        from mgt_core.data.prose import passages
        from mgt_core.data.splits import balanced, families
        from mgt_core.models.scoring import score_texts
        from mgt_core.stats.stacking import Examples, count_phrases

        family = families(records)
        parts = [replace(record, text=part) for record in records for part in passages(record.text)]
        sampled = {part.text for part in balanced(parts, self.sample)} if members else {part.text for part in parts}
        scores = score_texts(members, list(sampled), local(engine), "Scoring for the ensemble")
        rows = {
            text: [value for own in scores for value in own[text].score.features]
            for text in sampled
            if not any(own[text].score.refused for own in scores)
        }
        if refused := len(sampled) - len(rows):
            engine.monitor.warn(f"A member of the ensemble refused {refused:,} of {len(sampled):,} training passages.")
        if not rows:
            raise InputError("The members of the ensemble refused every training passage: choose other members.")
        first = [own[next(iter(rows))].score for own in scores]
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
        from ._stack import load

        return load(folder)
