"""Mining: adding to the training texts the human texts that a detector gets most wrong, round by round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Record
from mgt_core.data.dataset import Dataset
from mgt_core.data.splits import Splits, families, set_apart
from mgt_core.detection.certify import MINED
from mgt_core.detection.fit import FitSettings, fit
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine

_USUAL_SHARE = 0.2
"""Of the human training texts, for each round."""


@dataclass(frozen=True)
class Mined:
    """The splits with the mined texts among their training texts, and what the model card says about them."""

    splits: Splits
    facts: dict[str, Any]


def pool_of(data: Dataset, training: Dataset, engine: LocalEngine) -> list[Record]:
    """The clean human texts of `data` that have nothing to do with any text of the training data, or with a test."""
    humans = [r for r in data if r.label == HUMAN and r.attack is None and r.split != "test"]
    humans = set_apart(humans, data, training)
    family = families([*training, *humans])
    taken = {family[record.id] for record in training}
    if not (pool := [record for record in humans if family[record.id] not in taken]):
        raise InputError(
            f"{data.name} has no human text to mine that {training.name} does not hold: give other texts, with the "
            "label 0 or with --assume human."
        )
    if related := len(humans) - len(pool):
        engine.monitor.warn(f"{related:,} texts of {data.name} repeat texts of {training.name}, and are not mined.")
    return pool


def mine(
    detector: FittedDetector,
    splits: Splits,
    pool: Sequence[Record],
    rounds: int,
    size: int | None,
    settings: FitSettings,
    engine: LocalEngine,
) -> Mined:
    """Each round fits the detector afresh, and moves the texts of the pool that it scores highest to the training."""
    size = size or max(1, round(_USUAL_SHARE * sum(r.label == HUMAN and not r.attack for r in splits.train)))
    facts: dict[str, Any] = {}
    for number in range(1, rounds + 1):
        if not pool:
            break
        with TemporaryDirectory() as folder:
            [training] = fit([detector], {detector.title: Path(folder)}, splits, settings, engine)
            [scores] = score_records([training.detector], pool, engine, settings.min_words, f"Mining, round {number}")
        decided = ((r, training.detector.calibrator.decide_text(scores[r.id], r.text)) for r in pool)
        scored = [(decision.score, decision.prediction, r) for r, decision in decided if decision.score is not None]
        if not scored:
            raise InputError(f"{detector.label} gave no text to mine a score: give longer texts, or lower min_words.")
        worst = {r.id: r for *_, r in sorted(scored, key=lambda row: (-row[0], row[2].text))[:size]}
        flagged = sum(prediction == MACHINE for _, prediction, _ in scored)
        facts[f"mining, round {number}"] = told = f"flagged {flagged:,} of {len(scored):,}, and added {len(worst):,}"
        engine.monitor.log(f"Round {number} of mining {told} human texts.")
        added = [replace(record, split="train", meta={**record.meta, MINED: number}) for record in worst.values()]
        splits, pool = replace(splits, train=[*splits.train, *added]), [r for r in pool if r.id not in worst]
    return Mined(splits, facts)
