"""Attacks that ask models, written for one text and run for many together.

An attack on one text is a generator. It yields an `EngineCall` and is sent the answers, so it can retry or build on
them. What all the texts are waiting for goes to the engine in one call.
"""

import random
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mgt_core.contracts import Attack, Engine, Refusal

ATTEMPTS = 5
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class EngineCall:
    """A call of one of the engine's methods. If it refuses any item, the attack has failed on the text."""

    method: Callable[..., Sequence[Any]]
    model: Hashable
    items: Sequence[Any]
    more: tuple[Any, ...] = ()


Steps = Generator[EngineCall, list[Any], T]


@dataclass(frozen=True)
class AttackJob:
    """One text under attack, with its own source of randomness."""

    text: str
    rng: random.Random
    engine: Engine

    @property
    def origin(self) -> str:
        """What a prompt is batched by. A CPU batches only one text's prompts, so no text changes another's rounding.

        Giving a batch size lifts that.
        """
        return "" if self.engine.batch_size else self.text

    def seed(self) -> int:
        """A new seed for one call of a model."""
        return self.rng.getrandbits(60)


class ModelAttack(Attack):
    """An attack that calls models. A subclass writes `steps` for one text, and `run` batches the calls."""

    slow = True

    @abstractmethod
    def steps(self, job: AttackJob) -> Steps[str]:
        """The attacked text. Raise `Refusal` if the attack fails."""

    def run(self, texts: Sequence[str], rngs: Sequence[random.Random], engine: Engine) -> list[str | Refusal]:
        running = [self.steps(AttackJob(text, rng, engine)) for text, rng in zip(texts, rngs, strict=True)]
        results: dict[int, str | Refusal] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(texts)))
        while answers:
            waiting = defaultdict(list)
            for index, given in answers.items():
                try:
                    if refusals := [answer for answer in given or () if isinstance(answer, Refusal)]:
                        raise refusals[0]
                    call = running[index].send(given)
                    waiting[call.method, call.model, call.more].append((index, call.items))
                except StopIteration as end:
                    results[index] = end.value
                except Refusal as refusal:
                    results[index] = refusal
            answers = {}
            for (method, model, more), asked in waiting.items():
                replies = iter(method(model, [item for _, items in asked for item in items], *more))
                answers |= {index: [next(replies) for _ in items] for index, items in asked}
        return [results[index] for index in range(len(texts))]


def until_accepted(
    items: Sequence[T], ask: Callable[[list[T]], EngineCall], accept: Callable[[T, Any], R], copies: bool = True
) -> Steps[list[R]]:
    """A result for every item. One whose answer `accept` refuses is asked for again, up to `ATTEMPTS` times.

    Without `copies`, so is one that equals its item, though that stands if nothing better comes.
    """
    done: dict[int, R] = {}
    for _ in range(ATTEMPTS):
        if waiting := [n for n, item in enumerate(items) if n not in done or (not copies and done[n] == item)]:
            for index, answer in zip(waiting, (yield ask([items[index] for index in waiting])), strict=True):
                try:
                    done[index] = accept(items[index], answer)
                except Refusal as refusal:
                    reason = str(refusal)
    if len(done) < len(items):
        raise Refusal(f"{reason}, in {ATTEMPTS} attempts")
    return [done[index] for index in range(len(items))]
