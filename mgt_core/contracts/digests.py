"""Digests and seeds of values and of source code. They are the same in every process and on every machine."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import sys
import uuid
from pathlib import Path

UNSAVED = "unsaved "
"""Begins the digest of code that no file holds as it runs, such as a notebook's. It never equals another."""
_PACKAGE = "mgt_core"
_SCORING_PACKAGES = ("contracts", "text", "data", "models", "engine", "training", "stats", "detectors", "attacks")
_INSTALLED = {"site-packages", "dist-packages"}
_as_imported: dict[Path, str] = {}
_distributions = functools.cache(importlib.metadata.packages_distributions)


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-serialisable values, in hexadecimal."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def text_digest(text: str) -> str:
    """The SHA-256 of any string, even one that is not valid Unicode."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 60-bit seed that depends on the parts alone, so that order and batching cannot change a draw."""
    return int(digest(*parts)[:15], 16)


@functools.cache
def library_digest() -> str:
    """A digest of all our code that a detector or an attack can call."""
    folders = (importlib.import_module(f"{_PACKAGE}.{name}").__path__[0] for name in _SCORING_PACKAGES)
    files = (file for folder in folders for file in sorted(Path(folder).rglob("*")) if file.suffix in (".py", ".txt"))
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


def plugin_digest(module: str) -> str:
    """A digest of a user's module, and of the user's files that it imports at any depth.

    It covers the versions of the packages that they import. It is empty for a module of ours.
    """
    if module.partition(".")[0] == _PACKAGE:
        return ""
    first = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if not first.is_file():
        return UNSAVED + uuid.uuid4().hex
    source = first.read_bytes()
    files, installed = _reached(_imports(source), module)
    digests = {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files - {first}}
    # Python goes on running a helper as it first imported it, so an edited one no longer shows what runs.
    if any(_as_imported.setdefault(file, now) != now for file, now in digests.items()):
        return UNSAVED + uuid.uuid4().hex
    packages = (package for name in installed for package in _distributions().get(name, ()))
    versions = {package: importlib.metadata.version(package) for package in packages}
    return digest(hashlib.sha256(source).hexdigest(), sorted(digests.values()), versions)


def definition_digest(module: str, name: str) -> str:
    """A digest of a user's class or function and the user's code that it uses, without comments, docstrings or layout.

    The rest of its file does not count, as that may be a whole script. It is empty for our code and in a notebook.
    """
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if module.partition(".")[0] == _PACKAGE or not file.is_file():
        return ""
    statements = _parse(file.read_bytes()).body
    used: list[ast.stmt] = []
    names = {name}
    while more := [node for node in statements if node not in used and _names_set(node) & names]:
        used += more
        names |= {name for node in more for name in _free_names(node)}
    used = sorted(used, key=statements.index) or statements
    files, _ = _reached(_imports(ast.unparse(ast.Module(used, [])).encode()), module)
    helpers = sorted(ast.unparse(_parse(helper.read_bytes())) for helper in files - {file})
    return digest([ast.unparse(node) for node in used if not isinstance(node, ast.Import | ast.ImportFrom)], helpers)


def _names_set(statement: ast.AST) -> set[str]:
    """The names that a statement at the top of a file defines, imports or changes."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.alias():
            return {statement.asname or statement.name.partition(".")[0]}
        case ast.Name(ctx=ast.Store()):
            return {statement.id}
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
            return {name}
    return {name for child in ast.iter_child_nodes(statement) for name in _names_set(child)}


def _free_names(statement: ast.stmt) -> set[str]:
    """The names that a statement reads, and that are no argument or variable of its own."""
    nodes = list(ast.walk(statement))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - local


def _reached(names: frozenset[str], module: str) -> tuple[set[Path], set[str]]:
    """The user's files, and the installed packages, that these imports of a module lead to at any depth."""
    files, installed = set[Path](), set[str]()
    pending, done = {name or module.partition(".")[0] for name in names}, {_PACKAGE, *sys.stdlib_module_names}
    while pending := pending - done:
        done.add(name := pending.pop())
        locations = _locations(name)
        if any(_INSTALLED & {*path.parts} for path in locations):
            installed.add(name)
            continue
        sources = {file for path in locations for file in (path, *path.rglob("*.py")) if file.suffix == ".py"}
        files |= sources
        pending |= {package for file in sources for package in _imports(file.read_bytes()) if package}
    return files, installed


@functools.lru_cache(maxsize=1024)
def _parse(source: bytes) -> ast.Module:
    """The syntax tree, without docstrings."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a file beside the imported ones, which cannot have run
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [e for e in node.body if not (isinstance(e, ast.Expr) and isinstance(e.value, ast.Constant))]
            node.body = node.body or [ast.Pass()]
    return tree


@functools.lru_cache(maxsize=1024)
def _imports(source: bytes) -> frozenset[str]:
    """The top-level packages that a file imports. An empty name stands for its own package."""
    nodes = list(ast.walk(_parse(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += ["" if node.level else node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return frozenset(name.partition(".")[0] for name in names)


def _locations(name: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. Nothing is imported."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
    return [Path(path) for path in (spec.submodule_search_locations or [spec.origin]) if path] if spec else []
