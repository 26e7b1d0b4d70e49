"""The study that another tool's config stands for, and what both translators need to make it."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mgt_core.cli.compat.keys import Keys
from mgt_core.contracts import InputError, Message, Monitor, registry
from mgt_core.contracts.settings import CHAT, COMPLETIONS
from mgt_core.contracts.specs import format_spec
from mgt_core.store.files import is_folder
from mgt_core.workflows.calls import Call
from mgt_core.workflows.saving import FORMAT
from mgt_core.workflows.study import Outcome, check_study, run_calls
from mgt_core.workflows.study_file import calls_in

_NAME = "the translated config"
_OWNERS = {
    r"gpt2(-\w+)?|roberta-\w+-openai-detector": "openai-community",
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"(xlm-)?roberta-(base|large)": "FacebookAI",
    r"distil(gpt2|roberta-base|bert-base-\w+)": "distilbert",
    r"bert-(base|large)-[\w-]+": "google-bert",
}
_DTYPES = {"bf16": "bfloat16", "bfloat16": "bfloat16", "fp16": "float16", "float16": "float16", "half": "float16"}


@dataclass
class Translation:
    keys: Keys
    study: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """All that stops it from running, so that one error names it all."""
    finish: Callable[[Sequence[Call], Sequence[Path], Monitor], Sequence[Path]] = lambda calls, paths, monitor: ()
    """Writes the other tool's own files, from the runs and where they were saved."""
    _secrets: dict[str, set[tuple[str, str]]] = field(default_factory=dict, repr=False)

    def to_yaml(self) -> str:
        return yaml.safe_dump({"format": FORMAT, **self.study}, sort_keys=False, allow_unicode=True, width=1000)

    def calls(self, monitor: Monitor, shared: Mapping[str, Any]) -> list[Call]:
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

    def run(self, calls: Sequence[Call], monitor: Monitor) -> Iterator[Outcome]:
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
        self.secret("MGT_API_KEY" if address else "OPENAI_API_KEY", key, address)
        return (CHAT if chat else COMPLETIONS) + model + f"@{address}" * bool(address)

    def hardware(self, device: str, dtype: str = "") -> dict[str, str]:
        """The options for a device and a precision, as far as this computer has them."""
        from mgt_core.models.devices import choose_device

        try:
            found = choose_device(device or "auto")
        except InputError:
            device, found = "", choose_device("auto")
            self.warnings.append(f"The CUDA or other device that was asked for is not here, so the run uses {found}.")
        if (dtype := _DTYPES.get(dtype, "")) and found == "cpu":
            self.warnings.append(f"{dtype} is slow on a CPU, so the run uses float32.")
        return {key: value for key, value in {"device": device, "dtype": dtype * (found != "cpu")}.items() if value}

    def refuse_remote_code(self, keys: Keys, *names: str) -> None:
        if asking := [name for name in names if keys.switch(name)]:
            self.warnings.append(
                f"{' and '.join(asking)} cannot turn on remote code. If a model needs it, pass --trust-remote-code."
            )


def model_id(name: str) -> str:
    """The Hub's old names without an owner stand for these, which may be downloaded already."""
    owners = (owner for pattern, owner in _OWNERS.items() if re.fullmatch(pattern, name) and not is_folder(name))
    return next((f"{owner}/{name}" for owner in owners), name)


def spec(name: str, values: Mapping[str, Any]) -> str:
    """Empty values are left to our defaults."""
    roles = {each.name for kind in ("detectors", "attacks") for each in _parameters(kind, name) if each.role}
    given = {key: value for key, value in values.items() if value not in (None, "", [])}
    return format_spec(name, {key: model_id(str(value)) if key in roles else value for key, value in given.items()})


def _parameters(kind: Any, name: str) -> list[Any]:
    plugin = registry.available(kind).get(name)
    return plugin.parameters() if plugin else []


def classifier(model: str, values: Mapping[str, Any]) -> str:
    """A published detector comes with its machine class, which both tools get wrong for some."""
    plain = registry.find("detectors", "classifier")
    published = {
        plugin.model_fields["model"].default: name
        for name, plugin in registry.available("detectors").items()
        if issubclass(plugin, plain) and plugin is not plain
    }
    name = published.get(model_id(model))
    return spec(name, values) if name else spec("classifier", {"model": model, **values})


def log_odds(probability: float, where: str) -> float:
    if not 0 < probability < 1:
        raise InputError(f"In {where}, threshold must be a probability between 0 and 1.")
    return math.log(probability / (1 - probability))
