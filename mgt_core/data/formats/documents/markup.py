"""HTML, RTF, LaTeX and e-mail, without their markup."""

import email.policy
import re
from collections.abc import Mapping
from contextlib import nullcontext
from email.message import EmailMessage
from typing import Any

import lxml.html
from lxml import etree

from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, Source, whole
from mgt_core.data.formats.documents.office import points
from mgt_core.data.formats.documents.pages import Pages, is_tiny, is_white, kind_of_style
from mgt_core.text.left_out import CODE, QUOTATION, REFERENCES, TABLE

_UNSEEN_TAGS = frozenset({"head", "script", "style", "template", "noscript", "nav", "del", "rt", "rp", "svg", "select"})
_BLOCK_TAGS = frozenset(
    {"p", "div", "li", "dd", "dt", "tr", "td", "th", "section", "article", "header", "footer", "main", "aside", "body"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "figcaption", "caption", "ul", "ol", "hr", "textarea"}
)
_KIND_OF_TAG = {"blockquote": QUOTATION, "pre": CODE, "caption": TABLE}
_RULE = re.compile(r"([^{}]+)\{([^{}]*)\}")
# Unicode keeps these for a program's own use, so no text holds them. They carry a reader's notes through a converter.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_NOTE = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")
_RTF_TOKEN = re.compile(r"\\([a-z]+)(-?\d+)? ?|\\.|[{}]", re.DOTALL)
_RTF_WORDS = frozenset({"v", "deleted", "cf", "fs", "highlight", "cb", "li", "fi", "s", "intbl", "ls"})
_RTF_OF_PARAGRAPHS = ("li", "fi", "s", "intbl", "ls")
_LATEX_KINDS = {
    **dict.fromkeys(("quote", "quotation", "displayquote", "verse"), QUOTATION),
    **dict.fromkeys(("tabular", "tabularx", "longtable", "table", "table*"), TABLE),
    "thebibliography": REFERENCES,
}
_LATEX_CODE = re.compile(r"\\begin\{(verbatim|lstlisting|minted|comment)\}(.*?)\\end\{\1\}", re.DOTALL)
_LATEX_DROPPED = ("footnote", "label", "cite", "citep", "citet", "parencite", "autocite", "textcite", "ref", "bibitem")
_LATEX_HEADINGS = ("part", "chapter", "section", "subsection", "subsubsection", "paragraph")


def read_html(source: Source, pages: Pages) -> None:
    write_html(whole(source), source, pages)


def write_html(text: str, source: Source, pages: Pages) -> None:
    """Of style sheets, it follows the rules for one tag, class or id that stand in the file itself."""
    with source.parsed_as("HTML"):
        parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
        root = lxml.html.document_fromstring(f"{text} ".encode("utf-8", "replace") + b"<p>", parser)
        rules: dict[str, str] = {}
        for sheet in root.iter("style"):
            for selectors, settings in _RULE.findall(
                re.sub(r"@media[^{]*\{(?:[^{}]*\{[^{}]*\})*", "", sheet.text or "")
            ):
                for selector in map(str.strip, selectors.split(",")):
                    rules[selector] = f"{rules.get(selector, '')};{settings}"
        _html_element(root, rules, {}, pages)


def _html_element(element: Any, rules: Mapping[str, str], around: Mapping[str, str], pages: Pages) -> None:
    tag, classes = element.tag, element.get("class", "").split()
    names = [tag, *(f"{start}.{name}" for name in classes for start in ("", tag)), f"#{element.get('id')}"]
    declared = ";".join([*(rules.get(name, "") for name in names), element.get("style", "")]).lower()
    own = {key: value.strip() for key, value in re.findall(r"([a-z-]+)\s*:\s*([^;!]+)", declared)}
    own |= {"color": element.get("color")} if element.get("color") else {}
    style = {**around, **own}
    if element.get("hidden") is not None or own.get("display") == "none" or own.get("opacity") in ("0", "0.0"):
        style["visibility"] = "hidden"
    if kind := _KIND_OF_TAG.get(tag) or (tag in _BLOCK_TAGS and kind_of_style(" ".join(classes).replace("_", " "))):
        style["kind"] = kind
    behind = own.get("background-color") or own.get("background") or element.get("bgcolor") or "white"
    style |= {} if is_white(behind) or behind in ("transparent", "none") else {"shaded": ""}
    size = style.get("font-size", "")
    hidden = style.get("visibility") == "hidden" or bool(re.fullmatch(r"0|[\d.]+p[tx]", size) and is_tiny(points(size)))
    hidden |= "shaded" not in style and is_white(
        style.get("color", "").replace(" ", "").replace("rgb(255,255,255)", "fff")
    )

    def write(text: str | None) -> None:
        pages.write(
            (text or "") if style.get("kind") == CODE else re.sub(r"[ \t\r\n]+", " ", text or ""), hidden=hidden
        )

    with pages.cell() if tag in ("td", "th") else nullcontext():
        if tag in _BLOCK_TAGS:
            pages.end(around.get("kind"))
        pages.write("\n" * (tag == "br"), hidden=hidden)
        write(element.text)
        for child in element.iterchildren(etree.Element):
            if child.tag not in _UNSEEN_TAGS:
                _html_element(child, rules, style, pages)
            write(child.tail)
        if tag in _BLOCK_TAGS:
            is_plain = tag == "p" and points(own.get("text-indent", "")) >= 0
            pages.end(style.get("kind"), points(own.get("margin-left", "")) if is_plain else 0)


def read_rtf(source: Source, pages: Pages) -> None:
    """striprtf decodes the text, but knows nothing of formatting. So that goes through it as notes in the text."""
    from striprtf.striprtf import rtf_to_text

    source.check_size(MAX_WHOLE_BYTES)
    raw, stack = source.stream.read().decode("latin-1"), [dict[str, int]()]
    table = re.search(r"\\colortbl([^}]*)", raw)
    colours = [re.findall(r"\d+", colour)[-3:] for colour in (table[1] if table else "").split(";")]
    whites = {n for n, parts in enumerate(colours) if is_white("".join(f"{int(part):02x}" for part in parts))}
    styles = {int(n): name for n, name in re.findall(r"\{\\s(\d+)\\?[^;{}]*?\\[a-z]+-?\d* ([^\\;{}]+);\}", raw)}

    def note(token: re.Match[str]) -> str:
        word, now = token[1], stack[-1]
        if token[0] == "{":
            stack.append(dict(now))
            return token[0]
        if token[0] == "}" and stack[1:]:
            stack.pop()
        elif word in ("pard", "plain"):
            stack[-1] = {key: value for key, value in now.items() if (key in _RTF_OF_PARAGRAPHS) == (word == "plain")}
        elif word in _RTF_WORDS:
            now[word] = int(token[2] or 1)
        elif word in ("par", "cell", "sect") or token[0] in ("\\\n", "\\\r"):
            indent = 0 if now.get("fi", 0) < 0 or "ls" in now else now.get("li", 0)
            return f"{_OPEN}{word or 'par'} {indent} {now.get('s', 0)} {now.get('intbl', 0)}{_CLOSE}"
        else:
            return "" if word == "row" else token[0]
        now = stack[-1]
        is_pale = now.get("cf") in whites and all(now.get(key, 0) in (0, *whites) for key in ("highlight", "cb"))
        is_hidden = now.get("v") or is_tiny(now.get("fs", 24) / 2) or (is_pale and "intbl" not in now)
        return f"{token[0]}{_OPEN}{'deleted' if now.get('deleted') else 'hidden' if is_hidden else 'seen'}{_CLOSE}"

    with source.parsed_as("RTF"):
        if not raw.lstrip("\xef\xbb\xbf \r\n").startswith("{\\rtf"):
            raise ValueError("it does not begin as such a file does")
        # A link keeps its words, and loses its address.
        text = rtf_to_text(_RTF_TOKEN.sub(note, raw).replace("HYPERLINK", "LINK"))  # type: ignore[no-untyped-call]
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # an emoji comes as two halves
    state, cell_start = "seen", None
    for number, piece in enumerate(_NOTE.split(text)):
        if number % 2 == 0:
            pages.write("" if state == "deleted" else piece, hidden=state == "hidden")
        elif " " not in piece:
            state = piece
        elif state != "deleted":
            word, indent, style, in_table = piece.split()
            cell_start = (
                len(pages.paragraphs) if cell_start is None and (word == "cell" or in_table != "0") else cell_start
            )
            pages.end(kind_of_style(styles.get(int(style), "")), int(indent) / 20)
            if word == "cell":
                pages.end_cell(cell_start or 0)
                cell_start = None


def read_latex(source: Source, pages: Pages) -> None:
    """The body of the document. Comments, citations and footnotes are dropped, and other files are not followed."""
    from pylatexenc import latex2text, latexwalker, macrospec

    text, code = whole(source), list[str]()

    def set_aside(match: re.Match[str]) -> str:
        code.append("" if match[1] == "comment" else match[2])
        return f"{_OPEN}{len(code) - 1}{_CLOSE}"

    def environment(node: Any, l2tobj: Any) -> str:
        kind, content = _LATEX_KINDS[node.environmentname], l2tobj.nodelist_to_text(node.nodelist)
        return f"{_OPEN}{kind}{_CLOSE}{content}{_OPEN}{_CLOSE}"

    def heading(node: Any, l2tobj: Any) -> str:
        return f"\n\n{l2tobj.nodelist_to_text(node.nodeargd.argnlist[-1:])}\n\n"

    body = re.search(r"^[^%\n]*?\\begin\{document\}(.*?)(?:\\end\{document\}|\Z)", text, re.DOTALL | re.MULTILINE)
    text = _LATEX_CODE.sub(set_aside, body[1] if body else text)
    if re.search(r"^[^%\n]*\\(?:input|include)\{", text, re.MULTILINE):
        pages.cautions.append("It takes in other LaTeX files, which were not read: judge its PDF, or those files too.")
    syntax, meaning = latexwalker.get_default_latex_context_db(), latex2text.get_default_latex_context_db()
    arguments = [*(macrospec.MacroSpec(name, "*[[{") for name in _LATEX_DROPPED), macrospec.MacroSpec("href", "{{")]
    syntax.add_context_category("ours", arguments, prepend=True)
    macros = [
        latex2text.MacroTextSpec(name, discard=True) for name in (*_LATEX_DROPPED, "maketitle", "includegraphics")
    ]
    macros += [latex2text.MacroTextSpec(name, heading) for name in _LATEX_HEADINGS]
    macros += [latex2text.MacroTextSpec("href", "%(2)s"), latex2text.MacroTextSpec("item", "\n\n")]
    environments = [latex2text.EnvironmentTextSpec(name, environment) for name in _LATEX_KINDS]
    meaning.add_context_category("ours", macros, environments, prepend=True)
    with source.parsed_as("LaTeX"):
        text = latex2text.LatexNodes2Text(meaning).latex_to_text(text, latex_context=syntax)
    kinds: list[str | None] = [None]
    for number, piece in enumerate(_NOTE.split(text)):
        if number % 2 == 0:
            for paragraph in re.split(r"\n\s*\n", piece):
                pages.write(re.sub(r" (?=[.,;:](?: |$))", "", " ".join(paragraph.split())))
                pages.end(kinds[-1])
        elif piece.isdecimal():
            pages.write("".join(code[int(piece) : int(piece) + 1]))
            pages.end(CODE)
        else:
            kinds = [*kinds, piece] if piece else kinds[:-1] or [None]


def read_email(source: Source, pages: Pages) -> None:
    """Its body without quoted replies, and then each attachment, as an essay is often one."""
    source.check_size(MAX_WHOLE_BYTES)
    with source.parsed_as("an e-mail"):
        message = email.message_from_bytes(source.stream.read(), policy=email.policy.default)
        assert isinstance(message, EmailMessage)
        if (body := message.get_body(("html", "plain"))) is not None:
            # Without a stated character set, the library would assume ASCII.
            stated = body.get_content().encode() if body.get_content_charset() else body.get_payload(decode=True)
            assert isinstance(stated, bytes)
            if body.get_content_subtype() == "html":
                pages.embed("body.html", stated)
            else:
                pages.embed("body.txt", re.split(rb"\n-- \r?\n", stated)[0])
        for part in message.walk():
            if part is not body and part.get_content_maintype() != "image" and (name := part.get_filename()):
                content = part.get_payload(decode=True)
                pages.embed(name, content if isinstance(content, bytes) else b"")
