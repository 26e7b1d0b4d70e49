from pathlib import Path
from typing import Annotated

import typer

from mgt_core.cli.options import PluginFiles
from mgt_core.cli.output import check_whole, reporting, say, say_detections


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="A file that describes the runs.")],
    data: Annotated[str | None, typer.Option(metavar="DATA", help="Use this in place of the file's own data.")] = None,
    plugin: PluginFiles = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let the models run the Python code that some come with.")
    ] = False,
) -> None:
    """Do the runs that a YAML file describes. Prints where each was saved, or its verdicts."""
    from mgt_core.store.runs import read_header
    from mgt_core.workflows.study import run_study

    failures: dict[str, str] = {}
    with reporting() as monitor:
        for result in run_study(config, data, monitor, plugins=plugin or (), trust_remote_code=trust_remote_code):
            if isinstance(result, Path):
                say(result)
                failures |= read_header(result).get("failures", {})
            else:
                say_detections(result)
                failures |= result.failures
    check_whole(failures)
