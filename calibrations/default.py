"""Trains, certifies and ships the default detector: python -m calibrations.default CORPUS [--detector SPEC]

It is `ngrams` with `fit_sentences=false`. The detector is trained five times, each time without one fold of the
sources, and scores that fold's texts. Those scores set the thresholds. It is then trained on all the folds, and
shipped. In each band of lengths, the threshold is the lowest that meets all of these:

- With 95% confidence, it flags at most 1% of all human texts.
- The same holds for each source and writer group with 1,000 texts in the band, and for the smaller sources together.
- It flags at most 1% of each smaller source with 299 texts. That is an observed rate, and no certificate. Certifying
  each of them would cost about a third of the machine texts that are caught.
- From 400 words on, it is no lower than that of the band before.

Few real human texts are long, so those of 400 words or more are chained from whole texts of one source. The longest
band must also flag none of some 50 chained books. `--fpr 0.001` is certified only on all sources together.

The command prints this table. Its last column is a mean over the sources.

| Words | Humans | Threshold | Strictest group | Flagged | In the worst source | Machine texts caught |
|---|---|---|---|---|---|---|
| 48 to 99 words | 21,594 | 0.386 | hppt | 0.14% | 4 of 849 (us_presidential) | 31% |
| 100 to 199 words | 20,155 | 0.418 | hppt | 0.21% | 9 of 936 (hppt) | 62% |
| 200 to 399 words | 11,322 | 0.655 | l2r | 0.08% | 6 of 605 (l2r) | 72% |
| 400 to 999 words | 8,330 | 0.655 | l2r | 0.10% | 1 of 59 (imbd) |  |
| 1,019 to 2,999 words | 3,521 | 0.655 |  | 0.14% | 4 of 184 (l2r) |  |
| 3,012 to 9,998 words | 1,176 | 0.655 |  | 0.09% | 1 of 6 (imbd) |  |
| 10,090 to 29,799 words | 383 | 0.655 |  | 0.00% | 0 of 7 (us_presidential) |  |

These models were compared on the same folds, with scripts that are not part of the project. The figure is the share of
generated texts caught at 1% false positives, on texts cut at 300 words, as a mean over the sources left out.

| Model | Caught |
|---|---|
| words, pairs and masked runs | 73% |
| **shipped:** the same, with weights that the sources agree on, and errors on humans counting more | 78% |
| that, with character n-grams, word triples, word frequencies or repetition | 77 to 78% |
| that, with 26 measures of style | 77 to 78%, and less after typos |
| those measures alone, in boosted trees | 34% |
| a small convolutional network, alone and added (on three folds, where the shipped one has 73%) | 56% and 72% |
| Fast-DetectGPT with DistilGPT2, alone and added (on 551 texts, where the shipped one has 80%) | 34% and 86% |
| the same with SmolLM2-135M | 37% and 87% |

Only a language model clearly helps, and typos take its gain away. It is not shipped, because certifying it means having
it read millions of words.
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import mgt_core
from calibrations import sources
from calibrations.sources import BAND_EDGES, FOLDS, LONGEST
from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, calibrate, parse_detectors
from mgt_core.data.dataset import Dataset
from mgt_core.detection.certify import FittedScores, scope_of
from mgt_core.detection.fit import Training, record_fit
from mgt_core.detection.fitted import Calibrator, FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.stats.calibration import certified_threshold, humans_needed
from mgt_core.store.calibration import CERTIFIED, Band, Certificate, bands_between
from mgt_core.store.detectors import DEFAULT, SHIPPED, WEIGHTS, DetectorSummary
from mgt_core.store.runs import package_versions
from mgt_core.text.segment import fingerprints

RATE, STRICT_RATE, CONFIDENCE = 0.01, 0.001, 0.95
MOST_BYTES = 16e6
SHIPPED_SPEC = "ngrams:fit_sentences=false"
EVERYONE, SMALLER = "all sources together", "the smaller sources together"
_FLAGGED_IN_A_LARGE_GROUP = 10
_TRAINED_ON = "English texts from 24 public data sets, with generators up to 2025"
_MEASURED_ON = {
    None: "collections that it never saw",
    "student": "the students' essays and abstracts among them",
    "non-native": "the essays by second-language writers among them",
}
_VALIDATION_TEXTS = 1000
# From here on a band's texts are partly chained from several writers, who average out. One writer would not.
_FIRST_CHAINED = 400


@dataclass(frozen=True)
class Job:
    """One training. It leaves out the sources of `fold`, if there is one."""

    corpus: Path
    spec: str
    device: str
    folder: Path
    fold: int | None


def run(job: Job) -> tuple[dict[str, Any], FittedScores]:
    """The facts of the training, and the scores of the fold's calibration texts. Weights that are there are kept."""
    engine, records = LocalEngine(Monitor(), device=job.device, cache=False), sources.fitting(job.corpus)
    [method] = parse_detectors(job.spec)
    detector, facts = FittedDetector(job.spec, method, job.folder), None  # type: ignore[arg-type]
    if not detector.recipe:
        raise InputError(f"{job.spec} has no weights to train: give a detector such as ngrams or spans.")
    if DetectorSummary.is_in(job.folder):
        facts = DetectorSummary.read(job.folder).training
    elif not (job.folder / WEIGHTS).is_dir():
        known = [record for record in records if sources.fold_of(record) != job.fold]
        tests = [record for record in known if record.split == "test"]
        held = {record.group for record in tests[:: len(tests) // _VALIDATION_TEXTS + 1]}
        train, validation = ([r for r in known if (r.group in held) == side] for side in (False, True))
        facts = dict(detector.recipe.fit(train, validation, engine, job.folder / WEIGHTS) or {})
    texts = [] if job.fold is None else sources.calibration_texts(records, job.fold)
    [scores] = score_records([detector], texts, engine, 0, "Scoring")
    print(f"{job.folder.name}: {len(texts):,} calibration texts scored", flush=True)
    return facts or {}, [(record, value) for record in texts if (value := scores[record.id].value) is not None]


def certificate_for(humans: FittedScores, fpr: float) -> Certificate:
    """Each band's threshold is certified for all its texts together, and for each large source and writer group.

    To certify a smaller source apart, its single highest text would have to set the threshold for everyone. So the
    smaller ones are certified together, and in each of them no more than `fpr` may score above the threshold.
    """
    needed, bands, least = humans_needed(fpr, CONFIDENCE), [], -np.inf
    large = round(_FLAGGED_IN_A_LARGE_GROUP / fpr)
    for band in bands_between(BAND_EDGES):
        inside = [(record, value) for record, value in humans if band.holds(record.meta["words"])]
        words, samples = [record.meta["words"] for record, _ in inside], _samples(inside, large)
        thresholds = {
            name: certified_threshold(np.array(sample), fpr, CONFIDENCE) or 0.0
            if name in (EVERYONE, SMALLER) or len(sample) >= large
            else float(np.quantile(sample, 1 - fpr, method="higher"))
            for name, sample in samples.items()
            if len(sample) >= needed
        }
        band = band.model_copy(update={"n_human": len(words), "shortest": min(words), "longest": max(words)})
        band.kinds = {"en": len(words)}
        if thresholds:
            worst = max(thresholds, key=thresholds.__getitem__)
            band.threshold = least = max(thresholds[worst], least if band.min_words >= _FIRST_CHAINED else -np.inf)
            if any(len(samples[name]) >= large for name in thresholds.keys() - {EVERYONE, SMALLER}):
                band.worst_group, band.n_worst_group = worst, len(samples[worst])
        bands.append(band)
    column = f"source or group of writers that gave {large:,} or more of those texts"
    return Certificate(fpr=fpr, confidence=CONFIDENCE, n_needed=needed, column=column, bands=bands)


def _samples(humans: FittedScores, large: int) -> dict[str, list[float]]:
    """The scores of each source, each group of writers, the sources that are not `large`, and everyone."""
    samples = defaultdict(list)
    for record, value in humans:
        samples[str(record.source)].append(value)
    samples[SMALLER] = [value for sample in samples.values() if len(sample) < large for value in sample]
    for record, value in humans:
        samples[EVERYONE].append(value)
        if writer := record.meta["writer"]:
            samples[f"{writer} writers"].append(value)
    return samples


def calibrator_for(scores: FittedScores) -> Calibrator:
    """All that turns a score into a verdict, from texts whose sources their scorer never saw."""
    humans, machines = ([pair for pair in scores if pair[0].label == label] for label in (HUMAN, MACHINE))
    unrelated = [pair for pair in humans if pair[0].meta["words"] < LONGEST]
    usual, strict = (certificate_for(unrelated, fpr) for fpr in (RATE, STRICT_RATE))
    # Books are too few to certify anything, so none may be flagged.
    books = [value for record, value in humans if record.meta["words"] >= LONGEST]
    usual.bands[-1].threshold = max(usual.bands[-1].threshold or usual.highest, *books)
    for lenient, band in zip(usual.bands, strict.bands, strict=True):
        if band.threshold is not None and lenient.threshold is not None:
            band.threshold = max(band.threshold, lenient.threshold)
    # The probability assumes that machine texts are as common as human ones.
    single = [pair for pair in humans if pair[0].meta["words"] < _FIRST_CHAINED]
    even = [*single[:: max(len(single) // len(machines), 1)], *machines]
    calibration = calibrate(np.array([r.label == MACHINE for r, _ in even]), np.array([[value] for _, value in even]))
    calibrator = Calibrator(None, calibration, usual.highest, CERTIFIED, usual, stricter=(strict,))
    scope = scope_of(calibrator, [*single, *machines], lambda record: "en")
    assert scope
    scope.longest = max(record.meta["words"] for record, _ in humans)
    return replace(calibrator, scope=scope)


def describe(calibrator: Calibrator, scores: FittedScores) -> str:
    """A table of the bands, with the rates of the texts that set their thresholds."""
    assert calibrator.certificate
    lines = ["| Words | Humans | Threshold | Strictest group | Flagged | In the worst source | Machine texts caught |"]
    lines.append("|---" * 7 + "|")
    for band in calibrator.certificate.bands:
        rates = {label: _rates(band, scores, label) for label in (HUMAN, MACHINE)}
        source, worst = max(rates[HUMAN].items(), key=lambda item: sum(item[1]) / max(len(item[1]), 100))
        flagged = np.mean([each for sample in rates[HUMAN].values() for each in sample])
        means = [np.mean(sample) for sample in rates[MACHINE].values() if len(sample) >= 25]
        caught = f"{np.mean(means):.0%}" if means else ""
        lines.append(
            f"| {band.lengths} | {band.n_human:,} | {band.threshold:.3f} | {band.worst_group or ''} | {flagged:.2%} | "
            f"{sum(worst)} of {len(worst):,} ({source}) | {caught} |"
        )
    return "\n".join(lines)


def _rates(band: Band, scores: FittedScores, label: int) -> dict[str | None, list[bool]]:
    flags = defaultdict(list)
    for record, value in scores:
        if record.label == label and band.holds(record.meta["words"]):
            flags[record.source].append(band.threshold is not None and value > band.threshold)
    return flags


def ship(job: Job, facts: dict[str, Any], calibrator: Calibrator) -> None:
    """Complete the trained folder, measure it on the unseen human texts, and put it into the package."""
    if (size := sum(file.stat().st_size for file in (job.folder / WEIGHTS).rglob("*"))) > MOST_BYTES:
        raise InputError(f"The weights take {size / 1e6:.0f} MB, and the package has room for 16: train an adapter.")
    records, [method] = sources.fitting(job.corpus), parse_detectors(job.spec)
    seen = frozenset(fingerprints(record.text)[1] for record in records)
    detector = FittedDetector(job.spec, method, job.folder, calibrator, seen)  # type: ignore[arg-type]
    summary = DetectorSummary(status="success", config={"detector": job.spec}, versions=package_versions())
    summary.data = [Dataset(_TRAINED_ON, records).info()]
    record_fit(Training(detector, [], facts=facts), job.folder, summary, LocalEngine(Monitor(), device=job.device))
    summary.write(job.folder)
    humans = [record for record in sources.unseen(job.corpus) if record.label == HUMAN]
    for writer, name in _MEASURED_ON.items():
        data = Dataset(name, [record for record in humans if writer in (None, record.meta["writer"])])
        with TemporaryDirectory() as out:
            [result] = mgt_core.evaluate(data, detectors=job.folder, split="none", device=job.device, out=out).results
        unplaced = {"detector": DEFAULT, "detector_folder": None, "certificate": None}
        summary.results.append(result.model_copy(update=unplaced))
    summary.write(job.folder)
    shutil.rmtree(SHIPPED / DEFAULT, ignore_errors=True)
    shutil.copytree(job.folder, SHIPPED / DEFAULT)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--detector", default=SHIPPED_SPEC, help="the spec of any detector with weights")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1, help="trainings at once; ngrams needs 5 GB for each")
    parser.add_argument("--keep", type=Path, help="a folder that keeps this detector's weights for a later run")
    given = parser.parse_args(arguments)
    with TemporaryDirectory() as scratch:
        names = {f"without-fold-{n + 1}": n for n in range(len(FOLDS))} | {"whole": None}
        root = given.keep or Path(scratch)
        jobs = [Job(given.corpus, given.detector, given.device, root / name, fold) for name, fold in names.items()]
        with ProcessPoolExecutor(given.workers, get_context("spawn"), max_tasks_per_child=1) as pool:
            done = list(pool.map(run, jobs))
        scores = [pair for _, pairs in done for pair in pairs]
        calibrator = calibrator_for(scores)
        print(describe(calibrator, scores), flush=True)
        ship(jobs[-1], done[-1][0], calibrator)


if __name__ == "__main__":
    main()
