"""Scores for every token of a long text, against a plain computation that reads one window at a time."""

import numpy as np
import pytest
import torch
import transformers

from mgt_core.contracts import InputError, Refusal
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.engine.engine import LocalEngine
from tests import synthetic

CLASSES, CONTEXT = ("O", "B-PER", "I-PER"), 24
LONG = f"{synthetic.text(0, sentences=2)} Привет, 北京!  👩‍👩‍👧 naïve <s> 🙂\n\n{synthetic.text(1, sentences=2)}"
# Every length from no token to more than two windows, so that a text ends at each place in a window.
TEXTS = [LONG, *("é" * (n // 2) + "." * (n % 2) for n in range(2 * CONTEXT + 2))]


@pytest.fixture(scope="module")
def classifier(tiny, tmp_path_factory):
    settings = {"id2label": dict(enumerate(CLASSES)), "max_position_embeddings": CONTEXT + 2, "initializer_range": 0.3}
    return tiny.framed(tmp_path_factory.mktemp("tokens"), transformers.AutoModelForTokenClassification, **settings)


@pytest.fixture(scope="module")
def plain(classifier):
    """Each token's logits, from the first window in which it lies farthest from both ends."""
    words = transformers.AutoTokenizer.from_pretrained(classifier)
    network, room = transformers.AutoModelForTokenClassification.from_pretrained(classifier), CONTEXT - 2

    def logits(text, step=room // 2):
        ids, starts, rows = words(text, add_special_tokens=False, split_special_tokens=True)["input_ids"], [0], []
        while starts[-1] + room < len(ids):
            starts.append(starts[-1] + step)
        for token in range(len(ids)):
            start = max(starts, key=lambda start: min(token - start, min(start + room, len(ids)) - 1 - token))
            window = [words.cls_token_id, *ids[start : start + room], words.eos_token_id]
            rows.append(network(torch.tensor([window])).logits[0, 1 + token - start].tolist())
        return np.array(rows).reshape(-1, len(CLASSES))

    return logits


def test_every_token_is_scored_once_in_the_window_where_it_has_most_context(engine, classifier, plain):
    scored = engine.token_scores(classifier, TEXTS)
    assert [len(scores.logits) for scores in scored[1:]] == list(range(2 * CONTEXT + 2))
    assert len(scored[0].logits) > 3 * CONTEXT
    for text, scores in zip(TEXTS, scored, strict=True):
        assert (scores.classes, len(scores.offsets)) == (CLASSES, len(scores.logits))
        np.testing.assert_allclose(scores.logits, plain(text), atol=1e-4)


def test_offsets_count_characters_and_cover_all_but_the_spaces_in_order(engine, classifier):
    [scores] = engine.token_scores(classifier, [LONG])
    covered = {place for start, end in scores.offsets for place in range(start, end)}
    assert covered == {place for place, character in enumerate(LONG) if not character.isspace()}
    assert [end for _, end in scores.offsets] == sorted(end for _, end in scores.offsets)
    assert [LONG[start:end] for start, end in scores.offsets].count("🙂") == len("🙂".encode())


@pytest.mark.parametrize("batch_size", [1, 3, 500])
def test_batching_changes_no_score(monitor, engine, classifier, batch_size, request):
    alone = [engine.token_scores(classifier, [text])[0] for text in TEXTS[::7]]
    request.getfixturevalue("mixed")
    batched = LocalEngine(monitor, device="cpu", cache=False, batch_size=batch_size)
    for together, expected in zip(batched.token_scores(classifier, TEXTS[::7]), alone, strict=True):
        assert together.offsets == expected.offsets
        np.testing.assert_allclose(together.logits, expected.logits, atol=1e-4)


def test_a_text_without_tokens_has_no_rows_even_if_the_model_has_no_special_tokens(engine, tiny, tmp_path):
    bare = tiny.untrained(tmp_path / "bare", transformers.BertConfig, transformers.AutoModelForTokenClassification)
    assert [scores.logits.shape for scores in engine.token_scores(bare, ["", "é"])] == [(0, 2), (2, 2)]


def test_scores_come_from_the_cache_and_carry_what_they_first_cost(monitor, classifier, no_models):
    first, again = (LocalEngine(monitor, device="cpu") for _ in range(2))
    [fresh] = first.token_scores(classifier, [LONG])
    no_models()
    [cached] = again.token_scores(classifier, [LONG])
    assert (cached.offsets, cached.logits.tolist()) == (fresh.offsets, fresh.logits.tolist())
    assert again.meter._seconds[LONG] == first.meter._seconds[LONG] > 0
    assert again.meter.usages([LONG], 1)[0].peak_bytes > 0


def test_output_that_is_not_finite_is_refused(engine, tiny, classifier, tmp_path):
    broken = transformers.AutoModelForTokenClassification.from_pretrained(classifier)
    broken.classifier.bias.data[1] = torch.inf
    folder = tiny.save(tmp_path / "broken", broken, transformers.AutoTokenizer.from_pretrained(classifier))
    [refusal] = engine.token_scores(folder, [LONG])
    assert (type(refusal), str(refusal)) == (Refusal, NOT_FINITE)
    with pytest.raises(InputError, match="not a finite number"):
        engine.entities(folder, [LONG])


def test_entities_come_from_windows_that_do_not_overlap_as_trained_detectors_learnt_them(engine, classifier, plain):
    from mgt_core.engine.encoders import join_entities

    [scores] = engine.token_scores(classifier, [LONG])
    apart, overlapping = (
        join_entities(LONG, scores.offsets, [CLASSES[n] for n in logits.argmax(1)])
        for logits in (plain(LONG, step=CONTEXT - 2), scores.logits)
    )
    assert engine.entities(classifier, [LONG]) == [apart] != [overlapping]
