"""What a generator is asked in each of Build's modes, when its text is rejected, and how the two texts are cut.

A reply is rejected if it is a refusal, too short, garbled or repetitive, or if it copies the human text or the prompt.
A rewrite ends where the generator begins to describe its changes. Such remarks, preambles and refusals are recognised
by English patterns, so unusual ones can slip through. summary.json counts the rejections.
A build whose first 20 texts all fail ends there.

On 200 pairs of news articles (`--generator HuggingFaceTB/SmolLM2-135M-Instruct --limit 200 --max-words 150`), the audit
gave length alone an AUROC of 0.52 (0.47 to 0.58), and layout alone 0.52 (0.49 to 0.55). MGT-Eval's builder matches
nothing, and keeps a human prefix. `--keep-prefix --prefix-words 64 --untrimmed` does the same.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import regex

from mgt_core.contracts import InputError, Record, Refusal
from mgt_core.data.names import normal
from mgt_core.text import replies, segment
from mgt_core.text.segment import collapse_whitespace, count_words, ngrams, plain_words, sentence_cuts

OPENING_WORDS = 10
LENGTH_TOLERANCE = 0.1
_WORTH_OF_CLOSENESS = 6
"""A gap of 1% between the two lengths is worth as much as this many percent of the text."""
PLAIN = "Use plain prose, without headings or lists, and reply with the text alone."
TEMPLATES = {
    "continue": f"Continue the text below for at least {{words}} words. Do not repeat it. {PLAIN}\n\n{{opening}}",
    "rewrite": f"Rewrite the text below in your own words, keeping its meaning and length. {PLAIN}\n\n{{text}}",
    "polish": f"Improve the grammar and style of the text below, keeping its length. {PLAIN}\n\n{{text}}",
    "topic": f"Write a text of at least {{words}} words on the topic of the following. {PLAIN}\n\n{{topic}}",
    "answer": f"Answer the question below in at least {{words}} words. {PLAIN}\n\n{{question}}",
}
STYLES = {
    "plain": "",
    "person": "Write like a person, not like an AI: vary the length of your sentences, and avoid stock phrases.",
    "student": "Write like a student in a hurry, with simple words and the odd clumsy sentence.",
    "casual": "Write casually, as if to a friend, with contractions and your own opinions.",
}
_FIELD = re.compile(r"\{(\w+)\}")
_BUILT_IN_FIELDS = {"text", "opening", "words", "id", "source", "lang", "topic", "question"}
# The text must run past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_SHARE = 0.25
_PHRASE_WORDS = 5
_PROMPT_PHRASE_WORDS = 8
_MAX_REPEATED = 0.3
_MIN_LETTERS = 0.5
# The share of its phrases that a text may take from the human one. A polished text is meant to keep most.
_MAX_COPIED = {"rewrite": 0.8, "template": 0.8, "polish": 1.0}
_MAX_COPIED_OTHERWISE = 0.5
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_ABOUT_CHANGES = (
    r"i(?:['’]ve| have)? made (?:a few|some|several|these|the following)(?: \w+)? (?:changes|corrections|edits)\b"
    r"|(?:here are the |key |the )?(?:changes|corrections|edits|explanation)(?: i| were)?(?: made)?[*_]*:"
    r"|th(?:is|e) (?:revised|rewritten|edited|polished|corrected) (?:text|version)\b"
)
_SURE_COMMENT = re.compile(rf"(?:\A|\n)\s*[*_(]*(?:{_ABOUT_CHANGES})", re.IGNORECASE)
_COMMENT = re.compile(
    rf"\n\s*[*_(]*(?:i(?:['’]ve| have)? (?:made|corrected|fixed|changed|rephrased|reworded|kept)\b|{_ABOUT_CHANGES})",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Excerpt:
    """A human text's opening with the space after it, and the part that follows, with whitespace collapsed."""

    lead: str
    rest: str

    @property
    def opening(self) -> str:
        return self.lead.rstrip()


def excerpt(text: str, min_words: int, max_words: int, opening: bool, opening_words: int | None = None) -> Excerpt:
    """Up to `max_words` in whole sentences, after an opening of whole sentences or of `opening_words` words."""
    text, end = collapse_whitespace(text), 0
    if opening and opening_words:
        end = max((stop for _, stop in segment.word_spans(text)[:opening_words]), default=len(text))
    elif opening:
        end = next((stop for _, stop in sentence_cuts(text, OPENING_WORDS)), len(text))
    rest = text[end:].lstrip()
    cuts = sentence_cuts(rest, min_words)
    if not cuts:
        after = " after its opening" if opening else ""
        raise Refusal(f"the human text has under {max(min_words, 1)} words in whole sentences{after}")
    fitting = [stop for words, stop in cuts if words <= max_words]
    if not fitting:
        raise Refusal(f"the human text has no sentence end between {min_words} and {max_words} words")
    return Excerpt(text[: len(text) - len(rest)], rest[: fitting[-1]])


def _one_starts_the_other(one: str, other: str) -> bool:
    return all(a == b for a, b in zip(plain_words(one), plain_words(other), strict=False))


def common_cut(human: str, machines: Mapping[int, str], min_words: int, max_words: int) -> tuple[str, dict[int, str]]:
    """The start of the human text that the most machine texts can match, and those matches.

    All of them share this one human text, as a cut for each would count one writer several times. Of equally
    good cuts a closer one beats a slightly longer one, or machine lengths would spread wider than human ones.
    """
    cuts = {key: [c for c in sentence_cuts(text, min_words) if c[0] <= max_words] for key, text in machines.items()}
    human_cuts = sentence_cuts(human, min_words)
    best, best_merit = (human, dict[int, str]()), (0, 0.0)
    for words, end in human_cuts:
        matches, worst = {}, 0.0
        for key, text in machines.items():
            gap, stop = min(((abs(count - words), offset) for count, offset in cuts[key]), default=(words, 0))
            # A polished text may differ from its source only in the part that would be cut off.
            if gap <= LENGTH_TOLERANCE * words and not _one_starts_the_other(text[:stop], human[:end]):
                matches[key], worst = text[:stop], max(worst, gap / words)
        merit = (len(matches), words / human_cuts[-1][0] - _WORTH_OF_CLOSENESS * worst)
        if matches and merit > best_merit:
            best, best_merit = (human[:end], matches), merit
    return best


def _columns(record: Record) -> Mapping[str, Any]:
    return {normal(key): value for key, value in record.meta.items()}


def check_template(template: str, records: list[Record]) -> None:
    """Raise `InputError` for a template with a field that no record has, or with none that depends on the text."""
    known = _BUILT_IN_FIELDS | {name for record in records for name in _columns(record)}
    fields = {normal(name) for name in _FIELD.findall(template)}
    if unknown := fields - known:
        raise InputError(f"The template has no value for {{{min(unknown)}}}. It can use: {', '.join(sorted(known))}.")
    if not fields - {"words"}:
        raise InputError("The template is the same for every text: put a field such as {text} or {opening} in it.")


def uses_opening(template: str, record: Record) -> bool:
    """Whether the generator sees the opening, which then belongs to neither text of the pair."""
    fields = set(map(normal, _FIELD.findall(template)))
    return "opening" in fields or ("topic" in fields and not _topic(record))


def _topic(record: Record) -> Any:
    columns = _columns(record)
    return columns.get("topic") or columns.get("title")


def render(template: str, record: Record, excerpt: Excerpt) -> str:
    """Fill in each {field}. Other braces, and those inside the values, stay as they are."""
    columns = _columns(record)
    values = {
        **columns,
        "id": record.id,
        "source": record.source,
        "lang": record.lang,
        "text": excerpt.rest,
        "opening": excerpt.opening,
        "words": round(count_words(excerpt.rest) * (1 + _SPARE_SHARE)),
        "topic": _topic(record) or excerpt.opening,
        "question": columns.get("question") or columns.get("prompt"),
    }

    def fill(match: re.Match[str]) -> str:
        if (value := values.get(normal(match[1]))) in (None, ""):
            raise Refusal(f"the record has no {match[1]} for the prompt")
        return str(value)

    return _FIELD.sub(fill, template)


def without_comments(text: str) -> str:
    """A reply up to the line on which the generator starts to explain its changes, in English."""
    return _COMMENT.split(text, maxsplit=1)[0]


def without_sure_comments(text: str, human: str) -> str:
    """The same for a rewrite, which may well say "I kept walking". A writer's own words on changes stay too."""
    return text if re.search(_ABOUT_CHANGES, human, re.IGNORECASE) else _SURE_COMMENT.split(text, maxsplit=1)[0]


def check_answer(text: str, min_words: int, given: str = "") -> None:
    """Raise `Refusal` for a stripped reply that is no text at all. One that was `given` may sound like a refusal."""
    if not text.strip():
        raise Refusal("the generated text is empty")
    if replies.declines(text) and not replies.declines(given):
        raise Refusal("the generator refused")
    if segment.unusable(text):
        raise Refusal("the generated text is garbled")
    if count_words(text) < min_words:
        raise Refusal("the generated text is too short")


def _kept_phrases(words: list[str], human: str) -> list[tuple[str, ...]]:
    """What lies beyond the human text's length is cut off, and may decay without harm."""
    return ngrams(words[: round(len(plain_words(human)) * (1 + LENGTH_TOLERANCE))], _PHRASE_WORDS)


def _fault(text: str, human: str, template: str) -> str | None:
    words, wording = plain_words(text), _FIELD.split(template)[::2]
    asked = {phrase for part in wording for phrase in ngrams(plain_words(part), _PROMPT_PHRASE_WORDS)}
    if asked & set(ngrams(words, _PROMPT_PHRASE_WORDS)):
        return "the generated text repeats the prompt"
    phrases = _kept_phrases(words, human)
    if len(set(phrases)) < (1 - _MAX_REPEATED) * len(phrases):
        return "the generated text repeats itself"
    start = text[: len(human)].replace(" ", "")
    if "\ufffd" in start or len(_LETTER.findall(start)) < _MIN_LETTERS * len(start):
        return "the generated text is garbled"
    return None


def check_prose(text: str, human: str, template: str, *, is_edit: bool = False) -> None:
    """Raise `Refusal` for a text that repeats the prompt or itself, or is garbled. An edit may if its source does."""
    if (fault := _fault(text, human, template)) and not (is_edit and fault == _fault(human, human, template)):
        raise Refusal(fault)


def check_text(text: str, excerpt: Excerpt, mode: str, template: str, min_words: int) -> None:
    """Raise `Refusal` for a stripped text that must not become the machine half of a pair."""
    check_answer(text, min_words)
    text = collapse_whitespace(text)
    words, human, opening = plain_words(text), plain_words(excerpt.rest), plain_words(excerpt.opening)
    phrases = _kept_phrases(words, excerpt.rest)
    source = set(ngrams(plain_words(excerpt.lead + excerpt.rest), _PHRASE_WORDS))
    copied = sum(phrase in source for phrase in phrases) > _MAX_COPIED.get(mode, _MAX_COPIED_OTHERWISE) * len(phrases)
    same_start = mode != "polish" and words[:OPENING_WORDS] == human[:OPENING_WORDS]
    repeats_opening = len(opening) >= _PHRASE_WORDS and tuple(opening) in ngrams(words, len(opening))
    if copied or same_start or repeats_opening or words[: len(human)] == human:
        raise Refusal("the generated text copies the human text")
    check_prose(text, excerpt.rest, template)
