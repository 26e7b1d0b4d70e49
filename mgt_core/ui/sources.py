"""The data sets, detectors and runs that the app offers, and the names that it knows them by.

On a local app a name is a path. A visitor's names start from the visitor's own folder.
"""

import os
import shutil
import uuid
from pathlib import Path
from zipfile import ZipFile

from gradio.utils import get_upload_folder

from mgt_core.contracts import InputError
from mgt_core.data.example import EXAMPLE
from mgt_core.data.formats.files import SUFFIXES
from mgt_core.report.cells import short_name
from mgt_core.store.builds import DATA, BuildSummary
from mgt_core.store.confinement import CONFINEMENT
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary
from mgt_core.store.files import home, workspace
from mgt_core.store.runs import SUMMARY, read_header, saved_runs
from mgt_core.ui.limits import split_at_commas

Choices = list[tuple[str, str]]
EXAMPLE_CHOICE = ("example (State of the Union; a smoke test)", EXAMPLE)
MOST_FILES = 20
_RECENT_EVALUATIONS = 3
_UPLOADS = "uploads"


def upload_types(public: bool) -> list[str]:
    """A small Parquet or gzip file can unpack to fill the memory."""
    return [suffix for suffix in SUFFIXES if suffix != ".parquet"] if public else [*SUFFIXES, ".gz"]


def name_of(path: Path) -> str:
    return path.relative_to(home()).as_posix() if CONFINEMENT.get() else str(path)


def own_path(name: str, saved: bool = False) -> Path | None:
    """What a name stands for within the workspace, or unless `saved`, among the uploads."""
    if "\0" in name:
        return None
    path = Path(os.path.normpath(home() / name))
    folders = [workspace(), *[home() / _UPLOADS] * (not saved)]
    return path if any(folder in path.parents for folder in folders) and os.path.exists(path) else None  # noqa: PTH110


def is_upload(name: str) -> bool:
    """Whether it is in Gradio's cache, where a file's folder is a digest that only its sender knows."""
    return os.path.isfile(name) and Path(name).resolve().is_relative_to(Path(get_upload_folder()).resolve())  # noqa: PTH113


def receive(upload: str) -> str:
    """The name of a file that was just uploaded. A visitor's is copied to the visitor's folder."""
    source = Path(upload)
    if not is_upload(upload):
        raise InputError("That is no uploaded file: upload it again.")
    if not CONFINEMENT.get():
        return upload
    if source.suffix.lower() not in (types := upload_types(public=True)):
        raise InputError(f"This server does not read {source.name}. It takes {', '.join(types)}.")
    folder = home() / _UPLOADS / uuid.uuid4().hex[:8]
    folder.mkdir(parents=True)
    return name_of(Path(shutil.copy(source, folder)))


def packed(path: Path) -> Path:
    """The file to download for a result. A folder is zipped into Gradio's cache."""
    if not path.is_dir():
        return path
    archive = Path(get_upload_folder()) / uuid.uuid4().hex / f"{path.name}.zip"
    archive.parent.mkdir(parents=True)
    with ZipFile(archive, "w") as file:  # weights do not compress
        for each in sorted(path.rglob("*")):
            file.write(each, each.relative_to(path.parent))
    return archive


def data_choices(current: str | None = None) -> Choices:
    """A local upload is listed while it is chosen, so that it shows its name and not the path where it is kept."""
    if CONFINEMENT.get():
        uploads = sorted((home() / _UPLOADS).glob("*/*"))
    else:
        uploads = [Path(current)] if current and Path(current).is_relative_to(get_upload_folder()) else []
    files = [file for file in sorted(workspace().glob("*.jsonl"), reverse=True) if not file.name.startswith("scores-")]
    finished = saved_runs(BuildSummary)
    stopped = [f.parent for f in sorted(workspace().glob(f"build-*/{DATA}")) if f.parent not in finished]
    return [
        EXAMPLE_CHOICE,
        *((path.name, name_of(path)) for path in (*uploads, *finished, *files)),
        *((f"{path.name} (unfinished)", name_of(path)) for path in stopped if read_header(path).get("pairs")),
    ]


def shelf() -> list[str]:
    """The trained detectors that the operator offers to everyone: folders or hf: ids, with commas between."""
    return list(split_at_commas(os.environ.get("MGT_DETECTORS", "")))


def detector_choices(names: list[str]) -> Choices:
    """The untrained detectors, those that Train saved, and those that the latest evaluations fitted."""
    fitted = [
        (f"{summary.parent.name}, fitted in {run.name}", name_of(summary.parent))
        for run in saved_runs(EvaluationSummary)[:_RECENT_EVALUATIONS]
        for summary in sorted((run / DETECTORS).glob(f"*/{SUMMARY}"))
    ]
    trained = [(f"{path.name} (trained)", name_of(path)) for path in saved_runs(DetectorSummary)]
    return [*((short_name(name), name) for name in names), *trained, *fitted]


def run_choices() -> Choices:
    """The workspace's evaluations, newest first, each with what it tested."""
    choices = []
    for run in saved_runs(EvaluationSummary):
        results = read_header(run)["results"]
        data, detectors = (list(dict.fromkeys(result[key] for result in results)) for key in ("dataset", "detector"))
        tested = short_name(detectors[0]) + f" and {len(detectors) - 1} more" * (len(detectors) > 1)
        choices.append((f"{run.name}: {tested} on {', '.join(data)}", name_of(run)))
    return choices
