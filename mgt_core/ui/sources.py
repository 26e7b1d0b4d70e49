"""The data sets, detectors and runs that the app offers, and the limits that a public app sets on them.

On a local app a name is a path. A visitor's names start from the visitor's own folder.
"""

import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self
from zipfile import ZipFile

from gradio.utils import get_upload_folder
from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from mgt_core.contracts.settings import DEFAULT_EMBEDDER, DEFAULT_GENERATOR, Settings
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.formats.files import SUFFIXES
from mgt_core.report.wording import short_name
from mgt_core.store.builds import DATA, BuildSummary
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary
from mgt_core.store.files import UPLOADS, VISITOR_LIMITS, home, workspace
from mgt_core.store.runs import SUMMARY, Summary, read_header, saved_runs
from mgt_core.ui.history import saved_elsewhere

_PREFIX = "MGT_PUBLIC_"
SMALL_MODELS = (
    "EleutherAI/gpt-neo-125m",
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    DEFAULT_GENERATOR,
    "distilbert/distilroberta-base",
    "FacebookAI/roberta-base",
    "openai-community/roberta-base-openai-detector",
    "google-t5/t5-small",
    "google/flan-t5-base",
    DEFAULT_EMBEDDER,
)
Choices = list[tuple[str, str]]
EXAMPLE_CHOICE = ("example (a few hundred texts to try things on)", EXAMPLE)
MOST_FILES = 20
_RECENT_EVALUATIONS, _RECENT_UPLOADS = 3, 20
_UNBOUNDED = (".parquet", ".xls", ".xlsb", ".ods")
"""A small file of these kinds, or of gzip, can unpack to fill the memory."""


def _split_at_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


class Limits(Settings):
    """What a public app allows a visitor.

    | Variable | What it limits |
    |---|---|
    | `MGT_PUBLIC_MODELS` | the models that may run, joined by commas. Your list replaces the default |
    | `MGT_PUBLIC_UPLOAD_MB` | an upload, which may unpack to five times as much |
    | `MGT_PUBLIC_CHARACTERS` | one text |
    | `MGT_PUBLIC_ROWS` | an uploaded data set. Build and Attack may add as many for each allowed method |
    | `MGT_PUBLIC_METHODS` | the detectors, attacks and swept settings of one job |
    | `MGT_PUBLIC_JOB_MINUTES` | a job, without its wait |
    | `MGT_PUBLIC_QUEUE` | the jobs that run or wait. The Demo has a queue of its own |
    | `MGT_PUBLIC_QUEUE_EACH` | the jobs in a queue that come from one address |
    | `MGT_PUBLIC_JOBS_A_MINUTE` | the jobs that one address may start in a minute |
    | `MGT_PUBLIC_GPU_SECONDS` | one loan of the GPU, on ZeroGPU |
    | `MGT_PUBLIC_WORKSPACE_MB` | a workspace. As much must be free on the disk |
    | `MGT_PUBLIC_EXPIRY_MINUTES` | how long an idle workspace is kept |

    A count that costs time, such as epochs, may be up to four times its default. Visitors cannot upload Parquet, gzip,
    or spreadsheets other than xlsx. They are offered the operator's plug-ins, but not their free-text parameters. The
    base models of `MGT_DETECTORS` must be among the allowed models.
    """

    models: Annotated[tuple[str, ...], BeforeValidator(_split_at_commas)] = SMALL_MODELS
    upload_mb: PositiveFloat = 20
    characters: PositiveInt = 50_000
    rows: PositiveInt = 5_000
    methods: PositiveInt = 16
    job_minutes: PositiveFloat = 10
    queue: PositiveInt = 32
    queue_each: PositiveInt = 8
    jobs_a_minute: PositiveInt = 120
    gpu_seconds: PositiveInt = 60
    workspace_mb: PositiveFloat = 2_000
    expiry_minutes: PositiveFloat = 60

    @classmethod
    def from_environment(cls) -> Self:
        """The limits that the operator has set with variables such as MGT_PUBLIC_ROWS."""
        given = {k.removeprefix(_PREFIX).lower(): v for k, v in os.environ.items() if k.startswith(_PREFIX)}
        return cls.create(f"The {_PREFIX} variables", **given)

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * 1e6)

    def describe(self) -> str:
        """The notice that visitors see at the top of the page."""
        return (
            f"This is a shared server. It takes files of up to {self.upload_mb:g} MB and {self.rows:,} rows, texts of "
            f"up to {self.characters:,} characters, and jobs of up to {self.job_minutes:g} minutes. What you make is "
            f"private to this page, and is deleted after {self.expiry_minutes:g} idle minutes: download it before "
            "you leave or reload."
        )


def upload_types(public: bool) -> list[str]:
    """The endings of the data files that can be uploaded."""
    return [suffix for suffix in SUFFIXES if suffix not in _UNBOUNDED] if public else [*SUFFIXES, ".gz"]


def check_bounded(names: Sequence[str]) -> None:
    """Refuse a visitor's file of a kind whose size, once unpacked, cannot be told beforehand."""
    for name in names:
        if Path(name).suffix.lower() in (*_UNBOUNDED, ".gz"):
            raise InputError(f"This server does not read {Path(name).name}: save it as csv or xlsx.")


def name_of(path: Path) -> str:
    """What the user calls a file: its path, which for a visitor starts from the visitor's folder."""
    return path.relative_to(home()).as_posix() if VISITOR_LIMITS.get() else str(path)


def workspace_path(name: str, saved: bool = False) -> Path | None:
    """The file that a name stands for, if it lies in the workspace or, unless `saved`, among the uploads."""
    if "\0" in name:
        return None
    path = Path(os.path.normpath(home() / name))
    folders = [workspace()] if saved else [workspace(), home() / UPLOADS]
    return path if any(folder in path.parents for folder in folders) and os.path.exists(path) else None  # noqa: PTH110


def is_upload(name: str) -> bool:
    """Whether it is in Gradio's cache, where a file's folder is a digest that only its sender knows."""
    return os.path.isfile(name) and Path(name).resolve().is_relative_to(Path(get_upload_folder()).resolve())  # noqa: PTH113


def receive(uploads: Sequence[str]) -> str:
    """Keep files that were just uploaded, as Gradio will not. The name of the file, or of a folder of several."""
    if not uploads or not all(map(is_upload, uploads)):
        raise InputError("That is no uploaded file: upload it again.")
    files, types = list(map(Path, uploads)), upload_types(public=True)
    for file in files if VISITOR_LIMITS.get() else ():
        if file.suffix.lower() not in types:
            raise InputError(f"This server does not read {file.name}. It takes {', '.join(types)}.")
    if len({file.name for file in files}) < len(files):
        raise InputError("Two of these files have the same name: rename one.")
    # Gradio's path holds a digest of the content, so the same upload is kept once.
    folder = home() / UPLOADS / digest(*sorted(uploads))[:12]
    target = folder / f"{files[0].stem} and {len(files) - 1} more" if files[1:] else folder
    target.mkdir(parents=True, exist_ok=True)
    copies = [Path(shutil.copy(file, target)) for file in files]
    folder.touch()
    return name_of(target if files[1:] else copies[0])


def packed(path: Path, name: str | None = None) -> Path:
    """The file to download for a result, under another `name` if one is given. A folder is zipped."""
    if not (name or path.is_dir()):
        return path
    archive = Path(get_upload_folder()) / uuid.uuid4().hex / (name or f"{path.name}.zip")
    archive.parent.mkdir(parents=True)
    if not path.is_dir():
        return Path(shutil.copyfile(path, archive))
    with ZipFile(archive, "w") as file:  # weights do not compress
        for member in sorted(path.rglob("*")):
            file.write(member, member.relative_to(path.parent))
    return archive


def data_choices() -> Choices:
    """The example, the latest uploads, and the data sets that were saved, each with a label for a dropdown."""
    uploads = sorted((home() / UPLOADS).glob("*/*"), key=lambda path: -path.parent.stat().st_mtime)[:_RECENT_UPLOADS]
    files = [file for file in sorted(workspace().glob("*.jsonl"), reverse=True) if not file.name.startswith("scores-")]
    finished = saved_runs(BuildSummary)
    stopped = [f.parent for f in sorted(workspace().glob(f"build-*/{DATA}")) if f.parent not in finished]
    return [
        EXAMPLE_CHOICE,
        *((path.name, name_of(path)) for path in (*uploads, *finished, *files)),
        *((str(path), str(path)) for path in saved_elsewhere("build", "attack", "data")),
        *((f"{path.name} (unfinished)", name_of(path)) for path in stopped if read_header(path).get("pairs")),
    ]


def _saved(kind: type[Summary], *verbs: str) -> list[Path]:
    """The workspace's finished runs of a kind, newest first, and then those that these verbs saved elsewhere."""
    elsewhere = (path for path in saved_elsewhere(*verbs) if kind.is_in(path))
    return [*saved_runs(kind), *(path for path in elsewhere if read_header(path).get("status") == "success")]


def operator_detectors() -> list[str]:
    """The trained detectors that the operator offers to everyone: folders or hf: ids, with commas between."""
    return list(_split_at_commas(os.environ.get("MGT_DETECTORS", "")))


def detector_choices(names: list[str]) -> Choices:
    """The untrained detectors, those that Train saved, and those that the latest evaluations fitted."""
    fitted = [
        (f"{summary.parent.name}, fitted in {run.name}", name_of(summary.parent))
        for run in saved_runs(EvaluationSummary)[:_RECENT_EVALUATIONS]
        for summary in sorted((run / DETECTORS).glob(f"*/{SUMMARY}"))
    ]
    trained = [(f"{path.name} (trained)", name_of(path)) for path in _saved(DetectorSummary, "train")]
    return [*((short_name(name), name) for name in names), *trained, *fitted]


def run_choices() -> Choices:
    """The saved evaluations, each with what it tested."""
    choices = []
    for run in _saved(EvaluationSummary, "evaluate", "report"):
        results = read_header(run)["results"]
        data, detectors = (list(dict.fromkeys(result[key] for result in results)) for key in ("dataset", "detector"))
        more = f" and {len(detectors) - 1} more" if len(detectors) > 1 else ""
        choices.append((f"{run.name}: {short_name(detectors[0])}{more} on {', '.join(data)}", name_of(run)))
    return choices
