"""CoCo's network and contrastive loss, as its authors released them: without a memory bank."""

import bisect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from mgt_core.contracts import InputError, Record, Score
from mgt_core.engine import encoders
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.loading import Loaded
from mgt_core.text.segment import sentence_spans
from mgt_core.training.learner import Example, Learner

from .keywords import is_stop_word

if TYPE_CHECKING:
    from .recipes import Coco, TrainedCoco

MAX_NODES, MAX_SENTENCES = 150, 45
Span = tuple[int, int]
_LINE = re.compile(r"\S[^\n]*")
HEAD = "graph.safetensors"
_WIDTH, _LAYERS, _EDGE_TYPES = 128, 2, 2
_SHARPNESS = 16
_DROPOUT = 0.1
_NO_POSITIVE = 1e-6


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


def graphs_of(texts: Sequence[str], loaded: Loaded, max_tokens: int, tagger: str, engine: LocalEngine) -> list[Graph]:
    """Only the part of a text that the encoder reads is tagged."""
    read = [encoders.part_read(loaded, text, max_tokens) for text in texts]
    return [
        build_graph(part, entities, encoders.spans(loaded, text, max_tokens))
        for text, part, entities in zip(texts, read, engine.entities(tagger, read), strict=True)
    ]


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
        self, loaded: Loaded, rows: Sequence[Sequence[int]], graphs: Sequence[Graph]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits, and the joined vectors that they come from."""
        output, mask = encoders.run(loaded, rows, output_hidden_states=True)
        # The cosine of a sentence without entities has a gradient that overflows in 16 bits.
        with torch.autocast(mask.device.type, enabled=False):
            coherence = self._coherence(output.hidden_states[0].float(), graphs)
            joined = torch.cat([output.last_hidden_state[:, 0].float(), coherence], 1)
            return self.classifier(joined), joined

    def _coherence(self, embeddings: torch.Tensor, graphs: Sequence[Graph]) -> torch.Tensor:
        members, edges, sentences = (each.to(embeddings.device) for each in _matrices(graphs, embeddings.shape[1]))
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
    """How small a part of each text's similarity to the others goes to those of its own class."""
    if len(vectors) < 2:
        return vectors.new_zeros(())
    units = functional.normalize(vectors, dim=1)
    itself = torch.eye(len(units), dtype=torch.bool, device=units.device)
    similarity = ((units @ units.T).float() / temperature).masked_fill(itself, -math.inf)
    same = (labels[:, None] == labels[None]) & ~itself
    own = similarity.masked_fill(~same, torch.finfo(similarity.dtype).min).logsumexp(1)
    return (similarity.logsumexp(1) - torch.where(same.any(1), own, math.log(_NO_POSITIVE))).mean()


class CocoLearner(Learner):
    """An example's `extra` is its graph."""

    recipe: "Coco"
    task = "new encoder"

    def __init__(self, recipe: "Coco", engine: LocalEngine) -> None:
        super().__init__(recipe, engine)
        with torch.no_grad():
            firsts = encoders.run(self.loaded, [[5, 6, 7], [5, 8, 9]])[0].last_hidden_state[:, 0]
        if torch.allclose(firsts[0], firsts[1], rtol=0, atol=1e-6):
            raise InputError(f"The first token of {recipe.model} does not see the text: give coco an encoder.")
        self.head = GraphHead(self.loaded.config.hidden_size)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        texts = [record.text for record in records]
        graphs = graphs_of(texts, self.loaded, self.recipe.max_tokens, self.recipe.tagger, self.engine)
        return [self.example(r.text, int(r.label or 0), graph) for r, graph in zip(records, graphs, strict=True)]

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        examples = self.examples(records)
        self._graphs = [example.extra for example in examples]
        if not self.rehearsing and not any(graph.nodes for graph in self._graphs):
            self.engine.monitor.warn(f"{self.recipe.tagger} found no named entity, so coco's graphs are all empty.")
        return examples

    def _forward(self, batch: Sequence[Example]) -> tuple[torch.Tensor, torch.Tensor]:
        return self.head.forward(self.loaded, [each.ids for each in batch], [each.extra for each in batch])

    def logits(self, batch: Sequence[Example]) -> torch.Tensor:
        return self._forward(batch)[0]

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        (logits, joined), share = self._forward(batch), self.recipe.contrastive_share
        contrast = contrastive_loss(joined, self.labels(batch), self.recipe.temperature)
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
        save_file({name: tensor.to("cpu", copy=True) for name, tensor in self.head.state_dict().items()}, folder / HEAD)


def score(detector: "TrainedCoco", texts: Sequence[str], engine: LocalEngine) -> list[Score]:
    def prepare(loaded: Loaded) -> encoders.Margins:
        with torch.device("meta"):
            head = GraphHead(loaded.config.hidden_size)
        head.load_state_dict(load_file(Path(detector.model) / HEAD), assign=True)
        head.to(loaded.device).eval()
        graphs = graphs_of(texts, loaded, detector.max_tokens, detector.tagger, engine)

        def margins(places: Sequence[int], rows: Sequence[Sequence[int]]) -> torch.Tensor:
            logits = head.forward(loaded, rows, [graphs[place] for place in places])[0]
            return logits[:, 1] - logits[:, 0]

        return margins

    return engine.run_encoder(detector.model, "encoder", texts, detector.max_tokens, prepare)
