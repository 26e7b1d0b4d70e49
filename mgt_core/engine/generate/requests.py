"""What every generation back end is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from mgt_core.contracts.digests import digest
from mgt_core.contracts.engine import REWRITE_LEAD_IN as REWRITE_LEAD_IN
from mgt_core.store.builds import Reply


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    top_k: int
    repetition_penalty: float

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1


@dataclass(frozen=True)
class Request:
    """A prompt, and the human text whose length the reply should reach, which the model is not shown."""

    prompt: str
    like: str
    words: int
    sampling: Sampling
    seed: int
    opening: str = ""
    """A text to continue. A back end that can begin the reply with it does so, instead of asking."""
    max_tokens: int | None = None
    """For a server, a limit in place of the one that follows from `like`."""


def estimated_tokens(text: str) -> int:
    """A generous guess, for a server whose tokenizer is unknown."""
    return len(text.encode()) // 3


def reply_tokens(prompt_tokens: int) -> int:
    return prompt_tokens * 5 // 4 + 16


def asked_to_continue(text: str) -> str:
    """The prompt for a generator that can only be asked."""
    return f"Continue this text from exactly where it stops. Reply with the continuation alone.\n\n{text}"


Deliver = Callable[[Request, Reply], None]


class Writer(Protocol):
    name: str
    """What records give as their generator."""
    identity: object
    """All that a reply depends on beside the request, as JSON values. It holds no secret."""
    free_rows: int
    """A batch of up to this many texts costs hardly more than one."""

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Deliver each reply as soon as it exists, so that none is lost if the run ends early."""

    def was_thinking(self, text: str, cut_off: bool) -> bool:
        """Whether a reply without any tag is thinking all the same."""

    def applied(self, sampling: Sampling, reply: Reply | None = None) -> dict[str, Any]:
        """Those of the settings that would take effect, by name. A reply of this writer can tell more about that."""

    def recorded(self, request: Request, reply: Reply) -> dict[str, Any]:
        """The seed and the sampling settings that this reply was written with."""


def request_key(writer: Writer, request: Request) -> str:
    """What a reply is kept under. Stored replies are found only as long as this stays the same."""
    return digest(writer.identity, asdict(request))
