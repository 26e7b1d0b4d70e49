"""Scoring texts with a paid service, such as GPTZero."""

import contextlib
import time
from collections.abc import Callable, Sequence

from mgt_core.contracts import InputError, Monitor, Refusal, ScoringService
from mgt_core.engine.cache import Entry
from mgt_core.engine.client import Client, Limits, Unanswered
from mgt_core.models.costs import Work
from mgt_core.models.servers import typed_keys as typed_keys

_LIMITS = Limits(concurrency=2, timeout=60, retries=3)
# After this many texts in a row have failed, the others are refused without being sent.
_FAILURES_IN_A_ROW = 10
_NOTE_CHARACTERS = 100


class ServiceScorer:
    """Asks one service throughout a run. An entry's value is a score with its note, or the reason for a refusal."""

    def __init__(self, service: ScoringService, monitor: Monitor) -> None:
        self._service = service
        self._client = Client(service.name, service.address, service.key_variable, _LIMITS, monitor, service.key_header)
        if not self._client.key:
            raise InputError(
                f"{service.name} needs a key: set {service.key_variable}, or type it into the app's password field."
            )

    def score(self, texts: Sequence[str], keep: Callable[[dict[int, Entry]], None]) -> None:
        """Keep each text's entry as soon as it arrives."""
        self._client.ask(texts, self._score_one, lambda index, entry: keep({index: entry}))

    def _score_one(self, text: str) -> Entry:
        service, client = self._service, self._client
        if client.failures_in_a_row >= _FAILURES_IN_A_ROW:
            return Entry(f"not sent, as {service.name} had failed on {_FAILURES_IN_A_ROW} texts in a row", Work())
        began = time.perf_counter()
        try:
            response = client.post(service.path, service.body(text))
        except Unanswered as unanswered:
            return Entry(f"{service.name} gave {unanswered}", Work())
        if response.status_code in (401, 402, 403):
            raise client.failure(response, f"Check {service.key_variable} and its plan")
        work, answer = Work(time.perf_counter() - began), None
        if not response.is_success:
            # An error's own words are left out: they may quote the text, and reasons go into shared reports.
            return Entry(f"{service.name} gave status {response.status_code}", work)
        with contextlib.suppress(ValueError):
            answer = response.json()
        try:
            score, note = service.read(answer)
        except Refusal as refusal:
            return Entry(client.without_key(str(refusal)), work)
        return Entry([score, client.without_key(note)[:_NOTE_CHARACTERS]], work)
