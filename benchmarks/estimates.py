"""Sets the time that --dry-run estimates against the real time: python -m benchmarks.estimates [NAME ...]

Each study runs in a new process, with an empty cache. The models must be downloaded already, and nothing else should
be running. It exits with 1 if an estimate is off by more than 30%, or if Build misses its target.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from benchmarks.everyday import MGT, command_seconds
from examples.make_example import paragraphs
from mgt_core.data.dataset import save_records

TOLERANCE, BUILD_SECONDS = 0.3, 480
STUDIES: dict[str, dict[str, Any]] = {
    "evaluate": {
        "evaluate": {"data": "example", "detectors": ["likelihood", "fast-detectgpt"], "attacks": "zero-width"}
    },
    "detectgpt": {"score": {"data": "example", "detectors": ["detectgpt", "npr"], "limit": 24}},
    "paraphrase": {"attack": {"data": "example", "attacks": "paraphrase-llm", "limit": 16, "all_splits": True}},
    "train": {"train": {"data": "example", "detector": "finetuned:model=distilbert/distilroberta-base,epochs=2"}},
    "binoculars": {"score": {"data": "example", "detectors": "binoculars", "limit": 160}},
    "build": {"build": {"data": "humans.jsonl", "limit": 150, "split": "40:10:100", "min_words": 60}},
}
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}


def estimated_seconds(study: Path) -> float:
    printed = subprocess.run([*MGT, "run", str(study), "--dry-run"], check=True, capture_output=True, text=True).stdout
    if not (found := re.search(r"Estimated time: about ([\d.]+) (\w+)", printed)):
        sys.exit("The estimate is under a minute, which is too short to compare on this computer.")
    return float(found[1]) * _UNITS[found[2]]


def main() -> None:
    missed = False
    for name in sys.argv[1:] or STUDIES:
        with TemporaryDirectory() as home:
            os.environ["MGT_HOME"], study = home, Path(home, "study.yaml")
            [(verb, options)] = STUDIES[name].items()
            if verb == "build":
                save_records(file := Path(home, options["data"]), paragraphs())
                options = options | {"data": str(file)}
            study.write_text(yaml.safe_dump({"format": 1, verb: options}), encoding="utf-8")
            estimate, real = estimated_seconds(study), command_seconds("run", str(study))
        is_near = abs(estimate / real - 1) <= TOLERANCE
        verdict = f"{estimate / real:.2f} of the real time: {'met' if is_near else 'MISSED'}"
        print(f"{name}: estimated {estimate:.0f} s, took {real:.0f} s; {verdict}", flush=True)
        if verb == "build":
            print(f"Build, 150 pairs in {BUILD_SECONDS} s: {'met' if real <= BUILD_SECONDS else 'MISSED'}")
        missed |= not is_near or (verb == "build" and real > BUILD_SECONDS)
    sys.exit(missed)


if __name__ == "__main__":
    main()
