"""The peak memory of ten detectors on texts of 512 tokens, against its target: python -m benchmarks.memory

It is that of the whole `mgt score` process, with the cache off, for 50 texts and for 1,000. It exits with 1 if the
peak is over 2 GB, or grows by more than a tenth.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.everyday import run_measured
from benchmarks.plain import one_pass_specs
from benchmarks.texts import prose
from mgt_core.contracts import DEFAULT_MODEL

COUNTS = (50, 1000)
TOKENS = 512


def main() -> None:
    specs, peaks = one_pass_specs(DEFAULT_MODEL), []
    with TemporaryDirectory() as folder:
        for count in COUNTS:
            source, texts = Path(folder, "texts.jsonl"), prose(count, TOKENS)
            source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
            detectors = [f"--detector={spec}" for spec in specs]
            _, megabytes, printed = run_measured("score", source, *detectors, "--no-cache", "--device=cpu")
            scored = sum(json.loads(line)["raw"] is not None for line in printed.splitlines())
            if scored != len(set(texts)) * len(specs):
                sys.exit(f"Only {scored:,} scores came back for {count:,} texts.")
            print(f"{count:,} texts: {megabytes:,.0f} MB", flush=True)
            peaks.append(megabytes)
    met = max(peaks) <= 2000 and peaks[-1] <= 1.1 * peaks[0]
    print(f"Under 2 GB, and flat: {'met' if met else 'MISSED'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
