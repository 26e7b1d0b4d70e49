"""A new certified threshold for a detector that is already trained."""

import shutil
from dataclasses import replace
from pathlib import Path

from mgt_core.contracts import InputError
from mgt_core.models.engine import LocalEngine
from mgt_core.stats.calibration import Unfittable
from mgt_core.store.detectors import CARD, SEEN, DetectorSummary, write_seen
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.certifying import Certifier
from mgt_core.workflows.config import Fits
from mgt_core.workflows.fitting import Fitted, examples_of
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.partition import Parts, marks_of, unseen
from mgt_core.workflows.scoping import scope_of


def recertify(
    candidate: Candidate, parts: Parts, summary: DetectorSummary, folder: Path, config: Fits, engine: LocalEngine
) -> Fitted:
    """Copy its weights and calibration into `folder`, and complete `summary`. Only the threshold is new."""
    monitor, source = engine.monitor, Path(candidate.folder or "")
    fresh = Parts(unseen(parts.fitting, candidate.seen), [], parts.test)
    if known := len(parts.fitting) - len(fresh.train):
        monitor.warn(f"{known:,} texts cannot certify {candidate.label}, as it was fitted on them.")
    certifier = Certifier(fresh, config, monitor)
    [scores] = measure([candidate], certifier.humans, engine, config.min_words, "Scoring human texts")
    try:
        candidate = certifier.certify(candidate, certifier.humans, scores)
    except Unfittable as problem:
        raise InputError(f"{candidate.label} gets no threshold: {problem}. Give more human texts.") from None

    old = DetectorSummary.read(source)
    for name in {*DetectorSummary.contents} - {SEEN, CARD}:
        if (source / name).exists():
            (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, folder / name)
    write_seen(folder, candidate.seen | marks_of(certifier.humans))
    changes: dict[str, object] = {
        "threshold": candidate.threshold,
        "threshold_policy": candidate.policy,
        "certificate": candidate.certificate,
        "scope": scope_of(candidate, certifier.humans, scores),
    }
    changes |= {"parameters": candidate.method.model_dump(mode="json")} if candidate.imported else {}
    summary.fit = old.fit and old.fit.model_copy(update=changes)
    summary.data = [*summary.data, *old.data * (not candidate.imported)]
    summary.models, summary.losses, summary.training = old.models, old.losses, old.training
    examples = examples_of(certifier.humans, scores)
    if candidate.classifier:
        examples = [(label, candidate.classifier.score(score)) for label, score in examples]
    return Fitted(replace(candidate, folder=folder), examples, [], [], [], {})
