"""What a stranger may run on a public app, and the folder that each visitor works in.

An option or parameter that takes a free string could name a file or an address, so each is refused unless listed.
"""

import hashlib
import os
import secrets
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mgt_core.contracts import Cancelled, InputError, Monitor, specs
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import Parameter, Settings
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.formats.files import TABLE_SUFFIXES
from mgt_core.store.detectors import shipped_name
from mgt_core.store.files import VISITOR_LIMITS, VisitorLimits, home, workspace
from mgt_core.store.runs import read_header
from mgt_core.ui import sources
from mgt_core.ui.sources import SMALL_MODELS, Limits
from mgt_core.workflows.calls import Call, listed, names_method
from mgt_core.workflows.common import RUNS_CODE

_UNPACKED_PER_UPLOAD = 5
_HOST_OPTIONS = {
    *("device", "dtype", "quantization", "batch_size", "trust_remote_code", "no_cache"),
    *("concurrency", "timeout", "retries", "engine", "workers", "overwrite", "watermark"),
}
_HARMLESS_STRINGS = {
    *("text_column", "label_column", "human_label", "human_column", "machine_column", "encoding"),
    *("split", "threshold", "worst_group", "by", "transfer", "template", "detector", "detectors", "attacks"),
    *("column", "machine", "language", "pivot", "members", "leave_out", "unknown", "span_column"),
}
_UNLIMITED_NUMBERS = {"seed", "generation_seed", "limit", "min_words", "bands", "top_k", "train_size"}
_GROWTH, _LARGEST_UNSET = 4, 1024
"""Any other whole number may be this many times its default, or this large if it has none."""
_SPEC_CHARACTERS = 400


class Visitors:
    """Gives each browser session a private folder, and deletes the folders that lie idle."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._root = limits, home() / "visitors"
        self._secret = secrets.token_bytes()
        self._busy, self._lock = Counter[Path](), threading.Lock()

    def visitor_limits(self, session: str | None) -> VisitorLimits:
        """A session's folder and limits. The folder is made on first use, and its name hides the session's id."""
        name = hashlib.blake2b((session or secrets.token_hex()).encode(errors="replace"), key=self._secret)
        folder, limits = self._root / name.hexdigest()[:32], self._limits
        with suppress(FileNotFoundError):
            os.utime(folder)
        unpacked = _UNPACKED_PER_UPLOAD * limits.upload_bytes
        return VisitorLimits(folder, limits.rows, limits.characters, unpacked, limits.models)

    def check_room(self) -> None:
        """Refuse to save more if the present visitor's folder, or the disk, is full."""
        allowed, held = self._limits.workspace_mb * 1e6, 0
        for file in home().rglob("*"):
            with suppress(FileNotFoundError):  # a job may be moving it
                held += file.stat().st_size
        if held > allowed:
            raise InputError(
                f"Your workspace is over its {self._limits.workspace_mb:,g} MB. Download what you need, "
                "and reload the page for an empty one."
            )
        if shutil.disk_usage(next(folder for folder in self._root.parents if folder.is_dir())).free < allowed:
            raise InputError("This server's disk is nearly full: try again later.")

    @contextmanager
    def busy(self, data: Sequence[str]) -> Iterator[None]:
        """The present visitor's folder does not expire during this block, nor soon after it.

        Data that Build or Attack made from an upload has more rows than the upload may.
        """
        visitor_limits = VISITOR_LIMITS.get()
        if visitor_limits and data and all(Path(name).is_relative_to(workspace()) for name in data):
            visitor_limits = replace(visitor_limits, rows=visitor_limits.rows * (self._limits.methods + 1))
        token = VISITOR_LIMITS.set(visitor_limits)
        with self._lock:
            self._busy += {home(): 1}
        try:
            yield
        finally:
            VISITOR_LIMITS.reset(token)
            with self._lock, suppress(FileNotFoundError):
                self._busy -= {home(): 1}
                os.utime(home())

    def sweep_forever(self) -> None:
        """Delete the folders that have expired, again and again. It is run on a thread of its own."""
        while True:
            for folder in self._root.glob("*"):
                with self._lock, suppress(FileNotFoundError):  # another app may share the folder
                    idle = time.time() - folder.stat().st_mtime
                    if folder not in self._busy and idle > 60 * self._limits.expiry_minutes:
                        shutil.rmtree(folder)
            time.sleep(min(60, 30 * self._limits.expiry_minutes))


@contextmanager
def time_limit(minutes: float, monitor: Monitor) -> Iterator[None]:
    """Stop the job in this block if it runs for longer, with an error that says so."""
    deadline, timer = time.monotonic() + 60 * minutes, threading.Timer(60 * minutes, monitor.cancel)
    timer.daemon = True
    timer.start()
    try:
        yield
    except Cancelled:
        if time.monotonic() < deadline:  # the visitor stopped it
            raise
        raise InputError(
            f"This server stops a job after {minutes:g} minutes. What was finished is kept: run it again to go on, "
            "or set a limit on the texts."
        ) from None
    finally:
        timer.cancel()


def may_set(settings: type[Settings], parameter: Parameter) -> bool:
    """Whether a visitor may change this option or parameter from its default."""
    if parameter.name in RUNS_CODE or (parameter.name in _HOST_OPTIONS and not issubclass(settings, Plugin)):
        return False
    known = parameter.name in _HARMLESS_STRINGS and settings.__module__.startswith("mgt_core.")
    return bool(known or parameter.role or parameter.choices or parameter.type in (bool, int, float))


def offers(plugin: type[Plugin], limits: Limits, quick: bool) -> bool:
    """Whether a visitor's form lists this detector or attack. With `quick`, it lists no slow one."""
    if plugin.key_variable or (quick and plugin.slow) or any(field.required for field in plugin.parameters()):
        return False
    # An operator's own models may serve a method whose default model is not among them.
    return limits.models != SMALL_MODELS or set(plugin().models().values()) <= set(SMALL_MODELS)


def check_keywords(keywords: dict[str, Any], limits: Limits) -> None:
    """Refuse values that are too many or too long, before they are parsed, which could take long."""
    for name, value in keywords.items():
        most = limits.characters if name in ("text", "texts", "template") else _SPEC_CHARACTERS
        if len(listed(value)) > max(limits.methods, sources.MOST_FILES):
            raise InputError(f"This server takes up to {limits.methods} values for {name}: give fewer.")
        for item in listed(value):
            if isinstance(item, list | dict) or len(str(item)) > most:
                raise InputError(f"This server takes plain values of up to {most:,} characters for {name}.")


def admit(call: Call, limits: Limits) -> Call:
    """The call as it may run, with the visitor's names turned into paths. Forms and the API both pass here."""
    _check_settings(call.config, call.verb, limits)
    ways = getattr(call.config, "combinations", 1)
    methods = list(islice(_with_members(call.methods()), limits.methods + 1))
    if max(ways, len(methods), len(call.detectors)) > limits.methods:
        raise InputError(f"This server runs up to {limits.methods} methods or settings at once: choose fewer.")
    for method in methods:
        if method.key_variable or method.destinations():
            raise InputError(f"{method.name} uses an outside service, which this server does not: choose another.")
        if call.verb == "detect" and method.slow:
            raise InputError(f"{method.name} is too slow for this server's Demo: use it in Attack or Evaluate.")
        _check_settings(method, method.name, limits)
        _check_models(method.models().values(), limits)
    _check_models([*getattr(call.config, "generator", ()), *getattr(call.config, "damage_models", ())], limits)

    inputs = dict(call.inputs)
    for key in inputs.keys() & {"data", "train", "runs"}:
        paths = [name if name == EXAMPLE and key != "runs" else _visitor_path(name) for name in listed(inputs[key])]
        inputs[key] = paths if isinstance(inputs[key], list) else paths[0]
    if "files" in inputs:
        sources.check_bounded(inputs["files"])
        inputs["files"] = [name if sources.is_upload(name) else _visitor_path(name) for name in inputs["files"]]
    changes: dict[str, Any] = {"no_cache": True} if call.verb in ("detect", "try") else {}
    if detectors := tuple(map(_detector, call.detectors)):
        changes |= {"detector": detectors[0]} if call.verb in ("train", "estimate") else {"detectors": detectors}
    return replace(call, inputs=inputs, config=call.config.model_copy(update=changes))


def is_slow(call: Call) -> bool:
    """Whether an admitted call can take minutes: for its many documents, or a method, also inside a trained folder."""
    files = [Path(name) for name in call.inputs.get("files", ())]
    if any(file.is_dir() or file.suffix.lower() in (".zip", *TABLE_SUFFIXES) for file in files):
        return True
    fits = (read_header(Path(spec)).get("fit") for spec in call.detectors if not names_method(spec))
    trained = [name for fit in fits if fit for name in (fit["name"], *fit["parameters"].get("members", ()))]
    inside = (method for spec in trained for method in specs.parse_detectors(spec))
    return any(method.slow for method in (*_with_members(call.methods()), *inside))


def _with_members(methods: Iterable[Plugin]) -> Iterator[Plugin]:
    for method in methods:
        yield method
        for spec in getattr(method, "members", ()):
            yield from _with_members(specs.parse_detectors(spec))


def _check_settings(settings: Settings, owner: str, limits: Limits) -> None:
    for parameter in settings.parameters():
        if (value := getattr(settings, parameter.name)) == parameter.default:
            continue
        if not may_set(type(settings), parameter):
            raise InputError(f"This server does not let visitors set {parameter.name} for {owner}: leave it out.")
        if parameter.role:
            _check_models(listed(value), limits)
        if parameter.type is int and parameter.name not in _UNLIMITED_NUMBERS:
            most = _GROWTH * max(listed(parameter.default), default=0) or _LARGEST_UNSET
            if any(number > most for number in listed(value)):
                raise InputError(f"On this server {parameter.name} for {owner} may be up to {most:,}: lower it.")


def _check_models(names: Iterable[str], limits: Limits) -> None:
    for name in names:
        if name not in limits.models:
            raise InputError(f"This server does not run {name}. Its models are: {', '.join(limits.models)}.")


def _detector(spec: str) -> str:
    offered = names_method(spec) or shipped_name(spec) or spec in sources.operator_detectors()
    return spec if offered else _visitor_path(spec, saved=True)


def _visitor_path(name: str, saved: bool = False) -> str:
    """The path for a name in the visitor's folder. Every other name gets the same error, whether or not it exists."""
    if (path := sources.workspace_path(name, saved)) is None:
        shown = Path(name).name if Path(name).is_absolute() else name
        raise InputError(f"{shown} is not in your workspace, or has expired: pick from the list, or upload it again.")
    return str(path)
