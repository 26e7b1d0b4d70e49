"""Files that were written in each stored format, from synthetic texts. Never remake them: they must keep opening."""

import json
import shutil
from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import Span
from mgt_core.detection.verdict import Detection
from mgt_core.store.builds import BuildSummary, Journal
from mgt_core.store.evaluations import Evaluation


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def folder(request, tmp_path, monkeypatch):
    copy = shutil.copytree(request.param, tmp_path / "samples")
    monkeypatch.chdir(copy)
    return copy


# Format 2 left these files as they were.
first_only = pytest.mark.parametrize("folder", [Path(__file__).parent / "format-1"], ids=["format-1"], indirect=True)


def lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def test_stored_records_runs_and_detectors_open_whole(folder, tmp_path):
    stored = Evaluation.read(folder / "evaluation")
    redrawn = mgt_core.compare(stored.path, out=tmp_path / "redrawn")
    assert "Audit of the data" in (redrawn.path / "report.html").read_text(encoding="utf-8")
    assert [result.metrics for result in redrawn.results] == [result.metrics for result in stored.results]
    again = mgt_core.evaluate(folder / "synthetic.jsonl", detectors=stored.path / stored.results[0].detector_folder)
    assert again.summary.data == stored.summary.data
    clean = {row.id: row.probability for row in stored.predictions if row.attack is None}
    assert {row.id: row.probability for row in again.predictions} == pytest.approx(clean)


def test_every_kind_of_trained_folder_gives_its_stored_scores(folder):
    stored = {(row["detector"], row["id"]): row["score"] for row in lines(folder / "scores.jsonl")}
    detectors = sorted({detector for detector, _ in stored})
    assert detectors == sorted(f"trained/{each.name}" for each in (folder / "trained").iterdir())
    scores = mgt_core.score("synthetic.jsonl", detectors=detectors)
    assert {(each.detector, each.id): each.score for each in scores} == pytest.approx(stored, abs=1e-4)


@first_only
def test_attacked_records_keep_every_field(folder, mgt):
    mgt("data", "attacked.jsonl", "--out", "again.jsonl")
    assert lines(folder / "again.jsonl") == lines(folder / "attacked.jsonl")


def test_stored_spans_and_classes_open_whole(mgt, tmp_path):
    folder = Path(__file__).parent / "format-2" / "spans"
    mgt("data", folder / "records.jsonl", "--out", tmp_path / "again.jsonl")
    assert lines(tmp_path / "again.jsonl") == lines(folder / "records.jsonl")

    records = {record.id: record for record in mgt_core.load_data(folder / "records.jsonl")}
    clean, attacked = records["m0"], records["m0+zero-width"]
    for record in (clean, attacked):
        assert record.text[record.spans[1].start : record.spans[1].end].replace("\u200b", "") == "Zebra quartz jumps"
    found = Span(clean.spans[1].start, clean.spans[1].end, "machine", 0.9)
    assert [Span(**span) for span in lines(folder / "scores.jsonl")[0]["spans"]] == [found]

    for run in (Evaluation.read(folder / "evaluation"), mgt_core.compare(folder / "evaluation", out=tmp_path / "copy")):
        rows = {row.id: row for row in run.predictions}
        assert (rows["m0"].spans, rows["m0"].classes, rows["m0"].author_class) == ((found,), {"mixed": 1}, "mixed")
        assert {id: (row.true_spans or (), row.machine_share) for id, row in rows.items()} == {
            id: (record.spans, record.machine_share) for id, record in records.items()
        }


def test_built_records_keep_every_field(folder, mgt):
    mgt("data", "build", "--out", "again.jsonl")
    assert lines(folder / "again.jsonl") == lines(folder / "build/data.jsonl")


def test_a_build_keeps_its_summary_and_replies(folder):
    replies = {row["key"]: row["text"] for row in lines(folder / "build/replies.log")[1:]}
    assert {key: reply.text for key, reply in Journal(folder / "build").replies.items()} == replies
    assert BuildSummary.read(folder / "build").pairs == sum(row["label"] for row in lines(folder / "build/data.jsonl"))


@first_only
def test_a_saved_config_repeats_its_run_and_the_tables_keep_their_columns(folder, mgt, home):
    mgt("run", "config.yaml")
    [written] = home.rglob("tables.json")
    stored, again = (json.loads(file.read_text())["results"] for file in (folder / "tables.json", written))
    for old, new in zip(stored, again, strict=True):
        assert old.keys() <= new.keys()
        assert all(new[key] == old[key] for key in ("detector", "attack", "auroc", "true_human", "true_machine"))


@pytest.mark.parametrize("folder", [Path(__file__).parent / "format-2"], ids=["format-2"], indirect=True)
def test_a_stored_n_gram_detector_gives_its_stored_answers(folder):
    lines = [json.loads(line) for line in Path("marks/answers.jsonl").read_bytes().splitlines()]
    stored = [Detection.from_json(item) for line in lines for item in line.get("answers", ())]
    answers = mgt_core.detect([each.text for each in stored], detectors="marks/ngrams")
    assert {each.verdict for each in stored} == {"human", "mixed", "machine"}
    for old, new in zip(stored, answers, strict=True):
        assert (new.verdict, new.score, new.left_out) == (old.verdict, pytest.approx(old.score, abs=1e-5), old.left_out)
        assert [(s.start, s.end, s.label) for s in new.spans] == [(s.start, s.end, s.label) for s in old.spans]


@pytest.mark.parametrize("task", ["spans", "editing", "attribution"])
def test_a_stored_run_of_each_task_opens_whole_and_its_detector_repeats_it(task, tmp_path):
    folder = Path(__file__).parent / "format-2" / "tasks"
    stored = Evaluation.read(folder / task)
    redrawn = mgt_core.compare(stored.path, out=tmp_path / "redrawn").summary
    assert (redrawn.task, redrawn.marked, redrawn.left_out) == (task, stored.summary.marked, stored.summary.left_out)
    [before] = stored.results
    [after] = mgt_core.evaluate(
        folder / f"{task}.jsonl", task=task, detectors=stored.path / before.detector_folder
    ).results
    assert getattr(after, task) == getattr(redrawn.results[0], task) == getattr(before, task) is not None
