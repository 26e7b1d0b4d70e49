"""The app's endpoints for gradio_client. docs/api.md has examples."""

import json
from typing import Any

import gradio as gr
from gradio.events import api
from gradio.processing_utils import save_file_to_cache
from gradio.utils import get_upload_folder

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.events import silent
from mgt_core.ui import sources
from mgt_core.ui.host import Host

Json = dict[str, Any]


class Api:
    """A method for each endpoint. Its signature and docstring are shown to callers."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def register(self) -> None:
        """Add the endpoints to the app that is being built."""
        verbs = (self.detect, self.build, self.attack, self.train, self.score, self.evaluate, self.compare)
        for function in (*verbs, self.upload, self.download, self.workspace, self.methods):
            api(function, api_name=function.__name__)

    def _run(self, verb: str, inputs: Json, options: Json | None) -> tuple[Any, Monitor]:
        if not isinstance(options, dict | None):
            raise InputError("options must be a JSON object, whose keys are those of the Python function.")
        monitor = silent()
        return self._host.run(self._host.plan(verb, (options or {}) | inputs), monitor), monitor

    def _reply(self, content: Json, monitor: Monitor) -> Json:
        return dict(json.loads(self._host.shown(json.dumps(content | {"warnings": monitor.warnings}))))

    def _save(self, verb: str, inputs: Json, options: Json | None) -> Json:
        result, monitor = self._run(verb, inputs, options)
        summary = {"summary": result.summary.model_dump(mode="json")} if hasattr(result, "summary") else {}
        return self._reply({"name": sources.name_of(result.path)} | summary, monitor)

    def detect(self, text: str, options: Json | None = None) -> Json:
        """Judge a text. Gives the detections, the detectors that failed, and warnings."""
        answers, monitor = self._run("detect", {"texts": [text]}, options)
        return self._reply({"detections": [one.to_json() for one in answers], "failures": answers.failures}, monitor)

    def build(self, data: str = "example", options: Json | None = None) -> Json:
        """Pair human texts with machine texts. Gives the new data set's name, warnings and its summary."""
        return self._save("build", {"data": data}, options)

    def attack(self, data: str = "example", options: Json | None = None) -> Json:
        """Add attacked copies, by the options' attacks. Gives the new data set's name, and warnings."""
        return self._save("attack", {"data": data}, options)

    def train(self, data: str = "example", options: Json | None = None) -> Json:
        """Calibrate or train the options' detector. Gives the trained detector's name, warnings and its summary."""
        return self._save("train", {"data": data}, options)

    def score(self, data: str = "example", options: Json | None = None) -> Json:
        """Score every record with the options' detectors. Gives the name of the file of scores, and warnings."""
        return self._save("score", {"data": data}, options)

    def evaluate(self, data: str = "example", options: Json | None = None) -> Json:
        """Compare detectors. Gives the run's name, warnings and its summary, which holds the results."""
        return self._save("evaluate", {"data": data}, options)

    def compare(self, runs: list[str], options: Json | None = None) -> Json:
        """Report on several evaluations together. Gives the new run's name, warnings and its summary."""
        return self._save("report", {"runs": runs}, options)

    def upload(self, file: gr.FileData) -> str:
        """Take a data file, and give the name to use for it."""
        given: Any = file
        return self._host.receive(str(given.get("path") if isinstance(given, dict) else given))

    def download(self, name: str) -> gr.FileData:
        """Fetch a file from the workspace, or a folder as a zip archive."""
        if (path := sources.workspace_path(str(name), saved=True)) is None:
            raise InputError("There is no such result in your workspace: give a name that /workspace lists.")
        copy = str(sources.packed(path)) if path.is_dir() else save_file_to_cache(path, get_upload_folder())
        return gr.FileData(path=copy, orig_name=f"{path.name}.zip" if path.is_dir() else path.name)

    def workspace(self) -> Json:
        """The names of the data sets, trained detectors and runs that you can use."""
        detectors = sources.detector_choices(sources.operator_detectors())
        offered = {"data": sources.data_choices(), "detectors": detectors, "runs": sources.run_choices()}
        return {kind: [name for _, name in choices] for kind, choices in offered.items()}

    def methods(self) -> Json:
        """The detectors and attacks on offer, and the limits of a public app."""
        limits = self._host.limits and self._host.limits.model_dump(mode="json")
        return {kind: list(self._host.methods(kind)) for kind in ("detectors", "attacks")} | {"limits": limits}
