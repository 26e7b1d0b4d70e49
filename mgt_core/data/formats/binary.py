"""Spreadsheets and Parquet."""

import itertools
import json
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from mgt_core.data import places
from mgt_core.data.formats.decoding import MAX_STREAMED_BYTES, MAX_WHOLE_BYTES, Source, UnreadableFile
from mgt_core.data.formats.delimited import HEADER_SEARCH_ROWS, Header, find_header, warn_of_rows_above
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, normal
from mgt_core.store.confinement import CONFINEMENT

MAX_CELLS = 100_000_000
_CELL_BYTES = 40
_PARQUET_BATCH = 1024
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_ANY_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)""")


def _cell(value: Any) -> str:
    """A cell as the spreadsheet would write it into a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).replace("\r\n", "\n")


def _corner(part: IO[bytes], trusted: bool) -> tuple[bytes, int]:
    """The last column and row of a sheet. A stranger's may understate them, so its cells are looked through."""
    found = _LAST_CELL.findall(part.read(4096)) if trusted else _ANY_CELL.findall(part.read())
    columns = (column.upper() for column, _ in found)
    return max(columns, key=lambda c: (len(c), c), default=b""), max((int(row) for _, row in found), default=0)


def _check_cells(source: Source) -> None:
    """A sheet is held as a full grid, so one stray cell in a far corner could take all memory."""
    confinement, cells = CONFINEMENT.get(), 0
    most = confinement.unpacked_bytes // _CELL_BYTES if confinement else MAX_CELLS
    if zipfile.is_zipfile(source.stream):
        with zipfile.ZipFile(source.stream) as archive:
            for name in archive.namelist():
                with archive.open(name) as part:
                    column, row = _corner(part, trusted=not confinement)
                cells += row * sum(26**i * (letter - 64) for i, letter in enumerate(column[::-1]))
                if cells > most:
                    raise UnreadableFile(
                        f"{source.name} has a sheet over the limit of {most:,} cells: delete what lies "
                        f"near {column.decode()}{row}, or save it as CSV."
                    )
    source.stream.seek(0)


def read_workbook(source: Source, stem: str, vocabulary: Vocabulary) -> Iterator[Table]:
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
    named = [name for name, head in heads.items() if any(map(vocabulary.names_texts, head))]
    if hidden and not named and not any(grid[1:] for grid in grids.values()):
        raise UnreadableFile(
            f"{source.name} shows no table, but has hidden sheets: {', '.join(hidden)}. Unhide the one with the data."
        )
    if hidden:
        source.warn(f"The hidden sheets of {source.name} were left out: {', '.join(hidden)}. To read one, unhide it.")
    beside = places.senses(named or grids)
    if not grids:
        yield Table(source.name, stem, [])
    for name, grid in grids.items():
        start = find_header(heads[name], vocabulary)
        file = f"{source.name}, sheet {name}" if len(grids) > 1 else source.name
        if name in named:
            warn_of_rows_above(heads[name][:start], source)
        header = Header(heads[name][start], file, vocabulary)
        rows = [header.row(f"row {n}", list(map(_cell, row))) for n, row in enumerate(grid[start + 1 :], start + 2)]
        yield Table(
            file,
            f"{stem}/{name}" if len(named) > 1 else stem,
            filter(None, rows),
            place=(places.named(name, beside),) if len(grids) + len(hidden) > 1 else (),
            split=SPLIT_NAMES.get(normal(name)) if all(normal(each) in SPLIT_NAMES for each in named) else None,
            optional=len(grids) > 1,
        )


def read_parquet(source: Source, stem: str, vocabulary: Vocabulary) -> Iterator[Table]:
    from pyarrow import parquet

    def rows() -> Iterator[Row]:
        numbers, batches = itertools.count(1), file.iter_batches(_PARQUET_BATCH)
        while True:
            with source.parsed_as("Parquet"):
                if (batch := next(batches, None)) is None:
                    return
                source.check_size(MAX_WHOLE_BYTES, batch.nbytes)
                items = batch.to_pylist()
            yield from (Row(f"row {next(numbers)}", item) for item in items)

    with source.parsed_as("Parquet"):
        file = parquet.ParquetFile(source.stream)
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        source.check_unpacked(sum(group.total_byte_size for group in groups), MAX_STREAMED_BYTES)
        stored = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features", {})
        names = {key: each["names"] for key, each in features.items() if isinstance(each, dict) and "names" in each}
    yield Table(source.name, stem, rows(), class_names=names)
