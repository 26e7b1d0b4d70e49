"""From a generator's reply to a machine text: what is stripped from it, and when it is rejected.

The patterns for preambles and sign-offs are English.
"""

import regex

from mgt_core.building.prompts import LENGTH_TOLERANCE, OPENING_WORDS, Excerpt, wording
from mgt_core.contracts import Refusal
from mgt_core.text.replies import declines
from mgt_core.text.segment import collapse_whitespace, count_words, plain_words, unusable, word_spans

_PHRASE_WORDS = 5
_PROMPT_PHRASE_WORDS = 8
_MAX_REPEATED = 0.3
_MIN_LETTERS = 0.5
# The share of its phrases that a text may take from the human one. A polished text is meant to keep most.
_MAX_COPIED = {"rewrite": 0.8, "template": 0.8, "polish": 1.0}
_MAX_COPIED_OTHERWISE = 0.5
_EDITED = r"(?:rewritten|revised|polished|improved|edited|paraphrased|continued)"
_WORK = rf"(?:{_EDITED}|text|version|passage|paragraph|essay|answer|abstract|article|piece|continuation|rewrite)"
_HERE = r"(?:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is)\b"
# None of these reaches past the end of a sentence, and the vaguer ones must fill a line of their own.
_PREAMBLE = regex.compile(
    rf"""(?: (?:sure|certainly|of\ course|absolutely|okay|(?:great|good)\ question)(?:\ thing)?
          (?: [!,.]\ +i(?:['’]ll|['’]d\ be|\ will|\ can)\ (?:happy|glad|help|rewrite|write|polish|continue)
            [^.!:\n]*[.!:] | ! | [,.](?=\s*here\b) )
        | i['’]d\ be\ (?:happy|glad)\ to\ help\b[^.!:\n]{{0,40}}[.!:]
        | (?:{_HERE}|here\ (?:you\ go|it\ is))[^.:\n]{{0,160}}:(?=\ *\n)
        | here\ (?:you\ go|it\ is):
        | {_HERE}[^.:\n]{{0,80}}?\b{_WORK}\b[^.:\n]{{0,120}}(?::|\.(?=\ *\n))
        | [*_]*(?:{_EDITED}\ {_WORK}|text|answer|continuation|rewrite)[*_]*:[*_]*
        | [*_]*title:[^\n]*\n
        | \*\*[^*\n]+\*\*\ *\n
        | -{{3,}} | ```\w* | (?:\.\.\.|…)
        )\s*""",
    regex.IGNORECASE | regex.VERBOSE | regex.DOTALL,
)
_HEADING = regex.compile(r"^#{1,6} .*\n\s*", regex.MULTILINE)
_BOLD = regex.compile(r"\*\*([^*\n]+)\*\*")
_SIGN_OFF = regex.compile(
    r"\n\s*(?:-{3,}|```|\(?(?:i hope th(?:is|at) helps|let me know if|would you like me|note: i|word count)[^\n]*)\s*$",
    regex.IGNORECASE,
)
_LETTER = regex.compile(r"[\p{L}\p{M}]")


def phrases_of(words: list[str], size: int = _PHRASE_WORDS) -> list[tuple[str, ...]]:
    """Every run of `size` words: the word n-grams."""
    return [tuple(words[i : i + size]) for i in range(len(words) - size + 1)]


def _holds(words: list[str], part: list[str]) -> bool:
    return len(part) >= _PHRASE_WORDS and tuple(part) in phrases_of(words, len(part))


def _without(start: str, text: str) -> str:
    """The text after `start`, if it begins by repeating those words, whatever their case and punctuation."""
    words = plain_words(start)
    if not words or plain_words(text)[: len(words)] != words:
        return text
    return text[word_spans(text)[len(words) - 1][1] :].lstrip()


def strip(reply: str, prompt: str, opening: str) -> str:
    """The text itself, without what a chat model puts around it, or any echo of what it was given."""
    text = _HEADING.sub("", _without(prompt, reply.strip()))
    if text[:1] in ('"', "“") and _PREAMBLE.match(text, 1):
        text = text[1:].removesuffix('"').removesuffix("”")
    while preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    while sign_off := _SIGN_OFF.search(text):
        text = text[: sign_off.start()].rstrip()
    if text[:1] + text[-1:] in ('""', "“”") and not regex.search('["“”]', text[1:-1]):
        text = text[1:-1]
    return _without(opening, _BOLD.sub(r"\1", text))


def check(text: str, excerpt: Excerpt, mode: str, template: str, min_words: int) -> None:
    """Raise `Refusal` for a stripped text that must not become a record."""
    if not text.strip():
        raise Refusal("the generated text is empty")
    if declines(text):
        raise Refusal("the generator refused")
    if unusable(text):
        raise Refusal("the generated text is garbled")
    if count_words(text) < min_words:
        raise Refusal("the generated text is too short")
    text = collapse_whitespace(text)
    words, human = plain_words(text), plain_words(excerpt.rest)
    # What lies beyond the human text's length is cut off, and may decay without harm.
    kept = words[: round(len(human) * (1 + LENGTH_TOLERANCE))]
    phrases, source = phrases_of(kept), set(phrases_of(plain_words(excerpt.lead + excerpt.rest)))
    copied = sum(phrase in source for phrase in phrases) > _MAX_COPIED.get(mode, _MAX_COPIED_OTHERWISE) * len(phrases)
    same_start = mode != "polish" and words[:OPENING_WORDS] == human[:OPENING_WORDS]
    if copied or same_start or words[: len(human)] == human or _holds(words, plain_words(excerpt.opening)):
        raise Refusal("the generated text copies the human text")
    asked = {phrase for part in wording(template) for phrase in phrases_of(plain_words(part), _PROMPT_PHRASE_WORDS)}
    if asked & set(phrases_of(words, _PROMPT_PHRASE_WORDS)):
        raise Refusal("the generated text repeats the prompt")
    if len(set(phrases)) < (1 - _MAX_REPEATED) * len(phrases):
        raise Refusal("the generated text repeats itself")
    start = text[: len(excerpt.rest)].replace(" ", "")
    if "\ufffd" in start or len(_LETTER.findall(start)) < _MIN_LETTERS * len(start):
        raise Refusal("the generated text is garbled")
