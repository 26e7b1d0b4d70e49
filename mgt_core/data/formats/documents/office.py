"""Word and OpenDocument files, as they look with all tracked changes accepted.

Headers, footers, footnotes and comments are not read. The XML is read directly, as the libraries for Word refuse
Strict files and dangling links, which Word opens.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from mgt_core.data.formats.decoding import Source, UnreadableFile
from mgt_core.data.formats.documents.pages import Pages, is_tiny, is_white, kind_of_style, points
from mgt_core.text.left_out import REFERENCES, TABLE

Element = Any
_OLD_CONTAINER = bytes.fromhex("d0cf11e0")
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "line-break": "\n"}
_NOT_SHOWN = frozenset({"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "sdtEndPr", "instrText", "delText"})
_NOT_IN_THE_BODY = frozenset({"note", "annotation", "tracked-changes", "ruby-text", "desc", "title", "placeholder"})
_MOST_SPACES = 100


def _parse(archive: ZipFile, name: str) -> Element:
    """Without namespaces, which are all that sets Strict Open XML apart from the usual kind."""
    root = etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False, remove_comments=True))
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2]
        for key, value in list(element.attrib.items()):
            element.set(str(key).rpartition("}")[2], value)
    return root


def read_word(source: Source, pages: Pages) -> None:
    if source.stream.read(len(_OLD_CONTAINER)) == _OLD_CONTAINER:
        raise UnreadableFile(
            f"{source.name} is encrypted, or in the old .doc format: save it as .docx, with no password."
        )
    with source.parsed_as("a Word document"):
        source.check_archive()
        with ZipFile(source.stream) as archive:
            _Word(archive, pages).read()


class _Word:
    def __init__(self, archive: ZipFile, pages: Pages) -> None:
        self._archive, self._pages = archive, pages
        self._main = next(target for kind, target in self._links("").values() if kind == "officeDocument")
        self._linked = self._links(self._main)
        sheets = (_parse(archive, target) for kind, target in self._linked.values() if kind == "styles")
        self._styles = {style.get("styleId"): style for sheet in sheets for style in sheet.iter("style")}
        self._boxes: list[Element] = []
        self._is_dark = False

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the place of each part that this one links to and that is there, by the link's id."""
        folder, name = posixpath.split(part)
        names = {name.lower(): name for name in self._archive.namelist()}
        listed = names.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())
        links = {}
        for link in _parse(self._archive, listed) if listed else ():
            place = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", "")))).lstrip("/")
            if place.lower() in names:
                links[link.get("Id")] = link.get("Type", "").rpartition("/")[2], names[place.lower()]
        return links

    def read(self) -> None:
        root = _parse(self._archive, self._main)
        if root.tag != "document":
            raise ValueError("it is another kind of Office file")
        self._is_dark = any(not is_white(each.get("color", "white")) for each in root.findall("background"))
        self._children(root)

    def _children(self, parent: Element) -> None:
        for element in parent.iterchildren(etree.Element):
            self._element(element)

    def _element(self, element: Element) -> None:
        tag, pages = element.tag, self._pages
        if tag in _NOT_SHOWN or any(element.find(path) is not None for path in ("sdtPr/showingPlcHdr", "trPr/del")):
            return
        if tag == "p":
            self._paragraph(element)
        elif tag == "tc":
            with pages.cell():
                self._children(element)
        elif tag == "txbxContent":
            self._boxes.append(element)
        elif tag == "altChunk":
            _, place = self._linked[element.get("id")]
            pages.embed(place, self._archive.read(place))
        elif tag == "AlternateContent":  # the same thing twice: a text box, or an emoji that only its fallback spells
            forms = [form for form in element if form.find(".//t") is not None]
            self._children(forms[0] if forms else element)
        elif tag == "t":
            pages.write(element.text or "", hidden=self._is_hidden(element.getparent()))
        elif tag in _SIGNS:
            pages.write(_SIGNS[tag], hidden=self._is_hidden(element.getparent()))
        else:
            self._children(element)

    def _paragraph(self, paragraph: Element) -> None:
        self._children(paragraph)
        if any(paragraph.find(f"pPr/rPr/{mark}") is not None for mark in ("del", "moveFrom")):
            return  # its end is deleted, so the next paragraph goes on with it
        settings = list(self._settings(paragraph.find("pPr"), "pStyle", "pPr"))
        names = [style.find("name") for style in self._inherited(_value(paragraph, "pPr/pStyle"))]
        ids = [_value(paragraph, "pPr/pStyle") or "", *(name.get("val", "") for name in names if name is not None)]
        kind = next(filter(None, map(kind_of_style, ids)), TABLE if ids[0].lower().startswith("toc") else None)
        in_list = any(each.find("numPr") is not None for each in settings) or ids[0].lower().startswith("list")
        lefts = (ind.get("left") or ind.get("start") for each in settings for ind in each.findall("ind"))
        left = next(filter(None, lefts), "0")
        hangs = any(each.find("ind[@hanging]") is not None for each in settings)
        self._pages.end(kind, 0 if in_list or hangs else points(left) or points(f"{left}pt") / 20)
        boxes, self._boxes = self._boxes, []
        for box in boxes:
            self._children(box)

    def _inherited(self, name: str | None) -> Iterator[Element]:
        """A style, and then those that it is based on."""
        seen = set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = _value(self._styles[name], "basedOn")

    def _settings(self, own: Element | None, style_tag: str, tag: str) -> Iterator[Element]:
        if own is not None:
            yield own
            yield from (each for style in self._inherited(_value(own, style_tag)) for each in style.findall(tag))

    def _is_hidden(self, run: Element) -> bool:
        """Marked as hidden, too small to read, or white with nothing behind it."""
        paragraph = next(run.iterancestors("p"), run)
        of_paragraph = (each for s in self._inherited(_value(paragraph, "pPr/pStyle")) for each in s.findall("rPr"))
        settings = [*self._settings(run.find("rPr"), "rStyle", "rPr"), *of_paragraph]

        def setting(tag: str, default: str) -> str:
            return str(next((found.get("val", "1") for each in settings for found in each.findall(tag)), default))

        size = setting("sz", "24")
        if setting("vanish", "0") not in ("0", "false", "off") or (size.isdecimal() and is_tiny(int(size) / 2)):
            return True
        return is_white(setting("color", "")) and not self._is_shaded(run, paragraph)

    def _is_shaded(self, run: Element, paragraph: Element) -> bool:
        """A shape may have any colour, so white text in one is taken to be seen."""
        settings = [*self._settings(paragraph.find("pPr"), "pStyle", "pPr"), *run.findall("rPr")]
        settings += (each for cell in run.iterancestors("tc") for each in cell.findall("tcPr"))
        for table in run.iterancestors("tbl"):
            settings += [*table.findall("tblPr"), *self._inherited(_value(table, "tblPr/tblStyle"))]
        fills = (shade.get("fill", "auto") for each in settings for shade in each.iter("shd"))
        is_filled = any(fill != "auto" and not is_white(fill) for fill in fills)
        is_inside = next(run.iterancestors("txbxContent"), None) is not None
        return self._is_dark or is_filled or is_inside or _value(run, "rPr/highlight") not in (None, "white", "none")


def _value(element: Element, path: str) -> str | None:
    return None if (found := element.find(path)) is None else found.get("val")


def read_open_document(source: Source, pages: Pages) -> None:
    with source.parsed_as("an OpenDocument text"):
        source.check_archive()
        with ZipFile(source.stream) as archive:
            names = archive.namelist()
            if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise UnreadableFile(f"{source.name} is encrypted: save a copy without its password.")
            content, *others = (_parse(archive, name) for name in ("content.xml", *({"styles.xml"} & {*names})))
        styles = {style.get("name"): style for root in (*others, content) for style in root.iter("style")}
        _OpenDocument(styles, pages).read(content.findall("body/text")[0], {})


class _OpenDocument:
    def __init__(self, styles: Mapping[str, Element], pages: Pages) -> None:
        self._styles, self._pages = styles, pages
        self._boxes: list[Element] = []

    def _settings(self, element: Element) -> dict[str, str]:
        """What its style and that style's parents say, with the names of all of them under "names"."""
        name, names, settings = element.get("style-name"), list[str](), dict[str, str]()
        while name and name not in names:
            names.append(name)
            style = self._styles.get(name, ())
            settings = {key: value for properties in style for key, value in properties.items()} | settings
            name = self._styles[name].get("parent-style-name") if name in self._styles else None
        return settings | {"names": " ".join(names)}

    def read(self, element: Element, around: Mapping[str, str]) -> None:
        tag, pages, own = element.tag, self._pages, self._settings(element)
        settings = {**around, **own}
        is_paragraph, size = tag in ("p", "h"), settings.get("font-size", "")
        behind = settings.get("background-color", "transparent")
        on_paper = (behind == "transparent" or is_white(behind)) and "in a shape" not in settings
        hidden = settings.get("display") == "none" or "hidden" in settings or tag == "hidden-text"
        hidden |= (size.endswith("pt") and is_tiny(points(size))) or (on_paper and is_white(settings.get("color", "")))
        settings |= {"hidden": ""} if element.get("display") == "none" else {}
        settings |= {"in a shape": ""} if tag in ("table-cell", "text-box") else {}
        settings |= {"in a list": ""} if tag == "list" else {"cited": ""} if tag == "bibliography" else {}
        spaces = " " * min(int(element.get("c", 1)), _MOST_SPACES) if tag == "s" else ""
        pages.write(_SIGNS.get(tag, spaces) + _collapsed(element.text), hidden=hidden)
        for child in element.iterchildren(etree.Element):
            if child.tag in ("text-box", "custom-shape"):
                self._boxes.append(child)
            elif child.tag == "table-cell":
                with pages.cell():
                    self.read(child, settings)
            elif child.tag not in _NOT_IN_THE_BODY and not child.tag.endswith("-source"):
                self.read(child, settings)
            pages.write(_collapsed(child.tail), hidden=hidden)
        if is_paragraph:
            is_plain = "in a list" not in settings and points(own.get("text-indent", "")) >= 0
            kind = REFERENCES if "cited" in settings else kind_of_style(own["names"])
            pages.end(kind, points(own.get("margin-left", "")) if is_plain else 0)
        if is_paragraph or tag == "text":
            boxes, self._boxes = self._boxes, []
            for box in boxes:
                self.read(box, {})


def _collapsed(text: str | None) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text or "")
