"""MGT-Eval's verbs, files and flags, as a study.

`build` writes `OUT.build/`, and also `OUT.jsonl` with its `.train`, `.dev` and `.test` files. `train` and `calibrate`
write a folder that `detect` finds. Their mode `tpr` becomes a certified 1%, which needs 299 human texts. `detect`
evaluates every record, and gives only ranking metrics without a calibration.

Its calibrator files and its CoCo and DeTeCtive checkpoints do not load, and we lack `taste` and `imbd`. Counts of
tokens become counts of words, and vLLM is reached as a server. `hfcls` becomes `classifier`, and `hf:MODEL` becomes
`finetuned`.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from mgt_core.cli.compat import mgt_eval_methods
from mgt_core.cli.compat.translation import Keys, Translation, folder_spec, model_id
from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.events import did_you_mean, silent
from mgt_core.data.dataset import save_records
from mgt_core.data.loading import load_data
from mgt_core.data.sources import splits_named
from mgt_core.data.splits import NO_SPLIT
from mgt_core.workflows.calls import Call
from mgt_core.workflows.study_file import read_file, read_yaml

_SEED = 114514
_WORDS_A_TOKEN = 0.75
_SPLIT_NAMES = {"train": "train", "validation": "dev", "test": "test"}
_REMOTE_CODE = ("trust_remote_code", "hf_trust_remote_code", "vllm_trust_remote_code")
_POLICIES: dict[str, dict[str, Any]] = {
    "acc": {"threshold": "accuracy"},
    "f1": {"threshold": "f1"},
    "tpr": {"fpr": 0.01},
}
_ALIASES = {
    "detect": {"attack": "attack_dataset", "model": "model1"},
    "train": {
        "data": "dataset_train",
        "out": "output_dir",
        "sample_k": "sample_k_train",
        "batch_size": "train_batch_size",
    },
}


def translate(words: list[str]) -> Translation:
    """The study that one of MGT-Eval's verbs stands for, with its file and flags."""
    verbs = {"build": _build, "attack": _attack, "train": _train, "calibrate": _train, "detect": _detect}
    verb, *rest = words or [""]
    if verb not in verbs:
        raise InputError(f"Give one of MGT-Eval's verbs: {', '.join(verbs)}. {did_you_mean(verb, verbs)}".strip())
    file = rest.pop(0) if rest and not rest[0].startswith("--") else None
    given = read_yaml(read_file(Path(file)), file) if file else {}
    if not isinstance(given, dict):
        raise InputError(f"{file} must hold keys and their values.")
    result = Translation(keys := Keys(given | _flags(rest, _ALIASES.get(verb, {})), file or "the flags"))
    if asking := " and ".join(filter(keys.switch, _REMOTE_CODE)):
        result.warnings.append(f"{asking} cannot turn on remote code. If a model needs it, pass --trust-remote-code.")
    verbs[verb](keys, result)
    return result


def _flags(words: Sequence[str], aliases: dict[str, str]) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    queue = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    while queue:
        if not (flag := queue.pop(0)).startswith("--"):
            raise InputError("After its file, MGT-Eval takes only flags with one value each, such as --sample_k 100.")
        value: Any = queue.pop(0) if queue and not queue[0].startswith("--") else not flag.startswith("--no-")
        name = flag.removeprefix("--no-").removeprefix("--").replace("-", "_")
        name = aliases.get(name, name)
        if isinstance(value, str) and name.endswith("_kwargs"):
            value = read_yaml(value, flag)
        flags[name] = [*flags.get(name, ()), value] if name == "attack" else value
    return flags


def _data(given: str) -> list[str]:
    return ["hf:hc3" if name.strip().lower() == "hc3" else name.strip() for name in given.split(",")]


def _sample(keys: Keys, *names: str) -> dict[str, Any]:
    return {"limit": limit} if (limit := keys.number(*names)) > 0 else {}


def _build(keys: Keys, result: Translation) -> None:
    out, hardware = Path(keys.required("out")), {}
    if keys.text("backend", default="hf") == "openai":
        chat = keys.text("api_endpoint", default="chat") == "chat"
        generator = result.server(keys.required("api_model"), keys.text("api_base"), keys.text("api_key"), chat=chat)
        hardware = keys.renamed({"timeout": "api_timeout"})
    else:
        generator = model_id(keys.required("hf_model"))
        hardware = result.hardware(keys.text("hf_device"), keys.text("hf_dtype"))
        hardware |= keys.renamed({"batch_size": "gen_batch_size"})
    if keys.number("prompt_from_label") or not keys.switch("only_human_prompts", default=True):
        result.missing.append("Only human texts give prompts here: set prompt_from_label 0 and only_human_prompts 1.")
    shares = (("train", 8), ("dev", 1), ("test", 1))
    split = keys.switch("enable_dataset_split") and ":".join(
        str(keys.number(f"split_{name}_ratio", default=share)) for name, share in shares
    )
    words = max(round(keys.number("max_new_tokens", default=128) * _WORDS_A_TOKEN), 1)
    temperature = keys.number("temperature", default=0.8) if keys.switch("do_sample", default=True) else 0
    folder = out.with_suffix(".build").as_posix()
    build = {
        **{"data": _data(keys.required("data")), "generator": generator, **_sample(keys, "max_prompts", "sample_k")},
        **{"seed": keys.number("seed", default=_SEED), "split": split or NO_SPLIT, **_prompting(keys, result)},
        **{"untrimmed": True, "max_words": words, "min_words": min(words // 4, 10), "temperature": temperature},
        **keys.renamed({name: name for name in ("top_p", "top_k", "repetition_penalty")}),
        **hardware,
    }
    text, regenerating = mgt_eval_methods.attack_items(keys, result)
    sweeps = [(item.text("type"), mgt_eval_methods.sweep(item, result)) for item in regenerating]
    runs = [{"out": folder}, *(sweep | {"out": out.with_suffix(f".{name}").as_posix()} for name, sweep in sweeps)]
    result.study = {"build": build | ({"each": runs} if sweeps else runs[0])}
    if attacks := mgt_eval_methods.attack_options(text, keys, result):
        attacked = out.with_suffix(".attack.jsonl").as_posix()
        result.study["attack"] = {"data": folder, "seed": build["seed"], **attacks, "out": attacked}
    result.finish = partial(_write_files, out)


def _prompting(keys: Keys, result: Translation) -> dict[str, Any]:
    file = keys.text("prompt_template_file")
    template = keys.text("prompt_template", default="{prefix}")
    template = read_file(Path(file)).decode(errors="replace") if file else template
    options = {"prefix_words": keys.number("prefix_k_tokens", default=64)}
    keeps = keys.text("machine_text_mode", default="prompt_plus") == "prompt_plus"
    if template.strip() == "{prefix}":
        return options | {"keep_prefix": keeps}
    if keeps:
        result.warnings.append("With a prompt_template of your own, the human prefix is kept in neither text.")
    return options | {"template": template.replace("{prefix}", "{opening}")}


def _write_files(out: Path, calls: Sequence[Call], paths: Sequence[Path], monitor: Monitor) -> list[Path]:
    """The files that MGT-Eval's other configs expect of a build."""
    records = load_data(paths[0], monitor=silent()).records
    parts = {
        out.with_suffix(f".{theirs}.jsonl"): [r for r in records if r.split == ours]
        for ours, theirs in _SPLIT_NAMES.items()
    }
    files = {file: part for file, part in ({out: records} | parts).items() if part}
    for file, part in files.items():
        save_records(file, part, overwrite=bool(calls[0].options.get("overwrite")))
    return list(files)


def _attack(keys: Keys, result: Translation) -> None:
    text, regenerating = mgt_eval_methods.attack_items(keys, result)
    for item in regenerating:
        item.drop()
        result.warnings.append(f"{item.text('type')} writes new texts, so it has no effect under attack: use build.")
    if not (attacks := mgt_eval_methods.attack_options(text, keys, result)) and not result.missing:
        result.missing.append(f"{keys.where} names no text attack: add attacks_config or attack_types.")
    chosen = {
        "data": _data(keys.required("data")),
        **_sample(keys, "sample_k"),
        "seed": keys.number("seed", default=_SEED),
    }
    result.study = {"attack": chosen | attacks | {"out": keys.required("out")}}


def _hardware(inner: Keys, result: Translation, *, trains: bool = False) -> dict[str, str]:
    """The options for the device and the precision. In a training, the precision is a parameter of the method."""
    dtype = "bf16" if inner.switch("bf16", "use_bfloat16") else "fp16" if inner.switch("fp16") else ""
    return result.hardware(inner.text("device"), "" if trains else dtype)


def _train(keys: Keys, result: Translation) -> None:
    inner = keys.part(keys.get("detector_kwargs", "train_kwargs"), "detector_kwargs or train_kwargs", keys)
    trains = mgt_eval_methods.has_weights(keys.required("detector"))
    if trains:
        detector, options = mgt_eval_methods.trainable(inner, result), dict[str, Any]()
        root = keys.text("output_dir", "out", default="models")
        out = Path(root, keys.text("name", default=mgt_eval_methods.folder_name(detector)))
    else:
        detector, mode = mgt_eval_methods.metric(inner, result), keys.text("mode", default="acc")
        options = _POLICIES.get(mode, {}) | keys.renamed({"batch_size": "train_batch_size|batch_size"})
        if mode not in _POLICIES:
            result.missing.append(f"There is no mode {mode}. Choose from: {', '.join(_POLICIES)}.")
        root = keys.text("out_dir", "output_dir", default=mgt_eval_methods.CALIBRATIONS)
        out = Path(re.sub(r"\.json$", "", keys.text("out")) or Path(root, mgt_eval_methods.folder_name(detector)))
    seed = keys.number("seed", default=42 if trains else _SEED)
    result.study = {
        "defaults": {"seed": seed, "min_words": 0, **_hardware(inner, result, trains=trains)},
        "train": {**_training_data(keys, result), "detector": detector, **options, "out": out.as_posix()},
    }
    if test := keys.text("dataset_test"):
        tested = {"data": _data(test), "split": NO_SPLIT, **_sample(keys, "sample_k_test")}
        result.study["evaluate"] = tested | {"detectors": [folder_spec(out)], "out": f"{out.as_posix()}-test"}


def _training_data(keys: Keys, result: Translation) -> dict[str, Any]:
    train = _data(keys.required("dataset_train", "dataset_training", "data"))
    sample = _sample(keys, "sample_k_train", "training_sample_k", "sample_k")
    if validation := keys.text("dataset_val", "dataset_validation"):
        files = [*train, validation]
        named = splits_named({place: PurePath(PurePath(file).name) for place, file in enumerate(files)})
        if list(named.values()) == [*["train"] * len(train), "validation"]:
            return {"data": files, **sample}
        result.warnings.append(
            "dataset_val has no effect unless the files' names hold train and dev: validation texts are taken from "
            "the training texts instead."
        )
    return {"data": train, "split": NO_SPLIT, **sample}


def _detect(keys: Keys, result: Translation) -> None:
    inner = keys.part(keys.get("detector_kwargs"), "detector_kwargs", keys)
    data = _data(keys.required("data"))
    if data[1:]:
        result.warnings.append("The files of data are evaluated apart. To join them, run: mgt data FILES --out F.jsonl")
    attacked = keys.get("attack_dataset")
    data += [attacked] if isinstance(attacked, str) and attacked not in data else []
    out, seed = keys.text("out"), keys.number("seed", default=_SEED)
    evaluate = {"data": data, "split": NO_SPLIT, "seed": seed, "min_words": 0, **_sample(keys, "sample_k")}
    evaluate |= _hardware(inner, result) | keys.renamed({"batch_size": "batch_size"})
    evaluate |= mgt_eval_methods.ready(inner, result)
    result.study = {"evaluate": evaluate | ({"out": out} if out else {})}
    if (count := int(keys.number("k_runs", default=1))) > 1 and "limit" in evaluate:
        result.study["evaluate"] |= {"seed": [seed + n for n in range(min(count, 1001))]}
        result.study["evaluate"] |= {"out": f"{out}/seed-{{seed}}"} if out else {}
        result.study["report"] = {"out": f"{out}/report"} if out else {}
