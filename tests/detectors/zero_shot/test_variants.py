"""The detectors that compare a text with random variants of it: their arithmetic by hand, and their failures."""

import json
import math
import shutil
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import Gaps, InputError, Prompt, Refusal, Written, registry
from mgt_core.models import devices
from mgt_core.text import segment
from tests import synthetic
from tests.servers import retry_at_once, serving

TEXT = synthetic.text(0, sentences=12)
ODD_LAYOUT = "\n".join(f"{{w{n}}} 字{n}  é{n} x{n}" for n in range(200))


def detector(name, **settings):
    return registry.find("detectors", name)(**settings)


def tokens(log_prob=(), rank=()):
    return SimpleNamespace(log_prob=np.array(log_prob, float), rank=np.array(rank, float))


@given(st.text(alphabet="ab .\n。字", max_size=300), st.integers(1, 60))
def test_pieces_fit_and_join_to_the_text(text, size):
    found = segment.split_evenly(text, lambda piece: len(piece) / size)
    assert "".join(found) == text
    assert all(0 < len(piece) <= size for piece in found) or not text


def test_pieces_are_even_and_end_with_sentences():
    found = segment.split_evenly(synthetic.text(0, sentences=55), lambda piece: len(piece.split()) / 300)
    assert [(piece[-1], 150 < len(piece.split()) < 180) for piece in found] == [(".", True)] * 2


def test_detectgpt_divides_by_the_population_deviation_of_per_token_means():
    evidence = [tokens([-1, -3]), tokens([-3]), tokens([-4, -5, -6])]
    assert detector("detectgpt").statistic(evidence) == (-2 + 4) / 1
    assert detector("detectgpt").statistic([*evidence[:2], tokens([-7])]) == (-2 + 5) / 2
    assert detector("detectgpt", normalize=False).statistic([*evidence[:2], tokens([-7])]) == 3
    assert detector("detectgpt").statistic(evidence[:2]) == 1
    with pytest.raises(Refusal, match="no spread"):
        detector("detectgpt").statistic([*evidence[:2], tokens([-2, -4])])


def test_npr_is_a_ratio_of_mean_log_ranks():
    perturbed = [tokens(rank=[4, 4, 4]), tokens(rank=[16])]
    assert detector("npr").statistic([tokens(rank=[1, 4]), *perturbed]) == pytest.approx(3)
    assert 3 < detector("npr").statistic([tokens(rank=[1, 1]), *perturbed]) < math.inf


@given(st.integers(1, 300), st.integers(0, 99))
def test_masks_cover_pairs_of_words_and_never_touch(count, seed):
    masked = detector("detectgpt").mask(" ".join(map(str, range(count))), seed)
    assert masked.count(None) == count * 3 // 40
    position = 0
    for word, following in zip(masked, [*masked[1:], ""], strict=True):
        assert word == str(position) or (word is None and following)
        position += 2 if word is None else 1
    assert position == count


def test_only_the_gaps_change_and_a_long_text_is_perturbed_throughout(engine, filler, monkeypatch):
    monkeypatch.setattr(engine, "fill", lambda model, texts: [("@ @",) * (len(each.parts) - 1) for each in texts])
    [versions] = detector("detectgpt", filler=filler, perturbations=3).perturb([ODD_LAYOUT], engine)
    assert len(set(versions)) == 3
    for version in versions:
        kept = [part.strip(" ") for part in version.split("@ @")]
        position = 0
        for part in kept:
            position = ODD_LAYOUT.index(part, position) + len(part)
        assert 0.11 < 2 * (len(kept) - 1) / len(ODD_LAYOUT.split(" ")) <= 0.15
        assert max(map(len, kept)) < len(ODD_LAYOUT) / 6


def test_fills_are_what_the_model_wrote_between_its_sentinels(engine, filler):
    found = engine.fill(filler, [Gaps(parts=("A", "<extra_id_1> green", "."), origin="", seed=n) for n in range(8)])
    assert {len(fills) for fills in found} == {2}
    words = {fill for fills in found for fill in fills}
    assert len(words & set(synthetic.SLOTS[2])) > 2
    assert not any("<" in word or word != word.strip() for word in words)


@pytest.mark.parametrize("name", ["detectgpt", "npr"])
@pytest.mark.parametrize(
    ("fill", "reason"),
    [((), "left gaps open"), (("",) * 9, "left gaps open"), (("word word",) * 9, "put back the very words")],
)
def test_a_failed_perturbation_is_retried_and_then_refused(engine, model, filler, monkeypatch, name, fill, reason):
    seeds = []
    monkeypatch.setattr(engine, "fill", lambda model, texts: [seeds.append(each.seed) or fill for each in texts])
    method = detector(name, model=model, filler=filler, perturbations=2)
    failed, short = method.score(["word " * 60 + "word", "word " * 12 + "word"], engine)
    assert reason in failed.refused
    assert len(seeds) == len(set(seeds)) == 2 * 10
    assert "too few words" in short.refused


def test_detectgpt_and_npr_share_their_perturbations_within_a_run_and_across_runs(model, filler, passes, no_models):
    specs = [f"{name}:model={model},filler={filler},perturbations=4" for name in ("detectgpt", "npr")]
    together = mgt_core.detect(TEXT, detectors=specs, no_cache=True)
    assert len(passes) == len(set(passes)) == 5
    mgt_core.detect(TEXT, detectors=specs[0])
    no_models()
    assert mgt_core.detect(TEXT, detectors=specs[1]) == together[1:]


def test_each_detector_is_charged_for_all_that_it_needs(model, filler, data):
    specs = [
        f"likelihood:model={model}",
        *(f"{n}:model={model},filler={filler},perturbations=2" for n in ("detectgpt", "npr")),
    ]
    plain, first, second = (r.cost for r in mgt_core.evaluate(data, detectors=specs, split="none", limit=4).results)
    assert second.latency_ms == pytest.approx(first.latency_ms, rel=0.5)
    assert first.peak_memory_mb == second.peak_memory_mb > plain.peak_memory_mb


@pytest.mark.parametrize(
    ("base", "value", "raw"),
    [
        ("fast-detectgpt", -2, -2 * math.exp(0.5)),
        ("lrr", 2, 2 * math.exp(0.5)),
        ("likelihood", -3, -3 * math.exp(-0.5)),
        ("log-rank", -1, -math.exp(-0.5)),
        ("none", None, 0.5),
    ],
)
def test_tocsin_scales_its_base_by_the_mean_loss_of_a_token(base, value, raw):
    evidence = SimpleNamespace(base=value, reconstructions=[(-4, 10), (-6, 10)])
    assert detector("tocsin", base=base).statistic(evidence) == pytest.approx(raw)


def test_tocsin_equals_the_library_loss_on_its_deletions(engine, model, bart):
    method, text = detector("tocsin", model=model, bart=bart, copies=4), synthetic.text(0, sentences=24)
    network, words = (
        transformers.BartForConditionalGeneration.from_pretrained(bart),
        engine.load_tokenizer(bart).tokenizer,
    )
    losses = []
    for source, target in method.deletions(text, engine):
        changed = [kept for kept, word in zip(source.split(" "), target.split(" "), strict=True) if kept != word]
        assert (target, changed) in ((text, [""]), (text, ["", ""]))
        with torch.no_grad():
            losses.append(
                network(*(torch.tensor([words(source).input_ids]),), labels=torch.tensor([words(text).input_ids])).loss
            )
    [base], [found, short] = (
        detector("fast-detectgpt", model=model).score([text], engine),
        method.score([text, "a " * 66], engine),
    )
    assert len(set(map(float, losses))) == 4
    assert found.raw == pytest.approx(base.raw * math.exp(np.mean(losses)), rel=1e-4)
    assert "under 67 words" in short.refused


TRUE_ENDING = "The cats are sitting on it, 2 times"
# Of these 6 stems, the first 4 are the true ending's: 3 of its 7 bigrams, 2 of its 6 trigrams, 1 of its 5 four-grams.
WRITTEN = [Written("the CAT are sits down today"), Written("nothing shared")]


@pytest.mark.parametrize(
    ("weights", "raw"),
    [
        ("experiments", (5 * math.log(5) * 2 / 36 + 7 * math.log(7) / 30) / 12),
        ("demo", (4 * math.log(4) * 3 / 42 + 7 * math.log(7) * 2 / 36 + 10 * math.log(10) / 30) / 21 / 2),
        ("paper", 4 * math.log(4) / 30 / 2),
    ],
)
def test_dna_gpt_black_box_weighs_shared_n_grams_of_stems(weights, raw):
    endings = SimpleNamespace(true=TRUE_ENDING, written=WRITTEN)
    assert detector("dna-gpt", mode="black-box", weights=weights).statistic([endings]) == pytest.approx(raw)


def test_dna_gpt_white_box_compares_endings_given_the_first_half(engine, model):
    method = detector("dna-gpt", model=model, generations=3, new_tokens=12)
    [[endings]], [found] = method.gather([TEXT], engine), method.score([TEXT], engine)
    network, words = transformers.AutoModelForCausalLM.from_pretrained(model), engine.load_tokenizer(model).tokenizer
    ids, given = torch.tensor([words(TEXT).input_ids]), len(words(TEXT[: len(TEXT) // 2]).input_ids)
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < given, -100)
    true = -network(ids, labels=labels).loss.item()
    assert found.raw == pytest.approx(true - np.mean([each.mean_log_prob for each in endings.written]), abs=1e-4)
    assert len({each.text for each in endings.written}) == 3
    assert not any(TEXT[:20] in each.text for each in endings.written)


def test_dna_gpt_black_box_reads_only_pieces_in_latin_letters(engine, model):
    russian = "Слово за словом 1, 2, 3, 4. " * 12
    method = detector("dna-gpt", model=model, mode="black-box", generations=2, new_tokens=10)
    foreign, mixed, plain = method.score([russian, f"{TEXT} {TEXT} {russian}", TEXT], engine)
    assert "Latin letters" in foreign.refused
    assert 0.4 < mixed.share_read < 0.9 < plain.share_read == 1


def test_raidar_features():
    features = detector("raidar").statistic(["a b c d e", "A b c x", *["a b c d e"] * 6])
    # "A b c x" shares 5 characters with the text, and its words "a b c" are 5 of its own 7.
    assert features[:6] == pytest.approx((3 / 5, 2 / 5, 1 / 5, 0, round(200 * 5 / 16), round(200 * 5 / 12)))
    assert features[6:42] == pytest.approx((1, 4 / 5, 3 / 5, 2 / 5, 100, 100) * 6)
    assert features[42:] == pytest.approx((33 / 35, 26 / 35, 19 / 35, 12 / 35, 1, 4 / 5, 3 / 5, 2 / 5))
    assert len(features) == len(detector("raidar").features) == 50


def test_a_local_reply_holds_no_prompt_and_ends_with_its_paragraphs(engine, rewriter, monkeypatch):
    script = iter(engine.load_tokenizer(rewriter).encode(["\n\nOne.\nTwo.\n\nThree.\n\nI changed a word."])[0])
    monkeypatch.setattr("mgt_core.engine.generate.decoding.draw", lambda *given: given[2].new_tensor([next(script)]))
    [written] = engine.write(rewriter, [Prompt(text=TEXT, origin="", seed=0, lead_in="Here:", paragraphs=2)])
    assert written.text.strip() == "One.\nTwo.\n\nThree."


def test_a_model_of_the_wrong_kind_gets_an_error_that_says_so(model, bart):
    for spec, message in (
        (f"raidar:rewriter={model}", "no chat template"),
        (f"detectgpt:model={model},filler={bart}", "choose a T5 model"),
        (f"tocsin:base=none,bart={model}", "sequence-to-sequence"),
        ("dna-gpt:model=openai:any", "add mode=black-box"),
    ):
        with pytest.raises(InputError, match=message):
            mgt_core.detect(TEXT, detectors=spec)


@pytest.fixture
def stand(monkeypatch):
    """A server whose `reply` to a prompt is a text, or a status."""

    def answer(request):
        body = json.loads(request.body)
        stand.prompts.append(prompt := body["messages"][0]["content"])
        reply = stand.reply(prompt)
        return (reply, {}, {}) if isinstance(reply, int) else (200, {"choices": [{"message": {"content": reply}}]}, {})

    retry_at_once(monkeypatch)
    monkeypatch.delenv("MGT_API_KEY", raising=False)
    with serving(answer) as address:
        yield (stand := SimpleNamespace(prompts=[], name=f"openai:any@{address}/v1", reply=lambda prompt: "A river."))


def test_a_server_is_named_asked_once_and_its_replies_are_not_readable_in_the_cache(stand, monitor, home):
    stand.reply = lambda prompt: TEXT  # the first half again, and then the true ending
    spec = f"dna-gpt:model={stand.name},mode=black-box"
    [found] = mgt_core.detect(TEXT, detectors=spec, monitor=monitor)
    [other] = mgt_core.detect(TEXT, detectors=f"{spec},weights=demo")
    assert found.raw > other.raw > 0
    assert [prompt.endswith(TEXT[: len(TEXT) // 2]) for prompt in stand.prompts] == [True] * 10
    assert monitor.warnings == [f"dna-gpt sends the texts to {stand.name.partition('@')[2]}."]
    assert TEXT[-20:].encode() not in b"".join(file.read_bytes() for file in (home / "cache").iterdir())
    with pytest.raises(InputError, match="can only write text"):
        mgt_core.detect(TEXT, detectors=f"likelihood:model={stand.name}")


@pytest.mark.parametrize(
    ("reply", "reason", "most"),
    [
        (lambda prompt: "", "wrote nothing, in 3 attempts", 21),
        (lambda prompt: prompt, "repeated its instruction", 21),
        (lambda prompt: "I'm sorry, but I can't help with that.", "declined", 21),
        (lambda prompt: prompt.partition(": ")[2], "only copied", 7),
        (lambda prompt: 500 if "polish" in prompt else "A river.", "status 500", 6 + 7),
    ],
)
def test_a_failed_rewrite_is_a_refusal_after_bounded_retries(stand, reply, reason, most):
    stand.reply = reply
    [found] = mgt_core.detect(TEXT, detectors=f"raidar:rewriter={stand.name}")
    assert (found.raw, reason in found.refused, len(stand.prompts)) == (None, True, most)


def test_a_failure_of_the_server_is_not_remembered_and_a_dead_one_ends_the_run(stand, monkeypatch):
    spec = f"raidar:rewriter={stand.name}"
    stand.reply = lambda prompt: 503
    assert mgt_core.detect(TEXT, detectors=spec)[0].refused
    monkeypatch.setattr("mgt_core.engine.generate.server._FAILURES_IN_A_ROW", 3)
    with pytest.raises(InputError, match="status 503"):
        mgt_core.detect(TEXT, detectors=spec)
    stand.reply = lambda prompt: "A river."
    assert len(mgt_core.detect(TEXT, detectors=spec)[0].raw) == 50


def test_a_folder_from_elsewhere_sends_texts_only_to_a_trusted_server(stand, data, tmp_path, monkeypatch):
    stand.reply = lambda prompt: synthetic.text(prompt)
    own = mgt_core.train(data, detector=f"raidar:rewriter={stand.name}", limit=12, dtype="bfloat16").path
    [expected] = mgt_core.detect(TEXT, detectors=own)
    foreign, asked = shutil.copytree(own, tmp_path / "foreign"), len(stand.prompts)
    with pytest.raises(InputError, match="MGT_TRUSTED_SERVERS"):
        mgt_core.detect(TEXT, detectors=foreign, no_cache=True)
    assert len(stand.prompts) == asked
    monkeypatch.setenv("MGT_TRUSTED_SERVERS", stand.name.partition("@")[2])
    assert mgt_core.detect(TEXT, detectors=foreign)[0].probability == expected.probability > 0


def test_models_that_take_turns_are_loaded_once_even_over_the_budget(model, filler, monitor, events, monkeypatch):
    monkeypatch.setenv("MGT_MODEL_MEMORY_GB", "0")
    monkeypatch.setattr(devices.POOL, "_models", OrderedDict())
    texts = [synthetic.text(n) for n in range(7)]
    mgt_core.detect(texts, detectors=f"npr:model={model},filler={filler},perturbations=1", monitor=monitor)
    assert sum(getattr(event, "text", "").startswith("Loading") for event in events) == 2


@pytest.mark.weights
def test_the_real_filler_and_bart_read_their_own_control_tokens(engine):
    parts = ("The capital of France is", "and it lies on the river", "in the north of the country. </s> <extra_id_1>")
    gapped = [Gaps(parts=parts, origin="", seed=n) for n in range(5)] + [
        Gaps(parts=("字 文 句", "子 文"), origin="", seed=0)
    ]
    *found, foreign = engine.fill("google-t5/t5-small", gapped)
    assert sum(len(fills) == 2 and all(fills) for fills in found) >= 4
    assert "vocabulary lacks" in str(foreign)
    [bart] = engine.load(["facebook/bart-base"], "seq2seq")
    source, target = (
        torch.tensor([bart.tokenizer(text).input_ids]) for text in ("A  river runs.", "A green river runs.")
    )
    [(log_prob, count)] = engine.reconstruct("facebook/bart-base", [("A  river runs.", "A green river runs.")])
    assert (count, -log_prob / count) == (7, pytest.approx(bart.model(source, labels=target).loss.item(), abs=1e-4))
