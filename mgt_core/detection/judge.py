"""The detector that an attacker holds, for attacks that adapt to one."""

import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from mgt_core.contracts import Engine, InputError, Judge
from mgt_core.contracts.digests import digest
from mgt_core.detection.load import load_detectors
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.hub import files_digest
from mgt_core.store.detectors import WEIGHTS
from mgt_core.store.runs import read_header

_opened = weakref.WeakKeyDictionary[Engine, dict[str, Judge]]()


def open_judge(spec: str, engine: Engine) -> Judge:
    """The detector of a spec, a trained folder or a name such as default. A run opens it once."""
    known = _opened.setdefault(engine, {})
    if spec not in known:
        known[spec] = _open(spec, cast(LocalEngine, engine))
    return known[spec]


def _open(spec: str, engine: LocalEngine) -> Judge:
    detector, *others = load_detectors([spec], engine)
    if others or detector.method.imports_scores or detector.scorer.has_experts:
        raise InputError(f"{spec} cannot judge an attack: give one detector that scores any text by itself.")
    scorer, run = detector.scorer, weakref.proxy(engine)  # the run must not outlive its end through its judge

    def scores(texts: Sequence[str]) -> list[float | None]:
        forms = [detector.preprocess(text) for text in texts]
        unique = [form for form in dict.fromkeys(forms) if form.strip()]
        found = dict(zip(unique, scorer.score(unique, run) if unique else [], strict=True))
        values = {form: detector.calibrator.fitted_score(score) for form, score in found.items()}
        if any(value is None and not found[form].refused for form, value in values.items()):
            raise InputError(f"{spec} has no score until it is fitted: train it, and give its folder as the judge.")
        return [values.get(form) for form in forms]

    fitted = read_header(detector.folder).get("fit") if detector.folder else None
    return Judge(digest(engine.method_identity(detector.method), fitted, _weights(detector.folder)), scores)


def _weights(folder: Path | None) -> str | None:
    return files_digest(file for file in (folder / WEIGHTS).rglob("*")) if folder else None
