"""What each detector said about each text. It is held by column, as a run may have millions of rows."""

import bisect
import csv
import itertools
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import HUMAN, MACHINE, InputError, Span
from mgt_core.contracts.records import Lazy
from mgt_core.contracts.scores import Raw
from mgt_core.store.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd


# A spreadsheet runs a cell that starts like this. The apostrophe is included so that escaping can be undone.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
# Some spreadsheets split a line at semicolons or tabs, and would then find a formula inside a cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
PREDICTIONS = "predictions.csv"
UNDECIDED = -1
_META = "meta."


def to_cell(value: Any) -> str:
    """A value as a CSV cell that a spreadsheet shows as it is, and never runs as a formula."""
    if value is None:
        return ""
    if type(value) in (float, int):
        return repr(value)
    if isinstance(value, str):
        text = f"'{value}" if _FORMULA.match(value) else value
    else:
        text = json.dumps(value, ensure_ascii=False, default=asdict)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def to_line(values: Iterable[Any]) -> str:
    """A row of CSV, without its line break."""
    return ",".join(map(to_cell, values))


def from_cell(cell: str) -> str | None:
    """The text of a cell that the csv module has read."""
    return cell.removeprefix("'") or None


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """A tested record without its text. Subjects with the same `family` are related, and are resampled together."""

    id: str
    label: int
    words: int
    source: str | None = None
    lang: str | None = None
    model: str | None = None
    base_id: str | None = None
    group: str | None = None
    family: int = 0
    author_class: str | None = None
    machine_share: float | None = None
    true_spans: tuple[Span, ...] | None = None
    """The record's spans, if it has any."""
    meta: Mapping[str, Any] = field(default_factory=dict)

    def facts(self, key: str) -> dict[str, Any] | None:
        """The entry of `meta` if it is a mapping, also where it was read back as the text of a cell."""
        value = self.meta.get(key)
        if isinstance(value, str) and value.startswith("{"):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        return value if isinstance(value, dict) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction(Subject):
    """One text in one condition. `attack` names the condition, so its human texts carry it too."""

    dataset: str
    seed: int
    detector: str
    attack: str | None = None
    defended: bool = False
    score: float | None = None
    probability: float | None = None
    prediction: int | None = None
    refused: str | None = None
    raw: Raw | None = None
    share_read: float | None = None
    threshold: float | None = None
    note: str | None = None
    spans: tuple[Span, ...] | None = None
    classes: Mapping[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Subjects:
    """The texts of one condition, which all its detectors share."""

    items: Sequence[Subject]

    @cached_property
    def labels(self) -> NDArray[np.bool_]:
        return np.array([each.label for each in self.items], bool)

    @cached_property
    def families(self) -> NDArray[np.int64]:
        return np.array([each.family for each in self.items], np.int64)

    @cached_property
    def words(self) -> NDArray[np.int64]:
        return np.array([each.words for each in self.items], np.int64)


class Decision(NamedTuple):
    """A score on the scale of its threshold, and whether that flags the text. What nothing supports is None."""

    score: float | None = None
    probability: float | None = None
    prediction: int | None = None
    """1 if the text is flagged, and 0 if it is not."""
    refused: str | None = None
    raw: Raw | None = None
    share_read: float | None = None
    threshold: float | None = None
    note: str | None = None
    spans: tuple[Span, ...] | None = None
    classes: Mapping[str, float] | None = None


_CONDITION_COLUMNS = ("dataset", "seed", "detector", "attack", "defended")
_SUBJECT_COLUMNS = tuple(each.name for each in fields(Subject) if each.name not in ("id", "label", "meta"))
COLUMNS = ("id", *_CONDITION_COLUMNS, "label", *Decision._fields, *_SUBJECT_COLUMNS)
_NUMBER_COLUMNS = ("score", "probability", "share_read", "threshold")


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes:
    """The predictions behind one result. A number that is absent is NaN, and an absent prediction `UNDECIDED`."""

    dataset: str
    seed: int
    detector: str
    attack: str | None
    defended: bool
    subjects: Subjects
    score: NDArray[np.float64]
    probability: NDArray[np.float64]
    prediction: NDArray[np.int8]
    refused: Sequence[str | None]
    raw: Sequence[Raw | None]
    share_read: NDArray[np.float64]
    threshold: NDArray[np.float64]
    note: Sequence[str | None]
    spans: Sequence[tuple[Span, ...] | None]
    classes: Sequence[Mapping[str, float] | None]

    @classmethod
    def of(cls, subjects: Subjects, decisions: Iterable[Decision], **condition: Any) -> Self:
        columns: dict[str, Any] = dict(zip(Decision._fields, zip(*decisions, strict=True), strict=True))
        columns |= {key: np.array(columns[key], float) for key in _NUMBER_COLUMNS}
        columns["prediction"] = np.nan_to_num(np.array(columns["prediction"], float), nan=UNDECIDED).astype(np.int8)
        return cls(subjects=subjects, **columns, **condition)

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.score)

    @cached_property
    def was_refused(self) -> NDArray[np.bool_]:
        return np.array([reason is not None for reason in self.refused])

    def decisions(self, part: slice = slice(None)) -> Iterator[Decision]:
        columns = {key: getattr(self, key)[part] for key in Decision._fields}
        columns |= {key: [None if math.isnan(n) else n for n in columns[key].tolist()] for key in _NUMBER_COLUMNS}
        columns["prediction"] = [None if each == UNDECIDED else each for each in columns["prediction"].tolist()]
        return map(Decision._make, zip(*columns.values(), strict=True))

    def rows(self, part: slice = slice(None)) -> Iterator[Prediction]:
        condition = {name: getattr(self, name) for name in _CONDITION_COLUMNS}
        for subject, decision in zip(self.subjects.items[part], self.decisions(part), strict=True):
            known = {name: getattr(subject, name) for name in Subject.__slots__}
            yield Prediction(**known, **condition, **decision._asdict())


class Predictions(Lazy[Prediction]):
    """The rows of several results, made as they are asked for."""

    def __init__(self, outcomes: Sequence[Outcomes]) -> None:
        starts = [0, *itertools.accumulate(len(each.score) for each in outcomes)]

        def row(index: int) -> Prediction:
            block = bisect.bisect_right(starts, index) - 1
            place = index - starts[block]
            return next(outcomes[block].rows(slice(place, place + 1)))

        super().__init__(row, range(starts[-1]))
        self._outcomes = outcomes

    def __iter__(self) -> Iterator[Prediction]:
        return itertools.chain.from_iterable(each.rows() for each in self._outcomes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def to_frame(outcomes: Sequence[Outcomes]) -> "pd.DataFrame":
    """The predictions as a DataFrame, with the columns of predictions.csv."""
    import pandas as pd

    def about(subject: Subject) -> dict[str, Any]:
        known = {name: getattr(subject, name) for name in ("id", "label", *_SUBJECT_COLUMNS)}
        return known | {_META + key: value for key, value in subject.meta.items()}

    texts = {each: pd.DataFrame(map(about, each.items)) for each in {table.subjects for table in outcomes}}
    names = (*_CONDITION_COLUMNS, *Decision._fields)
    frames = (texts[table.subjects].assign(**{name: getattr(table, name) for name in names}) for table in outcomes)
    frame = pd.concat(frames, ignore_index=True)
    frame["prediction"] = frame["prediction"].astype("Int8").mask(frame["prediction"] == UNDECIDED)
    return frame[[*COLUMNS, *(name for name in frame.columns if name not in COLUMNS)]]


def write_predictions(folder: Path, outcomes: Sequence[Outcomes]) -> None:
    """Write predictions.csv: one row for each text in each condition."""
    conditions = list(dict.fromkeys(each.subjects for each in outcomes))
    keys = list(dict.fromkeys(key for subjects in conditions for each in subjects.items for key in each.meta))

    def cells(subject: Subject) -> tuple[str, int, str]:
        rest = [*(getattr(subject, name) for name in _SUBJECT_COLUMNS), *map(subject.meta.get, keys)]
        return to_cell(subject.id), subject.label, to_line(rest)

    # What a row says about its text is the same for every detector.
    texts = {subjects: list(map(cells, subjects.items)) for subjects in conditions}
    with write_atomically(folder / PREDICTIONS) as file:
        file.write(to_line([*COLUMNS, *(_META + key for key in keys)]) + "\r\n")
        for table in outcomes:
            condition = to_line([getattr(table, name) for name in _CONDITION_COLUMNS])
            file.writelines(
                f"{id},{condition},{label},{to_line(decision)},{rest}\r\n"
                for (id, label, rest), decision in zip(texts[table.subjects], table.decisions(), strict=True)
            )


def read_predictions(folder: Path) -> list[Outcomes]:
    """Metadata comes back as the text of its cells."""
    csv.field_size_limit(2**31 - 1)
    try:
        with (folder / PREDICTIONS).open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            return list(_Reader(next(rows)).read(rows))
    except (OSError, ValueError, TypeError, LookupError, StopIteration, csv.Error) as error:
        raise InputError(f"Cannot read {folder / PREDICTIONS}: restore it, or evaluate again.") from error


class _Reader:
    def __init__(self, header: Sequence[str]) -> None:
        self._header = header
        # A column that the file lacks is read from an empty cell that is added to each row.
        self._at = {name: header.index(name) if name in header else -1 for name in COLUMNS}
        self._subjects: dict[tuple[str, tuple[str, ...]], Subjects] = {}
        self._families: dict[str, int] = {}

    def read(self, rows: Iterable[list[str]]) -> Iterator[Outcomes]:
        places = [self._at[name] for name in _CONDITION_COLUMNS]
        for key, group in itertools.groupby(rows, lambda row: [row[place] for place in places]):
            block = [[*row, ""] for row in group]
            if any(len(row) != len(self._header) + 1 for row in block):
                raise ValueError("a row has too few or too many cells")
            dataset, seed, detector, attack, defended = map(from_cell, key)
            ids = (key[0] + key[3], tuple(row[self._at["id"]] for row in block))
            if ids not in self._subjects:
                self._subjects[ids] = Subjects(list(map(self._subject, block)))
            condition = {"dataset": dataset, "detector": detector, "attack": attack, "defended": defended == "true"}
            yield Outcomes.of(self._subjects[ids], self._decisions(block), seed=int(seed or ""), **condition)

    def _decisions(self, rows: Sequence[list[str]]) -> Iterator[Decision]:
        def column(name: str, parse: Any) -> list[Any]:
            place = self._at[name]
            return [parse(row[place]) if row[place] else None for row in rows]

        def raw(cell: str) -> Raw:
            return tuple(json.loads(cell)) if cell.startswith("[") else float(cell)

        def text(cell: str) -> str:
            return sys.intern(from_cell(cell) or "")

        parsers = (float, float, int, text, raw, float, float, text, _spans, json.loads)
        return map(Decision._make, zip(*map(column, Decision._fields, parsers), strict=True))

    def _subject(self, row: list[str]) -> Subject:
        cells = {name: value for name, cell in zip(self._header, row, strict=False) if (value := from_cell(cell))}
        related = cells.get("group") or cells.get("base_id") or cells.get("id", "")
        return Subject(
            id=cells.get("id", ""),
            label={"0": HUMAN, "1": MACHINE}[cells["label"]],
            words=int(cells["words"]),
            family=int(cells.get("family") or self._families.setdefault(related, len(self._families))),
            machine_share=float(cells["machine_share"]) if "machine_share" in cells else None,
            true_spans=_spans(cells["true_spans"]) if "true_spans" in cells else None,
            meta={sys.intern(key.removeprefix(_META)): cell for key, cell in cells.items() if key.startswith(_META)},
            **{name: cells.get(name) for name in ("source", "lang", "model", "base_id", "group", "author_class")},
        )


def _spans(cell: str) -> tuple[Span, ...]:
    return tuple(Span(**span) for span in json.loads(cell))
