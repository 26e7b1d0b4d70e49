"""Finds plug-ins: the built-in ones, other packages' entry points, and users' files."""

import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from mgt_core.contracts.detectors import Method, ScoringFunction, as_detector
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import InputError, did_you_mean
from mgt_core.contracts.plugins import Analysis, Attack, Plugin, Reader

Kind = Literal["detectors", "attacks", "readers", "analyses"]
ENTRY_POINT_GROUP = "mgt_core.plugins"
P = TypeVar("P", bound=type[Plugin] | ScoringFunction)

_plugins: dict[Kind, dict[str, type[Plugin]]] = {"detectors": {}, "attacks": {}, "readers": {}, "analyses": {}}
_broken: dict[str, str] = {}
_lock = threading.RLock()


def register(name: str) -> Callable[[P], P]:
    """A decorator that offers a detector, an attack, a reader or an analysis under `name` everywhere.

    It takes a class, or a function from a list of texts to their scores, which are higher for machine text.
    """
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise InputError(f"The plug-in name {name!r} is not valid: use lower case with hyphens.")

    def decorate(given: P) -> P:
        plugin: Any = as_detector(given) if inspect.isroutine(given) else given
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise InputError(f"The plug-in {name!r} must be a function, or extend a class of mgt_core.contracts.")
        if inspect.isabstract(plugin):
            raise InputError(f"The plug-in {name!r} must define {', '.join(plugin.__abstractmethods__)}.")
        kinds: dict[type, Kind] = {Attack: "attacks", Reader: "readers", Analysis: "analyses", Plugin: "detectors"}
        table = _plugins[next(kind for base, kind in kinds.items() if issubclass(plugin, base))]
        # The same module may register again: a notebook cell or a plug-in file that is run twice.
        if name in table and table[name].__module__ != plugin.__module__:
            raise InputError(f"The name {name!r} is taken by {table[name].__module__}: choose another.")
        plugin.name = name
        table[name] = plugin
        return given

    return decorate


@functools.cache
def _discover() -> None:
    for kind in ("detectors", "attacks"):
        importlib.import_module(f"mgt_core.{kind}")
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:  # noqa: BLE001 - another package's fault is listed, and must not stop ours
            _broken[entry.name] = f"{type(error).__name__}: {error}"


def available(kind: Kind) -> dict[str, type[Plugin]]:
    """Every plug-in of a kind, by name."""
    with _lock:
        _discover()
        return dict(sorted(_plugins[kind].items()))


def broken() -> dict[str, str]:
    """The entry points that failed to import, each with its error."""
    available("detectors")
    return dict(_broken)


def find(kind: Kind, name: str) -> type[Plugin]:
    """The plug-in of this name, or an `InputError` that lists the choices."""
    plugins = available(kind)
    if name in plugins:
        return plugins[name]
    hint = f"{did_you_mean(name, plugins)} ".lstrip()
    failures = "".join(f" The plug-in {entry!r} failed to load: {why}" for entry, why in _broken.items())
    known = ", ".join(["default", *plugins] if kind == "detectors" else plugins) or "none until you pass --plugin"
    raise InputError(f"There is no {kind[:-1]} {name!r}. {hint}Choose from: {known}.{failures}")


def find_detector(name: str) -> type[Method]:
    """The class of the detector that is registered under this name."""
    return cast(type[Method], find("detectors", name))


def group(kind: Kind, name: str) -> list[str]:
    """The members of the group `@name`."""
    plugins = available(kind)
    if members := [key for key, plugin in plugins.items() if name in plugin.groups]:
        return members
    known = ", ".join(sorted({f"@{group}" for plugin in plugins.values() for group in plugin.groups}))
    raise InputError(f"There is no group @{name} of {kind}. Choose from: {known or 'none'}.")


def load_files(paths: Iterable[Path]) -> None:
    """Run users' plug-in files, which register their classes."""
    available("detectors")  # first, so that the error for a name that is taken names the user's file
    for path in paths:
        name = f"mgt_plugin_{digest(str(path.resolve()))[:12]}"
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(f"The plug-in {path} is not a Python file: give the path of a .py file.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Compiled afresh: cached bytecode would miss an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except Exception as error:
            raise InputError(f"The plug-in {path} failed to load: {type(error).__name__}: {error}") from error
