"""One detector's failure leaves the others' results, and an error names its cause and its fix."""

import errno
import os
import subprocess
import sys

import pytest

import mgt_core
from mgt_core.contracts import Detector, InputError, Score, register
from mgt_core.detection.score import cause_and_fix
from tests import synthetic
from tests.servers import free_port, serving

FAULTS = [
    (MemoryError(), "Memory ran out"),
    (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "smaller batch"),
    (InputError("Its own words."), "Its own words."),
    (ValueError("a private text"), "unexpected ValueError"),
]


def failing(error, after=0):
    """The spec of a detector that raises this error once it has scored that many texts."""
    seen = []

    @register("failing")
    class Failing(Detector):
        def score(self, texts, engine):
            seen.extend(texts)
            if len(seen) > after:
                raise error
            return [Score(float(len(text)), float(len(text))) for text in texts]

    return "failing"


@pytest.mark.parametrize(("error", "words"), FAULTS)
def test_the_other_detectors_answer_as_they_would_alone(data, error, words):
    found = mgt_core.detect(synthetic.text(0), detectors=[failing(error), "stylometric"])
    assert [each.score for each in found] == [mgt_core.detect(synthetic.text(0), detectors="stylometric")[0].score]
    assert words in found.failures["failing"]
    with pytest.raises(type(error)):
        mgt_core.detect(synthetic.text(0), detectors="failing")


def test_a_failure_in_explaining_or_in_scoring_a_data_set_costs_only_its_detector(data):
    text = synthetic.text(0, sentences=60)
    found = mgt_core.detect(text, detectors=[failing(ValueError(), after=1), "stylometric"], explain=True)
    assert ([each.detector for each in found], list(found.failures)) == (["stylometric"], ["failing"])
    scores = mgt_core.score(data, detectors=["failing", "stylometric"])
    assert (scores, list(scores.failures)) == (mgt_core.score(data, detectors="stylometric"), ["failing"])


@pytest.mark.parametrize("after", [0, 45, 95])
def test_a_detector_that_fails_at_any_stage_leaves_no_half_result(data, after):
    spec = failing(ValueError("a private text"), after)
    run = mgt_core.evaluate(data, detectors=[spec, "stylometric"], attacks="typo")
    alone = mgt_core.evaluate(data, detectors="stylometric", attacks="typo")
    assert [each.metrics for each in run.results] == [each.metrics for each in alone.results]
    assert list(run.summary.failures) == list(mgt_core.compare(run.path).summary.failures) == ["failing"]
    assert "failing gave no answer" in (run.path / "report.html").read_text(encoding="utf-8")
    assert not [file for file in run.path.rglob("*") if file.is_file() and b"a private text" in file.read_bytes()]


def test_a_model_that_cannot_be_had_costs_only_its_detector(data, tmp_path):
    missing = f"log-rank:model={tmp_path / 'absent'}"
    run = mgt_core.evaluate(data, detectors=[missing, "stylometric"])
    assert ([each.detector for each in run.results], list(run.summary.failures)) == (["stylometric"], [missing])


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), RuntimeError("I/O error: No space left (os error 28)")]
)
def test_a_full_disk_ends_the_run_and_says_what_to_do(data, error):
    with pytest.raises(type(error)) as raised:
        mgt_core.evaluate(data, detectors=[failing(error), "stylometric"])
    assert "mgt cache --clear" in cause_and_fix(raised.value)


def test_each_refusal_by_the_hub_has_its_own_advice(tmp_path):
    codes = {"unknown": (404, "RepoNotFound"), "gated": (403, "GatedRepo"), "old": (404, "RevisionNotFound")}

    def answer(request):
        status, code = next(reply for name, reply in codes.items() if f"someone/{name}" in request.path)
        return status, {}, {"X-Error-Code": code}

    def errors(address, *names):
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        words = [sys.executable, "-m", "mgt_core.cli", "detect", "--text", synthetic.text(0), "-d", "stylometric"]
        words += [f"--detector=lrr:model=someone/{name}" for name in names]
        ended = subprocess.run(words, env=kept | settings, capture_output=True, text=True, check=False)
        assert (ended.returncode, "stylometric" in ended.stdout) == (2, True), ended.stderr
        return " ".join(ended.stderr.split())

    with serving(answer) as address:
        printed = errors(address, *codes)
    assert all(words in printed for words in ("spelling", "gated", "revision")), printed
    assert "check the network" in errors(f"http://127.0.0.1:{free_port()}", "any")
