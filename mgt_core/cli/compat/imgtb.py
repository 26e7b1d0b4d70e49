"""IMGTB's flags and config file as a study, and that study's results as IMGTB's benchmark_results.json.

Its fitters become `classifier=`, `AUCThresholdCalibrator` becomes `threshold: youden`, and any stored split is ignored.
A model's id becomes `classifier`, or `finetuned` with `finetune: true`. `MiracleMetric` is a constant, and is left out.
Your own `MyMetric` is looked for among the plug-ins as `my-metric`.

The results go to `results/logs/NAME/`, with our evaluations under `runs/`. In benchmark_results.json, `criterion` has
IMGTB's signs. Like IMGTB's own, that file holds every text, so share the report instead.
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mgt_core.cli.compat import imgtb_methods
from mgt_core.cli.compat.imgtb_methods import ImgtbMethod, to_imgtb_scale
from mgt_core.cli.compat.translation import Keys, Translation
from mgt_core.contracts import InputError, Monitor, Record, registry
from mgt_core.contracts.events import did_you_mean, silent
from mgt_core.contracts.records import free_id
from mgt_core.data.formats.files import split_name
from mgt_core.data.loading import load
from mgt_core.data.splits import NO_SPLIT
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.files import write_atomically
from mgt_core.store.predictions import Decision
from mgt_core.workflows.calls import Call
from mgt_core.workflows.common import make_engine, split
from mgt_core.workflows.config import EvaluateConfig
from mgt_core.workflows.study_file import read_file, read_yaml

_Rows = list[tuple[Record, Decision]]
_HUB, _IN_FILES = "huggingfacehub", "train_test_in_multiple_files"
_ONE_CLASS = {"human_only": "human", "machine_only": "machine"}
_RECOGNISED = ("test_small_dir", "test_small", "TruthfulQA", "SQuAD1", "NarrativeQA")
_PROCESSORS = ("default", *_ONE_CLASS, _IN_FILES, *_RECOGNISED)
_SEED = 42
_RESULTS = "benchmark_results.json"
_LISTINGS = ("list_datasets", "list_methods", "list_analysis_methods")
_ANALYSES = [
    f"analyze_{name}"
    for name in (
        *("test_metrics", "roc_curve", "text_lengths", "pred_prob_hist", "pred_prob_error_hist", "false_positives"),
        *("false_negatives", "running_time", "running_time_over_multiple_datasets"),
    )
]
_VALUES = (
    *("clf_algo_for_threshold", "base_model_name", "mask_filling_model_name", "batch_size", "cache_dir", "DEVICE"),
    *("pct_words_masked", "span_length", "n_perturbations", "n_perturbation_rounds", "chunk_size"),
    *("n_similarity_samples", "top_k", "top_p", "buffer_size", "mask_top_p", "gptzero_key"),
)
_SWITCHES = ("int8", "half", "do_top_k", "do_top_p", "random_fills", "random_fills_tokens")
_DATASET = ("filepath", "filetype", "processor", "text_field", "label_field", "human_label", "dataset_other")


def _translate_data(item: Keys, result: Translation) -> tuple[str, dict[str, Any]]:
    """The data set's name, and its options."""
    path, kind = item.required("filepath"), item.text("filetype", default="auto")
    processor = item.text("processor", default="default")
    stem, suffix = split_name(Path(Path(path).name or "data"))
    if kind not in ("auto", _HUB) and suffix and suffix != f".{kind}":
        result.missing.append(f"A file is read by its ending here: rename {path} to end in .{kind}.")
    options = _places(item, path, kind, processor) | _columns(item, processor, result)
    return path if kind == _HUB else stem.name, options


def _places(item: Keys, path: str, kind: str, processor: str) -> dict[str, Any]:
    def place(split: str) -> str:
        if kind == _HUB:
            return f"hf:{path}:{item.text('configuration')}:{split}".rstrip(":")
        files = (file for file in sorted(Path(path).glob("*")) if split_name(file)[0].name == split)
        return next(files, Path(path, split)).as_posix() if split else path

    train = test = ""
    if kind == _HUB or processor == _IN_FILES:
        train, test = (item.text(f"{name}_split", default="" if kind == _HUB else name) for name in ("train", "test"))
    if train and test:
        return {"data": place(test), "train": place(train), "ignore_split": True}
    share = 1 if test else item.number("test_size", default=0.3)
    split = NO_SPLIT if share == 1 else f"{1 - share:.6g}:0:{share:.6g}"
    return {"data": place(train or test), "split": split, "ignore_split": True}


def _columns(item: Keys, processor: str, result: Translation) -> dict[str, Any]:
    if processor in _RECOGNISED:
        return {}
    if processor not in _PROCESSORS:
        if (reader := processor.lower().replace("_", "-")) not in registry.available("readers"):
            hint = did_you_mean(processor, _PROCESSORS) or f"Register it as the reader {reader}, and pass --plugin."
            result.missing.append(f"There is no processor {processor}. {hint}")
        return {"reader": reader}
    text = {"text_column": item.text("text_field", default="text")}
    if processor in _ONE_CLASS:
        return text | {"assume": _ONE_CLASS[processor]}
    label, human = item.text("label_field", default="label"), item.text("human_label", default="0")
    return text | {"label_column": label, "human_label": human}


def _numbered(name: str, taken: Container[str]) -> str:
    """The name, or if it is taken, the name with 2, 3 and so on after it."""
    return next(free for free in chain([name], (f"{name}{n}" for n in count(2))) if free not in taken)


class _Run(NamedTuple):
    dataset: str
    methods: list[ImgtbMethod]
    options: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"IMGTB's flags: {message}.")


def _flags(words: list[str]) -> dict[str, Any]:
    parser = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    for name in ("from_config", "name", *_VALUES):
        parser.add_argument(f"--{name}")
    for name in (*_LISTINGS, *_SWITCHES):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--interactive", "-i", action="store_true")
    parser.add_argument("--dataset", nargs="+", action="append")
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--analysis_methods", nargs="*")
    given, others = parser.parse_known_args(words)
    for flag in (word.partition("=")[0] for word in others[:1]):
        known = [f"--{name}" for name in ("from_config", "dataset", "methods", *_VALUES, *_SWITCHES, *_LISTINGS)]
        named = flag if flag.startswith("-") else "for one of the values"
        raise InputError(f"IMGTB has no flag {named}. {did_you_mean(flag, known) or 'Remove it.'}")
    return vars(given)


def _as_config(flags: dict[str, Any]) -> dict[str, Any]:
    """The file that these flags stand for. Their default for the threshold is not that of a file."""
    if any(len(words) > len(_DATASET) for words in flags.get("dataset", ())):
        raise InputError(f"--dataset takes up to {len(_DATASET)} values: repeat the flag for each data set.")
    shared = {key: flags[key] for key in (*_VALUES, *_SWITCHES) if key in flags}
    return {
        "global": {key: flags[key] for key in ("name", "interactive", *_LISTINGS) if key in flags},
        "data": {"list": [dict(zip(_DATASET, words, strict=False)) for words in flags.get("dataset", ())]},
        "methods": {"global": shared, "list": [{"name": name} for name in flags.get("methods", ["all"])]},
        "analysis": [{"name": name} for name in flags.get("analysis_methods", ())],
    }


def _items(top: Keys, section: str) -> tuple[Keys, list[Keys]]:
    keys = top.part(top.get(section), section)
    shared = top.part(keys.get("global"), f"{section}.global")
    return shared, [top.part(item, f"{section} item {n}", shared) for n, item in enumerate(keys.items("list"), 1)]


def translate(words: list[str]) -> Translation | str:
    """The study that IMGTB's flags or config file stand for, or the listing that they ask for."""
    flags = _flags(words)
    file = flags.pop("from_config", None)
    top = Keys(read_yaml(read_file(Path(file)), file) if file else _as_config(flags), file or "the flags")
    result, general = Translation(top), top.part(top.get("global"), "global")
    if file and flags:
        result.warnings.append(f"Beside --from_config, these have no effect: --{', --'.join(flags)}.")
    listings = ([*_PROCESSORS], [*imgtb_methods.NAMES], _ANALYSES)
    if asked := [names for key, names in zip(_LISTINGS, listings, strict=True) if general.switch(key)]:
        return "\n".join(name for names in asked for name in names)
    if general.switch("interactive"):
        result.warnings.append("interactive has no effect here: the figures are in report.html.")
    _check_analyses(top, result)

    now = datetime.now().strftime("%Y-%m-%d-%H-%M-%S" if os.name == "nt" else "%Y-%m-%d-%H:%M:%S")
    folder = Path("results", "logs", general.text("name", default=now).replace("/", "-"))
    sets: dict[str, dict[str, Any]] = {}
    for item in _items(top, "data")[1]:
        dataset, options = _translate_data(item, result)
        sets[_numbered(dataset, sets)] = options
    shared, items = _items(top, "methods")
    fitter = "AUCThresholdCalibrator" if file else "LogisticRegression"
    methods = imgtb_methods.translate(items, fitter, result)
    if not sets:
        result.missing.append("No data set is named: give --dataset.")
    elif not (methods or result.missing):
        result.missing.append("No method is named: give --methods.")

    # A run has one way of fixing its thresholds, so methods with another get a run of their own.
    by_threshold, runs, taken = defaultdict(list), [], set[str]()
    for method in methods:
        by_threshold[method.threshold].append(method)
    for dataset, options in sets.items():
        for threshold, group in by_threshold.items():
            out = folder / "runs" / free_id(dataset.replace("/", "-"), taken)
            scoring = {"detectors": list(dict.fromkeys(member.spec for member in group)), "threshold": threshold}
            runs.append(_Run(dataset, group, options | scoring | {"out": out.as_posix()}))
    hardware = result.hardware(shared.text("DEVICE"), "half" if shared.switch("half") else "")
    hardware |= {"quantization": "8bit"} if shared.switch("int8") else {}
    result.study = {
        "defaults": {"seed": _SEED, "min_words": 0, **hardware, **shared.renamed({"batch_size": "batch_size"})},
        "evaluate": {"each": [run.options for run in runs]},
        **({"report": {"out": (folder / "report").as_posix()}} if runs[1:] else {}),
    }
    result.finish = partial(_write_results, folder, runs)
    return result


def _check_analyses(top: Keys, result: Translation) -> None:
    """Warn of an analysis that IMGTB lacks. The report holds all that it has, whichever are asked for."""
    for number, item in enumerate(top.items("analysis"), 1):
        name = top.part(item, f"analysis item {number}").required("name")
        if name != "all" and f"analyze_{name.removeprefix('analyze_')}" not in _ANALYSES:
            hint = did_you_mean(name, _ANALYSES) or "Write it as a plug-in, and pass --plugin."
            result.warnings.append(f"There is no analysis {name}, so the report lacks it. {hint}")


def _write_results(
    folder: Path, runs: Sequence[_Run], calls: Sequence[Call], paths: Sequence[Path], monitor: Monitor
) -> list[Path]:
    """Write the saved evaluations as IMGTB would. What is not known is null."""
    results = defaultdict[str, dict[str, Any]](dict)
    for run, call, path in zip(runs, calls, paths, strict=False):  # a report may follow the evaluations
        entries = results[run.dataset]
        for entry in _entries(run.methods, call, Evaluation.read(path), monitor):
            entries[_numbered(entry["config"]["name"], entries)] = entry
    # The file may be IMGTB's own, unless these very runs have written it before.
    overwrite = bool(calls[0].options.get("overwrite"))
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        overwrite |= _configs(json.loads((folder / _RESULTS).read_bytes())) == _configs(results)
    with write_atomically(folder / _RESULTS, overwrite=overwrite) as file:
        json.dump(results, file, allow_nan=False)
    return [folder / _RESULTS]


def _configs(results: dict[str, dict[str, Any]]) -> dict[str, list[Any]]:
    return {dataset: [entry["config"] for entry in entries.values()] for dataset, entries in results.items()}


def _entries(methods: Sequence[ImgtbMethod], call: Call, run: Evaluation, monitor: Monitor) -> Iterator[dict[str, Any]]:
    config, quiet = call.config, silent()
    assert isinstance(config, EvaluateConfig)
    dataset = load(call.inputs["data"], config, quiet)
    records, engine = {record.id: record for record in dataset}, make_engine(config, monitor)
    source = load(call.inputs["train"], config, quiet) if "train" in call.inputs else dataset
    parts = split(source, config, quiet, "test" if config.split == NO_SPLIT else "train")
    found = {result.detector: (result, outcomes) for result, outcomes in run.main}
    for method in (method for method in methods if method.spec in found):
        result, outcomes = found[method.spec]
        test = list(zip((records[item.id] for item in outcomes.subjects.items), outcomes.decisions(), strict=True))
        train = _training_rows(result, run.path, parts.train, config.min_words, engine)
        yield _entry(method, result, {"train": train, "test": test})


def _training_rows(result: Result, run: Path, records: list[Record], min_words: int, engine: LocalEngine) -> _Rows:
    if result.detector_folder is None:
        return []
    [fitted] = load_detectors([str(run.absolute() / result.detector_folder)], engine)
    [scores] = score_records([fitted], records, engine, min_words, "Scoring training texts")
    return [(record, fitted.calibrator.decide_text(scores[record.id], record.text)) for record in records]


def _entry(method: ImgtbMethod, result: Result, parts: dict[str, _Rows]) -> dict[str, Any]:
    def each(value: Callable[[Decision], Any]) -> dict[str, list[Any]]:
        return {part: [value(decision) for _, decision in rows] for part, rows in parts.items()}

    def features(decision: Decision) -> list[float] | None:
        raw = decision.raw
        return None if raw is None else list(raw) if isinstance(raw, tuple) else [to_imgtb_scale(method.name, raw)]

    return {
        "name": f"{method.name}_threshold" if method.name.endswith(("Metric", "_LLR")) else method.name,
        "type": "supervised" if method.supervised else "metric-based",
        "input_data": {
            part: {"text": [r.text for r, _ in rows], "label": [r.label for r, _ in rows]}
            for part, rows in parts.items()
        },
        "predictions": each(lambda decision: decision.prediction),
        "machine_prob": each(lambda decision: decision.probability),
        **({} if method.supervised else {"criterion": each(features)}),
        "metrics_results": {part: _metrics(rows) for part, rows in parts.items()},
        "running_time_seconds": result.cost and result.cost.latency_ms / 1000 * sum(map(len, parts.values())),
        "config": {"name": method.name, "detector": method.spec, "threshold": method.threshold},
    }


def _metrics(rows: _Rows) -> dict[str, float | None]:
    pairs = [(record.label, decision.prediction) for record, decision in rows]
    tn, fp, fn, tp = (pairs.count((label, prediction)) for label in (0, 1) for prediction in (0, 1))
    shares = {
        "acc": (tp + tn, tp + tn + fp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "specificity": (tn, tn + fp),
    }
    return {name: part / whole if whole else None for name, (part, whole) in shares.items()}
