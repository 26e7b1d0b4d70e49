"""Which precision a run chooses, and what a threshold means in another one."""

import json
from dataclasses import replace

import pytest

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import devices
from tests import synthetic

PRECISIONS = [{}, {"dtype": "bfloat16"}, {"dtype": "float16"}, {"quantization": "8bit"}, {"quantization": "4bit"}]
HUMANS = [{"text": synthetic.text(n, 0), "label": 0} for n in range(40)]
NEW = [synthetic.text(f"new {n}", n % 4 == 0) for n in range(24)]


@pytest.mark.parametrize(
    ("device", "config", "expected"),
    [
        ("cpu", {"dtype": "bfloat16"}, "float32"),
        ("mps", {}, "float32"),
        ("cuda:0,cpu", {}, "float32"),
        ("cuda:0", {"dtype": "float32", "model_type": "gpt_neo"}, "float16"),
        ("cuda:0", {"torch_dtype": "bfloat16"}, "bfloat16"),
        ("cuda:0,cuda:1", {"model_type": "t5"}, "bfloat16"),
    ],
)
def test_auto_is_sixteen_bits_on_cuda_alone(monitor, tmp_path, monkeypatch, device, config, expected):
    monkeypatch.setattr(devices, "choose_device", lambda name: name)
    monkeypatch.setattr(devices, "device_name", lambda name: name)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert LocalEngine(monitor, device=device).resolve(str(tmp_path)).dtype == expected
    assert LocalEngine(monitor, device=device, dtype="float32").resolve(str(tmp_path)).dtype == "float32"


def flags(folder, **options):
    answers = mgt_core.detect(NEW, detectors=folder, any_text=True, **options)
    return {answer.name: answer.score for answer in answers if answer.score > answer.threshold}


@pytest.mark.parametrize("fitted", PRECISIONS[:2] + PRECISIONS[-1:], ids=str)
def test_a_text_is_flagged_in_another_precision_only_if_it_is_in_the_certified_one(model, fitted):
    folder = mgt_core.train(HUMANS, detector=f"likelihood:model={model}", fpr=0.3, **fitted).path
    certified = flags(folder, **fitted)
    for other in PRECISIONS:
        found = flags(folder, **other)
        assert len(found) >= 6
        assert found.items() <= certified.items()


def test_that_holds_however_far_the_scores_drift(model, monkeypatch, monitor, events):
    folder = mgt_core.train(HUMANS, detector=f"likelihood:model={model}", fpr=0.3).path
    certified, token_stats = flags(folder), LocalEngine.token_stats

    def drifting(engine, request, texts):
        shift = 5 * (engine.resolve(request.model).dtype != "float32")
        return [replace(each, log_prob=each.log_prob + shift) for each in token_stats(engine, request, texts)]

    monkeypatch.setattr(LocalEngine, "token_stats", drifting)
    assert flags(folder, dtype="bfloat16", monitor=monitor) == certified
    told = " ".join(getattr(event, "text", "") for event in events)
    assert f"moved by up to 5, and {len(NEW) - len(certified)} fell below the threshold" in told


def test_a_new_certificate_is_for_the_precision_of_its_run(model, monkeypatch):
    first = mgt_core.train(HUMANS, detector=f"likelihood:model={model}", fpr=0.3).path
    load = LocalEngine.load

    def small_memory(engine, names, task):
        if not engine.quantization:
            raise InputError("It does not fit.")
        return load(engine, names, task)

    monkeypatch.setattr(LocalEngine, "load", small_memory)
    with pytest.raises(InputError, match=r"fitted in float32.*does not fit.*--fpr RATE"):
        flags(first, quantization="4bit")
    others = [{"text": synthetic.text(f"other {n}", 0), "label": 0} for n in range(40)]
    second = mgt_core.train(others, detector=first, fpr=0.3, quantization="4bit")
    assert second.fit.models["model"].quantization == "4bit"
    assert len(flags(second.path, quantization="4bit")) >= 6


def test_auto_never_writes_a_build_again_in_another_precision(model, tmp_path, monkeypatch):
    options = {"generator": model, "min_words": 5, "untrimmed": True, "out": tmp_path / "built"}
    first = mgt_core.build(HUMANS[:3], dtype="float32", **options)
    monkeypatch.setattr(LocalEngine, "_chosen_dtype", property(lambda run: run.dtype.replace("auto", "bfloat16")))
    with pytest.raises(InputError, match="pass --dtype float32"):
        mgt_core.build(HUMANS[:3], **options)
    assert mgt_core.build(HUMANS[:3], dtype="float32", **options).dataset.records == first.dataset.records
