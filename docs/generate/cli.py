"""The reference of the commands, from the same definitions as their --help."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer

from docs.generate.markdown import Blocks, code, details, docstring, module, table
from mgt_core.cli import make_cli
from mgt_core.cli.compat import imgtb_methods, mgt_eval_methods
from mgt_core.ui.sources import Limits

_SHARED_BY = 3
"""An option that so many commands have, with the same help, is explained only once."""


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    yield name, command
    for verb, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {verb}")


def _options(command: Any) -> Iterator[tuple[str, str]]:
    for option in command.params:
        flags = [flag for flag in option.opts if flag.startswith("-")]
        choices = (option.metavar or "").split("|")
        hint = f" Choose from {code(*choices)}." if len(choices) > 1 else ""
        yield code(*flags or [option.metavar or option.name.upper()]), (option.help or "") + hint


def _their_names() -> Iterator[tuple[str, str, str]]:
    for theirs, ours in imgtb_methods.NAMES.items():
        yield "IMGTB", code(theirs), code(ours)
    for theirs, (ours, _) in mgt_eval_methods.METRICS.items():
        if theirs != ours:
            yield "MGT-Eval", code(theirs), code(ours)
    for kind, (_, variants) in mgt_eval_methods.TYPES.items():
        for ours in dict.fromkeys(variants.values()):
            named = code(*(variant for variant in variants if variant and variants[variant] == ours))
            yield "MGT-Eval", code(kind) + (f": {named}" if named else ""), code(ours)


def page() -> Blocks:
    commands = dict(_commands(typer.main.get_command(make_cli()), "mgt"))
    counts = Counter(option for command in commands.values() for option in _options(command))
    shared = sorted(option for option, count in counts.items() if count >= _SHARED_BY and option[0].startswith("`-"))
    yield "# Commands"
    for name, command in commands.items():
        options = list(_options(command))
        yield f"## {name}"
        yield command.help
        yield table(("Option", "Meaning"), (option for option in options if option not in shared))
        if flags := [option[0] for option in options if option in shared]:
            yield f"It takes these [shared options](#shared-options): {', '.join(flags)}."
    yield from ("## Shared options", table(("Option", "Meaning"), shared))
    yield from ("## Output and environment variables", details("mgt_core.cli"))
    yield from ("## Specs", module("mgt_core.contracts.specs"))
    yield from ("## Study files", details("mgt_core.workflows.study_file"))
    yield from ("## Limits of a public app", docstring(Limits))
    limits = Limits().model_dump(mode="json")
    shown = {name: value if isinstance(value, list) else [f"{value:g}"] for name, value in limits.items()}
    yield table(("Variable", "Default"), ((code(f"MGT_PUBLIC_{name.upper()}"), code(*shown[name])) for name in shown))
    yield from ("## IMGTB and MGT-Eval", details("mgt_core.cli.compat"))
    yield from (module(f"mgt_core.cli.compat.{tool}") for tool in ("imgtb", "mgt_eval"))
    yield "MGT-Eval's detectors that are not in this table have the same names here."
    yield table(("Tool", "Its name", "Ours"), _their_names())
