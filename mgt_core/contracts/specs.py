"""The SPEC language: `name:key=value,key=value`, lists as sweeps, `a+b` chains and `@groups`.

For example, `typo:rate=[0.1,0.3]` gives one result for each rate, up to 1,000 combinations. A parameter or a preset
after a group goes to the members that have it, as in `@raid:preset=paper`. A parameter wins over a preset.

A model is a Hub id, `id@revision` or a folder. A downloaded model stays at its commit until you name another.

A trained detector is a folder, a name in the workspace, `hf:owner/name[@revision]`, `default` or `shipped:NAME`. If a
folder has a method's name, write `./stylometric` for the folder and `stylometric:` for the method. In Python, a `Path`
is always a folder.

In `detect`, the bare names `ensemble` and `lastde-pp` mean the shipped fits, at their default parameters.
In `score` only `ensemble` does. `train` and `evaluate` fit them anew, unless you write `shipped:NAME`.
"""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import yaml

from mgt_core.contracts import registry
from mgt_core.contracts.detectors import Method
from mgt_core.contracts.events import InputError
from mgt_core.contracts.plugins import Attack, Plugin
from mgt_core.contracts.settings import Parameter, is_server

MAX_SWEEP = 1000
# A quote opens a string only at the start of a value, so an apostrophe inside a path is an ordinary letter.
_PIECE = re.compile(r"""(?<=[=\[,])\s*(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|.""", re.DOTALL)


@dataclass(frozen=True)
class AttackChain:
    """Attacks applied one after another, under the label that results show."""

    label: str
    steps: tuple[Attack, ...]


def _split(text: str, separator: str) -> list[str]:
    """Split wherever the one-character pattern matches outside brackets and quotes."""
    parts, start, depth = [], 0, 0
    pattern = re.compile(separator)
    for piece in _PIECE.finditer(text):
        depth += {"[": 1, "]": -1}.get(piece[0], 0)
        if depth == 0 and pattern.match(text, piece.start()):
            parts.append(text[start : piece.start()])
            start = piece.end()
    return [*parts, text[start:]]


def has_alias(text: str) -> bool:
    """Whether YAML uses an alias, with which one line can stand for gigabytes."""
    return "*" in text and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text))


def parse_value(spec: str, text: str) -> Any:
    """Read one value as a string, or a list of them. An error names the `spec` that it is part of."""
    try:
        if has_alias(text):
            raise yaml.YAMLError
        # Scalars stay strings and the field's type converts them, so a model called 007 keeps its name.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{spec}: cannot read the value {text!r}. Close its brackets, or quote it.") from None


def _typed(parameter: Parameter | None, value: Any) -> Any:
    if parameter and parameter.optional and value in ("null", "~"):
        return None
    choices = {str(choice): choice for choice in parameter.choices} if parameter else {}
    return choices.get(value, value) if isinstance(value, str) else value


def format_value(value: Any) -> str:
    """Write a value so that `parse_value` reads it back, in quotes only where it needs them."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w./@-]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def format_spec(name: str, values: Mapping[str, Any]) -> str:
    """The spec that gives a plug-in these values."""
    listed = ",".join(f"{key}={format_value(value)}" for key, value in values.items())
    return f"{name}:{listed}" if listed else name


def _takes(plugin: type[Plugin], argument: str) -> bool:
    key, _, value = (part.strip() for part in argument.partition("="))
    if key == "preset" and value in plugin.presets:
        # No group sends text away unless the user names the server.
        return not any(is_server(str(setting)) for setting in plugin.presets[value].values())
    return key.replace("-", "_") in plugin.model_fields


def _members(kind: registry.Kind, group: str, arguments: str) -> list[str]:
    """The spec of each member of a group, with its parameters there and those of the arguments that it takes."""
    given = list(filter(None, _split(arguments, ",")))
    members = {name: registry.find(kind, name) for name in registry.group(kind, group)}
    if unknown := [argument for argument in given if not any(_takes(plugin, argument) for plugin in members.values())]:
        key, _, value = (part.strip() for part in unknown[0].partition("="))
        lacking = f"a preset {value!r}" if key == "preset" else f"a parameter {key!r}"
        raise InputError(f"No member of @{group} has {lacking}: leave it out.")
    specs = []
    for name, plugin in members.items():
        taken = [argument for argument in given if _takes(plugin, argument)]
        keys = {argument.partition("=")[0].strip().replace("-", "_") for argument in taken}
        usual = plugin.groups[group] if isinstance(plugin.groups, Mapping) else {}
        defaults = [f"{key}={format_value(value)}" for key, value in usual.items() if key not in keys]
        listed = ",".join(defaults + taken)
        specs.append(f"{name}:{listed}" if listed else name)
    return specs


def parse(kind: registry.Kind, spec: str) -> list[tuple[str, Plugin]]:
    """The plug-ins that a spec stands for, with their labels. A spec of one plug-in is its own label."""
    name, _, arguments = (part.strip() for part in spec.partition(":"))
    if name.startswith("@"):
        return [item for member in _members(kind, name[1:], arguments) for item in parse(kind, member)]
    plugin = registry.find(kind, name)
    parameters = {parameter.name: parameter for parameter in plugin.parameters()}
    options: dict[str, list[Any]] = {}
    swept = False
    for argument in _split(arguments, ",") if arguments else []:
        key, equals, text = (part.strip() for part in argument.partition("="))
        key = key.replace("-", "_")
        if not equals or key in options:
            raise InputError(f"{spec}: write each parameter once, as key=value (found {argument!r}).")
        value, parameter = parse_value(spec, text), parameters.get(key)
        sweep = isinstance(value, list) and not (parameter and parameter.many)
        options[key] = [_typed(parameter, item) for item in (value if sweep else [value])]
        swept |= sweep
    points = list(itertools.islice(itertools.product(*options.values()), MAX_SWEEP + 1))
    if not 0 < len(points) <= MAX_SWEEP:
        raise InputError(f"{spec}: a sweep needs between 1 and {MAX_SWEEP:,} combinations of values.")
    settings = [dict(zip(options, point, strict=True)) for point in points]
    return [(format_spec(name, values) if swept else spec, plugin.create(name, **values)) for values in settings]


def parse_detectors(spec: str) -> list[Method]:
    """The detectors that a spec stands for: one, or several for a sweep or a group."""
    return [cast(Method, method) for _, method in parse("detectors", spec)]


def parse_attacks(specs: Iterable[str]) -> list[AttackChain]:
    """Expand attack specs into chains. One that is given twice counts once."""
    chains: dict[str, AttackChain] = {}
    for spec in specs:
        links = [parse("attacks", link.strip()) for link in _split(spec, r"\+(?!\d)")]
        if math.prod(map(len, links)) > MAX_SWEEP:
            raise InputError(f"{spec}: a chain may have up to {MAX_SWEEP:,} combinations.")
        for steps in itertools.product(*links):
            label = "+".join(label for label, _ in steps)
            chains[label] = AttackChain(label, tuple(cast(Attack, step) for _, step in steps))
    return list(chains.values())
