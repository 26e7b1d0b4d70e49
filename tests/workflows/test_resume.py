"""Nothing is lost to a kill, Ctrl-C or a full disk, and nothing is overwritten unasked."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import mgt_core
from mgt_core.contracts import InputError
from tests import interrupting, synthetic


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_study_that_is_ended_again_and_again_gives_the_results_of_an_undisturbed_one(
    mgt, model, tmp_path, monkeypatch
):
    source = synthetic.write_jsonl(tmp_path / "source.jsonl", synthetic.pairs(16, sentences=12))
    study = {
        "build": {"data": str(source), "generator": model, "split": "2:0:1", "out": "built"},
        "attack": {"data": "built", "attacks": "typo", "out": "attacked.jsonl"},
        "train": {"data": "built", "detector": f"log-rank:model={model}", "out": "trained"},
        "score": {"data": str(source), "detectors": f"entropy:model={model}", "out": "scores.jsonl"},
        "evaluate": {"data": "attacked.jsonl", "detectors": ["trained", "stylometric"], "out": "run"},
    }
    (file := tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    calm, troubled = tmp_path / "calm", tmp_path / "troubled"
    calm.mkdir()
    troubled.mkdir()
    monkeypatch.chdir(calm)
    mgt("run", file)
    variables = os.environ | {"MGT_HOME": str(tmp_path / "other"), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", interrupting.__name__, file]
    ended = subprocess.run(command, cwd=troubled, env=variables, capture_output=True, text=True, check=True)

    *failed, last = json.loads((troubled / "attempts.json").read_text())
    expected = {"kill": -signal.SIGKILL, "interrupt": 130, "full disk": 1}
    assert {(each["way"], each["code"]) for each in failed} == set(expected.items()), ended.stderr
    assert (last["code"], "The disk is full" in ended.stderr, "Traceback" in ended.stderr) == (0, True, False)
    assert "before the study was interrupted" in ended.stderr
    assert len({len(each["whole"]) for each in failed}) >= 3
    assert all(each["whole"].items() <= last["whole"].items() for each in failed)
    for name in ("built/data.jsonl", "attacked.jsonl", "scores.jsonl", "run/predictions.csv"):
        assert (troubled / name).read_bytes() == (calm / name).read_bytes(), name
    assert not [*troubled.rglob(".*"), *(tmp_path / "other").glob("checkpoints/*")]


@pytest.mark.parametrize("verb", ["evaluate", "train"])
def test_a_finished_folder_is_replaced_only_by_the_same_request_or_on_demand(verb, data, tmp_path):
    def run(source=data, **options):
        named = {"detector" if verb == "train" else "detectors": "stylometric"}
        return getattr(mgt_core, verb)(source, out=tmp_path / "out", **named, **options)

    run()
    run(no_cache=True, device="cpu")
    before = (tmp_path / "out/summary.json").read_bytes()
    for other in ({"seed": 1}, {"source": synthetic.split_pairs(21)}):
        with pytest.raises(InputError, match="--overwrite"):
            run(**other)
    assert (tmp_path / "out/summary.json").read_bytes() == before
    assert run(seed=1, overwrite=True).summary.seed == 1


def test_a_build_may_grow_in_its_folder_but_not_change(model, tmp_path):
    def build(**options):
        return mgt_core.build(synthetic.pairs(4, sentences=12), generator=model, out=tmp_path / "out", **options)

    build(limit=1)
    assert build(limit=2, temperature=[0.8, 0.7]).summary.pairs == 4
    for other in ({"limit": 1, "temperature": [0.8, 0.7]}, {"limit": 2}):
        with pytest.raises(InputError, match="--overwrite"):
            build(**other)


@pytest.mark.parametrize("words", [("score", "-d", "stylometric"), ("attack", "-a", "typo"), ("data",)])
def test_a_file_with_other_results_stays_and_the_new_ones_are_kept_too(mgt, words, data, tmp_path, home):
    command = (*words, data, "--out", out := tmp_path / "out.jsonl")
    mgt(*command)
    before = out.read_bytes()
    mgt(*command)
    printed = mgt(*command, "--limit", 9, code=2).err
    [kept] = (home / "workspace").iterdir()
    assert (out.read_bytes(), kept.name in "".join(printed.split())) == (before, True)
    mgt(*command, "--limit", 9, "--overwrite")
    assert out.read_bytes() == kept.read_bytes() != before


@pytest.mark.parametrize("kind", ["evaluation", "build", "trained detector", "something new"])
def test_a_folder_of_a_newer_format_is_refused_by_name_and_left_alone(mgt, kind, data, tmp_path):
    (folder := tmp_path / "newer").mkdir()
    (folder / "summary.json").write_text(header := json.dumps({"format": 7, "kind": kind, "status": "success"}))
    for words in (
        ("data", folder),
        ("report", folder),
        ("score", data, "-d", folder),
        ("evaluate", data, "-d", "stylometric", "--out", folder, "--overwrite"),
    ):
        assert f"{folder} has format 7" in mgt(*words, code=2).err
    assert [file.read_text() for file in folder.iterdir()] == [header]
