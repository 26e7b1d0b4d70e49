"""From a generator's reply to a machine text: what is stripped from it, and when it is rejected.

The patterns for preambles and refusals are English.
"""

import regex

from mgt_core.contracts import Refusal
from mgt_core.data.pairing import LENGTH_TOLERANCE, OPENING_WORDS, Passage
from mgt_core.data.prompts import wording
from mgt_core.data.text import collapse_whitespace, count_words, unusable, word_spans

_PHRASE_WORDS = 5
_PROMPT_PHRASE_WORDS = 8
_MAX_REPEATED = 0.3
_MIN_LETTERS = 0.5
# The share of its phrases that a text may take from the human one. A polished text is meant to keep most.
_MAX_COPIED = {"rewrite": 0.8, "template": 0.8, "polish": 1.0}
_MAX_COPIED_OTHERWISE = 0.5

_WORK = (
    r"(?:text|version|passage|paragraph|essay|answer|abstract|article|story|continuation|rewrit\w+|revis\w+|polish\w*)"
)
_PREAMBLE = regex.compile(
    rf"""(?: <think>.*?(?:</think>|$)
        | (?:sure|certainly|of\ course|absolutely|okay|(?:great|good)\ question)(?:\ thing)?
          (?:!|[,.](?=\s*(?:here|i['’]d|i\ can)))
        | (?:i['’]d\ be\ (?:happy|glad)\ to|i\ can\ help)\b[^.!:\n]{{0,80}}[.!:]
        | (?:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is)\b[^:\n]{{0,80}}?\b{_WORK}\b
          (?:[^:\n]{{0,160}}:|[^.\n]{{0,160}}\.(?=\n))
        | [*_]*(?:\w+\ )?{_WORK}[*_]*:[*_]*
        | (?:\#{{1,6}}\ |[*_]*title:)[^\n]*\n
        | \*\*[^*\n]+\*\*\ *\n
        | -{{3,}} | ```\w*
        )\s*""",
    regex.IGNORECASE | regex.VERBOSE | regex.DOTALL,
)
_SIGN_OFF = regex.compile(
    r"\n\s*(?:-{3,}|```|\(?(?:i hope th(?:is|at) helps|let me know if|would you like me|note: i|word count)[^\n]*)\s*$",
    regex.IGNORECASE,
)
_DECLINES = regex.compile(
    r"(?:(?:i['’]?m sorry|i am sorry|sorry|i apologi[sz]e|unfortunately)[,.]? (?:but )?)?"
    r"(?:i (?:can['’]?t|cannot|can not|won['’]t|will not)|i(?:['’]m| am) (?:unable|not able) to) "
    r"(?:assist|help (?:you|with)|comply|fulfil|provide|generate|write|rewrite|continue th|complete th|create|do that)"
    r"|as an (?:ai|artificial intelligence)\b|as a (?:large )?language model",
    regex.IGNORECASE,
)
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_PUNCTUATION = regex.compile(r"\p{P}")


def _words(text: str) -> list[str]:
    return [_PUNCTUATION.sub("", text[start:end]).casefold() for start, end in word_spans(text)]


def _phrases(words: list[str], size: int = _PHRASE_WORDS) -> list[tuple[str, ...]]:
    return [tuple(words[i : i + size]) for i in range(len(words) - size + 1)]


def _without(start: str, text: str) -> str:
    """The text after `start`, if it begins by repeating that, whatever the case and spacing."""
    pattern = r"\s*".join(map(regex.escape, start.split()))
    repeated = regex.match(rf"[\s\"“]*{pattern}[\"”]?", text, regex.IGNORECASE) if len(start) < 20_000 else None
    return text[repeated.end() :].lstrip() if start and repeated else text


def strip(reply: str, prompt: str, opening: str) -> str:
    """The text itself, without what a chat model puts around it, or any echo of what it was given."""
    text = _without(prompt, reply.strip())
    while preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    while sign_off := _SIGN_OFF.search(text):
        text = text[: sign_off.start()].rstrip()
    if text[:1] + text[-1:] in ('""', "“”") and not regex.search('["“”]', text[1:-1]):
        text = text[1:-1]
    return _without(opening, text).lstrip(".… ")


def check(text: str, passage: Passage, mode: str, template: str, min_words: int) -> None:
    """Raise `Refusal` for a stripped text that must not become a record."""
    if not text.strip():
        raise Refusal("the generated text is empty")
    if _DECLINES.match(text):
        raise Refusal("the generator refused")
    if unusable(text):
        raise Refusal("the generated text is garbled")
    if count_words(text) < min_words:
        raise Refusal("the generated text is too short")
    text = collapse_whitespace(text)
    own, human = _words(text), _words(passage.rest)
    # What lies beyond the human text's length is cut off, and may decay without harm.
    kept = own[: round(len(human) * (1 + LENGTH_TOLERANCE))]
    phrases, source = _phrases(kept), set(_phrases(_words(passage.lead + passage.rest)))
    copied = sum(phrase in source for phrase in phrases) > _MAX_COPIED.get(mode, _MAX_COPIED_OTHERWISE) * len(phrases)
    same_start = mode != "polish" and own[:OPENING_WORDS] == human[:OPENING_WORDS]
    if copied or same_start or own[: len(human)] == human or (passage.opening and passage.opening in text):
        raise Refusal("the generated text copies the human text")
    asked = {phrase for part in wording(template) for phrase in _phrases(_words(part), _PROMPT_PHRASE_WORDS)}
    if asked & set(_phrases(own, _PROMPT_PHRASE_WORDS)):
        raise Refusal("the generated text repeats the prompt")
    if len(set(phrases)) < (1 - _MAX_REPEATED) * len(phrases):
        raise Refusal("the generated text repeats itself")
    start = text[: len(passage.rest)].replace(" ", "")
    if "\ufffd" in start or len(_LETTER.findall(start)) < _MIN_LETTERS * len(start):
        raise Refusal("the generated text is garbled")
