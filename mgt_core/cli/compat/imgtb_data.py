"""IMGTB's data items, as the options of an evaluation."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mgt_core.cli.compat.keys import Keys
from mgt_core.cli.compat.translation import Translation
from mgt_core.contracts import registry
from mgt_core.contracts.errors import did_you_mean
from mgt_core.data.formats.files import split_name
from mgt_core.data.splits import NO_SPLIT

_HUB, _IN_FILES = "huggingfacehub", "train_test_in_multiple_files"
_ONE_CLASS = {"human_only": "human", "machine_only": "machine"}
_RECOGNISED = ("test_small_dir", "test_small", "TruthfulQA", "SQuAD1", "NarrativeQA")
PROCESSORS = ("default", *_ONE_CLASS, _IN_FILES, *_RECOGNISED)
Described = tuple[str, dict[str, Any]]


def translate(item: Keys, result: Translation) -> Described:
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
        train, test = (item.text(f"{name}_split", default=name * (kind != _HUB)) for name in ("train", "test"))
    if train and test:
        return {"data": place(test), "train": place(train), "ignore_split": True}
    share = 1 if test else item.number("test_size", default=0.3)
    split = NO_SPLIT if share == 1 else f"{1 - share:.6g}:0:{share:.6g}"
    return {"data": place(train or test), "split": split, "ignore_split": True}


def _columns(item: Keys, processor: str, result: Translation) -> dict[str, Any]:
    if processor in _RECOGNISED:
        return {}
    if processor not in PROCESSORS:
        if (reader := processor.lower().replace("_", "-")) not in registry.available("readers"):
            hint = did_you_mean(processor, PROCESSORS) or f"Register it as the reader {reader}, and pass --plugin."
            result.missing.append(f"There is no processor {processor}. {hint}")
        return {"reader": reader}
    text = {"text_column": item.text("text_field", default="text")}
    if processor in _ONE_CLASS:
        return text | {"assume": _ONE_CLASS[processor]}
    label, human = item.text("label_field", default="label"), item.text("human_label", default="0")
    return text | {"label_column": label, "human_label": human}


def names(sets: Sequence[Described]) -> list[str]:
    """A name that repeats gets 2, 3 and so on."""
    seen, found = Counter[str](), []
    for name, _ in sets:
        seen[name] += 1
        found.append(name + str(seen[name]) * (seen[name] > 1))
    return found
