"""Attacks on real architectures. The published weights are stood in for by tiny ones, in the same files."""

import json

import numpy as np
import pytest
import torch
import transformers

import mgt_core
from mgt_core.contracts import Gaps, InputError, Prompt
from mgt_core.models import loading
from tests import synthetic
from tests.stand_in import attacked, failure
from tests.tiny import BART_SIZES

REPLY = "One bright market opens several lamps."
TEXT = "The quiet river carries some stones. A green farmer lifts many boats.\n\nEach heavy engine paints those clouds."
REWRITTEN = f"{REPLY} {REPLY}\n\n{REPLY}"
SIZES = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in BART_SIZES.items()}
SIZES |= {"d_model": 32, "dropout": 0, "eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 0}


def test_pegasus_loads_from_its_sentencepiece_file_and_keeps_to_60_positions(tiny, tmp_path, engine):
    tiny.spiece(tmp_path, "spiece.model")
    config = transformers.PegasusConfig(vocab_size=300, max_position_embeddings=60, **SIZES)
    config.save_pretrained(tmp_path)
    folder = tiny.taught(tmp_path, config, transformers.AutoTokenizer.from_pretrained(tmp_path), REPLY)
    assert attacked(f"paraphrase-sentence:model={folder},top_p=0.5", TEXT, engine) == REWRITTEN
    long = "The river carries stones " * 20 + "home."
    assert attacked(f"paraphrase-sentence:model={folder},top_p=0.5", long, engine).count(REPLY) > 2


def test_dipper_loads_with_the_tokenizer_of_another_model(tiny, tmp_path, engine, monkeypatch):
    (lender := tmp_path / "t5").mkdir()
    tiny.spiece(lender, "spiece.model")
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0}
    config = transformers.T5Config(vocab_size=200, feed_forward_proj="gated-gelu", decoder_start_token_id=0, **sizes)
    config.save_pretrained(lender)
    folder = tiny.taught(tmp_path / "dipper", config, transformers.AutoTokenizer.from_pretrained(lender), REPLY)
    monkeypatch.setitem(loading._BORROWED, folder, str(lender))
    assert attacked(f"paraphrase-dipper:model={folder},sentences=1,top_p=0.5", TEXT, engine) == REWRITTEN


@pytest.mark.filterwarnings("ignore:Recommended")
def test_opus_mt_searches_with_beams_as_the_library_does_and_never_writes_its_padding(tiny, tmp_path, engine):
    for pair in ("en-de", "de-en"):
        (folder := tmp_path / pair).mkdir()
        tiny.spiece(folder, "target.spm")
        pieces = tiny.spiece(folder, "source.spm")
        (folder / "vocab.json").write_text(json.dumps({pieces.id_to_piece(n): n for n in range(len(pieces))}))
        config = transformers.MarianConfig(vocab_size=len(pieces), max_position_embeddings=128, **SIZES)
        config.save_pretrained(folder)
        tiny.taught(folder, config, words := transformers.AutoTokenizer.from_pretrained(folder), REPLY, steps=80)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        model.final_logits_bias[0, 0] = 100
        model.save_pretrained(folder)
    spec = f'back-translation:model="{tmp_path}/{{source}}-{{target}}"'
    assert attacked(spec, TEXT, engine) == REWRITTEN
    assert "no model translates Russian" in failure(attacked(spec, "Это очень длинный текст на русском языке.", engine))

    [cut] = engine.write(str(folder), [Prompt(text=TEXT, origin="", seed=0, beams=5, max_tokens=3)])
    options = {"num_beams": 5, "max_new_tokens": 3, "bad_words_ids": [[0]], "forced_eos_token_id": None}
    [theirs] = model.generate(**words(TEXT, return_tensors="pt"), **options)
    assert (cut.text, cut.cut_off) == (words.decode(theirs, skip_special_tokens=True), True)


def test_spans_are_filled_by_a_t5_and_no_sentinel_remains(filler, engine):
    text = synthetic.text(0, sentences=40)
    result = attacked(f"span:model={filler},rate=0.6", text, engine)
    assert (result != text, "<" in result, "  " in result) == (True, False, False)


def test_a_local_reply_that_meets_its_limit_is_cut_off(rewriter, engine):
    [written] = engine.write(rewriter, [Prompt(text="Go on", origin="a", seed=0, max_tokens=5, top_p=0.5)])
    assert written.cut_off
    with pytest.raises(InputError, match="cannot search with beams"):
        engine.write(rewriter, [Prompt(text="Go on", origin="a", seed=0, beams=2)])


def test_misspelling_reads_a_real_model_s_tokens(model, engine):
    text = "The river would carry several stones because their government is beautiful."
    assert (
        sum(
            a != b
            for a, b in zip(text.split(), attacked(f"misspelling:model={model}", text, engine).split(), strict=True)
        )
        == 2
    )


def test_a_long_text_s_embedding_is_the_mean_of_all_its_tokens(encoder, engine):
    model, words = transformers.AutoModel.from_pretrained(encoder), transformers.AutoTokenizer.from_pretrained(encoder)
    short, long = synthetic.text(0, sentences=3), synthetic.text(0, sentences=60)
    with torch.no_grad():
        theirs = model(**words(short, return_tensors="pt"))[0][0].mean(0).numpy()
    one, whole, other_end = engine.embed(encoder, [short, long, long[:-200] + "x" * 200])
    assert one == pytest.approx(theirs / np.linalg.norm(theirs), abs=1e-5)
    assert whole @ other_end < 0.9999
    with pytest.raises(InputError, match="has no mask token"):
        engine.unmask(encoder, [Gaps(parts=("a ", " b"), origin="", seed=0)], 5)


@pytest.mark.weights
def test_the_masked_model_s_words_are_those_of_the_library_s_pipeline(engine):
    name, parts = "distilbert/distilroberta-base", ("The storm caused ", " damage to the town.")
    [ours] = engine.unmask(name, [Gaps(parts=parts, origin="", seed=0)], 10)
    theirs = transformers.pipeline("fill-mask", name, device="cpu")("<mask>".join(parts), top_k=10)
    assert ours == pytest.approx({each["token_str"].strip(): each["score"] for each in theirs}, rel=1e-3)
    [copy] = mgt_core.attack([{"text": "severe".join(parts), "label": 1}], attacks="synonym-contextual:rate=1").attacked
    assert copy.text.startswith("The ")
    assert copy.meta["attack"]["status"] == "changed"
