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
from mgt_core.workflows.fitting import Fitted, examples_of, fitted_scores, warn_of_scope
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.partition import Parts, marks_of, unseen
from mgt_core.workflows.scoping import kind_finder, scope_of


def recertify(
    candidate: Candidate, parts: Parts, summary: DetectorSummary, folder: Path, config: Fits, engine: LocalEngine
) -> Fitted:
    """Copy its weights and calibration into `folder`, and complete `summary`. Only the threshold and scope are new."""
    monitor, source = engine.monitor, Path(candidate.folder or "")
    fresh = Parts(unseen(parts.fitting, candidate.seen), [], parts.test)
    if known := len(parts.fitting) - len(fresh.train):
        monitor.warn(f"{known:,} texts cannot certify {candidate.label}, as it was fitted on them.")
    kind, outdated = kind_finder(), candidate.threshold is None
    certifier = Certifier(fresh, config, kind, monitor)
    [scores] = measure([candidate], fresh.train, engine, config.min_words, "Scoring calibration texts")
    try:
        candidate = certifier.certify(candidate, certifier.humans, scores)
    except Unfittable as problem:
        raise InputError(f"{candidate.label} gets no threshold: {problem}. Give more human texts.") from None

    old = DetectorSummary.read(source)
    for name in {*DetectorSummary.contents} - {SEEN, CARD}:
        if (source / name).exists():
            (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, folder / name)
    write_seen(folder, candidate.seen | marks_of(fresh.train))
    scope = scope_of(candidate, fitted_scores(candidate, fresh.train, [scores[r.id].score for r in fresh.train]), kind)
    if scope and candidate.scope and not scope.n_machine and {*scope.kinds} <= {*candidate.scope.kinds}:
        # No new machine text was given, and the earlier ones score as they did.
        kept = {name: getattr(candidate.scope, name) for name in ("human_limits", "n_machine", "n_missed")}
        scope = scope.model_copy(update=kept)
    candidate = replace(candidate, scope=scope)
    warn_of_scope(candidate, monitor)
    changes: dict[str, object] = {
        "threshold": candidate.threshold,
        "threshold_policy": candidate.policy,
        "certificate": candidate.certificate,
        "scope": scope,
    }
    if outdated:  # its calibration was fitted on the numbers of another version
        changes |= {"version": candidate.method.version, "calibration": None, "classifier_sha256": None}
        changes |= candidate.versions()
    changes |= {"parameters": candidate.method.model_dump(mode="json")} if candidate.imported else {}
    summary.fit = old.fit and old.fit.model_copy(update=changes)
    summary.data = [*summary.data, *old.data * (not candidate.imported)]
    summary.models, summary.losses, summary.training = old.models, old.losses, old.training
    examples = examples_of(fresh.train, scores)
    if candidate.classifier:
        examples = [(label, candidate.classifier.score(score)) for label, score in examples]
    return Fitted(replace(candidate, folder=folder), examples, [], [], [], {})
