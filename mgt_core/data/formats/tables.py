"""The tables and rows that every format is read into, and the formats that are grids: CSV, spreadsheets and Parquet."""

import csv
import itertools
import json
import re
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any

from mgt_core.contracts.records import free_id
from mgt_core.data import names
from mgt_core.data.formats import decoding
from mgt_core.data.formats.decoding import Source, UnreadableFile
from mgt_core.data.names import SPLIT_NAMES, ColumnRecogniser, NamePath, normal
from mgt_core.store.files import VISITOR_LIMITS

HEADER_SEARCH_ROWS = 30
_TITLE_ROWS = 4
_DELIMITERS = ",;\t|"
MAX_CELLS = 100_000_000
_CELL_BYTES = 40
_PARQUET_BATCH = 1024
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_ANY_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)""")
CUT = "the file ends in the middle of this item, so it may be an incomplete download"


@dataclass(slots=True)
class RawRow:
    """One item of a file. `where` locates it for the user; `problem` says why it has no values."""

    where: str
    values: dict[str, Any]
    problem: str | None = None
    name_path: NamePath = ()
    """The keys or elements that it stands under."""
    lost_returns: bool = False
    """Whether Windows line ends inside its cells were read as one character, which moves any offsets into them."""


@dataclass(frozen=True)
class RawTable:
    """A file, a sheet or a split. `stem` starts the ids of its records.

    Its `name_path` may give a label, and its name a `split`. Both hold for the rows that do not say otherwise.
    """

    file: str
    stem: str
    rows: Iterable[RawRow]
    name_path: NamePath = ()
    split: str | None = None
    optional: bool = False
    """Whether it was found beside other things, so that it is only reported if it holds no texts."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column that stores classes by number, their names."""


def _find_header(candidates: Sequence[Sequence[str]], recogniser: ColumnRecogniser) -> int:
    """Which of the first rows names the columns. Spreadsheets put titles, notes and `sep=` above it."""
    rows = [[cell.strip() for cell in cells] for cells in candidates]
    widths = {index: sum(map(bool, cells)) for index, cells in enumerate(rows) if any(cells)}
    # A title such as "Essay" has a column's name too, but not the width that most rows have.
    usual = {width for width, count in Counter(widths.values()).items() if 2 * count > len(widths)}
    return max(widths, key=lambda index: (recogniser.header_score(rows[index]), widths[index] in usual), default=0)


def _warn_of_rows_above(rows: Sequence[Sequence[str]], source: Source) -> None:
    if sum(any(map(str.strip, cells)) for cells in rows) > _TITLE_ROWS:
        source.warn(f"The {len(rows)} rows above the header of {source.name} were taken for notes, and not read.")


class _Header:
    """Turns the cells of a row into named values."""

    def __init__(self, cells: Sequence[str], file: str, recogniser: ColumnRecogniser) -> None:
        self._cells = [cell.strip() for cell in cells]
        needed = [normal(cell) for cell in self._cells if recogniser.is_needed(cell)]
        if repeated := [name for name in needed if needed.count(name) > 1]:
            raise UnreadableFile(f"{file} has two columns of the same name, {repeated[0]}: rename one.")
        taken: set[str] = set()
        self._names = [cell and free_id(cell, taken) for cell in self._cells]
        self._least = max((i + 1 for i, cell in enumerate(self._cells) if recogniser.is_needed(cell)), default=0)
        self._width = max((index + 1 for index, cell in enumerate(self._cells) if cell), default=0)
        self._last_is_filled = True

    def row(self, where: str, cells: list[str], unfinished: bool = False) -> RawRow | None:
        """None for a blank row, or the header again, as where files were joined."""
        if not any(map(str.strip, cells)) or self._repeats(cells):
            return None
        if len(cells) < (self._width if unfinished else self._least):
            return RawRow(where, {}, CUT if unfinished else "it has fewer cells than the header")
        # A file may have been cut just before a last cell that every other row has.
        if self._last_is_filled and not "".join(cells[self._least - 1 : self._least]).strip():
            self._last_is_filled = False
            if unfinished and self._least == self._width:
                return RawRow(where, {}, CUT)
        if len(cells) > self._width and any(map(str.strip, cells[self._width :])):
            return RawRow(where, {}, "it has more cells than the header; quote texts that hold the delimiter")
        values = dict(zip(self._names, cells, strict=False))
        values.pop("", None)
        return RawRow(where, values)

    def _repeats(self, cells: list[str]) -> bool:
        if self._width < 2 or len(cells) < self._width or cells[1].strip() != self._cells[1]:
            return False
        return [cell.strip("\ufeff ") for cell in cells[: self._width]] == self._cells[: self._width]


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def read_csv(source: Source, recogniser: ColumnRecogniser) -> Iterator[RawRow]:
    """The rows below the header, whose delimiter is the one that gives the most known column names."""
    csv.field_size_limit(decoding.MAX_LINE_CHARACTERS)
    rest = decoding.lines(source)
    head = list(itertools.islice(rest, HEADER_SEARCH_ROWS))
    if not head:
        return
    usual = "\t" if ".tsv" in source.name.lower() else ","
    splits = [
        max(
            ((_split(line, delimiter), delimiter) for delimiter in (usual, *_DELIMITERS)),
            key=lambda split: (recogniser.header_score([cell.strip() for cell in split[0]]), len(split[0])),
        )
        for line in head
    ]
    start = _find_header([cells for cells, _ in splits], recogniser)
    cells, delimiter = splits[start]
    _warn_of_rows_above([cells for cells, _ in splits[:start]], source)
    header = _Header(cells, source.name, recogniser)
    # Only a table that was typed with a space after each delimiter may lose a text's leading spaces.
    spaced = f"{delimiter} " in head[start]
    body, number = itertools.chain(head[start + 1 :], rest), start + 2
    for taken, row_cells, fault in _csv_rows(body, delimiter, spaced, len(cells)):
        where = f"line {number}"
        if fault == "unexpected end of data":
            where = f"lines {number} to {number + len(taken) - 1}" if taken[1:] else where
            yield RawRow(where, {}, f"a quote is not closed, or {CUT}")
        elif fault and taken[1:]:
            raise UnreadableFile(f"{source.name}, {where}, is not valid CSV ({fault}): check its quotes.")
        elif fault or taken[-1].endswith(decoding.SPOILT):
            yield RawRow(where, {}, "its quotes do not match" if fault else CUT)
        elif row := header.row(where, row_cells, unfinished=not taken[-1].endswith("\n")):
            lost_returns = any(isinstance(line, decoding.WindowsLine) for line in taken[:-1])
            yield replace(row, lost_returns=True) if lost_returns else row
        number += len(taken)


def _csv_rows(
    lines: Iterator[str], delimiter: str, spaced: bool, width: int
) -> Iterator[tuple[list[str], list[str], str | None]]:
    """The lines of each row, with its cells, or else with the csv module's complaint."""
    given_back = deque[str]()

    def feed() -> Iterator[str]:
        while line := given_back.popleft() if given_back else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        taken: list[str] = []
        reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=spaced)
        try:
            cells, fault = next(reader, []), None
        except csv.Error as error:
            cells, fault = [], str(error)
        if not taken:
            return
        first = taken[0].removesuffix("\n")
        # Many TSV files are written without quoting, so a quotation mark is just a character. That shows as a fault,
        # or as a row that runs from a line which starts with one to a later line which ends with one.
        if fault:
            is_unquoted = first != taken[0] and first.count("\t") == width - 1
        else:
            is_unquoted = len(taken) > 1 and all(0 < line.count("\t") == width - 1 for line in taken)
        if delimiter == "\t" and is_unquoted:
            given_back.extendleft(reversed(taken[1:]))
            yield taken[:1], first.split("\t"), None
        elif width == len(taken) == 1 < len(cells):  # one column, typed without quotes
            yield taken, [first], None
        else:
            yield taken, cells, fault


def _cell(value: Any) -> str:
    """A cell as the spreadsheet would write it into a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).replace("\r\n", "\n")


def _sheet_row(header: _Header, where: str, cells: Sequence[Any]) -> RawRow | None:
    row = header.row(where, list(map(_cell, cells)))
    return replace(row, lost_returns=True) if row and any("\r\n" in str(cell) for cell in cells) else row


def _corner(part: IO[bytes], trusted: bool) -> tuple[bytes, int]:
    """The last column and row of a sheet. A stranger's may understate them, so its cells are looked through."""
    cells = _LAST_CELL.findall(part.read(4096)) if trusted else _ANY_CELL.findall(part.read())
    columns = (column.upper() for column, _ in cells)
    return max(columns, key=lambda c: (len(c), c), default=b""), max((int(row) for _, row in cells), default=0)


def _check_cells(source: Source) -> None:
    """A sheet is held as a full grid, so one stray cell in a far corner could take all memory."""
    visitor_limits, cells = VISITOR_LIMITS.get(), 0
    most = visitor_limits.unpacked_bytes // _CELL_BYTES if visitor_limits else MAX_CELLS
    if zipfile.is_zipfile(source.stream):
        with zipfile.ZipFile(source.stream) as archive:
            for name in archive.namelist():
                with archive.open(name) as part:
                    column, row = _corner(part, trusted=not visitor_limits)
                cells += row * sum(26**i * (letter - 64) for i, letter in enumerate(column[::-1]))
                if cells > most:
                    raise UnreadableFile(
                        f"{source.name} has a sheet over the limit of {most:,} cells: delete what lies "
                        f"near {column.decode()}{row}, or save it as CSV."
                    )
    source.stream.seek(0)


def read_workbook(source: Source, stem: str, recogniser: ColumnRecogniser) -> Iterator[RawTable]:
    """A table for each visible sheet. A sheet may be named after its class or its split."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with source.parsed_as("a spreadsheet"):
        source.check_archive()
        _check_cells(source)
        book = CalamineWorkbook.from_filelike(source.stream)
        hidden = [sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible]
        sheets = ((name, book.get_sheet_by_name(name)) for name in book.sheet_names if name not in hidden)
        grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets if sheet.start}
    heads = {name: [list(map(_cell, row)) for row in grid[:HEADER_SEARCH_ROWS]] for name, grid in grids.items()}
    named = [name for name, head in heads.items() if any(map(recogniser.names_texts, head))]
    if hidden and not named and not any(grid[1:] for grid in grids.values()):
        raise UnreadableFile(
            f"{source.name} shows no table, but has hidden sheets: {', '.join(hidden)}. Unhide the one with the data."
        )
    if hidden:
        source.warn(f"The hidden sheets of {source.name} were left out: {', '.join(hidden)}. To read one, unhide it.")
    beside = names.senses(named or grids)
    if not grids:
        yield RawTable(source.name, stem, [])
    for name, grid in grids.items():
        start = _find_header(heads[name], recogniser)
        file = f"{source.name}, sheet {name}" if len(grids) > 1 else source.name
        if name in named:
            _warn_of_rows_above(heads[name][:start], source)
        header = _Header(heads[name][start], file, recogniser)
        rows = [_sheet_row(header, f"row {n}", row) for n, row in enumerate(grid[start + 1 :], start + 2)]
        yield RawTable(
            file,
            f"{stem}/{name}" if len(named) > 1 else stem,
            filter(None, rows),
            name_path=(names.named(name, beside),) if len(grids) + len(hidden) > 1 else (),
            split=SPLIT_NAMES.get(normal(name)) if all(normal(sheet) in SPLIT_NAMES for sheet in named) else None,
            optional=len(grids) > 1,
        )


def read_parquet(source: Source, stem: str, recogniser: ColumnRecogniser) -> Iterator[RawTable]:
    """One table, read in batches, with the class names that the `datasets` library stores."""
    from pyarrow import parquet

    def rows() -> Iterator[RawRow]:
        numbers, batches = itertools.count(1), file.iter_batches(_PARQUET_BATCH)
        while True:
            with source.parsed_as("Parquet"):
                if (batch := next(batches, None)) is None:
                    return
                source.check_size(decoding.MAX_WHOLE_BYTES, batch.nbytes)
                items = batch.to_pylist()
            yield from (RawRow(f"row {next(numbers)}", item) for item in items)

    with source.parsed_as("Parquet"):
        file = parquet.ParquetFile(source.stream)
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        source.check_unpacked(sum(group.total_byte_size for group in groups), decoding.MAX_STREAMED_BYTES)
        stored = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features", {})
        classes = {key: kind["names"] for key, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    yield RawTable(source.name, stem, rows(), class_names=classes)
