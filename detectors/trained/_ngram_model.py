"""Linear models over the n-grams of a text, which it reads in two views.

The first view has its words and marks, singly and in pairs. The second has runs of two to five, in which all but the
commonest words are masked, as in "not only _ but also". That view holds a writer's grammar without the subject.
"""

import functools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.integer[Any]]

_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+(?:'[a-z]+)?|\d+|\S")
_COMMON_TOKENS = 250
_SIZES = ((1, 2), (2, 3, 4, 5))
_VIEW_WEIGHTS = np.array([1, 0.7], np.float32)
# A view's squared idf adds up to about 20 for each n-gram of a text.
_ROW_SCALES = np.array(
    [[w / (20 * len(sizes)) ** 0.5] for w, sizes in zip(_VIEW_WEIGHTS, _SIZES, strict=True) for _ in sizes], "f4"
)
_BITS = 23
"""Each view hashes its n-grams to keys of so many bits."""
_MIX, _STIR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
# With much data, an n-gram must occur in this many texts of its view, and in this many sources.
_FEWEST_TEXTS, _FEWEST_SOURCES, _MUCH_DATA = (8, 15), 3, 100_000
_SPREAD, _LEAST_TRUST = 0.3, 0.05


@functools.lru_cache(2**18)
def _token_id(token: str) -> int:
    """All numbers are one token, as a year would tell when a text was written, and not by whom."""
    return zlib.crc32(b"0" if token.isdigit() else token.encode())


def tokenise(text: str) -> Integers:
    """An id for each word and mark, whatever its case."""
    return np.fromiter(map(_token_id, _TOKEN.findall(text.lower())), np.uint32)


def _keys(tokens: Integers, common: Integers) -> Integers:
    """A row for each view and size, with the key of the n-gram that ends at each token."""
    lead = np.full(max(_SIZES[1]) - 1, _token_id("."), np.uint32)
    words = np.concatenate([lead, tokens])
    is_common = common[np.searchsorted(common, words).clip(max=len(common) - 1)] == words
    rows = []
    for view, symbols in enumerate((words.astype(np.uint64), (words * is_common).astype(np.uint64))):
        state = np.zeros(len(tokens), np.uint64)
        for size in range(1, max(_SIZES[view]) + 1):
            start = len(lead) + 1 - size
            state = (state + symbols[start : start + len(tokens)] + np.uint64(1)) * _MIX
            state ^= state >> np.uint64(29)
            if size in _SIZES[view]:
                rows.append(((state * _STIR) >> np.uint64(64 - _BITS)).astype(np.int32) + (view << _BITS))
    return np.stack(rows)


def _distinct(numbers: Integers) -> Integers:
    """`np.unique`, which is several times slower on short arrays."""
    ordered = np.sort(numbers, axis=None)
    return ordered[np.diff(ordered, prepend=ordered.dtype.type(-1)) > 0]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The n-grams that a model knows. Each has a column, and one more column stands for all the others."""

    common: Integers
    """The ids of the tokens that the second view does not mask, in order."""
    keys: Integers
    idf: Floats

    @classmethod
    def of(cls, texts: Sequence[Integers], sources: Integers) -> Self:
        """Learn it from tokenised texts. An n-gram that few sources use would mark a subject, and is left out."""
        ids, counts = np.unique(np.concatenate(texts), return_counts=True)
        common = np.sort(ids[np.argsort(-counts, kind="stable")[:_COMMON_TOKENS]])
        n_texts, n_sources = np.zeros(2 << _BITS, np.int32), np.zeros(2 << _BITS, np.int32)
        for source in np.unique(sources):
            keys = np.concatenate([_distinct(_keys(text, common)) for text in compress(texts, sources == source)])
            np.add.at(n_texts, keys, np.int32(1))
            n_sources[keys] += 1
        fewest = np.maximum(np.array(_FEWEST_TEXTS) * min(len(texts) / _MUCH_DATA, 1), 2)
        keys = np.flatnonzero(n_texts >= 2)
        widespread = n_sources[keys] >= min(_FEWEST_SOURCES, (len(set(sources)) + 1) // 2)
        keys = keys[widespread & (n_texts[keys] >= fewest[keys >> _BITS])]
        idf = 1 + np.log(len(texts) / n_texts[keys])
        return cls(common, keys.astype(np.int32), idf.astype(np.float16).astype(np.float32))

    def columns(self, tokens: Integers) -> Integers:
        """A row for each view and size, with the column of the n-gram that ends at each token."""
        return self._table[_keys(tokens, self.common)]

    def features(self, columns: Integers) -> tuple[Integers, Floats]:
        """The known columns of a passage, each once, and their values. Each view has a fixed length."""
        known = _distinct(columns)
        known = known[known < len(self.keys)]
        idf, views = self.idf[known], self.keys[known] >> _BITS
        lengths = np.sqrt(np.bincount(views, idf**2, len(_SIZES))).astype(np.float32)
        return known, idf * _VIEW_WEIGHTS[views] / lengths[views]

    def evidence(self, columns: Integers, weights: Floats) -> Floats:
        """What the n-grams that end at each token add to a margin, on a scale that no passage's length changes."""
        known = columns.clip(max=len(self.keys) - 1)
        amounts: Floats = (weights[known] * self.idf[known] * _ROW_SCALES * (known == columns)).sum(axis=0)
        return amounts

    def matrix(self, texts: Sequence[Integers]) -> Any:
        """A sparse row of features for each tokenised text."""
        from scipy.sparse import csr_array

        columns, values = zip(*(self.features(self.columns(tokens)) for tokens in texts), strict=True)
        starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
        return csr_array((np.concatenate(values), np.concatenate(columns), starts), (len(texts), len(self.keys)))

    @functools.cached_property
    def _table(self) -> Integers:
        table = np.full(2 << _BITS, len(self.keys), np.int32)
        table[self.keys] = np.arange(len(self.keys))
        return table


def _trust(matrix: Any, labels: NDArray[np.bool_], sources: Integers) -> Floats:
    """How surely each n-gram leans the same way in all the sources that have both classes. Its mean is about 1.

    It is a random-effects mean of each source's log ratio, so one large source cannot vouch for an n-gram alone.
    """
    total, precision = np.zeros((2, matrix.shape[1]))
    for source in np.unique(sources):
        rows = (np.flatnonzero((sources == source) & (labels == side)) for side in (True, False))
        one, other = (np.bincount(matrix[each].indices, minlength=matrix.shape[1]) for each in rows)
        if one.any() and other.any():
            share = one.sum() / (one.sum() + other.sum())
            information = (one + other) * share * (1 - share)
            weight = information / (1 + _SPREAD * information)
            total += weight * np.log((one / share + 1) / (other / (1 - share) + 1))
            precision += weight
    lean = np.abs(total) / (precision + 1)
    if not lean.any():
        return np.ones(matrix.shape[1], np.float32)
    return np.asarray(_LEAST_TRUST + lean / np.average(lean, weights=np.sqrt(precision)), np.float32)


def fit_margin(matrix: Any, labels: NDArray[np.bool_], sources: Integers, weights: Floats, c: float) -> Floats:
    """A linear SVM's weight for each column, and then its bias. A trusted n-gram may take a larger weight."""
    from sklearn.svm import LinearSVC

    scale = np.sqrt(_trust(matrix, labels, sources))
    values = np.multiply(matrix.data, scale[matrix.indices], dtype=float)
    scaled = type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
    model = LinearSVC(C=c, dual=True, tol=0.05, random_state=0).fit(scaled, labels, weights)
    return np.append(model.coef_[0] * scale, model.intercept_).astype(np.float32)
