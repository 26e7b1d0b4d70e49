"""Results as files: tables in CSV, JSON, Markdown and LaTeX, and a trained detector's model card."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import registry
from mgt_core.report.findings import Findings
from mgt_core.report.tables import Cell, Table, held_out_table
from mgt_core.report.wording import describe_fit
from mgt_core.store.detectors import CARD, DetectorSummary, weights_of
from mgt_core.store.evaluations import TABLES, Evaluation
from mgt_core.store.files import write_atomically
from mgt_core.store.predictions import to_line

# A bare address would become a link, and $ starts a formula on some sites.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$@]|:(?=//)|(?<=www)\.")
_PREAMBLE = "% These tables need \\usepackage[T1]{fontenc} and \\usepackage{booktabs,graphicx}."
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
_FORMAT = "mgt-tables/1"
_LISTS = ("results", "slices", "comparisons", "transfers", "left_out")
_NESTED = ("spans", "editing", "attribution")
"""These fields of a result fit no row. They are in summary.json, and in the report's tables."""
_OPTIONS = ("split", "limit", "min_words", "normalise_whitespace", "match_lengths", "drop_duplicates", "dtype")
_CAUTION = (
    "A score is one signal, and not proof. These results hold only for texts like those that it was trained on: "
    "measure its false-positive rate on your own human texts before you act on it."
)


def escape_markdown(text: object) -> str:
    """A text on one line, in which nothing counts as Markdown, a link or a formula."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split()))


def markdown_table(table: Table) -> str:
    """A table with its title, caption and notes."""
    rows = [[cell.text + (f" ({cell.detail})" if cell.detail else "") for cell in row] for row in table.rows]
    lines = [table.headers, ["---"] * len(table.headers), *rows]
    grid = "\n".join(f"| {' | '.join(map(escape_markdown, line))} |" for line in lines)
    heading, notes = f"## {escape_markdown(table.title)}", map(escape_markdown, table.footnotes)
    return "\n\n".join(filter(None, [heading, escape_markdown(table.caption), grid, *notes]))


def escape_latex(text: str) -> str:
    """A text that is safe in LaTeX. A character that pdfLaTeX cannot set is given by its number."""

    def one(character: str) -> str:
        plain = (character.isascii() and character.isprintable()) or (character.isalpha() and "À" <= character <= "ÿ")
        return _SPECIAL.get(character) or (character if plain else f"U+{ord(character):04X}")

    return "".join(map(one, " ".join(unicodedata.normalize("NFC", text).split())))


def _line(cells: Iterable[Cell]) -> str:
    shown = (
        escape_latex(cell.text) + (rf" {{\scriptsize ({escape_latex(cell.detail)})}}" if cell.detail else "")
        for cell in cells
    )
    return " & ".join(shown) + r" \\"


def _header(text: str, alignment: str) -> str:
    """In short lines, so that a wide table need not shrink as much."""
    lines = textwrap.wrap(text, _HEADER_WIDTH, break_long_words=False, break_on_hyphens=False)
    return rf"\shortstack[{alignment}]{{" + r"\\".join(map(escape_latex, lines)) + "}"


def _latex_table(table: Table) -> str:
    """A long table becomes several, each of which fits a page."""
    in_full = " ".join([f"{table.title}.", table.caption, *table.footnotes])
    columns = "".join("l" if index < table.left else "r" for index in range(len(table.headers)))
    parts = []
    for start in range(0, len(table.rows), _ROWS):
        caption = f"{table.title}, continued." if start else in_full
        parts += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape_latex(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(map(_header, table.headers, columns)) + r" \\",
            r"\midrule",
            *map(_line, table.rows[start : start + _ROWS]),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        if len(table.rows) > _ROWS:
            parts.append(r"\clearpage")
    return "\n".join(parts)


def flat(item: Mapping[str, Any]) -> dict[str, Any]:
    """A stored result as one row. A metric becomes three columns: its value, and the ends of its interval."""
    row: dict[str, Any] = {}
    for key, value in item.items():
        if key in ("metrics", "confusion", "cost"):
            row |= flat(value or {})
        elif isinstance(value, dict) and "value" in value and key != "refusal_reasons":
            row |= {key: value["value"], f"{key}_low": value.get("low"), f"{key}_high": value.get("high")}
        elif key not in _NESTED or "metrics" not in item:
            row[key] = value
    return row


def write_exports(
    run: Evaluation, chapters: Mapping[str, Sequence[Table]], findings: Mapping[str, Findings], folder: Path
) -> None:
    """Write the folder tables/: the results in JSON and CSV, and the report's tables in Markdown and LaTeX."""
    stored = run.summary.model_dump(mode="json", include=set(_LISTS))
    lists = {name: list(map(flat, stored[name])) for name in _LISTS}
    files = {"tables.json": json.dumps({"format": _FORMAT} | lists, ensure_ascii=False, indent=1)}
    for name, rows in lists.items():
        if columns := list(dict.fromkeys(key for row in rows for key in row)):
            files[f"{name}.csv"] = "\r\n".join(map(to_line, [columns, *(map(row.get, columns) for row in rows)]))

    text, tex = [], [_PREAMBLE]
    for name, tables in chapters.items():
        text.append(f"# {escape_markdown(name)}")
        if said := findings.get(name):
            bullets = (f"- **{escape_markdown(who)}.** {escape_markdown(what)}" for who, what in said.detectors)
            text += [escape_markdown(said.overall), "\n".join(bullets)]
            text.append(escape_markdown(f"About this sample: {said.limits}"))
        for table in tables:
            text.append(markdown_table(table))
            tex.append(_latex_table(replace(table, title=f"{table.title} ({name})")))
    files |= {"tables.md": "\n\n".join(text), "tables.tex": "\n\n".join(tex)}
    for name, content in files.items():
        with write_atomically(folder / TABLES / name) as file:
            file.write(content + ("\r\n" if name.endswith(".csv") else "\n"))


def _publishable(value: Any) -> str:
    """A card is meant to be published, so a path on this computer gives way to its last part."""
    if isinstance(value, list):
        return ", ".join("=".join(map(_publishable, str(item).split("=", 1))) for item in value)
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else str(value)


def _listing(title: str, values: Mapping[str, Any]) -> Table:
    rows = [[Cell(name), Cell(_publishable(value))] for name, value in values.items() if value not in (None, [], ())]
    return Table(title, "", ["Name", "Value"], rows)


def write_card(summary: DetectorSummary, folder: Path) -> None:
    """Write a trained detector's model card into its folder, in the form that the Hugging Face Hub shows."""
    if (fit := summary.fit) is None:
        raise ValueError("only a fitted detector has a card")
    method = registry.find("detectors", fit.name)
    data = {data.name: f"{data.records:,} records, SHA-256 {data.sha256[:16]}" for data in summary.data}
    models = {_publishable(model.source): model.revision for model in summary.models}
    tables = [
        held_out_table(summary.results),
        _listing("Data", data | {name: summary.config.get(name) for name in _OPTIONS}),
        _listing("Settings", fit.parameters | {"seed": summary.seed}),
        _listing("Training", summary.training),
        _listing("Revisions and versions", models | summary.versions),
    ]
    front = ["---", "tags: [mgt-lab, machine-generated-text-detection]"]
    use = (
        "Give this folder to MGT Lab as a detector, as in `mgt detect -d FOLDER essay.txt`, or once it is on the Hub, "
        "as `-d hf:OWNER/NAME`."
    )
    if weights_of(folder) == folder:
        front += ["library_name: transformers", "pipeline_tag: text-classification"]
        use += " It also loads in `transformers`, where the calibration and the threshold do not apply."
    parts = [
        "\n".join([*front, "---"]),
        f"# {fit.name}: a detector of machine-generated text",
        escape_markdown(method.description() + (f" Method: {method.paper}." if method.paper else "")),
        f"{escape_markdown(describe_fit(fit))} {_CAUTION}",
        use,
        *(markdown_table(table) for table in tables if table.rows),
    ]
    if summary.warnings:
        parts += ["## Warnings", "\n".join(f"- {escape_markdown(warning)}" for warning in summary.warnings)]
    with write_atomically(folder / CARD) as file:
        file.write("\n\n".join(parts) + "\n")
