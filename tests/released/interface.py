"""Lists every name that the user docs promise. At a release, save it: python -m tests.released.interface"""

import dataclasses
import inspect
import re
import tempfile
from pathlib import Path

import pydantic
import typer

import mgt_core
from mgt_core import contracts
from mgt_core.cli import make_cli
from mgt_core.contracts import registry
from mgt_core.workflows.calls import VERBS
from tests import synthetic

NAMES = Path(__file__).with_name("interface.txt")
ROOT = Path(__file__).parents[2]
FUNCTIONS = {"build", "attack", "score", "train", "evaluate", "detect", "report"}


def members(kind):
    """The public fields, methods and class attributes that our own classes give it."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("mgt_core")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return {name for name in names - {"model_config"} if not name.startswith("_")}


def fields(item):
    if isinstance(item, pydantic.BaseModel):
        return type(item).model_fields
    return [field.name for field in dataclasses.fields(item)]


def library():
    yield from (f"function {name}" for name in mgt_core.__all__)
    for name in mgt_core.__all__:
        yield from (f"function {name} {key}" for key in inspect.signature(getattr(mgt_core, name)).parameters)
    for verb in FUNCTIONS:
        yield from (f"keyword {verb} {key}" for key in VERBS[verb].config.model_fields)
    docs = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    documented = set(re.findall(r"[`.](\w+)[`(]", docs))
    for name in contracts.__all__:
        yield f"contract {name}"
        if inspect.isclass(kind := getattr(contracts, name)):
            yield from (f"contract {name} {member}" for member in members(kind) & documented)


def results():
    with tempfile.TemporaryDirectory() as scratch:
        data, folder = synthetic.records(synthetic.split_pairs()), Path(scratch)
        trained = mgt_core.train(data, detector="stylometric", out=folder / "trained")
        run = mgt_core.evaluate(data, detectors=trained.path, out=folder / "run")
        found = {
            "load_data": mgt_core.load_data(data),
            "attack": mgt_core.attack(data, attacks="typo", out=folder / "attacked.jsonl"),
            "score": mgt_core.score(data, detectors="stylometric")[0],
            "train": trained,
            "train.fit": trained.fit,
            "train.summary": trained.summary,
            "evaluate.summary": run.summary,
            "evaluate.results": run.results[0],
            "evaluate.predictions": run.predictions[0],
            "detect": mgt_core.detect(data[0].text, detectors=trained.path)[0],
        }
        yield from (f"result {name} {field}" for name, item in found.items() for field in fields(item))
        shown = ("path", "summary", "results", "predictions", "frame", "results_frame", "figures")
        yield from (f"result evaluate {name}" for name in shown if hasattr(run, name))
        yield from (f"metric {key}" for key in run.results[0].metrics)


def commands(command=None, name="mgt"):
    command = command or typer.main.get_command(make_cli())
    yield f"command {name}"
    yield from (f"command {name} {flag}" for option in command.params for flag in option.opts if flag.startswith("-"))
    for verb, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {verb}")


def methods():
    for kind in ("detectors", "attacks"):
        for name, plugin in registry.available(kind).items():
            yield f"{kind} {name}"
            yield from (f"{kind} {name} {parameter}=" for parameter in plugin.model_fields)
            yield from (f"{kind} {name} preset={preset}" for preset in plugin.presets)
            yield from (f"{kind} {name} @{group}" for group in plugin.groups)


def surroundings():
    from mgt_core.ui.sources import Limits

    yield f"entry-point-group {registry.ENTRY_POINT_GROUP}"
    for name, endpoint in mgt_core.create_app().get_api_info()["named_endpoints"].items():
        yield f"endpoint {name}"
        yield from (f"endpoint {name} {each['parameter_name']}" for each in endpoint["parameters"])
    source = " ".join(file.read_text(encoding="utf-8") for file in (ROOT / "mgt_core").rglob("*.py"))
    yield from (f"variable {name}" for name in re.findall(r'"(MGT_[A-Z_]*[A-Z])"', source))
    yield from (f"variable MGT_PUBLIC_{name.upper()}" for name in Limits.model_fields)


def interface():
    return {*library(), *results(), *commands(), *methods(), *surroundings()}


if __name__ == "__main__":
    NAMES.write_text("".join(f"{name}\n" for name in sorted(interface())), encoding="utf-8")
