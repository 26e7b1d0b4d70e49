"""Files that were written in each stored format, from synthetic texts. Never remake them: they must keep opening."""

from pathlib import Path

import pytest

import mgt_core
from mgt_core.store.evaluations import Evaluation


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_stored_records_runs_and_detectors_open_whole(folder, tmp_path):
    stored = Evaluation.read(folder / "evaluation")
    redrawn = mgt_core.compare(stored.path, out=tmp_path / "redrawn")
    assert "Audit of the data" in (redrawn.path / "report.html").read_text(encoding="utf-8")
    assert [result.metrics for result in redrawn.results] == [result.metrics for result in stored.results]
    again = mgt_core.evaluate(folder / "synthetic.jsonl", detectors=stored.path / stored.results[0].detector_folder)
    assert again.summary.data == stored.summary.data
    clean = {row.id: row.probability for row in stored.predictions if row.attack is None}
    assert {row.id: row.probability for row in again.predictions} == pytest.approx(clean)
