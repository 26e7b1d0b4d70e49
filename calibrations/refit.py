"""Fits the shipped detectors anew, and prints their rates: python -m calibrations.refit DATA [NAME...]"""

import argparse
import shutil
import sys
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
from mgt_core.data.splits import balanced
from mgt_core.report.cells import with_interval
from mgt_core.store.detectors import WEIGHTS, DetectorSummary, write_seen
from mgt_core.store.evaluations import Result
from mgt_core.store.shipped import SHIPPED
from mgt_core.workflows.partition import marks_of

ENSEMBLE = "ensemble"
_FITTED = (
    "English news, essays, abstracts, reviews, forum and medical answers and encyclopedia text, by eight generators"
)
_CERTIFIED = "Human English news, essays, abstracts, film reviews, speeches, guides and encyclopedia text"
_WRITERS = {"non_native": "TOEFL essays by second-language writers", "native": "US eighth-grade essays"}
_SPLICED, _SPLICED_WORDS = 40, (150, 350)


def _measured(folder: Path, records: Sequence[Record], name: str) -> Result:
    run = mgt_core.evaluate(Dataset(name, list(records)), detectors=folder, split="none", out=folder.parent / "run")
    return run.results[0]


def _splices(data: Path, humans: Sequence[Record]) -> list[list[Record]]:
    """No fitting or certifying used these essays."""
    certifying = {record.group for record in humans if record.split == "train"}
    machines = [record for record in corpus.originals(data).values() if corpus.is_reserved(record)]
    unused = (record for record in machines if record.label == MACHINE or record.group not in certifying)
    return list(spliced([cut for record in unused if (cut := corpus.cut(record, *_SPLICED_WORDS))], _SPLICED))


def refit(name: str, fitted_on: Sequence[Record], humans: Sequence[Record], data: Path, scratch: Path) -> list[str]:
    """Ships the detector, and gives its false-positive rates."""
    spec = f"{name}:sample={corpus.SAMPLE}" if name == ENSEMBLE else name
    first = mgt_core.train(Dataset(_FITTED, list(fitted_on)), detector=spec, out=scratch / "fitted")
    if name == ENSEMBLE and first.summary.fit:
        first.summary.fit = first.summary.fit.model_copy(update={"calibration": calibration_for_new_domains(fitted_on)})
        first.summary.write(first.path)
    certified = mgt_core.train(
        Dataset(_CERTIFIED, list(humans)), detector=first.path, fpr=0.01, bands=corpus.BANDS[1:], out=scratch / name
    )
    summary, essays = certified.summary, mgt_core.load_data(data / "fairness/essays.jsonl")
    results = [summary.results[-1].model_copy(update={"dataset": "held-out texts like those that certified it"})]
    for writer, title in _WRITERS.items():
        results.append(_measured(certified.path, [r for r in essays if r.meta["writer"] == writer], title))
    summary.results = [each.model_copy(update={"detector": name, "detector_folder": None}) for each in results]
    if name == ENSEMBLE:
        summary.passage_check = check_passages(certified.path, _splices(data, humans), "unseen school and GPT essays")
    summary.config |= {"detector": spec, "out": None}
    summary.warnings = []
    _ship(summary, certified.path, SHIPPED / name)

    print(*first.summary.warnings, summary.passage_check or "", file=sys.stderr)
    return [f"{r.confusion and r.confusion.false_machine}: {with_interval(r.metrics['fpr'])}" for r in results]


def _caught(name: str, machines: Sequence[Record]) -> str:
    answers = (mgt_core.detect(record.text, detectors=SHIPPED / name, any_text=True)[0] for record in machines)
    return f"{sum(answer.verdict == 'machine' for answer in answers)} of {len(machines)}"


def _ship(summary: DetectorSummary, source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    if (source / WEIGHTS).is_dir():
        shutil.copytree(source / WEIGHTS, target / WEIGHTS)
    summary.write(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=[ENSEMBLE, *registry.group("detectors", "fast")])
    arguments = parser.parse_args()
    paired, humans = corpus.paired(arguments.data), corpus.humans(arguments.data, corpus.HUMANS)
    few = [replace(record, split="train") for record in balanced(paired, corpus.SMALL_SAMPLE)]
    taken = {record.group for record in few}
    unseen = [r for r in paired if r.split == "validation" and r.label == MACHINE and r.group not in taken]
    for name in arguments.names:
        with TemporaryDirectory() as scratch:
            rates = refit(name, paired if name == ENSEMBLE else few, humans, arguments.data, Path(scratch))
        print(f"| `{name}` | {' | '.join(rates)} | {_caught(name, unseen)} |", flush=True)
    # A later evaluation must also know these texts in their published form.
    used, originals = [*paired, *(r for r in humans if r.split == "train")], corpus.originals(arguments.data)
    write_seen(SHIPPED, marks_of([originals[record.id] for record in used]))


if __name__ == "__main__":
    main()
