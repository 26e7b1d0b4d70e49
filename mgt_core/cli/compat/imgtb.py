"""IMGTB's flags, config file and data items, as a study."""

import argparse
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from mgt_core.cli.compat import imgtb_methods
from mgt_core.cli.compat.imgtb_results import write_results
from mgt_core.cli.compat.translation import Keys, Translation
from mgt_core.contracts import InputError, registry
from mgt_core.contracts.events import did_you_mean
from mgt_core.contracts.records import free_id
from mgt_core.data.formats.files import split_name
from mgt_core.data.splits import NO_SPLIT
from mgt_core.workflows.study import read_file, read_yaml

_HUB, _IN_FILES = "huggingfacehub", "train_test_in_multiple_files"
_ONE_CLASS = {"human_only": "human", "machine_only": "machine"}
_RECOGNISED = ("test_small_dir", "test_small", "TruthfulQA", "SQuAD1", "NarrativeQA")
_PROCESSORS = ("default", *_ONE_CLASS, _IN_FILES, *_RECOGNISED)
_NamedData = tuple[str, dict[str, Any]]
_SEED = 42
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


def _translate_data(item: Keys, result: Translation) -> _NamedData:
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


def _unique_names(sets: Sequence[_NamedData]) -> list[str]:
    """A name that repeats gets 2, 3 and so on."""
    seen, names = Counter[str](), []
    for name, _ in sets:
        seen[name] += 1
        names.append(f"{name}{seen[name]}" if seen[name] > 1 else name)
    return names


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

    name = general.text(
        "name", default=f"{datetime.now():%Y-%m-%d-%H:%M:%S}".replace(":", ":" if os.name != "nt" else "-")
    )
    folder = Path("results", "logs", name.replace("/", "-"))
    sets = [_translate_data(item, result) for item in _items(top, "data")[1]]
    shared, items = _items(top, "methods")
    fitter = "AUCThresholdCalibrator" if file else "LogisticRegression"
    methods = imgtb_methods.translate(items, fitter, result)
    if not sets or not (methods or result.missing):
        result.missing.append(
            f"No {'method' if sets else 'data set'} is named: give --{'methods' if sets else 'dataset'}."
        )

    # A run has one way of fixing its thresholds, so methods with another get a run of their own.
    by_threshold, runs, taken = defaultdict(list), [], set[str]()
    for method in methods:
        by_threshold[method.threshold].append(method)
    for dataset, options in zip(_unique_names(sets), (options for _, options in sets), strict=True):
        for threshold, group in by_threshold.items():
            out = folder / "runs" / free_id(dataset.replace("/", "-"), taken)
            scoring = {"detectors": list(dict.fromkeys(member.spec for member in group)), "threshold": threshold}
            runs.append((dataset, group, options | scoring | {"out": out.as_posix()}))
    hardware = result.hardware(shared.text("DEVICE"), "half" if shared.switch("half") else "")
    hardware |= {"quantization": "8bit"} if shared.switch("int8") else {}
    result.study = {
        "defaults": {"seed": _SEED, "min_words": 0, **hardware, **shared.renamed({"batch_size": "batch_size"})},
        "evaluate": {"each": [options for _, _, options in runs]},
        **({"report": {"out": (folder / "report").as_posix()}} if runs[1:] else {}),
    }
    result.finish = partial(write_results, folder, [(dataset, group) for dataset, group, _ in runs])
    return result


def _check_analyses(top: Keys, result: Translation) -> None:
    """Warn of an analysis that IMGTB lacks. The report holds all that it has, whichever are asked for."""
    for number, item in enumerate(top.items("analysis"), 1):
        name = top.part(item, f"analysis item {number}").required("name")
        if name != "all" and f"analyze_{name.removeprefix('analyze_')}" not in _ANALYSES:
            hint = did_you_mean(name, _ANALYSES) or "Write it as a plug-in, and pass --plugin."
            result.warnings.append(f"There is no analysis {name}, so the report lacks it. {hint}")
