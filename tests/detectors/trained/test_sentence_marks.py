"""The detectors that mark sentences. All texts are synthetic: no person wrote those that stand in for human ones."""

import itertools
import json
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mgt_core.detectors.trained import _passages, _sentences
from mgt_core.detectors.trained._ngram_model import Vocabulary, _trust, tokenise
from mgt_core.detectors.trained._sentences import EDITED, GENERATED, HUMAN, UNSURE, Sentence

import mgt_core
from mgt_core.contracts import InputError, Monitor, Record, Span
from mgt_core.engine.engine import LocalEngine
from mgt_core.report.page import fragment
from mgt_core.workflows.cache import clear_cache
from tests import synthetic

OPENINGS = {"human": "No,", "generated": "Yes,", "edited": "Oh,"}


def prose(author, seed, sentences=12):
    """Each sentence gives its author away, which even a tiny encoder learns."""
    parts = (synthetic.text(f"{seed} {n}", int(author != "human"), 1).lower() for n in range(sentences))
    return " ".join(f"{OPENINGS[author]} {OPENINGS[author]} {part}" for part in parts)


ROWS = [
    {"text": prose(author, f"{place} {n}", 7 + n % 9), "label": int(author != "human"), "author_class": author}
    for n in range(40)
    for place, author in enumerate(("human", "human", "generated", "edited"))
]


@pytest.fixture(scope="module", params=["ngrams", "spans"])
def detector(request, small, tmp_path_factory):
    spec = small("spans", epochs=8, learning_rate=0.01) if request.param == "spans" else "ngrams"
    return mgt_core.train(ROWS, detector=spec, out=tmp_path_factory.mktemp("marks"), device="cpu").path


def judge(detector, *texts):
    return mgt_core.detect(texts, detectors=detector, any_text=True)


def marked(answer):
    return [(span.label, answer.text[span.start : span.end]) for span in answer.spans if span.label != "human"]


def test_each_author_gets_its_verdict_and_label(detector):
    answers = judge(detector, *(prose(author, "new") for author in OPENINGS))
    assert [answer.verdict for answer in answers] == ["human", "machine", "machine"]
    assert [{span.label for span in answer.spans} for answer in answers] == [{author} for author in OPENINGS]
    assert [answer.machine_share for answer in answers] == [0, 1, 1]
    assert [len(answer.spans) for answer in answers] == [12] * 3


def test_a_half_and_half_text_is_mixed_and_marked_in_the_characters_that_were_given(detector):
    human, machine = prose("human", "a", 7), prose("generated", "b", 7)
    disguised = machine.replace("Yes, Yes,", "**Yes,  Yes,**").replace("e", "е\u200b", 9)
    plain, answer = judge(detector, f"{human} {machine}", f"# {human}\r\n\r\n{disguised}\n")
    assert (plain.verdict, answer.verdict, answer.score) == ("mixed", "mixed", plain.score)
    assert " ".join(text for _, text in marked(plain)) == machine
    assert " **".join(text for _, text in marked(answer)) == disguised.removeprefix("**")
    letters = [sum(map(str.isalpha, text)) for text in (human, machine)]
    assert answer.machine_share == pytest.approx(letters[1] / sum(letters))
    assert answer.shares == pytest.approx({"human": 1 - answer.machine_share, "generated": answer.machine_share})


def test_a_passage_is_found_anywhere_in_a_long_text(detector):
    passage = prose("generated", "b", 30)
    texts = [f"{prose('human', 'a', before)} {passage} {prose('human', 'c', 300 - before)}" for before in (0, 150, 300)]
    for text, item in zip(texts, mgt_core.score([{"text": text} for text in texts], detectors=detector), strict=True):
        marks = [span for span in item.spans if span.label != "human"]
        ends = text.index(passage), text.index(passage) + len(passage)
        assert (marks[0].start, marks[-1].end) == pytest.approx(ends, abs=60)  # about one sentence


def test_the_terminal_the_page_and_the_json_show_the_same_marks(detector, mgt):
    text = prose("human", "a", 7) + " " + prose("generated", "b", 7).replace(".", " <b>\x1b.", 1)
    arguments = ("detect", "--text", text, "-d", detector, "--any-text")
    [printed], [answer] = json.loads(mgt(*arguments, "--json").out), judge(detector, text)
    assert (printed["machine_share"], printed["spans"][0].keys()) == (answer.machine_share, {*Span.__slots__})
    sentence = f"{answer.machine_share:.0%} of the text is marked as generated."
    terminal, page = mgt(*arguments).out, fragment("answers", [answer], {})
    assert (sentence in terminal, "[generated] Yes," in terminal, "\x1b" in terminal) == (True, True, False)
    assert (sentence in page, "<b>generated</b> Yes," in page, "&lt;b&gt;" in page) == (True, True, True)


def test_a_text_that_is_not_flagged_shows_no_mark():
    folder = mgt_core.train(ROWS, detector="ngrams", threshold=100).path
    [answer], [item] = judge(folder, prose("generated", "new")), mgt_core.score(ROWS[2:3], detectors=folder)
    assert (answer.verdict, answer.machine_share, marked(answer)) == ("inconclusive", 0, [])
    assert {span.label for span in item.spans} == {"generated"}


def test_an_adapter_scores_as_the_network_that_was_trained(recipe, tmp_path):
    records = [Record(str(n), row["text"], row["label"]) for n, row in enumerate(ROWS)]
    method, engine = recipe("spans", learning_rate=0.01), LocalEngine(Monitor(), device="cpu")
    trained = method.train(records[:40], records[40:48], engine)
    trained.save(tmp_path)
    assert [file.name for file in tmp_path.glob("*.*")] == ["adapter.safetensors"]
    example = trained.learner.example(prose("generated", "new", 2), 1)
    with torch.no_grad():
        expected = trained.learner.eval().logits([example])[0, 1:-1].numpy()
    for _ in range(2):
        engine = LocalEngine(Monitor(), device="cpu")
        [found] = engine.token_scores(engine.adapted(method.model, tmp_path / "adapter.safetensors"), [example.text])
        assert (found.classes, found.logits) == (_sentences.CLASSES, pytest.approx(expected, abs=5e-3))
        clear_cache()


@pytest.mark.parametrize("name", ["ngrams", "spans"])
def test_machine_texts_that_only_repeat_their_originals_are_refused(name, small):
    copies = [
        {"text": row["text"] + " x" * label, "label": label, "group": f"g{n}"}
        for n, row in enumerate(ROWS)
        for label in (0, 1)
    ]
    with pytest.raises(InputError, match="no machine"):
        mgt_core.train(copies, detector=small(name) if name == "spans" else name)


def authors(*records):
    return [[each.author for each in text] for text in _sentences.label_sentences(records, Monitor())]


def test_what_a_machine_copied_stays_human():
    original = "One two three four five six. Red green blue black white grey pink."
    changed = "One two three four five six. Red green blue black white grey brown. Quite other words stand here."
    human = Record("h", original, 0, group="g")
    for kind, author in (("polished", EDITED), ("continued", GENERATED)):
        machine = Record("m", changed, 1, group="g", meta={"kind": kind})
        assert authors(human, machine) == [[HUMAN] * 2, [HUMAN, UNSURE, author]]
    built = Record("m", changed, 1, meta={"generation": {"mode": "rewrite"}})
    assert authors(human, built, Record("x", changed, 1, author_class="mixed"))[1:] == [[EDITED] * 3, [UNSURE] * 3]


def test_gold_spans_label_sentences_through_markup():
    text = "# **First** comes this.\n\nThen comes that. Last comes more."
    spans = (Span(text.index("Then"), text.index(" Last"), "machine"), Span(text.index("Last"), len(text), "edited"))
    assert authors(Record("x", text, 1, spans=spans)) == [[HUMAN, GENERATED, EDITED]]


@given(st.integers(0, 10**6))
def test_noise_does_not_depend_on_the_author(seed):
    texts = ["The river - a quiet one - carries stones, always.", "An engine opens letters; nobody knows."]
    one, other = (_sentences.disturb([Sentence(text, who) for text in texts], random.Random(seed)) for who in (0, 2))
    assert [(text, 2) for text, _ in one] == other


@given(st.lists(st.sampled_from(["word", "Word.", "a", "字"]), max_size=400))
def test_sentences_hold_every_word_once_and_none_runs_on(words):
    text = " ".join(words)
    pieces = [text[start:end] for start, end in _sentences.sentence_bounds(text)]
    assert " ".join(pieces) == text
    assert all(len(piece.split()) <= 80 for piece in pieces)


@given(st.lists(st.floats(-9, 9), max_size=9))
def test_the_path_of_authors_is_the_best_of_all(evidence):
    def worth(path):
        switches = sum(one != other for one, other in itertools.pairwise(path))
        return sum(itertools.compress(evidence, path)) - _passages._SWITCH * switches

    best = max(map(worth, itertools.product((False, True), repeat=len(evidence))))
    assert worth(_passages.likeliest_authors(evidence)) == pytest.approx(best)


def test_the_same_passage_scores_lower_in_a_longer_text():
    def score(sentences):
        evidence = [-3.0] * sentences + [3.0] * 10
        reading = _passages.Reading([20] * len(evidence), evidence, lambda a, b: np.mean(evidence[a:b]) / 3, max)
        return _passages.PlainText("Some words. " * len(evidence)).score(lambda document: reading).value

    assert score(0) > score(20) > score(200) > score(2000)


def test_an_n_gram_is_trusted_only_if_the_sources_agree_on_it():
    texts, labels, sources = [], [], []
    for source, label, n in itertools.product(range(4), (False, True), range(20)):
        texts.append(tokenise(f"same {n % 2} {'agreed' * label} , {'disputed' * (label == source % 2)}"))
        labels.append(label)
        sources.append(source)
    vocabulary = Vocabulary.of(texts, np.array(sources))
    trust = _trust(vocabulary.matrix(texts), np.array(labels), np.array(sources))
    agreed, disputed = (trust[vocabulary.columns(tokenise(word))[0, 0]] for word in ("agreed", "disputed"))
    assert agreed > 10 * disputed
