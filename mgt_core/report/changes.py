"""What an attack changed, as runs of text that a page can highlight."""

import regex
from rapidfuzz.distance import Levenshtein

Runs = list[tuple[str, bool]]
"""Pieces of a text, each with whether it was changed."""

SHOWN_CHARACTERS = 5000
_INVISIBLE = regex.compile(r"\p{Cf}")


def mark_changes(before: str, after: str) -> tuple[Runs, Runs]:
    """Both texts up to about `SHOWN_CHARACTERS`. An invisible character that was changed is shown as a dot."""
    left: Runs = []
    right: Runs = []
    # Twice as much is compared as is shown, so that the cut never looks like a change.
    for edit in Levenshtein.opcodes(before[: 2 * SHOWN_CHARACTERS], after[: 4 * SHOWN_CHARACTERS]):
        changed, room = edit.tag != "equal", SHOWN_CHARACTERS - edit.src_start
        if room <= 0:
            break
        for runs, piece in (
            (left, before[edit.src_start : edit.src_end]),
            (right, after[edit.dest_start : edit.dest_end]),
        ):
            if piece:
                runs.append((_INVISIBLE.sub("·", piece[:room]) if changed else piece[:room], changed))
    if len(before) > SHOWN_CHARACTERS:
        for runs in (left, right):
            runs.append((" […]", False))
    return left, right
