"""CSV and TSV, and the header and rows of any grid of cells."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from mgt_core.contracts.records import free_id
from mgt_core.data.formats.decoding import MAX_LINE_CHARACTERS, Source, UnreadableFile, lines
from mgt_core.data.formats.rows import CUT, Row
from mgt_core.data.names import Vocabulary, normal

HEADER_SEARCH_ROWS = 30
_TITLE_ROWS = 4
_DELIMITERS = ",;\t|"


def find_header(candidates: Sequence[Sequence[str]], vocabulary: Vocabulary) -> int:
    """Which of the first rows names the columns. Spreadsheets put titles, notes and `sep=` above it."""
    rows = [[cell.strip() for cell in cells] for cells in candidates]
    widths = {index: sum(map(bool, cells)) for index, cells in enumerate(rows) if any(cells)}
    # A title such as "Essay" has a column's name too, but not the width that most rows have.
    usual = {width for width, count in Counter(widths.values()).items() if 2 * count > len(widths)}
    return max(widths, key=lambda index: (vocabulary.header_score(rows[index]), widths[index] in usual), default=0)


def warn_of_rows_above(rows: Sequence[Sequence[str]], source: Source) -> None:
    if sum(any(map(str.strip, cells)) for cells in rows) > _TITLE_ROWS:
        source.warn(f"The {len(rows)} rows above the header of {source.name} were taken for notes, and not read.")


class Header:
    """Turns the cells of a row into named values."""

    def __init__(self, cells: Sequence[str], file: str, vocabulary: Vocabulary) -> None:
        self._cells = [cell.strip() for cell in cells]
        needed = [normal(cell) for cell in self._cells if vocabulary.is_needed(cell)]
        if repeated := [name for name in needed if needed.count(name) > 1]:
            raise UnreadableFile(f"{file} has two columns of the same name, {repeated[0]}: rename one.")
        taken: set[str] = set()
        self._names = [cell and free_id(cell, taken) for cell in self._cells]
        self._least = max((i + 1 for i, cell in enumerate(self._cells) if vocabulary.is_needed(cell)), default=0)
        self._width = max((index + 1 for index, cell in enumerate(self._cells) if cell), default=0)
        self._last_is_filled = True

    def __len__(self) -> int:
        return len(self._cells)

    def row(self, where: str, cells: list[str], unfinished: bool = False) -> Row | None:
        """None for a blank row, or the header again, as where files were joined."""
        if not any(map(str.strip, cells)) or self._repeats(cells):
            return None
        if len(cells) < (self._width if unfinished else self._least):
            return Row(where, {}, CUT if unfinished else "it has fewer cells than the header")
        # A file may have been cut just before a last cell that every other row has.
        if self._last_is_filled and not "".join(cells[self._least - 1 : self._least]).strip():
            self._last_is_filled = False
            if unfinished and self._least == self._width:
                return Row(where, {}, CUT)
        if len(cells) > self._width and any(map(str.strip, cells[self._width :])):
            return Row(where, {}, "it has more cells than the header; quote texts that hold the delimiter")
        values = dict(zip(self._names, cells, strict=False))
        values.pop("", None)
        return Row(where, values)

    def _repeats(self, cells: list[str]) -> bool:
        if self._width < 2 or len(cells) < self._width or cells[1].strip() != self._cells[1]:
            return False
        return [cell.strip("\ufeff ") for cell in cells[: self._width]] == self._cells[: self._width]


class _Feed:
    """Hands lines to the csv module, and remembers those of the row that it is reading."""

    def __init__(self, source: Iterable[str], number: int) -> None:
        self._source, self._again = iter(source), deque[str]()
        self.number = number
        self.taken: list[str] = []
        self.ended = False

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._source, None)
        self.ended = line is None
        if line is None:
            raise StopIteration
        self.taken.append(line)
        return line

    def advance(self, count: int) -> None:
        """Accept this many of the lines that were taken, and offer the others again."""
        self._again.extendleft(reversed(self.taken[count:]))
        self.number += count
        self.taken = []


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def read(source: Source, vocabulary: Vocabulary) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    rest = lines(source)
    head = list(itertools.islice(rest, HEADER_SEARCH_ROWS))
    if not head:
        return
    usual = "\t" if ".tsv" in source.name.lower() else ","
    splits = [
        max(
            ((_split(line, delimiter), delimiter) for delimiter in (usual, *_DELIMITERS)),
            key=lambda split: (vocabulary.header_score([cell.strip() for cell in split[0]]), len(split[0])),
        )
        for line in head
    ]
    start = find_header([cells for cells, _ in splits], vocabulary)
    cells, delimiter = splits[start]
    warn_of_rows_above([cells for cells, _ in splits[:start]], source)
    header = Header(cells, source.name, vocabulary)
    # Only a table that was typed with a space after each delimiter may lose a text's leading spaces.
    spaced = f"{delimiter} " in head[start]
    feed = _Feed(itertools.chain(head[start + 1 :], rest), start + 2)
    reader = csv.reader(feed, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    while True:
        where = f"line {feed.number}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = feed.taken[0].removesuffix("\n").split("\t")
            if delimiter == "\t" and len(cells) == len(header) and feed.taken[0].endswith("\n"):
                used = 1  # many TSV files are written without quoting, so a quotation mark is just a character
            elif feed.ended or len(feed.taken) == 1:
                last = f"lines {feed.number} to {feed.number + len(feed.taken) - 1}" if feed.taken[1:] else where
                yield Row(last, {}, f"a quote is not closed, or {CUT}" if feed.ended else "its quotes do not match")
                feed.advance(len(feed.taken))
                continue
            else:
                raise UnreadableFile(
                    f"{source.name}, {where}, is not valid CSV ({error}): check its quotes."
                ) from error
        else:
            used = len(feed.taken)
            # A line that starts with a quotation mark, and a later one that ends with one, are not one row.
            if delimiter == "\t" and used > 1 and all(0 < line.count("\t") == len(header) - 1 for line in feed.taken):
                cells, used = feed.taken[0].removesuffix("\n").split("\t"), 1
            elif len(header) == used == 1 < len(cells):  # one column, typed without quotes
                cells = [feed.taken[0].removesuffix("\n")]
        last = feed.taken[used - 1]
        feed.advance(used)
        if last.endswith("\udcff"):
            yield Row(where, {}, CUT)
        elif row := header.row(where, cells, unfinished=not last.endswith("\n")):
            yield row
