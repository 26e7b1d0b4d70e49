"""What each hand-written kernel gains: python -m benchmarks.kernels

It loads the default model once with every kernel, and once without each. The copies take turns at the ten detectors'
shared pass over a full window and at writing, so that a machine whose speed drifts still gives fair ratios. It exits
with 1 if a kernel gains under 5% on both, as such a kernel is not worth keeping.
"""

import statistics
import sys
from collections.abc import Sequence
from unittest import mock

from benchmarks.plain import one_pass_specs
from benchmarks.speed import score, seconds
from benchmarks.texts import prose
from mgt_core.contracts import DEFAULT_MODEL, Prompt
from mgt_core.contracts.events import silent
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import kernels
from mgt_core.models.costs import MODEL_COPY

KERNELS = ("fuse_activations", "fuse_attention", "use_onednn")
TOKENS, ROUNDS, LEAST_GAIN = 1000, 5, 0.05


def read(texts: Sequence[str]) -> None:
    score(texts, one_pass_specs(DEFAULT_MODEL))


def write(texts: Sequence[str]) -> None:
    """Ten continuations of one opening, as DNA-GPT asks for."""
    prompts = [Prompt(text=texts[0][:100], origin="", seed=n, continues=True, max_tokens=12) for n in range(10)]
    LocalEngine(silent(), device="cpu", cache=False).write(DEFAULT_MODEL, prompts)


def main() -> None:
    [short], texts = prose(1, 100), prose(ROUNDS, TOKENS)
    read([short])
    for kernel in KERNELS:
        MODEL_COPY.set(kernel)
        with mock.patch.object(kernels, kernel):
            read([short])
    best = dict.fromkeys(KERNELS, 0.0)
    for name, work in (("Ten detectors", read), ("Writing", write)):
        times: dict[str, list[float]] = {lacking: [] for lacking in ("", *KERNELS)}
        for text in texts:
            for lacking, taken in times.items():
                MODEL_COPY.set(lacking)
                taken.append(seconds(work, [text]))
        for kernel in KERNELS:
            gains = [1 - having / without for having, without in zip(times[""], times[kernel], strict=True)]
            best[kernel] = max(best[kernel], gain := statistics.median(gains))
            print(f"{name}: {kernel} saves {gain:.0%} of the time ({min(gains):.0%} to {max(gains):.0%})", flush=True)
    sys.exit(min(best.values()) < LEAST_GAIN)


if __name__ == "__main__":
    main()
