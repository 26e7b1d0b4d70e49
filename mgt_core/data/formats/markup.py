"""XML: one element a record, with its fields as attributes or child elements. Entities are never expanded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from mgt_core.data import places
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
_BLOCKS = {"p", "para", "paragraph", "s", "sentence", "line"}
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


def _fields(element: _Element) -> list[str]:
    return [*element.attributes, *(child.tag for child in element.children)]


def _is_one_text(element: _Element, vocabulary: Vocabulary) -> bool:
    """Whether the element is itself a text, perhaps in paragraphs, rather than a set of fields."""
    if element.children and not element.has_own_text:
        return vocabulary.is_text(element.tag) and all(child.tag in _BLOCKS for child in element.children)
    return element.has_own_text or not any(map(vocabulary.is_text, element.attributes))


def _values(element: _Element, vocabulary: Vocabulary) -> dict[str, Any]:
    if _is_one_text(element, vocabulary):
        return element.attributes | {"text": element.text()}
    found = defaultdict[str, list[str]](list)
    for child in element.children:
        listed = child.children and not child.has_own_text and not vocabulary.is_text(child.tag)
        found[child.tag] += [each.text() for each in child.children] if listed else [child.text()]
    return element.attributes | {tag: texts if texts[1:] else texts[0] for tag, texts in found.items()}


def _walk(parent: _Element, depth: int = 0) -> Iterator[tuple[_Element, int]]:
    for child in parent.children:
        yield child, depth
        yield from _walk(child, depth + 1)


def _record_tags(document: _Element, vocabulary: Vocabulary) -> set[str]:
    """Of the elements that hold a text: those with a label, then those that repeat, then the outermost."""
    counts, labelled, depths = Counter[str](), set(), dict[str, int]()
    for element, depth in _walk(document):
        fields = _fields(element)
        has_label = any(map(vocabulary.is_label, fields))
        if vocabulary.names_texts(fields) or (element.has_own_text and (has_label or vocabulary.is_text(element.tag))):
            counts[element.tag] += 1
            depths[element.tag] = min(depth, depths.get(element.tag, depth))
            labelled |= {element.tag} if has_label else set()
    merits = {tag: (tag in labelled, count > 1, -depths[tag]) for tag, count in counts.items()}
    if not merits:  # no name is known, so the root's children are shown as they are
        return {element.tag for element, depth in _walk(document) if depth == 1}
    best = max(merits.values())
    return {tag for tag, (label, _, depth) in merits.items() if (label, depth) == (best[0], best[2])}


def _rows(
    parent: _Element, given: dict[str, str], place: places.Place, tags: set[str], vocabulary: Vocabulary
) -> Iterator[Row]:
    """`given` is what an ancestor such as <train> says of all that it holds, and `place` names the ancestors."""
    beside = places.senses(element.tag for element in parent.children if element.children)
    for element in parent.children:
        if element.tag not in tags:
            named = {"split": element.tag} if normal(element.tag) in SPLIT_NAMES else {}
            yield from _rows(element, given | named, (*place, places.named(element.tag, beside)), tags, vocabulary)
        elif element.closed:
            yield Row(f"line {element.line}", given | _values(element, vocabulary), place=place)


def read(source: Source, vocabulary: Vocabulary) -> Iterator[Row]:
    document, cut = _parse(source)
    yield from _rows(document, {}, (), _record_tags(document, vocabulary), vocabulary)
    if cut and document.children:
        yield Row(f"line {cut}", {}, CUT)
