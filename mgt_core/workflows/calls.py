"""A call is one run of a verb, as a value. The app and study files both make calls, and then run them."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from mgt_core.contracts import InputError, Monitor, registry, specs
from mgt_core.contracts.plugins import Plugin
from mgt_core.store.files import new_workspace_path
from mgt_core.workflows import config as configs
from mgt_core.workflows.attack import attack, try_attacks
from mgt_core.workflows.build import build
from mgt_core.workflows.build_config import BuildConfig
from mgt_core.workflows.certify import certify
from mgt_core.workflows.common import to_yaml
from mgt_core.workflows.compare import compare
from mgt_core.workflows.data import inspect_data
from mgt_core.workflows.detect import detect
from mgt_core.workflows.evaluate import evaluate
from mgt_core.workflows.options import OutputOptions, VerbOptions, flags_of
from mgt_core.workflows.score import score
from mgt_core.workflows.train import estimate, train


@dataclass(frozen=True)
class Saved:
    """The result of a verb whose function does not say where it wrote."""

    path: Path
    result: Any


def _saving(function: Callable[..., Any], stem: str) -> Callable[..., Saved]:
    def run(**keywords: Any) -> Saved:
        path = Path(keywords.pop("out", None) or new_workspace_path(stem, ".jsonl"))
        return Saved(path, function(out=path, **keywords))

    return run


def _with_files(verb: Callable[..., Any], texts: Sequence[str] = (), files: Sequence[str] = (), **keywords: Any) -> Any:
    return verb([*map(Path, files), *texts], **keywords)


@dataclass(frozen=True)
class Verb:
    """A workflow's function, with the class of its options."""

    function: Callable[..., Any]
    config: type[VerbOptions]
    inputs: tuple[str, ...] = ("data",)
    """Its keywords that are not in the config."""


VERBS = {
    "data": Verb(_saving(inspect_data, "data"), configs.DataConfig),
    "audit": Verb(partial(inspect_data, audit=True), configs.DataConfig),
    "build": Verb(build, BuildConfig),
    "attack": Verb(attack, configs.AttackConfig),
    "try": Verb(try_attacks, configs.AttackConfig, ("text",)),
    "train": Verb(train, configs.TrainConfig),
    "estimate": Verb(estimate, configs.TrainConfig),
    "score": Verb(_saving(score, "scores"), configs.ScoreConfig),
    "evaluate": Verb(evaluate, configs.EvaluateConfig, ("data", "train")),
    "detect": Verb(partial(_with_files, detect), configs.DetectConfig, ("files", "texts")),
    "certify": Verb(partial(_with_files, certify), configs.CertifyConfig, ("files",)),
    "report": Verb(compare, configs.CompareConfig, ("runs",)),
}
_LISTS = ("files", "texts", "runs")
_INPUT_FLAGS = {"train": "--train", "texts": "--text"}


def listed(value: Any) -> list[Any]:
    """A value as a list: None is empty, and a single value is a list of one."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


@dataclass(frozen=True)
class Call:
    """A verb with its inputs and its validated options."""

    verb: str
    inputs: Mapping[str, Any]
    """Each is a string or a list of them."""
    config: VerbOptions

    @classmethod
    def create(cls, verb: str, keywords: Mapping[str, Any], owner: str | None = None) -> Self:
        """Check all that can be checked without reading a file or a model."""
        owner, names = owner or verb, VERBS[verb].inputs
        inputs = {name: keywords[name] for name in names if keywords.get(name) not in (None, [])}
        for name, value in inputs.items():
            if name == "text" and not isinstance(value, str):
                raise InputError(f"{owner}: text must be a string.")
            if not all(isinstance(item, str) for item in listed(value)):
                raise InputError(f"{owner}: {name} must be a string or a list of them.")
        if not inputs or ("data" in names and not inputs.get("data")):
            raise InputError(f"{owner} has no {' or '.join(name for name in names if name != 'train')}: give some.")
        config = VERBS[verb].config.create(owner, **{k: v for k, v in keywords.items() if k not in names})
        return cls(verb, {name: listed(value) if name in _LISTS else value for name, value in inputs.items()}, config)

    @property
    def options(self) -> dict[str, Any]:
        """Those that differ from their defaults, as JSON values."""
        return self.config.model_dump(mode="json", exclude_defaults=True)

    @property
    def keywords(self) -> dict[str, Any]:
        return {**self.inputs, **self.options}

    @property
    def out(self) -> Path | None:
        return self.config.out if isinstance(self.config, OutputOptions) else None

    @property
    def detectors(self) -> list[str]:
        return listed(getattr(self.config, "detector", None) or getattr(self.config, "detectors", None))

    def methods(self) -> list[Plugin]:
        """Every attack and untrained detector. A folder is left to the run, as an earlier run may write it."""
        chains = specs.parse_attacks(getattr(self.config, "attacks", ()))
        detectors = (method for spec in self.detectors if names_method(spec) for method in specs.parse_detectors(spec))
        return [*(step for chain in chains for step in chain.steps), *detectors]

    def run(self, monitor: Monitor) -> Any:
        """Call the verb's function, and return its result."""
        return VERBS[self.verb].function(monitor=monitor, **self.keywords)

    def command(self) -> str:
        """The same run as a shell command."""
        words = ["mgt", self.verb]
        for name, value in self.keywords.items():
            flag = _INPUT_FLAGS.get(name) if name in self.inputs else flags_of(name)[0]
            for item in listed(value):
                if flag:
                    words.append(flag)
                if item is not True:
                    words.append(str(item))
        return shlex.join(words)

    def to_yaml(self) -> str:
        """A file for `mgt run`."""
        return to_yaml(self.verb, self.keywords)


def names_method(spec: str) -> bool:
    """Whether a detector's spec names a method or a group, and not a folder."""
    return spec.startswith("@") or spec.partition(":")[0].strip() in registry.available("detectors")
