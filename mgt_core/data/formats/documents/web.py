"""Web pages and e-mail, as a browser or a mail program shows them."""

import email.policy
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from email.message import EmailMessage
from typing import Any, NamedTuple

import lxml.html
from lxml import etree

from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, Source, whole
from mgt_core.data.formats.documents.pages import Pages, is_tiny, is_white, kind_of_style, points
from mgt_core.text.left_out import CODE, QUOTATION, TABLE

_UNSEEN_TAGS = frozenset({"head", "title", "script", "style", "template", "noscript", "nav", "del", "rt", "svg"})
_BLOCK_TAGS = frozenset(
    {"p", "div", "li", "dd", "dt", "tr", "td", "th", "section", "article", "header", "footer", "main", "aside", "body"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "figcaption", "caption", "ul", "ol", "hr", "textarea"}
)
_KIND_OF_TAG = {"blockquote": QUOTATION, "pre": CODE, "caption": TABLE}
_SIGNATURES = frozenset({".gmail_signature", ".moz-signature", "#Signature"})
_SPECIFICITY = {"#": 100, ".": 10}
_ENDING = re.compile(r"</(?:html|body)\s*>", re.IGNORECASE)
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_SETTING = re.compile(r"(?<![a-z-])([a-z-]+)\s*:\s*([^;!]+)")
_EARLIER_MESSAGE = re.compile(r"^(?:-+ ?Original Message ?-+|From: .*\n\s*(?:Sent|Date): )", re.MULTILINE)
Style = dict[str, str]


class _Rule(NamedTuple):
    names: frozenset[str]
    """The tag, classes and id that an element must have."""
    order: tuple[int, int]
    settings: Style


def read_html(source: Source, pages: Pages) -> None:
    # A browser goes on after the closing tags, and the parser would stop.
    text = _ENDING.sub("", whole(source))
    with source.parsed_as("HTML"):
        parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
        root = lxml.html.document_fromstring(f"{text}<p>".encode("utf-8", "replace"), parser)
    rules = defaultdict(list)
    for rule in _rules(" ".join(sheet.text or "" for sheet in root.iter("style"))):
        rules[min(rule.names)].append(rule)
    # A style sheet that is not at hand may give white text a background.
    styles: list[Style] = [{"shaded": ""} if root.find(".//link[@rel='stylesheet']") is not None else {}]
    cells, walk = list[int](), etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag, is_start = element.tag, event == "start"
        if tag in _BLOCK_TAGS:
            is_plain = tag == "p" and not is_start and points(styles[-1].get("text-indent", "")) >= 0
            pages.end(styles[-1].get("kind"), points(styles[-1].get("margin-left", "")) if is_plain else 0)
        if tag in ("td", "th"):
            cells.append(len(pages.paragraphs)) if is_start else pages.end_cell(cells.pop())
        styles.append(_style(element, rules, styles[-1])) if is_start else styles.pop()
        if is_start and (tag in _UNSEEN_TAGS or _SIGNATURES & _names(element)):
            walk.skip_subtree()
            continue
        content = (element.text if is_start else element.tail) or ""
        content = content if styles[-1].get("kind") == CODE else re.sub(r"[ \t\r\n]+", " ", content)
        pages.write("\n" if is_start and tag == "br" else content, hidden=_is_hidden(styles[-1]))


def _rules(sheet: str) -> Iterator[_Rule]:
    """A rule that depends on other elements, or on the medium, may not apply. So it can show text, but not hide it."""
    is_conditional = False
    for number, block in enumerate(_CSS_COMMENT.sub("", sheet).split("}")):
        *before, body = block.split("{")
        is_conditional = len(before) > 1 or (is_conditional and bool(before))
        for selector in before[-1].split(",") if before else ():
            *context, last = re.split(r"[\s>+~]+", selector.strip())
            settings = dict(_SETTING.findall(body.lower()))
            if context or is_conditional or re.search(r"[:\[]", last):
                settings = {key: value for key, value in settings.items() if not _is_hidden({key: value.strip()})}
            if names := frozenset(re.findall(r"[.#]?[\w-]+", re.split(r"[:\[]", last)[0])):
                yield _Rule(names, (sum(_SPECIFICITY.get(name[0], 1) for name in names), number), settings)


def _names(element: Any) -> set[str]:
    return {str(element.tag), f"#{element.get('id')}", *(f".{name}" for name in element.get("class", "").split())}


def _style(element: Any, rules: Mapping[str, list[_Rule]], around: Style) -> Style:
    names, own = _names(element), {"color": element.get("color")} if element.get("color") else {}
    for rule in sorted((r for name in names for r in rules.get(name, ()) if r.names <= names), key=lambda r: r.order):
        own |= rule.settings
    own = {
        key: value.strip() for key, value in (own | dict(_SETTING.findall(element.get("style", "").lower()))).items()
    }
    inherited = {key: value for key, value in around.items() if key not in ("margin-left", "display", "opacity")}
    style = inherited | own
    if element.get("hidden") is not None or _is_hidden({key: own.get(key, "") for key in ("display", "opacity")}):
        style["visibility"] = "hidden"
    classes = element.get("class", "").split() if element.tag in ("p", "div") else ()
    if kind := _KIND_OF_TAG.get(element.tag) or next(filter(None, map(_kind_of_class, classes)), None):
        style["kind"] = kind
    behind = [value for key, value in own.items() if key in ("background", "background-color", "background-image")]
    if any(
        each and not is_white(each) and each not in ("transparent", "none")
        for each in [*behind, element.get("bgcolor")]
    ):
        style["shaded"] = ""
    return style


def _kind_of_class(name: str) -> str | None:
    """Only the names that word processors give count, as in MsoQuote. A site's own, such as no-code, mean anything."""
    return None if re.search("[-_]", name) else kind_of_style(name)


def _is_hidden(style: Style) -> bool:
    size = style.get("font-size", "")
    is_gone = style.get("visibility") == "hidden" or style.get("display") == "none" or style.get("opacity") == "0"
    is_small = bool(re.fullmatch(r"0|[\d.]+p[tx]", size)) and is_tiny(points(size))
    colour = style.get("color", "").replace(" ", "").replace("rgb(255,255,255)", "white")
    return is_gone or is_small or ("shaded" not in style and is_white(colour))


def read_email(source: Source, pages: Pages) -> None:
    """Its body, in which earlier messages are quotations, and then each attachment, as an essay is often one."""
    source.check_size(MAX_WHOLE_BYTES)
    with source.parsed_as("an e-mail"):
        message = email.message_from_bytes(source.stream.read(), policy=email.policy.default)
        assert isinstance(message, EmailMessage)
        if (body := message.get_body(("html", "plain"))) is not None:
            # Without a stated character set, the library would assume ASCII.
            stated = body.get_content().encode() if body.get_content_charset() else body.get_payload(decode=True)
            assert isinstance(stated, bytes)
            first = len(pages.paragraphs)
            if body.get_content_subtype() == "html":
                pages.embed("body.html", stated)
            else:
                pages.embed("body.txt", re.split(rb"\n-- \r?\n", stated)[0])
            pages.quote_from(_EARLIER_MESSAGE, first)
        for part in message.walk():
            if part is not body and part.get_content_maintype() != "image" and (name := part.get_filename()):
                content = part.get_payload(decode=True)
                pages.embed(name, content if isinstance(content, bytes) else b"")
