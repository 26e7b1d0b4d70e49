"""CoCo's graph of a text: which named entities share a sentence, and which recur."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from mgt_core.data.text import sentence_spans

from .keywords import is_stop_word

MAX_NODES, MAX_SENTENCES = 150, 45
Span = tuple[int, int]
_LINE = re.compile(r"\S[^\n]*")


@dataclass(frozen=True)
class Node:
    text: str
    sentence: int
    tokens: tuple[int, ...]
    """Its positions in the encoder's input."""


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    sentences: int
    inner: list[tuple[int, int]]
    """A chain through the nodes of each sentence, in the text's order."""
    inter: list[tuple[int, int]]
    """Every two nodes with the same text."""


def build_graph(text: str, entities: Sequence[Span], tokens: Sequence[Span]) -> Graph:
    """A node for each distinct entity of each sentence. A line break ends a sentence too."""
    starts = [line.start() for span in sentence_spans(text) for line in _LINE.finditer(text, *span)]
    nodes: dict[tuple[int, str], Node] = {}
    for start, end in entities:
        sentence, name = max(bisect.bisect_right(starts, start) - 1, 0), text[start:end]
        # The abbreviations US and WHO are no stop words.
        wanted = not is_stop_word(name) or (name.isupper() and len(name) > 1)
        if wanted and sentence < MAX_SENTENCES and len(nodes) < MAX_NODES:
            own = tuple(place for place, (a, b) in enumerate(tokens) if a < end and start < b and a < b)
            nodes.setdefault((sentence, name), Node(name, sentence, own))
    located = [(number, node) for number, node in enumerate(nodes.values()) if node.tokens]
    return Graph(
        list(nodes.values()),
        min(max(len(starts), 1), MAX_SENTENCES),
        [(i, j) for (i, one), (j, other) in pairwise(located) if one.sentence == other.sentence],
        [(i, j) for (i, one), (j, other) in combinations(located, 2) if one.text == other.text],
    )
