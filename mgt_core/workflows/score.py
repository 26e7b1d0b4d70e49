"""Score: every detector's number for every record, labelled or not, with nothing fitted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.scores import Raw
from mgt_core.data.sources import Data
from mgt_core.data.splits import sample
from mgt_core.detection.fitted import Failures, warn_of_unfitted
from mgt_core.detection.load import check_spared, load_detectors, needs_training
from mgt_core.detection.score import check_imports, score_records, with_imports
from mgt_core.report.page import Items
from mgt_core.store import checkpoints
from mgt_core.store.files import write_atomically, write_json_lines
from mgt_core.workflows.common import check_apart, check_output, make_engine, read, start
from mgt_core.workflows.config import ScoreConfig

SCORES_FORMAT = "mgt-scores/1"
FILES = ("predictions.json", "metadata.json")


@dataclass(frozen=True, slots=True)
class RecordScore:
    """`score` is higher for machine-like text; it is None for a refusal, or a vector with nothing fitted."""

    id: str
    detector: str
    score: float | None
    raw: Raw | None
    refused: str | None
    share_read: float | None
    note: str | None

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"format": SCORES_FORMAT}


def score(data: Data, *, monitor: Monitor | None = None, **options: Any) -> Items[RecordScore]:
    """One item for each record and detector, in that order. The keywords are `ScoreConfig`'s fields."""
    config = ScoreConfig.create("score", **options)
    monitor = start(config, monitor)
    if config.out:
        check_output(config.out, data, config, monitor)
    for path in [config.raid / name for name in FILES] if config.raid else ():
        check_apart(path, data)
    engine = make_engine(config, monitor)
    failures = Failures(monitor)
    candidates = load_detectors(config.detectors, engine, needs_training, failures)
    check_spared(config.out, candidates)
    check_spared(config.raid, candidates, FILES)
    warn_of_unfitted(candidates, monitor)
    if config.raid and len(candidates) + len(failures.reasons) > 1:
        raise InputError("A RAID submission holds one detector: give -d once.")
    dataset = read(data, config, monitor)
    check_imports(candidates, [dataset], config, monitor)
    candidates, records = with_imports(candidates, dataset, monitor), sample(dataset.records, config.limit, config.seed)
    measured = failures.run_isolated(
        candidates, lambda some: score_records(some, records, engine, config.min_words, "Scoring")
    )

    items = Items[RecordScore]()
    items.failures = failures.reasons
    for record in records:
        for candidate, scores in measured:
            found = scores[record.id]
            value, share = candidate.judge(found).score, None if found.refused else found.share_read
            items.append(RecordScore(record.id, candidate.label, value, found.raw, found.refused, share, found.note))
    if refused := [item.refused for item in items if item.refused]:
        monitor.warn(f"{len(refused):,} of {len(items):,} scores are refusals. The first: {refused[0]}.")
    if config.out:
        with write_atomically(config.out, overwrite=config.overwrite) as file:
            write_json_lines(file, (item.to_json() for item in items))
        monitor.log(f"Saved {len(items):,} scores in {config.out}.")
    if config.raid and config.contact:
        name = config.raid.resolve().name
        write_submission(
            config.raid, {item.id: item.score for item in items}, name, config.contact, config.overwrite, monitor
        )
    checkpoints.discard(engine.checkpoints)
    return items


def write_submission(
    folder: Path, scores: Mapping[str, float | None], name: str, contact: str, overwrite: bool, monitor: Monitor
) -> None:
    """RAID's threshold search expects a unit scale, so each score becomes its rank, which keeps order and ties."""
    from scipy.stats import rankdata

    known = {id: score for id, score in scores.items() if score is not None}
    if not known:
        raise InputError(f"{name} gave no score to submit. If its values are features, train it first.")
    if lacking := len(scores) - len(known):
        monitor.warn(
            f"{lacking:,} refused texts are missing from the submission, and the leaderboard wants every id. "
            "--min-words 0 scores the short ones."
        )
    ranks = (rankdata(list(known.values())) - 0.5) / len(known)
    predictions = [{"id": id, "score": rank} for id, rank in zip(known, ranks.tolist(), strict=True)]
    metadata = {"date_released": date.today().isoformat(), "detector_name": name, "contact_info": contact}
    for file, content, indent in zip(FILES, (predictions, metadata), (None, 2), strict=True):
        with write_atomically(folder / file, overwrite=overwrite or content is metadata) as stream:
            json.dump(content, stream, indent=indent)
    monitor.log(f"Saved a RAID submission of {len(known):,} scores in {folder}.")
