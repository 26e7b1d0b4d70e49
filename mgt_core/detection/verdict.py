"""From one text's score to a verdict, with the passage scores and error rates that help a reader weigh it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from mgt_core.contracts import Probability, Record, Refusal, Score, TokenRequest
from mgt_core.detection.fitted import FittedDetector, Judgement
from mgt_core.detection.load import destinations
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.store.calibration import Band, rate
from mgt_core.store.detections import Detection, Passage, Standing, Verdict
from mgt_core.text.defence import Defence
from mgt_core.text.language import describe_kind
from mgt_core.text.normalise import passages
from mgt_core.text.segment import count_words, sentence_cuts, word_spans

_MUCH_SHORTER, _MUCH_LONGER = 0.8, 1.25


def out_of_scope(candidate: FittedDetector, kind: str, words: int) -> str | None:
    """Why a text of this kind and length gets no verdict, if there is a reason."""
    scope, certificate = candidate.scope, candidate.certificate
    if scope is None:
        return None
    if kind not in scope.kinds:
        why = scope.refused_kinds.get(kind, "the detector was never calibrated on such text")
    elif certificate and (band := certificate.band_of(words)).threshold is not None and band.kinds:
        why = certificate.shortage(kind, band) or ""
    else:
        why = ""
    return f"the text is {describe_kind(kind)}, and {why}" if why else None


def standing_of(candidate: FittedDetector, score: float | None, words: int) -> Standing | None:
    """Where the score lies among those of human calibration texts of that length."""
    for own in candidate.scope.humans if candidate.scope and score is not None else ():
        if score is not None and (band := Band(min_words=own.min_words, max_words=own.max_words)).holds(words):
            below = bisect_left(own.percentiles, score)
            return Standing(max(below - 1, 0) / (len(own.percentiles) - 1), own.n_human, band.name)
    return None


def answer(blank: Detection, candidate: FittedDetector, score: Score, score_of: Callable[[str], Score]) -> Detection:
    """`blank` names the text and the detector. `score_of` scores a part of the text, if the verdict needs that."""
    hidden = _hidden_characters(blank.text)
    effect = "They were undone before scoring." if candidate.uses_defence else "They were scored as they are."
    caution = f"The text holds {hidden} characters, which copying can bring in, or a disguise. {effect}"
    blank = replace(blank, cautions=(caution,) if hidden else (), trained_on=candidate.trained_on)
    if score.refused:
        return replace(blank, refused=score.refused, note=score.note)

    judgement, words = candidate.judge(score, blank.words), blank.words
    undecided = _uncalibrated(candidate, judgement, words)
    if not undecided and judgement.flagged:
        undecided = _against_machine(candidate, blank.text, score_of)
    elif not undecided:
        undecided = _against_human(candidate, judgement, words, disguised=bool(hidden) and not candidate.uses_defence)
    verdict: Verdict = "inconclusive" if undecided else "machine" if judgement.flagged else "human"
    return replace(
        blank,
        score=judgement.score,
        raw=score.raw,
        probability=_probability(candidate, judgement, verdict),
        threshold=judgement.threshold,
        certificate=candidate.certificate.describe(words) if candidate.certificate else None,
        verdict=verdict,
        undecided=undecided,
        misses=candidate.scope.describe_misses() if candidate.scope and verdict == "human" else None,
        share_read=score.share_read,
        standing=standing_of(candidate, judgement.score, words),
        false_positives=candidate.false_positives,
        note=score.note,
    )


def _uncalibrated(candidate: FittedDetector, judgement: Judgement, words: int) -> str | None:
    if judgement.flagged is None and candidate.folder:
        return f"There is no verdict, as {candidate.unfitted}."
    if judgement.flagged is None:
        return (
            "A raw score is not a probability, and this detector is not calibrated with these settings. To calibrate "
            "it on labelled texts like yours, use the Train tab or mgt train."
        )
    if candidate.certificate:
        band = candidate.certificate.band_of(words)
        if band.threshold is None or words < _MUCH_SHORTER * band.shortest:
            return "No threshold is certified for a text of this length."
    return None


def _against_machine(candidate: FittedDetector, text: str, score_of: Callable[[str], Score]) -> str | None:
    """Some scores grow with length. So a text that is longer than those which set the threshold is flagged only if
    its opening, cut to their length, is flagged too.
    """
    if candidate.scope is None or count_words(text) <= _MUCH_LONGER * (longest := candidate.scope.longest):
        return None
    ends = [end for words, end in sentence_cuts(text, longest // 2) if words <= longest]
    opening = text[: ends[-1] if ends else word_spans(text)[longest - 1][1]]
    if candidate.judge(score_of(opening), count_words(opening)).flagged:
        return None
    return (
        f"The whole text scores above the threshold, but that was set on texts of up to {longest:,} words, and the "
        "text's opening of that length is not flagged."
    )


def _against_human(candidate: FittedDetector, judgement: Judgement, words: int, *, disguised: bool) -> str | None:
    """Why a text that is not flagged is not called human either, if there is a reason."""
    if (judgement.probability or 0) >= 0.5 or _is_flagged_at_some_length(candidate, judgement):
        why = f", which may flag only {rate(candidate.certificate.fpr)} of human texts" if candidate.certificate else ""
        return f"The score leans towards machine text, but it is not above the threshold{why}."
    if (limit := candidate.scope.human_limit(words) if candidate.scope else None) is None:
        return (
            "The text is not flagged. That does not clear it, as this detector has no record of how machine texts "
            "score. To get one, train it again with machine texts too."
        )
    if judgement.score is None or judgement.score >= limit:
        return "The text is not flagged, but some machine texts of its length score this low too."
    if disguised:
        return "The text is not flagged, but its invisible or look-alike characters could hide machine writing."
    return None


def _is_flagged_at_some_length(candidate: FittedDetector, judgement: Judgement) -> bool:
    bands = candidate.certificate.bands if candidate.certificate else []
    thresholds = [each for each in (candidate.threshold, *(band.threshold for band in bands)) if each is not None]
    return judgement.score is not None and any(judgement.score > threshold for threshold in thresholds)


def _is_human_at_some_length(candidate: FittedDetector, judgement: Judgement) -> bool:
    limits = candidate.scope.human_limits if candidate.scope else []
    is_low = judgement.score is not None and any(judgement.score < limit.score for limit in limits)
    return is_low and (judgement.probability or 0) < 0.5


def _probability(candidate: FittedDetector, judgement: Judgement, verdict: Verdict) -> Probability | None:
    """The calibration ignores a text's length and disguise, and the verdict does not. The probability is given only
    where the two agree, so that of any two texts the one with the higher probability never has the milder verdict.
    """
    probability = judgement.probability
    if probability is None or verdict == "human":
        return probability
    if verdict == "machine":
        return probability if probability >= 0.5 else None
    if _is_human_at_some_length(candidate, judgement) or _is_flagged_at_some_length(candidate, judgement):
        return None
    return probability


def _hidden_characters(text: str) -> str:
    Defence().apply(text, changes := Counter[str]())
    return " and ".join(f"{changes[kind]:,} {kind}" for kind in ("invisible", "look-alike") if changes[kind])


def explain(candidate: FittedDetector, text: str, engine: LocalEngine) -> tuple[Passage, ...]:
    """A detector that is slow, or sends texts away, is not asked again."""
    detector, seen = candidate.detector, candidate.sees(text)
    if detector.slow or destinations(detector):
        return ()
    parts, requests = detector.passages_read(seen) or passages(seen), detector.requests()
    [scores] = score_records([candidate], (Record(part, part) for part in parts), engine, 0, "Scoring passages")
    explained = []
    for part in parts:
        found = candidate.judge(scores[part], words := count_words(part))
        standing = standing_of(candidate, found.score, words)
        ranks = _ranks(requests[0], part, engine) if requests else ()
        explained.append(Passage(part, found.score, found.flagged, standing.share_below if standing else None, ranks))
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
    return (*pieces, *[(text[done:], None)] * (done < len(text)))
