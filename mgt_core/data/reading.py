"""One pass over all inputs, after which labels and ids can be settled and the records given out."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Span
from mgt_core.contracts.records import free_id
from mgt_core.data.dataset import Skipped
from mgt_core.data.drafts import Draft, TableReader, group_of
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.tables import RawTable
from mgt_core.data.labels import LabelColumn, label_token, says_more
from mgt_core.data.names import NameLabel, class_named, normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import Data, TableFinder, inputs, name_of
from mgt_core.data.spilling import Spool
from mgt_core.store.files import VISITOR_LIMITS

_MOST_WRITER_GROUPS = 50
_LEAST_TEXTS, _TEXTS_PER_GROUP = 20, 2
_LEAST_HUMAN_TEXTS = 5
_WARNINGS_SHOWN = 20
_FEW_GROUPS = 9
_CHECK_EVERY = 10_000
_LARGE_FAMILY = 50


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
        self._groups: set[str] = set()
        self._group_counts = Counter[tuple[str, int, int | str | None, bool]]()
        """The clean texts of a group column, by value, table, label and whether they name a model."""
        self._has_families = False
        self._total = 0
        self._attacked, self._visitor_limits = False, VISITOR_LIMITS.get()
        for table in TableFinder(options, self._warn).tables(data):
            self._read(table)
        self._meanings = [reader.meanings() for reader in self._readers]
        self._group_column = _GroupColumn("group" in map(normal, options.compared_columns))
        for (value, number, unread, has_model), count in self._group_counts.items():
            label = self._label(number, unread)
            self._group_column.note(value, count, label == HUMAN or (label is None and not has_model))
        self.shape = " and ".join(dict.fromkeys(map(self._shape_name, self._readers)))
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
            reader.close()
        except UnreadableFile as error:
            if not table.optional:
                raise
            reason = str(error).removeprefix(table.file).lstrip(",: ").removesuffix(".")
            self.skipped.append(Skipped(table.file, "the rest" if self._total > before else "all of it", reason))

    def _keep(self, draft: Draft) -> None:
        self._drafts.append(draft)
        self._total += 1
        if self._visitor_limits:
            self._visitor_limits.check(self._total, len(draft.text))
        if draft.group_column and draft.attack is None:
            self._group_counts[draft.group_column, draft.table, draft.label, draft.model is not None] += 1
        self._has_families |= draft.group is not None
        if draft.group and len(self._groups) <= _FEW_GROUPS:
            self._groups.add(draft.group)
        self._attacked |= draft.attack is not None
        if draft.given is not None:
            self._id_counts[draft.given] += 1
        if "human_id" in draft.meta and draft.group:
            self._human_ids.add(draft.group)
        if self._total % _CHECK_EVERY == 0:
            self._monitor.check()
            self._monitor.progress("Reading", self._total, 0)

    def _label(self, table: int, unread: int | str | None) -> int | None:
        label = self._meanings[table][unread] if isinstance(unread, str) else unread
        return self._options.assumed if label is None else label

    @staticmethod
    def _shape_name(reader: TableReader) -> str:
        return "semeval-b" if reader.labels and reader.labels.is_semeval_b else reader.shape.name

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
        sizes = self._group_column.sizes
        if self._group_column.holds_writer_groups:
            self._warn(
                f"The column group of {self.name} has only {len(sizes)} values for {sizes.total():,} texts, so it is "
                "read as groups of writers, and does not keep texts in one split. If the texts of a group are "
                "related, as one person's are, rename it to family_id."
            )
            return
        count, largest = len(sizes or self._groups), max(sizes.values(), default=0)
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
        if doubtful := {
            name_label.passed_over: count for name_label, count in name_labels.items() if name_label.passed_over
        }:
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
        others = sorted(seen - {label_token(label) for label in self._options.human_label})
        if self._options.human_label and len(others := [label for label in others if class_named(label) is None]) > 1:
            self._warn(f"These labels were all read as machine: {', '.join(others[:20])}.")
        if absent and foreign and not machines_only:
            raise InputError(
                f"No text of {self.name} has the label {absent[0]!r} (found: {', '.join(sorted(seen)[:8]) or 'none'})."
                " Correct --human-label, or name the column with --label-column."
            )

    def __iter__(self) -> Iterator[Record]:
        """Each source id that is unique is kept. Records that share one are related, so it becomes their group."""
        bases, joiner = self._renamed_bases(), self._joiner()
        are_writers, with_classes = self._group_column.holds_writer_groups, self._columns_with_author_classes()
        for draft, id in self._with_ids():
            label = self._label(draft.table, draft.label)
            given, base, meta, group = draft.given, draft.base_id, draft.meta, self._family(draft, id)
            model, author_class = draft.model, draft.author_class
            if given is not None and given != id:
                meta, base = meta | {"source_id": given}, base or (given if draft.attack else None)
            if base is not None and self._id_counts[base] > 1:
                base = bases.get((draft.table, base, draft.label)) or bases.get((-1, base, draft.label))
            if not are_writers:
                group = joiner.family(draft.group_column, group)
            elif draft.group_column:
                meta = meta | {"group": draft.group_column}
            if draft.original_label and (labels := with_classes.get(draft.table)):
                author_class = author_class or draft.original_label
                if label == MACHINE:
                    model = model or labels.generator(draft.original_label)
            origin = draft.source, draft.lang, model, draft.attack, base, group, draft.split
            spans = tuple(Span(*span) for span in draft.spans)
            yield Record(id, draft.text, label, *origin, meta, author_class, draft.machine_share, spans)

    def _family(self, draft: Draft, id: str) -> str | None:
        """What ties a text to others, apart from a column called group."""
        if draft.group or draft.given is None:
            return draft.group
        if draft.given in self._human_ids:
            return draft.given
        return group_of(draft.given, draft.split) if draft.given != id else None

    def _joiner(self) -> "_GroupJoiner":
        joiner = _GroupJoiner()
        if self._group_counts and self._has_families and not self._group_column.holds_writer_groups:
            ties = (
                (d.group or (d.given if d.given in self._human_ids else None), d.group_column) for d in self._drafts
            )
            joiner.learn((tie, group) for tie, group in ties if tie)
        return joiner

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
            yield draft, draft.given if draft.given and self._id_counts[draft.given] == 1 else free_id(draft.id, taken)

    def _renamed_bases(self) -> dict[tuple[int, str, int | str | None], str]:
        """The new id of each clean text whose source id repeats: in its own table, and (-1) in any."""
        bases: dict[tuple[int, str, int | str | None], str] = {}
        if self._attacked and self._id_counts.total() > len(self._id_counts):
            for draft, id in self._with_ids():
                if draft.given is not None and draft.given != id and draft.attack is None:
                    for table in (draft.table, -1):
                        bases.setdefault((table, draft.given, draft.label), id)
        return bases


class _GroupColumn:
    """Counts the clean texts under each value. Families are many and small, and groups of writers few and large."""

    def __init__(self, is_compared: bool) -> None:
        """`is_compared` says that the user asked for each group's rates, as one does for groups of writers."""
        self._is_compared = is_compared
        self.sizes = Counter[str]()
        self._humans = Counter[str]()

    def note(self, value: str, count: int, could_be_human: bool) -> None:
        """Add texts that have this value."""
        self.sizes[value] += count
        if could_be_human:
            self._humans[value] += count

    @property
    def holds_writer_groups(self) -> bool:
        """A prompt's many generations are a large group too, but hardly any of them is human."""
        count = len(self.sizes)
        if not self._humans or count > _MOST_WRITER_GROUPS:
            return False
        large = self._is_compared or self.sizes.total() >= count * max(_LEAST_TEXTS, _TEXTS_PER_GROUP * count)
        return large and self._humans.total() >= _LEAST_HUMAN_TEXTS * len(self._humans)


class _GroupJoiner:
    """A record has one field for its family. Where a group column would part a pair, their groups become one."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._group_of_pair: dict[str, str] = {}

    def learn(self, ties: Iterable[tuple[str, str | None]]) -> None:
        """Take each text's pair and group. Pairs that are whole inside groups may just be numbered anew in each."""
        from scipy.cluster.hierarchy import DisjointSet  # takes half a second to import

        counts = Counter(ties)
        parted = {pair for (pair, group), count in counts.items() if count == 1 or group is None}
        links = sorted((group, pair) for pair, group in counts if group and pair in parted)
        joined = DisjointSet(group for group, _ in links)
        for group, pair in links:
            joined.merge(self._group_of_pair.setdefault(pair, group), group)
        for groups in joined.subsets():
            self._names |= dict.fromkeys(groups, min(groups))

    def family(self, group: str | None, pair: str | None) -> str | None:
        """The family of a text with these values."""
        group = group or self._group_of_pair.get(pair or "")
        return self._names.get(group, group) if group else pair
