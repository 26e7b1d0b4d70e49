"""The reference of the Python API: the functions, their results, what plug-ins import, and the app's endpoints."""

import inspect
import pkgutil
from typing import get_origin, get_type_hints

import mgt_core
from docs.generate import markdown
from docs.generate.markdown import Blocks, code, describe_class, details, docstring, one_line, signature, with_bases
from mgt_core import contracts
from mgt_core.data.options import ReadOptions
from mgt_core.detection.fitted import FalsePositives
from mgt_core.detection.verdict import Detection, Passage, Standing
from mgt_core.ui.app import Api
from mgt_core.workflows.calls import VERBS
from mgt_core.workflows.score import RecordScore

_COMMANDS = {"compare": "report", "load_data": "data"}
_OPENING = """The public interface is these functions, the fields of their results, the names in `mgt_core.contracts`,
the app's named endpoints, the [commands](cli.md) and the [stored formats](formats.md). Every other module is internal.

A function's keywords are its command's options, with underscores. `-d`, `-a` and `--plugin` become `detectors`
(`detector` in `train` and `certify`), `attacks` and `plugins`. Bad input raises `InputError`. To follow or stop a run,
pass a `Monitor`."""


def _functions() -> Blocks:
    for name in mgt_core.__all__:
        function, verb = getattr(mgt_core, name), _COMMANDS.get(name, name)
        yield from (f"### `mgt_core.{name}`", code(signature(function)), docstring(function))
        if verb in VERBS:
            keywords = code(*sorted((ReadOptions if name == "load_data" else VERBS[verb].config).model_fields))
            yield f"Its keywords are explained under [`mgt {verb}`](cli.md#mgt-{verb}): {keywords}."


def _results() -> Blocks:
    returned = (get_type_hints(getattr(mgt_core, name))["return"] for name in mgt_core.__all__)
    inside = (Detection, Standing, Passage, FalsePositives, RecordScore)
    for kind in with_bases([*(get_origin(each) or each for each in returned), *inside]):
        yield from describe_class(kind)


def _contracts() -> Blocks:
    named = {name: getattr(contracts, name) for name in contracts.__all__}
    classes = [item for item in named.values() if markdown.is_ours(item)]
    functions = [item for item in named.values() if inspect.isfunction(item)]
    for kind in with_bases(classes):
        yield from describe_class(kind)
    yield "## Helpers for plug-ins"
    yield "\n".join(f"- {code(signature(function))}. {one_line(docstring(function))}" for function in functions)
    modules = [each.name for each in pkgutil.iter_modules(contracts.__path__, "mgt_core.contracts.")]
    rows = [
        (code(name), code(repr(item)) if isinstance(item, str | int) else "a type", markdown.constant(modules, name))
        for name, item in named.items()
        if item not in (*classes, *functions)
    ]
    yield markdown.table(("Name", "Value", "Meaning"), rows)


def page() -> Blocks:
    yield from ("# Python", _OPENING, "## Functions", *_functions())
    yield from ("## Results", "Their summaries and predictions are among the [stored formats](formats.md).")
    yield from _results()
    yield from ("## Plug-ins", details("mgt_core.contracts.plugins"))
    yield "Import the names below from `mgt_core.contracts`. Bases such as `Plugin` are shown for what they pass on."
    yield from _contracts()
    yield "## Endpoints of the app"
    yield "`data` is `example`, or a name that another endpoint gave. On a local app it may also be a path."
    rows = [
        (code(f"/{name}"), code(*list(inspect.signature(method).parameters)[1:]), docstring(method))
        for name, method in vars(Api).items()
        if not name.startswith("_") and name != "register"
    ]
    yield markdown.table(("Endpoint", "Takes", "What it does"), rows)
