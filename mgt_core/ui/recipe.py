"""A tab's run as a command and as YAML, and the loading of such YAML into the tab."""

import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gradio as gr
import yaml

from mgt_core.contracts import InputError
from mgt_core.contracts.specs import has_alias
from mgt_core.report.page import fragment
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import QUIET
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.study_file import calls_in, check_destinations

_MOST_CHARACTERS = 2_000_000
_NAME = "The YAML"


class Recipe:
    def __init__(self, host: Host, verb: str, name: str) -> None:
        self._host, self._verb = host, verb
        with gr.Accordion("Command and YAML", open=False, elem_id=f"{name}-recipe") as box:
            shared: dict[str, Any] = {"buttons": ["copy"], "elem_classes": "mgt-code", "autoscroll": False}
            self._command = gr.Textbox(
                label="Command", max_lines=5, interactive=False, elem_id=f"{name}-command", **shared
            )
            self._yaml = gr.Textbox(
                label="YAML",
                info="Save it for mgt run, or paste another here and load it.",
                lines=4,
                max_lines=16,
                interactive=True,
                elem_id=f"{name}-yaml",
                **shared,
            )
            with gr.Row():
                self._load = gr.Button("Load this YAML", size="sm", elem_id=f"{name}-load")
                self._upload = gr.UploadButton(
                    "Load a YAML file", file_types=[".yaml", ".yml"], size="sm", elem_id=f"{name}-yaml-upload"
                )
            self._note = gr.HTML(padding=False, elem_id=f"{name}-loaded")
        self._loaded = gr.State("")
        self.outputs = [self._command, self._yaml]
        self.asks = [box.expand, self._loaded.change]
        """When the form should be described anew. YAML that fails to load stays in its box, to be mended."""

    def describe(self, call: Call | None) -> Values:
        return {self._command: call.command() if call else "", self._yaml: call.to_yaml() if call else ""}

    def connect(self, fill: Callable[[Mapping[str, Any]], Values], controls: list[Any]) -> None:
        def load(text: str) -> Values:
            try:
                call, others = self._read(text or "")
            except InputError as error:
                return {self._note: fragment("outcome", "", [self._host.shown(str(error))])}
            left = f" It describes {others} more run{'s' * (others > 1)}, which mgt run would also do." * bool(others)
            note = fragment("outcome", f"Loaded into the form above.{left}", [])
            return fill(call.keywords) | {self._note: note, self._loaded: uuid.uuid4().hex}

        def read(path: str) -> str:
            with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_MOST_CHARACTERS + 1)

        uploaded = self._upload.upload(read, self._upload, self._yaml, **QUIET)
        for on in (self._load.click, uploaded.success):
            on(load, self._yaml, [self._note, self._loaded, *controls], **QUIET)

    def _read(self, text: str) -> tuple[Call, int]:
        most = self._host.limits.characters if self._host.limits else _MOST_CHARACTERS
        if len(text) > most:
            raise InputError(f"{_NAME} is over the limit of {most:,} characters: shorten it, or use mgt run.")
        try:
            if self._host.public and has_alias(text):
                raise InputError(f"{_NAME} has an alias, which this server does not read: write its value out.")
        except yaml.YAMLError:
            pass  # the reading below says what is wrong with it
        calls = list(calls_in(text, _NAME))
        if not (own := [call for call in calls if call.verb == self._verb]):
            found = calls[0].verb if calls else "no"
            raise InputError(f"{_NAME} describes a {found} run, and this tab needs a section {self._verb}.")
        call = self._host.plan(self._verb, own[0].keywords)
        check_destinations(call, _NAME)
        if "files" in call.inputs or len(listed(call.inputs.get("texts"))) > 1:
            raise InputError(f"{_NAME} names files or several texts, which this tab cannot fill in: use mgt run.")
        if self._verb != "evaluate" and len(listed(call.inputs.get("data"))) > 1:
            raise InputError(f"{_NAME} names several data sets, and this tab takes one: use mgt run.")
        return call, len(calls) - 1
