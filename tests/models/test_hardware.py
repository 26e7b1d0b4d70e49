"""Precisions, several devices and full memory. No test here needs a GPU."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest
import torch
import transformers

import mgt_core
from mgt_core.contracts import InputError, Message, TokenRequest
from mgt_core.engine import forward
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.generate import decoding, local
from mgt_core.models import batching, devices
from mgt_core.models.costs import WORKING, CostMeter, Work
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


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("Invalid buffer size: 18.31 GB"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
    ],
)
def test_a_batch_that_does_not_fit_is_halved_and_the_run_goes_on(model, mixed, monkeypatch, monitor, events, error):
    expected = raws(f"likelihood:model={model}")
    sizes = scarce(monkeypatch, forward, "_run_batch", 3, error)
    assert raws(f"likelihood:model={model}", batch_size=8, monitor=monitor) == pytest.approx(expected, abs=1e-5)
    assert sizes == [8, 4, 2, 2, 2, 2]
    assert Message("Memory ran out on a batch of 4. Going on with batches of 2.") in events


def test_writing_is_halved_too(model, monkeypatch):
    spec = f"dna-gpt:model={model},generations=4,new_tokens=8"
    expected = raws(spec)
    assert local.generate is decoding.generate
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
    models, real = devices.ModelPool(), devices.load

    def one_at_a_time(*given):
        if models._models:
            raise torch.OutOfMemoryError
        return real(*given)

    monkeypatch.setattr(devices, "load", one_at_a_time)
    placed = [(engine.resolve(name), "cpu") for name in (model, sibling)]
    for each in placed:
        models.get([each], "causal", engine.monitor)
    assert [loaded.info.source for loaded in models._models.values()] == [sibling]
    with pytest.raises(InputError, match="does not fit"):
        models.get(placed, "causal", engine.monitor)


def test_a_failed_batch_s_tensors_are_freed_before_the_next_attempt(engine, model):
    tensors, alive, done, models = [], [], [], engine.load([model], "causal")

    def run(batch):
        alive.append(sum(tensor() is not None for tensor in tensors))
        tensors.append(weakref.ref(held := torch.zeros(len(batch))))
        if len(held) > 1:
            raise torch.OutOfMemoryError

    gc.disable()
    try:
        for attempt in batching.attempts([[0, 1, 2]], models, engine.monitor):
            with attempt as batch:
                run(batch)
                done.append(batch)
    finally:
        gc.enable()
    assert (done, alive) == ([[0], [1], [2]], [0] * 5)


@pytest.fixture
def two_devices(monkeypatch):
    """Two GPUs if there are two. Otherwise two names for the CPU, which we take for accelerators."""
    if torch.cuda.device_count() > 1:
        return "cuda:0", "cuda:1"
    monkeypatch.setattr(devices, "choose_device", lambda name: name)
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device: None)
    return "cpu:0", "cpu:1"


def test_a_pair_is_split_over_two_devices_stays_there_and_scores_as_on_one(
    monitor, engine, model, sibling, rewriter, two_devices
):
    split, request = LocalEngine(monitor, device=", ".join(two_devices), cache=False), TokenRequest(sibling, model)
    assert tuple(split.load([name], "causal")[0].device for name in (model, rewriter)) == two_devices
    for found, expected in zip(split.token_stats(request, TEXTS), engine.token_stats(request, TEXTS), strict=True):
        assert found.cross_entropy == pytest.approx(expected.cross_entropy, abs=1e-4)
        assert found.log_prob == pytest.approx(expected.log_prob, abs=1e-4)
    assert tuple(loaded.device for loaded in split.load([model, sibling], "causal")) == two_devices
    assert split.meter.usages(TEXTS, 1)[0].device == ",".join(two_devices)


def test_a_pass_over_two_devices_never_mixes_their_tensors(engine, model, monkeypatch):
    """Beside the CPU, torch always has the device meta. It holds no numbers, but refuses tensors from elsewhere."""
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device: None)
    [on_cpu] = engine.load([model], "causal")
    network = transformers.AutoModelForCausalLM.from_pretrained(model).to("meta")
    network.base_model.forward = lambda input_ids, use_cache: [network.base_model.wte(input_ids) + input_ids[..., None]]
    on_meta = dataclasses.replace(on_cpu, model=network, device="meta")
    windows = [forward._Window(0, [5, 6, 7], 0, 0, 3, 0), forward._Window(1, [5, 6], 0, 0, 2, 0)]
    with torch.inference_mode():
        readings = {forward._Reading(on_meta, on_cpu): 3, forward._Reading(on_cpu, on_cpu): 0}
        found, _ = forward._run_batch(readings, windows)
    assert [(str(table.device), *table.shape) for table in found.values()] == [("meta", 5, 8), ("cpu", 5, 5)]


def test_peak_memory_adds_up_models_and_devices_but_not_passes():
    meter = CostMeter()
    for _ in range(2):
        meter.charge("text", Work(1, {"cuda:0": {"a": 100, WORKING: 7}, "cpu": {"b": 50, WORKING: 1}}))
    meter.charge("its variant", Work(3, {"cuda:0": {"c": 200, WORKING: 9}}))
    [usage] = meter.usages(["text"], 0.5)
    assert (usage.seconds, usage.gpu_bytes, usage.peak_bytes, usage.device) == (5.5, 309, 360, "cpu,cuda:0")


def test_four_bits_give_the_same_scores_on_a_cpu_with_a_bfloat16_kernel(model, monkeypatch):
    scores = []
    for has_kernel in (False, True):
        monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda answer=has_kernel: answer)
        monkeypatch.setattr(devices.POOL, "_models", type(devices.POOL._models)())
        options = {"quantization": "4bit", "no_cache": True, "device": "cpu"}
        scores += [
            each.score for each in mgt_core.detect(synthetic.text(0), detectors=f"likelihood:model={model}", **options)
        ]
    assert scores[0] == scores[1] < 0
