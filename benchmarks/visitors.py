"""Many visitors at once on a public app: python -m benchmarks.visitors [DETECTOR]

It starts the app on this computer's loopback address. Each visitor sends a text of its own again and again, and every
answer must be the library's for that text. It exits with 1 if one is not, or if the app's memory keeps growing.
"""

import itertools
import math
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import psutil
from gradio_client import Client

import mgt_core
from benchmarks.everyday import served_app
from mgt_core.data.dataset import load_example
from mgt_core.workflows.config import DEFAULT_DETECTOR

VISITORS, ROUNDS, STRETCH = 20, 25, 5
GROWTH = 0.05


def visit(client: Client, text: str, detector: str) -> tuple[float, float]:
    """The score, and the seconds waited for it."""
    began = time.perf_counter()
    [found] = client.predict(text, {"detectors": detector}, api_name="/detect")["detections"]
    return found["score"], time.perf_counter() - began


def measure(detector: str) -> bool:
    texts = [record.text for record in load_example()][:VISITORS]
    expected = [each.score or math.nan for each in mgt_core.detect(texts, detectors=detector, no_cache=True)]
    if len(set(expected)) < VISITORS:
        sys.exit("Two texts have one score, so a mix-up could pass unseen.")
    wrong, waits, megabytes = 0, list[float](), []
    # All of them come from this computer's one address.
    os.environ |= {"MGT_PUBLIC_QUEUE_EACH": str(VISITORS), "MGT_PUBLIC_JOBS_A_MINUTE": str(VISITORS * ROUNDS)}
    with served_app("--public") as (process, address), ThreadPoolExecutor(VISITORS) as pool:
        clients = [Client(address, verbose=False, analytics_enabled=False) for _ in texts]
        for _ in range(ROUNDS):
            scores, seconds = zip(*pool.map(visit, clients, texts, itertools.repeat(detector)), strict=True)
            wrong += sum(not math.isclose(*pair, abs_tol=1e-6) for pair in zip(scores, expected, strict=True))
            waits += seconds
            megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
    # Memory swings with the requests in flight, so stretches of rounds are compared, and not single readings.
    levels = [statistics.median(megabytes[start : start + STRETCH]) for start in range(0, ROUNDS, STRETCH)]
    print(f"{detector}: {len(waits)} requests by {VISITORS} visitors at once, {wrong} wrong answers")
    print(
        f"Waiting, once loaded: median {statistics.median(waits[VISITORS:]):.1f} s, most {max(waits[VISITORS:]):.1f} s"
    )
    print(f"Median MB in each {STRETCH * VISITORS} requests:", *(f"{level:.0f}" for level in levels))
    print(f"Single readings: {min(megabytes):.0f} to {max(megabytes):.0f} MB")
    return not wrong and max(levels) < levels[0] * (1 + GROWTH)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["MGT_HOME"]:
        sys.exit(not measure(sys.argv[1] if sys.argv[1:] else DEFAULT_DETECTOR))
