"""Fits and certifies the shipped detectors, and prints their rates: python -m calibrations.refit DATA [NAME...]

A fit is not shipped if it catches next to nothing at its certified thresholds, or if it flags over twice the certified
rate of any held-out group of writers.

That means catching a tenth of the machine texts, and flagging at most 2% of each group. Only `ensemble` and `lastde-pp`
pass. `fast-detectgpt` catches 27%, but flags 3 of 91 TOEFL essays. Eleven others catch under 8%.

The thresholds hold in three bands of lengths, from 50, 100 and 200 words, up to 450. In each they hold for about 480
essays by learners of English, and for 315 texts by other writers. The limits for the verdict human rest on 364 machine
texts from 14 sources.

In 40 documents that each join a school essay and a GPT essay, the ensemble flagged none of 63 human passages, none of 9
mixed ones, and 8 of 66 machine ones. So a flagged passage deserves a look, and an unflagged one says little.
"""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import mgt_core
from calibrations import corpus
from calibrations.held_out import calibration_for_new_domains
from calibrations.splices import check_passages, spliced
from mgt_core.contracts import MACHINE, Record, registry
from mgt_core.data.dataset import Dataset
from mgt_core.data.splits import balanced, fingerprints_of
from mgt_core.store.detectors import DEFAULT, SHIPPED, WEIGHTS, DetectorSummary, shipped_folders, write_seen
from mgt_core.store.evaluations import Result

ENSEMBLE = "ensemble"
_FITTED = (
    "English news, essays, abstracts, reviews, forum and medical answers and encyclopedia text, by eight generators"
)
_CERTIFIED = "English essays by learners, other human prose of seven kinds, and machine texts from 14 sources"
_HELD_OUT = {
    "other writers": "held-out news, essays, reviews, speeches and the like",
    "learners of English": "held-out essays by learners of English",
}
_ESSAYS = {"non_native": "TOEFL essays by second-language writers", "native": "US eighth-grade essays"}
_SPLICED, _SPLICED_WORDS = 40, (150, 350)
_LEAST_CAUGHT, _MOST_FLAGGED = 0.1, 0.02


def _measured(folder: Path, records: Sequence[Record], name: str) -> Result:
    data = Dataset(name, list(records))
    return mgt_core.evaluate(data, detectors=folder, split="none", out=folder.parent / "run", overwrite=True).results[0]


def _splices(data: Path, humans: Sequence[Record]) -> list[list[Record]]:
    """No fitting or certifying used these essays."""
    certifying = {record.group for record in humans if record.split == "train"}
    machines = [record for record in corpus.originals(data).values() if corpus.is_reserved(record)]
    unused = (record for record in machines if record.label == MACHINE or record.group not in certifying)
    return list(spliced([cut for record in unused if (cut := corpus.cut(record, *_SPLICED_WORDS))], _SPLICED))


def _spec(name: str) -> str:
    return f"{name}:sample={corpus.SAMPLE}" if name == ENSEMBLE else name


def fit(name: str, records: Sequence[Record], folder: Path) -> None:
    """Fits the weights and the probability."""
    summary = mgt_core.train(Dataset(_FITTED, list(records)), detector=_spec(name), out=folder).summary
    if name == ENSEMBLE and summary.fit:
        summary.fit = summary.fit.model_copy(update={"calibration": calibration_for_new_domains(records)})
        summary.write(folder)


def copy_fit(name: str, records: Sequence[Record], folder: Path) -> None:
    """Takes the weights and the probability as they are shipped, without the texts that certified them."""
    summary = DetectorSummary.read(shutil.copytree(SHIPPED / name, folder))
    summary.data = [data for data in summary.data if data.name == _FITTED]
    summary.write(folder)
    write_seen(folder, fingerprints_of(records))


def certify(name: str, fitted: Path, texts: Sequence[Record], data: Path) -> None:
    """Ships the detector if it catches enough at thresholds that hold for each group of writers. Prints its counts."""
    calibrating, held_out = ([r for r in texts if r.split == split] for split in ("train", "test"))
    certified = mgt_core.train(
        Dataset(_CERTIFIED, calibrating),
        detector=fitted,
        fpr=0.01,
        bands=corpus.BANDS[1:],
        worst_group=corpus.WRITER,
        out=fitted.with_name(name),
    )
    folder, summary, essays = certified.path, certified.summary, mgt_core.load_data(data / "fairness/essays.jsonl")
    groups = [(title, key, held_out) for key, title in _HELD_OUT.items()]
    groups += [(title, key, list(essays)) for key, title in _ESSAYS.items()]
    results = [_measured(folder, _written_by(writer, records), title) for title, writer, records in groups]
    summary.results = [each.model_copy(update={"detector": name, "detector_folder": None}) for each in results]
    if name == ENSEMBLE:
        summary.passage_check = check_passages(folder, _splices(data, texts), "unseen school and GPT essays")
    summary.config |= {"detector": _spec(name), "out": None}
    summary.warnings, summary.inputs = [], {}

    known, new = (_verdicts(folder, [r for r in own if r.label == MACHINE]) for own in (calibrating, held_out))
    shutil.rmtree(SHIPPED / name, ignore_errors=True)
    is_fair = all((result.metrics["fpr"].value or 0) <= _MOST_FLAGGED for result in results)
    if is_shipped := is_fair and known["machine"] >= _LEAST_CAUGHT * known.total():
        _ship(summary, folder, SHIPPED / name)
    print(name, f"on the machine calibration texts: {known}", summary.passage_check or "", file=sys.stderr)
    rows = {title: _verdicts(folder, _written_by(writer, records)) for title, writer, records in groups}
    for title, found in (rows | {"machine texts": new}).items():
        print(f"| `{name}` | {title} | {found.total()} | {found['machine']} | {found['human']} |", flush=True)
    print(f"{name} is {'shipped' if is_shipped else 'not shipped'}.", file=sys.stderr)


def _written_by(writer: str, records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.meta.get(corpus.WRITER) == writer]


def _verdicts(folder: Path, records: Sequence[Record]) -> Counter[str | None]:
    answers = mgt_core.detect([record.text for record in records], detectors=folder, any_text=True)
    return Counter(answer.verdict for answer in answers)


def _ship(summary: DetectorSummary, source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    if (source / WEIGHTS).is_dir():
        shutil.copytree(source / WEIGHTS, target / WEIGHTS)
    summary.write(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep-fits", action="store_true", help="only certify the shipped fits anew")
    arguments = parser.parse_args()
    data, paired = arguments.data, corpus.paired(arguments.data)
    few = [replace(record, split="train") for record in balanced(paired, corpus.SMALL_SAMPLE)]
    humans, originals = corpus.humans(data, corpus.HUMANS), corpus.originals(data)
    # A later evaluation must also know these texts in their published form.
    seen = fingerprints_of([originals[r.id] for r in (*paired, *(r for r in humans if r.split == "train"))])
    wide = [*corpus.learners(data, corpus.LEARNERS), *corpus.machines(data, corpus.MACHINES, seen)]
    every = (
        sorted(shipped_folders().keys() - {DEFAULT})
        if arguments.keep_fits
        else [ENSEMBLE, *registry.group("detectors", "fast")]
    )
    print("| Detector | Texts | Count | Flagged | Called human |\n|---|---|---|---|---|")
    for name in arguments.names or every:
        with TemporaryDirectory() as scratch:
            fitted = Path(scratch, "fitted")
            (copy_fit if arguments.keep_fits else fit)(name, paired if name == ENSEMBLE else few, fitted)
            certify(name, fitted, [*humans, *wide], data)
    write_seen(SHIPPED, seen | fingerprints_of([record for record in wide if record.split == "train"]))


if __name__ == "__main__":
    main()
