"""Joining imported scores to a data set, so that no text gets the score of another."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.hashing import text_digest
from mgt_core.contracts.plugins import RecordDetector
from mgt_core.data.dataset import Dataset
from mgt_core.data.options import ReadOptions
from mgt_core.models.scoring import Scored
from mgt_core.workflows.candidates import Candidate


def with_imports(candidates: Sequence[Candidate], dataset: Dataset, monitor: Monitor) -> list[Candidate]:
    """The candidates, of which those that import scores now hold the ones of this data set."""
    joined = []
    for candidate in candidates:
        if isinstance(candidate.method, RecordDetector):
            scores = zip(dataset.records, candidate.method.look_up(dataset.records, monitor), strict=True)
            candidate = replace(candidate, imported={record.id: Scored(score) for record, score in scores})
        joined.append(candidate)
    return joined


def check_imports(
    candidates: Sequence[Candidate], datasets: Sequence[Dataset], options: ReadOptions, monitor: Monitor
) -> None:
    for candidate in candidates:
        if not isinstance(candidate.method, RecordDetector):
            continue
        if options.match_lengths or options.normalise_whitespace:
            monitor.warn(f"The scores of {candidate.label} are those of the texts as they were before cleaning.")
        if candidate.bound_to and (others := [d.name for d in datasets if d.info().sha256 not in candidate.bound_to]):
            raise InputError(
                f"The table of {candidate.label} holds the scores of other texts than those of {others[0]}, whatever "
                f"their ids. Give theirs, as in {candidate.label}:file=TABLE."
            )
        if candidate.method.file and datasets[1:]:
            texts = {(record.id, text_digest(record.text)) for dataset in datasets for record in dataset}
            if shared := sorted(id for id, count in Counter(id for id, _ in texts).items() if count > 1):
                raise InputError(
                    f"The id {shared[0]} names different texts in the data sets, so {candidate.label} cannot tell "
                    "whose score it holds. Make the ids unique, or put the scores into a column of each data set."
                )
