"""From whatever the user names as data to a data set, with the cleaning that they ask for."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.data import splits
from mgt_core.data.dataset import Dataset, machine_spans, with_text
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.tables import RawTable
from mgt_core.data.options import ReadOptions
from mgt_core.data.reading import Reading
from mgt_core.data.sources import Data, TableFinder, name_of
from mgt_core.data.spilling import Spool
from mgt_core.store.files import home
from mgt_core.text.segment import collapse_whitespace, collapse_whitespace_with_offsets, fingerprint, sentence_cuts

_Cleaned = tuple[list[Record], str]
"""The records after a remedy, and a note on what it did."""


def load_data(data: Data, *, monitor: Monitor | None = None, **options: Any) -> Dataset:
    """Read files, folders, `hf:owner/name`, `"example"`, a table or records; a list of them is one data set.

    The keywords are `ReadOptions`' fields. Rows that cannot be read are listed in the result's `skipped`.
    docs/data.md describes the formats.
    """
    return load(data, ReadOptions.create("load_data", **options), monitor or Monitor())


def load(data: Data, options: ReadOptions, monitor: Monitor) -> Dataset:
    """`load_data`, for options that have been checked already."""
    if not isinstance(data, Dataset) or options.assume or options.ignore_split:
        reading = Reading(data, options, monitor, spool := Spool(home()))
        data = Dataset(reading.name, spool.keep(reading), reading.shape, reading.skipped, reading.warnings)
    return clean(data, options)


def first_table(data: Data, options: ReadOptions, rows: int) -> RawTable:
    """The first table that can be opened, cut to this many rows."""
    for table in TableFinder(options, lambda warning: None).tables(data):
        try:
            return replace(table, rows=list(itertools.islice(table.rows, rows)), optional=False)
        except UnreadableFile:
            if not table.optional:
                raise
    raise InputError(f"{name_of(data)} holds no file that can be read: check its files.")


def clean(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Apply the remedies that the options ask for. Each adds a warning that says what it did."""
    for wanted, remedy in (
        (options.normalise_whitespace, _normalise_whitespace),
        (options.drop_duplicates, _drop_duplicates),
        (options.match_lengths, _match_lengths),
    ):
        if wanted:
            records, note = remedy(dataset.records)
            if not records:
                raise InputError(f"No text of {dataset.name} is left. {note} Leave that option out.")
            dataset = replace(dataset, records=records, warnings=[*dataset.warnings, note])
    return replace(dataset, whitespace_normalised=True) if options.normalise_whitespace else dataset


def _normalise_whitespace(records: Sequence[Record]) -> _Cleaned:
    def normalised(record: Record) -> Record:
        if record.spans:
            return with_text(record, *collapse_whitespace_with_offsets(record.text))
        return replace(record, text=collapse_whitespace(record.text))

    result = list(map(normalised, records))
    changed = sum(old.text != new.text for old, new in zip(records, result, strict=True))
    return result, f"Whitespace was normalised in {changed:,} of {len(records):,} texts."


def _drop_duplicates(records: Sequence[Record]) -> _Cleaned:
    clean = [record for record in records if record.attack is None]
    prints = {record.id: fingerprint(record.text) for record in clean}
    labels = defaultdict(set)
    for record in clean:
        labels[prints[record.id]].add(record.label)
    cluster = splits.near_copies(clean)
    family = splits.families(records, cluster)
    tested = {family[record.id] for record in records if record.split == "test"}

    kept: dict[tuple[int, int | None], str] = {}
    for record in sorted(clean, key=lambda r: (prints[r.id], r.id)):
        leaks = record.split in ("train", "validation") and family[record.id] in tested
        if not leaks and not labels[prints[record.id]] >= {HUMAN, MACHINE}:
            kept.setdefault((cluster[record.id], record.label), record.id)
    dropped = prints.keys() - set(kept.values())
    fitting = {record.id for record in clean if record.split in ("train", "validation")}
    if fitting and fitting <= dropped:
        raise InputError("Every training text is tied to a test text: correct the groups, or remove the stored split.")
    # A dropped text may have been what tied its partners together.
    touched = {family[id] for id in dropped}
    result = [
        replace(record, group=family[record.id]) if family[record.id] in touched else record
        for record in records
        if record.id not in dropped and record.base_id not in dropped
    ]
    return result, (
        f"{len(records) - len(result):,} of {len(records):,} texts were dropped as copies, for having both labels, "
        "or for tying the training split to the test split."
    )


def _match_lengths(records: Sequence[Record]) -> _Cleaned:
    """Within each split, cut a text to the length that stands at its own quantile in the other class."""
    if any(record.attack for record in records):
        raise InputError("The data holds attacked texts: match the lengths of the clean data, and then attack it.")
    cuts = {record.id: _possible_cuts(record) for record in records if record.label is not None}
    for name, wanted in (("human", HUMAN), ("machine", MACHINE)):
        can_cut = [bool(cuts[record.id]) for record in records if record.label == wanted]
        if 2 * sum(can_cut) < len(can_cut):
            raise InputError(f"Most {name} texts have no sentence end to cut at, so lengths cannot be matched.")
    ranked = defaultdict(list)
    for record in splits.ordered((r for r in records if cuts.get(r.id)), lambda r: cuts[r.id][-1][0]):
        ranked[record.split, record.label].append(record.id)
    ends = {}
    for (split, label), ids in ranked.items():
        other = ranked.get((split, HUMAN if label == MACHINE else MACHINE))
        if not other:
            where = f"its {split} split" if split else "it"
            raise InputError(f"Lengths can be matched only between two classes, and {where} has one: leave that out.")
        for rank, id in enumerate(ids):
            target = cuts[other[(2 * rank + 1) * len(other) // (2 * len(ids))]][-1][0]
            ends[id] = min((abs(words - target), end) for words, end in cuts[id])[1]
    result = [_cut(r, ends.get(r.id)) for r in records if r.id in ends or r.label is None]
    shortened = sum(ends[r.id] < len(r.text.rstrip()) for r in records if r.id in ends)
    lost = Counter(record.label for record in records if record.id not in ends)
    return result, (
        f"To match lengths, {shortened:,} texts were cut at a sentence end. {lost[HUMAN]:,} human and "
        f"{lost[MACHINE]:,} machine texts have none, and were left out."
    )


def _possible_cuts(record: Record) -> list[tuple[int, int]]:
    """A text that is only partly a machine's must keep some of that part, or its label would turn false."""
    first = min((span.start for span in machine_spans(record.spans)), default=0)
    return [(words, end) for words, end in sentence_cuts(record.text) if end > first]


def _cut(record: Record, end: int | None) -> Record:
    cut = with_text(record, record.text[:end])
    # Without spans, nothing tells the share of what is left of a mixed text.
    share_holds = record.spans or record.machine_share in (0, 1) or cut.text.rstrip() == record.text.rstrip()
    return cut if share_holds else replace(cut, machine_share=None)
