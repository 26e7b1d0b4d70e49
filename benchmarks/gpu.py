"""Times scoring and training on a GPU: python -m benchmarks.gpu

The models have the shapes of gpt-neo-125m and roberta-base but random weights, so nothing is downloaded. That
leaves their speed as it is, and their scores without meaning.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

import mgt_core
from benchmarks.plain import one_pass_specs
from mgt_core.data.dataset import load_example
from mgt_core.models.loading import quietly
from mgt_core.workflows.train import estimate

TEXTS, WORDS, ROUNDS = 2000, 250, 3
_NEO = {"hidden_size": 768, "num_layers": 12, "num_heads": 12, "attention_types": [[["global", "local"], 6]]}
_ROBERTA = {"vocab_size": 50265, "max_position_embeddings": 514}


def untrained(folder: Path, auto: Any, config: Any, corpus: list[str]) -> str:
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator(corpus, special_tokens=["<s>", "<pad>"], show_progress=False)
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, pad_token="<pad>")
    with quietly():
        auto.from_config(config).save_pretrained(folder)
        words.save_pretrained(folder)
    return str(folder)


def seconds(work: Callable[..., object], *given: Any, **options: Any) -> float:
    began = time.perf_counter()
    work(*given, **options)
    return time.perf_counter() - began


def main() -> None:
    corpus = [record.text for record in load_example()]
    words = " ".join(corpus).split()
    texts = [" ".join(words[n * 13 : n * 13 + WORDS]) for n in range(TEXTS)]
    rows = [{"text": text, "label": n % 2} for n, text in enumerate(texts)]  # synthetic labels, for timing alone
    print(torch.cuda.get_device_name(), torch.__version__)
    with tempfile.TemporaryDirectory() as scratch:
        neo = transformers.GPTNeoConfig.from_dict(_NEO)
        specs = one_pass_specs(untrained(Path(scratch, "neo"), transformers.AutoModelForCausalLM, neo, corpus))
        for name, chosen in (("fast-detectgpt", specs[6:7]), ("ten detectors", specs)):
            for dtype in ("float32", "bfloat16"):
                options: dict[str, Any] = {"detectors": chosen, "device": "cuda", "dtype": dtype, "no_cache": True}
                mgt_core.score(rows[:64], **options)
                spent = statistics.median(seconds(mgt_core.score, rows, **options) for _ in range(ROUNDS))
                print(f"{name}, {dtype}: {TEXTS / spent:,.0f} texts a second", flush=True)

        roberta = transformers.RobertaConfig.from_dict(_ROBERTA)
        encoder = untrained(Path(scratch, "roberta"), transformers.AutoModelForMaskedLM, roberta, corpus)
        for settings in ("precision=float32", "precision=bfloat16", "precision=bfloat16,adapter=qlora"):
            options = {"detector": f"finetuned:model={encoder},batch_size=32,{settings}", "device": "cuda"}
            promised = estimate(rows, **options)
            torch.cuda.reset_peak_memory_stats()
            spent = seconds(mgt_core.train, rows, no_cache=True, out=Path(scratch, "trained"), **options)
            peak = torch.cuda.max_memory_allocated() / 1e9
            print(f"finetuned, {settings}: {spent:.0f} s in all, peak {peak:.1f} GB. {promised}", flush=True)


if __name__ == "__main__":
    main()
