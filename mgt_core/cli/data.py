from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mgt_core.cli.options import DataArgument, JsonFlag
from mgt_core.cli.output import reporting, say, say_json


def command(
    data: DataArgument,
    out: Annotated[Path | None, typer.Option(help="Also write the records to this .jsonl file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Count or convert a data set. Lists every row that could not be read."""
    from mgt_core.data.dataset import save_records
    from mgt_core.workflows.setup import check_output, read

    if out:
        check_output(out, data)
    with reporting() as monitor:
        dataset = read(data, monitor)
    if out:
        save_records(out, dataset)
    if as_json:
        say_json(dataset.counts() | {"shape": dataset.shape, "skipped": [asdict(s) for s in dataset.skipped]})
    else:
        say("\n".join([dataset.describe(), *(f"Skipped {item}" for item in dataset.skipped)]))
