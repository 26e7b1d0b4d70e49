"""What kind of text a text is: prose in some language, or something on which a detector's rates say nothing."""

from collections import Counter

import regex

from mgt_core.data.defence import Defence
from mgt_core.data.language import NAMES, language_of
from mgt_core.data.preprocessing import strip_code, strip_markdown
from mgt_core.data.text import count_words, plain_words

CODE, REPETITION = "code or tables", "repetition"
_PROSE_WORD = regex.compile(
    r"""[\p{Pi}\p{Ps}"'¿¡]{0,2}[\p{L}\p{M}]+(?:['’\p{Pd}/]+[\p{L}\p{M}]+)*[\p{P}--[_\[{]]{0,4}""", regex.V1
)
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_CODE_OR_ROW = regex.compile(
    r"\|.*\||\S\t.*\S\t|[{}]\s*$|\);\s*$|^\s*[\w.\[\], ]+ [-+*]?= "
    r"|^\s*(?:def|class) \w+.*:\s*$|^\s*(?:return|import) |^#[a-z]"
)
_COMMENT_OR_INDENTED = regex.compile(r"\s{2}|\t|\s*(?:#|//|/?\*)")
_LONGEST_CODE_LINE, _CODE_LINES = 200, 0.1
_LEAST_PROSE, _MOST_REPEATED = 0.5, 0.5
_CELL_WORDS, _FEWEST_CELLS, _REPEAT_WORDS = 2, 6, 6
_SAMPLES, _SAMPLE_CHARACTERS = 5, 2000


def kind_of(text: str) -> str:
    """`CODE`, `REPETITION`, or else the ISO code of the language of most of it."""
    text = Defence().apply(text)
    if _share_of_prose(text) < _LEAST_PROSE:
        return CODE
    words = plain_words(text)
    runs = [tuple(words[start : start + _REPEAT_WORDS]) for start in range(len(words) - _REPEAT_WORDS + 1)]
    if len(set(runs)) < (1 - _MOST_REPEATED) * len(runs):
        return REPETITION
    step = max(len(text) // _SAMPLES, _SAMPLE_CHARACTERS)
    starts = range(0, max(len(text) - _SAMPLE_CHARACTERS // 2, 1), step)
    return Counter(language_of(text[start : start + _SAMPLE_CHARACTERS]) for start in starts).most_common(1)[0][0]


def _share_of_prose(text: str) -> float:
    """Comments count as code where there is code. A word processor's table arrives as a cell on each line."""
    every = [line for line in strip_code(text).splitlines() if line.strip()]
    lines = [line for line in every if len(line) > _LONGEST_CODE_LINE or not _CODE_OR_ROW.search(line)]
    if len(every) - len(lines) > max(_CODE_LINES * len(every), 2):
        lines = [line for line in lines if not _COMMENT_OR_INDENTED.match(line)]
    lines = [line for line in lines if len(every) < _FEWEST_CELLS or count_words(line) > _CELL_WORDS]
    pieces = (piece for line in lines for piece in strip_markdown(line).split())
    prose = sum(count_words(piece) for piece in pieces if _PROSE_WORD.fullmatch(piece) or _UNSPACED.search(piece))
    return prose / max(count_words(text), 1)


def describe_kind(kind: str) -> str:
    if kind in (CODE, REPETITION):
        return "mostly code or tables" if kind == CODE else "mostly the same words repeated"
    return f"in {NAMES.get(kind, f'the language {kind}')}"
