from pathlib import Path
from typing import Annotated, Any

import typer

import mgt_core
from mgt_core.cli.options import JsonFlag, options_of
from mgt_core.cli.output import reporting, say, say_json
from mgt_core.workflows.config import DetectConfig


@options_of(DetectConfig)
def command(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help="Text, Word or PDF files.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text to judge. Repeat it for several.")] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Judge single texts."""
    from mgt_core.report import wording

    with reporting() as monitor:
        detections = mgt_core.detect([*(files or ()), *(text or ())], monitor=monitor, **options)
    if as_json:
        say_json([detection.to_json() for detection in detections])
        return
    for detection in detections:
        subject = detection.name + (f" under {detection.attack}" if detection.attack else "")
        say(f"{subject}, by {detection.detector}. {wording.headline(detection)}.")
        known = wording.facts(detection) | wording.background(detection)
        lines = [*wording.lead(detection), *detection.cautions]
        lines += [f"{name}: {value}".replace("\n", "; ") for name, value in known.items()]
        lines += [*wording.passage_lines(detection), wording.caveat(detection)]
        say("".join(f"  {line}\n" for line in lines))
