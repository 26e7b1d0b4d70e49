import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import synthetic


def heavy_imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mgt_core.cli", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    return imported & {"numpy", "torch", "transformers", "gradio"}


def test_each_verb_takes_what_the_last_one_printed(mgt, model, tmp_path):
    source = synthetic.write_jsonl(tmp_path / "source.jsonl", synthetic.pairs(12, sentences=12))
    built = mgt("build", source, "--generator", model, "--split", "2:0:1", "--out", tmp_path / "built").out.strip()
    attacked = mgt("attack", built, "-a", "typo", "-a", "homoglyph", "--out", tmp_path / "a.jsonl").out.strip()
    trained = mgt("train", attacked, "-d", f"log-rank:model={model}", "--out", tmp_path / "trained").out.strip()
    evaluated = mgt("evaluate", attacked, "-d", trained, "-d", "stylometric", "--out", tmp_path / "run")
    assert "TPR at 1% FPR" in evaluated.out
    assert "Warning" in evaluated.err
    assert len(json.loads((tmp_path / "run/summary.json").read_text())["results"]) == 6

    (tmp_path / "run/report.html").unlink()
    full, brief = (printed.out.splitlines()[:-1] for printed in (mgt("report", tmp_path / "run"), evaluated))
    shared = next(place for place, line in enumerate(brief) if line.startswith("In short."))
    assert full[:shared] + full[shared - len(brief) :] == brief
    assert len(full) > len(brief)
    assert "ROC curves" in (tmp_path / "run/report.html").read_text(encoding="utf-8")

    (essay := tmp_path / "essay.txt").write_text(synthetic.text(99), encoding="utf-16")
    judged, refused = json.loads(mgt("detect", essay, "--text", "Hello.", "-d", trained, "--json").out)
    assert (judged["detector"], judged["verdict"], judged["words"], judged["refused"]) == (trained, "machine", 60, None)
    assert (refused["score"], refused["probability"], refused["verdict"]) == (None, None, None)


def test_json_output(mgt, data):
    assert "fast-detectgpt" in [item["name"] for item in json.loads(mgt("list", "detectors", "--json").out)]
    counts = json.loads(mgt("data", data, "--json").out)
    assert counts.items() >= {"human": 45, "machine": 45, "unlabelled": 0}.items()
    scores = list(map(json.loads, mgt("score", data, "-d", "stylometric", "--limit", 6).out.splitlines()))
    assert [(item["detector"], len(item["raw"]), item["refused"]) for item in scores] == [("stylometric", 12, None)] * 6


def test_a_zero_is_passed_on_and_not_taken_for_a_missing_option(mgt):
    [answer] = json.loads(mgt("detect", "--text", "Two words.", "-d", "stylometric", "--min-words", 0, "--json").out)
    assert answer["refused"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate missing.csv -d stylometric", "no file or folder"),
        ("evaluate -d logrank", "Did you mean 'log-rank'"),
        ("evaluate -d stylometric --limit 0", "limit"),
        ("evaluate -d stylometric --device tpu", "not available"),
        ("score example -d stylometric --out scores.csv", ".jsonl"),
        ("train example -d rank -d lrr", "one detector at a time"),
        ("attack example", "--attack"),
        ("data ~$essays.csv", "no file or folder"),
        ("data example --encoding klingon", "text encoding"),
        ("detect", "no text"),
        ("detect missing.txt", "Cannot read"),
        ("report .", "holds no evaluation"),
        ("list everything", "detectors"),
    ],
)
def test_bad_input_exits_2_with_a_message(mgt, arguments, message):
    printed = mgt(*arguments.split(), code=2)
    assert message in printed.err
    assert not printed.out


def test_names_in_data_cannot_drive_the_terminal(mgt, tmp_path):
    name = "\x1b[2J[bold]x"
    rows = synthetic.split_pairs()
    rows.append(rows[-1] | {"id": "copy", "attack": name, "base_id": rows[-1]["id"]})
    printed = mgt("evaluate", synthetic.write_jsonl(tmp_path / "a.jsonl", rows), "-d", "stylometric")
    assert "\x1b" not in printed.out + printed.err
    assert r"\x1b[2J[bold]x" in printed.out


def test_help_and_a_cached_evaluation_import_nothing_that_they_do_not_need(mgt, data, model):
    arguments = ("evaluate", data, "-d", f"lrr:model={model}")
    mgt(*arguments)
    assert heavy_imports(*arguments) == {"numpy"}
    assert heavy_imports("--help") == set()


def test_evaluate_prints_the_main_tables_and_ends_with_its_findings(mgt, tmp_path):
    rows = [row | {"writer": f"w{n % 4 // 2}", "domain": f"d{n % 8 // 4}"} for n, row in enumerate(synthetic.pairs(60))]
    data, titles = tmp_path / "data.jsonl", ("Leaderboard.", "By writer.", "Attack success.", "By domain.", "Quality.")
    synthetic.write_jsonl(data, rows)
    brief = mgt("evaluate", data, "-d", "stylometric", "-a", "typo", "--by", "writer", "--split", "1:0:1").out
    full = mgt("report", brief.splitlines()[-1]).out
    assert [title in brief for title in titles] == [True, True, True, False, False]
    assert all(title in full for title in titles)
    assert brief.index("Attack success.") < brief.index("In short.")
