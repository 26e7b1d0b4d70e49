import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.contracts import Refusal
from mgt_core.data import pairing
from mgt_core.data.text import count_words
from tests import synthetic

HUMAN = synthetic.text(0, label=0, sentences=20)
PASSAGE = pairing.split_opening(HUMAN, 50, 300)


@given(st.integers(9, 40), st.sampled_from([" ", "\n\n", "  \t"]))
def test_a_pair_shares_its_length_and_layout_and_lacks_the_opening(sentences, gap):
    generated = f"{gap}{synthetic.text(1, sentences=sentences).replace('. ', f'.{gap}')} And then a cut"
    human, machine = pairing.match(PASSAGE, generated, 50)
    assert HUMAN[PASSAGE.offset :].startswith(human)
    assert abs(count_words(machine) - count_words(human)) <= 0.1 * count_words(human)
    for text in (human, machine):
        assert text == " ".join(text.split())
        assert text.endswith(".")
        assert PASSAGE.opening not in text


@pytest.mark.parametrize(
    ("generated", "reason"),
    [
        ("", "too short"),
        (PASSAGE.rest, "copies"),
        (f"{PASSAGE.opening} {synthetic.text(1, sentences=20)}", "copies"),
        ("The same six words come again. " * 20, "repeats"),
        ("Word " * 300 + "end.", "common length"),
    ],
)
def test_an_unfit_generation_is_refused(generated, reason):
    with pytest.raises(Refusal, match=reason):
        pairing.match(PASSAGE, generated, 50)


def test_a_human_text_is_cut_at_a_sentence_end_or_refused():
    assert count_words(pairing.split_opening(HUMAN, 10, 32).rest) == 30
    with pytest.raises(Refusal, match="under 200 words"):
        pairing.split_opening(HUMAN, 200, 300)
