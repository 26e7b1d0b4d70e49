"""A call's command and its YAML stand for that same call."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.cli import main
from mgt_core.contracts.events import silent
from mgt_core.store.runs import read_header
from mgt_core.workflows.calls import Call
from mgt_core.workflows.study import run_study
from mgt_core.workflows.study_file import calls_in
from tests import synthetic


def typed(call):
    with pytest.raises(SystemExit) as ending:
        main(shlex.split(call.command())[1:])
    assert not ending.value.code


@given(st.text(min_size=1), st.integers(0, 2**31))
def test_any_text_stays_one_word_of_the_command_and_one_value_of_the_yaml(text, seed):
    call = Call.create("detect", {"texts": [text], "seed": seed, "attacks": "typo:rate=[0.1,0.2]"})
    assert shlex.split(call.command())[:4] == ["mgt", "detect", "--text", text]
    assert list(calls_in(call.to_yaml(), "a file")) == [call]


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("train", {"detector": "stylometric", "fpr": 0.5, "normalise_whitespace": True}),
        ("evaluate", {"detectors": ["stylometric"], "attacks": ["typo+homoglyph"], "defend": True, "seed": 5}),
        ("build", {"temperature": [0.5, 1.5], "limit": 1, "template": "- it's\n{text}", "mode": ["template"]}),
    ],
)
def test_the_command_runs_with_the_same_settings(verb, options, data, rewriter, tmp_path):
    own = {"generator": [rewriter]} if verb == "build" else {}
    call = Call.create(verb, {"data": str(data), "out": str(tmp_path / "an out"), **options, **own})
    typed(call)
    assert call.options.items() <= read_header(tmp_path / "an out")["config"].items()


def test_a_file_can_score_and_detect(data, tmp_path):
    text, file = synthetic.text(0), tmp_path / "study.yaml"
    file.write_text(Call.create("detect", {"texts": [text], "detectors": "stylometric"}).to_yaml())
    [found] = run_study(file, None, silent())
    assert found == mgt_core.detect(text, detectors="stylometric")
    file.write_text(Call.create("score", {"data": str(data), "detectors": "stylometric"}).to_yaml())
    [scores] = run_study(file, None, silent())
    assert len(scores.path.read_text().splitlines()) == len(mgt_core.score(data, detectors="stylometric").frame()) == 90
