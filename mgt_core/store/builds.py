"""The stored form of a built data set, and the journal that lets a build resume."""

import json
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, TypeAdapter

from mgt_core.contracts import InputError, Written
from mgt_core.store.evaluations import Audit
from mgt_core.store.runs import Summary

DATA = "data.jsonl"
JOURNAL = "replies.log"
_JOURNAL_HEADER = b'{"format": "mgt-replies/1"}\n'


class Rejection(BaseModel):
    """A human text that got no machine partner: from one variant, or from any if that is None."""

    id: str
    reason: str
    variant: str | None = None


class BuildSummary(Summary):
    """How many pairs a build made, which texts it left out, and its audit."""

    contents: ClassVar[tuple[str, ...]] = (DATA,)
    keeps_part: ClassVar[bool] = True

    kind: Literal["build"] = "build"
    pairs: int = 0
    """The machine texts. Those of several variants share one human text."""
    unchanged: int = 0
    """The edits among them that changed no word."""
    rejected: list[Rejection] = []
    failed_attempts: dict[str, int] = {}
    """Generations that were thrown away, by reason, including those whose retry succeeded."""
    audit: Audit | None = None


def stored_reply(reply: Written) -> dict[str, Any]:
    """The fields of a reply that a build keeps."""
    return {name: getattr(reply, name) for name in ("prompt", "text", "refused", "cut_off", "settings")}


class Journal:
    """Every reply that a build's folder has received, by the digest of its prompt. Lines are only ever added."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self.replies: dict[str, Written] = {}
        content = self._path.read_bytes() if self._path.is_file() else b""
        if not (content.startswith(_JOURNAL_HEADER) or _JOURNAL_HEADER.startswith(content)):
            raise InputError(f"{self._path} is not a journal that this release wrote: choose another folder.")
        *lines, torn = content.split(b"\n")
        reader = TypeAdapter(Written)
        for number, line in enumerate(lines[1:], 2):
            try:
                item = json.loads(line)
                self.replies[item["key"]] = reader.validate_python(item)
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{self._path} is damaged: delete its line {number}.") from error
        if torn:  # the process died while writing
            with self._path.open("r+b") as file:
                file.truncate(len(content) - len(torn))

    def add(self, key: str, reply: Written) -> None:
        """A request that failed is remembered for this run alone, as the next may succeed."""
        self.replies[key] = reply
        if not reply.ran:
            return
        with self._path.open("ab") as file:
            line = json.dumps({"key": key, **stored_reply(reply)}).encode() + b"\n"
            file.write(line if file.tell() else _JOURNAL_HEADER + line)
