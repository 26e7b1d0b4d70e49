"""Evaluates 20 detectors on 100,000 imported scores each, against the targets: python -m benchmarks.statistics

The texts and scores are synthetic. The time is that of the whole command, from reading to the report. It exits with 1
if a target is missed.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

DETECTORS, TESTED, FITTED = 20, 100_000, 2000
_REFUSED = 0.01


def write_data(folder: Path) -> list[str]:
    """Pairs in five domains from four generators, and the spec of each detector."""
    rng, count = np.random.default_rng(0), TESTED + FITTED
    words, labels = np.array([f"w{number}" for number in range(5000)]), np.arange(count) % 2
    with (folder / "texts.jsonl").open("w") as file:
        for number, label in enumerate(labels.tolist()):
            pair = number // 2
            row = {"id": f"t{number}", "text": " ".join(rng.choice(words, rng.integers(60, 260))), "label": label}
            row |= {"group": f"g{pair}", "source": f"domain {pair % 5}", "writer": f"group {pair % 3}"}
            row |= {
                "model": f"generator {pair % 4}" if label else None,
                "split": "train" if number < FITTED else "test",
            }
            file.write(json.dumps(row) + "\n")
    shared, specs = rng.normal(size=count), []
    for detector in range(DETECTORS):
        scores = labels * (0.5 + detector / 6) + 0.7 * shared + 0.7 * rng.normal(size=count)
        # Some round their scores, and some leave texts out, so that each pair of them has other texts in common.
        scores = scores.round(2) if detector % 4 == 0 else scores
        given = rng.random(count) >= _REFUSED * (detector % 2)
        lines = (f"t{number},{score!r}\n" for number, score in enumerate(scores.tolist()) if given[number])
        (folder / f"{detector}.csv").write_text("id,score\n" + "".join(lines))
        specs += ["-d", f"scores:file={detector}.csv"]
    return specs


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [sys.executable, "-m", "mgt_core.cli", "evaluate", "texts.jsonl", *write_data(folder)]
        began = time.perf_counter()
        subprocess.run([*command, "--by", "writer", "--out", "run"], cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        summary = json.loads((folder / "run/summary.json").read_text())
        report = (folder / "run/report.html").stat().st_size / 1e6
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    results = summary["results"]
    scores = sum(result["n_human"] + result["n_machine"] + result["n_refused"] for result in results)
    intervals = sum("low" in metric for item in (*results, *summary["slices"]) for metric in item["metrics"].values())
    print(f"{scores:,} test scores, {intervals:,} intervals and {len(summary['comparisons']):,} paired tests")
    figures = {"seconds": (seconds, 180), "MB of memory": (megabytes, 2000), "MB of report": (report, 15)}
    for unit, (found, target) in figures.items():
        print(f"{found:,.1f} {unit}, of {target:,}: {'met' if found < target else 'MISSED'}")
    sys.exit(any(found >= target for found, target in figures.values()))


if __name__ == "__main__":
    main()
