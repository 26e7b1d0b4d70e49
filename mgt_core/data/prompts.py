"""What a generator is asked, in each of Build's modes."""

import re
from collections.abc import Mapping
from typing import Any

from mgt_core.contracts import InputError, Record, Refusal
from mgt_core.data.names import normal
from mgt_core.data.pairing import Excerpt
from mgt_core.data.text import count_words

_PLAIN = "Use plain prose, without headings or lists, and reply with the text alone."
TEMPLATES = {
    "continue": f"Continue the text below for at least {{words}} words. Do not repeat it. {_PLAIN}\n\n{{opening}}",
    "rewrite": f"Rewrite the text below in your own words, keeping its meaning and length. {_PLAIN}\n\n{{text}}",
    "polish": f"Improve the grammar and style of the text below, keeping its length. {_PLAIN}\n\n{{text}}",
    "topic": f"Write a text of at least {{words}} words on the topic of the following. {_PLAIN}\n\n{{topic}}",
    "answer": f"Answer the question below in at least {{words}} words. {_PLAIN}\n\n{{question}}",
}
_FIELD = re.compile(r"\{(\w+)\}")
_OWN_FIELDS = {"text", "opening", "words", "id", "source", "lang", "topic", "question"}
# The text must run past its target, so that there are sentence ends on both sides of it to choose from.
_SPARE_SHARE = 0.25


def _columns(record: Record) -> Mapping[str, Any]:
    return {normal(key): value for key, value in record.meta.items()}


def check_template(template: str, records: list[Record]) -> None:
    known = _OWN_FIELDS | {name for record in records for name in _columns(record)}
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


def wording(template: str) -> list[str]:
    """The template's own words, between its fields."""
    return _FIELD.split(template)[::2]
