"""The stored form of a trained detector."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from mgt_core.contracts import Calibration, InputError, Loss
from mgt_core.store.runs import ModelInfo, Summary

WEIGHTS = "weights"
SEEN = "seen.txt"


class Fit(BaseModel):
    """What was fitted, and the one detector that it holds for."""

    name: str
    version: int
    parameters: dict[str, Any]
    models: dict[str, ModelInfo]
    """The models that scored the training texts, by parameter."""
    calibration: Calibration | None
    """None if it would contradict a threshold that the user fixed."""
    threshold: float
    threshold_policy: str
    defended: bool = False


class DetectorSummary(Summary):
    contents: ClassVar[tuple[str, ...]] = (WEIGHTS, SEEN)

    kind: Literal["trained detector"] = "trained detector"
    fit: Fit | None = None
    losses: list[Loss] = []


def write_seen(folder: Path, fingerprints: frozenset[str]) -> None:
    """Keep digests of the texts that fitting used, so that no later evaluation tests on them."""
    (folder / SEEN).write_text("".join(f"{each}\n" for each in sorted(fingerprints)), encoding="ascii")


def read_seen(folder: Path) -> frozenset[str]:
    try:
        return frozenset((folder / SEEN).read_text(encoding="ascii").split())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {folder / SEEN}: copy the whole detector folder.") from error
