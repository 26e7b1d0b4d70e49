"""Training on attacked copies, and mining human texts."""

from collections import Counter

import pytest

import mgt_core
from mgt_core.contracts import Attack, InputError, TextDetector, TrainableDetector, register
from tests import synthetic

ROWS = synthetic.split_pairs(20, 5, 6)


@pytest.fixture
def lessons():
    """`pupil` lists what it is trained on. It scores a text by its exclamation marks, of which machines have nine."""
    taught = []

    class Marks(TextDetector):
        name = "marks"

        def statistic(self, text):
            return text.count("!") + len(text) / 1e4

    @register("pupil")
    class Pupil(TrainableDetector):
        def fit(self, train, validation, engine, folder):
            taught.append((train, validation))

        def load(self, folder):
            return Marks()

    return taught


def loud(rows):
    return [row | {"text": row["text"] + "!" * 9 * row["label"]} for row in rows]


def test_both_classes_of_the_training_split_alone_get_attacked_copies(lessons):
    trained = mgt_core.train(loud(ROWS), detector="pupil", attacks=["typo", "typo:rate=0"])
    [(train, validation)] = lessons
    assert Counter((r.label, r.attack) for r in train) == {(label, a): 20 for label in (0, 1) for a in (None, "typo")}
    assert {record.attack for record in validation} == {None}
    assert (trained.summary.training["attacked copies"], trained.summary.results[1].n_human) == (40, 6)


def test_a_text_that_a_model_rewrote_is_never_taught_as_human(lessons):
    @register("rewriter")
    class Rewriter(Attack):
        writes = True

        def run(self, texts, rngs, engine):
            return [f"In other words: {text}" for text in texts]

    mgt_core.train(loud(ROWS), detector="pupil", attacks="rewriter")
    assert Counter(record.label for record in lessons[0][0] if record.attack) == {1: 20}


@pytest.fixture
def pool(tmp_path):
    """Synthetic texts of label 0 with 0 to 11 marks, a machine text, and a copy of a test text."""
    rows = [{"id": f"h{n}", "text": synthetic.text(f"pool {n}", 0) + "!" * n, "label": 0} for n in range(12)]
    rows += [{"id": "m", "text": synthetic.text("pool", 1) + "!" * 50, "label": 1}]
    rows += [{"id": "copy", "text": ROWS[-2]["text"] + "!" * 50, "label": 0}]
    return synthetic.write_jsonl(tmp_path / "pool.jsonl", rows)


def test_each_round_adds_the_human_texts_that_score_highest(lessons, pool):
    trained = mgt_core.train(loud(ROWS), detector="pupil", mine=pool, mine_size=3)
    added = [sorted(r.text.count("!") for r in train if not r.label and "!" in r.text) for train, _ in lessons]
    assert added == [[], [9, 10, 11], [6, 7, 8, 9, 10, 11]]
    assert trained.summary.training["mining, round 1"] == "flagged 7 of 12, and added 3"
    assert mgt_core.evaluate(pool, detectors=trained.path).results[0].n_leaked >= 12


def test_neither_copies_nor_mined_texts_certify_a_threshold(pool):
    register("marks")(lambda texts: [text.count("!") + len(text) / 1e4 + 5 * text.count("\u200b") for text in texts])
    plain, hardened = (
        mgt_core.train(loud(ROWS), detector="marks", fpr=0.2, **options).fit
        for options in ({}, {"mine": pool, "attacks": "zero-width"})
    )
    assert hardened.certificate == plain.certificate


def test_what_cannot_be_hardened_is_refused(data, pool):
    with pytest.raises(InputError, match="no human text to mine"):
        mgt_core.train(data, detector="stylometric", mine=data)
    with pytest.raises(InputError, match="cannot learn from new texts"):
        mgt_core.train(data, detector="default", fpr=0.2, mine=pool)
