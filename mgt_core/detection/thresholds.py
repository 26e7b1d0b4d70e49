"""The scale on which imported scores were typed, and what a threshold that the user types means on it."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from mgt_core.contracts import InputError, Monitor
from mgt_core.data.options import Percentage, share_of
from mgt_core.detection.fit import Policy
from mgt_core.detection.fitted import FittedDetector
from mgt_core.store.evaluations import TypedScale

_LONGEST_RATING = 10


@dataclass(frozen=True)
class ScoreRange:
    """The lowest and highest of some scores, in which 85% is 0.85."""

    low: float
    high: float
    percent: bool = False
    """Whether any has a % sign."""
    shares: bool = False
    """Whether any is a bare number between 0 and 1."""

    @classmethod
    def of(cls, numbers: Sequence[float]) -> Self:
        bare = [number for number in numbers if not isinstance(number, Percentage)]
        return cls(min(numbers), max(numbers), len(bare) < len(numbers), any(0 < number < 1 for number in bare))

    @property
    def to_one(self) -> bool:
        return self.low >= 0 and self.high <= 1

    @property
    def to_hundred(self) -> bool:
        return not self.percent and self.low >= 0 and 1 < self.high <= 100

    @property
    def beyond_ratings(self) -> bool:
        """Whether they run to 100, and are too high to be ratings out of ten."""
        return self.to_hundred and self.high > _LONGEST_RATING

    def holds(self, number: float) -> bool:
        """Percentages and shares range from nothing to all, whichever of those values these texts happen to have."""
        return 0 <= number <= 1 if self.to_one else self.low <= number <= self.high

    def __str__(self) -> str:
        scale = TypedScale(percent=self.percent)
        return f"run from {scale.show(self.low)} to {scale.show(self.high)}"


def _typed(detector: FittedDetector) -> list[float]:
    return [raw for each in detector.imported.values() if isinstance(raw := each.raw, float)]


def scale_of(detector: FittedDetector) -> TypedScale | None:
    """How its scores were typed. None if they are computed, or turned into a classifier's margins."""
    if not (method := detector.method).imports_scores or detector.has_classifier:
        return None
    reverses = bool(detector.calibrator.calibration and detector.calibrator.calibration.reverses)
    percent = any(isinstance(each.raw, Percentage) for each in detector.imported.values())
    return TypedScale(percent=percent, negated=(method.model_dump().get("higher") == "human") != reverses)


def check_scales(fitted_on: Sequence[FittedDetector], tested_on: Sequence[FittedDetector]) -> None:
    """What was fitted on shares or on "85%" says nothing about scores from 0 to 100, and the other way round."""
    for before, now in zip(fitted_on, tested_on, strict=True):
        if not (typed := _typed(now)) or now.bound_to or (now.folder and now.calibrator.classifier):
            continue
        extent = ScoreRange.of(typed)
        if now.folder:  # it keeps no scores, but the point at which it divides the classes lies among them
            cut = abs(now.calibrator.calibration.midpoint if now.calibrator.calibration else now.threshold or 0)
            was_to_one, was_to_hundred = 0 < cut < 1, cut > 1
        else:
            earlier = ScoreRange.of(_typed(before) or typed)
            was_to_one, was_to_hundred = earlier.to_one and earlier.high > 0, earlier.beyond_ratings
        are_shares = extent.to_one and (extent.percent or extent.shares)
        if (was_to_one and extent.beyond_ratings) or (was_to_hundred and are_shares):
            raise InputError(
                f"{now.label} is fitted on {'shares or scores with a % sign' if was_to_one else 'scores above 1'}, "
                f"but those to test {extent}. Write both sets of scores in the same way."
            )


def read_thresholds(typed: Policy, joined: Sequence[Sequence[FittedDetector]], monitor: Monitor) -> dict[str, Policy]:
    """What `typed` means for each detector. `joined` has them all once for each data set, with its imported scores.

    A percentage is only for imported scores, and leaves the other detectors their usual thresholds.
    """
    found: dict[str, Policy] = {detector.label: typed for detector in joined[0]}
    if typed is None or (isinstance(typed, str) and not typed.endswith("%")):
        return found
    importers = [copies for copies in zip(*joined, strict=True) if copies[0].method.imports_scores]
    others = found.keys() - {copies[0].label for copies in importers}
    is_percentage = isinstance(typed, str)
    if is_percentage and not importers:
        raise InputError(
            f"The threshold {typed} is a percentage, which only imported scores have. Give a number on the detector's "
            "own scale, or probability to flag texts above a probability of 50%."
        )
    for copies in importers:
        label, scale = copies[0].label, scale_of(copies[0])
        if scale is None:
            raise InputError(f"{label} turns its scores into a classifier's margins: leave out that, or --threshold.")
        extent = _common_range(label, [numbers for each in copies if (numbers := _typed(each))])
        number = _on_scale(typed, extent, label, scale.negated)
        found[label] = stored = 0.0 - number if scale.negated else number
        is_percentage |= extent.percent or (extent.to_hundred and number > 1)
        if scale.percent or scale.negated:
            monitor.log(f"The threshold {scale.show(stored)} of {label} is saved as {stored:g}.")
    if is_percentage and others:
        monitor.warn("The threshold is on the imported scores' scale, so the other detectors keep their usual ones.")
        found |= dict.fromkeys(others)
    return found


def _common_range(label: str, columns: Sequence[Sequence[float]]) -> ScoreRange:
    ranges = [ScoreRange.of(numbers) for numbers in columns]
    if not ranges:
        raise InputError(f"{label} has no score for any of these texts, so no threshold applies: check its scores.")
    for one, other in itertools.permutations(ranges, 2):
        lacks_sign = one.percent and other.high > 1 and not other.percent
        if lacks_sign or (one.to_one and one.shares and other.beyond_ratings):
            raise InputError(
                f"The scores of {label} {one} in one data set, and {other} in another. Write them in the same way."
            )
    return ScoreRange.of(list(itertools.chain(*columns)))


def _on_scale(typed: str | float, extent: ScoreRange, label: str, negated: bool) -> float:
    """The threshold on the scale of the raw values."""
    shown = typed if isinstance(typed, str) else f"{typed:g}"
    if isinstance(typed, str):
        if not (extent.percent or extent.to_one or extent.to_hundred):
            raise InputError(
                f"The scores of {label} {extent}, so they are no percentages: give the threshold without %."
            )
        number = float(typed[:-1]) if extent.to_hundred else share_of(typed[:-1])
    elif not extent.percent or (extent.shares and typed <= 1):
        number = typed
    elif 0 < typed <= 1:
        raise InputError(
            f"The scores of {label} have a % sign, so the threshold {shown} could mean {100 * typed:g}% or {shown}%. "
            "Write the one that you mean, with its sign."
        )
    else:
        number = share_of(typed)
    if extent.holds(number):
        return float(number)
    fix = "Give one within that range, written as they are."
    if negated and number < 0 and extent.holds(-number):
        fix = "Leave out its minus sign: with higher=human, the texts below the threshold are flagged."
    elif extent.to_one and not extent.percent and 1 < number <= 100:
        fix = f"If they are shares, as a spreadsheet stores percentages, write {shown}%."
    raise InputError(f"The threshold {shown} lies outside the scores of {label}, which {extent}. {fix}")


def check_shared(detector: FittedDetector, values: Iterable[float]) -> None:
    """A number that was meant for imported scores must not pass for the threshold of a detector on another scale."""
    if (numbers := list(values)) and not (extent := ScoreRange.of(numbers)).holds(detector.threshold or 0):
        raise InputError(
            f"The threshold {detector.threshold:g} suits the imported scores, but not those of {detector.label}, "
            f"which {extent}. Evaluate the two apart and merge them with mgt report, or write it as a percentage, "
            "which applies to imported scores alone."
        )
