"""Times `mgt detect --out` on a zip of essays, and on ten times as many: python -m benchmarks.piles

The essays have 1,000 words of the bundled example's sentences. A third each are txt, docx and pdf. It exits with 1 if
a target is missed.
"""

import os
import random
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from mgt_core.data.dataset import load_example
from mgt_core.text.segment import sentences
from tests.data import writers

ESSAYS, WORDS, SECONDS = 200, 1000, 480
MOST_GROWTH_IN_TIME, MOST_GROWTH_IN_MEMORY = 11, 1.25


def write_zip(folder: Path, count: int) -> Path:
    pool = [each for record in load_example() for each in sentences(record.text) if each.isascii() and "&" not in each]
    with ZipFile(folder / "essays.zip", "w", ZIP_DEFLATED) as archive:
        for number in range(count):
            text = " ".join(" ".join(random.Random(number).sample(pool, 100)).split()[:WORDS])
            file = folder / f"essay.{('txt', 'docx', 'pdf')[number % 3]}"
            if file.suffix == ".txt":
                file.write_text(text, encoding="utf-8")
            elif file.suffix == ".docx":
                writers.word_xml(file, f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")
            else:
                lines = textwrap.wrap(text, 90)
                writers.pdf(file, *("\n".join(lines[start : start + 45]) for start in range(0, len(lines), 45)))
            archive.write(file, f"Student {number}/{file.name}")
    return folder / "essays.zip"


def measure(count: int) -> tuple[float, float]:
    """The seconds and the peak megabytes of one command."""
    with TemporaryDirectory() as scratch:
        archive, out = write_zip(Path(scratch), count), Path(scratch, "results")
        command, began = (
            [sys.executable, "-m", "mgt_core.cli", "detect", str(archive), f"--out={out}"],
            time.perf_counter(),
        )
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - began
        if status or "no verdict" in (out / "results.csv").read_text("utf-8") or len([*out.glob("reports/*")]) < count:
            sys.exit("Not every essay got a verdict and a report.")
    print(f"{count:,} essays: {seconds:.0f} s, {usage.ru_maxrss / 1000:.0f} MB", flush=True)
    return seconds, usage.ru_maxrss / 1000


def main() -> None:
    (seconds, memory), (more_seconds, more_memory) = measure(ESSAYS), measure(10 * ESSAYS)
    grows = more_seconds > MOST_GROWTH_IN_TIME * seconds or more_memory > MOST_GROWTH_IN_MEMORY * memory
    sys.exit(seconds > SECONDS or grows)


if __name__ == "__main__":
    main()
