"""What an attack changed, as runs of text that a page can highlight."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import regex
from rapidfuzz.distance import Indel, Levenshtein

Runs = list[tuple[str, str]]
"""Pieces of a text. One that was changed has a description, and the others have an empty string."""

SHOWN_CHARACTERS = 5000
_PIECE = regex.compile(r"\s+|[^\s\p{Han}]+|\p{Han}")
_UNSEEN = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\p{Cc}\p{Z}--[\n ]]", regex.V1)
_SHORT_NAMES = {"\u200b": "ZWSP", "\u200c": "ZWNJ", "\u200d": "ZWJ", "\u2060": "WJ", "\v": "VT", "\t": "TAB"}
_MOST_NAMED = 5
_ALIKE = 0.4


def _shown(piece: str) -> str:
    """A changed piece, with a sign for each character that a page would not show."""
    named = _UNSEEN.sub(lambda match: f"⟨{_SHORT_NAMES.get(match[0], f'U+{ord(match[0]):04X}')}⟩", piece)
    return (named if _UNSEEN.sub("", piece).strip() else named.replace(" ", "␣")).replace("\n", "¶\n")


def _described(piece: str) -> str:
    """Look-alikes cannot be told apart by looking, so they are named."""
    odd = [letter for letter in dict.fromkeys(piece) if not letter.isascii()][:_MOST_NAMED]
    return ", ".join(f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip() for letter in odd) or "changed"


def _aligned(before: Sequence[str], after: Sequence[str], metric: Any = Levenshtein) -> Iterator[tuple[str, str]]:
    for edit in metric.opcodes(before, after):
        yield "".join(before[edit.src_start : edit.src_end]), "".join(after[edit.dest_start : edit.dest_end])


def _pairs(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Parts that correspond: letter by letter where the texts are alike, and word by word where they are not."""
    if _UNSEEN.sub("", before).split() == _UNSEEN.sub("", after).split():
        yield from _aligned(before, after, Indel)
        return
    for old, new in _aligned(_PIECE.findall(before), _PIECE.findall(after)):
        # A swap of look-alikes keeps the length, however few letters it leaves.
        alike = Levenshtein.normalized_distance(old, new) <= _ALIKE or (len(old) == len(new) and not new.isascii())
        yield from _aligned(old, new) if alike else [(old, new)]


def mark_changes(before: str, after: str) -> tuple[Runs, Runs]:
    """Both texts up to about `SHOWN_CHARACTERS`."""
    left: Runs = []
    right: Runs = []
    room, ratio = SHOWN_CHARACTERS, len(after) / max(len(before), 1)
    # Twice as much is compared as is shown, so that the cut never looks like a change.
    for old, new in _pairs(before[: 2 * room], after[: round(2 * room * ratio)] if len(before) > 2 * room else after):
        if room <= 0:
            break
        for runs, piece in ((left, old[:room]), (right, new[: room if old == new else 2 * SHOWN_CHARACTERS])):
            if piece:
                runs.append((piece, "") if old == new else (_shown(piece), _described(piece)))
        room -= len(old)
    if len(before) > SHOWN_CHARACTERS:
        for runs in (left, right):
            runs.append((" […]", ""))
    return left, right
