"""Data: count, sample, convert and audit a data set, without holding it in memory where that is possible."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_args

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import TaskName
from mgt_core.data import loading
from mgt_core.data.audit import audit
from mgt_core.data.dataset import Dataset, Skipped, class_counts, describe, save_records
from mgt_core.data.drafts import SAMPLE_ROWS
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.tables import RawTable
from mgt_core.data.loading import Reading, first_table
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import HUB_PREFIX, Data, TableFinder, inputs
from mgt_core.data.spilling import Spool
from mgt_core.data.splits import sample
from mgt_core.evaluation.conditions import Defender
from mgt_core.evaluation.tasks import allowed_tasks
from mgt_core.store.evaluations import Audit, DefenceSummary
from mgt_core.store.files import home
from mgt_core.text.segment import fingerprint, unusable
from mgt_core.workflows.common import check_output, defence_of, start
from mgt_core.workflows.config import DataConfig

_PREVIEW_ROWS = 5
_FEW_VALUES = 12
_ROWS_LOOKED_AT, _ROWS_A_FILE = 20_000, 200


@dataclass(frozen=True)
class DataResult:
    """The texts of each class after any sample and remedies, and everything that could not be read."""

    name: str
    shape: str
    counts: dict[str, int]
    skipped: list[Skipped] = field(repr=False)
    warnings: list[str]
    audit: Audit | None
    defence: DefenceSummary | None

    def describe(self) -> str:
        """The name, the counts and the shape, in one line."""
        return describe(self.name, self.counts, self.shape)

    def to_json(self) -> dict[str, Any]:
        """What `mgt data --json` prints."""
        read = {"shape": self.shape, "skipped": [asdict(item) for item in self.skipped], "warnings": self.warnings}
        asked = {"audit": self.audit, "defence": self.defence}
        return self.counts | read | {key: part.model_dump(mode="json") for key, part in asked.items() if part}


def inspect_data(data: Data, *, monitor: Monitor | None = None, **options: Any) -> DataResult:
    """Count a data set, and do what `DataConfig`'s fields ask. Only a remedy or an audit keeps all records."""
    config = DataConfig.create("data", **options)
    monitor = start(config, monitor)
    if config.out:
        check_output(config.out, data, config, monitor)
    labels, report = Counter[int | None](), None
    defender = Defender(defence, monitor) if (defence := defence_of(config)) else None

    def defended(defender: Defender, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            new = defender.defend(record)
            if new is not record and unusable(new.text):
                reading.skipped.append(Skipped(reading.name, record.id, "it has only invisible characters"))
            else:
                yield new

    def counted(records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            labels[record.label] += 1
            yield record

    spool = Spool(config.out.parent if config.out else home())
    reading = Reading(data, config, monitor, spool)
    records: Iterable[Record] = _sample(reading, config.limit, config.seed) if config.limit else reading
    records, warnings = defended(defender, records) if defender else records, reading.warnings
    if config.audit or config.cleans:
        dataset = loading.clean(Dataset(reading.name, spool.keep(records), warnings=warnings), config)
        records, warnings = dataset.records, dataset.warnings
        report = audit(dataset.name, dataset.records, config.seed, monitor) if config.audit else None
    for warning in warnings:
        monitor.warn(warning)
    if config.out:
        save_records(config.out, counted(records), overwrite=config.overwrite)
        monitor.log(f"Saved {labels.total():,} records in {config.out}.")
    else:
        labels.update(record.label for record in records)
    altered = defender.summary(reading.name) if defender else None
    return DataResult(reading.name, reading.shape, class_counts(labels), reading.skipped, warnings, report, altered)


def _sample(reading: Reading, limit: int, seed: int) -> Iterator[Record]:
    """Choose among records whose texts are replaced by digests, and then pick out the real ones."""
    bare: dict[str, Any] = {"source": None, "lang": None, "model": None, "meta": {}}
    light = [replace(record, text=record.text and fingerprint(record.text), **bare) for record in reading]
    chosen = {record.id for record in sample(light, limit, seed)}
    return (record for record in reading if record.id in chosen)


@dataclass(frozen=True)
class Preview:
    """A table's first rows as they stand, and what the options make of them: a `reading`, or a `problem`."""

    file: str
    columns: list[str]
    rows: list[dict[str, Any]]
    labels: list[str]
    """The values that look like labels."""
    reading: str = ""
    problem: str | None = None


def preview_data(data: Data, **options: Any) -> Preview:
    """Reads only the start of the first table, so it is quick whatever the size of the data."""
    config = ReadOptions.create("data", **options)
    table = first_table(data, config, SAMPLE_ROWS)
    rows = [row.values for row in table.rows if row.values]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    values = {column: {str(row.get(column) or 0) for row in rows if row.get(column) != ""} for column in columns}
    few = [seen for seen in values.values() if len(seen) <= _FEW_VALUES and all(len(v) < 40 for v in seen)]
    labels = sorted(values.get(config.label_column or "") or set[str]().union(*few))[:100]
    preview = Preview(table.file, columns, rows[:_PREVIEW_ROWS], labels)
    try:
        reading = Reading(table, config, silent())
    except InputError as error:
        return replace(preview, problem=str(error))
    counts = class_counts(Counter(record.label for record in reading))
    return replace(preview, reading=describe(f"Its first {len(rows):,} rows are read as", counts, reading.shape))


class _LookingForSpans(ReadOptions):
    """Reads data as the task spans would."""

    @property
    def expects_spans(self) -> bool:
        return True


def tasks_of(data: Data, **options: Any) -> Sequence[TaskName]:
    """The tasks that a data set allows. It gives all of them for one that is too large or remote for a quick look."""
    config, tables, room = _LookingForSpans.create("data", **options), list[RawTable](), _ROWS_LOOKED_AT
    every_task: Sequence[TaskName] = get_args(TaskName)
    if any(str(each).startswith(HUB_PREFIX) for each in inputs(data) if isinstance(each, str)):
        return every_task
    for table in TableFinder(config, lambda warning: None).tables(data):
        try:
            rows = list(itertools.islice(table.rows, room))
        except UnreadableFile:  # reading it for a run will report that
            continue
        tables.append(replace(table, rows=rows))
        if (room := room - max(len(rows), _ROWS_A_FILE)) <= 0:
            return every_task
    return allowed_tasks(list(Reading(tables, config, silent())))
