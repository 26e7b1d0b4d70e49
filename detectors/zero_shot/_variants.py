"""What the detectors share that compare a text with random variants of it.

They cost ten to a hundred passes a text, and a result depends on the seed and the text alone. A variant that changes
nothing, is empty or declines is tried again: a perturbation up to 10 times, and a rewrite or an ending 3 times. The
text is then refused, as fewer variants would shift its score. Long texts are cut into pieces at sentence ends.

`detectgpt` and `npr` need 14 words between spaces, and `tocsin` 67. They and `raidar` cannot score Chinese or Japanese.
Black-box `dna-gpt` reads only Latin letters.

They have no reference scores. `python -m benchmarks.auroc xsum_gpt-3.5-turbo.raw_data.json SPEC` gave these AUROCs on
an AMD EPYC CPU. The texts are the first 50 pairs of XSum and GPT-3.5 that Bao et al. published with Fast-DetectGPT.

| Spec | AUROC, with its 95% interval |
|---|---|
| `detectgpt` | 0.73 (0.64 to 0.81) |
| `npr` | 0.85 (0.77 to 0.92) |
| `dna-gpt:new_tokens=100` | 0.88 (0.82 to 0.94) |
| `dna-gpt:new_tokens=100,mode=black-box` | 0.61 (0.51 to 0.72) |
| `tocsin:copies=4` | 0.95 (0.91 to 0.98) |
| `tocsin:copies=4,base=none` | 0.38 (0.26 to 0.50) |
| `raidar:max_words=70`, cross-validated; 7 texts refused | 0.65 (0.55 to 0.75) |
| for comparison, `fast-detectgpt` | 0.95 |
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import Field

from mgt_core.contracts import Detector, Engine, Refusal, Score, derive_seed, word_spans

T = TypeVar("T")
R = TypeVar("R")
NO_ANSWER = "the model gave its thinking and no answer"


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
    def statistic(self, evidence: Any) -> float | tuple[float, ...]:
        """The method's own value. Raise `Refusal` for a text that has none."""

    def share_used(self, evidence: Any) -> float:
        """The share of the text that counted. It is below 1 if the method had to leave part of the text out."""
        return 1.0

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        starts = [self._start(text) for text in texts]
        gathered = self.gather([start for start, _ in starts], engine)
        return [
            self.score_from(self.statistic, item, 0 if isinstance(item, Refusal) else share * self.share_used(item))
            for item, (_, share) in zip(gathered, starts, strict=True)
        ]

    def _start(self, text: str) -> tuple[str, float]:
        if not self.max_words or len(spans := word_spans(text)) <= self.max_words:
            return text, 1.0
        return text[: spans[self.max_words - 1][1]], self.max_words / len(spans)


@dataclass(frozen=True)
class Attempt:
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
    ask: Callable[[list[Attempt]], Sequence[T | Refusal]],
    accept: Callable[[Attempt, T], R],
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
        (text, variant, number): Attempt(text, piece, variant, derive_seed(seeds[text], variant, number))
        for text, parts in pieces.items()
        for variant in range(count)
        for number, piece in enumerate(parts)
    }
    done: dict[tuple[str, int, int], R] = {}
    for left in range(attempts, 0, -1):
        for (place, attempt), answer in zip(waiting.items(), ask(list(waiting.values())), strict=True):
            if isinstance(answer, Refusal):
                refused.setdefault(attempt.text, answer)
                continue
            try:
                done[place] = accept(attempt, answer)
            except Refusal as failure:
                if left == 1:
                    refused.setdefault(attempt.text, Refusal(f"{failure}, in {attempts} attempts"))
        waiting = {
            place: replace(attempt, seed=derive_seed(attempt.seed))
            for place, attempt in waiting.items()
            if place not in done and attempt.text not in refused
        }
    return [
        refused.get(text) or [[done[text, v, n] for n in range(len(pieces[text]))] for v in range(count)]
        for text in texts
    ]


def ask_in_groups(
    groups: Iterable[Sequence[T] | Refusal], ask: Callable[[list[T]], Sequence[R | Refusal]]
) -> list[list[R] | Refusal]:
    """Ask about every group's items at once. A group gets its answers, or the first refusal among them."""
    groups = list(groups)
    answers = iter(ask([item for group in groups if not isinstance(group, Refusal) for item in group]))
    results: list[list[R] | Refusal] = []
    for group in groups:
        taken = [group] if isinstance(group, Refusal) else [next(answers) for _ in group]
        refusals = [answer for answer in taken if isinstance(answer, Refusal)]
        results.append(refusals[0] if refusals else [answer for answer in taken if not isinstance(answer, Refusal)])
    return results
