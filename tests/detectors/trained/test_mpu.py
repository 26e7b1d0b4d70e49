import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mgt_core.detectors.trained.mpu import multiscale, priors, risks

import mgt_core
from mgt_core.contracts import Record
from mgt_core.text.segment import sentences
from mgt_core.training.loop import training_on
from tests import synthetic


def test_the_prior_of_each_length():
    table = priors(0.2, 512)
    expected = [0.2, 0.30667, 0.36715, 0.39394, 0.39935]
    assert [table[length] for length in (2, 3, 10, 55, 512)] == pytest.approx(expected, abs=5e-6)


def test_the_risks_of_a_worked_example_in_which_other_rows_take_no_part():
    human, labels = torch.tensor([0.8, 0.3, 0.5, 0.9]), torch.tensor([0, 1, 0, 1])
    lengths = torch.tensor([55, 54, 54, 55])
    found = risks(human, labels, lengths, torch.tensor(priors(0.2, 55))[lengths], 55)
    assert [each.item() for each in found] == pytest.approx([0.12213, 0.30263], abs=1e-5)


def test_without_short_machine_texts_the_negative_risk_is_clamped(recipe, engine):
    with training_on(engine):
        learner = recipe("mpu").learner(engine).eval()
    batch = learner.examples(synthetic.records(synthetic.pairs(1)))
    logits = learner.logits(batch)
    positive = priors(0.2, 64)[64] * (-logits.softmax(1)[0, 0]).sigmoid()
    torch.testing.assert_close(learner.loss(batch), learner.cross_entropy(logits, batch) + 0.4 * positive)
    [tidied] = learner.training_examples([Record("", "It is ( so ) , at .5 or so .", 0)])
    assert tidied.text == "It is (so), at .5 or so."


@given(st.integers(1, 8), st.randoms(use_true_random=True), st.floats(0, 0.99))
def test_multiscaled_text_is_an_ordered_subset_of_the_sentences(count, rng, dropout):
    whole = [f"This is number {n} of them." for n in range(count)]
    kept = sentences(multiscale(" ".join(whole), dropout, rng))
    assert kept == [sentence for sentence in whole if sentence in kept] != []


def test_a_quarter_of_the_sentences_go():
    assert len(sentences(multiscale(synthetic.text(0, sentences=1000), 0.25, random.Random(0)))) == pytest.approx(
        750, 0.05
    )


def test_without_its_two_parts_it_is_plain_fine_tuning(small):
    def weights(name, **settings):
        shared = {"weight_decay": 0, "warm_up": 0, "schedule": "constant"}
        trained = mgt_core.train(synthetic.split_pairs(), detector=small(name, **shared | settings), device="cpu")
        return trained.fit.models["model"].revision

    plain = weights("finetuned")
    assert weights("mpu", pu_weight=0, sentence_dropout=0) == plain
    assert plain not in (weights("mpu", pu_weight=0), weights("mpu", sentence_dropout=0))
