"""Which language a text is in, or that it is no prose at all, such as code or a list of numbers.

A text is code or tables if under half of its words are plain words in lines of prose. It is repetition if over half of
its runs of six words have occurred before. `detect` refuses a language or kind unless the detector was calibrated on
enough of it. `score` and `evaluate` refuse neither, so that such texts can be measured.
"""

import re
from collections import Counter

import regex

from mgt_core.text.defence import Defence, visible
from mgt_core.text.normalise import strip_code, strip_markdown
from mgt_core.text.segment import count_words, ngrams, plain_words

ENGLISH = "en"
NAMES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "ca": "Catalan", "cs": "Czech", "da": "Danish", "de": "German",
    "el": "Greek", "en": "English", "es": "Spanish", "et": "Estonian", "fa": "Persian", "fi": "Finnish", "fr": "French",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese",
    "ko": "Korean", "ms": "Malay", "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese",
    "ro": "Romanian", "ru": "Russian", "sk": "Slovak", "sv": "Swedish", "th": "Thai", "tr": "Turkish",
    "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
_CODES = {name.lower(): code for code, name in NAMES.items()} | {
    "ara": "ar", "ces": "cs", "deu": "de", "eng": "en", "fra": "fr", "ita": "it", "jpn": "ja", "kor": "ko",
    "nld": "nl", "pol": "pl", "por": "pt", "rus": "ru", "spa": "es", "tur": "tr", "ukr": "uk", "zho": "zh",
}  # fmt: skip
_UNSTATED = ("unknown", "und", "none", "null", "nan")
_SAMPLE_CHARACTERS = 2000
# Common in English, and no common word of another language.
_TELLING = re.compile(r" (?:the|and|that|with|this|which|from|have|their|they|were|been|you) ")
_CHARACTERS_FOR_EACH = 80
_FEWEST_WORDS = 8
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
CODE, REPETITION = "code or tables", "repetition"
_NO_LANGUAGE = "zxx"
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
_SAMPLES, _KIND_SAMPLE_CHARACTERS = 5, 2000


def code_of(name: str) -> str | None:
    """The code that a language column means by de, DE, de-AT, deu or German. None if it names no language."""
    code = re.split(r"[-_ (]", name.strip().lower())[0]
    return None if code in _UNSTATED or not re.fullmatch("[a-z]{2,20}", code) else _CODES.get(code, code)


def language_of(text: str) -> str:
    """An ISO 639 code, judged by the text's start. A few words in Latin letters are too few, and count as English."""
    # An earlier attack may have disguised the text, with accents too.
    sample = Defence().apply(text[:_SAMPLE_CHARACTERS])
    plain, words = visible(sample), len(sample.split())
    if len(_TELLING.findall(plain)) > max(len(sample) / _CHARACTERS_FOR_EACH, 2):
        return ENGLISH
    if words < _FEWEST_WORDS and not _OTHER_SCRIPT.search(sample):
        return ENGLISH
    import py3langid  # takes half a second

    code = str(py3langid.classify(sample)[0])
    return ENGLISH if code != ENGLISH and plain != sample and py3langid.classify(plain)[0] == ENGLISH else code


def kind_of(text: str) -> str:
    """`CODE`, `REPETITION`, or else the ISO code of the language of most of it."""
    text = Defence().apply(text)
    if _share_of_prose(text) < _LEAST_PROSE:
        return CODE
    runs = ngrams(plain_words(text), _REPEAT_WORDS)
    if len(set(runs)) < (1 - _MOST_REPEATED) * len(runs):
        return REPETITION
    step = max(len(text) // _SAMPLES, _KIND_SAMPLE_CHARACTERS)
    starts = range(0, max(len(text) - _KIND_SAMPLE_CHARACTERS // 2, 1), step)
    return Counter(language_of(text[start : start + _KIND_SAMPLE_CHARACTERS]) for start in starts).most_common(1)[0][0]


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


def is_language(kind: str) -> bool:
    """Whether a result of `kind_of` names a language."""
    return kind not in (CODE, REPETITION, _NO_LANGUAGE)


def describe_kind(kind: str) -> str:
    """A result of `kind_of` in words that follow "the text is"."""
    if kind in (CODE, REPETITION):
        return "mostly code or tables" if kind == CODE else "mostly the same words repeated"
    if kind == _NO_LANGUAGE:
        return "in no known language, and may be garbled"
    return f"in {NAMES.get(kind, f'the language {kind}')}"
