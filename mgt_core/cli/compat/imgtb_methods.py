"""IMGTB's method items, as specs and thresholds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mgt_core.cli.compat.translation import Keys, Translation, classifier, log_odds, model_id, spec
from mgt_core.contracts import Detector, registry
from mgt_core.contracts.events import did_you_mean
from mgt_core.store.files import is_folder

NAMES = {
    "LoglikelihoodMetric": "likelihood",
    "RankMetric": "rank",
    "LogRankMetric": "log-rank",
    "EntropyMetric": "entropy",
    "GLTRMetric": "gltr",
    "DetectLLM_LLR": "lrr",
    "DetectLLM_NPR": "npr",
    "DetectGPT": "detectgpt",
    "FastDetectGPT": "fast-detectgpt",
    "BinocularsMetric": "binoculars",
    "DNAGPT": "dna-gpt",
    "LLMDeviationMetric": "llm-deviation",
    "MFDMetric": "mfd",
    "s5Metric": "s5",
    "PerLanguageExpertsEnsemble": "language-experts",
    "GPTZero": "gptzero",
}
_NOT_IN_ALL = ("GPTZero", "PerLanguageExpertsEnsemble")
_DUMMY = "MiracleMetric"
_YOUDEN, _MANUAL = "AUCThresholdCalibrator", "ManualThresholdSelectionClassifier"
_FITTERS = {
    "LogisticRegression": None,
    "KNeighborsClassifier": "nearest-neighbours",
    "SVC": "svc",
    "DecisionTreeClassifier": "decision-tree",
    "RandomForestClassifier": "random-forest",
    "MLPClassifier": "mlp",
    "AdaBoostClassifier": "adaboost",
    _YOUDEN: None,
    _MANUAL: None,
}
_MASKING = {"mask_rate": "pct_words_masked", "span": "span_length", "perturbations": "n_perturbations"}
_TRAINING = {
    "epochs": "epochs",
    "batch_size": "finetuning_batch_size",
    "learning_rate": "learning_rate",
    "weight_decay": "weight_decay",
}
_LORA = {"lora_rank": "r", "lora_alpha": "lora_alpha", "lora_dropout": "lora_dropout"}


@dataclass(frozen=True)
class ImgtbMethod:
    """One of IMGTB's methods: its name there, our spec for it, and how its threshold is fixed."""

    name: str
    spec: str
    threshold: str | float
    supervised: bool = False


def to_imgtb_scale(name: str, value: float) -> float:
    """IMGTB's value of a method for our raw value. It is its own inverse, so it also converts back."""
    if name == "BinocularsMetric":
        return 1 - value
    return -value if name in ("RankMetric", "LogRankMetric", "DetectLLM_LLR") else value


def translate(items: Sequence[Keys], fitter: str, result: Translation) -> list[ImgtbMethod]:
    """The methods of these items. `fitter` is IMGTB's way to fit a threshold, for an item that names none."""
    methods = []
    for item in items:
        if (name := item.required("name")) == "all":
            result.warnings.append(f"all leaves out {' and '.join(_NOT_IN_ALL)}, which run only when they are named.")
            methods += [_named_method(known, item, fitter, result) for known in NAMES if known not in _NOT_IN_ALL]
        elif name == _DUMMY:
            item.drop()
            result.warnings.append(f"{_DUMMY} gives every text the same score, and is left out with its keys.")
        elif name in NAMES or _plug_in(name) in registry.available("detectors"):
            methods.append(_named_method(name, item, fitter, result))
        elif re.fullmatch(r"\w*[A-Z]\w*", name) and not is_folder(name):  # a class's name, and no model's
            hint = did_you_mean(name, NAMES) or f"Register it as the detector {_plug_in(name)}, and pass --plugin."
            result.missing.append(f"There is no method {name}. {hint}")
        else:
            methods.append(_classifier(name, item))
    return methods


def _plug_in(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", name).lower()


def _named_method(name: str, item: Keys, usual: str, result: Translation) -> ImgtbMethod:
    ours = NAMES.get(name) or _plug_in(name)
    plugin, values = registry.find("detectors", ours), _parameters(ours, item, result) if name in NAMES else {}
    if not issubclass(plugin, Detector):
        return ImgtbMethod(name, spec(ours, values), "probability", supervised=True)
    if ours == "gptzero":
        return ImgtbMethod(name, ours, item.number("threshold", default=0.5), supervised=True)
    given = item.get("threshold_estimation_params", "clf_algo_for_threshold", default=usual)
    fitter = item.part(given if isinstance(given, dict) else {"name": given}, f"the threshold of {name}")
    if (kind := fitter.required("name")) not in _FITTERS:
        result.missing.append(f"There is no threshold fitter {kind}. Choose from: {', '.join(_FITTERS)}.")
    holder = fitter if kind == _MANUAL and fitter.peek("threshold") is not None else item
    if not plugin.features and (holder.peek("threshold") is not None or kind == _MANUAL):
        holder.required("threshold")
        cut = to_imgtb_scale(name, holder.number("threshold")) * (1 if plugin.direction == "higher" else -1)
        result.warnings.append(f"The threshold of {name} is {cut:g} on our scale, above which texts are flagged.")
        return ImgtbMethod(name, spec(ours, values), float(cut))
    policy = "youden" if kind == _YOUDEN else "probability"
    return ImgtbMethod(name, spec(ours, values | {"classifier": _FITTERS.get(kind)}), policy)


def _parameters(ours: str, item: Keys, result: Translation) -> dict[str, Any]:
    if ours == "binoculars":
        return {"preset": "paper"}
    if ours == "gptzero":
        result.secret("GPTZERO_API_KEY", item.text("gptzero_key"))
        return {}
    if ours == "fast-detectgpt":
        model, reference = (item.text(f"{role}_model_name", default="gpt2") for role in ("scoring", "reference"))
        return {"model": model, "reference": reference if model_id(reference) != model_id(model) else None}
    if ours == "language-experts":
        models = item.get("per_language_models", default={})
        if not isinstance(models, dict):
            result.missing.append(f"In {item.where}, per_language_models must map each language to a model.")
            return {}
        role = "backbones" if item.switch("finetune") else "ready"
        return {role: [f"{language}={model_id(str(model))}" for language, model in models.items()]}
    keys = ("model_name", "base_model_name") if ours == "dna-gpt" else ("base_model_name",)
    model = item.text(*keys, default="gpt2-medium")
    if ours == "dna-gpt":
        if (key := item.text("openai_key")) or model.startswith(("gpt-3", "gpt-4")):
            model = result.server(model, "", key)
        mode = item.text("scoring_function", default="blackbox").replace("box", "-box")
        sampling = item.renamed(
            {"kept": "truncate_ratio", "new_tokens": "max_new_tokens", "temperature": "temperature"}
        )
        return {"model": model, "mode": mode, "generations": item.number("regen_number", default=30), **sampling}
    if ours in ("detectgpt", "npr"):
        filler = item.text("mask_filling_model_name", default="t5-large")
        return {"model": model, "filler": filler, **item.renamed(_MASKING)}
    return {"model": model}


def _classifier(name: str, item: Keys) -> ImgtbMethod:
    if not item.switch("finetune"):
        ready = classifier(name, item.renamed({"machine": "model_output_machine_label"}))
        return ImgtbMethod(name, ready, log_odds(item.number("threshold", default=0.5), item.where), supervised=True)
    values = {"model": name, **item.renamed(_TRAINING)}
    if item.switch("do_LoRA"):
        adapter = "qlora" if item.get("bnb_quantization_config") else "lora"
        lora = item.part(item.get("LoRA_params", "lora_params"), f"the LoRA_params of {name}")
        values |= {"adapter": adapter, **lora.renamed(_LORA)}
    return ImgtbMethod(name, spec("finetuned", values), "probability", supervised=True)
