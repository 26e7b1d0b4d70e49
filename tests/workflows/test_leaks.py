"""No text is tested that has a copy, a near copy or a group member among the texts that were fitted on."""

import random
from collections import Counter

import pytest

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.data import duplicates, splits
from mgt_core.detection import fit
from mgt_core.stats import classifiers
from mgt_core.store.evaluations import Evaluation
from tests import synthetic

ROWS = synthetic.split_pairs()
SAID = "test texts are left out of the figures, as a detector was trained on a copy"


def edited(row, tag="near", **more):
    """A near copy with an opening of its own, and no group."""
    return {"id": f"{row['id']}-{tag}", "text": f"{tag} {row['text']}", "label": row["label"], **more}


def ungrouped(count, first=0):
    return [{key: row[key] for key in ("id", "text", "label")} for row in synthetic.pairs(count, first)]


def twins(count):
    return [*ungrouped(count), *map(edited, ungrouped(count))]


def stem(id):
    return id.partition("-")[0]


LEAKS = {
    "copy": lambda row: edited(row) | {"text": row["text"].upper()},
    "cut": lambda row: edited(row) | {"text": row["text"][:260] + synthetic.text(row["id"])},
    "near": edited,
    "group": lambda row: edited(row, group=row["group"]) | {"text": synthetic.text(row["id"], row["label"])},
}


def leaky(kind):
    """Four texts of the training split and two of the validation split come again in the test split."""
    return [*ROWS, *(LEAKS[kind](row) | {"split": "test"} for row in (*ROWS[:4], *ROWS[40:42]))]


@pytest.mark.parametrize("seed", range(3))
def test_a_split_keeps_near_copies_together_in_any_row_order(seed):
    rows = twins(30)
    sides = {r.id: r.split for r in splits.assign_splits(synthetic.records(rows), "2:1:1", seed)}
    assert all(side == sides[stem(id)] for id, side in sides.items())
    random.Random(seed).shuffle(rows)
    assert sides == {r.id: r.split for r in splits.assign_splits(synthetic.records(rows), "2:1:1", seed)}


def test_data_without_near_copies_is_split_as_it_was_released():
    dealt = splits.assign_splits(synthetic.records(ungrouped(20)), "8:1:1", 0)
    assert [record.id for record in dealt if record.split == "test"] == ["m3", "m5", "h13", "h19"]


def test_the_split_of_a_run_the_held_out_fifth_and_the_folds_keep_near_copies_together(small, monkeypatch):
    run = mgt_core.evaluate(twins(30), detectors="stylometric", split="1:0:1")
    assert (set(Counter(stem(row.id) for row in run.predictions).values()), len(run.predictions)) == ({2}, 60)

    groups, sides, texts = [], [], fit.training_texts
    monkeypatch.setattr(
        fit, "fit_classifier", lambda *given: groups.extend(given[3]) or classifiers.fit_classifier(*given)
    )
    mgt_core.train(twins(10), detector="stylometric:classifier=svc", split="none")
    assert Counter(Counter(groups).values()) == {2: 20}
    monkeypatch.setattr(fit, "training_texts", lambda *given: sides.extend(texts(*given)) or sides)
    mgt_core.train(twins(10), detector=small("finetuned"), split="none")
    train, held_out = ({stem(record.id) for record in side} for side in sides)
    assert (len(train), len(held_out), train & held_out) == (16, 4, set())


def test_near_copies_count_once_in_intervals_and_certificates():
    humans = [row | {"score": n % 40} for n, row in enumerate(twins(40)[::2])]
    run = mgt_core.evaluate(humans, detectors="scores", threshold=39)
    assert len({row.family for row in run.predictions}) == 40
    assert run.results[0].metrics["fpr"].high == pytest.approx(1 - 0.025 ** (1 / 40))
    with pytest.raises(InputError, match="needs 59 unrelated human texts, and there are 40"):
        mgt_core.train(humans, detector="scores", fpr=0.05)


@pytest.mark.parametrize("kind", LEAKS)
def test_a_stored_split_gives_the_figures_of_its_other_test_texts_and_counts_the_rest(kind, mgt, tmp_path):
    sound = mgt_core.evaluate(ROWS, detectors="stylometric", attacks="typo")
    file = synthetic.write_jsonl(tmp_path / "leaky.jsonl", leaky(kind))
    printed = mgt("evaluate", file, "-d", "stylometric", "-a", "typo", "--out", tmp_path / "run")
    run = Evaluation.read(tmp_path / "run")
    assert [(r.n_human, r.threshold, r.metrics) for r in run.results] == [
        (r.n_human, r.threshold, r.metrics) for r in sound.results
    ]
    assert [result.n_leaked for result in (*run.results, *sound.results)] == [6, 6, 0, 0]
    opening = (run.path / "report.html").read_text("utf-8").partition('<div class="findings">')[2].partition("</p>")[0]
    assert all(f"6 {SAID}" in place for place in (opening, printed.out, printed.err))
    assert not run.summary.audits[0].problems


@pytest.mark.parametrize("kind", LEAKS)
def test_training_and_a_later_test_of_its_folder_leave_out_the_same_texts(kind, monitor):
    trained = mgt_core.train(leaky(kind), detector="stylometric", monitor=monitor)
    tested, [again] = trained.summary.results[-1], mgt_core.evaluate(leaky(kind), detectors=trained.path).results
    assert [(result.n_human, result.n_machine, result.n_leaked) for result in (tested, again)] == [(20, 20, 6)] * 2
    assert f"6 {SAID}" in (trained.path / "README.md").read_text("utf-8")
    assert any(f"6 {SAID}" in warning for warning in monitor.warnings)


@pytest.mark.parametrize("kind", ["copy", "cut", "near"])
def test_other_training_data_leaks_by_its_texts_and_never_by_its_ids_or_groups(kind):
    training = synthetic.pairs(20)
    namesakes = [row | {"text": synthetic.text(f"other {row['id']}", row["label"])} for row in training]
    test = [*namesakes, *map(LEAKS[kind], training[:4])]
    folder = mgt_core.train(training, detector="stylometric", split="none").path
    for options in ({"train": training, "detectors": "stylometric"}, {"detectors": folder}):
        run = mgt_core.evaluate(test, **options)
        assert [row.id for row in run.predictions] == [row["id"] for row in namesakes]
        assert run.results[0].n_leaked == 4


def test_attacked_copies_go_with_their_base():
    stray = {"id": "stray", "text": synthetic.text("stray"), "label": 1, "split": "test", "attack": "x"}
    rows = [*leaky("near"), stray | {"base_id": "m7"}]
    run = mgt_core.evaluate(mgt_core.attack(rows[:-1], attacks="typo:rate=1").path, detectors="stylometric")
    assert [(result.n_machine, result.n_leaked) for result in run.results] == [(20, 6)] * 2
    assert [(r.attack, r.n_leaked) for r in mgt_core.evaluate(rows, detectors="stylometric").results] == [(None, 7)]


def test_nothing_leaks_where_nothing_is_fitted():
    rows = [row | {"score": n} for n, row in enumerate(leaky("near"))]
    folder = mgt_core.train(synthetic.pairs(20, 100), detector="stylometric").path
    for run, tested in (
        (mgt_core.evaluate(rows, detectors=folder), 46),
        (mgt_core.evaluate(rows, detectors="scores", split="none"), 96),
        (mgt_core.evaluate(rows[::2], detectors="scores", threshold=50), 23),
    ):
        assert (len(run.predictions), run.results[0].n_leaked) == (tested, 0)
        assert "overlap" not in [finding.check for finding in run.summary.audits[0].problems]


def test_a_test_set_that_is_left_empty_is_refused_before_anything_is_written(home):
    rows = [*ROWS[:40], *(edited(row, split="test") for row in ROWS[:10])]
    with pytest.raises(InputError, match=r"none is left to test on.*--ignore-split"):
        mgt_core.evaluate(rows, detectors="stylometric")
    with pytest.raises(InputError, match=r"none is left to test on.*--ignore-split"):
        mgt_core.train(rows, detector="stylometric")
    with pytest.raises(InputError, match="other data for --train"):
        mgt_core.evaluate(rows[40:], train=rows[:40], detectors="stylometric")
    assert not home.exists()
    assert mgt_core.evaluate(rows, detectors="stylometric", ignore_split=True).results[0].n_leaked == 0


def test_a_run_hashes_each_text_once_and_checks_each_pair_once(monkeypatch):
    hashed, compared, signature, similarity = [], [], duplicates._signature, duplicates.similarity
    monkeypatch.setattr(duplicates, "_signature", lambda text: hashed.append(text) or signature(text))
    monkeypatch.setattr(duplicates, "similarity", lambda *pair: compared.append(pair) or similarity(*pair))
    mgt_core.evaluate(twins(30), detectors="stylometric:classifier=svc", attacks="typo")
    assert (len(hashed), len(compared)) == (120, 60)


def test_a_stored_sketch_keeps_its_meaning():
    sketch = "~pucf3T4G8YeMRGuLU9Fp/folekryCGoaztz0ZbUq4YmtRG01OM5yuskF0sMkPbP95erlC6XD3U5sIvHkwNfvew=="
    assert duplicates.resemble([synthetic.text(0) + " More.", synthetic.text(1)], [sketch]) == [True, False]


def test_a_validation_text_with_a_near_copy_in_training_is_left_out():
    rows = synthetic.split_pairs()
    copies = [{"text": f"Now {row['text']}", "label": row["label"], "split": "validation"} for row in rows[:20]]
    trained = mgt_core.train([*rows, *copies], detector="stylometric")
    assert (trained.summary.results[0].n_human, trained.summary.results[0].n_machine) == (5, 5)
    assert any("20 validation texts" in warning for warning in trained.summary.warnings)
