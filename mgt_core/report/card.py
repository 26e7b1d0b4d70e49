"""A trained detector's model card, in the form that the Hugging Face Hub shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mgt_core.contracts import registry
from mgt_core.report.cells import Cell, Table
from mgt_core.report.markdown import escaped, markdown_table
from mgt_core.report.tables import held_out_table
from mgt_core.report.wording import describe_fit
from mgt_core.store.detectors import CARD, DetectorSummary, weights_of
from mgt_core.store.files import write_atomically

_OPTIONS = ("split", "limit", "min_words", "normalise_whitespace", "match_lengths", "drop_duplicates", "dtype")
_CAUTION = (
    "A score is one signal, and not proof. These results hold only for texts like those that it was trained on: "
    "measure its false-positive rate on your own human texts before you act on it."
)


def _shown(value: Any) -> str:
    """A card is meant to be published, so a path on this computer gives way to its last part."""
    if isinstance(value, list):
        return ", ".join("=".join(map(_shown, str(each).split("=", 1))) for each in value)
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else str(value)


def _listing(title: str, values: Mapping[str, Any]) -> Table:
    rows = [[Cell(name), Cell(_shown(value))] for name, value in values.items() if value not in (None, [], ())]
    return Table(title, "", ["Name", "Value"], rows)


def write_card(summary: DetectorSummary, folder: Path) -> None:
    if (fit := summary.fit) is None:
        raise ValueError("only a fitted detector has a card")
    method, plain = registry.find("detectors", fit.name), weights_of(folder) == folder
    data = {data.name: f"{data.records:,} records, SHA-256 {data.sha256[:16]}" for data in summary.data} | {
        name: summary.config.get(name) for name in _OPTIONS
    }
    models = {_shown(model.source): model.revision for model in summary.models}
    tables = [
        held_out_table(summary.results),
        _listing("Data", data),
        _listing("Settings", fit.parameters | {"seed": summary.seed}),
        _listing("Training", summary.training),
        _listing("Revisions and versions", models | summary.versions),
    ]
    front = ["---", "tags: [mgt-lab, machine-generated-text-detection]"]
    front += ["library_name: transformers", "pipeline_tag: text-classification"] * plain
    use = (
        "Give this folder to MGT Lab as a detector, as in `mgt detect -d FOLDER essay.txt`, or once it is on the Hub, "
        "as `-d hf:OWNER/NAME`."
        + " It also loads in `transformers`, where the calibration and the threshold do not apply."
        * plain
    )
    parts = [
        "\n".join([*front, "---"]),
        f"# {fit.name}: a detector of machine-generated text",
        escaped(method.description() + f" Method: {method.paper}." * bool(method.paper)),
        f"{escaped(describe_fit(fit))} {_CAUTION}",
        use,
        *(markdown_table(table) for table in tables if table.rows),
        *["## Warnings", "\n".join(f"- {escaped(each)}" for each in summary.warnings)] * bool(summary.warnings),
    ]
    with write_atomically(folder / CARD) as file:
        file.write("\n\n".join(parts) + "\n")
