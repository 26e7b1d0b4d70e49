"""A detector's answer, and what a training run found, in the words that every front end uses."""

from typing import Protocol

from mgt_core.contracts import Probability
from mgt_core.contracts.honest import Raw
from mgt_core.report.cells import in_full, number, percent, policy_name
from mgt_core.store.certificates import Certificate, rate
from mgt_core.store.detectors import Fit


class Answer(Protocol):
    """The parts of a detection that are put into words."""

    @property
    def score(self) -> float | None: ...
    @property
    def raw(self) -> Raw | None: ...
    @property
    def probability(self) -> Probability | None: ...
    @property
    def threshold(self) -> float | None: ...
    @property
    def certificate(self) -> str | None: ...
    @property
    def verdict(self) -> str | None: ...
    @property
    def refused(self) -> str | None: ...
    @property
    def words(self) -> int: ...
    @property
    def share_read(self) -> float | None: ...
    @property
    def trained_on(self) -> str | None: ...
    @property
    def note(self) -> str | None: ...


_GROUPS_NAMED = 6
_HEADLINES = {
    "machine": "Scores like machine text",
    "human": "Scores like human text",
    "inconclusive": "No verdict: the detector is not trained",
    None: "Refused",
}


def headline(answer: Answer) -> str:
    return _HEADLINES[answer.verdict]


def facts(answer: Answer) -> dict[str, str]:
    """What is known about an answer. Only a calibrated probability is ever written as a percentage."""
    known = {}
    if answer.refused:
        known["Reason"] = answer.refused
    if answer.probability is not None:
        known["Probability of machine text"] = percent(answer.probability)
    if answer.score is not None:
        known["Score (higher is more machine-like)"] = number(answer.score)
    if answer.threshold is not None and not answer.refused:
        known["Threshold"] = number(answer.threshold)
        known |= {"Guarantee": answer.certificate} if answer.certificate else {}
    if isinstance(answer.raw, tuple):
        known["Features"] = ", ".join(map(number, answer.raw))
    elif answer.raw is not None and answer.raw != answer.score:
        known["The method's own value"] = number(answer.raw)
    known["Words"] = f"{answer.words:,}"
    if answer.share_read is not None and answer.share_read < 1:
        known["Share of the text read"] = percent(answer.share_read)
    if answer.note:
        known["Scored by"] = answer.note
    if answer.trained_on and not answer.refused:
        known["Trained on"] = answer.trained_on
    return known


def caveat(answer: Answer) -> str:
    if answer.refused:
        return "A refusal says nothing about who wrote the text."
    if answer.verdict == "inconclusive":
        return "A raw score is not a probability. Train the detector on labelled texts like yours to get one."
    mix = "" if answer.probability is None else " The probability assumes their share of machine text."
    return f"One signal, not proof. It holds only for texts like those that the detector was trained on.{mix}"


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
