"""From evidence about each sentence to marked passages, and one score for the whole text.

The score is that of the text's most machine-like passage, which may be all of it. So one threshold bounds both the
human texts that are flagged and those that show any mark.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from mgt_core import contracts
from mgt_core.contracts import Score, Span, TokenScores

from ._sentences import CLASSES, EDITED, GENERATED, HUMAN, sentence_bounds

# These were chosen on documents spliced from sources that the model had not seen.
_SWITCH = 4.0
"""The evidence that it takes to change from one author to the other."""
_FEWEST_TOKENS, _USUAL_TOKENS = 40, 300
WINDOW_TOKENS = 350
"""Beyond this length a score stops growing. Few real texts by one writer are longer, to show how far it might."""
_FOR_A_PART, _FOR_LENGTH, _SHORT_TEXT_TOKENS = 0.1, 0.2, 1000
# They put a token classifier's log-odds on the n-gram model's scale.
_LOG_ODDS_A_MARGIN, _EVIDENCE_A_MARGIN = 3, 0.1


@dataclass(frozen=True)
class Reading:
    """What a model makes of a text's sentences. Its functions take a run of them, as the ends of a slice."""

    tokens: Sequence[int]
    evidence: Sequence[float]
    """For each sentence, a number that adds up along the text. It is above 0 for machine-like writing."""
    margin: Callable[[int, int], float]
    """About -1 for human writing, and 1 for machine writing."""
    is_edited: Callable[[int, int], bool]
    """Whether a machine seems to have reworked a person's text, and not written its own."""


class PlainText:
    """A text in plain form, behind the Unicode defence, with the places of its sentences."""

    def __init__(self, text: str) -> None:
        self.plain, self._offsets = contracts.with_offsets(contracts.plain_prose, text)
        self.bounds = sentence_bounds(self.plain)

    def score(self, read: Callable[["PlainText"], Reading]) -> Score:
        """Its score, with a span for each sentence. A span has the class and the score of its passage."""
        if not self.bounds:
            return Score(refused="the text has nothing but markup and invisible characters")
        reading, passages, first = read(self), [], 0
        for seems_machine, run in groupby(likeliest_authors(reading.evidence)):
            stop = first + len(list(run))
            is_long = sum(reading.tokens[first:stop]) >= min(_FEWEST_TOKENS, sum(reading.tokens))
            passages.append((first, stop, _score_of(reading, first, stop), seems_machine and is_long))
            first = stop
        whole, spans = _score_of(reading, 0, len(self.bounds)), []
        best = max([whole, *(value for *_, value, counts in passages if counts)])
        for first, stop, value, counts in passages:
            author = HUMAN
            # In a long human text, chance makes weak passages too.
            if counts and (whole > 0 or value >= min(best, -_FOR_A_PART)):
                author = EDITED if reading.is_edited(first, stop) else GENERATED
            spans += [Span(start, end, CLASSES[author], value) for start, end in self.bounds[first:stop]]
        return Score(best, best, spans=self._offsets.to_original(spans))


def read_tokens(scores: TokenScores | None, document: PlainText) -> Reading:
    """The reading of a classifier that gives each token of the plain text a logit for each of `CLASSES`."""
    assert scores
    ends = np.array([end for _, end in scores.offsets])
    starts = np.searchsorted(ends, [0, *(end for _, end in document.bounds)], side="right")
    logits = scores.logits
    margins = (np.logaddexp(logits[:, EDITED], logits[:, GENERATED]) - logits[:, HUMAN]) / _LOG_ODDS_A_MARGIN

    def total(values: Any, first: int, stop: int) -> float:
        return float(values[starts[first] : starts[stop]].sum())

    return Reading(
        tokens=np.diff(starts).tolist(),
        evidence=[_EVIDENCE_A_MARGIN * total(margins, n, n + 1) for n in range(len(document.bounds))],
        margin=lambda first, stop: total(margins, first, stop) / max(starts[stop] - starts[first], 1),
        is_edited=lambda first, stop: total(logits[:, EDITED], first, stop) > total(logits[:, GENERATED], first, stop),
    )


def _score_of(reading: Reading, first: int, stop: int) -> float:
    """A longer passage says more. A part loses a little, and more in a long text, where chance has many tries."""
    tokens, total = sum(reading.tokens[first:stop]), sum(reading.tokens)
    value = reading.margin(first, stop) * math.sqrt(min(tokens, WINDOW_TOKENS) / _USUAL_TOKENS)
    if tokens == total:
        return value
    return value - _FOR_A_PART - _FOR_LENGTH * math.log(max(total / max(tokens, _SHORT_TEXT_TOKENS), 1))


def likeliest_authors(evidence: Sequence[float]) -> list[bool]:
    """For each sentence, whether it is the machine's on the best path through the text (Viterbi's algorithm)."""
    human = machine = 0.0
    came_from_machine = []
    for amount in evidence:
        came_from_machine.append((machine - _SWITCH > human, machine >= human - _SWITCH))
        human, machine = max(human, machine - _SWITCH), max(machine, human - _SWITCH) + amount
    is_machine, path = machine > human, []
    for choices in reversed(came_from_machine):
        path.append(is_machine)
        is_machine = choices[is_machine]
    return path[::-1]
