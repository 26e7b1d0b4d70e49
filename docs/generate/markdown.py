"""Docstrings, classes and tables as Markdown. Signatures are read from the source, so they show as they were typed."""

import ast
import functools
import importlib
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Blocks = Iterator[str]
"""The paragraphs, headings and tables of a page."""


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """It is empty if there are no rows."""
    lines = ["| " + " | ".join(one_line(cell).replace("|", "&#124;") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""


def docstring(item: Any) -> str:
    """Its own docstring, in which a page of the manual becomes a link."""
    return re.sub(r"docs/(\w+)\.md", r"[the manual](../\1.md)", inspect.cleandoc(item.__doc__ or ""))


def module(name: str) -> str:
    return docstring(importlib.import_module(name))


def details(name: str) -> str:
    """A module's docstring without its first paragraph, which says what the file is for."""
    return module(name).partition("\n\n")[2]


@functools.cache
def _tree(module_name: str) -> ast.Module:
    return ast.parse(inspect.getsource(importlib.import_module(module_name)))


def _definition(item: Any) -> Any:
    return next(node for node in _tree(item.__module__).body if getattr(node, "name", None) == item.__name__)


def _signature(node: ast.FunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(node.args))
    return f"{node.name}({arguments})" + (f" -> {ast.unparse(node.returns)}" if node.returns else "")


def signature(function: Any) -> str:
    return _signature(_definition(function))


def _members(body: Sequence[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """Each definition's name, how it is written, and its docstring."""
    for node, after in itertools.zip_longest(body, body[1:]):
        below = after.value if isinstance(after, ast.Expr) else None
        about = str(below.value) if isinstance(below, ast.Constant) else ""
        if isinstance(node, ast.FunctionDef):
            is_property = any("property" in ast.unparse(decorator) for decorator in node.decorator_list)
            yield node.name, code(node.name if is_property else _signature(node)), ast.get_docstring(node) or ""
        elif isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            yield name, f"{code(name)}: {code(ast.unparse(node.annotation))}", about
        elif isinstance(node, ast.Assign):
            for target in ast.walk(node.targets[0]):
                if isinstance(target, ast.Name):
                    yield target.id, code(target.id), about


def constant(module_names: Iterable[str], name: str) -> str:
    """The docstring under a name that one of these modules assigns."""
    return next(about for each in module_names for found, _, about in _members(_tree(each).body) if found == name)


def describe_class(kind: type, *, methods: bool = True) -> Blocks:
    """Its heading, its docstring, and the public members that it adds to its bases."""
    yield f"### `{kind.__name__}`"
    yield docstring(kind)
    if bases := [base.__name__ for base in kind.__bases__ if is_ours(base)]:
        yield f"It extends {code(*bases)}."
    body = [node for node in _definition(kind).body if methods or not isinstance(node, ast.FunctionDef)]
    shown = [(written, about) for name, written, about in _members(body) if not name.startswith(("_", "model_config"))]
    yield "\n".join(f"- {written}" + (f". {one_line(about)}" if about else "") for written, about in shown)


def is_ours(kind: object) -> bool:
    return inspect.isclass(kind) and kind.__module__.startswith("mgt_core")


def with_bases(kinds: Iterable[type]) -> list[type]:
    """Each class once, after those of ours that it extends."""
    return list(dict.fromkeys(base for kind in kinds for base in reversed(kind.__mro__) if is_ours(base)))
