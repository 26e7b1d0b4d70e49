"""A real `transformers serve` on loopback, since a stand-in proves only what we assumed."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

import mgt_core
from mgt_core.contracts.events import silent
from mgt_core.engine.engine import LocalEngine
from mgt_core.text.segment import count_words, sentence_cuts
from tests import synthetic
from tests.servers import free_port, retry_at_once, wait_for

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def transformers_serve(model):
    port, offline = free_port(), {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    flags = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model, *flags]
    with subprocess.Popen(command, env=os.environ | offline) as served:
        try:
            wait_for(served, port)
            yield f"{model}@http://127.0.0.1:{port}/v1"
        finally:
            served.terminate()


def test_both_endpoints_are_made_to_sample(tiny, tmp_path, monkeypatch):
    retry_at_once(monkeypatch)
    words = tiny.tokenizer()
    words.chat_template = "{% for m in messages %}{{ m.content[-40:] }}{% endfor %}"
    with transformers_serve(tiny.gpt2(tmp_path / "chat", steps=120, positions=256, words=words)) as name:
        options = {"generator": [f"openai:{name}", f"openai-completions:{name}"], "generation_seed": [1, 2]}
        result = mgt_core.build(synthetic.pairs(3, sentences=12), temperature=0.8, concurrency=2, **options)
    assert result.dataset.counts() == {"human": 3, "machine": 12, "unlabelled": 0}
    machines = [record.text for record in result.dataset if record.label == 1]
    assert all(first != second for first, second in zip(machines[::2], machines[1::2], strict=True))


@pytest.mark.weights
def test_a_chat_model_builds_paraphrases_and_rewrites_for_raidar():
    LocalEngine(silent()).load([CHAT_MODEL], "causal")  # which downloads it
    humans = [record for record in mgt_core.load_data("example") if record.label == 0]
    text = min((h.text[: sentence_cuts(h.text, 15)[0][1]] for h in humans), key=len)
    options = {"min_words": 10, "concurrency": 1}
    with transformers_serve(CHAT_MODEL) as name:
        built = mgt_core.build(humans[:8], generator=f"openai:{name}", mode="ending", max_words=60, limit=1, **options)
        [copy] = mgt_core.attack(
            [{"text": text, "label": 1}], attacks=f'paraphrase-llm:model="openai:{name}"', **options
        ).attacked
        [scored] = mgt_core.detect(text, detectors=f"raidar:rewriter=openai:{name}", any_text=True, **options)
    human, mixed = built.dataset
    assert mixed.meta["generation"]["software"] == "transformers serve"
    assert mixed.text[mixed.spans[1].start :] not in human.text
    assert count_words(mixed.text) == pytest.approx(count_words(human.text), rel=0.1)
    assert copy.meta["attack"]["status"] == "changed", copy.meta["attack"]
    assert len(scored.raw or ()) == 50, scored.refused
