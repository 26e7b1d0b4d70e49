"""What a verb returned, read back from the file or folder that it saved."""

from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.data.loading import load_data
from mgt_core.store.builds import BuildSummary
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.runs import read_header
from mgt_core.workflows.attack import open_attacked
from mgt_core.workflows.build import BuildResult
from mgt_core.workflows.calls import Call
from mgt_core.workflows.compare import open_run
from mgt_core.workflows.train import TrainResult


def reopen(call: Call, path: Path, monitor: Monitor) -> Any:
    """The result of a call of build, attack, train, evaluate or report. The monitor gets the run's warnings again."""
    if call.verb == "attack":
        return open_attacked(path, call.options["attacks"])
    header = read_header(path)
    if header.get("status") != "success":
        raise InputError(f"{path} no longer holds a finished run: run the job again.")
    if call.verb == "build":
        result: Any = BuildResult(path, load_data(path, monitor=monitor), BuildSummary.read(path))
    elif call.verb == "train":
        summary = DetectorSummary.read(path)
        assert summary.fit
        result = TrainResult(path, summary.fit, summary, [], [])  # a folder keeps no scores
    else:
        result, _ = open_run(path, monitor, with_texts=bool(call.options.get("with_texts")))
    monitor.warnings = list(header.get("warnings", ()))
    return result
