"""The default detector against its targets, on sources that it never saw: python -m benchmarks.default CORPUS

Every text goes through `detect` with no options. A text counts as caught, or as flagged, if its verdict is machine or
mixed; a refused one does not. It prints the figures of docs/default.md, and exits with 1 if a target is missed.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import binomtest

import mgt_core
from calibrations import sources
from mgt_core.contracts import HUMAN, Record, Span, count_words
from mgt_core.detection.verdict import UNMARKED, Detection
from mgt_core.store.calibration import bands_between

Judged = Sequence[tuple[Record, Detection]]
Row = tuple[str, str, str, bool]
"""What is measured, the target, the result, and whether it meets the target."""
ATTACKS = ("typo", "homoglyph", "zero-width", "case-flip", "article-deletion")
_ATTACKED, _FEWEST_SHOWN = 1000, 40
_THESIS_WORDS, _INSERTED_WORDS = (8000, 12_000), (250, 450)


def judge(records: Sequence[Record], **options: object) -> Judged:
    """Each record with its answer. Under an attack, that is the answer for the attacked copy."""
    answers = mgt_core.detect([record.text for record in records], **options)  # type: ignore[arg-type]
    last = {answer.name: answer for answer in answers}
    return list(zip(records, last.values(), strict=True))


def is_flagged(answer: Detection) -> bool:
    return answer.verdict in ("machine", "mixed")


def rate_of(judged: Judged) -> float:
    return statistics.fmean(is_flagged(answer) for _, answer in judged)


def counted(judged: Judged) -> str:
    return f"{sum(is_flagged(answer) for _, answer in judged):,} of {len(judged):,} ({rate_of(judged):.1%})"


def grouped(judged: Judged, key: Callable[[Record], object]) -> dict[str, Judged]:
    groups = defaultdict(list)
    for record, answer in judged:
        if name := key(record):
            groups[str(name)].append((record, answer))
    return dict(sorted(groups.items()))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [headers, ["---"] * len(headers), *rows]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) + "\n", flush=True)


def _marked(spans: Iterable[Span], text: str) -> np.ndarray:
    """For each character, whether a machine span holds it."""
    flags = np.zeros(len(text), bool)
    for span in spans:
        flags[span.start : span.end] |= span.label != UNMARKED
    return flags


def mark_quality(judged: Judged) -> tuple[float, float, float, float]:
    """The precision, recall and F1 of machine characters other than spaces, and the mean error of the share."""
    right = marked = true = 0
    errors = []
    for record, answer in judged:
        visible = np.array([not character.isspace() for character in record.text])
        truth, found = (_marked(spans, record.text)[visible] for spans in (record.spans, answer.spans))
        right, marked, true = right + (truth & found).sum(), marked + found.sum(), true + truth.sum()
        errors.append(abs((answer.machine_share or 0) - truth.mean()))
    return right / max(marked, 1), right / true, 2 * right / (marked + true), statistics.fmean(errors)


def human_rows(humans: Judged) -> list[Row]:
    groups = grouped(humans, lambda r: r.source) | grouped(humans, lambda r: (w := r.meta["writer"]) and f"{w} writers")
    groups |= {f"{name} words": part for name, part in _by_length(humans).items()}
    called_human = {name: statistics.fmean(a.verdict == "human" for _, a in part) for name, part in groups.items()}
    rows = [(name, counted(part), f"{called_human[name]:.0%}") for name, part in groups.items()]
    table(["Human texts", "Flagged", "Called human"], rows)
    strict = judge([record for record, _ in humans], fpr=0.001)
    print(f"With --fpr 0.001: {counted(strict)} human texts flagged.\n")

    def p_value(part: Judged) -> float:
        flagged = sum(is_flagged(answer) for _, answer in part)
        return float(binomtest(flagged, len(part), 0.01, alternative="greater").pvalue)

    worst = min(groups, key=lambda name: (p_value(groups[name]), -rate_of(groups[name])))
    result = f"{counted(humans)}; at worst {counted(groups[worst])}, for {worst}"
    return [("Humans flagged, in each source and group", "consistent with 1%", result, p_value(groups[worst]) > 0.05)]


def _by_length(judged: Judged) -> dict[str, Judged]:
    bands = {band.name.replace(" words", ""): band for band in bands_between((100, 200, 400))}
    return {name: [pair for pair in judged if band.holds(pair[1].words)] for name, band in bands.items()}


def machine_rows(machines: Judged) -> list[Row]:
    generated = [pair for pair in machines if pair[0].meta["kind"] == "generated"]
    long = [pair for pair in generated if pair[1].words >= 100]
    groups = {f"from {name}": part for name, part in grouped(long, lambda record: record.source).items()}
    groups |= {f"by {name}": part for name, part in grouped(long, lambda record: record.model).items()}
    groups |= {f"of {name} words": part for name, part in _by_length(generated).items()}
    table(
        ["Generated texts", "Caught"], ((k, counted(part)) for k, part in groups.items() if len(part) >= _FEWEST_SHOWN)
    )

    def share(part: Judged, condition: Callable[[Detection], bool]) -> str:
        return f"{statistics.fmean([condition(answer) for _, answer in part] or [0]):.0%}"

    rows = []
    for kind, part in grouped([pair for pair in machines if pair[1].words >= 100], lambda r: r.meta["kind"]).items():
        caught = [pair for pair in part if is_flagged(pair[1])]
        mixed = share(caught, lambda answer: answer.verdict == "mixed")
        edited = share(caught, lambda answer: answer.shares.get("edited", 0) > answer.shares.get("generated", 0))
        rows.append((kind, counted(part), mixed, edited, share(part, lambda answer: answer.verdict == "human")))
    table(["Kind, 100 words or more", "Caught", "Of those, mixed", "Of those, mostly edited", "Called human"], rows)
    sample = random.Random(0).sample(long, min(_ATTACKED, len(long)))
    records = [record for record, _ in sample]
    attacked = {attack: judge(records, attacks=attack) for attack in ATTACKS}
    others = {"none": sample, "none, with --fpr 0.001": judge(records, fpr=0.001)}
    table(["Attack", "Caught"], ((name, counted(part)) for name, part in (others | attacked).items()))
    worst = min(attacked, key=lambda name: rate_of(attacked[name]))
    loss = 100 * (rate_of(sample) - rate_of(attacked[worst]))
    return [
        ("Generated texts of 100+ words caught", "90%", counted(long), rate_of(long) >= 0.9),
        ("The same after five attacks", "within 5 points", f"at worst {loss:.1f} points fewer ({worst})", loss <= 5),
    ]


def mixed_rows(mixed: Judged, humans: Sequence[Record], generated: Sequence[Record]) -> list[Row]:
    """A thesis is chained from the human texts of one source, and then gets one generated text in its middle."""
    rng, by_source = random.Random(0), defaultdict(list)
    for record in rng.sample(humans, len(humans)):
        by_source[record.source].append(record)
    theses = [thesis for own in by_source.values() for thesis in sources.chains(own, *_THESIS_WORDS, len(own), rng)]
    least, most = _INSERTED_WORDS
    pool, planted = [record.text for record in generated if least <= count_words(record.text) <= most], []
    for thesis in theses:
        at, text = thesis.text.index(". ", len(thesis.text) // 2) + 2, rng.choice(pool)
        spliced = f"{thesis.text[:at]}{text}\n\n{thesis.text[at:]}"
        planted.append(replace(thesis, text=spliced, spans=(Span(at, at + len(text), "machine"),)))
    parts = {"mixed documents": mixed, "theses with one generated passage": judge(planted)}
    rows = [(name, counted(part), *(f"{n:.2f}" for n in mark_quality(part))) for name, part in parts.items()]
    rows.append(("the same theses without it", counted(judge(theses)), "", "", "", ""))
    table(["Texts", "Marked", "Precision", "Recall", "F1", "Error of the share"], rows)
    *_, f1, error = mark_quality(mixed)
    return [
        ("Mixed texts: F1 of machine characters", "0.80", f"{f1:.2f}", f1 >= 0.8),
        ("Mixed texts: mean error of the share", "0.12", f"{error:.2f}", error <= 0.12),
    ]


def speed_rows(humans: Sequence[Record]) -> list[Row]:
    """Call it before this process has grown, as its children start with its memory."""
    words = " ".join(record.text for record in humans).split()

    def command(size: int) -> float:
        with TemporaryDirectory() as folder:
            (file := Path(folder, "text.txt")).write_text(" ".join(words[:size]), encoding="utf-8")
            began, arguments = time.perf_counter(), ["detect", str(file), "--json", "--no-cache"]
            done = subprocess.run([sys.executable, "-m", "mgt_core.cli", *arguments], capture_output=True, check=True)
        if json.loads(done.stdout)[0]["share_read"] != 1:
            sys.exit("A text was not read whole.")
        return time.perf_counter() - began

    def call(start: int) -> float:
        began = time.perf_counter()
        mgt_core.detect(" ".join(words[start : start + 300]), no_cache=True)
        return time.perf_counter() - began

    cold, thesis = command(300), command(20_000)
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    warm = statistics.median([call(300 * n) for n in range(10)][1:])
    return [
        ("300 words, once loaded", "under 1 s", f"{warm:.2f} s", warm < 1),
        ("20,000 words, from a cold start", "under 60 s", f"{thesis:.1f} s", thesis < 60),
        ("Peak memory", "2 GB", f"{gigabytes:.1f} GB", gigabytes <= 2),
        ("A cold `mgt detect`", "under 10 s", f"{cold:.1f} s", cold < 10),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    records = sources.unseen(parser.parse_args().corpus)
    humans = [record for record in records if record.label == HUMAN]
    speed, judged = speed_rows(humans), judge(records)
    generated = [record for record in records if record.meta["kind"] == "generated"]
    rows = machine_rows([pair for pair in judged if pair[0].label != HUMAN and not pair[0].spans])
    rows += human_rows([pair for pair in judged if pair[0].label == HUMAN])
    rows += mixed_rows([pair for pair in judged if pair[0].spans], humans, generated)
    print(f"Refused: {sum(bool(answer.refused) for _, answer in judged):,} of {len(judged):,} texts.\n")
    table(["", "Target", "Measured", ""], ((*row[:3], "met" if row[3] else "missed") for row in (*rows, *speed)))
    sys.exit(not all(row[3] for row in (*rows, *speed)))


if __name__ == "__main__":
    main()
