"""GPTZero, a paid service."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import field_validator

from mgt_core.contracts import Detector, Engine, Refusal, Score, register
from mgt_core.models.training.recipe import local

if TYPE_CHECKING:
    from mgt_core.models.gptzero import GptZero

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

    def _service(self, engine: Engine) -> "GptZero":
        from mgt_core.models.gptzero import GptZero

        return local(engine).service(
            (self.name, self.url, self.api_version),
            lambda: GptZero(self.url, self.api_version, self.key_variable, engine.monitor),
        )

    def check(self, engine: Engine) -> None:
        self._service(engine)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        sent, source = [text[:_MAX_CHARACTERS] for text in texts], (self.name, self.url, self.api_version)
        answers = local(engine).remembered(source, sent, sent, texts, "scores", self._service(engine).judge, paid=True)
        return [
            Score(refused=str(answer))
            if isinstance(answer, Refusal)
            else Score(float(answer[0]), float(answer[0]), share_read=len(part) / len(text), note=answer[1])
            for text, part, answer in zip(texts, sent, answers, strict=True)
        ]
