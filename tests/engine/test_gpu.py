"""What only a real GPU can show. The CPU is the reference."""

import warnings

import pytest
import torch

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Loss, Monitor, registry
from mgt_core.contracts.specs import format_spec
from mgt_core.engine import forward
from mgt_core.engine.engine import LocalEngine
from tests import synthetic

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]

ROWS = synthetic.marked(synthetic.split_pairs(16, 5, 6))
TEXTS = [synthetic.text(n, n % 2, sentences=12 + 3 * n) for n in range(4)]
SMALL = {"perturbations": 3, "copies": 3, "generations": 3, "new_tokens": 20}
each_recipe = pytest.mark.parametrize("name", registry.group("detectors", "trained"))


def raws(spec, device, **options):
    options = {"dtype": "float32"} | options
    return [answer.raw for answer in mgt_core.detect(TEXTS, detectors=spec, device=device, no_cache=True, **options)]


@pytest.mark.parametrize("name", registry.group("detectors", "zero-shot"))
def test_a_zero_shot_detector_agrees_with_the_cpu(name, request, monkeypatch):
    monkeypatch.setattr("mgt_core.engine.generate.local.reply_tokens", lambda tokens: 8)
    plugin, stand_ins = (
        registry.find("detectors", name),
        {"observer": "model", "performer": "sibling", "base": "sibling"},
    )
    models = {key: request.getfixturevalue(stand_ins.get(key, key)) for key in plugin().models()}
    spec = format_spec(name, models | {key: size for key, size in SMALL.items() if key in plugin.model_fields})
    tolerance = {"rel": 0.1, "abs": 0.1} if "lastde" in name else {"rel": 1e-3, "abs": 1e-3}
    assert raws(spec, "cuda") == [pytest.approx(raw, **tolerance) for raw in raws(spec, "cpu")]


@pytest.mark.parametrize(
    "options",
    [*({"dtype": name} for name in ("auto", "bfloat16", "float16")), *({"quantization": f"{n}bit"} for n in (8, 4))],
    ids=str,
)
def test_a_lower_precision_moves_scores_a_little(options, model, small):
    for spec in (
        f"likelihood:model={model}",
        f"classifier:model={mgt_core.train(ROWS, detector=small('finetuned')).path}",
    ):
        exact, found = raws(spec, "cuda"), raws(spec, "cuda", **options)
        assert exact != found == pytest.approx(exact, rel=0.2, abs=0.2)


@each_recipe
@pytest.mark.parametrize(
    "settings",
    [{}, {"precision": "float32"}, {"precision": "float16"}, {"adapter": "qlora", "precision": "bfloat16"}],
    ids=str,
)
def test_what_trains_on_a_gpu_scores_alike_on_a_cpu(name, settings, small):
    trained = mgt_core.train(ROWS, detector=small(name, epochs=6, **settings), device="cuda", dtype="float32")
    result = trained.summary.results[1]
    assert (result.metrics["auroc"].value, result.cost.device, result.cost.peak_gpu_memory_mb > 0) == (
        1,
        "cuda:0",
        True,
    )
    assert raws(trained.path, "cuda") == pytest.approx(raws(trained.path, "cpu"), abs=5e-3)


@each_recipe
def test_a_training_resumes_on_a_gpu(name, small):
    spec = small(name, epochs=2, precision="float16")
    stopping = Monitor(lambda event: isinstance(event, Loss) and event.step == 5 and stopping.cancel())
    with pytest.raises(Cancelled):
        mgt_core.train(ROWS, detector=spec, device="cuda", monitor=stopping)
    resumed, whole = (mgt_core.train(ROWS, detector=spec, device="cuda").summary.losses for _ in range(2))
    assert [loss.value for loss in resumed] == pytest.approx([loss.value for loss in whole], abs=0.02)


@pytest.fixture
def cramped():
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1e8) / total)
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_scoring_halves_its_batch_and_training_says_what_to_do_when_memory_is_full(
    model, small, request, monitor, events
):
    rows, spec = synthetic.pairs(400, sentences=35), f"likelihood:model={model}"
    expected = [item.raw for item in mgt_core.score(rows, detectors=spec, no_cache=True, dtype="float32")]
    request.getfixturevalue("cramped")
    found = mgt_core.score(rows, detectors=spec, no_cache=True, batch_size=800, dtype="float32", monitor=monitor)
    assert [item.raw for item in found] == pytest.approx(expected, abs=1e-4)
    assert any("Memory ran out on a batch" in getattr(event, "text", "") for event in events)
    with pytest.raises(InputError, match="raise accumulation"):
        mgt_core.train(rows, detector=small("finetuned", batch_size=800, max_tokens=512))


def test_a_batch_never_waits_for_the_device(monitor, model):
    """torch itself reports each wait. transformers has one, before a model's first layer."""
    [loaded] = LocalEngine(monitor, device="cuda").load([model], "causal")
    windows = [forward._Window(n, list(range(5, 50 + n)), 0, 0, 45 + n, n) for n in range(8)]
    with torch.inference_mode(), warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            _, timeline = forward._run_batch({forward._Reading(loaded, loaded): 10}, windows)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(wait.message) for wait in waits) <= 1
    assert 0 < timeline.seconds()[loaded] < 60


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are no two CUDA devices")
def test_ray_gives_each_gpu_a_worker_and_the_local_scores(model, monitor, events):
    rows, options = synthetic.pairs(400), {"detectors": f"fast-detectgpt:model={model}", "no_cache": True}
    spread = mgt_core.score(rows, engine="ray", workers=2, monitor=monitor, **options)
    assert any("2 Ray workers on cuda" in getattr(event, "text", "") for event in events)
    expected = [item.raw for item in mgt_core.score(rows, **options)]
    assert [item.raw for item in spread] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", ["imbd", "ddl"])
@pytest.mark.parametrize("settings", [{}, {"adapter": "qlora"}], ids=str)
def test_a_scorer_that_is_tuned_on_a_gpu_scores_alike_on_a_cpu(name, settings, small):
    trained = mgt_core.train(ROWS, detector=small(name, **settings), device="cuda", dtype="float32")
    assert raws(trained.path, "cuda") == pytest.approx(raws(trained.path, "cpu"), abs=5e-3)
