from collections import Counter

import pytest
import torch
import transformers

from mgt_core.contracts import Prompt
from mgt_core.engine.generate import decoding, local, sampling
from mgt_core.engine.generate.requests import Sampling
from tests import synthetic


@pytest.mark.parametrize(
    "settings", [Sampling(1, 1, 0, 1), Sampling(0.6, 0.8, 0, 1), Sampling(1.5, 0.9, 4, 1), Sampling(1, 0.95, 0, 1.8)]
)
@pytest.mark.parametrize("likeliest", [3, 512])
def test_draws_follow_the_distribution_that_transformers_samples_from(monkeypatch, settings, likeliest):
    monkeypatch.setattr(sampling, "_LIKELIEST", likeliest)
    monkeypatch.setattr(sampling, "_BLOCK", likeliest)
    logits, seen = torch.tensor([0.5, 2.0, -1.0, 1.5, 0.0, 1.0, -0.5, -3.0]), [1, 2]
    steps = [
        transformers.RepetitionPenaltyLogitsProcessor(float(settings.repetition_penalty)),
        transformers.TemperatureLogitsWarper(float(settings.temperature)),
        transformers.TopKLogitsWarper(settings.top_k or len(logits)),
        transformers.TopPLogitsWarper(settings.top_p),
    ]
    expected = transformers.LogitsProcessorList(steps)(torch.tensor([seen]), logits[None].clone())[0].softmax(0)
    rngs = [torch.Generator().manual_seed(seed) for seed in range(3000)]
    drawn = Counter(sampling.draw(logits.repeat(3000, 1), settings, torch.tensor([seen] * 3000), rngs).tolist())
    assert [drawn[token] / 3000 for token in range(8)] == pytest.approx(expected.tolist(), abs=0.03)
    assert all(expected[token] > 0 for token in drawn)


def test_a_sequence_to_sequence_model_writes_in_a_batch_what_it_writes_alone(engine, tiny, tmp_path):
    words = tiny.tokenizer()
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2, "tie_word_embeddings": False}
    config = transformers.T5Config(vocab_size=len(words), eos_token_id=0, pad_token_id=1, **sizes)
    config.decoder_start_token_id = 1
    network = transformers.T5ForConditionalGeneration(config).eval()
    generator = local.LocalGenerator(tiny.save(tmp_path / "t5", network, words), engine)
    greedy = {"origin": "", "as_long_as": "A text.", "temperature": 0, "repetition_penalty": 1.5}
    prompts, replies = [Prompt(text=synthetic.text(n, sentences=n), seed=n, **greedy) for n in (1, 5, 9)], {}
    generator.write(prompts, lambda batch, work: replies.update(batch))
    for index, prompt in enumerate(prompts):
        options = {"max_new_tokens": replies[index].settings["max_tokens"], "repetition_penalty": 1.5}
        ids = words(prompt.text, return_tensors="pt")["input_ids"]
        alone = words.decode(network.generate(ids, do_sample=False, **options)[0], skip_special_tokens=True)
        assert replies[index].text == alone != ""


@pytest.mark.parametrize("shared_prompt", [False, True])
@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("GPTNeoConfig", {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 8}),
        *((name, {}) for name in ("GPT2Config", "GPTNeoXConfig", "BloomConfig")),
        ("FalconConfig", {"alibi": True}),
        ("LlamaConfig", {"num_key_value_heads": 1}),
        ("MistralConfig", {"num_key_value_heads": 1, "sliding_window": 8}),
    ],
)
def test_rows_that_end_early_or_share_a_prompt_write_what_plain_decoding_writes(
    engine, tiny, tmp_path, config, settings, shared_prompt
):
    folder = tiny.untrained(tmp_path / "model", getattr(transformers, config), initializer_range=0.3, **settings)
    [loaded], plain = engine.load([folder], "causal"), transformers.AutoModelForCausalLM.from_pretrained(folder)
    prompts = loaded.encode([synthetic.text(0, sentences=1 if shared_prompt else n) for n in (1, 3, 2, 4)])
    rows = [
        decoding.EncodedPrompt(ids=ids, sampling=Sampling(0, 1, 0, 1), seed=0, max_tokens=length)
        for ids, length in zip(prompts, (3, 20, 9, 14), strict=True)
    ]
    for row, output in zip(rows, decoding.generate(loaded, rows, lambda step: None), strict=True):
        with torch.no_grad():
            log_p = plain(torch.tensor([row.ids + output.tokens])).logits[0, len(row.ids) - 1 : -1].log_softmax(1)
        assert len(output.tokens) == row.max_tokens
        assert output.tokens == log_p.argmax(1).tolist()
        assert output.log_prob == pytest.approx(log_p.amax(1).sum().item(), abs=1e-3)


@pytest.mark.parametrize(("writer", "task"), [("model", "causal"), ("filler", "seq2seq"), ("bart", "seq2seq")])
def test_a_row_draws_the_same_tokens_alone_and_among_rows_with_other_settings(engine, request, writer, task):
    [loaded] = engine.load([request.getfixturevalue(writer)], task)
    settings = [Sampling(1, 1, 0, 1), Sampling(1.3, 0.9, 0, 1.4), Sampling(2, 1, 20, 1), Sampling(0, 1, 0, 1)]
    prompts = loaded.encode([synthetic.text(n, sentences=1 + n % 3) for n in range(12)])
    rows = [decoding.EncodedPrompt(ids, settings[n % 4], n, 3 + 7 * n % 23, n) for n, ids in enumerate(prompts)]
    together = decoding.generate(loaded, rows, lambda step: None)
    alone = [decoding.generate(loaded, [row], lambda step: None)[0] for row in rows]
    assert [each.tokens for each in together] == [each.tokens for each in alone]
    assert [each.log_prob for each in together] == pytest.approx([each.log_prob for each in alone], abs=1e-3)
    assert len({len(each.tokens) for each in together}) > 5


def test_a_reply_that_has_ended_costs_nothing_more(engine, model):
    [loaded], sizes = engine.load([model], "causal"), []
    rows = [decoding.EncodedPrompt([5, n], Sampling(1, 1, 0, 1), n, n, n) for n in (9, 3, 2, 2)]
    with loaded.model.register_forward_hook(lambda model, given, output: sizes.append(len(output.logits))):
        decoding.generate(loaded, rows, lambda step: None)
    assert sizes == [4, 4, 2, 1, 1, 1, 1, 1, 1]


def test_a_cpu_reads_no_padding_and_a_shared_start_once(engine, model):
    [loaded], read = engine.load([model], "causal"), []
    prompts = [[5, 6, 7, *rest] for rest in ([8], [9, 10, 11, 12], [13, 14], [13, 14])]
    rows = [decoding.EncodedPrompt(ids, Sampling(0, 1, 0, 1), seed=0, max_tokens=1) for ids in prompts]
    with loaded.model.get_input_embeddings().register_forward_pre_hook(lambda _, given: read.append(given[0].tolist())):
        decoding.generate(loaded, rows, lambda step: None)
    assert read == [[[5, 6, 7]], [[9, 10, 11]], [[13]], [[8], [12], [14], [14]]]
