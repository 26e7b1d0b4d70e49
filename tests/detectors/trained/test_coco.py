import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from mgt_core.detectors.trained.coco import Graph, GraphHead, Node, build_graph, contrastive_loss

import mgt_core
from mgt_core.contracts import InputError, Record
from mgt_core.engine import encoders
from mgt_core.training.loop import training_on
from tests import synthetic

RECORDS = synthetic.records(synthetic.pairs(3))


def spans(pattern, text):
    return [match.span() for match in re.finditer(pattern, text)]


def graph_of(text):
    return build_graph(text, spans(r"[A-Z]\w+", text), [(0, 0), *spans(r"\w+|\.", text)])


@pytest.fixture
def learner(recipe, engine):
    with training_on(engine):
        return recipe("coco").learner(engine).eval()


def test_the_graph_of_a_worked_example():
    graph = graph_of("Alice met Bob. Alice left.")
    assert graph.nodes == [Node("Alice", 0, (1,)), Node("Bob", 0, (3,)), Node("Alice", 1, (5,))]
    assert (graph.inner, graph.inter, graph.sentences) == ([(0, 1)], [(0, 2)], 2)


def test_stop_words_repeats_line_breaks_and_limits():
    graph = graph_of("The US met Bob and Bob\nthen Ann met Bob.")
    assert [(node.text, node.sentence) for node in graph.nodes] == [("US", 0), ("Bob", 0), ("Ann", 1), ("Bob", 1)]
    assert len(graph_of("Alice left. " * 60).nodes) == 45
    assert len(graph_of(" ".join(f"Name{n}" for n in range(200))).nodes) == 150
    unlocated = build_graph("Ann met Bob", [(0, 3), (8, 11)], [(0, 3), (4, 7)])
    assert (len(unlocated.nodes), unlocated.inner) == (2, [])


def test_tags_are_joined_into_whole_words_and_names():
    text = "Annabel Lee met Bob Ann in 北京"
    tokens = [(0, 4), (4, 7), (7, 11), (12, 15), (16, 19), (20, 23), (24, 25), (25, 26), (27, 28), (28, 29)]
    tags = ["B-PER", "O", "I-PER", "O", "B-PER", "B-PER", "O", "B-LOC", "B-LOC", "I-LOC"]
    assert [text[a:b] for a, b in encoders.join_entities(text, tokens, tags)] == ["Annabel Lee", "Bob", "Ann", "北京"]


def test_a_text_beyond_the_tagger_s_context_is_tagged_to_its_end(engine, tagger):
    text = synthetic.text(0, sentences=200)
    assert engine.entities(tagger, [text]) == [spans("|".join(synthetic.SLOTS[2]), text)]


def test_node_spans_decode_to_their_entities(learner):
    nodes = [(example, node) for example in learner.examples(RECORDS) for node in example.extra.nodes]
    assert len(nodes) > 30
    assert all(learner.encoder.decode([each.ids[n] for n in node.tokens]).strip() == node.text for each, node in nodes)


@pytest.mark.parametrize("edges", ["inner", "inter"])
def test_removing_either_kind_of_edge_changes_the_logits(edges, learner):
    [example] = learner.examples([Record("", "The river follows one farmer. The river opens.", 1)])
    assert len(getattr(example.extra, edges)) == 1
    cut = replace(example, extra=replace(example.extra, **{edges: []}))
    assert (learner.logits([example]) - learner.logits([cut])).abs().max() > 1e-5


def test_every_layer_gets_a_gradient_even_beside_a_text_without_entities(learner):
    batch = [*learner.examples(RECORDS), learner.example(text := "some stones. many boats.", 0, graph_of(text))]
    assert not batch[-1].extra.nodes
    learner.loss(batch).backward()
    assert all(0 < parameter.grad.abs().sum() < math.inf for parameter in learner.head.parameters())
    assert learner.logits(batch[-1:]).isfinite().all()


def test_the_graph_branch_follows_its_formulas_whatever_it_is_batched_with():
    torch.manual_seed(0)
    head, tokens = GraphHead(8).requires_grad_(False), torch.randn(2, 6, 8)
    graph = Graph(
        [Node("a", 0, (1, 2)), Node("b", 0, (3,)), Node("c", 0, (4,)), Node("a", 2, (5,))],
        3,
        [(0, 1), (1, 2)],
        [(0, 3)],
    )
    start = torch.stack([head.nodes(tokens[0, list(node.tokens)].sum(0)).relu() for node in graph.nodes])
    nodes = 0
    for pairs, layers in ((graph.inner, head.convolutions[:2]), (graph.inter, head.convolutions[2:])):
        links, state = torch.eye(4), start
        for i, j in pairs:
            links[i, j] = links[j, i] = 1
        root = torch.diag(links.sum(1) ** -0.5)
        for layer in layers:
            state = layer(root @ links @ root @ state).tanh()
        nodes = nodes + state
    sentences = torch.stack([nodes[:3].sum(0), torch.zeros(128), nodes[3]])
    cosines = torch.cosine_similarity(sentences[:, None], sentences[None], dim=2)
    expected = head.lstm((16 * cosines / 128**0.5).softmax(1) @ sentences)[1][0][0]
    larger = Graph([Node("z", n, (n,)) for n in range(5)], 5, [], [])
    torch.testing.assert_close(head._coherence(tokens, [graph, larger])[0], expected)


def test_the_loss_contrasts_labels_and_has_the_authors_weights(learner):
    vectors, labels = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]]), torch.tensor([1, 1, 0])
    e = np.exp(np.array([0.6, 0, 0.8]) / 0.2)
    expected = -np.log([e[0] / (e[0] + e[1]), e[0] / (e[0] + e[2]), 1e-6 / (e[1] + e[2])]).mean()
    assert contrastive_loss(vectors, labels, 0.2).item() == pytest.approx(expected, rel=1e-5)
    batch = learner.examples(RECORDS)
    logits, joined = learner._forward(batch)
    assert joined.shape[1] == 64 + 128
    total = 0.4 * learner.cross_entropy(logits, batch) + 0.6 * contrastive_loss(joined, learner.labels(batch), 0.2)
    torch.testing.assert_close(learner.loss(batch), total)


def test_a_model_that_is_no_tagger_or_no_encoder_is_an_error(small, backbone, model):
    for settings, message in (({"tagger": backbone}, "no named-entity tagger"), ({"model": model}, "give coco an")):
        with pytest.raises(InputError, match=message):
            mgt_core.train(synthetic.split_pairs(), detector=small("coco", **settings))
