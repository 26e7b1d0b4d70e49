"""The stored form of a trained detector, and the trained detectors that come with the package.

Its folder holds `summary.json`, the model card `README.md`, and `seen.txt` with digests and MinHash values of the texts
that it was fitted on. Any weights lie at its top or in `weights/`, and a classifier in `classifier.safetensors`.

A folder of format 1 gives the same scores and probabilities as before, but three things need a new training:

- It never gives the verdict human.
- It gives no verdicts if it lists several languages.
- It keeps only exact copies and openings of its texts out of a later test, and not near copies.

A folder also records the versions of its method, its members and the defence. If one of them can no longer give the old
numbers, it gives raw scores and no verdicts. `mgt train DATA -d FOLDER --fpr RATE` keeps its weights and sets a new
threshold.
"""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from mgt_core.contracts import Calibration, InputError, Loss
from mgt_core.contracts.settings import DETECTION, TaskName
from mgt_core.store.calibration import Certificate, PassageCheck, Scope
from mgt_core.store.evaluations import Result
from mgt_core.store.files import workspace
from mgt_core.store.runs import SUMMARY, ModelInfo, Summary

DEFAULT = "default"
"""The shipped detector that judges texts unless another is named. Any method may have been trained for it."""
SHIPPED_PREFIX = "shipped:"
SHIPPED = Path(__file__).parent / "fitted"
WEIGHTS = "weights"
SEEN = "seen.txt"
CLASSIFIER = "classifier.safetensors"
CARD = "README.md"
ABOUT_WEIGHTS = (SUMMARY, SEEN, CLASSIFIER)
"""These may lie beside a model's files, and are no part of its revision."""
_PLAIN_MODEL = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "chat_template.jinja",
)


def shipped_folders() -> dict[str, Path]:
    """The trained detectors that come with the package, by name."""
    return {summary.parent.name: summary.parent for summary in sorted(SHIPPED.glob("*/summary.json"))}


def shipped_name(spec: str) -> str | None:
    """The shipped detector that a spec asks for, if it asks for one."""
    return spec.removeprefix(SHIPPED_PREFIX) if spec == DEFAULT or spec.startswith(SHIPPED_PREFIX) else None


class Fit(BaseModel):
    """What was fitted, and the one detector that it holds for."""

    name: str
    version: int
    parameters: dict[str, Any]
    models: dict[str, ModelInfo]
    """The models that scored the training texts, by parameter."""
    calibration: Calibration | None
    """None without texts of both classes, or if it would contradict a threshold that was fixed or certified."""
    threshold: float | None
    """None only for a detector that names generators, and had no human texts to learn from."""
    threshold_policy: str | None
    certificate: Certificate | None = None
    stricter: list[Certificate] = []
    """For lower false-positive rates, which `detect` can be asked for."""
    scope: Scope | None = None
    defended: bool = False
    """Whether every text goes through the defence first, as its training texts did."""
    defence_version: int | None = None
    """Of the defence, if the texts went through it: with `defended`, or inside the detector."""
    member_versions: dict[str, int] = {}
    """Of the other detectors that it is built on."""
    own_code: dict[str, str] = {}
    """Digests of the user's plug-ins that give its numbers, of the files that they name, and of a watermark's key."""
    defend_also: tuple[str, ...] = ()
    classifier_sha256: str | None = None
    """Of the classifier's file, if there is one. The calibration and threshold then apply to its margin."""


class DetectorSummary(Summary):
    """The summary.json of a trained detector."""

    contents: ClassVar[tuple[str, ...]] = (WEIGHTS, SEEN, CLASSIFIER, CARD, *_PLAIN_MODEL)

    kind: Literal["trained detector"] = "trained detector"
    task: TaskName = DETECTION
    fit: Fit | None = None
    losses: list[Loss] = []
    training: dict[str, Any] = {}
    """What a method with weights of its own reports about their training."""
    results: list[Result] = []
    """On clean texts that it was not trained on. Each one's `dataset` is validation, test or a description."""
    passage_check: PassageCheck | None = None


def saved_folder(name: str) -> Path | None:
    """The trained detector of this name in the workspace, if there is one."""
    is_name = re.fullmatch(r"\w[\w-]{0,79}", name)
    return workspace() / name if is_name and DetectorSummary.is_in(workspace() / name) else None


def settle_weights(folder: Path) -> None:
    """Move a plain model to the top of its detector's folder, where transformers looks for one."""
    files = list((folder / WEIGHTS).glob("*"))
    if {*_PLAIN_MODEL[:2]} <= {file.name for file in files} <= {*_PLAIN_MODEL}:
        for file in files:
            file.rename(folder / file.name)
        (folder / WEIGHTS).rmdir()


def weights_of(folder: Path) -> Path:
    """Where a trained detector's weights lie: at the top of its folder, or in weights/."""
    return folder if (folder / _PLAIN_MODEL[0]).is_file() and not (folder / WEIGHTS).is_dir() else folder / WEIGHTS


def write_seen(folder: Path, fingerprints: frozenset[str]) -> None:
    """Keep digests of the texts that fitting used, so that no later evaluation tests on them."""
    (folder / SEEN).write_text("".join(f"{each}\n" for each in sorted(fingerprints)), encoding="ascii")


def read_seen(folder: Path) -> frozenset[str]:
    """The fingerprints of the texts that a detector was fitted on. The older shipped ones share a file."""
    folder = SHIPPED if folder.parent == SHIPPED and folder.name != DEFAULT else folder
    try:
        return frozenset((folder / SEEN).read_text(encoding="ascii").split())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {folder / SEEN}: copy the whole detector folder.") from error


def write_classifier(folder: Path, arrays: Mapping[str, NDArray[Any]]) -> str:
    """Save a classifier's arrays, and return their digest."""
    content = safetensors.numpy.save(dict(arrays))
    (folder / CLASSIFIER).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def read_classifier(folder: Path, sha256: str) -> dict[str, NDArray[Any]]:
    """A classifier's arrays, if its file still has this digest."""
    file = folder / CLASSIFIER
    content = file.read_bytes() if file.is_file() else b""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{file} is missing or has changed: copy the whole detector folder, or train again.")
    return safetensors.numpy.load(content)
