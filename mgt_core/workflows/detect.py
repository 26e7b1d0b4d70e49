"""Detect: what detectors say about single texts, clean and attacked."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import InputError, Monitor, Record, Refusal, Score
from mgt_core.contracts.specs import AttackChain
from mgt_core.data.formats.files import read_document
from mgt_core.detection.fitted import FittedDetector, warn_of_unfitted
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import Failures, refusal, score_records
from mgt_core.detection.verdict import Detection, answer, explain
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import attack_texts, open_attacks
from mgt_core.report.page import Detections
from mgt_core.report.wording import describe_passage_check
from mgt_core.store.files import VISITOR_LIMITS, expand
from mgt_core.text.language import kind_of
from mgt_core.text.segment import count_words
from mgt_core.workflows.common import make_engine, start
from mgt_core.workflows.config import DetectConfig

Text = str | os.PathLike[str]


def detect(texts: Text | Iterable[Text], *, monitor: Monitor | None = None, **options: Any) -> Detections:
    """Judge strings, and text, Word or PDF files given as `Path`. The keywords are `DetectConfig`'s fields.

    The result is ordered by text, then by attack with the clean text first, then by detector. If one of several
    detectors fails, the others still answer, and the result's `failures` names it.
    """
    config = DetectConfig.create("detect", **options)
    monitor = start(config, monitor)
    named = _named(texts, config.encoding, monitor)
    engine = make_engine(config, monitor)
    chains = open_attacks(config.attacks, engine)
    failures = Failures(monitor)
    is_default = "detectors" not in config.model_fields_set
    detectors = load_detectors(config.detectors, engine, lambda detector: True, failures, methods_only=is_default)
    if imported := [detector.label for detector in detectors if detector.method.imports_scores]:
        raise InputError(f"{imported[0]} has scores only for a data set's records: use mgt evaluate or mgt score.")
    warn_of_unfitted(detectors, monitor)
    detectors = [detector.at_rate(config.fpr) if config.fpr else detector for detector in detectors]

    judge = functools.partial(_judge, blanks=list(_blanks(named, chains, engine)), config=config, engine=engine)
    judged = [answers for _, answers in failures.run_isolated(detectors, judge)]
    detections = Detections(found for side_by_side in zip(*judged, strict=True) for found in side_by_side)
    detections.failures = failures.reasons
    return detections


def _judge(
    detectors: Sequence[FittedDetector], blanks: Sequence[Detection], config: DetectConfig, engine: LocalEngine
) -> list[list[Detection]]:
    """Each detector's answers. No model reads a text of a group that gets no verdict."""
    texts, kind = [blank.text for blank in blanks], functools.cache(kind_of)

    def out_of_scope(detector: FittedDetector, text: str) -> str | None:
        if config.any_text or not detector.calibrator.scope or refusal(detector.preprocess(text), config.min_words):
            return None
        return detector.calibrator.group_of(count_words(text), kind(text)).refusal

    scores = [{text: Score(refused=why) for text in texts if (why := out_of_scope(each, text))} for each in detectors]
    engine.keeps_results = config.explain
    # Those that accept the same texts go through them together, and share their passes.
    teams = defaultdict(list)
    for detector, known in zip(detectors, scores, strict=True):
        teams[frozenset(known)].append((detector, known))
    for refused, team in teams.items():
        records = [Record(text, text) for text in texts if text not in refused]
        found = score_records([detector for detector, _ in team], records, engine, config.min_words, "Scoring")
        for (_, known), more in zip(team, found, strict=True):
            known |= more

    def answered(blank: Detection, detector: FittedDetector, score: Score) -> Detection:
        detection = answer(blank, detector, score, engine)
        if not config.explain or detection.refused:
            return detection
        passages = explain(detector, blank.text, engine)
        reliability = describe_passage_check(detector.passage_check) if passages[1:] else None
        return replace(detection, passages=passages, passage_reliability=reliability)

    return [[answered(b, each, known[b.text]) for b in blanks] for each, known in zip(detectors, scores, strict=True)]


def _named(texts: Text | Iterable[Text], encoding: str | None, monitor: Monitor) -> list[tuple[str, str]]:
    named = []
    for number, item in enumerate([texts] if isinstance(texts, str | os.PathLike) else texts, 1):
        if isinstance(item, str):
            named.append((f"text {number}", item))
        elif isinstance(item, os.PathLike):
            named.append((os.fspath(item), read_document(expand(item), monitor.warn, encoding)))
        else:
            raise InputError(f"Item {number} is of type {type(item).__name__}: give a string or a Path.")
        if visitor_limits := VISITOR_LIMITS.get():
            visitor_limits.check(number, len(named[-1][1]))
    if not named:
        raise InputError("There is no text to judge: name a text file, or pass --text.")
    return named


def _blanks(named: list[tuple[str, str]], chains: Sequence[AttackChain], engine: LocalEngine) -> Iterator[Detection]:
    """Each text, and after it its attacked copies, as yet without a detector's answer."""
    copies = {chain.label: attack_texts([text for _, text in named], chain, engine) for chain in chains}
    for number, (name, clean) in enumerate(named):
        for attack, text in [(None, clean), *((label, results[number]) for label, results in copies.items())]:
            if isinstance(text, Refusal):
                engine.monitor.warn(f"{attack} failed on {name}: {text}.")
                continue
            if attack and text == clean:
                engine.monitor.warn(f"{attack} left {name} unchanged.")
            yield Detection(name=name, attack=attack, detector="", words=count_words(text), text=text)
