"""Scores and evaluates 20,000 and 200,000 texts with stylometric, against the targets: python -m benchmarks.large

The texts are synthetic, and the cache starts empty. It exits with 1 if a target is missed.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.data import write
from benchmarks.everyday import run_measured

SMALL, LARGE, WORDS = 20_000, 200_000, 150
MEGABYTES, SLACK = 1500, 1.2
LONGER = 10


def measure(verb: str, source: Path) -> tuple[float, float]:
    with TemporaryDirectory() as os.environ["MGT_HOME"]:
        out = Path(os.environ["MGT_HOME"], "scores.jsonl" if verb == "score" else "run")
        seconds, megabytes, _ = run_measured(verb, source, "-d", "stylometric", "--out", out)
    print(f"  mgt {verb}: {seconds:.0f} s, {megabytes:,.0f} MB", flush=True)
    return seconds, megabytes


def main() -> None:
    found = []
    with TemporaryDirectory() as folder:
        source = Path(folder, "source.jsonl")
        for texts, words in ((SMALL, WORDS), (LARGE, WORDS), (SMALL, LONGER * WORDS)):
            write(source, texts, words)
            print(f"{texts:,} texts of {words:,} words, {source.stat().st_size / 1e6:,.0f} MB")
            found.append([measure(verb, source) for verb in ("score", "evaluate")])
    small, large, long = found
    growth = max(many[0] / few[0] for few, many in zip(small, large, strict=True))
    peak = max(megabytes for run in found for _, megabytes in run)
    swell = max(longer[1] / short[1] for short, longer in zip(small, long, strict=True))
    targets = {
        f"{LARGE // SMALL} times the texts take {growth:.1f} times as long": growth < SLACK * LARGE / SMALL,
        f"The peak is {peak:,.0f} MB, of {MEGABYTES:,}": peak < MEGABYTES,
        f"Texts {LONGER} times as long take {swell:.2f} times the memory": swell < SLACK,
    }
    for sentence, met in targets.items():
        print(f"{sentence}: {'met' if met else 'MISSED'}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
