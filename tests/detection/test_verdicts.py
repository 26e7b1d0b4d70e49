"""Which texts get which verdict. Every text is synthetic, and begins with the score that the detector gives it."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import register
from mgt_core.detection.load import load_detectors
from mgt_core.report import wording
from mgt_core.stats.calibration import human_limit
from mgt_core.store.detectors import DetectorSummary
from tests import synthetic

GERMAN = [
    ["Der", "Ein", "Jeder", "Dieser"],
    ["ruhige", "alte", "fleißige", "müde", "junge"],
    ["Bauer", "Lehrer", "Gärtner", "Nachbar", "Fischer"],
    ["trägt", "öffnet", "beobachtet", "zeichnet", "sucht"],
    ["heute", "morgen", "wieder", "immer"],
    ["die Steine", "die Briefe", "die Äpfel", "die Wolken", "die Brücken"],
]
RANK = {"human": 0, "inconclusive": 1, "machine": 2}


def english(score, sentences=10):
    return f"{score} {synthetic.text(score, sentences=sentences)}"


def german(score, sentences=10):
    rng = random.Random(score)
    return f"{score} " + " ".join(" ".join(map(rng.choice, GERMAN)) + "." for _ in range(sentences))


def rows(write, scores, label, sentences=10):
    return [{"text": write(score, sentences), "label": label} for score in scores]


def spread(low, high, count, seed=0):
    return np.random.default_rng(seed).uniform(low, high, count).tolist()


@pytest.fixture(autouse=True)
def first_word():
    register("first-word")(lambda texts: [float(text.split()[0]) for text in texts])


def train(data, **options):
    return mgt_core.train(data, **{"detector": "first-word", "split": "none"} | options)


def test_a_few_texts_do_not_bring_their_language_under_a_certificate():
    folder = train([*rows(english, spread(0, 1, 392), 0), *rows(german, spread(0, 1, 8), 0)], fpr=0.01).path
    judged, refused = mgt_core.detect([english(2), german(2)], detectors=folder)
    assert (judged.verdict, refused.verdict) == ("machine", None)
    assert all(words in refused.refused for words in ("in German", "299 human texts", "had 8"))


def test_a_language_with_enough_texts_is_certified_by_its_own_scores():
    highest = spread(1, 2, 59)
    folder = train([*rows(english, spread(0, 1, 2000), 0), *rows(german, highest, 0)], fpr=0.05).path
    verdicts = [each.verdict for each in mgt_core.detect([*map(german, highest), german(2.1)], detectors=folder)]
    assert verdicts == ["inconclusive"] * 59 + ["machine"]


def test_each_language_and_length_has_its_own_threshold_in_verdicts_and_in_evaluations(engine):
    groups = {(english, 10): (0, 1), (german, 10): (1, 2), (english, 20): (2, 3), (german, 20): (3, 4)}
    scores = {group: spread(*limits, 59 + limits[0]) for group, limits in groups.items()}
    data = [row for (write, sentences), own in scores.items() for row in rows(write, own, 0, sentences)]
    folder = train(data, fpr=0.05, bands=100).path
    # So few texts allow none above the threshold, which is then the highest score of the group.
    expected = [max(own) for own in scores.values()]
    texts = [write(high + 0.001, sentences) for (write, sentences), high in zip(groups, expected, strict=True)]
    judged = mgt_core.detect(texts, detectors=folder)
    assert [(each.threshold, each.verdict) for each in judged] == [(high, "machine") for high in expected]
    assert "certified on 60 human texts in its language" in judged[1].certificate
    tested = mgt_core.evaluate([{"text": text, "label": 0} for text in texts], detectors=folder)
    assert [row.threshold for row in tested.predictions] == expected

    [calibrator] = (each.calibrator for each in load_detectors([str(folder)], engine))
    assert [calibrator.group_of(words, code).n_human for words in (70, 140) for code in ("en", "de")] == [
        59,
        60,
        61,
        62,
    ]
    assert "never calibrated on such text" in calibrator.group_of(70, "fr").refusal


def test_no_language_gets_a_threshold_below_that_of_the_worst_group_of_writers():
    def by(writer, write, low, seed):
        return [row | {"writer": writer} for row in rows(write, spread(low, low + 1, 59, seed), 0)]

    fit = train([*by("first", english, 0, 0), *by("second", german, 1, 1)], fpr=0.05, worst_group="writer").fit
    assert fit.certificate.bands[0].thresholds == dict.fromkeys(("de", "en"), max(spread(1, 2, 59, 1)))


def test_a_language_needs_enough_texts_in_the_band_of_the_text():
    data = [*rows(english, spread(0, 1, 59), 0), *rows(english, spread(0, 1, 59, 1), 0, 20)]
    data += [*rows(german, spread(0, 1, 59, 2), 0), *rows(german, spread(0, 1, 5, 3), 0, 20)]
    short, long = mgt_core.detect([german(2), german(2, 20)], detectors=train(data, fpr=0.05, bands=100).path)
    assert (short.verdict, "59 human texts of that kind and of 100 words or more" in long.refused) == ("machine", True)


@pytest.mark.parametrize(
    ("count", "shift", "why"), [(4, 0, "20 human and 20 machine texts"), (20, 0, None), (20, 2, "flags 20 of its 20")]
)
def test_without_a_certificate_a_language_needs_texts_of_both_classes_that_the_threshold_suits(count, shift, why):
    data = [*rows(english, spread(0, 1, 196), 0), *rows(english, spread(2, 3, 196), 1)]
    data += [*rows(german, spread(shift, shift + 1, count, 1), 0), *rows(german, spread(2, 3, count, 2), 1)]
    usual, other = mgt_core.detect([english(3), german(3)], detectors=train(data).path)
    assert usual.verdict == "machine"
    assert why in other.refused if why else other.verdict == "machine"


def test_a_training_in_which_no_language_has_enough_texts_says_so():
    trained = train([*rows(english, spread(0, 1, 30), 0), *rows(german, spread(0, 1, 30), 0)], fpr=0.05)
    assert any("will refuse single texts" in warning for warning in trained.summary.warnings)


@pytest.mark.parametrize("options", [{}, {"threshold": "youden"}, {"fpr": 0.05}, {"fpr": 0.05, "bands": 100}])
def test_at_most_one_in_twenty_machine_calibration_texts_is_called_human_at_any_length(options):
    short, long = rows(english, spread(0.2, 1.2, 60, 1), 1), rows(english, spread(0.8, 2, 200, 2), 1, 20)
    humans = [*rows(english, spread(0, 1, 100, 3), 0), *rows(english, spread(0, 1, 100, 4), 0, 20)]
    folder = train([*short, *long, *humans], **options).path
    limits, missed = DetectorSummary.read(folder).fit.scope.human_limits, 0
    for machines, limit in zip((short, long), limits, strict=False):
        missed += sum(float(row["text"].split()[0]) < limit.score for row in machines)
        found = mgt_core.detect([row["text"] for row in machines], detectors=folder)
        assert sum(each.verdict == "human" for each in found) <= 0.05 * len(machines)
    [clear] = mgt_core.detect(english(0.1), detectors=folder)
    assert (clear.verdict, wording.headline(clear)) == ("human", "No sign of machine writing")
    assert f"this same answer for {missed} of the 260" in " ".join(wording.lead(clear))
    by_length = mgt_core.detect([english(0.3), english(0.3, 20)], detectors=folder)
    assert [each.verdict for each in by_length] == ["inconclusive", "human"]


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=300))
def test_the_limit_leaves_at_most_a_twentieth_below_it_whatever_the_ties(scores):
    assert np.mean(np.array(scores) < human_limit(np.array(scores, float))) <= 0.05


def test_the_limit_holds_for_new_machine_texts_nineteen_times_in_twenty():
    limits = [human_limit(own) for own in np.random.default_rng(0).uniform(size=(2000, 200))]
    assert 0.01 < np.mean(np.array(limits) > 0.05) <= 0.05


def test_a_classifier_s_limit_comes_from_texts_that_it_did_not_fit():
    data = [*rows(english, spread(0, 1, 100), 0), *rows(english, spread(0.4, 1.4, 100, 1), 1)]
    folder = train(data, detector="first-word:classifier=decision-tree").path
    assert "human" not in {
        each.verdict for each in mgt_core.detect(map(english, spread(0, 1, 40, 2)), detectors=folder)
    }


def test_human_texts_alone_clear_nobody_until_machine_texts_are_added_and_a_new_threshold_keeps_the_limit():
    def verdict(folder):
        return mgt_core.detect(english(0.1), detectors=folder)[0].verdict

    alone = train(rows(english, spread(0, 1, 59), 0), fpr=0.05).path
    both = [*rows(english, spread(0, 1, 59, 1), 0), *rows(english, spread(0.5, 2, 59, 2), 1)]
    added = train(both, detector=alone, fpr=0.05).path
    again = train(rows(english, spread(0, 1, 59, 3), 0), detector=added, fpr=0.05).path
    assert list(map(verdict, (alone, added, again))) == ["inconclusive", "human", "human"]


@pytest.mark.parametrize("machines", [(0.5, 3), (4, 6)], ids=["overlapping", "far apart"])
def test_a_higher_probability_never_stands_beside_a_milder_verdict(machines):
    data = [*rows(english, spread(0, 2, 100), 0), *rows(english, spread(0, 1.2, 100, 1), 0, 20)]
    folder = train([*data, *rows(english, spread(*machines, 200, 2), 1)], fpr=0.05, bands=[100, 200]).path
    texts = [english(score, sentences) for score in spread(-1, 7, 60, 3) for sentences in (3, 10, 20, 40)]
    texts += [text.replace(" ", " \u200b", 2) for text in texts[1::4]]
    shown = [each for each in mgt_core.detect(texts, detectors=folder, min_words=0) if each.probability is not None]
    assert {each.verdict for each in shown} >= {"human", "machine"}
    for one, other in itertools.permutations(shown, 2):
        assert one.probability <= other.probability or RANK[one.verdict] >= RANK[other.verdict]
    assert all((each.probability >= 0.5) == (each.verdict == "machine") for each in shown if not each.undecided)


def test_a_text_is_not_flagged_for_being_longer_than_those_that_set_the_threshold():
    register("total")(lambda texts: [float(text.split()[0]) * len(text.split()) for text in texts])
    folder = train(rows(english, spread(0, 1, 59), 0), detector="total", fpr=0.05).path
    usual, high = mgt_core.detect([english(0.5, 100), english(1.5, 100)], detectors=folder)
    assert (usual.score > usual.threshold, usual.verdict, high.verdict) == (True, "inconclusive", "machine")


def test_a_disguise_that_the_detector_did_not_undo_clears_nobody():
    data = [*rows(english, spread(0, 1, 30), 0), *rows(english, spread(2, 3, 30), 1)]
    text = english(0.1).replace(". ", ".\u200b ")
    plain, defended = (mgt_core.detect(text, detectors=train(data, defend=way).path)[0] for way in (False, True))
    assert (plain.verdict, defended.verdict) == ("inconclusive", "human")
