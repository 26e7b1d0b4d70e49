"""The calibrator: all that turns a detector's score into a probability and a decision."""

from dataclasses import dataclass

from mgt_core.contracts import Calibration, Probability, Score
from mgt_core.stats.classifiers import Classifier
from mgt_core.store.calibration import Certificate, Scope
from mgt_core.store.predictions import Decision
from mgt_core.text.language import describe_kind, kind_of
from mgt_core.text.segment import count_words


@dataclass(frozen=True)
class Group:
    """The texts of one language and one band of lengths, which are judged alike."""

    threshold: float | None
    n_human: int
    """The human calibration texts of this group. It is 0 if the detector's folder does not say."""
    refusal: str | None = None
    """Why a single text of this group gets no verdict. An evaluation tests it all the same, to measure its rates."""
    note: str | None = None


@dataclass(frozen=True)
class Calibrator:
    """What was fitted to a detector's scores. One that is empty passes them on, and flags nothing.

    A certified threshold is set for each group apart. Every other policy gives all groups the same threshold.
    """

    classifier: Classifier | None = None
    """If there is one, its margin is the score that was calibrated."""
    calibration: Calibration | None = None
    threshold: float | None = None
    """The highest of all groups. It serves for texts whose group has none of its own."""
    policy: str | None = None
    certificate: Certificate | None = None
    scope: Scope | None = None
    unfitted: str = "no threshold was fitted"
    """Why there is no threshold, if there is none."""

    @property
    def thresholds(self) -> list[float]:
        """Those of all groups."""
        bands = self.certificate.bands if self.certificate else []
        of_bands = (each for band in bands for each in (band.threshold, *band.thresholds.values()))
        return [each for each in (self.threshold, *of_bands) if each is not None]

    @property
    def needs_language(self) -> bool:
        """Whether a text's threshold depends on its language, which takes time to tell."""
        return bool(self.certificate and any(band.thresholds for band in self.certificate.bands))

    def group_of(self, words: int, language: str | None = None) -> Group:
        """The group of a text. Its language is what `kind_of` says, so it may also be code or repetition."""
        threshold, note, shortage = self.threshold, None, None
        n_human = self.scope.n_human.get(language or "", 0) if self.scope else 0
        if self.certificate:
            band = self.certificate.band_of(words)
            n_human = band.kinds.get(language, 0) if language and band.kinds else band.n_human
            if band.threshold is None:
                note = f"the threshold is not certified for {band.name}"
            else:
                threshold = band.thresholds.get(language or "", band.threshold)
                shortage = self.certificate.shortage(language, band) if language and band.kinds else None
        if self.scope is None or language is None:
            return Group(threshold, n_human, note=note)
        if language not in self.scope.kinds:
            shortage = self.scope.refused_kinds.get(language, "the detector was never calibrated on such text")
        return Group(threshold, n_human, shortage and f"the text is {describe_kind(language)}, and {shortage}", note)

    def fitted_score(self, score: Score) -> float | None:
        """The number that thresholds apply to. A refusal has none, and neither has a vector with nothing fitted."""
        return self.decide(score, Group(None, 0)).score

    def decide(self, score: Score, group: Group) -> Decision:
        """Compare the score of a text with the threshold of its group."""
        if score.refused:
            return Decision(refused=score.refused, note=score.note)
        margin = self.classifier.score(score) if self.classifier else score
        value = self.calibration.fitted_score(margin) if self.calibration else margin.value
        return Decision(
            score=value,
            probability=Probability(self.calibration, margin) if self.calibration else None,
            prediction=None if value is None or group.threshold is None else int(value > group.threshold),
            raw=score.raw,
            share_read=score.share_read,
            threshold=group.threshold,
            note="; ".join(filter(None, [score.note, group.note])) or None,
            spans=score.spans or None,
            classes=score.classes or None,
        )

    def decide_text(self, score: Score, text: str) -> Decision:
        """Like `decide`, for the group that this text belongs to."""
        return self.decide(score, self.group_of(count_words(text), kind_of(text) if self.needs_language else None))
