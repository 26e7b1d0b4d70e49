"""Sliding windows. Every text is synthetic."""

from hypothesis import given
from hypothesis import strategies as st

from mgt_core.contracts import Score, Windows, count_words


@given(st.lists(st.integers(1, 70), min_size=1, max_size=12), st.sampled_from([("Word ", ". "), ("字文", "。")]))
def test_windows_cover_every_word_and_are_neither_short_nor_endless(lengths, script):
    word, stop = script
    text = "".join((word * length).strip() + stop for length in lengths)
    windows = Windows(text, 12)
    covered = {place for start, end in windows.bounds for place in range(start, end)}
    assert all(place in covered for place, letter in enumerate(text) if letter.isalpha())
    assert all(min(12, sum(lengths)) - 2 <= count_words(window) <= 4 * 12 for window in windows.texts)


def test_a_sentence_gets_the_mean_of_its_windows_and_the_text_its_highest_sentence():
    windows = Windows("Go on. Sit up. Be off. Do so.", 4)
    assert windows.texts == ["Go on. Sit up.", "Sit up. Be off.", "Be off. Do so."]
    score = windows.score([Score(value, value) for value in (-4.0, 1.0, 3.0)])
    assert [(span.label, span.score) for span in score.spans] == [
        ("human", -4),
        ("human", -1.5),
        ("machine", 2),
        ("machine", 3),
    ]
    assert score.value == 3
    partly = windows.score([Score(1.0, 1.0), Score(1.0, 1.0), Score(refused="no")])
    assert (len(partly.spans), partly.share_read) == (3, 2 / 3)
    assert windows.score([Score(refused="no")] * 3).refused == "no"
