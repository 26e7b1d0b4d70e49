from typing import Any

import mgt_core
from mgt_core.cli.options import DataArgument, options_of
from mgt_core.cli.output import reporting, say
from mgt_core.contracts import InputError
from mgt_core.workflows.config import TrainConfig


@options_of(TrainConfig)
def command(data: DataArgument, **options: Any) -> None:
    """Calibrate or fine-tune a detector. Prints its folder, which -d then accepts."""
    detector, *others = options.pop("detector")
    if others:
        raise InputError("train fits one detector at a time: give -d once.")
    with reporting() as monitor:
        result = mgt_core.train(data, detector=detector, monitor=monitor, **options)
    say(result.path)
