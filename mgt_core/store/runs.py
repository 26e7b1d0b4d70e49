"""A run is a folder whose summary.json says what it is, how it ended and what made it."""

import importlib.metadata
import json
import platform
import shutil
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ValidationError

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor
from mgt_core.store.files import workspace, write_atomically

FORMAT = 1
SUMMARY = "summary.json"
_PACKAGES = (
    "torch",
    "transformers",
    "tokenizers",
    "numpy",
    "scipy",
    "scikit-learn",
    "sentencex",
    "regex",
    "confusable-homoglyphs",
)

Status = Literal["started", "success", "cancelled", "error"]


class DataInfo(BaseModel):
    """A data set that a run read."""

    name: str
    sha256: str
    records: int
    whitespace_normalised: bool = False


class ModelInfo(BaseModel, frozen=True):
    """A model that a run used. The revision is a Hub commit, or a digest of a folder's files or a server's address."""

    source: str
    revision: str
    dtype: str
    quantization: str | None = None
    remote_code: bool = False
    """Whether the user allowed Python code that comes with it to run."""

    @property
    def precision(self) -> str:
        return f"{self.dtype} with {self.quantization} weights" if self.quantization else self.dtype


class Summary(BaseModel):
    """The fields that every kind of run records."""

    contents: ClassVar[tuple[str, ...]] = ()
    """The files and folders that a run of this kind owns, beside its summary."""
    keeps_part: ClassVar[bool] = False
    """Whether one that fails or is stopped saves what it has, and not only its summary."""

    format: int = FORMAT
    kind: str
    status: Status = "started"
    error: str | None = None
    started: str = ""
    wall_seconds: float = 0.0
    seed: int = 0
    config: dict[str, Any] = {}
    versions: dict[str, str] = {}
    data: list[DataInfo] = []
    models: list[ModelInfo] = []
    warnings: list[str] = []

    @classmethod
    def expected_kind(cls) -> str:
        return str(cls.model_fields["kind"].default)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Open a stored run of this kind."""
        header = read_header(folder)
        if header.get("kind") != cls.expected_kind():
            raise InputError(
                f"{folder} holds no {cls.expected_kind()} saved by MGT Lab: give the folder that holds its {SUMMARY}."
            )
        if header.get("format") != FORMAT:
            raise InputError(
                f"{folder} has format {header.get('format')}, and this release reads format {FORMAT}: upgrade MGT Lab."
            )
        try:
            return cls.model_validate(header)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{folder / SUMMARY} is damaged at {field}: restore or remake it.") from error

    def write(self, folder: Path) -> None:
        with write_atomically(folder / SUMMARY) as file:
            json.dump(self.model_dump(mode="json"), file, indent=2, ensure_ascii=False, allow_nan=False)
            file.write("\n")


S = TypeVar("S", bound=Summary)


def read_header(folder: Path) -> dict[str, Any]:
    """A folder's summary as plain JSON; empty if it has none that can be read."""
    try:
        header = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    return header if isinstance(header, dict) else {}


def saved_runs(kind: type[Summary]) -> list[Path]:
    """The finished runs of a kind in the workspace, newest first."""
    headers = {folder: read_header(folder) for folder in workspace().glob("*")}
    wanted = (kind.expected_kind(), "success")
    folders = [f for f, header in headers.items() if (header.get("kind"), header.get("status")) == wanted]
    return sorted(folders, key=lambda folder: str(headers[folder].get("started")), reverse=True)


def package_versions() -> dict[str, str]:
    versions = {"mgt-core": mgt_core.__version__, "python": platform.python_version()}
    return versions | {name: importlib.metadata.version(name) for name in _PACKAGES}


class RunFolder(Generic[S]):
    """Writes a run. Files go to `draft`, and move into place, with the summary last, when the block ends.

    A run that fails or is stopped records that status, unless the folder holds a finished run: that one is
    replaced only by a run that finishes. Files that a run of this kind does not own are left alone.
    """

    def __init__(self, path: Path, summary: S, monitor: Monitor) -> None:
        self.path = path
        self.summary = summary
        self.draft = path / f".draft-{uuid.uuid4().hex[:8]}"
        self._monitor = monitor
        self._began = time.perf_counter()
        header = read_header(path)
        self._holds_finished_run = header.get("status") == "success"
        taken = [name for name in (SUMMARY, *summary.contents) if (path / name).exists()]
        if header.get("kind") == summary.kind:
            left_nothing = header.get("status") in ("error", "cancelled") and not summary.keeps_part
            taken = taken[1:] if left_nothing else []
        if taken:
            raise InputError(
                f"{path} already holds {taken[0]}, which is not from an earlier {summary.kind}: choose another folder."
            )

    def __enter__(self) -> Self:
        try:
            self.draft.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another folder.") from error
        self.summary.started = datetime.now(UTC).isoformat(timespec="seconds")
        self.summary.versions = package_versions()
        if not self._holds_finished_run:
            self.summary.write(self.path)
        return self

    def stamp(self, status: Status) -> None:
        """Bring the summary's status, wall time and warnings up to date."""
        self.summary.status = status
        self.summary.wall_seconds = round(time.perf_counter() - self._began, 2)
        self.summary.warnings = list(self._monitor.warnings)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._publish(self.summary.status if self.summary.status != "started" else "success")
            elif not self._holds_finished_run:
                stopped = isinstance(error, Cancelled | KeyboardInterrupt)
                # Only our own messages are known to hold no secret.
                known = str(error) if isinstance(error, InputError) else type(error).__name__
                self.summary.error = None if stopped else known
                self.stamp("cancelled" if stopped else "error")
                self._publish(self.summary.status) if self.summary.keeps_part else self.summary.write(self.path)
        finally:
            shutil.rmtree(self.draft)

    def _publish(self, status: Status) -> None:
        if self.summary.status != status:
            self.stamp(status)
        # While files move, a reader or a crash must find a run that says it is not whole.
        self.summary.model_copy(update={"status": "started"}).write(self.path)
        for name in self.summary.contents:
            if (self.path / name).exists():
                (self.path / name).rename(self.draft / f".old-{name}")
            if (self.draft / name).exists():
                (self.draft / name).rename(self.path / name)
        self.summary.write(self.path)
