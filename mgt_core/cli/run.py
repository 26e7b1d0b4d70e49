from pathlib import Path
from typing import Annotated

import typer

from mgt_core.cli.options import PluginFiles
from mgt_core.cli.output import reporting, say


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="A file that describes the runs.")],
    data: Annotated[str | None, typer.Option(metavar="DATA", help="Use this in place of the file's own data.")] = None,
    plugin: PluginFiles = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let the models run the Python code that some come with.")
    ] = False,
) -> None:
    """Do the runs that a YAML file describes. Prints where each was saved."""
    from mgt_core.workflows.study import run_study

    with reporting() as monitor:
        for path in run_study(config, data, monitor, plugins=plugin or (), trust_remote_code=trust_remote_code):
            say(path)
