import json
import shutil

import pytest
from safetensors.torch import load_file
from scipy.special import expit
from sklearn.metrics import log_loss

import mgt_core
from mgt_core.contracts import InputError, Loss, Probability
from tests import synthetic

HUMAN, MACHINE = (synthetic.text(999, label) for label in (0, 1))


def test_only_a_trained_detector_gives_a_probability_and_a_verdict(data, model):
    spec = f"log-rank:model={model}"
    raw = mgt_core.detect([HUMAN, MACHINE], detectors=spec)
    assert {(answer.probability, answer.verdict) for answer in raw} == {(None, "inconclusive")}
    human, machine = mgt_core.detect([HUMAN, MACHINE], detectors=mgt_core.train(data, detector=spec).path)
    assert (human.verdict, machine.verdict) == ("human", "machine")
    assert isinstance(human.probability, Probability)
    assert human.probability < 0.5 < machine.probability
    assert human.score == raw[0].score


def test_a_saved_detector_predicts_as_it_did_in_its_evaluation(data, model):
    first = mgt_core.evaluate(data, detectors=f"gltr:model={model}")
    again = mgt_core.evaluate(data, detectors=first.path / first.results[0].detector_folder)
    assert [row.probability for row in first.predictions] == [row.probability for row in again.predictions]


@pytest.mark.parametrize("method", ["stylometric", "finetuned"])
def test_the_test_split_is_reported_and_changes_nothing_that_is_fitted(method, small):
    rows = synthetic.marked(synthetic.split_pairs())
    flipped = [row | {"label": 1 - row["label"]} if row["split"] == "test" else row for row in rows]
    spec = small(method, epochs=4) if method == "finetuned" else method
    one, other = (mgt_core.train(each, detector=spec, threshold="f1") for each in (rows, flipped))
    assert one.fit == other.fit
    assert [(r.dataset, r.n_human, r.n_machine) for r in one.summary.results] == [
        ("validation", 5, 5),
        ("test", 20, 20),
    ]
    assert [each.summary.results[1].metrics["auroc"].value for each in (one, other)] == [1, 0]
    untested = mgt_core.train([row for row in rows if row["split"] != "test"], detector=spec)
    assert [result.dataset for result in untested.summary.results] == ["validation"]


def test_fine_tuning_learns_streams_its_loss_and_saves_a_movable_folder(encoder, monitor, events, tmp_path):
    rows = synthetic.marked(synthetic.split_pairs())
    spec = f"finetuned:model={encoder},epochs=6,learning_rate=0.003,max_tokens=32"
    trained = mgt_core.train(rows, detector=spec, monitor=monitor)
    losses = [event for event in events if isinstance(event, Loss)]
    validation = [loss.value for loss in losses if loss.series == "validation"]
    assert (len(losses), len(validation), losses) == (6 * 5 + 6, 6, trained.summary.losses)
    assert min(validation) < validation[0]
    assert {file.suffix for file in trained.path.rglob("*.*")} == {".json", ".safetensors", ".txt", ".md", ".yaml"}

    run = mgt_core.evaluate(rows, detectors=trained.path.rename(tmp_path / "moved"))
    assert run.results[0].metrics["accuracy"].value == 1
    assert all(row.share_read < 1 for row in run.predictions)
    assert any("read only the start" in warning for warning in run.summary.warnings)


def test_fine_tuning_depends_on_the_seed_and_not_on_row_order(encoder):
    def losses(rows, seed):
        return mgt_core.train(rows, detector=f"finetuned:model={encoder},epochs=1", seed=seed).summary.losses

    rows = synthetic.split_pairs()
    assert losses(rows, 0) == losses(rows[::-1], 0) != losses(rows, 1)


def test_a_calibration_is_refused_for_other_weights(data, model, sibling, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    folder = mgt_core.train(data, detector=f"rank:model={copy}").path
    shutil.copytree(sibling, copy, dirs_exist_ok=True)
    with pytest.raises(InputError, match="has changed"):
        mgt_core.detect(HUMAN, detectors=folder)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda summary: summary["fit"].pop("threshold"), "damaged at fit.threshold"),
        (lambda summary: summary.update(format=99), "upgrade"),
        (lambda summary: summary.update(status="cancelled"), "status cancelled"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused(data, edit, message):
    file = mgt_core.train(data, detector="stylometric").path / "summary.json"
    edit(summary := json.loads(file.read_text()))
    file.write_text(json.dumps(summary))
    with pytest.raises(InputError, match=message):
        mgt_core.detect(HUMAN, detectors=file.parent)


def test_what_cannot_be_trained_says_why(encoder):
    humans = [row for row in synthetic.pairs(20) if row["label"] == 0]
    with pytest.raises(InputError, match="0 machine"):
        mgt_core.train(humans, detector="stylometric")
    with pytest.raises(InputError, match="2 texts of each class"):
        mgt_core.train(humans, detector=f"finetuned:model={encoder}")
    with pytest.raises(InputError, match="must be trained first"):
        mgt_core.detect(HUMAN, detectors=f"finetuned:model={encoder}")


def test_fine_tuning_keeps_the_best_epoch_and_calibrates_on_held_out_texts(encoder):
    def marked(row):  # the validation texts are marked the other way, so every epoch is worse than the last
        return row | {"text": ("Yes. " if row["label"] == (row["split"] == "train") else "No! ") * 9 + row["text"]}

    rows = list(map(marked, synthetic.split_pairs()))
    trained = mgt_core.train(rows, detector=f"finetuned:model={encoder},epochs=6,learning_rate=0.003,max_tokens=32")
    losses = [loss.value for loss in trained.summary.losses if loss.series == "validation"]
    held = [row for row in rows if row["split"] == "validation"]
    margins = [item.raw for item in mgt_core.score(held, detectors=trained.path)]
    assert log_loss([row["label"] for row in held], expit(margins)) == pytest.approx(min(losses), abs=1e-4)
    assert min(losses) < losses[-1] - 0.01
    assert trained.fit.calibration.n_human == 5


def test_a_test_text_with_a_training_copy_is_left_out():
    rows = synthetic.split_pairs()
    rows.append(rows[-1] | {"id": "copy", "group": None, "split": "train"})
    trained = mgt_core.train(rows, detector="stylometric")
    assert (trained.fit.calibration.n_machine, trained.summary.results[-1].n_leaked) == (21, 2)


def test_no_run_replaces_a_model_that_it_uses(small, data):
    folder = mgt_core.train(data, detector=small("finetuned")).path
    run = mgt_core.evaluate(data, detectors=small("finetuned"))
    for spec in (f"classifier:model={folder}", small("finetuned", model=str(folder))):
        with pytest.raises(InputError, match="would replace"):
            mgt_core.train(data, detector=spec, out=folder)
    with pytest.raises(InputError, match="would replace"):
        mgt_core.evaluate(data, detectors=f"classifier:model={run.path / run.results[0].detector_folder}", out=run.path)


@pytest.mark.parametrize("name", ["classifier", "finetuned"])
def test_a_model_from_a_trained_folder_is_neither_tested_nor_calibrated_on_its_texts(name, small):
    folder = mgt_core.train(synthetic.pairs(20), detector=small("finetuned"), split="none").path
    rows = [row | {"split": ("train", "validation", "test")[n // 2 % 3]} for n, row in enumerate(synthetic.pairs(50))]
    spec = f"classifier:model={folder}" if name == "classifier" else small(name, model=str(folder))
    trained = mgt_core.train(rows, detector=spec)
    assert (trained.fit.calibration.n_human, trained.summary.results[1].n_human) == (10, 10)
    for detector in (spec, trained.path):
        assert mgt_core.evaluate(rows, detectors=detector).results[0].n_human == 10


def test_validation_texts_that_repeat_training_texts_are_left_out(small):
    copies = [row | {"id": f"copy {row['id']}", "group": None} for row in synthetic.pairs(4, split="validation")]
    trained = mgt_core.train([*synthetic.split_pairs(), *copies], detector=small("detective"))
    assert trained.fit.calibration.n_human == 5
    assert "8 validation texts of records were left out" in trained.summary.warnings[0]


@pytest.mark.parametrize(("labels", "kept"), [(("Fake", "Real"), False), (("human", "machine"), True)])
def test_a_head_for_other_labels_is_not_kept(labels, kept, tiny, recipe, engine, tmp_path):
    folder = tiny.classifier(tmp_path / "start", *labels)
    weight = recipe("finetuned", model=folder).learner(engine).model.classifier.out_proj.weight
    assert weight.equal(load_file(f"{folder}/model.safetensors")["classifier.out_proj.weight"]) == kept


def test_files_that_join_a_failed_run_are_the_user_s(tmp_path):
    humans, out = [row for row in synthetic.pairs(20) if row["label"] == 0], tmp_path / "mine"
    with pytest.raises(InputError, match="0 machine"):
        mgt_core.train(humans, detector="stylometric", out=out)
    (out / "README.md").write_text("notes")
    with pytest.raises(InputError, match=r"already holds README\.md"):
        mgt_core.train(synthetic.pairs(20), detector="stylometric", out=out)
