"""Sliding windows of sentences, with which a detector that scores whole texts can mark the parts of one."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from statistics import fmean

from mgt_core.contracts.records import Span
from mgt_core.contracts.scores import Score
from mgt_core.text.segment import count_words, sentence_spans, split_evenly


class Windows:
    """Runs of whole sentences with at least so many words. Each begins about half of that after the one before."""

    def __init__(self, text: str, words: int) -> None:
        self.sentences: list[tuple[int, int]] = []
        for start, end in sentence_spans(text):  # a run-on is cut, or its window could have any length
            pieces = split_evenly(text[start:end], lambda piece: count_words(piece) / (2 * words))
            self.sentences += pairwise(accumulate(map(len, pieces), initial=start))
        before = [0, *accumulate(count_words(text[start:end]) for start, end in self.sentences)]
        self._runs: list[tuple[int, int]] = []
        first, count = 0, len(self.sentences)
        while (stop := bisect_left(before, before[first] + words)) < count:
            self._runs.append((first, stop))
            first = bisect_left(before, before[first] + words / 2)
        if count:  # the last one reaches back, so that it is as long as the others
            self._runs.append((min(max(bisect_right(before, before[-1] - words) - 1, 0), first), count))
        self.bounds = [(self.sentences[first][0], self.sentences[stop - 1][1]) for first, stop in self._runs]
        self.texts = [text[start:end] for start, end in self.bounds]

    @classmethod
    def score_texts(
        cls, texts: Sequence[str], words: int, margins_of: Callable[[list[str]], Iterable[Score]]
    ) -> list[Score]:
        """Each text's `score`. `margins_of` is given every distinct window once."""
        divided = [cls(text, words) for text in texts]
        distinct = list(dict.fromkeys(window for windows in divided for window in windows.texts))
        margins = dict(zip(distinct, margins_of(distinct) if distinct else (), strict=True))
        return [windows.score([margins[window] for window in windows.texts]) for windows in divided]

    def score(self, margins: Sequence[Score]) -> Score:
        """From each window's margin, which is above 0 for machine text, to a span for each sentence.

        A sentence gets the mean of the windows that hold it, and the text gets its highest sentence. A sentence that
        lies only in refused windows has no span.
        """
        held: list[list[float]] = [[] for _ in self.sentences]
        for (first, stop), margin in zip(self._runs, margins, strict=True):
            for values in held[first:stop] if margin.value is not None else ():
                values.append(margin.value or 0.0)
        means = [(bounds, fmean(values)) for bounds, values in zip(self.sentences, held, strict=True) if values]
        if not means:
            return Score(refused=next((each.refused for each in margins if each.refused), "the text has no sentence"))
        spans = tuple(Span(*bounds, "machine" if mean > 0 else "human", mean) for bounds, mean in means)
        highest, read = (
            max(mean for _, mean in means),
            fmean(0 if each.refused else each.share_read for each in margins),
        )
        return Score(highest, highest, spans=spans, share_read=read)
