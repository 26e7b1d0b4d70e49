"""Detect: what detectors say about single texts, clean and attacked."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from mgt_core.contracts import InputError, Monitor, Probability, Record, Refusal, Score
from mgt_core.contracts.honest import Raw
from mgt_core.contracts.plugins import RecordDetector
from mgt_core.data.formats.files import read_document
from mgt_core.data.text import count_words
from mgt_core.report.wording import describe_certificate
from mgt_core.store.files import expand
from mgt_core.workflows.attacking import attack_texts, open_attacks
from mgt_core.workflows.candidates import Candidate, warn_of_unfitted
from mgt_core.workflows.config import DetectConfig
from mgt_core.workflows.measuring import measure
from mgt_core.workflows.opening import open_candidates
from mgt_core.workflows.setup import make_engine, start

Text = str | os.PathLike[str]
Verdict = Literal["machine", "human", "inconclusive"]
_VERDICTS: dict[bool | None, Verdict] = {True: "machine", False: "human", None: "inconclusive"}


@dataclass(frozen=True)
class Detection:
    """One detector's answer for one text.

    The verdict is None for a refusal, and inconclusive for a detector that is not trained: a raw score means
    nothing until it is compared with those of labelled texts.
    """

    name: str
    """The file's path, or "text 1" and so on."""
    attack: str | None
    detector: str
    score: float | None
    raw: Raw | None
    probability: Probability | None
    threshold: float | None
    certificate: str | None
    """What is certified about the threshold for a text of this length, in words."""
    verdict: Verdict | None
    refused: str | None
    words: int
    share_read: float | None
    trained_on: str | None
    note: str | None
    text: str = field(repr=False)
    """The text that was scored, which is the attacked one under an attack."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "text"}


def detect(texts: Text | Iterable[Text], *, monitor: Monitor | None = None, **options: Any) -> list[Detection]:
    """Judge strings, and text, Word or PDF files given as `Path`. The keywords are `DetectConfig`'s fields.

    The result is ordered by text, then by attack with the clean text first, then by detector.
    """
    config = DetectConfig.create("detect", **options)
    monitor = start(config, monitor)
    named = _named(texts, monitor)
    engine = make_engine(config, monitor)
    chains = open_attacks(config.attacks, engine)
    candidates = open_candidates(config.detectors, engine)
    for candidate in candidates:
        if isinstance(candidate.method, RecordDetector):
            raise InputError(
                f"{candidate.label} has scores only for a data set's records: use mgt evaluate or mgt score."
            )
    copies = {chain.label: attack_texts([text for _, text in named], chain, engine) for chain in chains}
    versions: list[tuple[str, str | None, str]] = []
    for number, (name, text) in enumerate(named):
        versions.append((name, None, text))
        for label, results in copies.items():
            if isinstance(attacked := results[number], Refusal):
                monitor.warn(f"{label} failed on {name}: {attacked}.")
                continue
            if attacked == text:
                monitor.warn(f"{label} left {name} unchanged.")
            versions.append((name, label, attacked))

    warn_of_unfitted(candidates, monitor)
    records = [Record(str(number), text) for number, (*_, text) in enumerate(versions)]
    measured = measure(candidates, records, engine, config.min_words, "Scoring")
    return [
        _detection(name, attack, text, candidate, scores[record.id].score)
        for record, (name, attack, text) in zip(records, versions, strict=True)
        for candidate, scores in zip(candidates, measured, strict=True)
    ]


def _named(texts: Text | Iterable[Text], monitor: Monitor) -> list[tuple[str, str]]:
    named = []
    for number, item in enumerate([texts] if isinstance(texts, str | os.PathLike) else texts, 1):
        if isinstance(item, str):
            named.append((f"text {number}", item))
        elif isinstance(item, os.PathLike):
            named.append((os.fspath(item), read_document(expand(item), monitor.warn)))
        else:
            raise InputError(f"Item {number} is of type {type(item).__name__}: give a string or a Path.")
    if not named:
        raise InputError("There is no text to judge: name a text file, or pass --text.")
    return named


def _detection(name: str, attack: str | None, text: str, candidate: Candidate, score: Score) -> Detection:
    judgement = candidate.judge(score, count_words(text))
    return Detection(
        name=name,
        attack=attack,
        detector=candidate.label,
        score=judgement.score,
        raw=score.raw,
        probability=judgement.probability,
        threshold=candidate.threshold if score.refused else judgement.threshold,
        certificate=describe_certificate(candidate.certificate, count_words(text)) if candidate.certificate else None,
        verdict=None if score.refused else _VERDICTS[judgement.flagged],
        refused=score.refused,
        words=count_words(text),
        share_read=None if score.refused else score.share_read,
        trained_on=candidate.trained_on,
        note=judgement.note,
        text=text,
    )
