"""Writing with a watermark and testing for it, against transformers' own generation and detector."""

import numpy as np
import pytest
import torch
import transformers
from mgt_core.detectors.watermarks import surprise
from scipy import stats

import mgt_core
from mgt_core.contracts import InputError, Traces, Watermark
from mgt_core.data.dataset import load_example
from mgt_core.engine.generate import decoding, watermarks
from mgt_core.engine.generate.requests import Sampling
from mgt_core.models.runtime import watermark_key
from tests import synthetic

KEY = "correct horse 7391"
HUMANS = [{"text": synthetic.text(n, 0, 22), "label": 0} for n in range(6)]
each = pytest.mark.parametrize("scheme", ["greenlist", "synthid"])


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MGT_WATERMARK_KEY", KEY)
    return lambda value: monkeypatch.setenv("MGT_WATERMARK_KEY", str(value))


def p_values(scheme, model, texts):
    found = mgt_core.score(
        [{"text": text} for text in texts], detectors=f"watermark-{scheme}:model={model}", min_words=0
    )
    return np.array([10**-each.raw for each in found])


def built(scheme, model, **options):
    usual = {"temperature": 1, "top_p": 0.95, "untrimmed": True, "min_words": 20, "split": "none"}
    return mgt_core.build(HUMANS, generator=model, watermark=scheme, **usual | options)


def test_the_p_value_is_the_exact_binomial_one_and_never_underflows():
    assert 10 ** -surprise(Traces(12, 20, 0.25)) == pytest.approx(9.35e-4, rel=1e-3)
    assert surprise(Traces(0, 20, 0.25)) == pytest.approx(0)
    assert surprise(Traces(4000, 4000, 0.5)) == pytest.approx(4000 * np.log10(2))


def test_green_tokens_are_counted_as_transformers_counts_them(engine, model, key):
    key(15485863)
    loaded, text = engine.load_tokenizer(model), synthetic.text(0, 0, 30)
    theirs = transformers.WatermarkDetector(loaded.config, "cpu", transformers.WatermarkingConfig(), True)
    counted = theirs(torch.tensor(loaded.encode([text])), return_dict=True)
    [ours] = engine.watermark_traces(model, [text], Watermark("greenlist"))
    assert (ours.hits, ours.trials) == (counted.num_green_tokens[0], counted.num_tokens_scored[0])


def test_synthid_s_bits_are_those_of_transformers(engine, model, key):
    key("654, 400, 836")
    loaded, text = engine.load_tokenizer(model), synthetic.text(0, 0, 4)
    processor = transformers.SynthIDTextWatermarkingConfig(5, [654, 400, 836]).construct_processor(420, "cpu")
    ids = torch.tensor(loaded.encode([text]))
    bits = processor.compute_g_values(ids)[processor.compute_context_repetition_mask(ids)]
    [ours] = engine.watermark_traces(model, [text], Watermark("synthid"))
    assert (ours.hits, ours.trials) == (bits.sum(), bits.numel())


@each
def test_a_marked_reply_is_drawn_from_what_transformers_would_draw_from(scheme, engine, model, key, monkeypatch):
    key("11" if scheme == "greenlist" else "11, 12, 13")
    [loaded], seen = engine.load([model], "causal"), []
    ids = loaded.encode([synthetic.text(0, 0, 1)])[0]
    steer = watermarks.marker(Watermark(scheme), loaded)(ids)
    row = decoding.EncodedPrompt(
        ids, Sampling(1.5, 0.9, 0, 1), 0, 8, steer=lambda *given: seen.append(steer(*given)) or seen[-1]
    )
    [reply] = decoding.generate(loaded, [row], lambda step: None)
    config = transformers.WatermarkingConfig(hashing_key=11)
    config = config if scheme == "greenlist" else transformers.SynthIDTextWatermarkingConfig(5, [11, 12, 13])
    tokens, plain = iter(reply.tokens), transformers.AutoModelForCausalLM.from_pretrained(model)
    monkeypatch.setattr(torch, "multinomial", lambda *given, **options: torch.tensor([[next(tokens)]]))
    settings = {"do_sample": True, "temperature": 1.5, "top_p": 0.9, "top_k": 0, "max_new_tokens": 8}
    theirs = plain.generate(
        torch.tensor([ids]), watermarking_config=config, return_dict_in_generate=True, output_scores=True, **settings
    )
    assert torch.allclose(torch.stack(seen).softmax(1), torch.cat(theirs.scores).softmax(1), atol=1e-4)


@each
def test_a_build_is_found_with_its_key_alone_and_an_attack_weakens_the_mark(scheme, model, key):
    result = built(scheme, model)
    machines = [record.text for record in result.dataset if record.label]
    assert len(machines) >= 4
    assert p_values(scheme, model, machines).max() < 1e-3
    spec = f"watermark-{scheme}:model={model}"
    run = mgt_core.evaluate(
        result.path, detectors=spec, attacks="case-flip:rate=1", threshold=3, split="none", min_words=0
    )
    assert [(r.metrics["recall"].value, r.metrics["fpr"].value) for r in run.results] == [(1, 0), (0, 0)]
    key("another key")
    assert p_values(scheme, model, machines).min() > 1e-3


@each
def test_repeating_a_text_adds_no_evidence(scheme, engine, model):
    once, twice, often = engine.watermark_traces(
        model, [" the old river runs." * n for n in (1, 2, 40)], Watermark(scheme)
    )
    assert twice == often != once


@each
def test_on_human_texts_the_p_values_are_uniform(scheme, engine, model, key):
    """The State of the Union speeches were written by people. Texts share pairs of tokens, so each gets its own key."""
    exact, spread, rng = [], [], np.random.default_rng(0)
    for number, record in enumerate([record for record in load_example() if record.label == 0][:100]):
        key(f"key {number}")
        [found] = engine.watermark_traces(model, [record.text], Watermark(scheme))
        exact.append(10 ** -surprise(found))
        # Counts are whole numbers, so only a p-value that is spread over its step can be exactly uniform.
        spread.append(exact[-1] - rng.random() * stats.binom.pmf(found.hits, found.trials, found.chance))
    assert stats.kstest(spread, "uniform").pvalue > 0.01
    assert np.mean(np.array(exact) <= 0.05) <= 0.1


@each
def test_the_key_reaches_no_file_and_no_log(scheme, model, home, monitor, events, key):
    key(KEY if scheme == "synthid" else 8675309123)
    result = built(scheme, model, monitor=monitor)
    options = {"split": "none", "threshold": 2, "with_texts": True, "min_words": 0, "monitor": monitor}
    mgt_core.evaluate(result.path, detectors=f"watermark-{scheme}:model={model}", **options)
    written = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file()) + repr(events).encode()
    assert scheme.encode() in written
    assert not [
        s for s in (watermark_key(), *watermarks._numbers(9), *watermarks._numbers(1)) if str(s).encode() in written
    ]


def test_another_key_never_reuses_or_replaces_a_build(model, key, tmp_path):
    first = built("greenlist", model, out=tmp_path / "out")
    key("another key")
    with pytest.raises(InputError, match="watermark's key"):
        built("greenlist", model, out=first.path)
    again = built("greenlist", model, out=first.path, overwrite=True)
    assert p_values("greenlist", model, [record.text for record in again.dataset if record.label]).max() < 1e-3


def test_what_cannot_carry_a_watermark_is_refused(model, key):
    for options, message in (
        ({"generator": "openai:any"}, "local generator"),
        ({"temperature": 0}, "choice of tokens"),
    ):
        with pytest.raises(InputError, match=message):
            mgt_core.build(HUMANS, watermark="synthid", **{"generator": model} | options)
    key("")
    with pytest.raises(InputError, match="set MGT_WATERMARK_KEY"):
        built("synthid", model)
    with pytest.raises(InputError, match="set MGT_WATERMARK_KEY"):
        p_values("greenlist", model, ["A text."])


@each
def test_a_threshold_holds_for_the_key_that_it_was_set_with_alone(scheme, model, key):
    humans = [{"text": synthetic.text(n, 0), "label": 0} for n in range(30)]
    folder = mgt_core.train(humans, detector=f"watermark-{scheme}:model={model}", fpr=0.2).path
    assert mgt_core.detect(synthetic.text(99, 0), detectors=folder)[0].fpr == 0.2
    key("another key")
    [answer] = mgt_core.detect(synthetic.text(99, 0), detectors=folder)
    assert (answer.fpr, answer.threshold, "watermark's key" in answer.undecided) == (None, None, True)
