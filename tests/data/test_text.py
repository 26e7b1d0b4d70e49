import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.data.text import count_words, sentence_ends, word_spans


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't stop — it's 3.14!", 4),
        ("один два три", 3),
        ("字" * 800, 400),
        ("あア" * 5, 5),
        ("ก" * 50, 10),
        ("用 Python 写", 2),
        ("🙂 " * 100 + "... --- !!!", 0),
        ("a\u200bb\u200bc", 1),
        ("", 0),
    ],
)
def test_words_are_counted_in_any_script(text, words):
    assert count_words(text) == words


def test_sentences_end_at_their_punctuation_but_not_at_abbreviations_or_a_cut():
    text = 'Dr. Smith paid 3.50 dollars. "Was it enough?" It was not quite'
    assert [text[:end].split()[-1] for end in sentence_ends(text)] == ["dollars.", 'enough?"']


@given(st.text() | st.text('aB .?!"\n。字'))
def test_offsets_rise_and_stay_inside_any_text(text):
    for offsets in (sentence_ends(text), [offset for span in word_spans(text) for offset in span]):
        assert offsets == sorted(offsets)
        assert all(0 <= offset <= len(text) for offset in offsets)
