"""Detect: what detectors say about single texts, clean and attacked."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import InputError, Monitor, Record, Refusal, Score
from mgt_core.contracts.specs import AttackChain
from mgt_core.data.formats.files import read_document
from mgt_core.detection.fitted import Failures, FittedDetector, warn_of_unfitted
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import refusal, score_records
from mgt_core.detection.verdict import answer, explain, out_of_scope
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import attack_texts, open_attacks
from mgt_core.report.page import Detections
from mgt_core.report.wording import describe_passage_check
from mgt_core.store.detections import Detection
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
    candidates = load_detectors(config.detectors, engine, lambda method: True, failures, methods_only=is_default)
    for candidate in candidates:
        if candidate.method.imports_scores:
            raise InputError(
                f"{candidate.label} has scores only for a data set's records: use mgt evaluate or mgt score."
            )
    warn_of_unfitted(candidates, monitor)
    versions = list(_versions(named, chains, engine))

    def judge(some: Sequence[FittedDetector]) -> list[list[Detection]]:
        scores = _scores(some, [text for *_, text in versions], config, engine)
        return [list(_answers(each, own, versions, config, engine)) for each, own in zip(some, scores, strict=True)]

    judged = [answers for _, answers in failures.run_isolated(candidates, judge)]
    detections = Detections(found for side_by_side in zip(*judged, strict=True) for found in side_by_side)
    detections.failures = failures.reasons
    return detections


def _answers(
    candidate: FittedDetector,
    scores: Mapping[str, Score],
    versions: Sequence[tuple[str, str | None, str]],
    config: DetectConfig,
    engine: LocalEngine,
) -> Iterator[Detection]:
    def score_of(part: str) -> Score:
        return score_records([candidate], [Record(part, part)], engine, 0, "Scoring an opening")[0][part]

    for name, attack, text in versions:
        blank = Detection(name=name, attack=attack, detector=candidate.label, words=count_words(text), text=text)
        found = answer(blank, candidate, scores[text], score_of)
        if config.explain and not found.refused:
            parts = explain(candidate, text, engine)
            reliability = describe_passage_check(candidate.passage_check) if parts[1:] else None
            found = replace(found, passages=parts, passage_reliability=reliability)
        yield found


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


def _versions(
    named: Sequence[tuple[str, str]], chains: Sequence[AttackChain], engine: LocalEngine
) -> Iterator[tuple[str, str | None, str]]:
    """Each text's name, with each attack and the text that it gave."""
    copies = {chain.label: attack_texts([text for _, text in named], chain, engine) for chain in chains}
    for number, (name, text) in enumerate(named):
        yield name, None, text
        for label, results in copies.items():
            if isinstance(attacked := results[number], Refusal):
                engine.monitor.warn(f"{label} failed on {name}: {attacked}.")
                continue
            if attacked == text:
                engine.monitor.warn(f"{label} left {name} unchanged.")
            yield name, label, attacked


def _scores(
    candidates: Sequence[FittedDetector], texts: Sequence[str], config: DetectConfig, engine: LocalEngine
) -> list[dict[str, Score]]:
    """For each candidate, each text's score. No model reads a text that is out of its detector's scope."""
    kind = functools.cache(kind_of)

    def reason(candidate: FittedDetector, text: str) -> str | None:
        screened = candidate.scope and not config.any_text and not refusal(candidate.sees(text), config.min_words)
        return out_of_scope(candidate, kind(text), count_words(text)) if screened else None

    scores = [{text: Score(refused=why) for text in texts if (why := reason(each, text))} for each in candidates]
    engine.holds = config.explain
    # Those that accept the same texts go through them together, and share their passes.
    for refused in dict.fromkeys(map(frozenset, scores)):
        team = [place for place, own in enumerate(scores) if own.keys() == refused]
        records = [Record(text, text) for text in texts if text not in refused]
        measured = score_records([candidates[place] for place in team], records, engine, config.min_words, "Scoring")
        for place, own in zip(team, measured, strict=True):
            scores[place] = scores[place] | own
    return scores
