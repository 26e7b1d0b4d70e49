"""The references of the detectors and the attacks, from the registry."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from docs.generate.markdown import Blocks, code, details, docstring, module, table
from mgt_core.contracts import registry
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import Parameter
from mgt_core.models.hub import preset_note

_SHARED_BY = 6
"""A parameter that so many methods have, with the same help, is explained only once."""
_TITLES = {"zero_shot": "Zero-shot detectors", "trained": "Trained detectors", "external": "Detectors by others"}


def _assignments(values: Mapping[str, Any]) -> str:
    shown = {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
    return code(*(key if values[key] is None else f"{key}={shown[key]}" for key in values))


def _help(parameter: Parameter) -> tuple[str, str]:
    return parameter.name, parameter.help + (f" Choose from {code(*parameter.choices)}." if parameter.choices else "")


def _shared(kind: registry.Kind) -> list[tuple[str, str]]:
    counts = Counter(_help(each) for plugin in registry.available(kind).values() for each in plugin.parameters())
    return sorted(parameter for parameter, count in counts.items() if count >= _SHARED_BY)


def _describe(plugin: type[Plugin], shared: list[tuple[str, str]]) -> Blocks:
    defaults, parameters = plugin.model_construct().model_dump(mode="json"), list(map(_help, plugin.parameters()))
    facts = {"Source": plugin.paper, "Cost": plugin.cost, "Groups": code(*(f"@{name}" for name in plugin.groups))}
    yield from (f"### {plugin.name}", docstring(plugin))
    yield " ".join(f"**{title}:** {fact}." for title, fact in facts.items() if fact)
    rows = [
        (_assignments({name: defaults.get(name)}), about) for name, about in parameters if (name, about) not in shared
    ]
    rows += [
        (code(f"preset={name}"), f"{_assignments(values)} ({preset_note(plugin, name)})")
        for name, values in plugin.presets.items()
    ]
    yield table(("Parameter", "Meaning"), rows)
    if common := {name: defaults.get(name) for name, about in parameters if (name, about) in shared}:
        yield f"[Shared parameters](#shared-parameters): {_assignments(common)}."


def _family(detector: type[Plugin]) -> str:
    """The name of its package or module within detectors/."""
    return detector.__module__.removeprefix("mgt_core.detectors.").partition(".")[0]


def _opening(kind: registry.Kind) -> Blocks:
    yield f"# {kind.title()}"
    yield ", ".join(f"[`{name}`](#{name})" for name in registry.available(kind))
    yield "Each parameter is shown with its default, if it has one."


def _ending(kind: registry.Kind) -> Blocks:
    yield "## Shared parameters"
    yield table(("Parameter", "Meaning"), ((code(name), about) for name, about in _shared(kind)))


def detectors() -> Blocks:
    yield from _opening("detectors")
    plugins, shared = registry.available("detectors").values(), _shared("detectors")
    for family in dict.fromkeys([*_TITLES, *map(_family, plugins)]):
        yield from (f"## {_TITLES.get(family, family.title())}", module(f"mgt_core.detectors.{family}"))
        if family == "zero_shot":
            yield "**Detectors with random variants.** " + details("mgt_core.detectors.zero_shot._variants")
        yield from (block for plugin in plugins if _family(plugin) == family for block in _describe(plugin, shared))
    yield from _ending("detectors")


def attacks() -> Blocks:
    yield from _opening("attacks")
    yield details("mgt_core.attacks")
    yield from ("## Attacks that rewrite", details("mgt_core.attacks._rewriting"))
    rows = [
        (
            code(f"@{group}"),
            code(name),
            _assignments(plugin.groups[group] if isinstance(plugin.groups, Mapping) else {}),
        )
        for name, plugin in registry.available("attacks").items()
        for group in plugin.groups
    ]
    yield from ("## Published sets", table(("Set", "Attack", "Its settings there"), sorted(rows)))
    yield "## All attacks"
    shared = _shared("attacks")
    yield from (block for plugin in registry.available("attacks").values() for block in _describe(plugin, shared))
    yield from _ending("attacks")
