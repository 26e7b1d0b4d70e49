import csv
import itertools
import os
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgt_core.contracts import Cancelled, InputError
from mgt_core.store.builds import DATA, BuildSummary
from mgt_core.store.evaluations import EvaluationSummary
from mgt_core.store.files import write_atomically
from mgt_core.store.predictions import (
    Decision,
    Outcomes,
    Predictions,
    Subject,
    Subjects,
    read_predictions,
    write_predictions,
)
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import read_header
from tests.interrupting import FAILED, FINISHED, WAYS, interrupted


def run(path, monitor, content, failure=None):
    with RunFolder(path, BuildSummary(), monitor) as folder:
        (folder.draft / DATA).write_text(content)
        if failure:
            raise failure


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("failure", "status"),
    [(Cancelled(), "cancelled"), (KeyboardInterrupt(), "cancelled"), (OSError("hf_secret"), "error")],
)
def test_a_run_records_how_it_ended_but_no_foreign_message(tmp_path, monitor, failure, status):
    with pytest.raises(type(failure)):
        run(tmp_path, monitor, "half", failure)
    assert BuildSummary.read(tmp_path).status == status
    assert b"hf_secret" not in b"".join(contents(tmp_path).values())


def test_a_finished_run_is_replaced_only_by_one_that_finishes(tmp_path, monitor):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, monitor, "first")
    before = contents(tmp_path)
    with pytest.raises(Cancelled):
        run(tmp_path, monitor, "second", Cancelled())
    assert contents(tmp_path) == before
    run(tmp_path, monitor, "third")
    assert (contents(tmp_path)[DATA], contents(tmp_path)["notes.txt"]) == (b"third", b"mine")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("way", WAYS)
def test_at_no_step_does_a_half_written_result_look_whole(tmp_path, monitor, way):
    out, names = tmp_path / "out", ("predictions.csv", "report.html")

    def write(content):
        with RunFolder(out, EvaluationSummary(columns=[content]), monitor, config=content) as folder:
            for name in names:
                (folder.draft / name).write_text(content)
        with write_atomically(out / "single") as file:
            file.write(content)

    for step in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        write("old")
        code = interrupted(lambda: write("new"), way, step)
        assert code != FAILED
        if (header := read_header(out))["status"] == "success":
            assert {(out / name).read_text() for name in (*names, "config.yaml")} == set(header["columns"])
        assert (out / "single").read_text() in ("old", "new")
        write("new")
        assert contents(out).keys() == {*names, "config.yaml", "summary.json", "single"}
        if code == FINISHED:
            break
    assert step > 10


def test_two_runs_cannot_write_one_folder_at_once(tmp_path, monitor):
    with RunFolder(tmp_path, BuildSummary(), monitor) as first:
        (first.draft / DATA).write_text("first")
        with pytest.raises(InputError, match="Another run is writing"):
            run(tmp_path, monitor, "second")
    assert (tmp_path / DATA).read_text() == "first"


@pytest.mark.parametrize("name", [DATA, "summary.json"])
def test_a_users_own_file_is_never_replaced(tmp_path, monitor, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="choose another folder"):
        run(tmp_path, monitor, "ours")
    assert contents(tmp_path) == {name: b"mine"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1) | st.text("=+-@'\t\r 1A", min_size=1), st.floats(allow_nan=False, allow_infinity=False))
def test_predictions_read_back_exactly_and_hold_no_formula(tmp_path, name, score):
    subjects = Subjects([Subject(id=name, label=1, words=1, model=name, meta={name: name})])
    answer = (score, None, 1, None, (score, 1.0), 1.0, -0.5, name)
    written = [
        Outcomes.of(subjects, [Decision(*answer)], dataset=name, seed=0, detector=name, attack=None, defended=False)
    ]
    write_predictions(tmp_path, written)
    assert Predictions(read_predictions(tmp_path)) == Predictions(written)
    assert (Predictions(written)[-1].score, len(Predictions(written * 3)[1:])) == (score, 2)
    with (tmp_path / "predictions.csv").open(encoding="utf-8", newline="") as file:
        [cells] = csv.DictReader(file)
    assert not cells["id"].lstrip().startswith(("=", "+", "-", "@"))
    assert float(cells["score"]) == score
