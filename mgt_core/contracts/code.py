"""Digests of source code, so that a result is reused only while the code that gave it is the same."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import sys
import uuid
from pathlib import Path

from mgt_core.contracts.hashing import digest

UNSAVED = "unsaved "
"""Begins the digest of code that no file holds as it runs, such as a notebook's. It never equals another."""

_PACKAGE = "mgt_core"
_SCORING_PACKAGES = ("contracts", "data", "models", "stats", "detectors", "attacks")
_INSTALLED = {"site-packages", "dist-packages"}
_as_imported: dict[Path, str] = {}


@functools.cache
def library_digest() -> str:
    """Of all our own code that a detector or an attack can call."""
    folders = (importlib.import_module(f"{_PACKAGE}.{name}").__path__[0] for name in _SCORING_PACKAGES)
    files = (file for folder in folders for file in sorted(Path(folder).rglob("*")) if file.suffix in (".py", ".txt"))
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


def plugin_digest(module: str) -> str:
    """Of a user's module, the user's files that it imports at any depth, and the versions of the packages they import.

    It is empty for a module of ours.
    """
    if module.partition(".")[0] == _PACKAGE:
        return ""
    first = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if not first.is_file():
        return UNSAVED + uuid.uuid4().hex
    found: dict[Path, str] = {}
    versions: dict[str, str] = {}
    pending = [(first, module.partition(".")[0])]
    while pending:
        file, package = pending.pop()
        if file in found:
            continue
        found[file], imported = _read(file.read_bytes())
        # Python goes on running a helper as it first imported it, so an edited one no longer shows what runs.
        if file != first and _as_imported.setdefault(file, found[file]) != found[file]:
            return UNSAVED + uuid.uuid4().hex
        for name in {name or package for name in imported} - {_PACKAGE, *sys.stdlib_module_names}:
            places = _places(name)
            if any(_INSTALLED & {*place.parts} for place in places):
                versions |= {each: importlib.metadata.version(each) for each in _distributions().get(name, ())}
            else:
                files = (file for place in places for file in (place, *place.rglob("*.py")) if file.suffix == ".py")
                pending += [(file, name) for file in files]
    return digest(sorted(found.values()), versions)


@functools.lru_cache(maxsize=1024)
def _read(source: bytes) -> tuple[str, frozenset[str]]:
    """A file's digest, and the top-level packages that it imports. An empty name stands for its own package."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # a file beside the imported ones, which cannot have run
        nodes = []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += ["" if node.level else node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return hashlib.sha256(source).hexdigest(), frozenset(name.partition(".")[0] for name in names)


def _places(name: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. Nothing is imported."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
    return [Path(place) for place in (spec.submodule_search_locations or [spec.origin]) if place] if spec else []


_distributions = functools.cache(importlib.metadata.packages_distributions)
