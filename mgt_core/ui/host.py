"""What the tabs and the API share: whether the app is public, and how a call gets checked and run."""

import logging
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import Parameter, Settings
from mgt_core.data.dataset import EXAMPLE
from mgt_core.detection.score import cause_and_fix, details
from mgt_core.models.costs import MODEL_COPY
from mgt_core.models.runtime import import_libraries
from mgt_core.report.advice import advice
from mgt_core.report.page import fragment
from mgt_core.store.detectors import DEFAULT, SHIPPED
from mgt_core.store.files import home
from mgt_core.store.runs import read_header
from mgt_core.ui import public, sources
from mgt_core.ui.queues import Queue, RateLimit
from mgt_core.ui.sources import Limits
from mgt_core.ui.zero_gpu import BorrowedGpu, is_zero_gpu
from mgt_core.workflows.calls import Call, listed, names_method
from mgt_core.workflows.data import Preview, preview_data, tasks_of

T = TypeVar("T")
_QUICK, _LONG, _READING = "quick", "long", "reading"
"""Three queues run side by side. Long jobs share one, as two at once would spoil each other's timings."""
_QUEUES = {"detect": _QUICK, "try": _QUICK, "data": _READING, "audit": _READING, "report": _READING}


class Host:
    """Checks, queues and runs calls. Without `limits` the app is local, and does whatever its user asks."""

    def __init__(self, limits: Limits | None = None, plugins: Sequence[Path] = ()) -> None:
        self.limits, self.visitors = limits, public.Visitors(limits) if limits else None
        self.public = limits is not None
        self.plugins = [] if limits else [str(file) for file in plugins]
        self._queues = {name: Queue(limits) for name in (_QUICK, _LONG, _READING)}
        self._rate = RateLimit(limits.jobs_a_minute) if limits else None
        self._gpu = BorrowedGpu(limits.gpu_seconds, self.explain) if limits and is_zero_gpu() else None

    def settable(self, settings: type[Settings]) -> dict[str, Parameter]:
        """By name, the options or parameters for which a form should have a control."""
        fields = (field for field in settings.parameters() if field.name != "plugins")
        return {field.name: field for field in fields if not self.public or public.may_set(settings, field)}

    def methods(self, kind: registry.Kind, quick: bool = False) -> dict[str, type[Plugin]]:
        """The plug-ins that this app can run. With `quick`, a public app leaves out the slow ones."""
        plugins, limits = registry.available(kind), self.limits
        return {name: plugin for name, plugin in plugins.items() if not limits or public.offers(plugin, limits, quick)}

    def allows(self, verb: str, options: Mapping[str, Any]) -> bool:
        """Whether this app would run the verb with these options, such as those of a preset."""
        try:
            return not self.public or bool(self.plan(verb, {"data": EXAMPLE, **options}))
        except InputError:
            return False

    def plan(self, verb: str, keywords: Mapping[str, Any]) -> Call:
        """The call as the user would write it. It has passed every check that needs neither a file nor a model."""
        if "plugins" in keywords:
            raise InputError("The app loads no plug-in for a caller: start it with --plugin.")
        if self.limits:
            public.check_keywords(dict(keywords), self.limits)
        call = Call.create(verb, {**keywords, "plugins": self.plugins})
        self.admit(call).methods()
        return call

    def admit(self, call: Call) -> Call:
        """The call as it will run. A public app checks it, and turns the visitor's names into paths."""
        return public.admit(call, self.limits) if self.limits else call

    def preview(self, keywords: Mapping[str, Any]) -> Preview:
        """The first rows of a data set."""
        return self._look(preview_data, keywords)

    def tasks(self, keywords: Mapping[str, Any]) -> Sequence[str]:
        """The tasks that a data set allows."""
        return self._look(tasks_of, keywords)

    def _look(self, at_data: Callable[..., T], keywords: Mapping[str, Any]) -> T:
        """Visitors take turns, as a spreadsheet is read whole."""
        admitted = self.admit(self.plan("audit", keywords)).keywords
        with self._queues[_READING].turn(silent(), lambda ahead: None) if self.public else nullcontext():
            return at_data(**{name: value for name, value in admitted.items() if name in keywords})

    def receive(self, *uploads: str) -> str:
        """Keep uploaded files, and give the name to use for them."""
        if self.visitors:
            self.visitors.check_room()
        return sources.receive(uploads)

    def run(self, call: Call, monitor: Monitor, waiting: Callable[[int], None] = lambda ahead: None) -> Any:
        """Wait for its turn, and run it on this thread."""
        call, queue = self.admit(call), _QUEUES.get(call.verb, _LONG)
        if self.public and queue == _QUICK and public.is_slow(call):
            queue = _LONG  # or it would hold up everyone's Demo
        if self._rate:
            self._rate.count()
        with ExitStack() as stack:
            if self.visitors:
                stack.enter_context(self.visitors.busy(listed(call.inputs.get("data"))))
            stack.enter_context(self._queues[queue].turn(monitor, waiting))
            if self.visitors and queue != _QUICK:
                self.visitors.check_room()
            if needs_torch := _needs_torch(call):
                import_libraries()
            if self.limits:
                stack.enter_context(public.time_limit(self.limits.job_minutes, monitor))
            stack.callback(MODEL_COPY.reset, MODEL_COPY.set(queue))
            return self._gpu.run(call, monitor) if self._gpu and needs_torch else call.run(monitor)

    def explain(self, error: Exception) -> str:
        """What to tell the user. An unexpected error may quote a text, so a public app logs only its place."""
        if (known := cause_and_fix(error)) is not None:
            return self.shown(known)
        logger = logging.getLogger("mgt_core")
        if self.public:
            logger.error("%s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            return f"An unexpected {type(error).__name__} ended it. The server's log shows its operator where."
        logger.error("A job failed.", exc_info=error)
        return f"An unexpected {details(error)}. The app's terminal has the traceback."

    def message(self, sentence: str = "", problems: Iterable[object] = ()) -> str:
        """HTML for a job's outcome, with its warnings or errors below."""
        return fragment("outcome", self.shown(sentence), [self.shown(str(problem)) for problem in problems])

    def shown(self, text: str) -> str:
        """A message for the user. A public app takes the path of the visitor's folder out of it."""
        return advice(text.replace(f"{home()}{os.sep}", "") if self.public else text)


def _needs_torch(call: Call) -> bool:
    """Whether a call may load a model. Importing torch takes seconds, and two jobs must not do so at once."""
    default = read_header(SHIPPED / DEFAULT)["fit"]
    are_known = (names_method(spec) or (spec == DEFAULT and not default["models"]) for spec in call.detectors)
    plain = all(are_known) and not any(method.models() for method in call.methods())
    unnamed = call.verb == "build" or (call.verb == "evaluate" and not call.detectors)
    return _QUEUES.get(call.verb) != _READING and (unnamed or not plain or bool(getattr(call.config, "damage", ())))
