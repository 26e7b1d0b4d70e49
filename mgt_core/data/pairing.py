"""Fair pairs: human and machine passages that are equally long, end at a sentence end and are laid out alike."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from mgt_core.contracts import Refusal
from mgt_core.data.text import collapse_whitespace, plain_words, sentence_cuts, word_spans

OPENING_WORDS = 10
LENGTH_TOLERANCE = 0.1
_WORTH_OF_CLOSENESS = 6
"""A gap of 1% between the two lengths is worth as much as this many percent of the text."""
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Excerpt:
    """A human text's opening with the space after it, and the part that follows, with whitespace collapsed."""

    lead: str
    rest: str

    @property
    def opening(self) -> str:
        return self.lead.rstrip()


def excerpt(text: str, min_words: int, max_words: int, opening: bool, opening_words: int | None = None) -> Excerpt:
    """Up to `max_words` in whole sentences, after an opening of whole sentences or of `opening_words` words."""
    text, end = collapse_whitespace(text), 0
    if opening and opening_words:
        end = max((stop for _, stop in word_spans(text)[:opening_words]), default=len(text))
    elif opening:
        end = next((stop for _, stop in sentence_cuts(text, OPENING_WORDS)), len(text))
    rest = text[end:].lstrip()
    cuts = sentence_cuts(rest, min_words)
    if not cuts:
        after = " after its opening" if opening else ""
        raise Refusal(f"the human text has under {max(min_words, 1)} words in whole sentences{after}")
    fitting = [stop for words, stop in cuts if words <= max_words]
    if not fitting:
        raise Refusal(f"the human text has no sentence end between {min_words} and {max_words} words")
    return Excerpt(text[: len(text) - len(rest)], rest[: fitting[-1]])


def _one_starts_the_other(one: str, other: str) -> bool:
    return all(a == b for a, b in zip(plain_words(one), plain_words(other), strict=False))


def common_cut(human: str, machines: Mapping[K, str], min_words: int, max_words: int) -> tuple[str, dict[K, str]]:
    """The start of the human text that the most machine texts can match, and those matches.

    All of them share this one human text, as a cut for each would count one writer several times. Of equally
    good cuts a closer one beats a slightly longer one, or machine lengths would spread wider than human ones.
    """
    cuts = {
        key: [cut for cut in sentence_cuts(text, min_words) if cut[0] <= max_words] for key, text in machines.items()
    }
    own = sentence_cuts(human, min_words)
    best, best_merit = (human, dict[K, str]()), (0, 0.0)
    for words, end in own:
        matches, worst = {}, 0.0
        for key, text in machines.items():
            gap, stop = min(((abs(count - words), offset) for count, offset in cuts[key]), default=(words, 0))
            # A polished text may differ from its source only in the part that would be cut off.
            if gap <= LENGTH_TOLERANCE * words and not _one_starts_the_other(text[:stop], human[:end]):
                matches[key], worst = text[:stop], max(worst, gap / words)
        merit = (len(matches), words / own[-1][0] - _WORTH_OF_CLOSENESS * worst)
        if matches and merit > best_merit:
            best, best_merit = (human[:end], matches), merit
    return best
