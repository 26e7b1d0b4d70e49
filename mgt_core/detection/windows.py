"""Having a detector mark sentences that gives only one score for a text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from mgt_core.contracts import Detector, Engine, InputError, Score, TokenRequest, TrainableDetector, registry
from mgt_core.detection.fitted import Calibrator, FittedDetector
from mgt_core.text.windows import Windows

WINDOWS = "windows"
"""The trainable detector that learns from windows, in `detectors/trained/windows.py`."""


class AtOwnThreshold(Detector):
    """Scores each window with a detector that has its threshold already. A window's margin is its lead over that."""

    name = WINDOWS
    outputs = ("score", "spans")
    cached = False

    label: str
    words: int
    _member: Any = None

    def models(self) -> dict[str, str]:
        return cast(FittedDetector, self._member).scorer.models()

    def destinations(self) -> dict[str, bool]:
        return cast(FittedDetector, self._member).scorer.destinations()

    def requests(self) -> tuple[TokenRequest, ...]:
        return cast(FittedDetector, self._member).scorer.requests()

    def passages_read(self, text: str) -> list[str]:
        scorer: Detector = self._member.scorer
        return [part for window in Windows(text, self.words).texts for part in scorer.passages_read(window) or [window]]

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        scorer: Detector = self._member.scorer
        return Windows.score_texts(texts, self.words, lambda parts: map(self._lead, scorer.score(parts, engine), parts))

    def _lead(self, score: Score, window: str) -> Score:
        decision = cast(FittedDetector, self._member).calibrator.decide_text(score, window)
        if decision.score is None or decision.threshold is None:
            return Score(refused=score.refused or "its features give no score until they are fitted")
        lead = decision.score - decision.threshold
        return Score(lead, lead, share_read=score.share_read)


def gives_spans(detector: FittedDetector) -> bool:
    """Whether it marks sentences by itself."""
    return "spans" in type(detector.scorer_or_recipe).outputs


def to_learn_from_windows(detector: FittedDetector, words: int) -> FittedDetector:
    """An untrained detector as the member of `windows`, under its own label."""
    method = registry.find("detectors", WINDOWS).create(detector.label, members=[detector.label], words=words)
    return replace(detector, method=cast(TrainableDetector, method))


def at_own_threshold(detector: FittedDetector, words: int) -> FittedDetector:
    """It marks the sentences whose windows pass its threshold, and flags a text with any mark."""
    if detector.threshold is None:
        raise InputError(f"{detector.label} cannot mark sentences, as {detector.calibrator.unfitted}.")
    marker = AtOwnThreshold(label=detector.title, words=words)
    marker._member = detector
    return replace(detector, method=marker, calibrator=Calibrator(threshold=0.0, policy="fixed"))


def window_words(detector: FittedDetector) -> int | None:
    """The length of its windows, if it marks sentences by those."""
    return int(detector.method.model_dump()["words"]) if detector.method.name == WINDOWS else None
