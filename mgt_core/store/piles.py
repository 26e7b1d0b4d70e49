"""The folder that `detect` writes for a pile of documents, and the journal from which a stopped run goes on."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from mgt_core.store.files import write_atomically, write_json_lines

RESULTS, INDEX, REPORTS, JOURNAL = "results.csv", "index.html", "reports", "answers.jsonl"
_FORMAT = "mgt-answers/1"
Answers = list[dict[str, Any]]


def report_of(name: str) -> str:
    """Where a document's report lies in the folder. Whatever the name holds, that is a plain file in `REPORTS`."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(PurePath(name).parts[-2:]))[-80:].strip("-")
    return f"{REPORTS}/{stem}-{digest(name)[:8]}.html".replace("/-", "/")


class Journal:
    """Each document's answers, under a key that changes with all that they depend on."""

    def __init__(self, folder: Path, keys: Sequence[str], *, overwrite: bool) -> None:
        self._file, lines = folder / JOURNAL, {}
        with suppress(FileNotFoundError, NotADirectoryError), self._file.open("rb") as file:
            for line in file:
                with suppress(ValueError, KeyError, TypeError):  # a run that was killed leaves half a line
                    if (item := json.loads(line))["format"] == _FORMAT:
                        lines[item["key"]] = item
        outdated = [lines.pop(key) for key in lines.keys() - {*keys}]
        taken = [name for name in (RESULTS, INDEX, REPORTS, JOURNAL) if (folder / name).exists()]
        is_foreign = not (lines or outdated) and any(name != JOURNAL or self._file.stat().st_size for name in taken)
        if not overwrite and (is_foreign or (outdated and RESULTS in taken)):
            what = taken[0] if is_foreign else "results for other documents or options"
            raise InputError(
                f"{folder} already holds {what}: choose another --out, or pass --overwrite to replace them."
            )
        for name in (RESULTS, INDEX, *(report_of(str(item.get("name"))) for item in outdated)) if outdated else ():
            (folder / name).unlink(missing_ok=True)
        with write_atomically(self._file) as kept:
            write_json_lines(kept, lines.values())
        self.answers: dict[str, Answers] = {key: item["answers"] for key, item in lines.items()}

    def add(self, key: str, name: str, answers: Sequence[Mapping[str, Any]]) -> None:
        with self._file.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write_json_lines(file, [{"format": _FORMAT, "key": key, "name": name, "answers": answers}])
