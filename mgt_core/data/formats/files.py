"""Which reader a file's name calls for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from mgt_core.data.formats import nested
from mgt_core.data.formats import tables as grids
from mgt_core.data.formats.decoding import Source, UnreadableFile
from mgt_core.data.formats.documents import readers
from mgt_core.data.formats.tables import RawRow, RawTable
from mgt_core.data.names import ColumnRecogniser
from mgt_core.text.left_out import describe_left_out

_TEXT_TABLES: dict[str, Callable[[Source, ColumnRecogniser], Iterator[RawRow]]] = {
    ".jsonl": nested.read_json_lines,
    ".ndjson": nested.read_json_lines,
    ".json": nested.read_json,
    ".csv": grids.read_csv,
    ".tsv": grids.read_csv,
    ".xml": nested.read_xml,
}
_BINARY_TABLES = {".xlsx": grids.read_workbook, ".xls": grids.read_workbook, ".parquet": grids.read_parquet}
_PACKABLE = (*_TEXT_TABLES, ".txt", ".md")
TABLE_SUFFIXES = (*_TEXT_TABLES, *_BINARY_TABLES)
SUFFIXES = (*TABLE_SUFFIXES, *readers.SUFFIXES)


def split_name(path: PurePath) -> tuple[PurePath, str]:
    """A path without its ending, and the ending that gives its format. A text format may add .gz."""
    inner = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    inner = inner if inner.suffix.lower() in _PACKABLE else path
    return inner.with_suffix(""), inner.suffix.lower()


@contextmanager
def open_file(path: Path, encoding: str | None, warn: Callable[[str], None]) -> Iterator[Source]:
    """Open a file for any of the readers, or raise `UnreadableFile`."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UnreadableFile(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with stream:
        yield Source(stream, str(path), path.stat().st_size, encoding, warn)


def tables(source: Source, stem: str, suffix: str, recogniser: ColumnRecogniser) -> Iterator[RawTable]:
    """The tables of a file in the format of this suffix. Each must be read to its end before the next is asked for."""
    if suffix in _BINARY_TABLES:
        yield from _BINARY_TABLES[suffix](source, stem, recogniser)
    elif suffix in _TEXT_TABLES:
        yield RawTable(source.name, stem, _TEXT_TABLES[suffix](source, recogniser))
    else:
        document = readers.read_document(source, suffix)
        for caution in document.cautions:
            source.warn(f"{source.name}: {caution}")
        if document.left_out:
            source.warn(f"{source.name}: {describe_left_out(document.text, document.left_out)}")
        yield RawTable(source.name, stem, [RawRow("the whole file", {"id": stem, "text": document.prose})])
