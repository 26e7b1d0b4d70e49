"""Runs a study, and goes on with one that was interrupted. `study_file` reads and checks it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import silent
from mgt_core.data.loading import load
from mgt_core.detection.fitted import used_models
from mgt_core.detection.load import load_detectors
from mgt_core.report.page import Detections
from mgt_core.report.wording import describe_fit
from mgt_core.store.checkpoints import FinishedRuns
from mgt_core.store.files import stamp
from mgt_core.store.runs import CONFIG, changed_inputs, read_header
from mgt_core.workflows.calls import Call, Saved, listed
from mgt_core.workflows.common import asked, inputs_of, make_engine
from mgt_core.workflows.config import TrainConfig
from mgt_core.workflows.study_file import EVALUATIONS, config_file, open_study
from mgt_core.workflows.train import TrainResult

RunResult = Path | Detections | Saved


def run_study(file: Path, data: str | Path | None, monitor: Monitor, **shared: Any) -> Iterator[RunResult]:
    """Check the whole file, and then do its runs. `data` replaces the file's top-level data."""
    file = config_file(file)
    earlier = read_header(file.parent) if file.name == CONFIG and not data else {}
    for outcome in run_calls(open_study(file, data, **shared), monitor):
        if earlier and isinstance(outcome, Path):
            _warn_of_changes(earlier, read_header(outcome), monitor)
        yield outcome


def run_calls(calls: Sequence[Call], monitor: Monitor) -> Iterator[RunResult]:
    """Yield where each run was saved, or its detections. The runs that an interrupted study finished are skipped."""
    done, evaluations = FinishedRuns(digest(str(Path.cwd()), list(map(_request, calls)))), list[str]()
    for number, call in enumerate(calls, 1):
        if call.inputs.get("runs") == [EVALUATIONS]:
            call = replace(call, inputs={"runs": list(evaluations)})
        monitor.log(f"Run {number} of {len(calls)}: {call.verb} {call.options.get('detector', '')}".rstrip())
        key = digest(number, _request(call), list(map(stamp, _files(call))))
        if result := done.finished(key):
            monitor.log(f"{result} was finished before the study was interrupted.")
        elif result := _trained_already(call, monitor):
            monitor.log(f"{result} already holds this training. To repeat it, remove that folder.")
        if not isinstance(outcome := result or call.run(monitor), Detections):
            path = outcome if isinstance(outcome, Path) else outcome.path
            if isinstance(outcome, TrainResult):
                monitor.log(describe_fit(outcome.fit))
            if call.verb == "evaluate":
                evaluations.append(str(path))
            if not failures_of(outcome := outcome if isinstance(outcome, Saved) else path):
                done.note(key, path)
        yield outcome
    done.end()


def failures_of(outcome: RunResult) -> dict[str, str]:
    """The detectors that dropped out of a run."""
    if isinstance(outcome, Path):
        return dict(read_header(outcome).get("failures", {}))
    return dict((outcome.result if isinstance(outcome, Saved) else outcome).failures)


def _request(call: Call) -> object:
    return call.verb, asked(call.keywords), str(call.out)


def _files(call: Call) -> list[str]:
    """Every name in it that could be a file or a folder which it reads."""
    named = [*call.inputs.values(), call.detectors, *map(call.options.get, ("plugins", "generator"))]
    named += [list(method.models().values()) for method in call.methods()]
    named += [value for method in call.methods() for value in method.model_dump(mode="json").values()]
    return [name for value in named for name in listed(value) if isinstance(name, str)]


def _warn_of_changes(earlier: dict[str, Any], now: dict[str, Any], monitor: Monitor) -> None:
    def states(header: dict[str, Any]) -> dict[str, str]:
        data = {f"the data {item['name']}": item["sha256"] for item in header.get("data", ())}
        models = {f"the model {item['source']}": item["revision"] for item in header.get("models", ())}
        versions = {f"the version of {name}": v for name, v in header.get("versions", {}).items()}
        return {**data, **models, **header.get("inputs", {}), **versions}

    before, after = states(earlier), states(now)
    if changed := [name for name in before if after.get(name, before[name]) != before[name]]:
        monitor.warn(f"The results may differ from the saved ones, as this has changed since: {', '.join(changed)}.")


def _trained_already(call: Call, monitor: Monitor) -> Path | None:
    """The folder that holds this very training, if there is one. A calibration is cheap, and is always repeated."""
    if not isinstance(config := call.config, TrainConfig) or not config.out:
        return None
    header = read_header(config.out)
    if not header.get("training") or asked(header.get("config", {})) != asked(config.model_dump(mode="json")):
        return None
    engine = make_engine(config, silent())
    try:
        [trained] = load_detectors([str(config.out.absolute())], engine)
    except InputError:  # it is damaged, or its model has changed
        return None
    if trained.threshold is None:  # it was calibrated with another version
        return None
    dataset = load(call.inputs["data"], config, monitor)
    candidates = load_detectors([config.detector], engine, methods_only=True)
    models = [model.model_dump() for model in used_models(candidates, engine)]
    is_same = header.get("data") == [dataset.info().model_dump()] and header.get("models") == models
    return config.out if is_same and not changed_inputs(header, inputs_of([dataset], candidates, engine)) else None
