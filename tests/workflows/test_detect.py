"""Verdicts on single texts, and the detectors that come fitted. All texts but the bundled example's are synthetic."""

import json
import random
import subprocess
import sys

import pytest

import mgt_core
from mgt_core.contracts import InputError, register, registry
from mgt_core.data.dataset import load_example
from mgt_core.report import wording
from mgt_core.store.detectors import SHIPPED, DetectorSummary, shipped_folders
from tests import synthetic
from tests.data import writers

EXAMPLES = [record for record in load_example() if record.split == "test"]
CHINESE = "".join(random.Random(0).choices("我们今天在学校里学习了很多新的东西，老师说这个问题很重要。", k=800))
OLDER = ("ensemble", "lastde-pp")
REFUSED = {
    "We had such a good day at the beach with all our friends 🌊🎉": "too short",
    CHINESE: "in Chinese",
    "The committee will meet again on Tuesday to discuss the budget. " * 30: "same words repeated",
    "\n".join(f"total_{n} = price[{n}] * count({n});" for n in range(40)): "code or tables",
}


def numbered(score, sentences=10):
    return f"{score} {synthetic.text(score, sentences=sentences)}"


@pytest.fixture
def certified():
    """Humans score 0 to 199 and machine texts 100 to 299. Texts of over 100 words are too few to certify."""
    register("first-word")(lambda texts: [float(text.split()[0]) for text in texts])
    rows = [{"text": numbered(n + 100 * label) + " x" * label, "label": label} for n in range(200) for label in (0, 1)]
    rows = [row | {"text": row["text"].replace(" ", f" {row['label']} ", 1), "split": "train"} for row in rows]
    rows += [{"text": numbered(n + 0.5), "label": 0, "split": "test"} for n in range(160, 200)]
    return mgt_core.train(rows, detector="first-word", fpr=0.05, bands=100).path


def test_a_verdict_is_machine_only_beyond_the_certified_threshold(certified):
    texts = [numbered(50.1), numbered(170.1), numbered(250.1), numbered(250.1, 20), numbered(250.1, 3)]
    found = mgt_core.detect(texts, detectors=certified, min_words=0)
    assert [each.verdict for each in found] == ["human", "inconclusive", "machine", "inconclusive", "inconclusive"]
    assert ["leans" in found[1].undecided, *("length" in each.undecided for each in found[3:])] == [True] * 3
    assert [each.standing and each.standing.share_below for each in found[:4]] == [0.25, 0.85, 1, None]
    [measured] = found[2].false_positives
    assert (found[2].threshold, measured.n_flagged, measured.n_human) == (195, 5, 40)
    assert "5 of 40 in its test split, or 12.5%" in wording.facts(found[2])["Human texts wrongly flagged"]
    assert all("not proof" in wording.caveat(each) for each in found)


def test_a_detector_judges_the_kinds_of_text_that_it_was_fitted_on():
    rows = [{"text": CHINESE[5 * n :][:200] + "，" * 30 * (n % 2), "label": n % 2} for n in range(40)]
    folder = mgt_core.train(rows, detector="stylometric").path
    chinese, english = mgt_core.detect([CHINESE[500:], EXAMPLES[0].text], detectors=folder)
    assert (chinese.verdict, "in English" in english.refused, english.score) == ("human", True, None)
    assert mgt_core.detect(EXAMPLES[0].text, detectors=folder, any_text=True)[0].verdict


def test_each_text_that_a_detector_cannot_judge_gets_its_own_reason(data):
    folder = mgt_core.train(data, detector="stylometric").path
    for found, reason in zip(mgt_core.detect(REFUSED, detectors=folder), REFUSED.values(), strict=True):
        assert (reason in found.refused, found.verdict, found.score, found.probability) == (True, None, None, None)


def test_hidden_characters_are_pointed_out():
    text = EXAMPLES[0].text
    clean, hidden = mgt_core.detect([text, text.replace("the", "t\u200bhе", 2)], detectors="stylometric")
    assert (clean.cautions, "2 invisible and 2 look-alike" in hidden.cautions[0]) == ((), True)


def test_tokens_carry_the_ranks_that_gltr_counts(model):
    text = f"{synthetic.text(0, 0)} Größe 🙂 end."
    [found] = mgt_core.detect(text[:-13], detectors=f"gltr:model={model}", explain=True)
    ranks = [rank for _, rank in found.passages[0].ranks[1:]]
    assert sum(rank <= 10 for rank in ranks) / len(ranks) == pytest.approx(found.raw[0])
    for spec in (f"rank:model={model}", f"rank:model={model},max_tokens=9"):
        [odd] = mgt_core.detect(text, detectors=spec, explain=True)
        assert "".join(piece for piece, _ in odd.passages[0].ranks) == text
        assert "run mgt train" in odd.undecided


def test_every_shipped_fit_is_of_its_present_version_and_holds_no_text_or_path():
    assert shipped_folders().keys() == {"default", *OLDER}
    for name in OLDER:
        summary, plugin = DetectorSummary.read(folder := SHIPPED / name), registry.find("detectors", name)
        assert summary.fit.version == plugin.version
        assert summary.fit.parameters | {"sample": 0} == plugin().model_dump(mode="json") | {"sample": 0}
        assert [(b.min_words, b.n_human >= 299) for b in summary.fit.certificate.bands] == [(0, 1), (100, 1), (200, 1)]
        assert (summary.fit.certificate.fpr, summary.fit.scope.kinds, len(summary.results)) == (0.01, ["en"], 4)
        assert '"/' not in (folder / "summary.json").read_text("utf-8")
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*")) < 16_000_000


@pytest.mark.parametrize("name", OLDER)
def test_every_shipped_threshold_holds_for_learners_of_english_too(name):
    summary = DetectorSummary.read(SHIPPED / name)
    certificate, scope = summary.fit.certificate, summary.fit.scope
    assert "learners of English" in certificate.groups
    assert all(band.n_worst_group >= certificate.n_needed for band in certificate.bands)
    assert all(result.metrics["fpr"].value <= 0.02 for result in summary.results)
    assert scope.n_missed <= 0.05 * scope.n_machine > 0


@pytest.mark.weights
def test_a_shipped_calibration_is_used_only_where_it_holds_and_nothing_is_fitted():
    text = EXAMPLES[0].text
    shipped, named, other = mgt_core.detect(text, detectors=["lastde-pp", "shipped:lastde-pp", "lastde-pp:samples=50"])
    assert (shipped.threshold, "English news" in shipped.trained_on) == (named.threshold, True)
    assert (other.verdict, other.probability, other.threshold) == ("inconclusive", None, None)
    with pytest.raises(InputError, match=r"These come fitted: default, ensemble, lastde-pp"):
        mgt_core.detect(text, detectors="shipped:rank")


@pytest.mark.weights
def test_texts_that_fitted_a_shipped_detector_are_not_tested_on(shared):
    with pytest.raises(InputError, match="fitted on every test text"):
        mgt_core.evaluate(shared / "data/fastdetectgpt/xsum_gpt-4.raw_data.json", detectors="shipped:lastde-pp")


@pytest.mark.parametrize("name", ["default", pytest.param("ensemble", marks=pytest.mark.weights)])
def test_a_shipped_detector_gives_one_essay_one_score_in_every_format_and_front_end(name, tmp_path):
    paragraphs = [record.text for record in EXAMPLES if record.label == 0][:2]
    files = writers.essay_files(tmp_path, paragraphs)
    found = mgt_core.detect(files, detectors=name)
    same = found[0].verdict, pytest.approx(found[0].score, abs=0.2)
    assert ([(each.verdict, each.score) for each in found], found[0].score < 0) == ([same] * 4, True)
    assert found[0].false_positives
    command = [sys.executable, "-m", "mgt_core.cli", "detect", files[0], "--json", "-d", name]
    [printed] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    [scored] = mgt_core.score([{"text": found[0].text}], detectors=name)
    assert printed["score"] == scored.score == found[0].score
    rows = [{"text": synthetic.text(0), "label": 0}]
    [tested] = mgt_core.evaluate(rows, detectors=name).predictions
    assert tested.score == mgt_core.detect(rows[0]["text"], detectors=name, any_text=True)[0].score
    refusals = (each.refused for each in mgt_core.detect(REFUSED, detectors=name))
    assert [reason in refused for refused, reason in zip(refusals, REFUSED.values(), strict=True)] == [True] * 4
