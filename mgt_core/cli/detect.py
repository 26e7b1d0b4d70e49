from pathlib import Path
from typing import Annotated, Any

import typer

import mgt_core
from mgt_core.cli.options import JsonFlag, options_of
from mgt_core.cli.output import check_whole, reporting, say_detections, say_json
from mgt_core.workflows.config import DetectConfig


@options_of(DetectConfig)
def command(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help="Text, Word or PDF files.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text to judge. Repeat it for several.")] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Judge single texts."""
    with reporting() as monitor:
        detections = mgt_core.detect([*(files or ()), *(text or ())], monitor=monitor, **options)
    say_json([detection.to_json() for detection in detections]) if as_json else say_detections(detections)
    check_whole(detections.failures)
