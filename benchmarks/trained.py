"""Each trained detector's held-out AUROC on real data, beside what layout alone gives.

python -m benchmarks.trained DATA [METHOD...] [--set key=value,key=value]
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
import transformers

import mgt_core
from mgt_core.contracts import Monitor, registry
from mgt_core.data.audit import audit

_SPLIT = "6:1:3"


def tiny_longformer(folder: Path) -> str:
    """Random weights with RoBERTa's vocabulary, which must learn everything from the data."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilroberta-base")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LongformerConfig.from_dict(
        sizes | {"vocab_size": len(tokenizer), "attention_window": 32, "max_position_embeddings": 2050}
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"model={folder},learning_rate=0.001,batch_size=8"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("methods", nargs="*", default=registry.group("detectors", "trained"))
    parser.add_argument("--set", default="", help="settings on top of each method's preset for a CPU")
    arguments = parser.parse_args()
    data = mgt_core.load_data(arguments.data, normalise_whitespace=True, match_lengths=True, drop_duplicates=True)
    for finding in audit(data.name, data.records, 0, Monitor()).findings:
        if finding.auroc:
            print(finding.sentence)
    for method in arguments.methods:
        with tempfile.TemporaryDirectory() as scratch:
            settings = ",".join(filter(None, ["preset=cpu", arguments.set]))
            if method == "longformer":
                settings = tiny_longformer(Path(scratch, "backbone"))
            began = time.perf_counter()
            trained = mgt_core.train(data, detector=f"{method}:{settings}", split=_SPLIT, out=Path(scratch, "detector"))
        result = trained.summary.results[-1]
        auroc, fpr, recall = (result.metrics[key] for key in ("auroc", "fpr", "recall"))
        print(
            f"{method}: AUROC {auroc.value:.4f} ({auroc.low:.3f} to {auroc.high:.3f}), TPR {recall.value:.3f} at FPR "
            f"{fpr.value:.3f}, on {result.n_human} + {result.n_machine} texts, in {time.perf_counter() - began:.0f} s. "
            f"{trained.summary.training}",
            flush=True,
        )


if __name__ == "__main__":
    main()
