"""A study: several runs, which are checked together and then done in order."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.contracts.hashing import digest
from mgt_core.data.example import EXAMPLE
from mgt_core.data.hub import HUB_PREFIX
from mgt_core.data.loading import load
from mgt_core.report.notebook import Detections
from mgt_core.store.files import expand, is_folder, stamp
from mgt_core.store.runs import CONFIG, SUMMARY, changed_inputs, read_header
from mgt_core.store.shipped import SHIPPED_PREFIX
from mgt_core.store.studies import FinishedRuns
from mgt_core.workflows.calls import Call, Saved, listed, names_method
from mgt_core.workflows.candidates import used_models
from mgt_core.workflows.config import TrainConfig
from mgt_core.workflows.opening import open_candidates
from mgt_core.workflows.saving import asked, inputs_of
from mgt_core.workflows.setup import make_engine
from mgt_core.workflows.study_file import EVALUATIONS, calls_in, check_destinations, read_file

Outcome = Path | Detections | Saved


def config_file(given: Path) -> Path:
    """A run's folder, or its summary, stands for its saved config."""
    return given / CONFIG if is_folder(given) else given.with_name(CONFIG) if given.name == SUMMARY else given


def open_study(file: Path, data: str | Path | None, **shared: Any) -> list[Call]:
    """The runs of a file, checked as far as can be without reading data or models."""
    registry.load_files(shared.get("plugins", ()))
    calls = list(calls_in(read_file(file), str(file), str(data) if data else None, shared))
    check_study(calls, str(file))
    return calls


def check_study(calls: Sequence[Call], file: str) -> None:
    written: list[Path] = []

    def exists(name: str) -> bool:
        path = expand(name).absolute()
        return os.path.exists(path) or any(path.is_relative_to(out) for out in written)  # noqa: PTH110 - any length

    for place, call in enumerate(calls):
        check_destinations(call, file)
        for name in (name for key in ("data", "train", "runs", "files") for name in listed(call.inputs.get(key))):
            if name == EVALUATIONS and all(each.verb != "evaluate" for each in calls[:place]):
                raise InputError(f"{file} has a report and no evaluation: add a section evaluate, or name the runs.")
            if name not in (EXAMPLE, EVALUATIONS) and not name.startswith(HUB_PREFIX) and not exists(name):
                raise InputError(f"{file}, {call.verb}: there is no {name}, and no earlier run writes it. Check it.")
        for spec in call.detectors:
            folder = spec.partition(":file=")[0]
            if not (names_method(spec) or spec.startswith((HUB_PREFIX, SHIPPED_PREFIX)) or exists(folder)):
                if Path(name := spec.partition(":")[0]).name == name:
                    registry.find("detectors", name)
                raise InputError(f"{file}, {call.verb}: there is no folder {spec}, and no earlier run writes it.")
        if call.out and call.out.absolute() in written:
            raise InputError(f"In {file}, two runs write {call.out}: give each its own out, or put {{seed}} into it.")
        written += [call.out.absolute()] if call.out else []


def run_study(file: Path, data: str | Path | None, monitor: Monitor, **shared: Any) -> Iterator[Outcome]:
    """Check the whole file, and then do its runs. `data` replaces the file's top-level data."""
    file = config_file(file)
    earlier = read_header(file.parent) if file.name == CONFIG and not data else {}
    for outcome in run_calls(open_study(file, data, **shared), monitor):
        if earlier and isinstance(outcome, Path):
            _warn_of_changes(earlier, read_header(outcome), monitor)
        yield outcome


def run_calls(calls: Sequence[Call], monitor: Monitor) -> Iterator[Outcome]:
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
            evaluations += [str(path)] * (call.verb == "evaluate")
            if not failures_of(outcome := outcome if isinstance(outcome, Saved) else path):
                done.note(key, path)
        yield outcome
    done.end()


def failures_of(outcome: Outcome) -> dict[str, str]:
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
        data = {f"the data {each['name']}": each["sha256"] for each in header.get("data", ())}
        models = {f"the model {each['source']}": each["revision"] for each in header.get("models", ())}
        versions = {f"the version of {name}": v for name, v in header.get("versions", {}).items()}
        return {**data, **models, **header.get("inputs", {}), **versions}

    before, after = states(earlier), states(now)
    if changed := [name for name in before if after.get(name, before[name]) != before[name]]:
        monitor.warn(f"The results may differ from the saved ones, as this has changed since: {', '.join(changed)}.")


def _trained_already(call: Call, monitor: Monitor) -> Path | None:
    """A mere calibration is cheap, and is always repeated."""
    if not isinstance(config := call.config, TrainConfig) or not config.out:
        return None
    header = read_header(config.out)
    if not header.get("training") or asked(header.get("config", {})) != asked(config.model_dump(mode="json")):
        return None
    engine = make_engine(config, silent())
    try:
        [trained] = open_candidates([str(config.out.absolute())], engine)
    except InputError:  # it is damaged, or its model has changed
        return None
    if trained.threshold is None:  # it was calibrated with another version
        return None
    dataset = load(call.inputs["data"], config, monitor)
    candidates = open_candidates([config.detector], engine, methods_only=True)
    now = {
        "data": [dataset.info().model_dump()],
        "models": [model.model_dump() for model in used_models(candidates, engine)],
    }
    inputs = inputs_of([dataset], candidates, engine)
    is_same = now.items() <= header.items() and not changed_inputs(header, inputs)
    return config.out if is_same else None
