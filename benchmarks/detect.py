"""Times the default detector once it is loaded, against its targets: python -m benchmarks.detect

The texts are the bundled example's human paragraphs, and the cache is off. It exits with 1 if a target is missed.
"""

import itertools
import statistics
import sys
import time

import huggingface_hub

import mgt_core
from mgt_core.contracts import HUMAN
from mgt_core.data.dataset import load_example
from mgt_core.store.detectors import DetectorSummary, shipped_folders

ROUNDS, WORDS, THESIS = 5, 300, 20_000
SECONDS, MEGABYTES = 3, 1000


def seconds(words: list[str]) -> float:
    began = time.perf_counter()
    [found] = mgt_core.detect(" ".join(words), no_cache=True, explain=True, any_text=len(words) > WORDS)
    if found.share_read != 1:
        sys.exit(f"The text was not read whole: {found.refused}.")
    return time.perf_counter() - began


def main() -> None:
    words = " ".join(record.text for record in load_example() if record.label == HUMAN).split()
    first, *times = (seconds(words[n * WORDS : (n + 1) * WORDS]) for n in range(ROUNDS + 1))
    print(f"The first text, with loading: {first:.1f} s")
    print(f"{WORDS} words: median {statistics.median(times):.2f} s, at most {max(times):.2f}; the target is {SECONDS}")
    used = {model.revision for model in DetectorSummary.read(shipped_folders()["ensemble"]).models}
    revisions = (revision for repo in huggingface_hub.scan_cache_dir().repos for revision in repo.revisions)
    size = sum(revision.size_on_disk for revision in revisions if revision.commit_hash in used) / 1e6
    print(f"Downloaded: {size:.0f} MB; the target is {MEGABYTES:,}")
    print(f"{THESIS:,} words: {seconds(list(itertools.islice(itertools.cycle(words), THESIS))):.0f} s")
    sys.exit(max(times) > SECONDS or size > MEGABYTES)


if __name__ == "__main__":
    main()
