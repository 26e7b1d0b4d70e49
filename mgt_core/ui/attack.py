"""The Attack tab."""

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import Fields, PluginPicker
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.workflows.attack import attack
from mgt_core.workflows.config import DEFAULT_ATTACK, AttackConfig

_PREVIEW_PER_ATTACK = 2


class AttackTab:
    def __init__(self) -> None:
        gr.Markdown("Add disguised copies of the machine texts. Human texts and originals stay as they are.")
        self.data = DataPicker("Data", "attack-data")
        self._attacks = PluginPicker(registry.available("attacks"), "Attacks", [DEFAULT_ATTACK], "attack-attacks")
        self._options = Fields(AttackConfig, ("seed", "all_splits"), "attack")
        panel = JobPanel("attack", "Attack")
        with gr.Column(visible=False) as results:
            self._outcome = gr.HTML(elem_id="attack-outcome")
            self._preview = gr.HTML(elem_id="attack-preview")
            self._download = gr.DownloadButton("Download the data set", elem_id="attack-download")
        self.output = gr.State()
        inputs = [*self.data.inputs, *self._attacks.inputs, *self._options.inputs]
        panel.connect(self._run, inputs, results, [self._outcome, self._preview, self._download, self.output])

    def _run(self, values: Values, monitor: Monitor) -> Values:
        if not (attacks := self._attacks.specs(values)):
            raise InputError("No attack is chosen: choose at least one.")
        result = attack(**self.data.read(values), attacks=attacks, monitor=monitor, **self._options.read(values))
        originals = {record.id: record.text for record in result.dataset}
        previews = []
        for name in dict.fromkeys(record.attack for record in result.attacked):
            copies = [record for record in result.attacked if record.attack == name][:_PREVIEW_PER_ATTACK]
            rows = [mark_changes(originals[str(copy.base_id)], copy.text) for copy in copies]
            previews.append(fragment("pairs", "Clean", name, rows))
        sentence = f"Saved {len(result.attacked):,} attacked texts in {result.path.name}."
        return download(self._download, result.path) | {
            self._outcome: fragment("outcome", f"{sentence} It is now chosen in Train and Evaluate.", monitor.warnings),
            self._preview: "".join(previews),
            self.output: str(result.path),
        }
