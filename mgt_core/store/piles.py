"""The folder that `detect` writes for a pile of documents, and the journal from which a stopped run goes on."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from mgt_core.store.files import holds_content, write_atomically, write_json_lines

RESULTS, INDEX, REPORTS, JOURNAL = "results.csv", "index.html", "reports", "answers.jsonl"
_FORMAT = "mgt-answers/1"
Answers = list[dict[str, Any]]


def report_of(name: str) -> str:
    """Where a document's report lies in the folder. Whatever the name holds, that is a plain file in `REPORTS`."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(PurePath(name).parts[-2:]))[-80:].strip("-")
    return f"{REPORTS}/{stem}-{digest(name)[:8]}.html".replace("/-", "/")


class Journal:
    """Each document's answers, under a key that changes with all that they depend on."""

    def __init__(self, folder: Path, keys: Collection[str], *, overwrite: bool) -> None:
        self._folder, lines = folder, {}
        with suppress(FileNotFoundError, NotADirectoryError), (folder / JOURNAL).open("rb") as file:
            for line in file:
                with suppress(ValueError, KeyError, TypeError):  # a run that was killed leaves half a line
                    if (item := json.loads(line))["format"] == _FORMAT:
                        lines[item["key"]] = item
        if not overwrite and (loss := self._loss(lines, keys)):
            raise InputError(
                f"{folder} already holds {loss}: choose another --out, or pass --overwrite to replace that."
            )
        with write_atomically(folder / JOURNAL) as kept:
            write_json_lines(kept, (item for key, item in lines.items() if key in keys or key == RESULTS))
        self.answers: dict[str, Answers] = {key: item["answers"] for key, item in lines.items() if key in keys}

    def _loss(self, lines: Mapping[str, Any], keys: Collection[str]) -> str | None:
        """What this run would destroy, if anything."""
        taken = [name for name in (RESULTS, INDEX, REPORTS, JOURNAL) if (self._folder / name).exists()]
        if not lines:
            return next((name for name in taken if name != JOURNAL or holds_content(self._folder / name)), None)
        if taken != [JOURNAL] and lines.keys() - {RESULTS, *keys}:
            return "results for other documents or options"
        if RESULTS in taken and RESULTS in lines and lines[RESULTS]["sha256"] != self._results_digest():
            return f"a {RESULTS} that has been changed"
        return None

    def _results_digest(self) -> str:
        return hashlib.sha256((self._folder / RESULTS).read_bytes()).hexdigest()

    def add(self, key: str, **content: Any) -> None:
        with (self._folder / JOURNAL).open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write_json_lines(file, [{"format": _FORMAT, "key": key, **content}])

    def finish(self, names: Collection[str]) -> None:
        """Once the views are written: delete the reports on other documents, and note what the table holds."""
        wanted = {self._folder / report_of(name) for name in names}
        for file in (self._folder / REPORTS).glob("*.html"):
            if file not in wanted and re.search(r"[0-9a-f]{8}\.html$", file.name):
                file.unlink()
        self.add(RESULTS, sha256=self._results_digest())
