"""Which records are fitted on and which are tested, with no text on both sides."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import SPLITS
from mgt_core.data import splits
from mgt_core.data.dataset import Dataset
from mgt_core.workflows.config import Fits


@dataclass(frozen=True)
class Parts:
    """Labelled records. Only `test` may hold attacked ones: thresholds are always fitted on clean text."""

    train: list[Record]
    validation: list[Record]
    test: list[Record]

    @property
    def fitting(self) -> list[Record]:
        return [*self.train, *self.validation]


def partition(dataset: Dataset, config: Fits, monitor: Monitor, unsplit: str | None) -> Parts:
    """Follow the data's stored split, or make one.

    `unsplit` is the part that takes every record of data without a stored split, unless the user gave ratios.
    The split none ignores a stored split too.
    """
    records = [record for record in dataset if record.label is not None]
    if not records:
        raise InputError(f"{dataset.name} has no labels: add a label column, with 0 for human and 1 for machine.")
    if unlabelled := len(dataset) - len(records):
        monitor.warn(f"{unlabelled:,} texts of {dataset.name} have no label and were left out.")
    ratios = None if config.split == splits.NO_SPLIT else config.split
    if ratios is not None:
        splits.parse_ratios(ratios)
    if config.split != splits.NO_SPLIT and splits.has_stored_split(records, dataset.name):
        if ratios:
            monitor.warn(f"{dataset.name} stores its own split, which was used instead of {ratios}.")
    elif unsplit and not ratios:
        records = [replace(record, split=unsplit) for record in records]
    else:
        records = splits.assign_splits(records, ratios or splits.DEFAULT_SPLIT, config.seed)
        wanted = zip(SPLITS, splits.parse_ratios(ratios or splits.DEFAULT_SPLIT), strict=True)
        if empty := [name for name, share in wanted if share and all(r.split != name for r in records)]:
            monitor.warn(f"{dataset.name} has too few unrelated texts to fill its {' and '.join(empty)} split.")

    records = splits.sample(records, config.limit, config.seed)
    usable = [record for record in records if record.attack is None or record.split == "test"]
    if left_out := len(records) - len(usable):
        monitor.log(f"{left_out:,} attacked texts outside the test split are not used: fitting needs clean text.")
    return Parts(*([record for record in usable if record.split == name] for name in SPLITS))


def keep_apart(parts: Parts, monitor: Monitor) -> Parts:
    """Drop every fitting text that is a copy or the base of a test text, with all that goes with it."""
    bases = {record.base_id for record in parts.test} - {record.id for record in parts.test}
    related = _related(parts.fitting, marks_of(parts.test), bases)
    if related:
        monitor.warn(f"{len(related):,} training texts repeat test texts or go with one that does; not fitted on.")
    train, validation = ([r for r in part if r.id not in related] for part in (parts.train, parts.validation))
    return Parts(train, validation, parts.test)


def marks_of(records: Sequence[Record]) -> frozenset[str]:
    """What these texts are known by, even when they come again cut at another length."""
    return frozenset(mark for own in splits.marks(records) for mark in own)


def unseen(records: Sequence[Record], seen: frozenset[str]) -> list[Record]:
    """The records of the families in which no text has one of these marks."""
    related = _related(records, seen, ()) if seen else set()
    return [record for record in records if record.id not in related]


def _related(records: Sequence[Record], marks: frozenset[str], ids: Container[str | None]) -> set[str]:
    own = zip(records, splits.marks(records), strict=True)
    hits = [record.id for record, found in own if record.id in ids or not marks.isdisjoint(found)]
    family = splits.families(records) if hits else {}
    names = {family[id] for id in hits}
    return {id for id, name in family.items() if name in names}
