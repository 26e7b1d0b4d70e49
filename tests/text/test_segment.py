import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mgt_core.text.segment import count_words, sentence_cuts, sentences, word_spans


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
    assert [text[:end].split()[-1] for _, end in sentence_cuts(text)] == ["dollars.", 'enough?"']


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_is_counted_like_any_other_text(text):
    assert count_words(text) == count_words(f"{text} 🙂")


@example("We chose plan B\xa0. Then we left.")
@settings(max_examples=1000)
@given(st.text() | st.text('aBÉ .?!"\n。字\xa0\u2009\u3000\u200b\x85'))
def test_offsets_rise_and_stay_inside_any_text(text):
    for offsets in ([end for _, end in sentence_cuts(text)], [offset for span in word_spans(text) for offset in span]):
        assert offsets == sorted(offsets)
        assert all(0 <= offset <= len(text) for offset in offsets)


def test_a_long_text_has_the_sentences_of_its_parts():
    parts = [f"Sentence {n} ends here." for n in range(2000)] + ["And it goes on " * 1000 + "to its end.", "Last."]
    assert sentences(" ".join(parts)) == parts
