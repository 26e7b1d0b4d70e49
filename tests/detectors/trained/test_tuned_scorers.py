"""ImBD and DDL, each against a plain form of its loss."""

import math
import shutil

import pytest
import torch
from mgt_core.detectors.trained.tuning import discrepancy
from transformers import AutoModelForCausalLM, AutoTokenizer

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Loss, Monitor
from mgt_core.workflows.train import estimate
from tests import synthetic

ROWS = synthetic.split_pairs(8, 5, 6)
RECORDS = synthetic.records([*synthetic.pairs(1, sentences=3), *synthetic.pairs(1, 1, sentences=5)])
each = pytest.mark.parametrize("name", ["imbd", "ddl"])


def rows_of(network, ids):
    return network(torch.tensor([ids])).logits[0, :-1].double().log_softmax(1)


def total(network, ids):
    return sum(row[token] for row, token in zip(rows_of(network, ids), ids[1:], strict=True))


def curvature(network, ids):
    rows = rows_of(network, ids)
    means = (rows.exp() * rows).sum(1)
    return (total(network, ids) - means.sum()) / ((rows.exp() * rows**2).sum(1) - means**2).sum().sqrt()


def moved(learner):
    """As after some training."""
    torch.manual_seed(0)
    for name, weights in learner.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.05)
    return learner.eval()


def test_imbd_s_loss_starts_at_ln_2_and_compares_sums_with_the_frozen_model(recipe, engine, model):
    learner, frozen = recipe("imbd").learner(engine), AutoModelForCausalLM.from_pretrained(model)
    batch = learner.examples(RECORDS)
    assert learner.eval().loss(batch).item() == pytest.approx(math.log(2), abs=1e-5)
    found = moved(learner).loss(batch).item()
    rewards = [[total(learner.model, ids) - total(frozen, ids) for ids in (e.extra.ids, e.ids)] for e in batch]
    losses = [math.log1p(math.exp(-0.05 * (machine - human).item())) for human, machine in rewards]
    assert found == pytest.approx(sum(losses) / 2, abs=1e-4)
    assert found != pytest.approx(math.log(2), abs=1e-3)


def test_ddl_s_loss_and_gradient_are_those_of_the_plain_formula_whatever_the_padding(recipe, engine):
    learner = moved(recipe("ddl").learner(engine))
    batch, trained = learner.examples(RECORDS), [p for p in learner.parameters() if p.requires_grad]
    plain = sum(
        curvature(learner.model, e.extra.ids).abs() + (100 - curvature(learner.model, e.ids)).abs() for e in batch
    )
    found = learner.loss(batch)
    assert found.item() == pytest.approx(plain.item() / 2, abs=1e-3)
    for ours, theirs in zip(torch.autograd.grad(found, trained), torch.autograd.grad(plain / 2, trained), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-3, rtol=1e-3)
    assert learner.outcomes(torch.tensor([[3.0, 40.0]]), batch[:1]).tolist() == [[63, 37]]


def test_the_loss_trains_the_very_score_that_is_reported(model):
    text, network = ROWS[0]["text"], AutoModelForCausalLM.from_pretrained(model)
    ids = AutoTokenizer.from_pretrained(model)(text)["input_ids"]
    [scored] = mgt_core.detect(text, detectors=f"fast-detectgpt:model={model}")
    assert discrepancy(rows_of(network, ids), torch.tensor(ids[1:])).item() == pytest.approx(scored.raw, abs=1e-3)


@each
def test_training_lowers_the_loss_changes_only_attention_and_saves_a_plain_model(name, small, sibling, tmp_path):
    def merit(folder):
        network, words = (auto.from_pretrained(folder) for auto in (AutoModelForCausalLM, AutoTokenizer))
        pairs = [[words(row["text"])["input_ids"][:64] for row in ROWS[n : n + 2]] for n in range(0, len(ROWS), 2)]
        if name == "imbd":
            return sum(total(network, machine) - total(network, human) for human, machine in pairs).item()
        return sum(curvature(network, machine) - curvature(network, human).abs() for human, machine in pairs).item()

    trained = mgt_core.train(ROWS, detector=small(name, model=sibling, epochs=4, batch_size=2, train_size=12))
    assert trained.summary.training | {"training pairs": 6, "pairs made at random": 0} == trained.summary.training
    folder = shutil.move(trained.path, tmp_path / "moved")
    assert merit(folder / "weights") > merit(sibling) + 1
    plain = f"fast-detectgpt:model={folder / 'weights'},max_tokens=64"
    one, other = mgt_core.detect(ROWS[0]["text"], detectors=[folder, plain])
    assert one.raw == other.raw
    before, after = (AutoModelForCausalLM.from_pretrained(f).state_dict() for f in (sibling, folder / "weights"))
    assert [key for key in before if not torch.equal(before[key], after[key])] == ["transformer.h.0.attn.c_attn.weight"]


@each
def test_a_stopped_run_resumes_and_ends_as_an_undisturbed_one(name, small):
    spec = small(name, epochs=2, batch_size=2)
    stopping = Monitor(lambda event: isinstance(event, Loss) and event.step == 3 and stopping.cancel())
    with pytest.raises(Cancelled):
        mgt_core.train(ROWS, detector=spec, monitor=stopping)
    resumed, whole = (mgt_core.train(ROWS, detector=spec) for _ in range(2))
    assert (resumed.fit, resumed.summary.losses) == (whole.fit, whole.summary.losses)


@each
def test_it_estimates_its_time_and_refuses_an_encoder(name, small, backbone):
    assert "takes" in estimate(ROWS, detector=small(name))
    with pytest.raises(InputError, match="both directions"):
        mgt_core.train(ROWS, detector=small(name, model=backbone))
