"""What a local model and a server have in common: each is a `Generator`, which turns a `Prompt` into a `Written`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from mgt_core.contracts import Prompt, Written
from mgt_core.contracts.digests import digest
from mgt_core.models.costs import Work
from mgt_core.text.segment import count_words

Deliver = Callable[[Mapping[int, Written], Work], None]
"""Takes some replies, by the indices of their prompts, and what each of them cost."""


@dataclass(frozen=True)
class Sampling:
    """Those settings of a prompt that shape the distribution from which tokens are drawn."""

    temperature: float
    top_p: float
    top_k: int
    repetition_penalty: float

    @classmethod
    def of(cls, prompt: Prompt) -> Self:
        return cls(prompt.temperature, prompt.top_p, prompt.top_k, prompt.repetition_penalty)

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1


class ServerOptions(NamedTuple):
    """How every verb talks to servers. The fields are the options of the same names."""

    concurrency: int = 4
    timeout: float = 120
    retries: int = 6
    extra_body: str | None = None

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.extra_body or "{}"))


class Generator(ABC):
    """Writes replies, and leaves them as they came: with any thinking, and with a refusal in `Written.refused`."""

    name: str
    """What records give as their generator."""
    identity: object
    """All that a reply depends on beside its prompt, as JSON values. It holds no secret."""
    is_paid = False
    free_rows = 0
    """A batch of up to this many texts costs hardly more than one."""

    @abstractmethod
    def write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Deliver each reply as soon as it exists, so that none is lost if the run ends early."""

    def recall_or_write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Like `write`, for Build's prompts. A reply that an earlier build paid for is used again."""
        self.write(prompts, deliver)

    def was_thinking(self, reply: Written) -> bool:
        """Whether a reply without any tag is thinking all the same."""
        return False

    def applied(self, sampling: Sampling, reply: Written | None = None) -> dict[str, Any]:
        """Those of the settings that would take effect, by name. One of its replies can tell more about that."""
        return asdict(sampling)

    def recorded(self, prompt: Prompt, reply: Written) -> dict[str, Any]:
        """The seed and the sampling settings that this reply was written with."""
        return {"seed": prompt.seed, **asdict(Sampling.of(prompt))}

    def build_key(self, prompt: Prompt) -> str:
        """What Build keeps a reply under. Change it, and no stored build resumes and every user pays again."""
        request = {
            "prompt": prompt.text,
            "like": prompt.as_long_as,
            "words": count_words(prompt.as_long_as),
            "sampling": asdict(Sampling.of(prompt)),
            "seed": prompt.seed,
            "opening": prompt.opening,
            "max_tokens": prompt.max_tokens,
        }
        return digest(self.identity, request)

    def journal_key(self, prompt: Prompt) -> str:
        """What a new reply is kept under, where that must differ from `build_key`. Either key resumes a build."""
        return self.build_key(prompt)


def cache_fields(prompt: Prompt) -> dict[str, Any]:
    """What the engine keeps a reply under. Change it, and every user pays again.

    The first release lacked some fields, so those count only if they are set.
    """
    unset = {"top_k": 0, "repetition_penalty": 1, "opening": "", "as_long_as": "", "style": "", "candidates": 0}.items()
    fields = {name: value for name, value in vars(prompt).items() if (name, value) not in unset}
    del fields["optional"], fields["judge"]
    return fields | {"origin": ""} | ({"judge": prompt.judge.identity} if prompt.judge else {})


def as_instruction(prompt: Prompt) -> str:
    """What a model that cannot simply continue a text is asked."""
    if prompt.continues and not prompt.opening:  # with an opening, the text is an instruction already
        return f"Continue this text from exactly where it stops. Reply with the continuation alone.\n\n{prompt.text}"
    return prompt.text


def estimated_tokens(text: str) -> int:
    """A generous guess, for a server whose tokenizer is unknown."""
    return len(text.encode()) // 3


def spending(asker: str, server: str, requests: float, tokens_in: float, tokens_out: float = 0) -> str:
    """The sentence that comes before a paid run."""
    tokens = f"{tokens_in:,.0f} tokens" + (f" in and {tokens_out:,.0f} out, without any thinking" if tokens_out else "")
    return (
        f"{asker} is about to send some {requests:,.0f} requests to {server}, with roughly {tokens}. "
        "Stored answers lower that, and rejected ones raise it."
    )


def reply_tokens(prompt_tokens: int) -> int:
    """The most tokens in a reply whose prompt sets no length."""
    return prompt_tokens * 5 // 4 + 16
