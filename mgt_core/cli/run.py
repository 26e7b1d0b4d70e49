from pathlib import Path
from typing import Annotated

import typer

from mgt_core.cli.options import OverwriteFlag, PluginFiles, RemoteCodeFlag
from mgt_core.cli.output import check_whole, reporting, say, say_outcomes

_INSTEAD = "Use this in place of the file's own."


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="A study, or a saved run to repeat.")],
    data: Annotated[str | None, typer.Option(metavar="DATA", help=_INSTEAD)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the work, the downloads and the time.")] = False,
    device: Annotated[str | None, typer.Option(help=_INSTEAD)] = None,
    engine: Annotated[str | None, typer.Option(metavar="local|ray", help=_INSTEAD)] = None,
    workers: Annotated[int | None, typer.Option(help=_INSTEAD)] = None,
    overwrite: OverwriteFlag = False,
    plugin: PluginFiles = None,
    trust_remote_code: RemoteCodeFlag = False,
) -> None:
    """Do the runs that a YAML file describes. Prints where each was saved, or its verdicts."""
    from mgt_core.workflows.planning import describe_plan
    from mgt_core.workflows.study import config_file, open_study, run_study

    given = {"device": device, "engine": engine, "workers": workers, "overwrite": overwrite, "plugins": plugin}
    shared = {key: value for key, value in (given | {"trust_remote_code": trust_remote_code}).items() if value}
    if dry_run:
        say(describe_plan(open_study(config_file(config), data, **shared)))
        return
    with reporting() as monitor:
        failures = say_outcomes(run_study(config, data, monitor, **shared))
    check_whole(failures)
