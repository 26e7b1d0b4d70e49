"""Nested formats: JSON, JSON Lines and XML. XML entities are never expanded."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat
from xml.parsers.expat import errors

import pydantic_core

from mgt_core.data import names
from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, SPOILT, Source, UnreadableFile, lines, whole
from mgt_core.data.formats.tables import CUT, RawRow
from mgt_core.data.names import PAIR_COLUMNS, SPLIT_NAMES, ColumnRecogniser, normal

MAX_NESTING = 64
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"

# NaN is how pandas writes a missing value. People paste texts with raw tabs, which strict JSON forbids.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_LAST_COMMA = re.compile(r",\s*}$")
_NEXT_TOKEN = re.compile(r"[^\s,]")
_ENDS_EARLY = (errors.XML_ERROR_NO_ELEMENTS, errors.XML_ERROR_UNCLOSED_TOKEN, errors.XML_ERROR_UNCLOSED_CDATA_SECTION)
_BLOCKS = {"p", "para", "paragraph", "s", "sentence", "line"}
_BREAKS = {"p": "\n\n", "br": "\n"}


def read_json_lines(source: Source, recogniser: ColumnRecogniser) -> Iterator[RawRow]:
    """A row for each line. A file that turns out to be one JSON value is read as that."""
    numbered = ((number, line) for number, line in enumerate(lines(source), 1) if not line.isspace())
    head = list(itertools.islice(numbered, 2))
    if head and (head[0][1].strip() in ("[", "{") or (head[0][1].lstrip().startswith("[") and len(head) == 1)):
        source.check_size(MAX_WHOLE_BYTES)
        yield from _document("".join(line for _, line in (*head, *numbered)), source, recogniser)
    else:
        yield from itertools.starmap(_line_row, itertools.chain(head, numbered))


def read_json(source: Source, recogniser: ColumnRecogniser) -> Iterator[RawRow]:
    """The rows of a JSON array or object. A file that turns out to be JSON Lines is read as that."""
    all_lines = list(lines(source, MAX_WHOLE_BYTES))
    filled = [(number, line) for number, line in enumerate(all_lines, 1) if not line.isspace()]
    if len(filled) > 1 and filled[0][1].lstrip().startswith("{") and not _line_row(*filled[0]).problem:
        return itertools.starmap(_line_row, filled)
    return _document("".join(all_lines), source, recogniser)


def read_xml(source: Source, recogniser: ColumnRecogniser) -> Iterator[RawRow]:
    """A row for each element that holds a text."""
    document, cut = _parse(source)
    yield from _rows(document, {}, (), _record_tags(document, recogniser), recogniser)
    if cut and document.children:
        yield RawRow(f"line {cut}", {}, CUT)


def _object_row(where: str, item: Any) -> RawRow:
    if isinstance(item, str):
        return RawRow(where, {"text": item})
    return RawRow(where, item) if isinstance(item, dict) else RawRow(where, {}, "it is not a JSON object")


def _line_row(number: int, line: str) -> RawRow:
    where = f"line {number}"
    try:
        # People who type JSON leave commas after a line's object, and after its last value.
        item = line.strip().removeprefix("\ufeff").removesuffix(",")
        return _object_row(where, _DECODER.decode(item[:-4] + _LAST_COMMA.sub("}", item[-4:])))
    except RecursionError:
        return RawRow(where, {}, TOO_DEEP)
    except ValueError as error:
        problem = f"it is not valid JSON ({getattr(error, 'msg', error)})"
        return RawRow(where, {}, problem if line.endswith("\n") or not line.lstrip().startswith("{") else CUT)


def _document(text: str, source: Source, recogniser: ColumnRecogniser) -> Iterator[RawRow]:
    """An array's items one at a time, so that each has its line and a cut spares those before it."""
    line, counted, position, number, in_array = 1, 0, 0, 0, False
    while token := _NEXT_TOKEN.search(text, position):
        if token[0] == ("]" if in_array else "["):  # several arrays or objects may follow each other
            in_array, position = not in_array, token.end()
            continue
        line, counted, number = line + text.count("\n", counted, token.start()), token.start(), number + 1
        where = f"line {line}, item {number}"
        try:
            item, position = _DECODER.raw_decode(text, token.start())
        except RecursionError:
            raise UnreadableFile(f"{source.name}, {where}: {TOO_DEEP}. Flatten it.") from None
        except ValueError as error:
            partial = _whole_part(text[token.start() :], source, error)
            if not in_array and isinstance(partial, dict):
                yield from (row for row in unwrap(partial, recogniser) or [RawRow("line 1", partial)] if row.values)
            yield RawRow(where if in_array else f"line {text.count(chr(10)) + 1}", {}, CUT)
            return
        alone = not in_array and number == 1 and isinstance(item, dict) and not _NEXT_TOKEN.search(text, position)
        yield from (alone and unwrap(item, recogniser)) or [_object_row(where, item)]
    if in_array:
        yield RawRow(f"line {text.count(chr(10)) + 1}", {}, CUT)


def _whole_part(text: str, source: Source, error: ValueError) -> Any:
    """What precedes the cut in a JSON value, without its last record. Any other fault is an error."""
    # A partial parse forgives every fault, so the fault must lie in the last token.
    rest = error.doc[error.pos :] if isinstance(error, json.JSONDecodeError) else "]"
    unterminated = getattr(error, "msg", "").startswith("Unterminated")
    if not unterminated and not re.fullmatch(r"[\w.+\\\udcff-]{0,12}\s*", rest):
        raise UnreadableFile(f"{source.name} is not valid JSON ({error}): repair or export it again.") from error
    try:
        partial = pydantic_core.from_json(text.encode("utf-8", "ignore"), allow_partial=True)
    except ValueError:
        return None
    if not isinstance(partial, dict):
        return None
    lists = [value for value in partial.values() if isinstance(value, list)]
    if lists and lists[-1] and isinstance(lists[-1][-1], dict):
        lists[-1].pop()
    elif lists and len(lists) == len(partial):  # parallel lists, of which the last is short
        return {key: value[: len(lists[-1])] for key, value in partial.items()}
    else:
        return None
    return partial


def unwrap(document: dict[str, Any], recogniser: ColumnRecogniser) -> list[RawRow]:
    """The rows inside one object that is a whole file. Empty if that object is itself a row."""
    if isinstance(columns := document.get("columns"), list) and isinstance(data := document.get("data"), list):
        items = (dict(zip(map(str, columns), r, strict=False)) if isinstance(r, list) else r for r in data)
        return [_object_row(f"item {number}", item) for number, item in enumerate(items, 1)]
    if any(normal(key) in ("original", *PAIR_COLUMNS) for key in document):
        return []
    rows = []
    beside = names.senses(key for key, value in document.items() if _holds_records(value, recogniser))
    for key, value in document.items():
        if _holds_records(value, recogniser):
            given = {"split": key} if normal(key) in SPLIT_NAMES else {}
            name_path = (names.named(key, beside),)
            inner = (_object_row(f"{key}, item {number}", item) for number, item in enumerate(value, 1))
            rows += [RawRow(row.where, given | row.values, row.problem, name_path) for row in inner]
        elif isinstance(value, dict) and any(map(recogniser.is_text, value)) and not recogniser.is_text(key):
            rows.append(RawRow(f"item {key}", {"id": key} | value))
    texts = [value for key, value in document.items() if recogniser.is_text(key)]
    # Beside several records, a lone text is the file's description.
    if len(rows) > 1 or not texts or _holds_records(texts[0], recogniser):
        return rows
    return _transpose(document) if isinstance(texts[0], list | dict) else []


def _holds_records(value: Any, recogniser: ColumnRecogniser) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return recogniser.names_texts(value[0]) or any(isinstance(v, str) and " " in v for v in value[0].values())


def _transpose(document: dict[str, Any]) -> list[RawRow]:
    """Columns as lists, or as objects by row name, which is how pandas writes a table."""
    columns = {k: dict(enumerate(v, 1)) if isinstance(v, list) else v for k, v in document.items()}
    shared = {key: value for key, value in columns.items() if not isinstance(value, dict)}
    columns = {key: value for key, value in columns.items() if key not in shared}
    if len({tuple(column) for column in columns.values()}) > 1:
        return [RawRow("line 1", {}, "its columns have different lengths")]
    rows = next(iter(columns.values()))
    return [RawRow(f"item {row}", shared | {key: column[row] for key, column in columns.items()}) for row in rows]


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
        kept = {_local(key): value for key, value in attributes.items() if not key.startswith(("xmlns", "xsi:"))}
        element = _Element(_local(tag), parser.CurrentLineNumber + skipped, kept)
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
        parser.Parse(text.lstrip().removesuffix(SPOILT).encode("utf-8", "surrogateescape"), True)
    except expat.ExpatError as error:
        if expat.ErrorString(error.code) not in _ENDS_EARLY:
            raise UnreadableFile(f"{source.name} is not valid XML ({error}): repair or export it again.") from error
        return open_elements[0], error.lineno + skipped
    return open_elements[0], None


def _is_one_text(element: _Element, recogniser: ColumnRecogniser) -> bool:
    """Whether the element is itself a text, perhaps in paragraphs, rather than a set of fields."""
    if element.children and not element.has_own_text:
        return recogniser.is_text(element.tag) and all(child.tag in _BLOCKS for child in element.children)
    return element.has_own_text or not any(map(recogniser.is_text, element.attributes))


def _values(element: _Element, recogniser: ColumnRecogniser) -> dict[str, Any]:
    if _is_one_text(element, recogniser):
        return element.attributes | {"text": element.text()}
    fields = defaultdict[str, list[str]](list)
    for child in element.children:
        listed = child.children and not child.has_own_text and not recogniser.is_text(child.tag)
        fields[child.tag] += [item.text() for item in child.children] if listed else [child.text()]
    return element.attributes | {tag: texts if texts[1:] else texts[0] for tag, texts in fields.items()}


def _walk(parent: _Element, depth: int = 0) -> Iterator[tuple[_Element, int]]:
    for child in parent.children:
        yield child, depth
        yield from _walk(child, depth + 1)


def _record_tags(document: _Element, recogniser: ColumnRecogniser) -> set[str]:
    """Of the elements that hold a text: those with a label, then those that repeat, then the outermost."""
    counts, labelled, depths = Counter[str](), set(), dict[str, int]()
    for element, depth in _walk(document):
        fields = [*element.attributes, *(child.tag for child in element.children)]
        has_label = any(map(recogniser.is_label, fields))
        if recogniser.names_texts(fields) or (element.has_own_text and (has_label or recogniser.is_text(element.tag))):
            counts[element.tag] += 1
            depths[element.tag] = min(depth, depths.get(element.tag, depth))
            labelled |= {element.tag} if has_label else set()
    merits = {tag: (tag in labelled, count > 1, -depths[tag]) for tag, count in counts.items()}
    if not merits:  # no name is known, so the root's children are shown as they are
        return {element.tag for element, depth in _walk(document) if depth == 1}
    best = max(merits.values())
    return {tag for tag, (label, _, depth) in merits.items() if (label, depth) == (best[0], best[2])}


def _rows(
    parent: _Element, given: dict[str, str], name_path: names.NamePath, tags: set[str], recogniser: ColumnRecogniser
) -> Iterator[RawRow]:
    """`given` is what an ancestor such as <train> says of all that it holds, and `name_path` names the ancestors."""
    beside = names.senses(element.tag for element in parent.children if element.children)
    for element in parent.children:
        if element.tag not in tags:
            named = {"split": element.tag} if normal(element.tag) in SPLIT_NAMES else {}
            yield from _rows(element, given | named, (*name_path, names.named(element.tag, beside)), tags, recogniser)
        elif element.closed:
            yield RawRow(f"line {element.line}", given | _values(element, recogniser), name_path=name_path)
