"""From one text's score to a verdict, with all that a reader needs in order to weigh it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from mgt_core.contracts import Score
from mgt_core.contracts.plugins import PassageDetector
from mgt_core.data.defence import Defence
from mgt_core.data.kinds import describe_kind
from mgt_core.report.wording import describe_certificate
from mgt_core.store.certificates import Band
from mgt_core.store.detections import Detection, Standing
from mgt_core.workflows.candidates import Candidate, Judgement

_MUCH_SHORTER, _MUCH_LONGER = 0.8, 2


def out_of_scope(candidate: Candidate, kind: str) -> str | None:
    """Why a text of this kind gets no verdict, if there is a reason."""
    if candidate.scope is None or kind in candidate.scope.kinds:
        return None
    return f"the text is {describe_kind(kind)}, and the detector was never calibrated on such text"


def standing_of(candidate: Candidate, score: float | None, words: int) -> Standing | None:
    for own in candidate.scope.humans if candidate.scope and score is not None else ():
        if score is not None and (band := Band(min_words=own.min_words, max_words=own.max_words)).holds(words):
            below = bisect_left(own.percentiles, score)
            return Standing(max(below - 1, 0) / (len(own.percentiles) - 1), own.n_human, band.name)
    return None


def answer(blank: Detection, candidate: Candidate, score: Score) -> Detection:
    """`blank` names the text and the detector."""
    blank = replace(blank, cautions=tuple(_disguises(blank.text, candidate)), trained_on=candidate.trained_on)
    if score.refused:
        return replace(blank, refused=score.refused, note=score.note)
    judgement, words = candidate.judge(score, blank.words), blank.words
    undecided = _undecided(candidate, judgement, words)
    cautions = list(blank.cautions)
    if candidate.scope and words > _MUCH_LONGER * candidate.scope.longest:
        cautions.append(
            "The false-positive rate was not measured at this length: the longest calibration text has "
            f"{candidate.scope.longest:,} words."
        )
    return replace(
        blank,
        score=judgement.score,
        raw=score.raw,
        probability=judgement.probability,
        threshold=judgement.threshold,
        certificate=describe_certificate(candidate.certificate, words) if candidate.certificate else None,
        verdict="inconclusive" if undecided else "machine" if judgement.flagged else "human",
        undecided=undecided,
        share_read=score.share_read,
        standing=standing_of(candidate, judgement.score, words),
        false_positives=candidate.false_positives,
        note=score.note,
        cautions=tuple(cautions),
    )


def _undecided(candidate: Candidate, judgement: Judgement, words: int) -> str | None:
    if judgement.flagged is None:
        return (
            "A raw score is not a probability, and this detector is not calibrated with these settings. To calibrate "
            "it on labelled texts like yours, use the Train tab or mgt train."
        )
    if not candidate.certificate:
        return None
    band = candidate.certificate.band_of(words)
    if band.threshold is None or words < _MUCH_SHORTER * band.shortest:
        return "No threshold is certified for a text of this length."
    if not judgement.flagged and (judgement.probability or 0) >= 0.5:
        return "The score leans towards machine text, but too many human texts score as high for it to be flagged."
    return None


def _disguises(text: str, candidate: Candidate) -> Iterator[str]:
    Defence().apply(text, changes := Counter[str]())
    if found := [f"{changes[kind]:,} {kind}" for kind in ("invisible", "look-alike") if changes[kind]]:
        undone = candidate.defence or isinstance(candidate.detector, PassageDetector)
        effect = "They were undone before scoring." if undone else "They were scored as they are, and move the score."
        yield f"The text holds {' and '.join(found)} characters, which copying can bring in, or a disguise. {effect}"
