"""The study that another tool's config stands for, and what both translators need to make it."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mgt_core.contracts import InputError, Message, Monitor, registry
from mgt_core.contracts.settings import CHAT, COMPLETIONS
from mgt_core.contracts.specs import format_spec
from mgt_core.store.files import is_folder
from mgt_core.workflows.calls import Call
from mgt_core.workflows.common import FORMAT
from mgt_core.workflows.study import RunResult, run_calls
from mgt_core.workflows.study_file import calls_in, check_study

_SWITCHES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_NAME = "the translated config"
_OWNERS = {
    r"gpt2(-\w+)?|roberta-\w+-openai-detector": "openai-community",
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"(xlm-)?roberta-(base|large)": "FacebookAI",
    r"distil(gpt2|roberta-base|bert-base-\w+)": "distilbert",
    r"bert-(base|large)-[\w-]+": "google-bert",
}
_DTYPES = {"bf16": "bfloat16", "bfloat16": "bfloat16", "fp16": "float16", "float16": "float16", "half": "float16"}


class Keys:
    """A mapping from their config, which notes the keys that are read. An empty key is looked for in the `parent`."""

    def __init__(self, given: Any, where: str, parent: "Keys | None" = None) -> None:
        if not isinstance(given, dict | None):
            raise InputError(f"{where} must hold keys and their values.")
        self.where, self._parent = where, parent
        self._values = {str(key): value for key, value in (given or {}).items() if value not in (None, "")}
        self._used: set[str] = set()
        self._parts: list[Keys] = []

    def get(self, *names: str, default: Any = None) -> Any:
        """The value of the first of these names that has one. The others count as overruled."""
        self._used.update(names)
        inherited = self._parent.get(*names, default=default) if self._parent else default
        return next((self._values[name] for name in names if name in self._values), inherited)

    def peek(self, name: str) -> Any:
        """A value that does not count as used yet."""
        return self._values.get(name, self._parent and self._parent.peek(name))

    def text(self, *names: str, default: str = "") -> str:
        """A single value, as a string."""
        return str(self._plain(names, default))

    def required(self, *names: str) -> str:
        """A single value that must be given."""
        if not (value := self.text(*names)):
            raise InputError(f"{self.where} has no {names[0]}: add it.")
        return value

    def switch(self, *names: str, default: bool = False) -> bool:
        """A value such as yes, 1 or false."""
        if (value := _SWITCHES.get(str(self._plain(names, default)).lower())) is None:
            raise InputError(f"In {self.where}, {names[0]} must be true or false.")
        return value

    def number(self, *names: str, default: float = 0) -> float:
        """A number, as an int if it is whole. It may be written as text, which is how YAML reads 5e-5."""
        try:
            value = float(self._plain(names, default))
            return int(value) if value == int(value) else value
        except (ValueError, OverflowError):
            raise InputError(f"In {self.where}, {names[0]} must be a number.") from None

    def _plain(self, names: tuple[str, ...], default: Any) -> Any:
        if not isinstance(value := self.get(*names, default=default), str | int | float):
            raise InputError(f"In {self.where}, {names[0]} must be a single value.")
        return value

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        """By our names, the values of those of theirs that are given. `|` joins alternatives."""
        values = {ours: self._plain(tuple(theirs.split("|")), "") for ours, theirs in names.items()}
        return {name: value for name, value in values.items() if value != ""}

    def part(self, given: Any, where: str, parent: "Keys | None" = None) -> "Keys":
        """A mapping inside this one."""
        self._parts.append(part := Keys(given, where, parent))
        return part

    def items(self, name: str) -> list[Any]:
        """A list, or a single value as a list of one."""
        value = self.get(name, default=[])
        return value if isinstance(value, list) else [value]

    def drop(self) -> None:
        """Count all as used, since a warning has said why the whole is left out."""
        self._used.update(self._values)

    def unused(self) -> Iterator[str]:
        """Warnings that name keys, and never a value, which may be a secret."""
        if names := [name for name in self._values if name not in self._used]:
            yield f"In {self.where}, these have no effect here: {', '.join(names)}."
        for part in self._parts:
            yield from part.unused()


@dataclass
class Translation:
    """A study in the making, with the warnings and errors that came up while translating."""

    keys: Keys
    study: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """All that stops it from running, so that one error names it all."""
    finish: Callable[[Sequence[Call], Sequence[Path], Monitor], Sequence[Path]] = lambda calls, paths, monitor: ()
    """Writes the other tool's own files, from the runs and where they were saved."""
    _secrets: dict[str, set[tuple[str, str]]] = field(default_factory=dict, repr=False)

    def to_yaml(self) -> str:
        """The study, as a file for `mgt run`."""
        return yaml.safe_dump({"format": FORMAT, **self.study}, sort_keys=False, allow_unicode=True, width=1000)

    def calls(self, monitor: Monitor, shared: Mapping[str, Any]) -> list[Call]:
        """Give the warnings, raise the errors, and return the study's runs."""
        for warning in dict.fromkeys([*self.warnings, *self.keys.unused()]):
            monitor.emit(Message(warning, "warning"))
        for variable, uses in self._secrets.items():
            if len(uses) > 1 and any(key for _, key in uses):
                self.missing.append(f"A run has one {variable}, which would go to several servers: run them apart.")
        if self.missing:
            raise InputError(" ".join(dict.fromkeys(self.missing)))
        calls = list(calls_in(self.to_yaml(), _NAME, shared=shared))
        for call in calls:
            call.methods()
        return calls

    def run(self, calls: Sequence[Call], monitor: Monitor) -> Iterator[RunResult]:
        """Do the runs, and then write the other tool's files."""
        check_study(calls, _NAME)
        os.environ.update({variable: key for variable, uses in self._secrets.items() for _, key in uses if key})
        paths = []
        for outcome in run_calls(calls, monitor):
            paths += [outcome] if isinstance(outcome, Path) else []
            yield outcome
        yield from self.finish(calls, paths, monitor)

    def secret(self, variable: str, key: str, address: str = "") -> None:
        """A key from their file reaches the run through the environment, and so is neither printed nor saved."""
        self._secrets.setdefault(variable, set()).add((address, key))

    def server(self, model: str, address: str, key: str, *, chat: bool = True) -> str:
        """Our name for a model on a server, whose key is kept as a `secret`."""
        self.secret("MGT_API_KEY" if address else "OPENAI_API_KEY", key, address)
        return (CHAT if chat else COMPLETIONS) + (f"{model}@{address}" if address else model)

    def hardware(self, device: str, dtype: str = "") -> dict[str, str]:
        """The options for a device and a precision, as far as this computer has them."""
        from mgt_core.models.devices import choose_device

        try:
            chosen = choose_device(device or "auto")
        except InputError:
            device, chosen = "", choose_device("auto")
            self.warnings.append(f"The CUDA or other device that was asked for is not here, so the run uses {chosen}.")
        if (dtype := _DTYPES.get(dtype, "")) and chosen == "cpu":
            self.warnings.append(f"{dtype} is slow on a CPU, so the run uses float32.")
            dtype = ""
        return {key: value for key, value in {"device": device, "dtype": dtype}.items() if value}


def model_id(name: str) -> str:
    """A model's full Hub id, under which it may be downloaded already, for an old name such as gpt2."""
    owners = (owner for pattern, owner in _OWNERS.items() if re.fullmatch(pattern, name) and not is_folder(name))
    return next((f"{owner}/{name}" for owner in owners), name)


def spec(name: str, values: Mapping[str, Any]) -> str:
    """The spec of a method with these values. Empty values are left to our defaults."""
    plugin = registry.available("detectors").get(name) or registry.find("attacks", name)
    roles = {field.name for field in plugin.parameters() if field.role}
    given = {key: value for key, value in values.items() if value not in (None, "", [])}
    return format_spec(name, {key: model_id(str(value)) if key in roles else value for key, value in given.items()})


def folder_spec(folder: Path) -> str:
    """The spec of a trained detector's folder, which cannot be mistaken for a method's name."""
    return f"./{folder}" if len(folder.parts) == 1 else folder.as_posix()


def classifier(model: str, values: Mapping[str, Any]) -> str:
    """The spec of a ready classifier. A published one brings its machine class, which both tools get wrong for some."""
    plain = registry.find("detectors", "classifier")
    published = {
        plugin.model_fields["model"].default: name
        for name, plugin in registry.available("detectors").items()
        if issubclass(plugin, plain) and plugin is not plain
    }
    name = published.get(model_id(model))
    return spec(name, values) if name else spec("classifier", {"model": model, **values})


def log_odds(probability: float, where: str) -> float:
    """A threshold on the probability, as one on our scale."""
    if not 0 < probability < 1:
        raise InputError(f"In {where}, threshold must be a probability between 0 and 1.")
    return math.log(probability / (1 - probability))
