"""Score: every detector's number for every record, labelled or not, with nothing fitted."""

from dataclasses import asdict, dataclass
from typing import Any

from mgt_core.contracts import Monitor
from mgt_core.contracts.honest import Raw
from mgt_core.data.sources import Data
from mgt_core.data.splits import sample
from mgt_core.store.files import write_atomically, write_json_lines
from mgt_core.workflows.candidates import measure, open_candidates, warn_of_unfitted
from mgt_core.workflows.config import ScoreConfig
from mgt_core.workflows.setup import check_output, make_engine, read, start

SCORES_FORMAT = "mgt-scores/1"


@dataclass(frozen=True)
class RecordScore:
    """`score` is higher for machine-like text; it is None for a refusal, or a vector with nothing fitted."""

    id: str
    detector: str
    score: float | None
    raw: Raw | None
    refused: str | None
    share_read: float | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"format": SCORES_FORMAT}


def score(data: Data, *, monitor: Monitor | None = None, **options: Any) -> list[RecordScore]:
    """One item for each record and detector, in that order. The keywords are `ScoreConfig`'s fields."""
    config = ScoreConfig.create("score", **options)
    monitor = start(config, monitor)
    if config.out:
        check_output(config.out, data)
    engine = make_engine(config, monitor)
    candidates = open_candidates(config.detectors, engine)
    warn_of_unfitted(candidates, monitor)
    records = sample(read(data, config, monitor).records, config.limit, config.seed)
    measured = measure(candidates, (record.text for record in records), engine, config.min_words, "Scoring")

    items = []
    for record in records:
        for candidate, scores in zip(candidates, measured, strict=True):
            found = scores[record.text].score
            value, share = candidate.judge(found).score, None if found.refused else found.share_read
            items.append(RecordScore(record.id, candidate.label, value, found.raw, found.refused, share))
    if refused := [item.refused for item in items if item.refused]:
        monitor.warn(f"{len(refused):,} of {len(items):,} scores are refusals. The first: {refused[0]}.")
    if config.out:
        with write_atomically(config.out) as file:
            write_json_lines(file, (item.to_json() for item in items))
        monitor.log(f"Saved {len(items):,} scores in {config.out}.")
    return items
