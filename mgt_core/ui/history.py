"""The record that a local app keeps of each job, so that the job can be opened again after a restart.

It holds the form and where the result was saved. It holds no log, which could quote a text or a key.
"""

import logging
import re
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from mgt_core.store.files import home, workspace, write_atomically

_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@")
_QUERY = re.compile(r"(://[^\s?#]*)(?:\?(?!api-version=[\w-]+(?:$|[\s\"',]))|#)[^\s\"']*")


def _folder() -> Path:
    return home() / "jobs"


class JobRecord(BaseModel):
    """What a job was asked, and how it ended."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^\w+$")
    started: datetime = Field(default_factory=lambda: datetime.now().astimezone())
    ended: datetime | None = None
    panel: str
    verb: str
    keywords: dict[str, Any] = {}
    status: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    seconds: int = 0
    error: str | None = None
    saved: Path | None = None

    def write(self) -> None:
        """Save it. An address that was typed with a password or a key in it loses that part."""
        stored = self.model_copy(update={key: _without_secrets(getattr(self, key)) for key in ("keywords", "error")})
        with write_atomically(_folder() / f"{self.id}.json") as file:
            file.write(stored.model_dump_json(indent=2))

    def forget(self) -> None:
        """Delete the record. What the job saved stays."""
        (_folder() / f"{self.id}.json").unlink(missing_ok=True)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", value)) if isinstance(value, str) else value


def stored_jobs() -> list[JobRecord]:
    """The records on the disk, newest first."""
    records = []
    for file in _folder().glob("*.json"):
        try:
            records.append(JobRecord.model_validate_json(file.read_bytes()))
        except (OSError, ValueError):
            logging.getLogger("mgt_core").warning("%s cannot be read, so its job is not listed.", file)
    return sorted(records, key=lambda record: record.started, reverse=True)


def saved_elsewhere(*verbs: str) -> list[Path]:
    """The results of these verbs that a look at the workspace would not find, newest first."""
    paths = dict.fromkeys(record.saved for record in stored_jobs() if record.verb in verbs and record.saved)
    return [path for path in paths if path.parent != workspace() and path.exists()]
