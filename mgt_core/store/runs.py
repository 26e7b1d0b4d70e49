"""A run is a folder whose summary.json says what it is, how it ended and what made it."""

import importlib.metadata
import json
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ValidationError

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.contracts.settings import DETECTION, TaskName
from mgt_core.store.files import workspace, write_atomically

FORMAT = 2
"""To raise it, add any step that it needs to `_migrate`, and freeze samples of it for the tests."""
SUMMARY = "summary.json"
CONFIG = "config.yaml"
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
    "py3langid",
    "rapidfuzz",
    "snowballstemmer",
    "sentencepiece",
    "peft",
    "bitsandbytes",
)

Status = Literal["started", "success", "cancelled", "error"]
Header = dict[str, Any]
"""A summary as plain JSON."""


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
    request: str = ""
    """A digest of the options and the texts."""
    inputs: dict[str, str] = {}
    """A digest of each other thing that decides the results, such as imported scores, weights or a plug-in's code."""
    versions: dict[str, str] = {}
    data: list[DataInfo] = []
    models: list[ModelInfo] = []
    warnings: list[str] = []

    @classmethod
    def expected_kind(cls) -> str:
        return str(cls.model_fields["kind"].default)

    @classmethod
    def is_in(cls, folder: Path) -> bool:
        """Whether the folder holds a run of this kind."""
        return read_header(folder).get("kind") == cls.expected_kind()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Open a stored run of this kind, in this format or an earlier one."""
        check_format(folder, header := read_header(folder))
        if header.get("kind") != cls.expected_kind():
            raise InputError(
                f"{folder} holds no {cls.expected_kind()} saved by MGT Lab: give the folder that holds its {SUMMARY}."
            )
        try:
            return cls.model_validate(_migrate(header, folder))
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{folder / SUMMARY} is damaged at {field}: restore or remake it.") from error
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{folder} is damaged or incomplete: copy the whole folder, or remake it.") from error

    def write(self, folder: Path) -> None:
        with write_atomically(folder / SUMMARY) as file:
            json.dump(self.model_dump(mode="json"), file, indent=2, ensure_ascii=False, allow_nan=False)
            file.write("\n")


def read_header(folder: Path) -> Header:
    """A folder's summary as plain JSON; empty if it has none that can be read."""
    try:
        header = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    return header if isinstance(header, dict) else {}


def check_format(folder: Path, header: Header) -> None:
    """Refuse a run that a newer release has written."""
    if "kind" in header and "status" in header and header.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"{folder} has format {header.get('format')}, and this release reads up to {FORMAT}: upgrade MGT Lab."
        )
    if "kind" in header and header.get("task", DETECTION) not in get_args(TaskName):
        raise InputError(f"{folder} is for the task {header['task']}, which this release lacks: upgrade MGT Lab.")


def changed_inputs(header: Header, inputs: dict[str, str]) -> list[str]:
    """Those of a stored run's inputs that now have another digest."""
    return [name for name, old in header.get("inputs", {}).items() if inputs.get(name, old) != old]


def saved_runs(kind: type[Summary]) -> list[Path]:
    """The finished runs of a kind in the workspace, newest first."""
    headers = {folder: read_header(folder) for folder in workspace().glob("*")}
    wanted = (kind.expected_kind(), "success")
    folders = [f for f, header in headers.items() if (header.get("kind"), header.get("status")) == wanted]
    return sorted(folders, key=lambda folder: str(headers[folder].get("started")), reverse=True)


def package_versions() -> dict[str, str]:
    """The versions of Python and of the libraries that can move a score."""
    versions = {"mgt-core": mgt_core.__version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):  # an Intel Mac has no bitsandbytes
            versions[name] = importlib.metadata.version(name)
    return versions


def _migrate(header: Header, folder: Path) -> Header:
    """Bring a summary to the present format, and leave its file as it is. New fields with defaults need no step."""
    if header["format"] == 1 and (fit := header.get("fit")):
        if fit["name"] == "ensemble":  # it always read its texts through the defence, which had one version
            members = json.loads((folder / "weights/members.json").read_bytes())["members"]
            fit |= {"defence_version": 1, "member_versions": {each["name"]: each["version"] for each in members}}
        if scope := fit.get("scope"):
            _narrow_kinds(scope)
    return header | {"format": FORMAT}


def _narrow_kinds(scope: Header) -> None:
    """Format 1 listed every kind that 2% of the texts had, without counts. Only a lone language surely had enough."""
    languages = [kind for kind in scope["kinds"] if kind not in ("code or tables", "repetition")]
    if len(scope["kinds"]) > 1:
        kept = languages if len(languages) == 1 else []
        why = "this detector's folder does not say whether it was calibrated on enough such texts: train it again"
        scope |= {"kinds": kept, "refused_kinds": {kind: why for kind in scope["kinds"] if kind not in kept}}
