"""Score: every detector's number for every record, labelled or not, with nothing fitted."""

from dataclasses import dataclass
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.honest import Raw
from mgt_core.data.sources import Data
from mgt_core.data.splits import sample
from mgt_core.report.notebook import Items
from mgt_core.store import checkpoints
from mgt_core.store.files import write_atomically, write_json_lines
from mgt_core.workflows.candidates import warn_of_unfitted
from mgt_core.workflows.config import ScoreConfig
from mgt_core.workflows.failures import Failures
from mgt_core.workflows.importing import check_imports, with_imports
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.opening import check_spared, needs_training, open_candidates
from mgt_core.workflows.setup import check_apart, check_output, make_engine, read, start
from mgt_core.workflows.submission import FILES, write_submission

SCORES_FORMAT = "mgt-scores/1"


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
    candidates = open_candidates(config.detectors, engine, needs_training, failures)
    check_spared(config.out, candidates)
    check_spared(config.raid, candidates, FILES)
    warn_of_unfitted(candidates, monitor)
    if config.raid and len(candidates) + len(failures.reasons) > 1:
        raise InputError("A RAID submission holds one detector: give -d once.")
    dataset = read(data, config, monitor)
    check_imports(candidates, [dataset], config, monitor)
    candidates, records = with_imports(candidates, dataset, monitor), sample(dataset.records, config.limit, config.seed)
    measured = failures.spare(candidates, lambda some: measure(some, records, engine, config.min_words, "Scoring"))

    items = Items[RecordScore]()
    items.failures = failures.reasons
    for record in records:
        for candidate, scores in measured:
            found = scores[record.id].score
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
