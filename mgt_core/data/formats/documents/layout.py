"""From pieces of printed lines to paragraphs: running heads, line numbers, columns, and broken words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median

import regex

from mgt_core.text.left_out import CODE, REFERENCES_HEADING, TABLE
from mgt_core.text.segment import ends_a_sentence

INDENTED = "indented"
_EDGE_LINES = 2
_PAGE_NUMBER = re.compile(r"[-–—\s]*(?:page\s*)?#(?:\s*(?:of|/)\s*#)?[-–—\s]*")
_BROKEN = regex.compile(r"(?<![\p{L}\p{N}-])([\p{L}\p{N}-]{1,80})[-‐]\n(?=([\p{L}\p{N}][\p{L}\p{N}-]{0,80}))")
_WORD = regex.compile(r"[\p{L}\p{N}]+(?:-[\p{L}\p{N}]+)*")
_KEEP_THEIR_HYPHEN = ("all", "cross", "half", "high", "ill", "long", "low", "non", "self", "short", "so", "well")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}。，、]")
_LIST_MARK = re.compile(r"[^\w\s]$|\(?\w{1,3}[.)]$")
_FULL_LINE = 0.85
_COLUMN_LINES, _COLUMN_WORDS = 4, 3
# In multiples of the size of the type:
_CELL_GAP, _INDENT, _LEVEL = 1.5, 1.4, 0.5
_PARAGRAPH_GAP = 1.3
"""In multiples of the usual distance between lines."""


@dataclass(frozen=True)
class Piece:
    """Words that are printed side by side. `baseline` grows down the page."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_monospaced: bool = False


@dataclass(frozen=True)
class _Line:
    piece: Piece
    cells: int
    indent: float
    drop: float | None
    """How far it lies below the line before. It is None at the top of a column."""


def paragraphs(pages: Sequence[Sequence[Piece]]) -> Iterator[tuple[str, str | None]]:
    """Each paragraph in the order of reading, with the kind of part that it is."""
    rows = _without_running_heads([_rows(_without_line_numbers(page)) for page in pages])
    gutters: list[float] = []
    columns = (column for page in rows for column in _columns([piece for row in page for piece in row], gutters))
    if not (lines := [line for column in columns for line in _lines(_without_line_numbers(column))]):
        return
    texts = [line.piece.text for line in lines]
    width = sorted(map(len, texts))[len(texts) * 3 // 4]
    usual_drop = median([line.drop for line in lines if line.drop] or [0])
    known = set(_WORD.findall(_BROKEN.sub("_", "\n".join(texts)).casefold()))
    starts = [True]
    for line, after in pairwise(lines):
        is_apart = (after.drop or 0) > _PARAGRAPH_GAP * usual_drop and not after.piece.text[0].islower()
        is_heading = any(REFERENCES_HEADING.fullmatch(each.piece.text) for each in (line, after))
        starts.append(is_apart or is_heading or _joint(line.piece.text, after.piece.text, width) == "\n\n")
    marked = zip(_kinds(lines, width), starts, texts, strict=True)
    for kind, run in groupby(marked, lambda item: item[0]):
        own: list[list[str]] = []
        for _, is_start, text in run:
            own += [[]] if not own or (is_start and kind is None) else []
            own[-1].append(text)
        yield from (("\n".join(each) if kind in (CODE, TABLE) else _joined(each, known), kind) for each in own)


def _rows(pieces: Sequence[Piece]) -> list[list[Piece]]:
    rows: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: piece.baseline):
        if rows and piece.baseline - rows[-1][0].baseline < _LEVEL * max(piece.size, rows[-1][0].size):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.left) for row in rows]


def _without_line_numbers(pieces: Sequence[Piece]) -> list[Piece]:
    """They are numbers that rise down a margin, beside which the text stands."""
    words = [piece for piece in pieces if not piece.text.isdecimal()]
    if not words:
        return list(pieces)
    left, right = sorted(piece.left for piece in words)[len(words) // 10], max(piece.right for piece in words)
    outside = (piece for piece in pieces if piece.text.isdecimal() and (piece.right < left or piece.left > right))
    numbers = sorted((piece for piece in outside if len(piece.text) < 6), key=lambda piece: piece.baseline)
    steps = [int(after.text) - int(piece.text) for piece, after in pairwise(numbers)]
    are_counted = sum(step in (1, 2, 5, 10) for step in steps) >= len(steps) / 2
    dropped = set(numbers) if are_counted else set()
    return [piece for piece in pieces if piece not in dropped]


def _without_running_heads(pages: Sequence[list[list[Piece]]]) -> list[list[list[Piece]]]:
    """A running head is a line at the top or bottom that a third of the pages share, whatever its numbers."""

    def shape(row: Sequence[Piece]) -> str:
        return re.sub(r"\d+", "#", " ".join(piece.text for piece in row).casefold())

    counts = Counter(form for page in pages for form in set(map(shape, page[:_EDGE_LINES] + page[-_EDGE_LINES:])))

    def is_running_head(row: Sequence[Piece]) -> bool:
        return counts[shape(row)] >= max(2, len(pages) / 3) or bool(_PAGE_NUMBER.fullmatch(shape(row)))

    return [
        [
            row
            for index, row in enumerate(page)
            if _EDGE_LINES <= index < len(page) - _EDGE_LINES or not is_running_head(row) or len(page) == 1
        ]
        for page in pages
    ]


def _columns(pieces: Sequence[Piece], gutters: list[float]) -> Iterator[Sequence[Piece]]:
    """A line that crosses a gutter, such as a title, is read in its place. `gutters` gathers those that are found."""
    if (gutter := _gutter(pieces, gutters)) is None:
        yield from [pieces] if pieces else []
        return
    gutters += [] if gutter in gutters else [gutter]
    crossing = ((any(piece.left < gutter < piece.right for piece in row), row) for row in _rows(pieces))
    for crosses, rows in groupby(crossing, lambda pair: pair[0]):
        band = [piece for _, row in rows for piece in row]
        if crosses:
            yield band
        else:
            for is_right in (False, True):
                yield from _columns([piece for piece in band if (piece.left >= gutter) == is_right], gutters)


def _gutter(pieces: Sequence[Piece], earlier: Sequence[float]) -> float | None:
    """It lies left of where many lines start. A last page may have too few lines to show it, and keeps the earlier."""
    long = [piece for piece in pieces if piece.text.count(" ") >= _COLUMN_WORDS - 1]
    for start, _ in Counter(round(piece.left) for piece in long).most_common(6):
        gutter = start - 2
        before, after = [piece for piece in long if piece.right <= gutter], [p for p in long if p.left >= gutter]
        # A form has a few words on the left of each long answer.
        if len(after) >= _COLUMN_LINES * 2 and len(after) > 0.6 * len(long) and len(before) < _COLUMN_LINES:
            labels = [p for p in pieces if p.right <= gutter and not (_LIST_MARK.match(p.text) or p.text.isdecimal())]
            if any(
                abs(label.baseline - p.baseline) < p.size / 2 for label in labels for p in after if p.left < start + 1
            ):
                return gutter
        levels = [piece.baseline for piece in before] or [0]
        beside = [piece for piece in after if min(levels) - piece.size <= piece.baseline <= max(levels) + piece.size]
        if len(before) >= _COLUMN_LINES and len(beside) >= 2 and len(before) + len(after) >= len(long) / 2:
            return gutter
    for known in earlier:
        if not any(p.left < known < p.right for p in pieces) and len({p.left >= known for p in long}) > 1:
            return known
    return None


def _lines(column: Sequence[Piece]) -> Iterator[_Line]:
    rows = _rows(column)
    margin, above = sorted(row[0].left for row in rows)[len(rows) // 10] if rows else 0, None
    for row in rows:
        gaps = [(after.left - piece.right) / piece.size for piece, after in pairwise(row)]
        wide = [piece for gap, piece in zip(gaps, row[1:], strict=True) if gap > _CELL_GAP]
        wide = wide[1:] if wide and wide[0] is row[1] and _LIST_MARK.match(row[0].text) else wide
        # A justified line can have wide gaps too, but between ordinary words.
        is_prose = (
            all(piece.text.count(" ") == 0 for piece in row) and sum(p.text.islower() for p in row) > len(row) / 2
        )
        cells = 1 if is_prose else 1 + len(wide)
        text = row[0].text + "".join(" " * (gap > 0.1) + piece.text for gap, piece in zip(gaps, row[1:], strict=True))
        piece = replace(row[0], text=text, is_monospaced=all(each.is_monospaced for each in row))
        yield _Line(piece, cells, piece.left - margin, None if above is None else piece.baseline - above)
        above = piece.baseline


def _kinds(lines: Sequence[_Line], width: int) -> list[str | None]:
    """Tables have rows of several cells, code has its own type, and a block is indented on every line."""
    kinds: list[str | None] = []
    is_typed = sum(line.piece.is_monospaced for line in lines) > len(lines) / 2

    def look(line: _Line) -> tuple[str | None, int]:
        if line.cells > 1:
            return TABLE, 0
        if line.piece.is_monospaced and not is_typed:
            return CODE, 0
        return (INDENTED, round(line.indent / 3)) if line.indent > _INDENT * line.piece.size else (None, 0)

    for (kind, _), group in groupby(lines, look):
        texts, first = [line.piece.text for line in group], len(kinds)
        if kind == INDENTED:
            before = lines[first - 1].piece.text if first else "."
            # The indented first line of the next paragraph may follow at the same indent.
            goes_on = first + len(texts) < len(lines) and not ends_a_sentence(texts[-1]) and len(texts[-1]) > width / 2
            quoted = texts[:-1] if goes_on and texts[1:] and ends_a_sentence(texts[-2]) else texts
            is_introduced = (ends_a_sentence(before) or before[-1] == ":") and not _LIST_MARK.match(texts[0].split()[0])
            is_block = len(quoted) > 1 and (ends_a_sentence(quoted[-1]) or quoted[-1][-1] in ")]")
            is_block = is_block and median(map(len, quoted[:-1])) > 0.6 * width
            kinds += [kind if is_introduced and is_block and n < len(quoted) else None for n in range(len(texts))]
        else:
            kinds += [kind if texts[1:] else None] * len(texts)
    return kinds


def _joint(line: str, after: str, width: int) -> str:
    """A single line break marks a hyphen that has yet to be judged."""
    if line[-1] in "-‐" and line[-2:-1].isalnum() and after[0].isalnum():
        return "\n"
    had_room = len(line) + 1 + len(after.split()[0][:20]) < _FULL_LINE * width
    if had_room and (ends_a_sentence(line) or not after[0].islower()):
        return "\n\n"
    return "" if line[-1] == "—" or (_UNSPACED.match(line[-1]) and _UNSPACED.match(after[0])) else " "


def _joined(lines: Sequence[str], known: set[str]) -> str:
    text = "".join(line + _joint(line, after, 0) for line, after in pairwise(lines)) + lines[-1]
    text = _BROKEN.sub(lambda match: match[1] + ("-" if _is_compound(match[1], match[2], known) else ""), text)
    return text.replace("\n", "")


def _is_compound(left: str, right: str, known: set[str]) -> bool:
    """The document's own spelling decides, where it has the word again."""
    first, second = left.casefold(), right.casefold()
    if f"{first}-{second}" in known or first + second in known:
        return f"{first}-{second}" in known
    if not (left + right).isalpha() or (right[0].isupper() and not left.isupper()):
        return True
    return first in _KEEP_THEIR_HYPHEN and len(second) > 4
