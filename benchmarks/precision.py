"""How far scores drift in a lower precision: python -m benchmarks.precision [--device cuda] [--texts 300]

It scores a sample of the bundled example with the default model. Drift is given in standard deviations of the human
texts' float32 scores, which is the scale on which a threshold is set.
"""

import argparse
from typing import Any

import numpy as np

import mgt_core
from mgt_core.contracts import HUMAN
from mgt_core.data.dataset import load_example

DETECTORS = ["likelihood", "log-rank", "fast-detectgpt"]
PRECISIONS = [{"dtype": "float16"}, {"dtype": "bfloat16"}, {"quantization": "8bit"}, {"quantization": "4bit"}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--texts", type=int, default=40)
    given, humans = parser.parse_args(), {record.id for record in load_example() if record.label == HUMAN}

    def scores(precision: dict[str, str]) -> tuple[Any, Any]:
        options: dict[str, Any] = {"dtype": "float32", "device": given.device, "limit": given.texts} | precision
        found = list(mgt_core.score("example", detectors=DETECTORS, **options))
        by_detector = [[each for each in found if each.detector == name] for name in DETECTORS]
        return np.array([[each.raw for each in row] for row in by_detector]), [e.id in humans for e in by_detector[0]]

    exact, is_human = scores({})
    spread = exact[:, is_human].std(1, keepdims=True)
    for precision in PRECISIONS:
        drift = (scores(precision)[0] - exact) / spread
        cells = (f"{n} {row.mean():+.3f} ({abs(row).max():.3f})" for n, row in zip(DETECTORS, drift, strict=True))
        print(f"{next(iter(precision.values()))}: mean drift (largest): {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
