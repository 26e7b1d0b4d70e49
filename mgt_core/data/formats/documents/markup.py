"""RTF and LaTeX, without their markup."""

import re
from typing import Any

from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, Source, whole
from mgt_core.data.formats.documents.pages import Pages, is_tiny, is_white, kind_of_style
from mgt_core.text.left_out import CODE, QUOTATION, REFERENCES, TABLE

# Unicode keeps these for a program's own use, so no text holds them. They carry a reader's notes through a converter.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_NOTE = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")
_RTF_TOKEN = re.compile(r"\\([a-z]+)(-?\d+)? ?|\\.|[{}]", re.DOTALL)
_RTF_WORDS = frozenset(
    {"v", "deleted", "cf", "fs", "highlight", "cb", "chcbpat", "cbpat", "li", "fi", "s", "intbl", "ls"}
)
_RTF_OF_PARAGRAPHS = ("li", "fi", "s", "intbl", "ls", "cbpat")
_RTF_BACKGROUNDS = ("highlight", "cb", "chcbpat", "cbpat")
_LATEX_KINDS = {
    **dict.fromkeys(("quote", "quotation", "displayquote", "verse"), QUOTATION),
    **dict.fromkeys(("tabular", "tabularx", "longtable", "table", "table*"), TABLE),
    "thebibliography": REFERENCES,
}
_LATEX_CODE = re.compile(r"\\begin\{(verbatim|lstlisting|minted|comment)\}(.*?)\\end\{\1\}", re.DOTALL)
_LATEX_DROPPED = (
    *("footnote", "label", "cite", "citep", "citet", "parencite", "autocite", "textcite", "ref", "bibitem", "url"),
    *("vspace", "hspace", "includegraphics", "bibliography", "bibliographystyle", "pagestyle", "thispagestyle"),
    *("input", "include", "color", "pagenumbering", "title", "author", "date"),
)
_LATEX_WITH_SETTINGS = {"minipage": "[[[{", "multicols": "{", "spacing": "{", "wrapfigure": "[{{", "tabularx": "{{"}
_LATEX_COMMENT = re.compile(r"(\\url\{[^}\n]*\}|\\href\{[^}\n]*\}|\\.)|%[^\n]*")
_LATEX_DRAFT = re.compile(r"\\iffalse\b.*?\\(?:fi|else)\b", re.DOTALL)
_LATEX_HEADINGS = ("part", "chapter", "section", "subsection", "subsubsection", "paragraph")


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
        is_pale = now.get("cf") in whites and all(now.get(key, 0) in (0, *whites) for key in _RTF_BACKGROUNDS)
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

    def coloured(node: Any, l2tobj: Any) -> str:
        colour, content = (l2tobj.nodelist_to_text([part]) for part in node.nodeargd.argnlist[-2:])
        pages.write(content * is_white(colour), hidden=True)
        return "" if is_white(colour) else str(content)

    def without_comment(match: re.Match[str]) -> str:
        return match[1].replace("%", "") if match[1] and match[1][2:] else match[1] or "%"

    text = _LATEX_DRAFT.sub("", _LATEX_COMMENT.sub(without_comment, _LATEX_CODE.sub(set_aside, text)))
    text = text.rpartition("\\begin{document}")[2].partition("\\end{document}")[0]
    if re.search(r"\\(?:input|include)\{", text):
        pages.cautions.append("It takes in other LaTeX files, which were not read: judge its PDF, or those files too.")
    syntax, meaning = latexwalker.get_default_latex_context_db(), latex2text.get_default_latex_context_db()
    shapes = dict.fromkeys(_LATEX_DROPPED, "*[[{") | {"href": "{{", "textcolor": "[{{", "setlength": "{{"}
    settings = [macrospec.EnvironmentSpec(name, shape) for name, shape in _LATEX_WITH_SETTINGS.items()]
    syntax.add_context_category("ours", [macrospec.MacroSpec(*pair) for pair in shapes.items()], settings, prepend=True)
    meaning.set_unknown_macro_spec(
        latex2text.MacroTextSpec("", discard=False)
    )  # or a font's command would lose its words
    macros = [latex2text.MacroTextSpec(name, discard=True) for name in (*_LATEX_DROPPED, "maketitle", "setlength")]
    macros += [latex2text.MacroTextSpec("textcolor", coloured)]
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
