"""The stored form of an evaluation: results per condition, and a prediction per text."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, TypeAdapter

from mgt_core.contracts import InputError
from mgt_core.store.audits import Audit, StoredMetric
from mgt_core.store.files import write_atomically
from mgt_core.store.robustness import AttackSummary, DefenceSummary, Sensitivity
from mgt_core.store.runs import Summary

PREDICTIONS = "predictions.csv"
REPORT = "report.html"
DETECTORS = "detectors"


class Cost(BaseModel):
    """What the detector would cost alone: a shared pass is charged in full, and loading is left out."""

    latency_ms: float
    texts_per_second: float
    peak_memory_mb: float
    peak_gpu_memory_mb: float | None = None
    """The part of it that lay on GPUs, if any did."""
    device: str


class Confusion(BaseModel):
    true_human: int
    false_machine: int
    false_human: int
    true_machine: int


class Result(BaseModel):
    """One detector on one data set, clean or under one attack, with or without the defence."""

    dataset: str
    detector: str
    attack: str | None
    defended: bool = False
    seed: int
    threshold: float | None
    threshold_policy: str | None
    detector_folder: str | None
    """The detector as it was fitted, relative to the run's folder unless it was loaded from elsewhere."""
    cost: Cost | None
    n_human: int
    n_machine: int
    n_refused: int
    n_refused_human: int
    n_refused_machine: int
    refusal_reasons: dict[str, int]
    n_caught_clean: int | None = None
    """Attacked texts whose clean form was flagged: the denominator of the attack success rate."""
    n_evaded_by_refusal: int | None = None
    n_newly_caught: int | None = None
    """Texts that passed when clean, of which an attacked copy was flagged."""
    confusion: Confusion | None
    metrics: dict[str, StoredMetric]


class EvaluationSummary(Summary):
    contents: ClassVar[tuple[str, ...]] = (PREDICTIONS, REPORT, DETECTORS)

    kind: Literal["evaluation"] = "evaluation"
    results: list[Result] = []
    audits: list[Audit] = []
    attacks: list[AttackSummary] = []
    defences: list[DefenceSummary] = []
    sensitivities: list[Sensitivity] = []

    def by_dataset(self) -> dict[str, Self]:
        """For each data set, a summary of it alone."""
        lists = ("results", "audits", "attacks", "defences", "sensitivities")
        return {
            name: self.model_copy(
                update={key: [each for each in getattr(self, key) if each.dataset == name] for key in lists}
            )
            for name in dict.fromkeys(result.dataset for result in self.results)
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """One text in one condition. `attack` names the condition, so its human texts carry it too."""

    id: str
    dataset: str
    seed: int
    detector: str
    attack: str | None = None
    defended: bool = False
    label: int
    score: float | None = None
    probability: float | None = None
    prediction: int | None = None
    refused: str | None = None
    raw: float | tuple[float, ...] | None = None
    share_read: float | None = None
    words: int
    source: str | None = None
    lang: str | None = None
    model: str | None = None
    base_id: str | None = None
    group: str | None = None
    note: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)


_COLUMNS = [column.name for column in fields(Prediction) if column.name != "meta"]
_META = "meta."
# A spreadsheet runs a cell that starts like this. The apostrophe is included so that escaping can be undone.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")


def _to_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"'{value}" if _FORMULA.match(value) else value


def write_predictions(folder: Path, predictions: Sequence[Prediction]) -> None:
    keys = list(dict.fromkeys(key for prediction in predictions for key in prediction.meta))
    with write_atomically(folder / PREDICTIONS) as file:
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS, *(_META + key for key in keys)])
        for prediction in predictions:
            values = [*(getattr(prediction, name) for name in _COLUMNS), *map(prediction.meta.get, keys)]
            writer.writerow(map(_to_cell, values))


def read_predictions(folder: Path) -> list[Prediction]:
    """Read predictions back. Metadata comes back as the text of its cells."""
    adapter = TypeAdapter(Prediction)
    csv.field_size_limit(2**31 - 1)
    predictions = []
    try:
        with (folder / PREDICTIONS).open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                cells = {key: cell.removeprefix("'") for key, cell in row.items() if key and cell}
                meta = {key.removeprefix(_META): cell for key, cell in cells.items() if key not in _COLUMNS}
                raw = json.loads(cells.get("raw", "null"))
                predictions.append(adapter.validate_python(cells | {"raw": raw, "meta": meta}))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {folder / PREDICTIONS}: restore it, or evaluate again.") from error
    return predictions


@dataclass(frozen=True)
class Evaluation:
    """A saved evaluation. Tables, figures and the report are views of it."""

    path: Path
    summary: EvaluationSummary
    predictions: list[Prediction] = field(repr=False)

    @property
    def results(self) -> list[Result]:
        return self.summary.results

    @classmethod
    def read(cls, folder: Path) -> Self:
        summary = EvaluationSummary.read(folder)
        if summary.status != "success":
            raise InputError(f"The evaluation in {folder} has the status {summary.status}: run it again.")
        predictions = read_predictions(folder)
        if len(predictions) != sum(r.n_human + r.n_machine + r.n_refused for r in summary.results):
            raise InputError(f"{folder / PREDICTIONS} does not match its summary: restore it, or evaluate again.")
        return cls(folder, summary, predictions)
