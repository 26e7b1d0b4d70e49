"""MGT-Eval's attack lists, as specs and sweeps."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mgt_core.cli.compat.keys import Keys
from mgt_core.cli.compat.translation import Translation, spec
from mgt_core.contracts.errors import did_you_mean
from mgt_core.workflows.study_file import read_file, read_yaml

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


def listed(keys: Keys, result: Translation) -> tuple[list[Keys], list[Keys]]:
    """The text attacks, and those that write new texts."""
    if isinstance(given := keys.get("attacks_config"), str):
        if os.path.isfile(file := given):  # noqa: PTH113 - it accepts a name that is too long
            given = read_yaml(read_file(Path(file)).expandtabs(), file)
        else:
            result.missing.append(f"There is no file {file}, which attacks_config names: add it, or list them inline.")
            given = None
    lists = keys.part(given, "attacks_config")
    names = [*keys.items("attack"), *keys.items("attack_types"), *keys.items("attacks")]
    plain = [{"type": name.strip()} for each in names for name in str(each).split(",")]
    text, regenerating = (
        [keys.part(item, f"{kind} attack {number}") for number, item in enumerate(items, 1)]
        for kind, items in (("text", [*lists.items("text_attacks"), *plain]), ("regen", lists.items("regen_attacks")))
    )
    return [item for item in text if item.required("type").lower() not in _NOTHING], regenerating


def options(items: Sequence[Keys], keys: Keys, result: Translation) -> dict[str, Any]:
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
