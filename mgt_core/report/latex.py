"""Tables for a paper. Users' names stay text."""

import textwrap
import unicodedata
from collections.abc import Iterable

from mgt_core.report.cells import Cell, Table

PREAMBLE = "% These tables need \\usepackage[T1]{fontenc} and \\usepackage{booktabs,graphicx}."
_ROWS, _HEADER_WIDTH = 40, 12
_SPECIAL = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    # After the end of a row, these two would be read as part of it.
    "[": "{[}",
    "*": "{*}",
    "]": "{]}",
    "-": "-{}",
    "–": "--",
    "…": r"\dots{}",
    "×": r"$\times$",
    "≥": r"$\geq$",
}


def escaped(text: str) -> str:
    """A character that pdfLaTeX cannot set without further packages is given by its number."""

    def one(character: str) -> str:
        plain = (character.isascii() and character.isprintable()) or (character.isalpha() and "À" <= character <= "ÿ")
        return _SPECIAL.get(character) or (character if plain else f"U+{ord(character):04X}")

    return "".join(map(one, " ".join(unicodedata.normalize("NFC", text).split())))


def _line(cells: Iterable[Cell]) -> str:
    shown = (
        escaped(cell.text) + (rf" {{\scriptsize ({escaped(cell.detail)})}}" if cell.detail else "") for cell in cells
    )
    return " & ".join(shown) + r" \\"


def _header(text: str, alignment: str) -> str:
    """In short lines, so that a wide table need not shrink as much."""
    lines = textwrap.wrap(text, _HEADER_WIDTH, break_long_words=False, break_on_hyphens=False)
    return rf"\shortstack[{alignment}]{{" + r"\\".join(map(escaped, lines)) + "}"


def latex_table(table: Table) -> str:
    """A long table becomes several, each of which fits a page."""
    notes = [f"({number}) n/a: {note}." for number, note in enumerate(table.notes, 1)]
    columns = "".join("lr"[index >= table.left] for index in range(len(table.headers)))
    parts = []
    for start in range(0, len(table.rows), _ROWS):
        caption = f"{table.title}, continued." if start else " ".join([f"{table.title}.", table.caption, *notes])
        parts += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escaped(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(map(_header, table.headers, columns)) + r" \\",
            r"\midrule",
            *map(_line, table.rows[start : start + _ROWS]),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            *[r"\clearpage"] * (len(table.rows) > _ROWS),
        ]
    return "\n".join(parts)
