"""Fair pairs: a human passage and a machine passage that follow the same opening and are equally long.

Neither side keeps the opening, both end at a sentence end, and both have their whitespace collapsed. So
neither length, layout nor a human prefix tells them apart.
"""

from dataclasses import dataclass

from mgt_core.contracts import Refusal
from mgt_core.data.text import collapse_whitespace, count_words, sentence_ends, word_spans

OPENING_WORDS = 10
LENGTH_TOLERANCE = 0.1
_PHRASE_WORDS = 5
_MAX_COPIED = 0.5
_MAX_REPEATED = 0.3


@dataclass(frozen=True)
class Passage:
    """A human text's opening sentences, and the rest, which starts at `offset` of the collapsed text."""

    opening: str
    rest: str
    offset: int


def _cuts(text: str, min_words: int) -> list[tuple[int, int]]:
    """The words and the offset of each place where the text may end."""
    cuts, words, start = [], 0, 0
    for end in sentence_ends(text):
        words += count_words(text[start:end])
        start = end
        if words >= max(min_words, 1):
            cuts.append((words, end))
    return cuts


def split_opening(text: str, min_words: int, max_words: int) -> Passage:
    """Take whole sentences as the opening, and keep up to `max_words` of what follows."""
    text = collapse_whitespace(text)
    openings = _cuts(text, OPENING_WORDS)
    opening = text[: openings[0][1]] if openings else text
    rest = text[len(opening) :].lstrip()
    cuts = _cuts(rest, min_words)
    if not cuts:
        raise Refusal(f"the human text has under {max(min_words, 1)} words in whole sentences after its opening")
    fitting = [end for words, end in cuts if words <= max_words]
    if not fitting:
        raise Refusal(f"the human text has no sentence end between {min_words} and {max_words} words")
    return Passage(opening, rest[: fitting[-1]], len(text) - len(rest))


def _phrases(text: str) -> list[tuple[str, ...]]:
    words = [text[start:end].casefold() for start, end in word_spans(text)]
    return [tuple(words[i : i + _PHRASE_WORDS]) for i in range(len(words) - _PHRASE_WORDS + 1)]


def match(passage: Passage, generated: str, min_words: int) -> tuple[str, str]:
    """The longest human and machine texts whose lengths are within the tolerance. Raises `Refusal`."""
    generated = collapse_whitespace(generated)
    machine_cuts = _cuts(generated, min_words)
    if not machine_cuts:
        raise Refusal("the generated text is too short")
    for words, end in reversed(_cuts(passage.rest, min_words)):
        gap, machine_end = min((abs(count - words), offset) for count, offset in machine_cuts)
        if gap <= LENGTH_TOLERANCE * words:
            human, machine = passage.rest[:end], generated[:machine_end]
            break
    else:
        raise Refusal("the two texts have no sentence ends at a common length")
    phrases, source = _phrases(machine), set(_phrases(f"{passage.opening} {passage.rest}"))
    copied = sum(phrase in source for phrase in phrases) > _MAX_COPIED * len(phrases)
    if copied or machine == human or passage.opening in machine:
        raise Refusal("the generated text copies the human text")
    if len(set(phrases)) < (1 - _MAX_REPEATED) * len(phrases):
        raise Refusal("the generated text repeats itself")
    return human, machine
