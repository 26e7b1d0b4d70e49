"""The `mgt` command: a verb turns its options into a call of the library, and prints the result."""

import io
import sys
from collections.abc import Sequence

import typer

from mgt_core.cli import commands
from mgt_core.cli.output import say
from mgt_core.contracts import InputError
from mgt_core.models.costs import tune_allocator

_VERBS = ("app", "list", "data", "build", "attack", "score", "train", "evaluate", "detect", "report", "run", "cache")
_OTHER_TOOLS = {
    "imgtb": "Take IMGTB's flags, such as --dataset FILE.csv --methods EntropyMetric, or --from_config FILE.yaml.",
    "mgt-eval": "Take one of MGT-Eval's verbs and files. Its flags, such as --sample_k 100, win over the file.",
}
_USAGE = {"imgtb": "[OPTIONS] FLAGS...", "mgt-eval": "[OPTIONS] build|attack|train|detect FILE.yaml"}
# -h would swallow their flags that begin with an h.
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": ["--help"]}


def make_cli() -> typer.Typer:
    """The `mgt` command with all its verbs."""
    mgt = typer.Typer(
        help="MGT Lab: build data, attack it, and train and judge detectors of machine-generated text.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, which may hold texts or tokens
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for verb in _VERBS:
        mgt.command(verb)(commands.list_plugins if verb == "list" else getattr(commands, verb))
    tools = typer.Typer(help="Run IMGTB's or MGT-Eval's commands and config files.", no_args_is_help=True)
    for tool, about in _OTHER_TOOLS.items():
        tools.command(tool, help=about, options_metavar=_USAGE[tool], context_settings=_PASS_THROUGH)(commands.compat)
    mgt.add_typer(tools, name="compat")
    return mgt


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. It exits with 2 for bad input, 1 when the system fails, and 130 when interrupted."""
    tune_allocator()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character in a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_cli()(arguments, prog_name="mgt")
    except InputError as error:
        say(f"Error: {error}", err=True)
        sys.exit(2)
    except (OSError, MemoryError, RuntimeError) as error:
        from mgt_core.detection.score import cause_and_fix

        if (words := cause_and_fix(error)) is None:
            raise
        say(f"Error: {words}", err=True)
        sys.exit(1)
