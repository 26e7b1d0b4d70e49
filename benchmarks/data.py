"""Times converting and auditing large synthetic data sets, against their targets: python -m benchmarks.data

It needs 4 GB of disk, and nothing else should be running. It exits with 1 if a target is missed.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.everyday import run_measured

CONVERTED = 1_000_000
AUDITED = (10_000, 30_000, 100_000)
_BLOCK = 500  # small, since Linux counts a parent's peak memory as that of the commands it starts


def write(path: Path, records: int, length: int = 150) -> None:
    """Records in made-up words, 150 to a kB. One in fifty nearly repeats another, and one in ten is not ASCII."""
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(["".join(rng.choice(letters, size)) for size in rng.integers(2, 10, 20_000)], object)
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, records, _BLOCK):
            block = vocabulary[(rng.random((_BLOCK, length)) ** 3 * len(vocabulary)).astype(int)]
            block[1::50, 1:] = block[::50, 1:]
            for number, words in enumerate(block, start):
                text = " ".join(words) + ("." if number % 10 else " café.")
                row = {"id": f"r{number}", "text": text, "label": int(number >= records / 2), "source": "synthetic"}
                print(json.dumps(row, ensure_ascii=False), file=file)


def measure(*arguments: str | Path) -> tuple[float, float, dict[str, int]]:
    """The seconds, the peak resident megabytes, and the JSON result of one `mgt data`."""
    seconds, megabytes, printed = run_measured("data", *arguments, "--json")
    return seconds, megabytes, json.loads(printed)


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["MGT_HOME"] = folder
        source, out = Path(folder, "source.jsonl"), Path(folder, "out.jsonl")
        write(source, CONVERTED)
        seconds, megabytes, counts = measure(source, "--out", out)
        with out.open("rb") as file:
            whole = counts["human"] + counts["machine"] == sum(1 for _ in file) == CONVERTED
        converted = whole and seconds < 90 and megabytes < 1000
        print(
            f"Converting {CONVERTED:,} records ({source.stat().st_size / 1e6:,.0f} MB): {seconds:.1f} s, "
            f"{megabytes:,.0f} MB; under 90 s and 1,000 MB: {'met' if converted else 'MISSED'}"
        )
        times = []
        for records in AUDITED:
            write(source, records)
            seconds, megabytes, _ = measure(source, "--audit")
            times.append(seconds)
            print(f"Auditing {records:,} records: {seconds:.1f} s, {megabytes:,.0f} MB")
    # The slopes leave out the fixed cost of starting, which would hide growth that is worse than linear.
    early, late = (1000 * np.diff(times) / np.diff(AUDITED)).tolist()
    linear = late < 1.5 * early
    print(f"Each further record: {early:.2f} ms, then {late:.2f} ms; within 1.5 times: {'met' if linear else 'MISSED'}")
    sys.exit(not (converted and linear))


if __name__ == "__main__":
    main()
