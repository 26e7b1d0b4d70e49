"""Whether a run that was asked the same as a finished one also found the same, and so may take its place."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mgt_core.contracts import InputError
from mgt_core.contracts.hashing import digest
from mgt_core.store.builds import DATA, BuildSummary
from mgt_core.store.predictions import read_predictions
from mgt_core.store.runs import read_header

_ROUNDING = 1e-3


def same_results(old: Path, new: Path) -> bool:
    """Up to rounding. The new run may have more, as when a detector that had failed now answers."""
    before, after = _numbers(old), _numbers(new)
    return _built(old) <= _built(new) and all(
        key in after and _close(numbers, after[key]) for key, numbers in before.items()
    )


def _built(folder: Path) -> set[str]:
    """A digest of each text of a build, with its label and split."""
    if read_header(folder).get("kind") == BuildSummary.expected_kind():
        with suppress(OSError, ValueError, KeyError), (folder / DATA).open("rb") as file:
            return {digest(row["text"], row["label"], row["split"]) for row in map(json.loads, file)}
    return set()


def _numbers(folder: Path) -> dict[tuple[Any, ...], Any]:
    header = read_header(folder)
    fit = header.get("fit") or {}
    found: dict[tuple[Any, ...], Any] = {("threshold",): fit.get("threshold")}
    if calibration := fit.get("calibration"):
        found["calibration",] = [*calibration["weights"], calibration["bias"]]
    # Data sets are known by their place, as a file that was only renamed is the same data.
    names = list(dict.fromkeys(result["dataset"] for result in header.get("results", [])))
    for result in header.get("results", []):
        condition = names.index(result["dataset"]), result["detector"], result["attack"], result.get("defended", False)
        found |= {(*condition, key): each["value"] for key, each in result["metrics"].items()}
    with suppress(InputError, ValueError):  # only an evaluation has predictions, and damaged ones are not worth keeping
        for own in read_predictions(folder):
            found[names.index(own.dataset), own.detector, own.attack, own.defended] = own.score
    return {key: numbers for key, numbers in found.items() if numbers is not None}


def _close(old: Any, new: Any) -> bool:
    if np.shape(old) != np.shape(new):
        return False
    scale = np.nanmax(np.abs(old), initial=0)
    return bool(np.allclose(old, new, rtol=0, atol=_ROUNDING * scale + 1e-12, equal_nan=True))
