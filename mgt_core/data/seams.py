"""The audit's checks on mixed texts: whether the place or the look of a change of author gives it away.

A seam is where human text meets machine text. It is compared with the joins between the writer's own words: one that
follows a sentence end with the writer's sentence ends, and one inside a sentence with the gaps between other words.

The place gives it away if one guess finds the first seam in over two thirds of the texts. The look does if seams show
some spacing, case or sign over twice as often, and by more than 10 points and three standard errors.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from mgt_core.contracts import Record
from mgt_core.contracts.digests import digest
from mgt_core.data.dataset import machine_spans
from mgt_core.stats.intervals import exact
from mgt_core.store.evaluations import Finding
from mgt_core.text.segment import count_words, ends_a_sentence, sentence_spans

MIN_TEXTS = 10
_SAME_PLACE = 2 / 3
_NEAR = 0.1
"""A guess hits if it misses a seam by no more than this share of the text on the seam's shorter side."""
_EXCESS, _STANDARD_ERRORS = 0.1, 3
_EXAMPLES = 5
_JOIN = regex.compile(
    r"""\s+ | (?<=\p{Han})(?=\p{Han})
    | (?<=[。！？][\p{Pe}\p{Pf}]*)(?=[^\s\p{Pe}\p{Pf}])
    | (?<=\p{L}{2}\p{Sentence_Terminal})(?=\p{L})  # some writers leave the space out""",
    regex.VERBOSE,
)
_MARKUP = regex.compile(r"[\p{S}#*_-]")
_STRAIGHT, _CURLY = ('"', "'"), ("“”", "‘’")


class _Join(NamedTuple):
    after_sentence: bool
    looks: tuple[str, str]


@dataclass(frozen=True)
class _Mixed:
    """A text as runs of one author, without the whitespace around each."""

    record: Record
    runs: list[tuple[int, int, bool]]
    """Their starts and ends, and whether a machine wrote them."""

    def by(self, machine: bool) -> list[str]:
        return [self.record.text[start:end] for start, end, wrote in self.runs if wrote == machine]


def check_seams(records: Sequence[Record], family: dict[str, str]) -> list[Finding]:
    """Nothing, for data without a mixed text. Related texts would count one writer's habits twice, so one stands in."""
    shuffled = sorted(records, key=lambda record: digest(record.text))
    texts = {family[record.id]: text for record in shuffled if len((text := _as_runs(record)).runs) > 1}
    if not texts:
        return []
    if len(texts) < MIN_TEXTS:
        return [Finding(check="seams", sentence=f"Seams were not tested: it needs {MIN_TEXTS} unrelated mixed texts.")]
    return [_place(list(texts.values())), _look(list(texts.values()))]


def _as_runs(record: Record) -> _Mixed:
    text, runs = record.text, list[tuple[int, int, bool]]()
    bounds = [0, *(place for span in machine_spans(record.spans) for place in (span.start, span.end)), len(text)]
    for number, (start, end) in enumerate(pairwise(bounds)):
        if content := (piece := text[start:end]).strip():
            start, machine = start + len(piece) - len(piece.lstrip()), bool(number % 2)
            end = start + len(content)
            runs.append((runs.pop()[0] if runs and runs[-1][2] == machine else start, end, machine))
    return _Mixed(record, runs)


def _place(texts: Sequence[_Mixed]) -> Finding:
    """How often the best guess that reads nothing finds the first change of author."""
    ranges = defaultdict[str, list[tuple[float, float]]](list)
    for mixed in texts:
        text, seam = mixed.record.text, mixed.runs[0][1]
        before, after = count_words(text[:seam]), count_words(text[seam:])
        slack, share = _NEAR * min(before, after), seam / len(text)
        for guess, place, near in (
            ("after about {:.0%} of the text", share, _NEAR * min(share, 1 - share)),
            ("after about {:.0f} words", before, slack),
            ("about {:.0f} words before the end", after, slack),
        ):
            ranges[guess].append((place - near, place + near))
        if ends_a_sentence(text[:seam]):
            ranges["after sentence {:.0f}"].append((count := len(sentence_spans(text[:seam])), count))
    guess, (hits, place) = max(((guess, _most_covered(each)) for guess, each in ranges.items()), key=lambda g: g[1][0])
    share = hits / len(texts)
    if share <= _SAME_PLACE or (exact(share, len(texts)).low or 0) <= 0.5:
        sentence = f"The author changes at no fixed place: the best guess finds it in {share:.0%} of the mixed texts."
        return Finding(check="seam-place", sentence=sentence)
    sentence = (
        f"In {share:.0%} of the mixed texts the author first changes {guess.format(place)}, "
        "so a detector can find the place without reading."
    )
    remedy = "Vary the place from text to text, as Build does, or trust only detectors that were not trained on it."
    return Finding(check="seam-place", sentence=sentence, remedy=remedy, count=hits)


def _most_covered(ranges: list[tuple[float, float]]) -> tuple[int, float]:
    """How many of the ranges at most share a point, and the median middle of those."""
    lows, highs = np.array(ranges).T
    point = lows[np.argmax(np.searchsorted(np.sort(lows), lows, "right") - np.searchsorted(np.sort(highs), lows))]
    covering = (lows <= point) & (point <= highs)
    return int(covering.sum()), float(np.median((lows + highs)[covering] / 2))


def _look(texts: Sequence[_Mixed]) -> Finding:
    """The mark that seams show most in excess of the writers' own joins, if that is more than chance."""
    by_mark = defaultdict[str, list[tuple[str, float, float]]](list)
    for mark, id, seen, expected in (*_spacing_and_case(texts), *_quotation_marks(texts)):
        by_mark[mark].append((id, seen, expected))
    worst, largest = None, _EXCESS
    for mark, rows in by_mark.items():
        excess = np.array([seen - expected for _, seen, expected in rows])
        chance = _STANDARD_ERRORS * excess.std() / math.sqrt(len(rows))
        # A mark that most of the writers' own joins have too, such as a capital letter, points to no place.
        stands_out = excess.sum() > sum(expected for *_, expected in rows)
        if len(rows) >= MIN_TEXTS and stands_out and excess.mean() > max(largest, chance):
            worst, largest = mark, float(excess.mean())
    if worst is None:
        return Finding(check="seam-look", sentence="Spacing, case and quotation marks do not show the seams.")
    seen, expected = np.mean([rates for _, *rates in by_mark[worst]], axis=0)
    shown = [id for id, rate, usual in by_mark[worst] if rate > usual]
    sentence = (
        f"The seams show: there is {worst} in {seen:.0%} of the cases, against {expected:.0%} "
        "within human text, so a detector can find them without reading."
    )
    remedy = (
        "Join the parts as the human sentences are joined. If only their spacing differs, pass --normalise-whitespace."
    )
    return Finding(check="seam-look", sentence=sentence, remedy=remedy, count=len(shown), examples=shown[:_EXAMPLES])


def _join(text: str, end: int, start: int) -> _Join:
    """How the text that ends at `end` is joined to the text that goes on at `start`."""
    gap, first = text[end:start], text[start]
    spacing = {"": "no space", " ": "a single space"}.get(gap, "a double or unusual space")
    if "\n" in gap:
        spacing = "a blank line" if gap.count("\n") > 1 else "a line break"
    case = "a capital letter" if first.isupper() else "a small letter" if first.islower() else "no cased letter"
    if _MARKUP.match(first):
        case = "a sign such as # or *"
    return _Join(ends_a_sentence(text[max(0, end - 20) : end]), (spacing, case))


def _spacing_and_case(texts: Sequence[_Mixed]) -> Iterator[tuple[str, str, float, float]]:
    """For each mark and text: how often its seams have it, and how often the writer's like joins do."""
    own = [Counter(_join(run, *gap.span()) for run in t.by(False) for gap in _JOIN.finditer(run)) for t in texts]
    pooled = sum(own, Counter[_Join]())
    seams = [
        [(later[2], _join(text.record.text, earlier[1], later[0])) for earlier, later in pairwise(text.runs)]
        for text in texts
    ]
    looks = sorted({look for each in seams for _, join in each for look in join.looks})

    def usual(joins: Counter[_Join], seam: _Join, look: str) -> float:
        alike = [(join, count) for join, count in joins.items() if join.after_sentence == seam.after_sentence]
        if not alike:  # a writer with one sentence has no sentence end of their own
            return usual(pooled, seam, look) if joins is not pooled else float(look in seam.looks)
        return sum(count for join, count in alike if look in join.looks) / sum(count for _, count in alike)

    for text, joins, found in zip(texts, own, seams, strict=True):
        for to_machine, side in ((True, "begins"), (False, "ends")):
            if these := [join for direction, join in found if direction == to_machine]:
                for look in looks:
                    seen, expected = np.mean([(look in seam.looks, usual(joins, seam, look)) for seam in these], axis=0)
                    yield f"{look} where machine text {side}", text.record.id, seen, expected


def _styles_differ(one: str, other: str) -> bool | None:
    """Whether one has only straight marks where the other has only curly ones. None if they share no kind of mark."""
    compared = []
    for straight, curly in zip(_STRAIGHT, _CURLY, strict=True):
        first, second = ({mark == straight for mark in straight + curly if mark in part} for part in (one, other))
        if first and second:
            compared.append(first.isdisjoint(second))
    return any(compared) if compared else None


def _quotation_marks(texts: Sequence[_Mixed]) -> Iterator[tuple[str, str, float, float]]:
    """The change of style between the authors, against that between the halves of what the writers wrote."""
    humans = [" ".join(text.by(False)) for text in texts]
    halves = [_styles_differ(human[: len(human) // 2], human[len(human) // 2 :]) for human in humans]
    usual = halves.count(True) / max(len(halves) - halves.count(None), 1)
    for text, human in zip(texts, humans, strict=True):
        if (differ := _styles_differ(human, " ".join(text.by(True)))) is not None:
            yield "a change between straight and curly quotation marks", text.record.id, differ, usual
