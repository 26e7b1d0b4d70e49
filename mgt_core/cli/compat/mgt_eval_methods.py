"""MGT-Eval's detector keys and attack lists, as specs, sweeps and trained folders."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mgt_core.cli.compat.translation import Keys, Translation, classifier, folder_spec, log_odds, spec
from mgt_core.contracts import specs
from mgt_core.contracts.events import did_you_mean
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.runs import SUMMARY, read_header
from mgt_core.workflows.study_file import read_file, read_yaml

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
_RATE = {"rate": "pct_words_masked"}
_SAMPLING = {"temperature": "temperature", "top_p": "top_p"}
_EDITS = {
    **dict.fromkeys(("inse", "ins", "insert"), "typo-insert"),
    **dict.fromkeys(("dele", "del", "delete", "delet"), "typo-delete"),
    **dict.fromkeys(("subs", "sub", "subst"), "typo-substitute"),
    **dict.fromkeys(("tran", "trans", "translate"), "typo-transpose"),
}
# For each type: the key that chooses among its variants, and each variant's attack. The first is the default.
TYPES = {
    "typo": ("mode", {"mix": "typo", **_EDITS}),
    "homo": ("variant", {"eces": "diacritic", "ices": "homoglyph"}),
    "form": ("variant", {"zero-sp": "zero-width", "shift-u": "vertical-tab"}),
    "syno": ("backend", {"modelfree": "synonym", "modelbase": "synonym-contextual"}),
    "span": ("", {"": "span"}),
    "para": (
        "backend",
        {"pegasus": "paraphrase-sentence", "dipper": "paraphrase-dipper"}
        | dict.fromkeys(("hf", "api", "chatgpt"), "paraphrase-llm"),
    ),
    "back_trans": ("", {"": "back-translation"}),
    "humanize": ("backend", dict.fromkeys(("api", "hf", "vllm"), "humanize")),
}
_ALIASES = {
    **{f"{kind}_{variant}": (kind, variant) for kind in ("typo", "homo", "form") for variant in TYPES[kind][1]},
    **{edit: ("typo", edit) for edit in _EDITS},
    **{f"word_subst_{variant}": ("syno", variant) for variant in TYPES["syno"][1]},
    **dict.fromkeys(("ptb", "span_perturbation"), ("span", "")),
    **{"paraphrase": ("para", ""), "pegasus": ("para", "pegasus"), "dipper": ("para", "dipper")},
    **{"hf_prompt_para": ("para", "hf"), "api_prompt_para": ("para", "api"), "chatgpt_para": ("para", "chatgpt")},
    **dict.fromkeys(("back_translate", "backtranslation"), ("back_trans", "")),
    **dict.fromkeys(("humanization", "anthropomorphic", "personify", "persona"), ("humanize", "")),
}
_NOTHING = ("none", "no", "noop")
_PARAMETERS = {
    "span": {"model": "model", **_RATE, "span": "span_length", "buffer": "buffer_size"},
    "paraphrase-sentence": {"model": "model", **_SAMPLING},
    "paraphrase-dipper": {"model": "model", "lexical": "lex_diversity", "order": "order_diversity", **_SAMPLING},
    "paraphrase-llm": {"model": "model", **_SAMPLING},
    "back-translation": {"language": "src_lang", "rounds": "n_rounds", "beams": "num_beams"},
    "humanize": {"model": "model", "examples": "attack_dataset_path", "shots": "n_pairs", **_SAMPLING},
}
_PUBLISHED = ("paraphrase-sentence", "paraphrase-dipper", "back-translation")


def has_weights(name: str) -> bool:
    """Whether MGT-Eval trains a network for the detector of this name."""
    return name.lower() in TRAINED or bool(_BACKBONE.fullmatch(name))


def metric(keys: Keys, result: Translation) -> str:
    """The spec of a detector that MGT-Eval only calibrates."""
    name = keys.required("detector").lower()
    if name not in METRICS:
        hint = did_you_mean(name, [*METRICS, *TRAINED, *_READY]) or "mgt list detectors names those that there are."
        lack = "needs no training: use detect." if name in _READY else "is not among the detectors here."
        result.missing.append(f"{name} {lack}" if name in (*_READY, *_LACKING) else f"{name} {lack} {hint}".strip())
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
    """The spec of a detector that MGT-Eval trains."""
    name = keys.required("detector")
    ours = name.lower() if name.lower() in TRAINED else "finetuned"
    models = keys.renamed(TRAINED.get(ours, {"model": _MODEL1}))
    values = ({"model": name.removeprefix("hf:")} if ours == "finetuned" else {}) | models | keys.renamed(_TRAINING)
    precision = "bf16" if keys.switch("bf16") else "fp16" if keys.switch("fp16") else ""
    return spec(ours, values | {"precision": result.hardware(keys.text("device"), precision).get("dtype")})


def folder_name(detector: str) -> str:
    """A trained detector's folder, named after its method and models so that detect can find what train wrote."""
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
    """The options that evaluate a trained folder, at the only precision for which its calibration holds."""
    fit = DetectorSummary.read(folder).fit
    options: dict[str, Any] = {"detectors": [folder_spec(folder)]}
    if fit and (line := fit.calibration):
        options["threshold"] = line.midpoint + odds / (abs(line.weights[0]) if len(line.weights) == 1 else 1)
    dtypes = {model.dtype for model in (fit.models.values() if fit else ())} - {"served"}
    return options | ({"dtype": min(dtypes)} if dtypes else {})


def attack_items(keys: Keys, result: Translation) -> tuple[list[Keys], list[Keys]]:
    """The text attacks, and those that write new texts."""
    if isinstance(given := keys.get("attacks_config"), str):
        if os.path.isfile(file := given):  # noqa: PTH113 - it accepts a name that is too long
            given = read_yaml(read_file(Path(file)).expandtabs(), file)
        else:
            result.missing.append(f"There is no file {file}, which attacks_config names: add it, or list them inline.")
            given = None
    lists = keys.part(given, "attacks_config")
    names = [*keys.items("attack"), *keys.items("attack_types"), *keys.items("attacks")]
    plain = [{"type": name.strip()} for entry in names for name in str(entry).split(",")]
    text, regenerating = (
        [keys.part(item, f"{kind} attack {number}") for number, item in enumerate(items, 1)]
        for kind, items in (("text", [*lists.items("text_attacks"), *plain]), ("regen", lists.items("regen_attacks")))
    )
    return [item for item in text if item.required("type").lower() not in _NOTHING], regenerating


def attack_options(items: Sequence[Keys], keys: Keys, result: Translation) -> dict[str, Any]:
    """The options of an attack run that applies these text attacks."""
    if not items:
        return {}
    variants = {item.number("n_variants", default=1) for item in items}
    if len(variants) > 1:
        result.warnings.append(f"A run has one n_variants, so every attack makes {max(variants)} copies.")
    if keys.number("machine_label", default=1) != 1:
        result.missing.append("machine_label must be 1: convert the data with mgt data --human-label.")
    device, dtype = (next(filter(None, [item.text(key) for item in items]), "") for key in ("device", "dtype"))
    return {
        "attacks": list(dict.fromkeys(_spec(item, result) for item in items)),
        "variants": max(variants),
        "all_splits": True,
        "attack_humans": not keys.switch("only_attack_machine", default=True),
        **result.hardware(device, dtype),
    }


def _spec(item: Keys, result: Translation) -> str:
    given = item.required("type").lower()
    kind, variant = _ALIASES.get(given, (given, ""))
    key, attacks = TYPES.get(kind, ("", {}))
    variant = variant or item.text(key).lower() or next(iter(attacks), "")
    if (name := attacks.get(variant)) is None:
        hint = f"Choose from: {', '.join(attacks)}." if attacks else did_you_mean(given, [*TYPES, *_ALIASES])
        result.missing.append(f"There is no attack {f'{given} {variant}'.strip()}. {hint}".strip())
        return given
    values = ({"preset": "paper"} if name in _PUBLISHED else {}) | item.renamed(_PARAMETERS.get(name, _RATE))
    if variant in ("api", "chatgpt"):
        values["model"] = result.server(item.required("model"), item.text("base_url"), item.text("api_key"))
    if name == "zero-width":
        values["place"] = "in-word"
    if name == "back-translation" and item.text("pivot_lang", default="auto") != "auto":
        values["pivot"] = item.text("pivot_lang")
    if name == "synonym-contextual" and item.get("model"):
        result.warnings.append(f"In {item.where}, model has no effect: our default masked model proposes the synonyms.")
    return spec(name, values)


def sweep(item: Keys, result: Translation) -> dict[str, Any]:
    """The options of a build that does what a regeneration attack does."""
    kind = item.required("type")
    if kind == "temp_sweep":
        return {"temperature": item.items("temps")}
    if kind == "top_p_sweep":
        return {"top_p": item.items("top_ps")}
    if kind == "greedy_vs_sample":
        return {"temperature": [0, item.number("sample_temperature", default=1)]}
    result.missing.append(f"There is no regeneration attack {kind}: use temp_sweep, top_p_sweep or greedy_vs_sample.")
    return {}
