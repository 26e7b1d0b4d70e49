"""A user's own function as a detector, and the two examples."""

import json
from pathlib import Path

import numpy as np
import pytest

import mgt_core
from mgt_core.cli import main
from mgt_core.contracts import InputError, Refusal, register
from tests import synthetic

EXAMPLES = [Path(__file__).parents[2] / "examples" / name for name in ("my_detector.py", "my_attack.py")]
TEXTS = [synthetic.text(n) for n in range(3)]


def test_the_examples_run_from_the_command_line_into_the_report(data, tmp_path, capsys):
    plugins = [part for file in EXAMPLES for part in ("--plugin", str(file))]
    for arguments in (
        ["evaluate", str(data), "-d", "compression:level=6", "-a", "drop-commas", "--out", str(tmp_path / "run")],
        ["list", "detectors"],
    ):
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, *plugins])
    assert "The share of a text that zlib saves" in capsys.readouterr().out
    clean, attacked = json.loads((tmp_path / "run/summary.json").read_text())["results"]
    assert (clean["metrics"]["auroc"]["value"] > 0.8, attacked["attack"]) == (True, "drop-commas")
    assert "compression:level=6" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    _, changed = mgt_core.detect("so, " * 60, detectors="compression", attacks="drop-commas")
    assert 15 < changed.text.count(",") < 45
    assert all(len(file.read_text().splitlines()) <= 11 for file in EXAMPLES)


def test_a_function_keeps_working_and_its_arguments_are_parameters():
    @register("mine")
    def mine(texts, scale=1.0, word="river"):
        return np.array([scale * text.count(word) for text in texts], np.float32)

    assert mine(["river"]) == [1]
    found = mgt_core.detect("The river boats. " * 20, detectors="mine:scale=[1,2],word=boats")
    assert [each.score for each in found] == [20, 40]
    with pytest.raises(InputError, match="scale='big' is not valid"):
        mgt_core.detect(TEXTS, detectors="mine:scale=big")


def test_a_function_is_never_answered_from_the_cache_and_its_folder_notices_an_edit(data):
    weight = [1]
    register("mine")(lambda texts: [weight[0] * len(text) for text in texts])
    folder = mgt_core.train(data, detector="mine").path
    for weight[0] in (1, -1):
        assert mgt_core.detect(TEXTS[0], detectors="mine")[0].score == weight[0] * len(TEXTS[0])
    register("mine")(lambda texts: [len(text) / 1000 for text in texts])
    [found] = mgt_core.detect(TEXTS[0], detectors=folder)
    assert (found.verdict, found.threshold, "another version of mine" in found.undecided) == (
        "inconclusive",
        None,
        True,
    )


def test_none_nan_and_a_refusal_concern_one_text():
    @register("mine")
    def mine(texts):
        if TEXTS[0] in texts:
            raise Refusal("not this one")
        return [{TEXTS[1]: None, TEXTS[2]: float("nan")}.get(text, 1) for text in texts]

    assert [each.refused for each in mgt_core.detect([*TEXTS, TEXTS[0] * 2], detectors="mine")] == [
        "not this one", "the function gave no score", "the function's score is not finite", None
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: [1], "1 scores for 3 texts"),
        (lambda texts: 0.5, "must take a list of texts"),
        (lambda texts: ["0.5"] * 3, "gave a str"),
        (lambda texts: np.ones((3, 2)), "gave a ndarray"),
        (lambda texts: dict(enumerate(texts)), "gave a dict"),
        (lambda texts: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    register("mine")(function)
    with pytest.raises(InputError, match=message):
        mgt_core.detect(TEXTS, detectors="mine")
