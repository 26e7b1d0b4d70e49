"""The `mgt` command: one module per verb. Each imports its workflow only when it runs, so help is instant."""

import io
import sys
from collections.abc import Sequence

import typer

from mgt_core.cli import app, attack, build, cache, compat, data, detect, evaluate, listing, report, run, score, train
from mgt_core.cli.output import complain
from mgt_core.contracts import InputError

_COMMANDS = {
    "app": app,
    "list": listing,
    "data": data,
    "build": build,
    "attack": attack,
    "score": score,
    "train": train,
    "evaluate": evaluate,
    "detect": detect,
    "report": report,
    "run": run,
    "cache": cache,
}


def make_cli() -> typer.Typer:
    mgt = typer.Typer(
        help="MGT Lab: build data, attack it, and train and judge detectors of machine-generated text.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, which may hold texts or tokens
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, module in _COMMANDS.items():
        mgt.command(name)(module.command)
    mgt.add_typer(compat.group, name="compat")
    return mgt


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 for bad input, 1 when the system fails, and 130 when interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character in a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_cli()(arguments, prog_name="mgt")
    except InputError as error:
        complain(str(error))
        sys.exit(2)
    except (OSError, MemoryError, RuntimeError) as error:
        from mgt_core.workflows.failures import cause_and_fix

        if (words := cause_and_fix(error)) is None:
            raise
        complain(words)
        sys.exit(1)
