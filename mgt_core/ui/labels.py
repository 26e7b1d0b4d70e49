"""What the app calls each option, on its control and in messages that were written for the command line."""

import re
from functools import cache

from mgt_core.contracts.settings import Parameter
from mgt_core.workflows.calls import VERBS
from mgt_core.workflows.options import flags_of

_LABELS = {
    "all_splits": "Attack every split",
    "any_text": "Judge any text",
    "assume": "Author of unlabelled texts",
    "attack_humans": "Attack human texts too",
    "bands": "Length bands",
    "base_rate": "Expected share of machine texts",
    "by": "Rates by column",
    "damage": "Measure the damage",
    "defend": "Unicode defence",
    "defend_also": "The defence also cleans",
    "dtype": "Precision",
    "embedder": "Similarity model",
    "explain": "Explain the score",
    "extra_body": "Extra request fields",
    "fpr": "False-positive rate",
    "groups": "Groups of writers",
    "id_column": "ID column",
    "ignore_split": "Ignore the stored split",
    "keep_prefix": "Keep the opening",
    "max_words": "Maximum words",
    "mine": "More human texts",
    "mine_rounds": "Rounds of adding texts",
    "mine_size": "Texts added in each round",
    "min_words": "Minimum words",
    "no_cache": "Skip the cache",
    "out": "Save to",
    "prefix_words": "Words in the opening",
    "raid": "Folder for RAID's leaderboard",
    "sensitivity": "Test harmless changes",
    "train": "Train on",
    "unknown": "Unknown generators",
    "untrimmed": "Keep whole texts",
    "variants": "Copies of each text",
    "window": "Words in a window",
    "worst_case": "Test the worst attack",
    "worst_group": "Certify for each group",
}
# Where the app does what a command does.
_PLACES = {
    "cache --clear": "“The cache” in the Evaluate tab",
    "build": "the Build tab",
    "evaluate": "the Evaluate tab",
    "report": "“Past runs” in the Evaluate tab",
    "score": "“Scores alone” in the Evaluate tab",
    "train": "the Train tab",
}
_COMMAND = re.compile(rf"(?:\b([Rr]un|have) )?\bmgt ({'|'.join(_PLACES)})\b(?: DATA((?: -[-\w]+ \S*[^\s.,])*))?")
_FLAG = re.compile(r"(?<![^\s(])(?:([Pp]ass|[Gg]ive) )?(--[a-z][a-z-]*[a-z]|-[ad])(?![\w/-]|\.\w)(?: (\S*[^\s.,:)]))?")
_VALUE = re.compile(r"[\d'].*|none|cpu|folder|utf-8")
_NAMES = ("_column", "_label")
"""The options that take any word as their value."""
_PLACEHOLDER = re.compile(r"[A-Z]{3,}")
_KEYWORD = re.compile(
    r"(?<![^\s(])(fpr|[a-z]+_[a-z_]+|[a-z]+(?==\S+ is not valid))(?:(=)(?=\S+ is not valid)|(?![\w=/-]|\.\w))"
)


@cache
def _options() -> dict[str, list[Parameter]]:
    """The options of all verbs, by name."""
    options: dict[str, list[Parameter]] = {}
    for option in (option for verb in VERBS.values() for option in verb.config.parameters()):
        options.setdefault(option.name, []).append(option)
    del options["plugins"]  # they are given when the app is started
    return options


def label_of(parameter: Parameter) -> str:
    """The label of its control. A plug-in's parameter may share an option's name, and mean something else."""
    is_option = parameter in _options().get(parameter.name, ())
    return _label(parameter.name) if is_option else _spelt_out(parameter.name)


def _label(option: str) -> str:
    return _LABELS.get(option) or _spelt_out(option)


def _spelt_out(name: str) -> str:
    return name.replace("_", " ").capitalize()


def with_field_names(message: str) -> str:
    """The message with the app's tabs and fields in place of commands, flags and keywords."""
    return _KEYWORD.sub(_keyword, _FLAG.sub(_flag, _COMMAND.sub(_command, message)))


def _command(match: re.Match[str]) -> str:
    verb, command, flags = match.groups()
    words = (flags or "").split()
    settings = [
        f"“{_label(_option_of(flag) or flag)}” set to {'its folder' if value == 'FOLDER' else value}"
        for flag, value in zip(words[::2], words[1::2], strict=True)
        if value == "FOLDER" or not _PLACEHOLDER.fullmatch(value)
    ]
    start = {"Run": "Use ", "run": "use ", "have": "have ", None: ""}[verb]
    return f"{start}{_PLACES[command]}{', with ' if settings else ''}{' and '.join(settings)}"


def _option_of(flag: str) -> str | None:
    return min((name for name in (*_options(), "train") if flag in flags_of(name)), default=None)


def _flag(match: re.Match[str]) -> str:
    verb, flag, word = match.groups()
    if (name := _option_of(flag)) is None:
        return match[0]
    options, field = _options().get(name, []), f"“{_label(name)}”"
    is_box = any(option.type is bool for option in options)
    if word and _PLACEHOLDER.fullmatch(word) and not is_box:
        word = None
    is_choice = any(word in option.choices for option in options)
    is_value = word and not is_box and (is_choice or _VALUE.fullmatch(word) or (verb and name.endswith(_NAMES)))
    rest = f" {'to' if verb else 'set to'} {word}" if is_value else f" {with_field_names(word)}" if word else ""
    if not verb:
        return field + rest
    action = "tick" if is_box else "set"
    return f"{action.capitalize() if verb[0].isupper() else action} {field}{rest}"


def _keyword(match: re.Match[str]) -> str:
    return f"“{_label(match[1])}”{' ' if match[2] else ''}" if match[1] in _options() else match[0]
