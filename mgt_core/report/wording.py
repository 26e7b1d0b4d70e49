"""A detector's answer, and what a training run found, in the words that every front end uses."""

import textwrap

from mgt_core.report.cells import counted, in_full, number, percent, policy_name
from mgt_core.store.calibration import Certificate, PassageCheck, Scope, rate
from mgt_core.store.detections import Detection, Passage, Standing
from mgt_core.store.detectors import Fit

_GROUPS_NAMED = 6
_HEADLINES = {
    "machine": "Scores like machine text",
    "human": "No sign of machine writing",
    "inconclusive": "Inconclusive",
    None: "No verdict",
}


def headline(answer: Detection) -> str:
    return _HEADLINES[answer.verdict]


def lead(answer: Detection) -> list[str]:
    """What to read before any number."""
    refused = answer.refused and f"{answer.refused[0].upper()}{answer.refused[1:]}."
    standing = _describe_standing(answer.standing) if answer.standing else None
    return list(filter(None, [refused, answer.undecided, answer.misses, _flagged_passages(answer), standing]))


def _flagged_passages(answer: Detection) -> str | None:
    flagged = sum(bool(passage.flagged) for passage in answer.passages)
    if answer.verdict != "human" or not flagged:
        return None
    return f"That is for the whole text. Taken alone, {flagged} of its {len(answer.passages)} passages score high."


def describe_misses(scope: Scope) -> str:
    """What the verdict human does not show."""
    return (
        f"This is no proof that a person wrote it: {scope.n_missed:,} of the {scope.n_machine:,} machine texts in the "
        "detector's calibration also show no sign, and edited or disguised ones more often do."
    )


def _describe_standing(standing: Standing) -> str:
    share = {0.0: "almost none", 1.0: "all"}.get(standing.share_below, f"{standing.share_below:.0%}")
    return f"It scores higher than {share} of {standing.n_human:,} human texts of {standing.lengths}."


def facts(answer: Detection) -> dict[str, str]:
    """What a reader needs to weigh an answer. Only a calibrated probability is ever written as a percentage."""
    known = {}
    if answer.probability is not None:
        known["Probability of machine text"] = percent(answer.probability)
    if answer.threshold is not None:
        rates = (counted(e.n_flagged, e.n_human, f"in {e.source}", e.rate) for e in answer.false_positives)
        known["Human texts wrongly flagged"] = "\n".join(rates) or "not measured, as its training had no test texts"
    if answer.score is not None:
        close = answer.threshold is not None and number(answer.score) == number(answer.threshold)
        shown = in_full if close else number
        known["Score (higher is more machine-like)"] = shown(answer.score)
        known |= {} if answer.threshold is None else {"Threshold": shown(answer.threshold)}
    known["Words"] = f"{answer.words:,}"
    if answer.share_read is not None and answer.share_read < 1:
        known["Share of the text read"] = percent(answer.share_read)
    return known


def background(answer: Detection) -> dict[str, str]:
    """Where the numbers come from."""
    known = {"Guarantee": answer.certificate, "Scored by": answer.note, "Fitted on": answer.trained_on}
    if isinstance(answer.raw, tuple):
        known["Features"] = ", ".join(map(number, answer.raw))
    elif answer.raw is not None and answer.raw != answer.score:
        known["The method's own value"] = number(answer.raw)
    return {name: value for name, value in known.items() if value}


def caveat(answer: Detection) -> str:
    if answer.refused:
        return "This says nothing about who wrote the text."
    mix = "" if answer.probability is None else " The probability assumes their share of machine text."
    return (
        "One signal, not proof: detectors err, most of all on second-language writers."
        + f" It holds only for texts like those that the detector was fitted on.{mix}" * (answer.threshold is not None)
    )


def describe_passage(passage: Passage) -> str:
    if passage.score is None:
        return "no score"
    standing = "" if passage.standing is None else f", above {passage.standing:.0%} of human texts"
    return f"score {number(passage.score)}{standing}{', flagged' * bool(passage.flagged)}"


def passage_lines(answer: Detection) -> list[str]:
    lines = [
        f"Passage {place} ({textwrap.shorten(passage.text[:200], 40, placeholder='…')}): {describe_passage(passage)}"
        for place, passage in enumerate(answer.passages, 1)
    ]
    return [*lines, answer.passage_reliability] if answer.passage_reliability else []


def describe_passage_check(check: PassageCheck | None) -> str:
    if check is None:
        return "How far this detector's passage scores can be trusted has not been measured."
    human, mixed, machine = ("{:,} of {:,}".format(*check.flagged[kind]) for kind in ("human", "mixed", "machine"))
    return (
        f"In {check.n_documents:,} documents spliced from {check.source}, it flagged {machine} machine passages, "
        f"{mixed} mixed ones and {human} human ones. Among many passages, one may be flagged by chance."
    )


def describe_certificate(certificate: Certificate, words: int | None = None) -> str:
    """For a text of so many words, or for all."""
    bands = certificate.bands if words is None else [certificate.band_of(words)]
    held = [band for band in bands if band.threshold is not None]
    lacking = " or ".join(band.name for band in bands if band.threshold is None)
    groups = ", ".join(certificate.groups[:_GROUPS_NAMED]) + " and others" * (len(certificate.groups) > _GROUPS_NAMED)
    scope = [f"for each {certificate.column} ({groups})"] * bool(certificate.column)
    scope += [f"at {' and at '.join(band.name for band in held)}"] * (len(held) > 1)
    basis = f"{sum(band.n_human for band in held):,} human texts"
    basis += f" of {held[0].shortest:,} to {held[-1].longest:,} words" if held else ""
    basis += ", one from each group of related texts" * certificate.related
    promise = (
        f"Its threshold is certified on {basis}: on texts {'drawn ' * certificate.related}like those, the "
        f"false-positive rate is at most {' '.join([rate(certificate.fpr), *scope])}, "
        f"with {rate(certificate.confidence)} confidence."
    )
    return " ".join([promise] * bool(held) + [f"It is not certified for {lacking}."] * bool(lacking))


def describe_fit(fit: Fit) -> str:
    threshold = f"Texts that score above {number(fit.threshold)} are flagged ({policy_name(fit.threshold_policy)})."
    if certificate := fit.certificate:
        limits = ", ".join(
            in_full(fit.threshold if band.threshold is None else band.threshold)
            + f" at {band.name}" * bool(certificate.bands[1:])
            for band in certificate.bands
        )
        threshold = f"Texts that score above {limits} are flagged. {describe_certificate(certificate)}"
    name = f"{fit.name} with {fit.parameters['classifier']}" if fit.classifier_sha256 else fit.name
    name += ", behind the Unicode defence," * fit.defended
    if fit.calibration is None:
        return f"{name} gives no probability. {threshold}"
    return (
        f"{name} is calibrated on {fit.calibration.n_human:,} human and {fit.calibration.n_machine:,} machine "
        f"texts, and its probabilities assume that mix. {threshold}"
    )
