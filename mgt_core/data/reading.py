"""One pass over all inputs, after which labels and ids can be settled and the records given out."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.contracts.records import free_id
from mgt_core.data.drafts import Draft, Skipped, TableReader, group_of
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.rows import Table
from mgt_core.data.labels import token
from mgt_core.data.names import class_named
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import Data, Finder, inputs, name_of
from mgt_core.data.spilling import Spool
from mgt_core.store.confinement import CONFINEMENT

_WARNINGS_SHOWN = 20
_FEW_GROUPS = 9
_CHECK_EVERY = 10_000
_CLASSES = {"human": HUMAN, "machine": MACHINE}


class Reading:
    """What the inputs held. Iterating gives the records, as often as wanted."""

    def __init__(self, data: Data, options: ReadOptions, monitor: Monitor, drafts: Spool | None = None) -> None:
        self.name = " + ".join(dict.fromkeys(map(name_of, inputs(data))))[:200]
        self.skipped: list[Skipped] = []
        self.warnings: list[str] = []
        self._options, self._monitor = options, monitor
        self._drafts: Spool | list[Draft] = [] if drafts is None else drafts
        self._readers: list[TableReader] = []
        self._uses = Counter[str]()
        self._linked: set[str] = set()
        self._groups: set[str] = set()
        self._total = 0
        self._attacked, self._confinement = False, CONFINEMENT.get()
        for table in Finder(options, self._warn).tables(data):
            self._read(table)
        self._meanings = [reader.labels.meanings() if reader.labels else {} for reader in self._readers]
        self.shape = " and ".join(dict.fromkeys(map(self._shape_name, self._readers)))
        self._report()

    def _warn(self, text: str) -> None:
        self.warnings.append(text)

    def _read(self, table: Table) -> None:
        before = self._total
        try:
            self._readers.append(reader := TableReader(table, len(self._readers), self._options))
            for item in reader:
                self.skipped.append(item) if isinstance(item, Skipped) else self._keep(item)
            self.warnings += reader.warnings
        except UnreadableFile as error:
            if not table.optional:
                raise
            reason = str(error).removeprefix(table.file).lstrip(",: ").removesuffix(".")
            self.skipped.append(Skipped(table.file, "the rest" if self._total > before else "all of it", reason))

    def _keep(self, draft: Draft) -> None:
        self._drafts.append(draft)
        self._total += 1
        if self._confinement:
            self._confinement.check(self._total, len(draft.text))
        if draft.group and len(self._groups) <= _FEW_GROUPS:
            self._groups.add(draft.group)
        self._attacked |= draft.attack is not None
        if draft.given is not None:
            self._uses[draft.given] += 1
        if "human_id" in draft.meta and draft.group:
            self._linked.add(draft.group)
        if self._total % _CHECK_EVERY == 0:
            self._monitor.check()
            self._monitor.progress("Reading", self._total, 0)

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
        if 0 < len(self._groups) <= _FEW_GROUPS and self._total >= 10 * (len(self._groups) + 1):
            self._warn(
                f"{self.name} has only {len(self._groups)} groups, and the texts of a group count as related: they "
                "stay in one split. If its group column means something else, rename it."
            )
        placed = sum((reader.placed for reader in self._readers), Counter[int]())
        if placed:
            self._monitor.log(
                f"The names of their folders or files label {placed[HUMAN]:,} texts as human and "
                f"{placed[MACHINE]:,} as machine."
            )

    def _check_human_labels(self) -> None:
        """A misspelt human label would turn every text into a machine text."""
        theirs = [reader for reader in self._readers if not reader.shape.is_ours]
        found = {label for reader in theirs if reader.labels for label in reader.labels.counts}
        absent = [label for label in self._options.human_label if token(label) not in found]
        machines_only = len(found) == 1 and {*found, *map(token, absent)} <= {"0", "1"}
        others = sorted(found - {token(label) for label in self._options.human_label})
        if self._options.human_label and len(others := [label for label in others if class_named(label) is None]) > 1:
            self._warn(f"These labels were all read as machine: {', '.join(others[:20])}.")
        if absent and theirs and not machines_only:
            raise InputError(
                f"No text of {self.name} has the label {absent[0]!r} (found: {', '.join(sorted(found)[:8]) or 'none'})."
                " Correct --human-label, or name the column with --label-column."
            )

    def __iter__(self) -> Iterator[Record]:
        """Each source id that is unique is kept. Records that share one are related, so it becomes their group."""
        bases = self._renamed_bases()
        assumed = _CLASSES.get(self._options.assume or "")
        for draft, id in self._with_ids():
            label = self._meanings[draft.table][draft.label] if isinstance(draft.label, str) else draft.label
            given, group, base, meta = draft.given, draft.group, draft.base_id, draft.meta
            if given is not None and given != id:
                group, meta = group or group_of(given, draft.split), meta | {"source_id": given}
                base = base or (given if draft.attack else None)
            if given in self._linked:
                group = draft.group or given
            if base is not None and self._uses[base] > 1:
                base = bases.get((draft.table, base, draft.label)) or bases.get((-1, base, draft.label))
            yield Record(
                id,
                draft.text,
                assumed if label is None else label,
                draft.source,
                draft.lang,
                draft.model,
                draft.attack,
                base,
                group,
                draft.split,
                meta,
            )

    def _with_ids(self) -> Iterable[tuple[Draft, str]]:
        taken = {id for id, uses in self._uses.items() if uses == 1}
        for draft in self._drafts:
            yield draft, draft.given if draft.given and self._uses[draft.given] == 1 else free_id(draft.id, taken)

    def _renamed_bases(self) -> dict[tuple[int, str, int | str | None], str]:
        """The new id of each clean text whose source id repeats: in its own table, and (-1) in any."""
        bases: dict[tuple[int, str, int | str | None], str] = {}
        if self._attacked and self._uses.total() > len(self._uses):
            for draft, id in self._with_ids():
                if draft.given is not None and draft.given != id and draft.attack is None:
                    for table in (draft.table, -1):
                        bases.setdefault((table, draft.given, draft.label), id)
        return bases
