"""XML: one element a record, with its fields as attributes or child elements. Entities are never expanded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from mgt_core.data.formats.decoding import Source, UnreadableFile, whole
from mgt_core.data.formats.jsons import MAX_NESTING, TOO_DEEP
from mgt_core.data.formats.rows import CUT, Row
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, normal

_ENDS_EARLY = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}
_BREAKS = {"p": "\n\n", "br": "\n"}


@dataclass(slots=True)
class _Element:
    tag: str
    line: int
    attributes: dict[str, str]
    content: "list[str | _Element]" = field(default_factory=list)
    closed: bool = False

    @property
    def children(self) -> "list[_Element]":
        return [part for part in self.content if isinstance(part, _Element)]

    @property
    def has_own_text(self) -> bool:
        return any(isinstance(part, str) and part.strip() for part in self.content)

    def text(self) -> str:
        if self.children and not self.has_own_text:  # blocks, such as paragraphs, with only indentation between
            return "\n\n".join(child.text() for child in self.children)
        return "".join(p if isinstance(p, str) else p.text() + _BREAKS.get(p.tag, "") for p in self.content)


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _parse(source: Source) -> tuple[_Element, int | None]:
    """The document, and the line at which it was cut, if it was."""
    text = whole(source)
    skipped = text[: len(text) - len(text.lstrip())].count("\n")
    parser, open_elements = expat.ParserCreate("utf-8"), [_Element("", 0, {})]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MAX_NESTING:
            raise UnreadableFile(f"{source.name}, line {parser.CurrentLineNumber}: {TOO_DEEP}. Flatten it.")
        own = {_local(key): value for key, value in attributes.items() if not key.startswith(("xmlns", "xsi:"))}
        element = _Element(_local(tag), parser.CurrentLineNumber + skipped, own)
        open_elements[-1].content.append(element)
        open_elements.append(element)

    def end(tag: str) -> None:
        open_elements.pop().closed = True

    def refuse(name: str, *_: Any) -> None:
        raise UnreadableFile(f"{source.name} uses the XML entity {name}, which is never expanded: write it out.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda data: open_elements[-1].content.append(data)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(text.lstrip().removesuffix("\udcff").encode("utf-8", "surrogateescape"), True)
    except expat.ExpatError as error:
        if error.code not in _ENDS_EARLY:
            raise UnreadableFile(f"{source.name} is not valid XML ({error}): repair or export it again.") from error
        return open_elements[0], error.lineno + skipped
    return open_elements[0], None


def _is_record(element: _Element, vocabulary: Vocabulary) -> bool:
    """Whether the element holds one text of its own, rather than a list of records."""
    fields = [child for child in element.children if vocabulary.is_text(child.tag)]
    if not fields:
        names = [*element.attributes, *dict.fromkeys(child.tag for child in element.children)]
        return element.has_own_text or vocabulary.header_score(names) > 0
    inner = [*fields[0].attributes, *(child.tag for child in fields[0].children)]
    return len({child.tag for child in fields}) == len(fields) and not any(map(vocabulary.is_needed, inner))


def _values(element: _Element, vocabulary: Vocabulary) -> dict[str, Any]:
    if element.has_own_text or not (element.children or any(map(vocabulary.is_text, element.attributes))):
        return element.attributes | {"text": element.text()}
    found = defaultdict[str, list[str]](list)
    for child in element.children:
        listed = child.children and not child.has_own_text and not vocabulary.is_text(child.tag)
        found[child.tag] += [each.text() for each in child.children] if listed else [child.text()]
    return element.attributes | {tag: texts if texts[1:] else texts[0] for tag, texts in found.items()}


def read(source: Source, vocabulary: Vocabulary) -> Iterator[Row]:
    document, cut = _parse(source)
    # Each element stands with what it inherits: the split that an ancestor such as <train> names.
    level: list[tuple[_Element, dict[str, str]]] = [(root, {}) for root in document.children]
    levels = []
    while level:
        levels.append(level)
        level = [
            (child, given | ({"split": parent.tag} if normal(parent.tag) in SPLIT_NAMES else {}))
            for parent, given in level
            for child in parent.children
        ]
    records = levels[min(1, len(levels) - 1)] if levels else []
    for level in levels:
        tags = {e.tag for e, _ in level if _is_record(e, vocabulary) and _could_be_data(e, vocabulary)}
        if tags:
            records = [(element, given) for element, given in level if element.tag in tags]
            break
    for element, given in records:
        if element.closed:
            yield Row(f"line {element.line}", given | _values(element, vocabulary))
    if cut and levels:
        yield Row(f"line {cut}", {}, CUT)


def _could_be_data(element: _Element, vocabulary: Vocabulary) -> bool:
    """A bare <title> or <date> has text too, but neither a text's name nor a label."""
    return not element.has_own_text or any(map(vocabulary.is_needed, (element.tag, *element.attributes)))
