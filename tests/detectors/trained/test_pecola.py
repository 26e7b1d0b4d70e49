import math
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mgt_core.detectors.trained.pecola import WORD, choose_masks, keywords, margin_loss

import mgt_core
from mgt_core.contracts import InputError, Record, Refusal
from mgt_core.engine.engine import LocalEngine
from mgt_core.training.loop import training_on
from tests import synthetic


@pytest.fixture
def learner(recipe, engine):
    with training_on(engine):
        return recipe("pecola", keywords=3, max_tokens=512).learner(engine).eval()


def test_a_keyword_s_score_by_hand():
    found = keywords("We like Paris. Trains leave Paris daily. We sleep.", 20)
    # Paris: twice, in sentences 0 and 1 of 3, both times a name; two neighbours on the left and one on the right.
    relatedness, usual = 1 + (1 + 1) * 2 / 2, 7 / 6 + math.sqrt(5) / 6
    weight = math.log(math.log(3.5)) * relatedness / (2 / (1 + math.log(2)) + (2 / usual + 2 / 3) / relatedness)
    assert next(iter(found.items())) == ("paris", pytest.approx(weight / (2 * (1 + weight))))
    assert found.keys() == {"like", "paris", "trains", "leave", "daily", "sleep"}
    assert keywords("", 5) == keywords("of the 100", 5) == {}


@given(st.integers(0, 99), st.randoms(use_true_random=True))
def test_masks_spare_keywords_and_keep_their_distance(seed, rng):
    text = synthetic.text(seed, sentences=20)
    spared, masks = keywords(text, 5), choose_masks(text, keywords(text, 5), 0.1, rng)
    assert len(masks) == 12
    assert not {text[start:end].lower() for start, end in masks} & spared.keys()
    assert all(len(WORD.findall(text[end:start])) >= 2 for (_, end), (start, _) in pairwise(masks))


def test_a_text_becomes_three_with_its_label_and_no_sentinel_survives(learner):
    text = synthetic.text(0, sentences=20) + "\n\n" + synthetic.text(1, sentences=20)
    original, masked, filled = learner.training_examples([Record("", text, 1)])
    assert [example.label for example in (original, masked, filled)] == [1] * 3
    assert (original.text, masked.ids.count(learner.encoder.tokenizer.mask_token_id)) == (text, 24)
    assert (filled.text != text, "<" in filled.text, filled.text.count("\n\n")) == (True, False, 1)
    for word in keywords(text, 3):
        assert min(learner.encoder.decode(e.ids).lower().count(word) for e in (masked, filled)) >= text.lower().count(
            word
        )
    heavy = {learner.encoder.decode([id]).strip() for id, w in zip(original.ids, original.extra, strict=True) if w > 1}
    assert heavy == keywords(text, 3).keys()


def test_only_the_training_split_is_tripled(small):
    facts = mgt_core.train(synthetic.split_pairs(), detector=small("pecola", keywords=3)).summary.training
    assert [facts[key] for key in ("masked copies", "refilled copies", "validation texts", "steps")] == [40, 40, 10, 15]


def test_a_failed_fill_is_counted_and_never_trained_on(small, monkeypatch):
    fill = LocalEngine.fill

    def some(engine, model, texts):
        return [
            Refusal("no") if "No!" in t.parts[0] + t.parts[1] else f
            for t, f in zip(texts, fill(engine, model, texts), strict=True)
        ]

    monkeypatch.setattr(LocalEngine, "fill", some)
    summary = mgt_core.train(synthetic.marked(synthetic.split_pairs()), detector=small("pecola", keywords=0)).summary
    assert summary.training["refilled copies"] == 20
    assert any("no refilled copy of 20 of 40" in warning for warning in summary.warnings)
    monkeypatch.setattr(LocalEngine, "fill", lambda engine, model, texts: [() for _ in texts])
    with pytest.raises(InputError, match="Choose another filler"):
        mgt_core.train(synthetic.split_pairs(), detector=small("pecola"))


def test_the_margin_loss_by_hand():
    labels = torch.tensor([0, 0, 1, 1])
    assert margin_loss(torch.tensor([[0.0], [0], [1], [1]]), labels) == 0
    # The largest distance within a class is 4. Across them, two pairs at 1 fall short of it by 3.
    found = margin_loss(torch.tensor([[0.0, 0], [2, 2], [3, 3], [3, 3]]), labels)
    assert found.item() == pytest.approx((2 * 4 / 1.001 + 4 * 3 / 2.001) / 4)


def test_keyword_weights_change_the_loss_which_is_added_once(learner):
    batch = learner.training_examples(synthetic.records(synthetic.pairs(2)))
    even = [replace(example, extra=[1.0] * len(example.ids)) for example in batch]
    assert learner.loss(batch) != learner.loss(even)
    vectors = torch.cat([learner.model.roberta(torch.tensor([example.ids]))[0].mean(1) for example in batch])
    expected = learner.cross_entropy(learner.logits(batch), batch) + 0.9 * margin_loss(vectors, learner.labels(batch))
    torch.testing.assert_close(learner.loss(even), expected)
