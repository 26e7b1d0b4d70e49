"""Certified thresholds, on synthetic texts with a column of made-up scores."""

import re

import pytest

import mgt_core
from mgt_core.contracts import InputError, register
from mgt_core.detection import certify, fit
from mgt_core.report.findings import findings
from mgt_core.report.wording import describe_fit
from tests import synthetic

SPEC = "scores"


def humans(count, first=0, words=60, shift=0, **more):
    """Text n scores n."""
    numbers = range(first, first + count)
    return [{"id": f"h{n}", "text": f"n{n} " * words, "label": 0, "score": n + shift, **more} for n in numbers]


@pytest.fixture
def numbered():
    register("numbered")(lambda texts: [int(text.split()[0][1:]) for text in texts])
    return "numbered"


def test_human_texts_alone_give_the_order_statistic_and_a_verdict_without_a_probability(numbered):
    trained = mgt_core.train(humans(1000), detector=numbered, fpr=0.01)
    assert (trained.fit.threshold, trained.fit.certificate.n_human, trained.fit.calibration) == (995, 1000, None)
    at, above = mgt_core.detect(["n995 " * 70, "n996 " * 70], detectors=trained.path)
    assert (at.verdict, above.verdict, above.probability) == ("inconclusive", "machine", None)
    assert "certified on 1,000 human texts" in above.certificate
    assert "at most 1%, with 95% confidence" in (trained.path / "README.md").read_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (humans(298), "needs 299 unrelated human texts, and there are 298"),
        ([row | {"group": f"author {n // 2}"} for n, row in enumerate(humans(400))], "there are 200"),
        ([*humans(298), *humans(50, 300, score="")], "there are 298 with a score"),
        (synthetic.pairs(330), "there are 297.*--split none"),
    ],
)
def test_too_few_humans_says_how_many_are_needed(rows, message):
    with pytest.raises(InputError, match=message):
        mgt_core.train([{"score": 1} | row for row in rows], detector=SPEC, threshold="certified")


def test_each_band_has_its_own_threshold_and_one_without_enough_texts_says_so(numbered):
    rows = [*humans(59, words=99), *humans(59, 100, words=100), *humans(5, 500, words=200)]
    trained = mgt_core.train(rows, detector=numbered, fpr=0.05, bands=[100, 200])
    assert [band.threshold for band in trained.fit.certificate.bands] == [58, 158, None]
    assert any("not certified for 200 words or more" in warning for warning in trained.summary.warnings)
    short, middle, long = mgt_core.detect(["n99 " * n for n in (99, 199, 200)], detectors=trained.path)
    assert [(each.threshold, each.verdict) for each in (short, middle)] == [(58, "machine"), (158, "inconclusive")]
    assert (long.threshold, long.certificate) == (503, "It is not certified for 200 words or more.")

    tested = [row for n, words in enumerate((70, 150, 300)) for row in humans(1, 70 + n, words=words)]
    run = mgt_core.evaluate(tested, detectors=trained.path)
    assert [(row.threshold, row.prediction, bool(row.note)) for row in run.predictions] == [
        (58, 1, False), (158, 0, False), (503, 0, True)
    ]  # fmt: skip
    assert any("the length of 1 test texts" in warning for warning in run.summary.warnings)


def test_the_worst_group_sets_the_threshold_and_every_group_needs_enough_texts():
    rows = [*humans(1000, writer="first"), *humans(59, 1000, shift=-60, writer="second")]
    pooled, fair = (mgt_core.train(rows, detector=SPEC, fpr=0.05, worst_group=by).fit for by in (None, "Writer"))
    assert pooled.threshold < fair.threshold == 998
    assert fair.certificate.bands[0].worst_group == "second"
    with pytest.raises(InputError, match=r"needs 59 .* there are 58 with a score, whose writer is second"):
        mgt_core.train(rows[:-1], detector=SPEC, fpr=0.05, worst_group="writer")
    with pytest.raises(InputError, match="no column 'author'"):
        mgt_core.train(rows, detector=SPEC, fpr=0.05, worst_group="author")


@pytest.mark.parametrize("name", ["stylometric", "stylometric:classifier=svc", "finetuned"])
def test_a_fitted_score_is_certified_on_texts_that_no_fitting_used(name, small, monkeypatch):
    used, certified = set(), set()
    with_scores, training_texts, run = fit.with_scores, fit.training_texts, certify.Certifier.certify

    def note(into, records):
        into.update(record.group for record in records)

    monkeypatch.setattr(fit, "with_scores", lambda own, scores: (note(used, own), with_scores(own, scores))[1])
    monkeypatch.setattr(fit, "training_texts", lambda *a: (note(used, a[1].fitting), training_texts(*a))[1])
    monkeypatch.setattr(certify.Certifier, "certify", lambda *a: (note(certified, a[2]), run(*a))[1])
    trained = mgt_core.train(
        synthetic.split_pairs(40, 10, 5), detector=small(name) if name == "finetuned" else name, fpr=0.2
    )
    assert (len(used), len(certified), used & certified) == (25, 25, set())
    assert [result.dataset for result in trained.summary.results] == ["test"]


def test_certifying_texts_never_choose_the_sign(monitor):
    rows = [*humans(100), *(row | {"label": 1} for row in humans(100, 100, shift=-150))]
    fit = mgt_core.train(rows, detector=SPEC, fpr=0.05, split="none", monitor=monitor).fit
    assert (fit.threshold, fit.calibration) == (98, None)
    assert "keeps that direction" in monitor.warnings[0]


def test_a_trained_folder_takes_a_certified_threshold_from_humans_that_it_has_not_seen(small):
    first = mgt_core.train(synthetic.split_pairs(), detector=small("finetuned"))
    mine = [row for row in synthetic.pairs(50) if row["label"] == 0]
    second = mgt_core.train(mine, detector=first.path, fpr=0.2)
    assert (second.fit.certificate.n_human, second.fit.calibration) == (25, first.fit.calibration)
    scores = sorted(item.score for item in mgt_core.score(mine[25:], detectors=second.path))
    assert second.fit.threshold == pytest.approx(scores[-2], abs=1e-5)
    with pytest.raises(InputError, match="fitted on every test text"):
        mgt_core.evaluate(mine, detectors=second.path)
    with pytest.raises(InputError, match="takes only a new threshold"):
        mgt_core.train(mine, detector=first.path)


def test_an_evaluation_certifies_before_it_tests_and_says_when_the_certificate_fails():
    run = mgt_core.evaluate(humans(100, 1000), train=humans(300), detectors=SPEC, fpr=0.01)
    assert (run.results[0].threshold, run.results[0].metrics["fpr"].value) == (299, 1)
    assert "the certificate does not hold for these texts" in findings(run).detectors[0][1]
    assert mgt_core.evaluate(humans(400), detectors=SPEC, fpr=0.01).results[0].certificate.n_human == 360


def test_a_breach_is_judged_within_each_certified_band_and_group():
    def said(tested, **options):
        fitted = [*humans(60, writer="a"), *humans(60, 60, writer="b")]
        run = mgt_core.evaluate(tested, train=fitted, detectors=SPEC, fpr=0.05, **options)
        return findings(run).detectors[0][1] + " ".join(run.summary.warnings)

    low = humans(400, 1000, shift=-2000, writer="a")
    grouped = said([*low, *humans(10, 2000, writer="b"), *humans(1, 3000, writer="c")], worst_group="writer")
    assert "of the human texts whose writer is b, so the certificate does not hold" in grouped
    assert ("each writer (a, b)" in grouped, "not certified for the human texts whose writer is c" in grouped) == (1, 1)
    assert "does not hold" not in said([*low, *humans(200, 2000, words=150)], bands=100)


def test_the_certificate_states_a_safe_threshold_and_what_it_rests_on(monitor):
    rows = [row | {"score": 1 - 1e-7 / (1 + n), "group": f"g{n // 2}"} for n, row in enumerate(humans(120))]
    one_machine = [row | {"label": 1} for row in humans(1, 500)]
    fit = mgt_core.train([*rows, *one_machine], detector=SPEC, fpr=0.05, split="none").fit
    assert fit.threshold <= float(re.search(r"above (\S+) are", describe_fit(fit))[1]) < fit.threshold + 1e-11
    assert "60 human texts of 60 to 60 words, one from each group" in describe_fit(fit)
    mgt_core.train(
        [row | {"score": min(row["score"], 90)} for row in humans(100)], detector=SPEC, fpr=0.05, monitor=monitor
    )
    assert "never flag" in monitor.warnings[0]


@pytest.mark.parametrize("loaded_first", [False, True])
def test_a_detector_fitted_on_normalised_whitespace_sees_every_text_so(loaded_first):
    register("breaks")(lambda texts: [text.count("\n") + int(text.split()[0][1:]) / 1000 for text in texts])
    rows = [row | {"text": row["text"].replace(" ", "\n")} for row in humans(120)]
    fitted, options = rows[::2], {"normalise_whitespace": True}
    fitted, options = (mgt_core.load_data(fitted, **options), {}) if loaded_first else (fitted, options)
    trained = mgt_core.train(fitted, detector="breaks", fpr=0.05, **options)
    assert mgt_core.evaluate(rows[1::2], detectors=trained.path).results[0].confusion.false_machine == 1


def test_a_certificate_does_not_follow_its_detector_behind_the_defence(numbered):
    trained = mgt_core.train(humans(60), detector=numbered, fpr=0.05)
    plain, defended = mgt_core.evaluate(humans(5, 100), detectors=trained.path, defend=True).results
    assert (plain.threshold_policy, defended.threshold_policy, defended.certificate) == ("certified", "fixed", None)


@pytest.mark.parametrize(
    "options", [{"fpr": 1}, {"fpr": 0.01, "threshold": "f1"}, {"bands": 100}, {"worst_group": "a"}]
)
def test_options_that_contradict_each_other_are_an_error(options):
    with pytest.raises(InputError, match="fpr"):
        mgt_core.train(humans(400), detector=SPEC, **options)
