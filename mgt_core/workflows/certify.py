"""Certify: a threshold for one school's writers, from work that people are known to have written."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mgt_core.contracts import HUMAN, InputError, Monitor, Record
from mgt_core.data.dataset import Dataset
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.names import normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.splits import NO_SPLIT, families, unseen
from mgt_core.data.submissions import Submission, Submissions, Texts
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import refusal
from mgt_core.stats.calibration import humans_needed
from mgt_core.store.calibration import rate
from mgt_core.store.detectors import Fit
from mgt_core.store.files import workspace
from mgt_core.text.language import describe_kind, kind_of
from mgt_core.workflows.common import make_engine, start
from mgt_core.workflows.config import CertifyConfig
from mgt_core.workflows.options import ModelOptions
from mgt_core.workflows.train import train

_GROUP = "writer"
_STRICTER_RATES = (0.01, 0.005, 0.001)


@dataclass(frozen=True)
class CertifyResult:
    """The certified detector, which every verb now knows by `name`."""

    name: str
    path: Path
    fit: Fit
    counts: dict[str, int]
    """The unrelated documents of each group of writers. Without groups, their one name is empty."""
    unused: dict[str, str]
    """The documents that could not be used, each with the reason."""

    def describe(self) -> str:
        """What is certified, and what a stricter rate would take."""
        certificate = self.fit.certificate
        assert certificate
        stricter = [fpr for fpr in _STRICTER_RATES if fpr < certificate.fpr] or [certificate.fpr / 2]
        needs = [f"A rate of {rate(fpr)} {_lack(self.counts, fpr, certificate.confidence)}." for fpr in stricter]
        return " ".join([f"Certified {self.name}.", certificate.describe(), *needs])


def certify(documents: Texts, *, monitor: Monitor | None = None, **options: Any) -> CertifyResult:
    """Give a detector a threshold for writers like those of these documents, which must all be by people.

    It takes whatever `detect` does. The keywords are `CertifyConfig`'s fields.
    """
    config = CertifyConfig.create("certify", **options)
    monitor, path = start(config, monitor), workspace() / config.name
    with monitor.muted():  # train opens it again
        [detector, *_] = load_detectors([config.detector], make_engine(config, monitor))
    scope, records, unused = detector.calibrator.scope, [], {}
    with Submissions(ReadOptions(encoding=config.encoding, text_column=config.text_column), monitor) as submissions:
        listed = submissions.of(documents)
        for done, submission in enumerate(listed, 1):
            monitor.check()
            try:
                text = submission.read().prose
                why = refusal(text, config.min_words)
            except UnreadableFile as error:
                why = str(error).removeprefix(submission.name).strip(":. ")
            if not why and scope and (kind := kind_of(text)) not in scope.kinds:
                why = f"the text is {describe_kind(kind)}"
            if why:
                unused[submission.name] = why
            else:
                records.append(Record(submission.name, text, HUMAN, meta=_group_of(submission, config.groups)))
            monitor.progress("Reading documents", done, len(listed))
    fresh = unseen(records, detector.seen)
    known = {record.id for record in records} - {record.id for record in fresh}
    unused |= dict.fromkeys(sorted(known), "it was among the detector's own training or calibration texts")
    if unused:
        first = next(iter(unused.items()))
        monitor.warn(
            "{:,} of {:,} documents cannot be used. The first is {}: {}.".format(len(unused), len(listed), *first)
        )
    family = families(fresh)
    counts = dict(Counter(group for group, _ in {(r.meta.get(_GROUP, ""), family[r.id]) for r in fresh}))
    _check_enough(dict(sorted(counts.items())) or {"": 0}, len(listed), config)

    shared = config.model_dump(include={*ModelOptions.model_fields, "detector", "fpr", "confidence", "overwrite"})
    data = Dataset(f"the documents for {config.name}", fresh)
    worst_group, of_reading = _GROUP if config.groups else None, monitor.warnings
    trained = train(data, monitor=monitor, out=path, split=NO_SPLIT, worst_group=worst_group, **shared)
    monitor.warnings[:0] = of_reading  # only now, as they name documents, and train saves its warnings in the folder
    return CertifyResult(config.name, trained.path, trained.fit, dict(sorted(counts.items())), unused)


def _group_of(submission: Submission, column: str | None) -> dict[str, str]:
    if column is None:
        return {}
    if (value := submission.columns.get(normal(column))) in (None, ""):
        raise InputError(
            f"{submission.name} has no {column}. With --groups folder, put each group of writers into a folder of its "
            "own. With a table, name one of its columns, and fill it in every row."
        )
    return {_GROUP: str(value)}


def _check_enough(counts: dict[str, int], given: int, config: CertifyConfig) -> None:
    if (fewest := min(counts.values())) >= humans_needed(config.fpr, config.confidence):
        return
    problem = f"A false-positive rate of {rate(config.fpr)} {_lack(counts, config.fpr, config.confidence)}."
    possible = math.ceil(1000 * (1 - (1 - config.confidence) ** (1 / fewest))) / 1000 if fewest else 1
    other = f" Those that you gave can certify {rate(possible)}: pass --fpr {possible:g}." if possible <= 0.1 else ""
    usable = sum(counts.values())
    left_out = f" Only {usable:,} of your {given:,} count: near copies count once, and unusable documents not at all."
    raise InputError(f"{problem}{left_out if usable < given else ''}{other}")


def _lack(counts: dict[str, int], fpr: float, confidence: float) -> str:
    needed = humans_needed(fpr, confidence)
    short: Sequence[str] = [
        f"{needed - n:,} more{f' of {name}' if name else ''}" for name, n in counts.items() if n < needed
    ]
    each = "" if "" in counts else " in each group"
    if not short:
        return f"needs {needed:,} documents{each}, which you have: pass --fpr {fpr:g}"
    return f"needs {needed:,} documents{each}, which is {', '.join(short[:8])}{' and so on' if short[8:] else ''}"
