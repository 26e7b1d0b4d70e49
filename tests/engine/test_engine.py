"""The shared pass against a plain float64 computation, and what the engine saves."""

import dataclasses

import numpy as np
import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing

import mgt_core
from mgt_core.contracts import Cancelled, InputError, Monitor, Progress, TokenRequest
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import batching, devices
from mgt_core.models.devices import ModelPool
from tests import synthetic

TEXTS = [synthetic.text(n, n % 2, sentences=n + 1) for n in range(7)]
ROWS = synthetic.pairs(3)


def log_probabilities(folder, ids):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        return network(torch.tensor([ids])).logits[0].double().log_softmax(-1).numpy()


def sources(pool):
    return [loaded.info.source for loaded in pool._models.values()]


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
        assert found.top_log_prob == pytest.approx(log_p.max(1)[:-1], abs=1e-4)
        assert found.variance == pytest.approx(((q * log_p**2).sum(1) - mean**2)[:-1], abs=1e-3)


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_statistics_equal_a_plain_pass_in_any_batch(monitor, model, sibling, batch_size, mixed):
    engine = LocalEngine(monitor, device="cpu", batch_size=batch_size)
    assert_plain(engine, model)
    assert_plain(engine, model, reference=sibling)


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("LlamaConfig", {}),
        ("Qwen2Config", {"num_key_value_heads": 2}),
        ("GPTNeoXConfig", {}),
        ("GPTJConfig", {"rotary_dim": 8}),
        ("FalconConfig", {}),
        ("GPTNeoConfig", {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 8}),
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


def test_every_window_begins_with_bos_if_the_tokenizer_adds_it(engine, tiny, tmp_path):
    words = tiny.tokenizer()
    words.bos_token = tiny.END
    words.backend_tokenizer.post_processor = TemplateProcessing(f"{tiny.END} $A", special_tokens=[(tiny.END, 0)])
    model, text = tiny.gpt2(tmp_path / "model", words=words), synthetic.text(0, sentences=100)
    ids, [found] = token_ids(model, text), engine.token_stats(TokenRequest(model), [text])
    rows = log_probabilities(model, [ids[0], *ids[193:448]])[64:]
    assert ids[0] == 0
    assert found.log_prob[256:448] == pytest.approx(rows[np.arange(192), ids[257:449]], abs=2e-6)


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


def test_a_detector_that_needs_no_more_statistics_or_samples_is_added_without_a_model(model, no_models):
    added = [f"@fast:model={model}", f"lastde-pp:model={model},samples=50,max_tokens=512"]
    fresh = mgt_core.score(ROWS, detectors=added, no_cache=True)
    mgt_core.score(ROWS, detectors=f"lastde-pp:model={model},max_tokens=null")
    no_models()
    assert mgt_core.score(ROWS, detectors=added) == fresh


def test_more_samples_or_another_seed_read_the_text_again(monitor, model, passes):
    for seed, samples, total in ((0, 0, 1), (0, 3, 2), (0, 2, 2), (0, 4, 3), (1, 0, 3), (1, 2, 4)):
        [found] = LocalEngine(monitor, seed=seed).token_stats(TokenRequest(model, samples=samples), TEXTS[:1])
        assert (found.sampled_log_prob.shape[1], len(passes)) == (samples, total)


def test_a_detector_that_changes_its_statistics_changes_no_other_s(engine, model):
    request = TokenRequest(model, samples=2)
    [first] = engine.token_stats(request, TEXTS[:1])
    first.log_prob[:], first.sampled_log_prob[:] = 1, 1
    [second] = engine.token_stats(request, TEXTS[:1])
    assert max(second.log_prob.max(), second.sampled_log_prob.max()) <= 0


@pytest.mark.parametrize("options", [{"no_cache": True}, {"dtype": "bfloat16"}, {"quantization": "4bit"}])
def test_the_cache_is_not_used_when_off_or_at_another_precision(model, passes, options):
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}")
    mgt_core.score(ROWS, detectors=f"likelihood:model={model}", **options)
    assert len(passes) == 2 * len(ROWS)


def test_samples_come_from_the_reference_and_are_read_under_the_model(engine, model, sibling):
    [found] = engine.token_stats(TokenRequest(model, sibling, samples=1000), TEXTS[3:4])
    errors = (found.sampled_log_prob.mean(1) + found.cross_entropy) / np.sqrt(found.variance / 1000)
    assert found.sampled_log_prob.shape == (len(found.rank), 1000)
    assert abs(errors.mean()) < 0.7 < errors.std() < 1.4


def test_a_cut_text_is_scored_as_its_first_tokens_and_never_stands_in_for_the_whole(model, sibling):
    spec, text = f"binoculars:observer={model},performer={sibling}", synthetic.text(0, sentences=20)
    ids = token_ids(model, text)
    start = transformers.AutoTokenizer.from_pretrained(model).decode(ids[:70])
    [cut] = mgt_core.detect(text, detectors=f"{spec},max_tokens=70")
    whole, alone = mgt_core.detect([text, start], detectors=spec)
    assert (cut.raw, cut.share_read, whole.share_read) == (alone.raw, 70 / len(ids), 1)
    assert whole.raw != cut.raw
    assert mgt_core.detect(text, detectors=f"{spec},max_tokens=80")[0].raw not in (whole.raw, cut.raw)


def test_different_vocabularies_are_refused_before_any_weights_load(tiny, tmp_path, model, no_models):
    other = tiny.gpt2(tmp_path / "other", words=tiny.tokenizer(300))
    no_models()
    for spec in ("fast-detectgpt:model={},reference={}", "dna-detectllm:observer={},performer={}"):
        with pytest.raises(InputError, match="different tokenizers"):
            mgt_core.score(ROWS, detectors=spec.format(model, other))


def test_tokens_added_to_one_model_of_a_pair_refuse_only_the_texts_that_hold_them(engine, tiny, tmp_path, model):
    words = tiny.tokenizer()
    words.add_tokens(["<|extra|>"])
    request = TokenRequest(model, tiny.gpt2(tmp_path / "wider", words=words))
    plain, extra = engine.token_stats(request, [TEXTS[0], "A <|extra|> river."])
    assert np.isfinite(plain.cross_entropy).all()
    assert "different tokens" in str(extra)
    late = [f"{TEXTS[3]} <|extra|>"]
    assert "different tokens" in str(engine.token_stats(request, late)[0])
    assert len(engine.token_stats(dataclasses.replace(request, max_tokens=5), late)[0].rank) == 4


def test_a_model_whose_numbers_overflow_gives_refusals_not_ranks(tiny, tmp_path, model):
    broken = transformers.AutoModelForCausalLM.from_pretrained(model)
    broken.transformer.ln_f.weight.data *= 1e6
    specs = [f"{name}:model={tiny.save(tmp_path / 'loud', broken, tiny.tokenizer())}" for name in ("rank", "dna-gpt")]
    specs.append(f"{specs[-1]},mode=black-box")
    answers = mgt_core.detect(ROWS[0]["text"], detectors=specs, dtype="float16")
    assert [answer.refused for answer in answers] == ["the model's output is not a finite number"] * 3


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


def test_the_pool_drops_the_least_recently_used_model(engine, tiny, tmp_path, model, sibling, monkeypatch):
    pool, third = ModelPool(), tiny.gpt2(tmp_path / "third", seed=3)

    def use(*names):
        return pool.get([(engine.resolve(name), "cpu") for name in names], "causal", engine.monitor)

    [loaded] = use(model)
    monkeypatch.setenv("MGT_MODEL_MEMORY_GB", str(2.5 * loaded.bytes / 1e9))
    use(sibling)
    assert use(model)[0] is loaded
    use(third)
    assert sources(pool) == [model, third]
    assert len(use(model, sibling, third)) == len(sources(pool)) == 3


def test_batches_are_sorted_by_length_and_within_the_token_budget(engine, model):
    lengths = np.random.default_rng(0).integers(2, 600, 300).tolist()
    batches = list(batching.batches(lengths, engine.load([model], "causal"), None))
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
