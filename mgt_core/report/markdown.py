"""Markdown in which users' names and texts stay text."""

import re

from mgt_core.report.cells import Table

# A bare address would become a link, and $ starts a formula on some sites.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$@]|:(?=//)|(?<=www)\.")


def escaped(text: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split()))


def markdown_table(table: Table) -> str:
    rows = [[cell.text + (f" ({cell.detail})" if cell.detail else "") for cell in row] for row in table.rows]
    lines = [[*map(escaped, table.headers)], ["---"] * len(table.headers), *([*map(escaped, row)] for row in rows)]
    notes = [f"({number}) n/a: {escaped(note)}." for number, note in enumerate(table.notes, 1)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"## {escaped(table.title)}", escaped(table.caption), grid, *notes]))
