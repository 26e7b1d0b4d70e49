"""The loop that all trained detectors share."""

import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from scipy.special import expit
from sklearn.metrics import log_loss

import mgt_core
from mgt_core.contracts import InputError, Loss, Monitor
from mgt_core.contracts.events import duration
from mgt_core.engine import encoders
from mgt_core.store import checkpoints
from mgt_core.training import loop
from mgt_core.training.learner import Example, Learner, Step
from mgt_core.training.loop import Stepper, epoch_batches, training_on
from tests import synthetic
from tests.servers import hub, serving

ROWS = synthetic.marked(synthetic.split_pairs())
TRAIN, HELD_OUT = (synthetic.records(r for r in ROWS if r["split"] == split) for split in ("train", "validation"))
KILLED = """
import os, sys, mgt_core
from mgt_core.contracts import Loss, Monitor
from mgt_core.training import loop

loop.CHECKPOINT_SECONDS = 0
die = lambda event: isinstance(event, Loss) and event.step == 7 and os.kill(os.getpid(), 9)
mgt_core.train(sys.argv[1], detector=sys.argv[2], device="cpu", monitor=Monitor(die))
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=Path(__file__).parents[2], text=True, **options)


def test_a_killed_run_resumes_from_its_last_checkpoint(small, tmp_path, monitor, events):
    data, spec = synthetic.write_jsonl(tmp_path / "data.jsonl", ROWS), small("finetuned", epochs=2)
    assert python("-c", KILLED, data, spec).returncode == (9 if os.name == "nt" else -9)
    assert len(checkpoints.stored()) == 1
    resumed = mgt_core.train(data, detector=spec, device="cpu", monitor=monitor)
    assert any("after step 6" in getattr(event, "text", "") for event in events)
    assert resumed.fit.threshold == pytest.approx(mgt_core.train(data, detector=spec, device="cpu").fit.threshold, 1e-3)


@pytest.mark.parametrize("change", [{"seed": 1}, {"rate": 0.004}, {"rows": ROWS[2:]}, {"damaged": True}], ids=list)
def test_a_checkpoint_serves_only_the_same_training(change, small, monitor, events):
    def interrupt(event):
        if isinstance(event, Loss) and event.step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mgt_core.train(ROWS, detector=small("finetuned"), monitor=Monitor(interrupt))
    [file] = checkpoints.stored()
    if "damaged" in change:
        file.write_bytes(file.read_bytes()[:-9])
    spec = small("finetuned", learning_rate=change.get("rate", 0.003))
    mgt_core.train(change.get("rows", ROWS), detector=spec, seed=change.get("seed", 0), monitor=monitor)
    said = " ".join(getattr(event, "text", "") for event in events)
    assert ("resumes" in said, "damaged" in said) == (False, "damaged" in change)


def test_a_run_that_fails_later_does_not_train_again(small, monkeypatch):
    specs = [small("finetuned"), small("mpu")]
    with monkeypatch.context() as patch:
        patch.setattr("mgt_core.workflows.evaluate.conclude", lambda *given: os.stat("a full disk"))  # noqa: PTH116
        with pytest.raises(FileNotFoundError):
            mgt_core.evaluate(ROWS, detectors=specs)
    monkeypatch.setattr(Stepper, "gradients", lambda *given: pytest.fail("a step was repeated"))
    run = mgt_core.evaluate(ROWS, detectors=specs)
    assert "| test | 20 / 20 |" in (run.path / run.results[0].detector_folder / "README.md").read_text()
    assert not checkpoints.stored()


def test_accumulated_batches_give_the_gradient_of_one_large_batch(recipe, engine):
    with training_on(engine):
        learner = recipe("finetuned").learner(engine)
    for module in learner.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    stepper, examples, found = Stepper(learner), learner.examples(TRAIN[:7]), []
    for batches in ([examples], [examples[:5], examples[5:]]):
        loss = stepper.gradients(batches, Step(0, 1, 0, random.Random(0)))
        found.append(torch.cat([torch.tensor([loss]), *(each.grad.flatten() for each in learner.parameters())]))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("linear", [0.5, 1, 1, 0.5, 0.125]), ("cosine", [0.5, 1, 1, 0.5, 0.03806]), ("constant", [0.5, 1, 1, 1, 1])],
)
def test_the_learning_rate_rises_and_then_follows_its_schedule(schedule, shares, recipe, engine, monkeypatch):
    rates, step = [], torch.optim.AdamW.step
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda own: (rates.append(own.param_groups[0]["lr"]), step(own)))
    recipe("finetuned", epochs=2, warm_up=0.2, schedule=schedule).train(TRAIN, HELD_OUT, engine)
    assert [rates[number] / 0.003 for number in (0, 1, 2, 6, 9)] == pytest.approx(shares, abs=1e-5)


def test_weight_decay_spares_vectors_and_frozen_embeddings_stay(recipe, engine, backbone, monkeypatch):
    monkeypatch.setattr(Learner, "loss", lambda own, batch: 0 * own.logits(batch).sum())
    settings = {"weight_decay": 10, "freeze_embeddings": True}
    after = recipe("finetuned", **settings).train(TRAIN, HELD_OUT, engine).learner.model.state_dict()
    before = load_file(Path(backbone) / "model.safetensors")
    moved = {name for name in before.keys() & after.keys() if not torch.equal(before[name], after[name])}
    assert moved == {name for name in before if "encoder" in name and before[name].dim() == 2} != set()


def test_training_stops_early_when_validation_only_gets_worse(recipe, engine, monitor):
    flipped = synthetic.records(row | {"label": 1 - row["label"]} for row in ROWS if row["split"] == "validation")
    facts = recipe("finetuned", epochs=9, patience=2).train(TRAIN, flipped, engine).facts
    assert (facts["steps"], facts["steps planned"]) == (facts["best step"] + 2 * 5, 45)
    assert recipe("finetuned", epochs=9, patience=0).train(TRAIN, flipped, engine).facts["steps"] == 45


def test_the_training_size_is_a_nested_stratified_sample(small):
    few, more = (loop.sample(TRAIN, size, 0) for size in (6, 20))
    assert Counter(record.label for record in few) == {0: 3, 1: 3}
    assert {record.id for record in few} < {record.id for record in more}
    summary = mgt_core.train(ROWS, detector=small("finetuned", train_size=16)).summary
    assert (summary.training["training texts"], summary.training["steps"], summary.results[1].n_human) == (16, 2, 20)


@pytest.mark.parametrize("gap", [0, 300])
def test_batches_have_like_lengths_and_both_classes(gap):
    rng = random.Random(0)
    examples = [Example(str(n), n % 2, [0] * (rng.randint(20, 300) + gap * (n % 2))) for n in range(500)]
    batches = epoch_batches(examples, 8, rng)
    assert sorted(example.text for batch in batches for example in batch) == sorted(map(str, range(500)))
    assert all({example.label for example in batch} == {0, 1} for batch in batches)
    assert batches != epoch_batches(examples, 8, rng)
    lengths = [[len(example.ids) - gap * example.label for example in batch] for batch in batches]
    # Apart from the gap between the classes, padding adds under 15%. In random batches it adds 70%.
    assert sum(len(batch) * max(batch) for batch in lengths) < 1.15 * sum(map(sum, lengths))


def test_a_batch_is_padded_to_its_own_longest_text(recipe, engine, monkeypatch):
    widths, pad = [], encoders.pad
    monkeypatch.setattr(encoders, "pad", lambda *given: (found := pad(*given), widths.append(found[0].shape[1]))[0])
    rows = [row for size in (2, 20) for row in synthetic.pairs(4, size * 10, sentences=size)]
    recipe("finetuned", max_tokens=512).train(synthetic.records(rows), HELD_OUT, engine)
    assert min(widths[:2]) < 40 < 140 < max(widths[:2]) < 300


@pytest.mark.parametrize("adapter", ["lora", "qlora"])
@pytest.mark.parametrize("kind", ["roberta", "bert", "gpt2"])
def test_a_merged_adapter_scores_as_it_did_in_training(adapter, kind, small, backbone, model, tiny, tmp_path):
    import transformers

    start = {"roberta": backbone, "gpt2": model}.get(kind) or tiny.framed(
        tmp_path / "bert", transformers.AutoModelForMaskedLM, transformers.BertConfig
    )
    trained = mgt_core.train(ROWS, detector=small("finetuned", model=start, adapter=adapter, lora_rank=2, epochs=2))
    margins = [item.raw for item in mgt_core.score(HELD_OUT, detectors=trained.path)]
    loss = log_loss([record.label for record in HELD_OUT], expit(margins))
    assert loss == pytest.approx(trained.summary.training["validation loss"], abs=2e-4)
    before, after = (load_file(Path(folder) / "model.safetensors") for folder in (start, trained.path))
    assert trained.summary.training["trained parameters"] < 0.2 * sum(each.numel() for each in after.values())
    changes = {name: after[name] - before[name] for name in before.keys() & after.keys()}
    ranks = {name: int(torch.linalg.matrix_rank(each, atol=1e-5)) for name, each in changes.items() if each.dim() == 2}
    assert {rank for name, rank in ranks.items() if "embeddings" in name or ".w" in name[:13]} == {0}
    assert max(ranks.values()) == 2 if adapter == "lora" else max(ranks.values()) > 20  # rounding has full rank


@pytest.mark.parametrize(("precision", "kind"), [("bfloat16", torch.bfloat16), ("float16", torch.float16)])
def test_mixed_precision_computes_in_16_bits_and_keeps_32(precision, kind, recipe, engine):
    seen = set()

    def make(engine):
        learner = settings.learner(engine)
        learner.model.classifier.dense.register_forward_hook(lambda *call: seen.add(call[2].dtype))
        return learner

    settings = recipe("finetuned", precision=precision, epochs=4)
    trained = settings.train(TRAIN, HELD_OUT, engine, learner=make)
    assert (seen, trained.learner.model.dtype) == ({kind, torch.float32}, torch.float32)
    assert trained.facts["validation loss"] < 0.3


def test_divergence_and_a_full_memory_name_their_remedies(small, monkeypatch):
    monkeypatch.setattr(Learner, "loss", lambda own, batch: own.logits(batch).sum() * torch.nan)
    with pytest.raises(InputError, match="Lower learning_rate"):
        mgt_core.train(ROWS, detector=small("finetuned"))
    monkeypatch.setattr(Learner, "loss", lambda own, batch: torch.empty(2**50, device=own.encoder.device))
    with pytest.raises(InputError, match="raise accumulation"):
        mgt_core.train(ROWS, detector=small("finetuned"))


def test_an_estimate_scales_each_part_by_how_often_it_runs(recipe, engine, monkeypatch):
    laps, sizes, gradients = iter([0, 1, 10, 100, 1000]), [], Stepper.gradients
    monkeypatch.setattr(loop.Stopwatch, "lap", lambda watch: next(laps))
    monkeypatch.setattr(Stepper, "gradients", lambda *given: (sizes.extend(map(len, given[1])), gradients(*given))[1])
    seconds = recipe("finetuned", epochs=3).estimate(TRAIN, HELD_OUT * 6, engine)
    assert sorted(sizes) == [2, 4, 8, 8]  # a first step that is not timed, and then 20 of the 40 texts
    assert seconds == 2 * (1 + 10 * 3 + 100 * 4) + 1000 * 4 * 60 / 20
    assert [duration(each) for each in (59, 61, 600, 9000)] == [
        "under a minute", "about 60 seconds", "about 10 minutes", "about 2.5 hours"
    ]  # fmt: skip


def test_a_folder_on_the_hub_loads_by_its_id_without_code_or_pickles(small, head, tmp_path):
    folders = {
        f"someone/{name}": mgt_core.train(ROWS, detector=small(name)).path for name in ("finetuned", "detective")
    }
    expected = [item.score for item in mgt_core.score(HELD_OUT[:1], detectors=list(folders.values()))]
    repos = {
        name: {f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
        | {"extra.py": b"", "pytorch_model.bin": b"."}
        for name, folder in (folders | {"someone/plain": Path(head)}).items()
    }
    program = f"""
import mgt_core
for name in ("finetuned", "detective", "plain", "missing"):
    try:
        print(mgt_core.detect({HELD_OUT[0].text!r}, detectors=f"hf:someone/{{name}}", no_cache=True)[0].score)
    except mgt_core.contracts.InputError as error:
        print(error)
"""
    with serving(hub(repos)) as address:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        *scores, plain, missing = python("-c", program, env=kept | settings, stdout=subprocess.PIPE).stdout.splitlines()
    assert list(map(float, scores)) == pytest.approx(expected, abs=1e-5)
    assert ("classifier:model=someone/plain" in plain, "hf auth login" in missing) == (True, True)
    assert not [file for file in (tmp_path / "hub").rglob("*") if file.suffix in (".py", ".bin")]
