"""Compares two single-threaded Ray workers with one, on a language model: python -m benchmarks.workers

The rate is the steady one: it leaves out starting Ray, loading, and the first and last shards. It exits with 1 if the
target is missed, or if a score differs from the local engine's.
"""

import math
import os
import sys
import time
from tempfile import TemporaryDirectory
from typing import Any

import mgt_core
from benchmarks.texts import prose
from mgt_core.contracts import Event, Monitor, Progress

TEXTS, TOKENS, TARGET = 240, 100, 1.6
DETECTOR = "fast-detectgpt"


def measure(texts: list[str], workers: int | None) -> tuple[float, list[float]]:
    """Texts a second, and the scores."""
    times: list[tuple[float, int]] = []

    def note(event: Event) -> None:
        if isinstance(event, Progress) and event.task.startswith("Scoring") and event.done:
            times.append((time.perf_counter(), event.done))

    options: dict[str, Any] = {"engine": "ray", "workers": workers} if workers else {}
    rows = [{"text": text} for text in texts]
    began = time.perf_counter()
    scores = mgt_core.score(rows, detectors=DETECTOR, min_words=0, no_cache=True, monitor=Monitor(note), **options)
    # Two workers finish their shards in pairs, so the span holds whole pairs.
    (start, first), (end, last) = times[1], times[-3]
    rate = (last - first) / (end - start)
    name = f"Ray with {workers}" if workers else "The local engine"
    print(
        f"{name}: {rate:.2f} texts, or {rate * TOKENS:.0f} tokens, a second; {time.perf_counter() - began:.0f} s in all"
    )
    return rate, [each.score or math.nan for each in scores]


def main() -> None:
    texts = prose(TEXTS, TOKENS)
    _, expected = measure(texts, None)
    os.environ["OMP_NUM_THREADS"] = "1"
    (one, alone), (two, together) = (measure(texts, workers) for workers in (1, 2))
    gaps = [abs(a - b) for found in (alone, together) for a, b in zip(found, expected, strict=True)]
    print(f"Two workers are {two / one:.2f} times as fast (target: {TARGET}). Scores differ by up to {max(gaps):.1g}.")
    sys.exit(two / one < TARGET or not all(gap < 1e-3 for gap in gaps))


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["MGT_HOME"]:
        main()
