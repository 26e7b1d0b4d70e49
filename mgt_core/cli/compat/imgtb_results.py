"""Saved evaluations, as IMGTB's benchmark_results.json. What is not known is null."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mgt_core.cli.compat.imgtb_methods import Method, turned
from mgt_core.contracts import Monitor, Record
from mgt_core.contracts.events import silent
from mgt_core.contracts.scores import Raw
from mgt_core.data.loading import load
from mgt_core.data.splits import NO_SPLIT
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.files import write_atomically
from mgt_core.workflows.calls import Call
from mgt_core.workflows.common import make_engine, split
from mgt_core.workflows.config import EvaluateConfig

RESULTS = "benchmark_results.json"


class _Row(NamedTuple):
    record: Record
    prediction: int | None
    probability: float | None
    raw: Raw | None


def write_results(
    folder: Path,
    teams: Sequence[tuple[str, Sequence[Method]]],
    calls: Sequence[Call],
    paths: Sequence[Path],
    monitor: Monitor,
) -> list[Path]:
    """`teams` has the data set's name and the methods of each evaluation. A report may follow those."""
    results: dict[str, dict[str, Any]] = {}
    for (dataset, methods), call, path in zip(teams, calls, paths, strict=False):
        own = results.setdefault(dataset, {})
        for method, entry in _entries(methods, call, Evaluation.read(path), monitor):
            names = (method.name + str(number) * (number > 1) for number in range(1, len(own) + 2))
            own[next(name for name in names if name not in own)] = entry
    # The file may be IMGTB's own, unless these very runs have written it before.
    ours = any(config.overwrite for call in calls if isinstance(config := call.config, EvaluateConfig))
    with write_atomically(folder / RESULTS, overwrite=ours or _specs(folder / RESULTS) == _specs_in(results)) as file:
        json.dump(results, file, allow_nan=False)
    return [folder / RESULTS]


def _specs_in(results: dict[str, dict[str, Any]]) -> object:
    return {name: [entry["config"] for entry in own.values()] for name, own in results.items()}


def _specs(file: Path) -> object:
    try:
        return _specs_in(json.loads(file.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _entries(
    methods: Sequence[Method], call: Call, run: Evaluation, monitor: Monitor
) -> Iterator[tuple[Method, dict[str, Any]]]:
    config, quiet = call.config, silent()
    assert isinstance(config, EvaluateConfig)
    dataset = load(call.inputs["data"], config, quiet)
    records, engine = {record.id: record for record in dataset}, make_engine(config, monitor)
    source = load(call.inputs["train"], config, quiet) if "train" in call.inputs else dataset
    parts = split(source, config, quiet, "test" if config.split == NO_SPLIT else "train")
    found = {result.detector: (result, own) for result, own in run.main}
    for method in (method for method in methods if method.spec in found):
        result, own = found[method.spec]
        test = [_Row(records[row.id], row.prediction, row.probability, row.raw) for row in own.rows()]
        rows = {"train": _training_rows(result, run.path, parts.train, config.min_words, engine), "test": test}
        yield method, _entry(method, result, rows)


def _training_rows(result: Result, run: Path, records: list[Record], min_words: int, engine: LocalEngine) -> list[_Row]:
    if result.detector_folder is None:
        return []
    [fitted] = load_detectors([str(run.absolute() / result.detector_folder)], engine)
    [scores] = score_records([fitted], records, engine, min_words, "Scoring training texts")
    decided = ((record, fitted.calibrator.decide_text(scores[record.id], record.text)) for record in records)
    return [_Row(record, each.prediction, each.probability, each.raw) for record, each in decided]


def _entry(method: Method, result: Result, rows: dict[str, list[_Row]]) -> dict[str, Any]:
    def each(value: Any) -> dict[str, Any]:
        return {part: value(own) for part, own in rows.items()}

    def features(raw: Raw | None) -> list[float] | None:
        return None if raw is None else list(raw) if isinstance(raw, tuple) else [turned(method.name, raw)]

    plain = method.name.endswith(("Metric", "_LLR"))
    return {
        "name": method.name + "_threshold" * plain,
        "type": "supervised" if method.supervised else "metric-based",
        "input_data": each(lambda own: {"text": [r.record.text for r in own], "label": [r.record.label for r in own]}),
        "predictions": each(lambda own: [row.prediction for row in own]),
        "machine_prob": each(lambda own: [row.probability for row in own]),
        **({} if method.supervised else {"criterion": each(lambda own: [features(row.raw) for row in own])}),
        "metrics_results": each(_metrics),
        "running_time_seconds": result.cost and result.cost.latency_ms / 1000 * sum(map(len, rows.values())),
        "config": {"name": method.name, "detector": method.spec, "threshold": method.threshold},
    }


def _metrics(rows: Sequence[_Row]) -> dict[str, float | None]:
    pairs = [(row.record.label, row.prediction) for row in rows]
    tn, fp, fn, tp = (pairs.count((label, prediction)) for label in (0, 1) for prediction in (0, 1))
    shares = {
        "acc": (tp + tn, tp + tn + fp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "specificity": (tn, tn + fp),
    }
    return {name: part / whole if whole else None for name, (part, whole) in shares.items()}
