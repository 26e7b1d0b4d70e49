"""What the detectors share that compare a text with random variants of it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import Field

from mgt_core.contracts import Detector, Engine, Refusal, Score
from mgt_core.contracts.digests import derive_seed
from mgt_core.contracts.scores import Raw
from mgt_core.text.segment import word_spans

T = TypeVar("T")
R = TypeVar("R")


class VariantDetector(Detector):
    """Gathers evidence about a text with models, and then does arithmetic on it."""

    groups = ("zero-shot",)
    slow = True

    max_words: int | None = Field(None, ge=1)
    """Read only this many words. Left empty, the whole text is read, in pieces if it is long."""

    @abstractmethod
    def gather(self, texts: Sequence[str], engine: Engine) -> Sequence[Any]:
        """For each text, what `statistic` needs, or a `Refusal`."""

    @abstractmethod
    def statistic(self, evidence: Any) -> Raw:
        """The method's own value. Raise `Refusal` for a text that has none."""

    def share_used(self, evidence: Any) -> float:
        """Below 1 if the method had to leave part of the text out."""
        return 1.0

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        starts = [self._start(text) for text in texts]
        gathered = self.gather([start for start, _ in starts], engine)
        return [
            self.score_from(self.statistic, each, 0 if isinstance(each, Refusal) else share * self.share_used(each))
            for each, (_, share) in zip(gathered, starts, strict=True)
        ]

    def _start(self, text: str) -> tuple[str, float]:
        if not self.max_words or len(spans := word_spans(text)) <= self.max_words:
            return text, 1.0
        return text[: spans[self.max_words - 1][1]], self.max_words / len(spans)


@dataclass(frozen=True)
class Task:
    """One attempt at one variant of one piece of a text."""

    text: str
    piece: str
    variant: int
    seed: int


def make_variants(
    texts: Sequence[str],
    engine: Engine,
    *,
    count: int,
    attempts: int,
    cut: Callable[[str], list[str]],
    ask: Callable[[list[Task]], Sequence[T | Refusal]],
    accept: Callable[[Task, T], R],
) -> list[list[list[R]] | Refusal]:
    """For each text, `count` variants of each of its pieces, by variant and then by piece.

    `cut` may raise `Refusal` for a text. If `accept` raises it for an answer, that variant is asked for again with
    another seed. A text is refused unless it gets them all, as fewer would give a score of another distribution.
    """
    refused: dict[str, Refusal] = {}
    pieces: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        try:
            pieces[text] = cut(text)
        except Refusal as refusal:
            refused[text] = refusal
    seeds = {text: derive_seed("variants", engine.seed, text) for text in pieces}
    waiting = {
        (text, variant, number): Task(text, piece, variant, derive_seed(seeds[text], variant, number))
        for text, parts in pieces.items()
        for variant in range(count)
        for number, piece in enumerate(parts)
    }
    done: dict[tuple[str, int, int], R] = {}
    for attempt in range(1, attempts + 1):
        for (place, task), answer in zip(waiting.items(), ask(list(waiting.values())), strict=True):
            if isinstance(answer, Refusal):
                refused.setdefault(task.text, answer)
                continue
            try:
                done[place] = accept(task, answer)
            except Refusal as failure:
                if attempt == attempts:
                    refused.setdefault(task.text, Refusal(f"{failure}, in {attempts} attempts"))
        waiting = {
            place: replace(task, seed=derive_seed(task.seed))
            for place, task in waiting.items()
            if place not in done and task.text not in refused
        }
    return [
        refused.get(text) or [[done[text, v, n] for n in range(len(pieces[text]))] for v in range(count)]
        for text in texts
    ]


def for_each(
    groups: Iterable[Sequence[T] | Refusal], ask: Callable[[list[T]], Sequence[R | Refusal]]
) -> list[list[R] | Refusal]:
    """Ask about every group's items at once. A group gets its answers, or the first refusal among them."""
    groups = list(groups)
    answers = iter(ask([item for group in groups if not isinstance(group, Refusal) for item in group]))
    results: list[list[R] | Refusal] = []
    for group in groups:
        own = [group] if isinstance(group, Refusal) else [next(answers) for _ in group]
        refusals = [answer for answer in own if isinstance(answer, Refusal)]
        results.append(refusals[0] if refusals else [answer for answer in own if not isinstance(answer, Refusal)])
    return results
