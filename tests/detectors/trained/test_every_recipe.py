"""One suite for every method that has weights of its own."""

import shutil

import pytest
import transformers
from scipy.special import expit
from sklearn.metrics import log_loss

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Loss, Monitor, registry, specs
from mgt_core.models import hub
from mgt_core.store import checkpoints
from mgt_core.workflows.train import estimate
from tests import synthetic

ROWS = synthetic.marked(synthetic.split_pairs(16, 5, 6))
HELD_OUT = [row for row in ROWS if row["split"] == "validation"]
PLAIN = {"finetuned", "longformer", "greater", "mpu", "pecola"}

pytestmark = pytest.mark.parametrize("name", registry.group("detectors", "trained"))


def test_it_learns_and_its_folder_scores_the_same_anywhere(name, small, tmp_path, monitor, events):
    trained = mgt_core.train(ROWS, detector=small(name, epochs=5), monitor=monitor)
    assert f"Scoring test texts with {name}" in {getattr(event, "task", None) for event in events}
    assert trained.summary.results[1].metrics["auroc"].value == 1
    assert all(file.parent.name.startswith("adapted-") for file in checkpoints.stored())
    files = [file for file in trained.path.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".safetensors", ".txt", ".md", ".yaml"}
    card = (trained.path / "README.md").read_text()
    assert all(part in card for part in ("## Results", "| test | 6 / 6 |", "## Data", "| epochs | 5 |", "## Training"))
    assert str(tmp_path.parent) not in card

    before = [item.raw for item in mgt_core.score(HELD_OUT, detectors=trained.path, no_cache=True)]
    moved = shutil.move(trained.path, tmp_path / "moved")
    assert [item.raw for item in mgt_core.score(HELD_OUT, detectors=moved, no_cache=True)] == before
    if name not in ("language-experts", "spans"):  # whose raw values are no plain log-odds
        best = min(loss.value for loss in trained.summary.losses if loss.series == "validation" and not loss.part)
        assert log_loss([row["label"] for row in HELD_OUT], expit(before)) == pytest.approx(best, abs=1e-4)
    assert (moved / "config.json").exists() == (name in PLAIN)
    if name in PLAIN:
        tokens = transformers.AutoTokenizer.from_pretrained(moved)(
            HELD_OUT[0]["text"], truncation=True, max_length=64, return_tensors="pt"
        )
        model = transformers.AutoModelForSequenceClassification.from_pretrained(moved)
        human, machine = model(**tokens).logits[0].tolist()
        assert (machine - human, model.config.id2label[1]) == (pytest.approx(before[0], abs=1e-4), "machine")


def test_a_stopped_run_resumes_and_ends_as_an_undisturbed_one(name, small, monitor, events):
    spec, options = small(name, epochs=2, accumulation=2, validations=2), {"device": "cpu"}
    whole = mgt_core.train(ROWS, detector=spec, **options)

    def stop_late(event):
        if isinstance(event, Loss) and event.step == 3:
            stopping.cancel()

    stopping = Monitor(stop_late)
    with pytest.raises(Cancelled):
        mgt_core.train(ROWS, detector=spec, monitor=stopping, **options)
    resumed = mgt_core.train(ROWS, detector=spec, monitor=monitor, **options)
    assert any("resumes from its checkpoint, after step 3" in getattr(event, "text", "") for event in events)
    assert resumed.fit == whole.fit  # which holds the digest of the weights
    assert (resumed.summary.losses, resumed.summary.training) == (whole.summary.losses, whole.summary.training)


@pytest.mark.parametrize("settings", [{"adapter": "lora"}, {"precision": "bfloat16"}], ids=str)
def test_it_trains_with_an_adapter_and_in_mixed_precision(name, settings, small):
    trained = mgt_core.train(ROWS, detector=small(name, epochs=4, learning_rate=0.01, **settings))
    assert trained.summary.results[1].metrics["auroc"].value == 1


def test_an_estimate_trains_and_saves_nothing(name, small, home):
    assert "under a minute" in estimate(ROWS, detector=small(name))
    assert not home.exists()


def test_it_has_a_preset_for_a_cpu_and_keeps_the_help_of_what_it_inherits(name):
    plugin = registry.find("detectors", name)
    [(_, quick)] = specs.parse("detectors", f"{name}:preset=cpu")
    assert quick.epochs <= 5
    assert hub.preset_note(plugin, "cpu").endswith(" GB")
    assert {key: getattr(plugin(), key) for key in plugin.defaults} == plugin.defaults
    assert registry.find("detectors", "finetuned")().batch_size == 8
    with pytest.raises(InputError, match="batch_size='0' is not valid"):
        specs.parse("detectors", f"{name}:batch_size=0")
