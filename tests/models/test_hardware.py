"""Precisions, several devices and full memory. No test here needs a GPU."""

import numpy as np
import pytest
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode

import mgt_core
from mgt_core.contracts import InputError, Message, TokenRequest
from mgt_core.engine import forward
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.generate import local, sampling
from mgt_core.models import devices, pool
from mgt_core.models.costs import WORKING, CostMeter, Work
from mgt_core.models.loading import Loaded
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2) for n in range(8)]
PRECISIONS = [{"dtype": "bfloat16"}, {"dtype": "float16"}, {"quantization": "8bit"}, {"quantization": "4bit"}]


def raws(spec, **options):
    return [answer.raw for answer in mgt_core.detect(TEXTS, detectors=spec, no_cache=True, **options)]


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_a_lower_precision_takes_less_memory_and_moves_scores_a_little(monitor, model, precision):
    full, less = (LocalEngine(monitor, device="cpu", cache=False, **each) for each in ({}, precision))
    assert less.load([model], "causal")[0].bytes < full.load([model], "causal")[0].bytes
    exact, rough = (engine.token_stats(TokenRequest(model), TEXTS)[1] for engine in (full, less))
    assert 0 < abs(rough.log_prob.mean() - exact.log_prob.mean()) < 0.1
    # Sums that were taken in 16 bits would have no more digits than 16 bits hold.
    assert (rough.cross_entropy != rough.cross_entropy.astype(np.float16)).mean() > 0.9
    assert None not in raws(f"dna-gpt:model={model},generations=2,new_tokens=4", **precision)


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_a_calibration_holds_at_its_own_precision_alone(model, data, precision):
    trained = mgt_core.train(data, detector=f"log-rank:model={model}", limit=20, **precision)
    assert mgt_core.detect(TEXTS[1], detectors=trained.path, **precision)[0].verdict == "machine"
    for other in ({}, *(each for each in PRECISIONS if each != precision)):
        with pytest.raises(InputError, match=f"fitted at .*{next(iter(precision.values()))}"):
            mgt_core.detect(TEXTS[1], detectors=trained.path, **other)


def scarce(monkeypatch, module, name, room, error):
    """Make a function fail when its batch is over `room`, and list the batches that it was given."""
    sizes, real = [], getattr(module, name)

    def limited(*given):
        sizes.append(len(next(each for each in reversed(given) if isinstance(each, list))))
        if sizes[-1] > room:
            raise error
        return real(*given)

    monkeypatch.setattr(module, name, limited)
    return sizes


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_a_batch_that_does_not_fit_is_halved_and_the_run_goes_on(model, mixed, monkeypatch, monitor, events, error):
    expected = raws(f"likelihood:model={model}")
    sizes = scarce(monkeypatch, forward, "_run_batch", 3, error)
    assert raws(f"likelihood:model={model}", batch_size=8, monitor=monitor) == pytest.approx(expected, abs=1e-5)
    assert sizes == [8, 4, 2, 2, 2, 2]
    assert Message("Memory ran out on a batch of 4. Going on with batches of 2.") in events


def test_writing_is_halved_too(model, monkeypatch):
    spec = f"dna-gpt:model={model},generations=4,new_tokens=8"
    expected = raws(spec)
    assert local.generate is sampling.generate
    sizes = scarce(monkeypatch, local, "generate", 2, torch.OutOfMemoryError())
    assert raws(spec) == pytest.approx(expected, abs=1e-4)
    assert sizes[:3] == [4, 2, 2]


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [(torch.OutOfMemoryError(), InputError, "--quantization 4bit"), (RuntimeError("a fault"), RuntimeError, "a fault")],
)
def test_what_halving_cannot_cure_is_an_error(model, monkeypatch, error, raised, message):
    scarce(monkeypatch, forward, "_run_batch", 0, error)
    with pytest.raises(raised, match=message):
        raws(f"likelihood:model={model}")


def test_a_model_that_does_not_fit_first_displaces_the_idle_ones(engine, model, sibling, monkeypatch):
    models, real = pool.ModelPool(), pool.load

    def one_at_a_time(*given):
        if models.sources():
            raise torch.OutOfMemoryError
        return real(*given)

    monkeypatch.setattr(pool, "load", one_at_a_time)
    placed = [(engine.resolve(name), "cpu") for name in (model, sibling)]
    for each in placed:
        models.get([each], "causal", engine.monitor)
    assert models.sources() == [sibling]
    with pytest.raises(InputError, match="does not fit"):
        models.get(placed, "causal", engine.monitor)


def test_the_models_of_a_pair_go_to_different_devices_and_stay_there(monitor, model, sibling, rewriter, monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: name)
    monkeypatch.setattr(pool.POOL, "get", lambda placed, *rest: [device for _, device in placed])
    engine = LocalEngine(monitor, device="cuda:0, cuda:1")
    assert engine.load([model], "causal") + engine.load([rewriter], "causal") == ["cuda:0", "cuda:1"]
    assert engine.load([sibling, model], "causal") == ["cuda:1", "cuda:0"]


def test_a_pass_over_two_devices_never_mixes_their_tensors(engine, model, monkeypatch):
    """torch's fake tensors hold no numbers, but fail as real ones do when their devices differ."""
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device: None)
    vocabulary = engine.vocabulary(model)

    def on(device):
        table = torch.empty(len(vocabulary.tokenizer), len(vocabulary.tokenizer), device=device)

        def network(input_ids, use_cache):
            return [torch.nn.functional.embedding(input_ids, table) + input_ids.unsqueeze(-1)]

        return Loaded(vocabulary.info, vocabulary.tokenizer, transformers.GPT2Config(), network, device)

    with FakeTensorMode(allow_non_fake_inputs=True):
        models = [on("meta:0"), on("meta:1")]
        with pytest.raises(RuntimeError, match="device"):
            models[0].model(torch.zeros(1, 2, dtype=torch.long, device="meta:1"), False)
        windows = [*forward._windows(0, [5, 6, 7], 8, 0), *forward._windows(1, [5, 6], 8, 0)]
        found = forward._run_batch(models, {(0, 1): 3, (1, 1): 0}, windows)
    assert [(str(table.device), *table.shape) for table, _, _ in found.values()] == [("meta:0", 5, 8), ("meta:1", 5, 5)]


def test_peak_memory_adds_up_models_and_devices_but_not_passes():
    meter = CostMeter()
    meter.charge("text", [Work(1, {"cuda:0": {"a": 100, WORKING: 7}, "cpu": {"b": 50, WORKING: 1}})] * 2)
    meter.charge("its variant", [Work(3, {"cuda:0": {"c": 200, WORKING: 9}})])
    [usage] = meter.usages(["text"], 0.5)
    assert (usage.seconds, usage.gpu_bytes, usage.peak_bytes, usage.device) == (5.5, 309, 360, "cpu,cuda:0")


def test_four_bits_give_the_same_scores_on_a_cpu_with_a_bfloat16_kernel(model, monkeypatch):
    from mgt_core.models.pool import POOL

    scores = []
    for has_kernel in (False, True):
        monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda answer=has_kernel: answer)
        monkeypatch.setattr(POOL, "_models", type(POOL._models)())
        options = {"quantization": "4bit", "no_cache": True, "device": "cpu"}
        scores += [
            each.score for each in mgt_core.detect(synthetic.text(0), detectors=f"likelihood:model={model}", **options)
        ]
    assert scores[0] == scores[1] < 0
