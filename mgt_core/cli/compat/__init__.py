"""`mgt compat`: IMGTB's and MGT-Eval's commands and files, translated into a study. Nothing else knows of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mgt_core.cli.commands import OverwriteFlag, PluginFiles, RemoteCodeFlag
from mgt_core.cli.output import check_no_failures, reporting, say, say_outcomes

if TYPE_CHECKING:
    from mgt_core.cli.compat.translation import Translation

group = typer.Typer(help="Run IMGTB's or MGT-Eval's commands and config files.", no_args_is_help=True)
# -h would swallow their flags that begin with an h.
_THEIRS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": ["--help"]}
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only print the native config.")]


@group.command("imgtb", context_settings=_THEIRS, options_metavar="[OPTIONS] FLAGS...")
def imgtb(
    context: typer.Context,
    dry_run: DryRunFlag = False,
    overwrite: OverwriteFlag = False,
    plugin: PluginFiles = None,
    trust_remote_code: RemoteCodeFlag = False,
) -> None:
    """Take IMGTB's flags, such as --dataset FILE.csv --methods EntropyMetric, or --from_config FILE.yaml."""
    from mgt_core.cli.compat.imgtb import translate

    _run(translate, context.args, dry_run, overwrite=overwrite, plugins=plugin, trust_remote_code=trust_remote_code)


@group.command("mgt-eval", context_settings=_THEIRS, options_metavar="[OPTIONS] build|attack|train|detect FILE.yaml")
def mgt_eval(
    context: typer.Context,
    dry_run: DryRunFlag = False,
    overwrite: OverwriteFlag = False,
    plugin: PluginFiles = None,
    trust_remote_code: RemoteCodeFlag = False,
) -> None:
    """Take one of MGT-Eval's verbs and files. Its flags, such as --sample_k 100, win over the file."""
    from mgt_core.cli.compat.mgt_eval import translate

    _run(translate, context.args, dry_run, overwrite=overwrite, plugins=plugin, trust_remote_code=trust_remote_code)


def _run(translate: "Callable[[list[str]], Translation | str]", words: list[str], dry_run: bool, **flags: Any) -> None:
    from mgt_core.contracts import registry

    shared = {key: value for key, value in flags.items() if value}
    registry.load_files(shared.get("plugins", ()))
    if isinstance(translation := translate(words), str):
        say(translation)
        return
    with reporting() as monitor:
        calls = translation.calls(monitor, shared)
        say(translation.to_yaml())
        failures = {} if dry_run else say_outcomes(translation.run(calls, monitor))
    check_no_failures(failures)
