"""GPTZero, a paid service, through version 2 of its API."""

from collections.abc import Sequence
from typing import Any

from pydantic import field_validator

from mgt_core.contracts import Detector, Engine, Refusal, Score, ScoringService, register

_ADDRESS = "https://api.gptzero.me"
_MAX_CHARACTERS = 50_000


@register("gptzero")
class GptZeroDetector(Detector):
    """Sends each text to GPTZero, which costs money, and keeps its answer in the cache. The key comes from
    GPTZERO_API_KEY. The raw value is the service's own figure, from 0 to 1, for the whole text being generated.
    """

    paper = "a commercial service: gptzero.me"
    cost = "one paid request"
    key_variable = "GPTZERO_API_KEY"

    api_version: str | None = None
    """The version of its model, such as 2024-11-04-base. Left empty, it is the latest when a text is first sent."""
    url: str = _ADDRESS
    """The service's address, which receives the texts and the key."""

    @field_validator("url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.rstrip("/")

    def destinations(self) -> dict[str, bool]:
        return {self.url: True}

    def check(self, engine: Engine) -> None:
        self.score([], engine)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        service = ScoringService(
            name="GPTZero",
            address=self.url,
            path="v2/predict/text",
            key_variable=self.key_variable,
            key_header="x-api-key",
            identity=(self.name, self.url, self.api_version),
            max_characters=_MAX_CHARACTERS,
            body=lambda text: {"document": text} | ({"version": self.api_version} if self.api_version else {}),
            read=_score_and_note,
        )
        return engine.ask(service, texts)


def _score_and_note(answer: Any) -> tuple[float, str]:
    try:
        document, field = answer["documents"][0], "completely_generated_prob"
        if (value := document.get(field)) is None:
            value, field = document["class_probabilities"]["ai"], "class_probabilities.ai"
    except (LookupError, TypeError, AttributeError):
        raise Refusal("GPTZero's answer holds no score") from None
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise Refusal("GPTZero's score is not a number from 0 to 1")
    return value, f"{field}, version {answer.get('version') or 'unknown'}"
