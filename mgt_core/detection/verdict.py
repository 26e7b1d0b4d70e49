"""From one text's score to a verdict, with the passage scores and error rates that help a reader weigh it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, cast

from mgt_core.contracts import MACHINE, Metric, Probability, Record, Refusal, Score, Span, TokenRequest
from mgt_core.contracts.scores import Raw
from mgt_core.detection.fitted import Calibrator, FalsePositives, FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.runtime import destinations
from mgt_core.store.calibration import rate
from mgt_core.store.predictions import Decision
from mgt_core.text.defence import Defence
from mgt_core.text.language import kind_of
from mgt_core.text.normalise import passages
from mgt_core.text.segment import count_words, sentence_cuts, word_spans

Verdict = Literal["machine", "mixed", "human", "inconclusive"]
UNMARKED = "human"
_MOSTLY = 0.75
"""A flagged text is mixed if a smaller share of it is marked."""
_MUCH_SHORTER, _MUCH_LONGER = 0.8, 1.25


@dataclass(frozen=True)
class Standing:
    """Where a score falls among those of human texts of similar length."""

    share_below: float
    n_human: int
    lengths: str


@dataclass(frozen=True)
class Passage:
    """A part of a text, scored by itself."""

    text: str
    score: float | None
    flagged: bool | None
    standing: float | None
    """The share of human texts of its length that score lower."""
    ranks: tuple[tuple[str, int | None], ...] = field(default=(), repr=False)
    """Its text in tokens, each with its rank under the detector's language model, if it has one."""


@dataclass(frozen=True, kw_only=True)
class Detection:
    """One detector's answer for one text. The verdict is None for a refusal."""

    name: str
    """The file's path, or "text 1" and so on."""
    attack: str | None
    detector: str
    score: float | None = None
    raw: Raw | None = None
    probability: Probability | None = None
    """None without a calibration, and where it would contradict the verdict."""
    threshold: float | None = None
    fpr: float | None = None
    """The false-positive rate that the threshold is certified for, if it is for a text of this length."""
    certificate: str | None = None
    """What is certified about the threshold for a text of this length, in words."""
    verdict: Verdict | None = None
    undecided: str | None = None
    """Why the verdict is inconclusive, if it is."""
    misses: str | None = None
    """With the verdict human, how many machine calibration texts would get it too, in words."""
    refused: str | None = None
    words: int
    share_read: float | None = None
    standing: Standing | None = None
    false_positives: tuple[FalsePositives, ...] = ()
    trained_on: str | None = None
    note: str | None = None
    cautions: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    """From a detector that gives them, in characters of `text`. With a threshold, only a flagged text has marks."""
    machine_share: float | None = None
    """The share of the text's letters that is marked. It is None without spans or without a threshold."""
    shares: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The same for each label, human included."""
    classes: Mapping[str, float] = field(default_factory=dict, hash=False)
    passages: tuple[Passage, ...] = field(default=(), repr=False)
    """With `explain`."""
    passage_reliability: str | None = None
    left_out: tuple[Span, ...] = ()
    """The parts of `text` that were not scored. Each label says what the part is, such as a quotation."""
    sha256: str | None = None
    """Of the file, or of a text's UTF-8 form."""
    version: str | None = None
    """Of the detector, with a digest of what was fitted."""
    text: str = field(repr=False)
    """The text as it was read. Under an attack, it is the attacked form of the part that was not left out."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "text"}

    @classmethod
    def from_json(cls, item: Mapping[str, Any]) -> Self:
        """The answer that `to_json` described, once "text" has been added."""
        parts = {key: tuple(Span(**span) for span in item[key]) for key in ("spans", "left_out")}
        rates = (FalsePositives(**each | {"rate": Metric(**each["rate"])}) for each in item["false_positives"])
        passages = (Passage(**each | {"ranks": tuple(map(tuple, each["ranks"]))}) for each in item["passages"])
        nested: dict[str, Any] = {"false_positives": tuple(rates), "passages": tuple(passages), **parts}
        nested |= {key: tuple(item[key]) for key in ("raw", "cautions") if isinstance(item[key], list)}
        return cls(**{**item, **nested, "standing": item["standing"] and Standing(**item["standing"])})


def answer(blank: Detection, detector: FittedDetector, score: Score, engine: LocalEngine) -> Detection:
    """Complete `blank`, which names only the text, with this detector's verdict on its score."""
    text, words, calibrator = blank.text, blank.words, detector.calibrator
    blank = replace(blank, detector=detector.label, trained_on=detector.trained_on, note=score.note)
    if hidden := _hidden_characters(text):
        effect = "They were cleaned up before scoring." if detector.uses_defence else "They were scored as they are."
        caution = f"The text holds {hidden} characters. These can come from copying, or from tampering. {effect}"
        blank = replace(blank, cautions=(*blank.cautions, caution))
    if score.refused:
        return replace(blank, refused=score.refused)

    certificate, language = calibrator.certificate, kind_of(text) if calibrator.needs_language else None
    decision = calibrator.decide(score, calibrator.group_of(words, language))
    undecided = _uncalibrated(detector, decision, words)
    if not undecided and decision.prediction == MACHINE:
        undecided = _against_machine(detector, text, engine)
    elif not undecided:
        undecided = _against_human(calibrator, decision, words, disguised=bool(hidden) and not detector.uses_defence)
    verdict: Verdict = "inconclusive" if undecided else "machine" if decision.prediction == MACHINE else "human"
    blank = replace(blank, spans=score.spans)
    if score.spans and decision.threshold is not None:
        blank = _with_marks(blank, is_flagged=verdict == "machine")
    return replace(
        blank,
        score=decision.score,
        raw=score.raw,
        probability=cast(Probability | None, _probability(calibrator, decision, verdict)),
        threshold=decision.threshold,
        fpr=certificate.fpr if certificate and certificate.band_of(words).threshold is not None else None,
        certificate=certificate.describe(words, language) if certificate else None,
        verdict="mixed" if 0 < (blank.machine_share or 0) < _MOSTLY else verdict,
        undecided=undecided,
        misses=calibrator.scope.describe_misses() if calibrator.scope and verdict == "human" else None,
        share_read=score.share_read,
        standing=_standing(calibrator, decision.score, words),
        false_positives=detector.false_positives,
        classes=score.classes,
    )


def _with_marks(detection: Detection, *, is_flagged: bool) -> Detection:
    """Only a flagged text keeps its marks, so the rate of false positives is also that of falsely marked texts."""
    spans = detection.spans if is_flagged else tuple(replace(span, label=UNMARKED) for span in detection.spans)
    text, sizes = detection.text, Counter[str]()
    for span in spans:
        sizes[span.label] += sum(map(str.isalpha, text[span.start : span.end]))
    total = max(sum(map(str.isalpha, text)), 1)
    marked = {label: size / total for label, size in sizes.items() if label != UNMARKED}
    if is_flagged and not marked:
        return detection
    share = min(sum(marked.values(), 0.0), 1.0)
    return replace(detection, spans=spans, machine_share=share, shares={UNMARKED: 1 - share} | marked)


def _standing(calibrator: Calibrator, score: float | None, words: int) -> Standing | None:
    """Where the score lies among those of human calibration texts of that length."""
    if calibrator.scope is None or score is None:
        return None
    for humans in calibrator.scope.humans:
        if humans.holds(words):
            below = bisect_left(humans.percentiles, score)
            return Standing(max(below - 1, 0) / (len(humans.percentiles) - 1), humans.n_human, humans.name)
    return None


def _uncalibrated(detector: FittedDetector, decision: Decision, words: int) -> str | None:
    if decision.prediction is None and detector.folder:
        return f"There is no verdict, as {detector.calibrator.unfitted}."
    if decision.prediction is None:
        return (
            "A raw score is not a probability, and this detector is not calibrated with these settings. To calibrate "
            "it on labelled texts like yours, run mgt train."
        )
    if detector.calibrator.certificate:
        band = detector.calibrator.certificate.band_of(words)
        if band.threshold is None or words < _MUCH_SHORTER * band.shortest:
            return "The detector was calibrated on too few texts of this length to give a verdict."
    return None


def _against_machine(detector: FittedDetector, text: str, engine: LocalEngine) -> str | None:
    """Why a flagged text is not called machine-made, if there is a reason.

    Some scores grow with length. So if a text is longer than those which set the threshold, its opening of their
    length must be flagged too.
    """
    scope = detector.calibrator.scope
    if scope is None or count_words(text) <= _MUCH_LONGER * (longest := scope.longest):
        return None
    ends = [end for words, end in sentence_cuts(text, longest // 2) if words <= longest]
    opening = text[: ends[-1] if ends else word_spans(text)[longest - 1][1]]
    [scores] = score_records([detector], [Record(opening, opening)], engine, 0, "Scoring an opening")
    if detector.calibrator.decide_text(scores[opening], opening).prediction == MACHINE:
        return None
    return (
        f"The whole text scores high, but the detector was calibrated only on texts of up to {longest:,} words. "
        "An opening of that length is not flagged."
    )


def _against_human(calibrator: Calibrator, decision: Decision, words: int, *, disguised: bool) -> str | None:
    """Why a text that is not flagged is not called human either, if there is a reason."""
    if (decision.probability or 0) >= 0.5 or _is_flagged_in_some_group(calibrator, decision):
        certificate = calibrator.certificate
        why = (
            f" The bar is high, so that at most {rate(certificate.fpr)} of human texts are flagged."
            if certificate
            else ""
        )
        return f"The score leans towards machine text, but it is not high enough to flag the text.{why}"
    if (limit := calibrator.scope.human_limit(words) if calibrator.scope else None) is None:
        return (
            "The text is not flagged. This detector has not been calibrated on machine texts, so it cannot say that a "
            "person wrote it. For that, train it again with machine texts too."
        )
    if decision.score is None or decision.score >= limit:
        return "The text is not flagged. Both people and machines write texts that score like this one."
    if disguised:
        return "The text is not flagged, but its invisible or look-alike characters could hide machine writing."
    return None


def _is_flagged_in_some_group(calibrator: Calibrator, decision: Decision) -> bool:
    return decision.score is not None and any(decision.score > threshold for threshold in calibrator.thresholds)


def _probability(calibrator: Calibrator, decision: Decision, verdict: Verdict) -> float | None:
    """The calibration ignores a text's length and disguise, and the verdict does not. The probability is given only
    where the two agree, so that of any two texts the one with the higher probability never has the milder verdict.
    """
    probability = decision.probability
    if probability is None or verdict == "human":
        return probability
    if verdict == "machine":
        return probability if probability >= 0.5 else None
    limits = calibrator.scope.human_limits if calibrator.scope else []
    is_low = decision.score is not None and any(decision.score < limit.score for limit in limits)
    is_human_at_some_length = is_low and probability < 0.5
    return None if is_human_at_some_length or _is_flagged_in_some_group(calibrator, decision) else probability


def _hidden_characters(text: str) -> str:
    Defence().apply(text, changes := Counter[str]())
    return " and ".join(f"{changes[kind]:,} {kind}" for kind in ("invisible", "look-alike") if changes[kind])


def explain(detector: FittedDetector, text: str, engine: LocalEngine) -> tuple[Passage, ...]:
    """Score each passage of a text by itself. A detector that is slow, or sends texts away, is not asked again."""
    scorer, calibrator, seen = detector.scorer, detector.calibrator, detector.preprocess(text)
    if scorer.slow or destinations(scorer):
        return ()
    pieces, requests = scorer.passages_read(seen) or passages(seen), scorer.requests()
    [scores] = score_records([detector], (Record(piece, piece) for piece in pieces), engine, 0, "Scoring passages")
    explained = []
    for piece in pieces:
        decision = calibrator.decide_text(scores[piece], piece)
        flagged = None if decision.prediction is None else decision.prediction == MACHINE
        standing = _standing(calibrator, decision.score, count_words(piece))
        ranks = _ranks(requests[0], piece, engine) if requests else ()
        explained.append(Passage(piece, decision.score, flagged, standing.share_below if standing else None, ranks))
    return tuple(explained)


def _ranks(request: TokenRequest, text: str, engine: LocalEngine) -> tuple[tuple[str, int | None], ...]:
    """The first token has no rank, and neither has one beyond the detector's limit."""
    [tokens] = engine.token_stats(request, [text])
    if isinstance(tokens, Refusal):
        return ()
    pieces: list[tuple[str, int | None]] = []
    done = 0
    for (_, end), rank in zip(engine.token_spans(request.model, text), [None, *map(int, tokens.rank)], strict=False):
        if end > done:  # the tokens of one character share its place
            pieces.append((text[done:end], rank))
            done = end
    if done < len(text):
        pieces.append((text[done:], None))
    return tuple(pieces)
