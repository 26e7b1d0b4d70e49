"""GPTZero, a paid service, through version 2 of its API."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import httpx2
from pydantic import field_validator

from mgt_core.contracts import Detector, Engine, InputError, Monitor, Refusal, Score, register
from mgt_core.engine.cache import Entry
from mgt_core.engine.service import Service, TryAgain, check_address, retry_after
from mgt_core.models.costs import Work
from mgt_core.training.recipe import local

_CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES = 2, 60, 3
# After this many texts in a row have failed, the others are refused without being sent.
_FAILURES_IN_A_ROW = 10
_ABOUT_THE_KEY = (401, 402, 403)
_ADDRESS = "https://api.gptzero.me"
_MAX_CHARACTERS = 50_000


class GptZero(Service[str, Entry]):
    """An entry's value is the score and a note of where it came from, or the reason for a refusal."""

    def __init__(self, address: str, version: str | None, variable: str, monitor: Monitor) -> None:
        check_address(address, variable)
        super().__init__("GPTZero", address, variable, _CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES, monitor)
        if not self._key:
            raise InputError(f"gptzero needs a key: set {variable}, or type it into the app's password field.")
        self._version, self._failed = version, 0

    def judge(self, texts: Sequence[str], keep: Callable[[dict[int, Entry]], None]) -> None:
        places = {text: index for index, text in enumerate(texts)}
        self.ask(texts, lambda text, entry: keep({places[text]: entry}))

    def _headers(self) -> dict[str, str]:
        return {"x-api-key": self._key, "Accept": "application/json"}

    def _attempt(self, client: httpx2.Client, question: str) -> Entry:
        if self._failed >= _FAILURES_IN_A_ROW:
            return Entry(f"not sent, as GPTZero had failed on {_FAILURES_IN_A_ROW} texts in a row", Work())
        began, body = (
            time.perf_counter(),
            {"document": question} | ({"version": self._version} if self._version else {}),
        )
        response = self._post(client, "v2/predict/text", body)
        status = response.status_code
        if status in _ABOUT_THE_KEY:
            raise self._failure(f"status {status}: {self._message(response)}", f"Check {self._variable} and its plan")
        if status == 429 or status >= 500:
            raise TryAgain(f"status {status}", retry_after(response.headers))
        self._failed = 0
        # An error's own words are left out: they may quote the text, and reasons go into shared reports.
        value = self._read(response) if response.is_success else f"GPTZero gave status {status}"
        return Entry(value, Work(time.perf_counter() - began))

    def _give_up(self, question: str, problem: str, failures: int) -> Entry:
        self._failed += 1
        return Entry(f"GPTZero gave {problem}, {failures} times", Work())

    def _read(self, response: httpx2.Response) -> Any:
        try:
            answer = response.json()
            document, field = answer["documents"][0], "completely_generated_prob"
            if (value := document.get(field)) is None:
                value, field = document["class_probabilities"]["ai"], "class_probabilities.ai"
        except (ValueError, LookupError, TypeError, AttributeError):
            return "GPTZero's answer holds no score"
        if type(value) not in (int, float) or not 0 <= value <= 1:
            return "GPTZero's score is not a number from 0 to 1"
        return [value, f"{field}, version {self._without_key(str(answer.get('version') or 'unknown'))[:40]}"]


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
