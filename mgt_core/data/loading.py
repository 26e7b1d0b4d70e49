"""From whatever the user names as data to a data set: one pass over all inputs, then the cleaning that they ask for."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.contracts.records import free_id
from mgt_core.data import splits
from mgt_core.data.authorship import is_derived
from mgt_core.data.dataset import Dataset, Skipped, machine_spans, with_text
from mgt_core.data.drafts import Draft, TableReader, group_of
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.tables import RawTable
from mgt_core.data.labels import LabelColumn, label_token, says_more
from mgt_core.data.names import NameLabel, class_named, normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import Data, TableFinder, inputs, name_of
from mgt_core.data.spilling import Spool
from mgt_core.store.files import VISITOR_LIMITS, home
from mgt_core.text.offsets import with_offsets
from mgt_core.text.segment import collapse_whitespace, fingerprint, sentence_cuts

_MOST_WRITER_GROUPS = 50
_LEAST_TEXTS, _TEXTS_PER_GROUP = 20, 2
_LEAST_HUMAN_TEXTS = 5
_WARNINGS_SHOWN = 20
_FEW_GROUPS = 9
_CHECK_EVERY = 10_000
_LARGE_FAMILY = 50
_Cleaned = tuple[list[Record], str]
"""The records after a remedy, and a note on what it did."""


class Reading:
    """Reads all inputs once. Iterating then gives their records, as often as wanted."""

    def __init__(self, data: Data, options: ReadOptions, monitor: Monitor, drafts: Spool | None = None) -> None:
        self.name = " + ".join(dict.fromkeys(map(name_of, inputs(data))))[:200]
        self.skipped: list[Skipped] = []
        self.warnings: list[str] = []
        self._options, self._monitor, self._warn = options, monitor, self.warnings.append
        self._drafts: Spool | list[Draft] = [] if drafts is None else drafts
        self._readers: list[TableReader] = []
        self._id_counts = Counter[str]()
        self._human_ids: set[str] = set()
        """The ids that a column called human_id points to."""
        self._families: set[str] = set()
        """Enough of them to tell whether they are only a few."""
        self._group_counts = Counter[tuple[str, int, int | str | None, bool]]()
        """The clean texts of a group column, by value, table, label and whether they name a model."""
        self._total = 0
        self._attacked, self._visitor_limits = False, VISITOR_LIMITS.get()
        for table in TableFinder(options, self._warn).tables(data):
            self._read(table)
        self._meanings = [reader.meanings() for reader in self._readers]
        self._group_sizes = Counter[str]()
        for (value, *_), count in self._group_counts.items():
            self._group_sizes[value] += count
        self._has_writer_groups = self._are_writer_groups()
        shapes = ("semeval-b" if r.labels and r.labels.is_semeval_b else r.shape.name for r in self._readers)
        self.shape = " and ".join(dict.fromkeys(shapes))
        self._report()

    def _read(self, table: RawTable) -> None:
        before = self._total
        try:
            self._readers.append(reader := TableReader(table, len(self._readers), self._options))
            for item in reader:
                if isinstance(item, Skipped):
                    self.skipped.append(item)
                else:
                    self._keep(item)
            if reader.shape.warning:
                self._warn(reader.shape.warning)
        except UnreadableFile as error:
            if not table.optional:
                raise
            reason = str(error).removeprefix(table.file).lstrip(",: ").removesuffix(".")
            self.skipped.append(Skipped(table.file, "the rest" if self._total > before else "all of it", reason))

    def _keep(self, draft: Draft) -> None:
        record = draft.record
        self._drafts.append(draft)
        self._total += 1
        if self._visitor_limits:
            self._visitor_limits.check(self._total, len(record.text))
        if draft.group_column and record.attack is None:
            self._group_counts[draft.group_column, draft.table, draft.label, record.model is not None] += 1
        if record.group and len(self._families) <= _FEW_GROUPS:
            self._families.add(record.group)
        self._attacked |= record.attack is not None
        if draft.given_id is not None:
            self._id_counts[draft.given_id] += 1
        if "human_id" in record.meta and record.group:
            self._human_ids.add(record.group)
        if self._total % _CHECK_EVERY == 0:
            self._monitor.check()
            self._monitor.progress("Reading", self._total, 0)

    def _label(self, table: int, unread: int | str | None) -> int | None:
        label = self._meanings[table][unread] if isinstance(unread, str) else unread
        return self._options.assumed if label is None else label

    def _are_writer_groups(self) -> bool:
        """Whether a column called group names groups of writers, which are few and large, rather than families."""
        humans, count = Counter[str](), len(self._group_sizes)
        for (value, table, unread, has_model), texts in self._group_counts.items():
            if (label := self._label(table, unread)) == HUMAN or (label is None and not has_model):
                humans[value] += texts
        if not humans or count > _MOST_WRITER_GROUPS:
            return False
        # One asks for the rates of groups of writers, and not for those of families.
        is_compared = "group" in map(normal, self._options.compared_columns)
        is_large = self._group_sizes.total() >= count * max(_LEAST_TEXTS, _TEXTS_PER_GROUP * count)
        # A prompt's many generations are a large group too, but hardly any of them is human.
        return (is_compared or is_large) and humans.total() >= _LEAST_HUMAN_TEXTS * len(humans)

    def _report(self) -> None:
        if (more := len(self.warnings) - _WARNINGS_SHOWN) > 0:
            self.warnings[_WARNINGS_SHOWN:] = [f"There are {more:,} more warnings about single files."]
        if not self._total:
            raise InputError(f"{self.name} holds no usable text. {self.skipped[0] if self.skipped else 'Add some'}.")
        if self.skipped:
            total = self._total + len(self.skipped)
            self._warn(f"{len(self.skipped):,} of {total:,} items were skipped. The first: {self.skipped[0]}.")
        self._check_human_labels()
        self._report_groups()
        self._report_name_labels()

    def _report_groups(self) -> None:
        sizes = self._group_sizes
        if self._has_writer_groups:
            self._warn(
                f"The column group of {self.name} has only {len(sizes)} values for {sizes.total():,} texts, so it is "
                "read as groups of writers, and does not keep texts in one split. If the texts of a group are "
                "related, as one person's are, rename it to family_id."
            )
            return
        count, largest = len(sizes or self._families), max(sizes.values(), default=0)
        if largest >= _LARGE_FAMILY or (0 < count <= _FEW_GROUPS and self._total >= 10 * (count + 1)):
            extent = f"only {count} groups" if count <= _FEW_GROUPS else f"a group of {largest:,} texts"
            self._warn(
                f"{self.name} has {extent}, and the texts of a group count as related: they stay in one split. "
                "If its group column means something else, rename it."
            )
        elif sizes:
            self._monitor.log("Texts with the same group count as related: they stay in one split.")

    def _report_name_labels(self) -> None:
        name_labels, labels = Counter[NameLabel](), Counter[int | None]()
        for reader in self._readers:
            name_labels.update(reader.name_labels)
        for name_label, count in name_labels.items():
            labels[name_label.label] += count
        assumed = self._options.assumed
        if assumed is not None and labels[1 - assumed] == self._total:
            name = next(iter(name_labels)).by
            raise InputError(
                f"--assume says {self._options.assume}, but the name {name!r} says the opposite of "
                f"all texts of {self.name}. Rename it, or leave --assume out."
            )
        if labels[HUMAN] or labels[MACHINE]:
            self._monitor.log(
                f"The names of their folders or files label {labels[HUMAN]:,} texts as human and "
                f"{labels[MACHINE]:,} as machine."
            )
        if doubtful := {each.passed_over: count for each, count in name_labels.items() if each.passed_over}:
            outcome = "are human, as --assume says" if assumed == HUMAN else "have no label"
            self._warn(
                f"{sum(doubtful.values()):,} texts under {', '.join(list(doubtful)[:8])} {outcome}, because such a "
                "name could also be a person or a subject. If machines wrote them, move them into a folder "
                "called machine."
            )

    def _check_human_labels(self) -> None:
        """A misspelt human label would turn every text into a machine text."""
        foreign = [reader for reader in self._readers if not reader.shape.is_ours]
        seen = {label for reader in foreign if reader.labels for label in reader.labels.counts}
        absent = [label for label in self._options.human_label if label_token(label) not in seen]
        machines_only = len(seen) == 1 and {*seen, *map(label_token, absent)} <= {"0", "1"}
        named = set(map(label_token, self._options.human_label))
        if named and len(others := sorted(label for label in seen - named if class_named(label) is None)) > 1:
            self._warn(f"These labels were all read as machine: {', '.join(others[:20])}.")
        if absent and foreign and not machines_only:
            raise InputError(
                f"No text of {self.name} has the label {absent[0]!r} (found: {', '.join(sorted(seen)[:8]) or 'none'})."
                " Correct --human-label, or name the column with --label-column."
            )

    def __iter__(self) -> Iterator[Record]:
        """Each source id that is unique is kept. Records that share one are related, so it becomes their group."""
        bases, with_classes = self._renamed_bases(), self._columns_with_author_classes()
        group_of_pair, joined = self._joined_groups()
        for draft, id in self._with_ids():
            record, given, label = draft.record, draft.given_id, self._label(draft.table, draft.label)
            base, meta, model, author_class = record.base_id, record.meta, record.model, record.author_class
            if draft.label_of_spans not in (None, label):
                said, shown = ("human", "a part") if label == HUMAN else ("machine", "no part")
                raise InputError(
                    f"{self.name}: the record {id[:200]!r} is labelled {said}, but its spans give {shown} of it to a "
                    "machine. Correct one of them."
                )
            group = self._pair(draft)
            if given is not None and given != id:
                meta, base = {**meta, "source_id": given}, base or (given if record.attack else None)
                group = group or group_of(given, record.split)
            if base is not None and self._id_counts[base] > 1:
                base = bases.get((draft.table, base, draft.label)) or bases.get((-1, base, draft.label))
            if self._has_writer_groups:
                meta = {**meta, "group": draft.group_column} if draft.group_column else meta
            elif column := draft.group_column or group_of_pair.get(group or ""):
                group = joined.get(column, column)
            if draft.original_label and (labels := with_classes.get(draft.table)):
                author_class = author_class or draft.original_label
                if label == MACHINE:
                    model = model or labels.generator(draft.original_label)
            yield replace(
                record, id=id, label=label, model=model, base_id=base, group=group, meta=meta, author_class=author_class
            )

    def _pair(self, draft: Draft) -> str | None:
        """What ties a text to its partners, apart from a shared id or a column called group."""
        return draft.record.group or (draft.given_id if draft.given_id in self._human_ids else None)

    def _joined_groups(self) -> tuple[dict[str, str], dict[str, str]]:
        """A record has one field for its family. So where a group column would part a pair, their groups become one.

        It gives a group for each such pair, and the common name of each such group.
        """
        if not (self._group_counts and self._families) or self._has_writer_groups:
            return {}, {}
        from scipy.cluster.hierarchy import DisjointSet  # takes half a second to import

        counts = Counter((pair, draft.group_column) for draft in self._drafts if (pair := self._pair(draft)))
        # Pairs that are whole inside groups may just be numbered anew in each.
        parted = {pair for (pair, group), count in counts.items() if count == 1 or group is None}
        links = sorted((group, pair) for pair, group in counts if group and pair in parted)
        group_of_pair, joined = dict[str, str](), DisjointSet(group for group, _ in links)
        for group, pair in links:
            joined.merge(group_of_pair.setdefault(pair, group), group)
        return group_of_pair, {group: groups[0] for groups in map(sorted, joined.subsets()) for group in groups}

    def _columns_with_author_classes(self) -> dict[int, LabelColumn]:
        """By table, the label columns that give author classes: all, if any label says more than human or machine.

        Our own records stay as they were saved, whatever is read beside them.
        """
        tables = {number: reader.labels for number, reader in enumerate(self._readers) if reader.labels}
        telling = {number for number, labels in tables.items() if any(map(says_more, labels.counts))}
        return {
            number: labels
            for number, labels in tables.items()
            if number in telling or (telling and not self._readers[number].shape.is_ours)
        }

    def _with_ids(self) -> Iterable[tuple[Draft, str]]:
        taken = {id for id, uses in self._id_counts.items() if uses == 1}
        for draft in self._drafts:
            given = draft.given_id
            yield draft, given if given and self._id_counts[given] == 1 else free_id(draft.record.id, taken)

    def _renamed_bases(self) -> dict[tuple[int, str, int | str | None], str]:
        """The new id of each clean text whose source id repeats: in its own table, and (-1) in any."""
        bases: dict[tuple[int, str, int | str | None], str] = {}
        if self._attacked and self._id_counts.total() > len(self._id_counts):
            for draft, id in self._with_ids():
                if draft.given_id is not None and draft.given_id != id and draft.record.attack is None:
                    for table in (draft.table, -1):
                        bases.setdefault((table, draft.given_id, draft.label), id)
        return bases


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
            return with_text(record, *with_offsets(collapse_whitespace, record.text))
        return replace(record, text=collapse_whitespace(record.text))

    result = list(map(normalised, records))
    changed = sum(old.text != new.text for old, new in zip(records, result, strict=True))
    return result, f"Whitespace was normalised in {changed:,} of {len(records):,} texts."


def _drop_duplicates(records: Sequence[Record]) -> _Cleaned:
    clean = [record for record in records if record.attack is None]
    prints = {record.id: fingerprint(record.text) for record in clean}
    labels = defaultdict(set)
    for record in (record for record in clean if not is_derived(record)):
        labels[prints[record.id]].add(record.label)
    cluster = splits.near_copies(clean)
    family = splits.families(records, cluster)
    tested = {family[record.id] for record in records if record.split == "test"}

    kept: dict[tuple[int, int | None] | str, str] = {}
    for record in sorted(clean, key=lambda r: (prints[r.id], r.id)):
        leaks = record.split in ("train", "validation") and family[record.id] in tested
        if not leaks and not labels[prints[record.id]] >= {HUMAN, MACHINE}:
            # To drop the edits that changed least would overstate how often an edited text is flagged.
            kept.setdefault(record.id if is_derived(record) else (cluster[record.id], record.label), record.id)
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
