"""Score: every detector's number for every record, labelled or not, with nothing fitted."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor, Span
from mgt_core.contracts.scores import Raw
from mgt_core.data.sources import Data
from mgt_core.data.splits import sample
from mgt_core.detection.fitted import warn_of_unfitted
from mgt_core.detection.load import check_spared, load_detectors
from mgt_core.detection.score import Failures, check_imports, score_records, with_imports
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
    spans: tuple[Span, ...] = ()
    classes: Mapping[str, float] = field(default_factory=dict, hash=False)

    def to_json(self) -> dict[str, Any]:
        """A line of a file of scores. It has spans and classes only if the detector gave some."""
        line = {name: getattr(self, name) for name in self.__slots__} | {"spans": list(map(asdict, self.spans))}
        return {k: v for k, v in line.items() if v or k not in ("spans", "classes")} | {"format": SCORES_FORMAT}


def score(data: Data, *, monitor: Monitor | None = None, **options: Any) -> Items[RecordScore]:
    """One item for each record and detector, in that order. The keywords are `ScoreConfig`'s fields."""
    config = ScoreConfig.create("score", **options)
    monitor = start(config, monitor)
    config = _for_raid(config.raid, config, monitor) if config.raid else config
    if config.out:
        check_output(config.out, data, config, monitor)
    for path in [config.raid / name for name in FILES] if config.raid else ():
        check_apart(path, data)
    engine = make_engine(config, monitor)
    failures = Failures(monitor)
    detectors = load_detectors(config.detectors, engine, lambda detector: detector.recipe, failures)
    check_spared(config.out, detectors)
    check_spared(config.raid, detectors, FILES)
    warn_of_unfitted(detectors, monitor)
    if config.raid and len(detectors) + len(failures.reasons) > 1:
        raise InputError("A RAID submission holds one detector: choose only one.")
    dataset = read(data, config, monitor)
    check_imports(detectors, [dataset], config, monitor)
    detectors, records = with_imports(detectors, dataset, monitor), sample(dataset.records, config.limit, config.seed)
    work = partial(score_records, records=records, engine=engine, min_words=config.min_words, task="Scoring")
    measured = failures.run_isolated(detectors, work)

    items = Items[RecordScore]()
    items.failures = failures.reasons
    for record in records:
        for detector, scores in measured:
            found = scores[record.id]
            value, share = detector.calibrator.fitted_score(found), None if found.refused else found.share_read
            given = found.raw, found.refused, share, found.note, found.spans, found.classes
            items.append(RecordScore(record.id, detector.label, value, *given))
    if refused := [item.refused for item in items if item.refused]:
        monitor.warn(f"{len(refused):,} of {len(items):,} scores are refusals. The first: {refused[0]}.")
    if config.out:
        with write_atomically(config.out, overwrite=config.overwrite) as file:
            write_json_lines(file, (item.to_json() for item in items))
        monitor.log(f"Saved {len(items):,} scores in {config.out}.")
    if config.raid:
        _write_submission(config.raid, {item.id: item.score for item in items}, config, monitor)
    checkpoints.discard(engine.checkpoints)
    return items


def _for_raid(folder: Path, config: ScoreConfig, monitor: Monitor) -> ScoreConfig:
    """Check a submission before hours of scoring. One missing id keeps it off the main leaderboard."""
    if not re.fullmatch(r"[\w.-]+", name := folder.resolve().name):
        allowed = re.sub(r"[^\w.-]+", "-", name)
        raise InputError(f"RAID takes only letters, digits, dots, _ and - in a name: use {allowed} for {name!r}.")
    if "min_words" not in config.model_fields_set:
        config = config.model_copy(update={"min_words": 0})
    if config.min_words or config.limit:
        monitor.warn("--min-words and --limit leave texts out of the submission, and the leaderboard wants every id.")
    return config


def _write_submission(folder: Path, scores: Mapping[str, float | None], config: ScoreConfig, monitor: Monitor) -> None:
    """RAID's threshold search expects a unit scale, so each score becomes its rank, which keeps order and ties."""
    from scipy.stats import rankdata

    name = folder.resolve().name
    known = {id: score for id, score in scores.items() if score is not None}
    if not known:
        raise InputError(f"{name} gave no score to submit. If its values are features, train it first.")
    if lacking := len(scores) - len(known):
        monitor.warn(f"{lacking:,} refused texts are missing from the submission, and the leaderboard wants every id.")
    ranks = (rankdata(list(known.values())) - 0.5) / len(known)
    predictions = [{"id": id, "score": rank} for id, rank in zip(known, ranks.tolist(), strict=True)]
    metadata = {"date_released": date.today().isoformat(), "detector_name": name, "contact_info": config.contact}
    for file, content, indent in zip(FILES, (predictions, metadata), (None, 2), strict=True):
        with write_atomically(folder / file, overwrite=config.overwrite or content is metadata) as stream:
            json.dump(content, stream, indent=indent)
    monitor.log(f"Saved a RAID submission of {len(known):,} scores in {folder}.")
