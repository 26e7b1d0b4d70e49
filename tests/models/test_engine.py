"""The shared pass against a plain float64 computation, and what the engine saves."""

import dataclasses

import numpy as np
import pytest
import torch
import transformers

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Progress, TokenRequest
from mgt_core.models import batching, devices
from mgt_core.models.engine import LocalEngine
from mgt_core.models.pool import ModelPool
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2, sentences=n + 1) for n in range(7)]
ROWS = synthetic.pairs(3)


def log_probabilities(folder, ids):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        return network(torch.tensor([ids])).logits[0].double().log_softmax(-1).numpy()


def token_ids(folder, text):
    return transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]


def assert_plain(engine, model, reference=None):
    for text, found in zip(TEXTS, engine.token_stats(TokenRequest(model, reference), TEXTS), strict=True):
        ids = token_ids(model, text)
        log_p, q = log_probabilities(model, ids), np.exp(log_probabilities(reference or model, ids))
        chosen = log_p[np.arange(len(ids) - 1), ids[1:]]
        mean = (q * log_p).sum(1)
        sorted_ranks = [np.argsort(-row).tolist().index(next) + 1 for row, next in zip(log_p, ids[1:], strict=False)]
        assert found.log_prob == pytest.approx(chosen, abs=1e-4)
        assert np.abs(found.rank - sorted_ranks).sum() <= 1  # two all but equal logits may swap
        assert [*found.cross_entropy, found.last_cross_entropy] == pytest.approx(-mean, abs=1e-4)
        assert found.variance == pytest.approx(((q * log_p**2).sum(1) - mean**2)[:-1], abs=1e-3)


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_statistics_equal_a_plain_pass_in_any_batch(monitor, model, sibling, batch_size):
    engine = LocalEngine(monitor, device="cpu", batch_size=batch_size)
    assert_plain(engine, model)
    assert_plain(engine, model, reference=sibling)


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("LlamaConfig", {}),
        ("Qwen2Config", {"num_key_value_heads": 2}),
        ("GPTNeoXConfig", {}),
        ("Gemma2Config", {"num_key_value_heads": 2, "head_dim": 16, "final_logit_softcapping": 0.2}),
    ],
)
def test_other_architectures_equal_a_plain_pass(engine, tiny, tmp_path, config, settings):
    assert_plain(engine, tiny.untrained(tmp_path / "model", getattr(transformers, config), **settings))


def test_a_long_text_is_read_whole_in_overlapping_windows(engine, model):
    text = synthetic.text(0, sentences=100)
    ids = token_ids(model, text)
    [found] = engine.token_stats(TokenRequest(model), [text])
    assert len(found.log_prob) == len(ids) - 1 > 2 * 256
    for start, first in ((0, 0), (192, 256)):
        rows = log_probabilities(model, ids[start : start + 256])[first - start :]
        expected = rows[np.arange(len(rows)), ids[first + 1 : start + 257]]
        assert found.log_prob[first : start + 256] == pytest.approx(expected, abs=1e-4)


def test_a_spelled_out_control_token_is_ordinary_text(engine, model):
    [found] = engine.token_stats(TokenRequest(model), ["A<|endoftext|>"])
    assert len(found.rank) > 5


def test_each_model_reads_each_text_once_for_all_detectors(model, sibling, passes):
    detectors = [f"{name}:model={model}" for name in ("likelihood", "gltr", "fast-detectgpt")]
    detectors += [
        f"fast-detectgpt:model={model},reference={sibling}",
        f"binoculars:observer={model},performer={sibling}",
    ]
    mgt_core.score([*ROWS, ROWS[0] | {"id": "copy"}], detectors=detectors, no_cache=True)
    assert sorted(passes) == sorted((name, row["text"]) for name in (model, sibling) for row in ROWS)


def test_a_repeat_or_an_added_detector_runs_no_model(model, passes):
    first = mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
    passes.clear()
    assert mgt_core.score(ROWS, detectors=[f"likelihood:model={model}", f"lrr:model={model}"])[::2] == first
    assert not passes


@pytest.mark.parametrize("options", [{"no_cache": True}, {"dtype": "bfloat16"}])
def test_the_cache_is_not_used_when_off_or_at_another_precision(model, passes, options):
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}", **options)
    assert len(passes) == 2 * len(ROWS)


def test_new_weights_in_the_same_folder_give_new_scores(tiny, tmp_path):
    scores = [mgt_core.score(ROWS, detectors=f"rank:model={tiny.gpt2(tmp_path / 'm', seed)}") for seed in (1, 2)]
    assert scores[0] != scores[1]


def test_a_stopped_run_resumes_without_scoring_a_text_twice(model, passes):
    rows = synthetic.pairs(40)
    monitor = Monitor(lambda event: isinstance(event, Progress) and event.done and monitor.cancel())
    with pytest.raises(Cancelled):
        mgt_core.score(rows, detectors=f"rank:model={model}", device="cpu", monitor=monitor)
    mgt_core.score(rows, detectors=f"rank:model={model}")
    finished = passes[:24]
    assert all(passes.count(each) == 1 for each in finished)
    assert len(set(passes)) == len(rows)


def test_a_damaged_cache_says_how_to_recover(home):
    (home / "cache").mkdir(parents=True)
    (home / "cache/scores-v1.sqlite3").write_text("not a database" * 100)
    with pytest.raises(InputError, match="Delete that file"):
        mgt_core.score(ROWS, detectors="stylometric")


def test_the_pool_drops_the_least_recently_used_model(engine, tiny, tmp_path, model, sibling, monkeypatch):
    pool, third = ModelPool(), tiny.gpt2(tmp_path / "third", seed=3)

    def use(*names):
        return pool.get([engine.resolve(name) for name in names], "causal", "cpu", engine.monitor)

    [loaded] = use(model)
    monkeypatch.setenv("MGT_MODEL_MEMORY_GB", str(2.5 * loaded.bytes / 1e9))
    use(sibling)
    assert use(model)[0] is loaded
    use(third)
    assert pool.sources() == [model, third]
    assert len(use(model, sibling, third)) == len(pool.sources()) == 3


def test_batches_are_sorted_by_length_and_within_the_token_budget():
    lengths = np.random.default_rng(0).integers(2, 600, 300).tolist()
    batches = list(batching.batches(lengths, "cpu", None))
    assert sorted(index for batch in batches for index in batch) == list(range(300))
    assert [lengths[index] for batch in batches for index in batch] == sorted(lengths, reverse=True)
    assert max(len(batch) * lengths[batch[0]] for batch in batches) <= 1024


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda:0"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_chosen_and_a_missing_one_refused(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.choose_device("auto") == chosen
    with pytest.raises(InputError, match="not available"):
        devices.choose_device("cuda:1")


def test_a_bfloat16_checkpoint_runs_in_float32(engine, tiny, tmp_path, model):
    halved = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16)
    [loaded] = engine.load([tiny.save(tmp_path / "half", halved, tiny.tokenizer())], "causal")
    assert loaded.model.dtype == torch.float32


def test_models_that_would_give_wrong_numbers_are_refused(engine, tiny, tmp_path, model, encoder):
    request = TokenRequest(model)
    transformers.AutoModelForCausalLM.from_pretrained(model).save_pretrained(tmp_path / "bare")
    for change, message in (
        ({"model": encoder}, "both directions"),
        ({"model": str(tmp_path / "bare")}, "tokenizer"),
        ({"model": str(tmp_path)}, "no config.json"),
        ({"model": "/no/such/folder"}, "neither a folder nor a Hub id"),
        ({"reference": tiny.gpt2(tmp_path / "other", words=tiny.tokenizer(300))}, "different tokenizers"),
    ):
        with pytest.raises(InputError, match=message):
            engine.token_stats(dataclasses.replace(request, **change), TEXTS)
