"""An evaluation's tables as files: its numbers as CSV and JSON, and as they are shown in Markdown and LaTeX."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.report import latex, markdown
from mgt_core.report.findings import findings
from mgt_core.report.sections import Section
from mgt_core.store.cells import to_line
from mgt_core.store.evaluations import TABLES, Evaluation
from mgt_core.store.files import write_atomically

FORMAT = "mgt-tables/1"
_LISTS = ("results", "slices", "comparisons", "transfers")


def flat(item: Mapping[str, Any]) -> dict[str, Any]:
    """A metric becomes three columns: itself, and the ends of its interval."""
    row: dict[str, Any] = {}
    for key, value in item.items():
        if key in ("metrics", "confusion", "cost"):
            row |= flat(value or {})
        elif isinstance(value, dict) and "value" in value and key != "refusal_reasons":
            row |= {key: value["value"], f"{key}_low": value.get("low"), f"{key}_high": value.get("high")}
        else:
            row[key] = value
    return row


def write_exports(run: Evaluation, chapters: Mapping[str, Sequence[Section]], folder: Path) -> None:
    stored = run.summary.model_dump(mode="json", include=set(_LISTS))
    lists = {name: list(map(flat, stored[name])) for name in _LISTS}
    files = {"tables.json": json.dumps({"format": FORMAT} | lists, ensure_ascii=False, indent=1)}
    for name, rows in lists.items():
        if columns := list(dict.fromkeys(key for row in rows for key in row)):
            files[f"{name}.csv"] = "\r\n".join(map(to_line, [columns, *(map(row.get, columns) for row in rows)]))

    text, tex, parts = [], [latex.PREAMBLE], run.by_dataset()
    for name, sections in chapters.items():
        text.append(f"# {markdown.escaped(name)}")
        if name in parts:
            found = findings(parts[name])
            bullets = "\n".join(
                f"- **{markdown.escaped(who)}.** {markdown.escaped(what)}" for who, what in found.detectors
            )
            text += [markdown.escaped(found.overall), bullets, markdown.escaped(f"About this sample: {found.limits}")]
        for table in (table for section in sections for table in section.tables):
            text.append(markdown.markdown_table(table))
            tex.append(latex.latex_table(replace(table, title=f"{table.title} ({name})")))
    files |= {"tables.md": "\n\n".join(text), "tables.tex": "\n\n".join(tex)}
    for name, content in files.items():
        with write_atomically(folder / TABLES / name) as file:
            file.write(content + ("\r\n" if name.endswith(".csv") else "\n"))
