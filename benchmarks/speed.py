"""Times the zero-shot detectors in plain forward passes, against their targets: python -m benchmarks.speed

Each round times the baseline and then the detectors on the same texts, so that a machine whose speed drifts still
gives fair ratios. Models are loaded beforehand, the cache is off, and nothing else should be running. It exits
with 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from tempfile import TemporaryDirectory

import numpy as np

import mgt_core
from benchmarks.plain import ONE_PASS, Plain, one_pass_specs
from benchmarks.texts import prose
from mgt_core.contracts import DEFAULT_MODEL

TOKENS = 300
ROUNDS = 5
# Lastde and its sampled form can differ between two correct computations.
_COMPARED = [name for name in ONE_PASS if not name.startswith("lastde")]
_FROM_THE_CACHE = """
import sys, mgt_core
answers = mgt_core.detect(sys.argv[1], detectors=sys.argv[2:], device="cpu")
sys.exit("torch" in sys.modules or any(answer.refused for answer in answers))
"""


def score(texts: Sequence[str], specs: Sequence[str]) -> list[object]:
    answers = mgt_core.detect(texts, detectors=specs, device="cpu", no_cache=True)
    if refused := [answer.refused for answer in answers if answer.refused]:
        sys.exit(f"A text was refused: {refused[0]}.")
    return [answer.raw for answer in answers]


def seconds(work: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    began = time.perf_counter()
    work(texts)
    return (time.perf_counter() - began) / len(texts)


def passes(name: str, plain: Plain, work: Callable[[Sequence[str]], object], rounds: list[list[str]]) -> float:
    """The median cost of the work in plain passes, which are timed before and after it."""

    def baseline(texts: Sequence[str]) -> None:
        for text in texts:
            plain.forward(text)

    timed = [(seconds(baseline, texts), seconds(work, texts), seconds(baseline, texts)) for texts in rounds]
    ratios = [2 * own / (before + after) for before, own, after in timed]
    one, own, _ = map(statistics.median, zip(*timed, strict=True))
    print(
        f"{name}: {statistics.median(ratios):.2f} plain passes ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"{own:.2f} s a text, and {one:.2f} s a plain pass"
    )
    return statistics.median(ratios)


def cache_needs_no_model(text: str, specs: Sequence[str]) -> bool:
    """After Lastde++ alone, a new process gives all the scores twice without importing torch."""
    with TemporaryDirectory() as home:
        os.environ["MGT_HOME"] = home
        mgt_core.detect(text, detectors=specs[ONE_PASS.index("lastde-pp")], device="cpu")
        return not any(subprocess.call([sys.executable, "-c", _FROM_THE_CACHE, text, *specs]) for _ in range(2))


def main() -> None:
    plain, specs, perturbing = Plain(DEFAULT_MODEL), one_pass_specs(DEFAULT_MODEL), ["detectgpt", "npr"]
    first, *texts = prose(1 + 8 * ROUNDS, TOKENS)
    ours = dict(zip(ONE_PASS, score([first], specs), strict=True))
    for name in _COMPARED:
        if not np.allclose(np.array(ours[name]), np.array(plain.detect(name, first)), rtol=1e-3, atol=1e-3):
            sys.exit(f"{name} differs from its plain form.")
    score([first], perturbing)

    def rounds(size: int) -> list[list[str]]:
        return [texts[n * size : (n + 1) * size] for n in range(ROUNDS)]

    def one_at_a_time(some: Sequence[str]) -> object:
        return [plain.detect(name, text) for name in ONE_PASS for text in some]

    passes("Ten detectors, plainly and one at a time", plain, one_at_a_time, rounds(1))
    verdicts = {
        "Ten detectors in 1.10 passes": passes("Ten detectors", plain, lambda some: score(some, specs), rounds(8))
        <= 1.1,
        "DetectGPT and NPR in 13": passes("DetectGPT and NPR", plain, lambda some: score(some, perturbing), rounds(2))
        <= 13,
        "No model for cached statistics": cache_needs_no_model(first, specs),
    }
    for target, met in verdicts.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
