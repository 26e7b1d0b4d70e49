"""CoCo's network and contrastive loss, as its authors released them: without a memory bank."""

import bisect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import nn
from torch.nn import functional

from mgt_core.contracts import Encoder, Engine, Example, InputError, Learner, Recipe, Record, sentence_spans

_HEAD_FILE = "graph.safetensors"
_MAX_NODES, _MAX_SENTENCES = 150, 45
_LINE = re.compile(r"\S[^\n]*")
_WIDTH, _LAYERS, _EDGE_TYPES = 128, 2, 2
_SHARPNESS = 16
_DROPOUT = 0.1
_NO_POSITIVE = 1e-6


@dataclass(frozen=True)
class Node:
    """A named entity in one sentence."""

    text: str
    sentence: int
    tokens: tuple[int, ...]
    """Its positions in the encoder's input."""


@dataclass(frozen=True)
class Graph:
    """The entities of a text, and the two kinds of edge between them."""

    nodes: list[Node]
    sentences: int
    inner: list[tuple[int, int]]
    """A chain through the nodes of each sentence, in the text's order."""
    inter: list[tuple[int, int]]
    """Every two nodes with the same text."""


def build_graph(text: str, entities: Sequence[tuple[int, int]], tokens: Sequence[tuple[int, int]]) -> Graph:
    """A node for each distinct entity of each sentence. A line break ends a sentence too."""
    starts = [line.start() for span in sentence_spans(text) for line in _LINE.finditer(text, *span)]
    nodes: dict[tuple[int, str], Node] = {}
    for start, end in entities:
        sentence, name = max(bisect.bisect_right(starts, start) - 1, 0), text[start:end]
        # The abbreviations US and WHO are no stop words.
        wanted = name.casefold() not in ENGLISH_STOP_WORDS or (name.isupper() and len(name) > 1)
        if wanted and sentence < _MAX_SENTENCES and len(nodes) < _MAX_NODES:
            positions = tuple(n for n, (a, b) in enumerate(tokens) if a < end and start < b and a < b)
            nodes.setdefault((sentence, name), Node(name, sentence, positions))
    located = [(number, node) for number, node in enumerate(nodes.values()) if node.tokens]
    return Graph(
        list(nodes.values()),
        min(max(len(starts), 1), _MAX_SENTENCES),
        [(i, j) for (i, one), (j, other) in pairwise(located) if one.sentence == other.sentence],
        [(i, j) for (i, one), (j, other) in combinations(located, 2) if one.text == other.text],
    )


def graphs_of(texts: Sequence[str], encoder: Encoder, tagger: str, engine: Engine) -> list[Graph]:
    """The graph of the part of each text that the encoder reads."""
    read = [encoder.part_read(text) for text in texts]
    return list(map(build_graph, read, engine.entities(tagger, read), map(encoder.offsets, texts)))


def _matrices(graphs: Sequence[Graph], tokens: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Which tokens make each node, the normalised adjacency of each edge type, and which nodes make each sentence."""
    most = max(1, *(len(graph.nodes) for graph in graphs))
    members = torch.zeros(len(graphs), most, tokens)
    edges = torch.eye(most).repeat(_EDGE_TYPES, len(graphs), 1, 1)
    sentences = torch.zeros(len(graphs), max(graph.sentences for graph in graphs), most)
    for row, graph in enumerate(graphs):
        for number, node in enumerate(graph.nodes):
            members[row, number, list(node.tokens)] = 1
            sentences[row, node.sentence, number] = 1
        for kind, pairs in enumerate((graph.inner, graph.inter)):
            first, second = [i for i, _ in pairs], [j for _, j in pairs]
            edges[kind, row, first + second, second + first] = 1
    scale = edges.sum(3).rsqrt()
    return members, scale[..., :, None] * edges * scale[..., None, :], sentences


class GraphHead(nn.Module):
    """Every layer but the encoder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.nodes = nn.Linear(width, _WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(_EDGE_TYPES * _LAYERS))
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.classifier = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(width + _WIDTH, width), nn.Tanh(), nn.Dropout(_DROPOUT), nn.Linear(width, 2)
        )

    def forward(
        self, encoder: Encoder, rows: Sequence[Sequence[int]], graphs: Sequence[Graph]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits, and the joined vectors that they come from."""
        output, mask = encoder.run(rows, output_hidden_states=True)
        # The cosine of a sentence without entities has a gradient that overflows in 16 bits.
        with torch.autocast(mask.device.type, enabled=False):
            coherence = self._coherence(output.hidden_states[0].float(), graphs)
            joined = torch.cat([output.last_hidden_state[:, 0].float(), coherence], 1)
            return self.classifier(joined), joined

    def _coherence(self, embeddings: torch.Tensor, graphs: Sequence[Graph]) -> torch.Tensor:
        members, edges, sentences = (m.to(embeddings.device) for m in _matrices(graphs, embeddings.shape[1]))
        start = self.nodes(members @ embeddings).relu()
        nodes = torch.zeros_like(start)
        for kind in range(_EDGE_TYPES):
            state = start
            for layer in self.convolutions[kind * _LAYERS : (kind + 1) * _LAYERS].children():
                state = layer(edges[kind] @ state).tanh()
            nodes = nodes + state
        vectors = sentences @ nodes
        units = functional.normalize(vectors, dim=2)
        counts = torch.tensor([graph.sentences for graph in graphs], device=vectors.device)
        padding = torch.arange(vectors.shape[1], device=vectors.device) >= counts[:, None]
        affinity = (_SHARPNESS / math.sqrt(_WIDTH) * units @ units.mT).masked_fill(padding[:, None], -math.inf)
        states: torch.Tensor = self.lstm(affinity.softmax(2) @ vectors)[0]
        return states[range(len(graphs)), counts - 1]


def contrastive_loss(vectors: torch.Tensor, labels: torch.Tensor, temperature: float) -> torch.Tensor:
    """The mean, over texts, of minus the log of the share of a text's similarity that goes to its own class."""
    if len(vectors) < 2:
        return vectors.new_zeros(())
    units = functional.normalize(vectors, dim=1)
    itself = torch.eye(len(units), dtype=torch.bool, device=units.device)
    similarity = ((units @ units.T).float() / temperature).masked_fill(itself, -math.inf)
    same = (labels[:, None] == labels[None]) & ~itself
    positives = similarity.masked_fill(~same, torch.finfo(similarity.dtype).min).logsumexp(1)
    return (similarity.logsumexp(1) - torch.where(same.any(1), positives, math.log(_NO_POSITIVE))).mean()


class CocoLearner(Learner):
    """Trains the encoder and the graph head together. An example's `extra` is its graph."""

    has_head = False

    def __init__(self, recipe: Recipe, engine: Engine, tagger: str, share: float, temperature: float) -> None:
        super().__init__(recipe, engine)
        self._tagger, self._contrastive_share, self._temperature = tagger, share, temperature
        with torch.no_grad():
            firsts = self.encoder.run([[5, 6, 7], [5, 8, 9]])[0].last_hidden_state[:, 0]
        if torch.allclose(firsts[0], firsts[1], rtol=0, atol=1e-6):
            raise InputError(f"The first token of {recipe.model} does not see the text: give coco an encoder.")
        self.head = GraphHead(self.model.config.hidden_size)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        graphs = graphs_of([record.text for record in records], self.encoder, self._tagger, self.engine)
        return [self.example(r.text, self.target(r), graph) for r, graph in zip(records, graphs, strict=True)]

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        examples = self.examples(records)
        self._graphs = [example.extra for example in examples]
        if not self.estimating and not any(graph.nodes for graph in self._graphs):
            self.engine.monitor.warn(f"{self._tagger} found no named entity, so coco's graphs are all empty.")
        return examples

    def _forward(self, batch: Sequence[Example]) -> tuple[torch.Tensor, torch.Tensor]:
        return self.head.forward(self.encoder, [e.ids for e in batch], [e.extra for e in batch])

    def logits(self, batch: Sequence[Example]) -> torch.Tensor:
        return self._forward(batch)[0]

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        (logits, joined), share = self._forward(batch), self._contrastive_share
        contrast = contrastive_loss(joined, self.labels(batch), self._temperature)
        return (1 - share) * self.cross_entropy(logits, batch) + share * contrast

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        return {
            "training texts with entities": sum(bool(graph.nodes) for graph in self._graphs),
            "nodes": sum(len(graph.nodes) for graph in self._graphs),
            "edges": sum(len(graph.inner) + len(graph.inter) for graph in self._graphs),
        }

    def save(self, folder: Path) -> None:
        super().save(folder)
        # On a GPU the LSTM's weights share one block of memory, which safetensors refuses.
        save_file({name: t.to("cpu", copy=True) for name, t in self.head.state_dict().items()}, folder / _HEAD_FILE)


def load_scorer(folder: Path, encoder: Encoder, graphs: Sequence[Graph]) -> Callable[..., torch.Tensor]:
    """The saved head, as a function from a batch's indices in `graphs` and its token ids to their margins."""
    with torch.device("meta"):
        head = GraphHead(encoder.model.config.hidden_size)
    head.load_state_dict(load_file(folder / _HEAD_FILE), assign=True)
    head.to(encoder.device).eval()

    def margins(indices: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
        logits = head.forward(encoder, rows, [graphs[index] for index in indices])[0]
        return logits[:, 1] - logits[:, 0]

    return margins
