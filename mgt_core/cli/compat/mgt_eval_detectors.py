"""MGT-Eval's detector keys, as specs and trained folders."""

import re
from pathlib import Path
from typing import Any

from mgt_core.cli.compat.keys import Keys
from mgt_core.cli.compat.translation import Translation, classifier, log_odds, spec
from mgt_core.contracts import specs
from mgt_core.contracts.errors import did_you_mean
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.runs import SUMMARY, read_header

CALIBRATIONS = "calibration_results"
_ONE = {"model": "model1|score_model", "max_tokens": "max_token_observed|max_len|max_length"}
_TWO = _ONE | {"model": "scoring_model_name|model1", "reference": "sampling_model_name|model2"}
_PAIR = {"observer": "observer|model1", "performer": "performer|model2", "max_tokens": _ONE["max_tokens"]}
_LASTDE = {"window": "embed_size", "bins": "epsilon_mult", "scales": "tau_prime"}
_MASKING = {
    **{"model": "model1", "filler": "model2", "mask_rate": "pct_words_masked", "span": "span_length"},
    "perturbations": "n_perturbations|n_perturbation",
}
METRICS = {
    **{name: (name, _ONE) for name in ("likelihood", "rank", "entropy", "lrr", "gltr")},
    "logrank": ("log-rank", _ONE),
    "fastdetectgpt": ("fast-detectgpt", _TWO),
    "binoculars": ("binoculars", _PAIR),
    "dnadetectllm": ("dna-detectllm", _PAIR),
    "lastde": ("lastde", _ONE | _LASTDE),
    "lastdepp": ("lastde-pp", _TWO | _LASTDE | {"samples": "n_samples"}),
    "detectgpt": ("detectgpt", _MASKING | {"normalize": "use_zscore"}),
    "npr": ("npr", _MASKING),
    "dnagpt": (
        "dna-gpt",
        {"model": "model1", "kept": "truncate_ratio", "generations": "regen_number", "temperature": "temperature"},
    ),
    "raidar": ("raidar", {"rewriter": "model1"}),
    "tocsin": (
        "tocsin",
        {
            "model": "model1",
            "bart": "bart_checkpoint|bart_ckpt",
            "deletion_rate": "mask_pct",
            "copies": "perturb_per_text",
        },
    ),
}
_BASES = {"fast": "fast-detectgpt", "logrank": "log-rank", "standalone": "none"}
_MODEL1, _MODEL2 = "model1|base_model|surrogate_base_model|embedding_model", "model2|detector_base_model|t5_model"
TRAINED = {
    **{name: {"model": _MODEL1} for name in ("coco", "detective", "longformer", "mpu")},
    "greater": {"surrogate": _MODEL1, "model": _MODEL2, "masked_model": "model3|mlm_model"},
    "pecola": {"model": _MODEL1, "filler": _MODEL2},
}
_TRAINING = {
    **{"epochs": "epochs", "batch_size": "train_batch_size", "learning_rate": "lr", "weight_decay": "weight_decay"},
    **{"warm_up": "warmup_ratio", "accumulation": "grad_accum_steps", "max_tokens": "max_length"},
}
_READY, _LACKING = ("hfcls", "seqcls", "pretrained"), ("taste", "imbd")
_BACKBONE = re.compile(r"hf:.+|.*/.*|.*(bert|electra).*", re.IGNORECASE)


def has_weights(name: str) -> bool:
    return name.lower() in TRAINED or bool(_BACKBONE.fullmatch(name))


def metric(keys: Keys, result: Translation) -> str:
    name = keys.required("detector").lower()
    if name not in METRICS:
        hint = did_you_mean(name, [*METRICS, *TRAINED, *_READY]) or "mgt list detectors names those that there are."
        lack = "needs no training: use detect." if name in _READY else "is not among the detectors here."
        result.missing.append(f"{name} {lack} {hint * (name not in (*_READY, *_LACKING))}".strip())
        return "stylometric"  # it never runs, and lets the rest be checked
    ours, names = METRICS[name]
    values = keys.renamed(names)
    if ours == "tocsin":
        base = keys.text("basemodel", default="fast").lower()
        values |= {"base": _BASES.get(base, base), **keys.renamed({"reference": "model2"} if base == "fast" else {})}
    if "reference" in values and values["reference"] == values.get("model"):
        del values["reference"]
    return spec(ours, values)


def trainable(keys: Keys, result: Translation) -> str:
    name = keys.required("detector")
    ours = name.lower() if name.lower() in TRAINED else "finetuned"
    models = keys.renamed(TRAINED.get(ours, {"model": _MODEL1}))
    values = ({"model": name.removeprefix("hf:")} if ours == "finetuned" else {}) | models | keys.renamed(_TRAINING)
    precision = "bf16" if keys.switch("bf16") else "fp16" * keys.switch("fp16")
    return spec(ours, values | {"precision": result.hardware(keys.text("device"), precision).get("dtype")})


def folder_name(detector: str) -> str:
    """By the method and its models, which is how detect finds what train wrote."""
    [(_, method), *_] = specs.parse("detectors", detector)
    return "_".join(dict.fromkeys([method.name, *(Path(model).name for model in method.models().values())]))


def ready(keys: Keys, result: Translation) -> dict[str, Any]:
    """The options that evaluate a detector without fitting it, at MGT-Eval's threshold on the probability."""
    name, odds = keys.required("detector"), log_odds(keys.number("threshold", default=0.5), keys.where)
    if name.lower() in _READY or has_weights(name):
        model = keys.text("model_path", "model1") or _newest(name, keys, result)
        if _is_ours(Path(model)):
            return _fitted(Path(model), odds)
        if name.lower() in ("coco", "detective") and model:
            result.missing.append(
                f"{model} is no folder that MGT Lab trained, and MGT-Eval's {name} does not load here."
            )
        # What MGT-Eval has trained itself has machine text as class 1.
        values = keys.renamed({"max_tokens": "max_length"}) | ({} if name.lower() in _READY else {"machine": 1})
        return {"detectors": [classifier(model, values)], "threshold": odds}
    detector = metric(keys, result)
    place = keys.text("calibrator_path", default=CALIBRATIONS)
    for folder in filter(_is_ours, (Path(place.removesuffix(".json")), Path(place, folder_name(detector)))):
        [(_, method)], fit = specs.parse("detectors", detector), DetectorSummary.read(folder).fit
        if fit and (fit.name, fit.parameters) == (method.name, method.model_dump(mode="json")):
            return _fitted(folder, odds)
    result.warnings.append(
        f"{place} holds no calibration that MGT Lab made for {detector}, and MGT-Eval's own are on another scale. So "
        "threshold has no effect, and only ranking metrics are given. Run mgt compat mgt-eval train first."
    )
    return {"detectors": [detector]}


def _is_ours(folder: Path) -> bool:
    return read_header(folder).get("kind") == DetectorSummary.expected_kind()


def _newest(name: str, keys: Keys, result: Translation) -> str:
    root, keyword = Path(keys.text("model1_search_root", default="models")), keys.text("model1_keyword")
    wanted = name.lower() if name.lower() in TRAINED else "finetuned"
    headers = {file.parent: read_header(file.parent) for file in root.rglob(SUMMARY) if keyword in str(file)}
    folders = [f for f, header in headers.items() if _is_ours(f) and (header.get("fit") or {}).get("name") == wanted]
    if not folders:
        result.missing.append(
            f"model1 is not given, and {root} holds no trained {wanted}: name its folder, or train one."
        )
    return str(max(folders, key=lambda folder: headers[folder]["started"], default=""))


def _fitted(folder: Path, odds: float) -> dict[str, Any]:
    """A calibration holds only at the precision that it was made at."""
    fit = DetectorSummary.read(folder).fit
    options: dict[str, Any] = {"detectors": [f"./{folder}" if len(folder.parts) == 1 else folder.as_posix()]}
    if fit and (line := fit.calibration):
        options["threshold"] = line.midpoint + odds / (abs(line.weights[0]) if len(line.weights) == 1 else 1)
    dtypes = {model.dtype for model in (fit.models.values() if fit else ())} - {"served"}
    return options | ({"dtype": min(dtypes)} if dtypes else {})
