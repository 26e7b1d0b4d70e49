"""Which reader a file's name calls for, and the readers of documents, where one file is one text."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path, PurePath

import regex

from mgt_core.data.formats import nested
from mgt_core.data.formats import tables as grids
from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, Source, UnreadableFile, whole
from mgt_core.data.formats.tables import RawRow, RawTable
from mgt_core.data.names import ColumnRecogniser
from mgt_core.store.files import VISITOR_LIMITS
from mgt_core.text.segment import ends_a_sentence

_EDGE_LINES = 2
_PAGE_NUMBER = re.compile(r"[-–—\s]*(?:page\s*)?#(?:\s*(?:of|/)\s*#)?[-–—\s]*")
_BROKEN = regex.compile(r"(?<![\p{L}\p{N}-])([\p{L}\p{N}-]{1,80})[-‐]\n(?=([\p{L}\p{N}][\p{L}\p{N}-]{0,80}))")
_WORD = regex.compile(r"[\p{L}\p{N}]+(?:-[\p{L}\p{N}]+)*")
_KEEP_THEIR_HYPHEN = ("all", "cross", "half", "high", "ill", "long", "low", "non", "self", "short", "so", "well")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}。，、]")
_FULL_LINE = 0.85
_OLD_CONTAINER = bytes.fromhex("d0cf11e0")
_WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_SEPARATORS = {
    f"{_WORD_NAMESPACE}tab": "\t",
    f"{_WORD_NAMESPACE}br": "\n",
    f"{_WORD_NAMESPACE}cr": "\n",
    f"{_WORD_NAMESPACE}noBreakHyphen": "-",
}
_PDFIUM = threading.Lock()
"""Two threads inside it can crash the process, or get each other's text."""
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


def reflow(pages: Sequence[str]) -> str:
    """Drop running heads and page numbers, mend broken words, and keep only the line ends that end a paragraph."""
    lines = _body([[line for printed in page.splitlines() if (line := printed.strip())] for page in pages])
    if not lines:
        return ""
    width = sorted(map(len, lines))[len(lines) * 3 // 4]
    text = "".join(line + _joint(line, after, width) for line, after in pairwise(lines)) + lines[-1]
    known = set(_WORD.findall(_BROKEN.sub("_", text).casefold()))
    text = _BROKEN.sub(lambda match: match[1] + ("-" if _is_compound(match[1], match[2], known) else ""), text)
    return re.sub(r"(?<!\n)\n(?!\n)", "", text)


def _body(pages: Sequence[list[str]]) -> list[str]:
    """A running head is a line at the top or bottom that a third of the pages share, whatever its numbers."""

    def shape(line: str) -> str:
        return re.sub(r"\d+", "#", line.casefold())

    counts = Counter(form for page in pages for form in set(map(shape, page[:_EDGE_LINES] + page[-_EDGE_LINES:])))

    def is_running_head(line: str) -> bool:
        return counts[shape(line)] >= max(2, len(pages) / 3) or bool(_PAGE_NUMBER.fullmatch(shape(line)))

    return [
        line
        for page in pages
        for index, line in enumerate(page)
        if _EDGE_LINES <= index < len(page) - _EDGE_LINES or not is_running_head(line) or len(page) == 1
    ]


def _joint(line: str, after: str, width: int) -> str:
    """A single line break marks a hyphen that has yet to be judged."""
    if line[-1] in "-‐" and line[-2:-1].isalnum() and after[0].isalnum():
        return "\n"
    had_room = len(line) + 1 + len(after.split()[0][:20]) < _FULL_LINE * width
    if had_room and (ends_a_sentence(line) or not after[0].islower()):
        return "\n\n"
    return "" if line[-1] == "—" or (_UNSPACED.match(line[-1]) and _UNSPACED.match(after[0])) else " "


def _is_compound(left: str, right: str, known: set[str]) -> bool:
    """The document's own spelling decides, where it has the word again."""
    first, second = left.casefold(), right.casefold()
    if f"{first}-{second}" in known or first + second in known:
        return f"{first}-{second}" in known
    if not (left + right).isalpha() or (right[0].isupper() and not left.isupper()):
        return True
    return first in _KEEP_THEIR_HYPHEN and len(second) > 4


def _word(source: Source) -> str:
    """The body as it reads with tracked changes accepted: tables included, but not headers, notes or text boxes."""
    import docx

    if source.stream.read(len(_OLD_CONTAINER)) == _OLD_CONTAINER:
        raise UnreadableFile(
            f"{source.name} is encrypted, or in the old .doc format: save it as .docx, with no password."
        )
    with source.parsed_as("a Word document"):
        source.check_archive()
        blocks = docx.Document(source.stream).element.body.xpath(".//w:p[not(ancestor::w:txbxContent)]")
    paragraphs = (
        "".join(
            (part.text or "") if part.tag == f"{_WORD_NAMESPACE}t" else _WORD_SEPARATORS.get(part.tag, "")
            for part in paragraph.xpath(".//w:r[not(ancestor::w:txbxContent or ancestor::w:moveFrom)]/*")
        )
        for paragraph in blocks
    )
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph.strip())


def _pdf(source: Source) -> str:
    import pypdfium2

    source.check_size(MAX_WHOLE_BYTES)
    pages, visitor_limits = list[str](), VISITOR_LIMITS.get()
    with _PDFIUM, source.parsed_as("a PDF"), closing(pypdfium2.PdfDocument(source.stream.read())) as document:
        for page in document:
            pages.append(page.get_textpage().get_text_bounded())
            if visitor_limits:  # reflowing drops far less than half
                visitor_limits.check(0, sum(map(len, pages)) // 2)
    if not any(map(str.strip, pages)):
        raise UnreadableFile(f"{source.name} holds no text, so it may be a scan: run text recognition on it first.")
    if blank := sum(not page.strip() for page in pages):
        source.warn(f"{blank:,} of the {len(pages):,} pages of {source.name} hold no text. They may be scans.")
    # PDFium joins the lines of a word that was broken, and marks its hyphen with one of these two.
    return reflow([page.replace("\x02", "-\n").replace("\ufffe", "-\n") for page in pages])


def plain(source: Source) -> str:
    """A text file without the whitespace at its ends, which comes from its editor: other formats have none."""
    return whole(source).strip()


READERS: dict[str, Callable[[Source], str]] = {".txt": plain, ".md": plain, ".docx": _word, ".pdf": _pdf}
SUFFIXES = (*_TEXT_TABLES, *_BINARY_TABLES, *READERS)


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
        row = RawRow("the whole file", {"id": stem, "text": READERS[suffix](source)})
        yield RawTable(source.name, stem, [row])


def read_document(path: Path, warn: Callable[[str], None], encoding: str | None = None) -> str:
    """The text of a Word, PDF or plain text file."""
    with open_file(path, encoding, warn) as source:
        return READERS.get(split_name(path)[1], plain)(source)
