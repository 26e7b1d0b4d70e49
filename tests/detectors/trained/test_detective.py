from dataclasses import replace

import numpy as np
import pytest
import torch
from mgt_core.detectors.trained.detective import Index, contrastive_terms
from safetensors.torch import load_file
from scipy.special import expit

import mgt_core
from mgt_core.training.loop import training_on
from tests import synthetic

ROWS = synthetic.split_pairs()
# Two humans; generators 1, 1 and 2 of one family; generator 3 of another.
LABELS, GENERATORS, FAMILIES = map(torch.tensor, ([0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 2, 3], [0, 0, 1, 1, 1, 2]))


def units(count, seed=0):
    return torch.nn.functional.normalize(torch.randn(count, 4, generator=torch.Generator().manual_seed(seed)), dim=1)


def test_each_term_has_its_own_anchors_positives_and_negatives():
    vectors = units(6).requires_grad_()
    similarity = (vectors @ vectors.T).detach().double().numpy() / 0.07

    def term(*anchors):
        losses = []
        for anchor, positives, negatives in anchors:
            positive = np.exp(similarity[anchor, positives].mean())
            losses.append(-np.log(positive / (positive + np.exp(similarity[anchor, negatives]).sum())))
        return np.mean(losses)

    terms = contrastive_terms(vectors, LABELS, GENERATORS, FAMILIES, 0.07)
    assert {name: value.item() for name, value in terms.items()} == pytest.approx(
        {
            "generator": term((2, [3], [0, 1, 4, 5]), (3, [2], [0, 1, 4, 5])),
            "family": term((2, [4], [0, 1, 5]), (3, [4], [0, 1, 5]), (4, [2, 3], [0, 1, 5])),
            "class": term((2, [5], [0, 1]), (3, [5], [0, 1]), (4, [5], [0, 1]), (5, [2, 3, 4], [0, 1])),
            "human": term((0, [1], [2, 3, 4, 5]), (1, [0], [2, 3, 4, 5])),
        },
        rel=1e-4,
    )
    terms["human"].backward()
    assert vectors.grad.any(1).tolist() == [True] * 2 + [False] * 4  # none passes through the keys


def test_generators_and_families_come_from_their_own_columns(recipe, engine):
    with training_on(engine):
        learner = recipe("detective").learner(engine).eval()
    records = synthetic.records(synthetic.pairs(4))

    def loss(generators, families=(None,) * 4, **more):
        named = [
            replace(record, model=generators[n // 2], meta={"family": families[n // 2]}, **more)
            for n, record in enumerate(records)
        ]
        return learner.loss(learner.training_examples(named)).item()

    assert loss("aabb") == loss("aabb", source="news") == loss("xxyy") != loss("abab")
    assert loss("aabc") == loss("aabc", "xxyz") != loss("aabc", "xxxy")
    assert not learner.model.embeddings.word_embeddings.weight.requires_grad


def test_flipping_the_index_turns_a_share_into_its_complement():
    queries, labels = units(50, 1), torch.arange(20) % 2
    one, other = (Index(units(20), each).log_odds(queries, 5, 0.07).numpy() for each in (labels, 1 - labels))
    assert expit(one) == pytest.approx(1 - expit(other), abs=1e-6)
    assert len(set(one)) == 50
    nearest = (queries @ units(20).T).argmax(1)
    assert torch.equal(Index(units(20), labels).log_odds(queries, 1, 0.07) > 0, labels[nearest] == 1)


def test_texts_join_the_index_without_training_and_calibration_texts_never_do(small):
    first = mgt_core.train(ROWS, detector=small("detective"))
    more = [*ROWS, *synthetic.pairs(10, 100, split="train")]
    second = mgt_core.train(more, detector=small("detective", model=str(first.path / "weights"), epochs=0))
    weights, indexes = (
        [load_file(each.path / "weights" / file) for each in (first, second)]
        for file in ("model.safetensors", "index.safetensors")
    )
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert [len(index["labels"]) for index in indexes] == [40, 56]  # four of the new texts calibrate it
    old, new = (sum(item.raw for item in mgt_core.score(more[-19::2], detectors=each.path)) for each in (first, second))
    assert new > old

    unsplit = mgt_core.train(synthetic.pairs(20), detector=small("detective"), split="none")
    held_out = unsplit.fit.calibration.n_human + unsplit.fit.calibration.n_machine
    assert len(load_file(unsplit.path / "weights/index.safetensors")["labels"]) == 40 - held_out < 40
