"""The samples here are synthetic."""

from hypothesis import given
from hypothesis import strategies as st

from mgt_core.text.normalise import passages, plain_prose
from mgt_core.text.segment import count_words
from tests import synthetic

PARAGRAPHS = [synthetic.text(n, sentences=5 + n) for n in range(6)]


def test_an_editor_s_typography_and_a_disguise_leave_plain_prose_the_same():
    typed = 'It\'s a "fine" cafe -- or so... I hear, (really).'
    assert plain_prose("# It’s a **“ﬁne”**\r\n\r\n  caf\u200bé—оr so… I\u00a0hear , ( really).") == plain_prose(typed)


@given(st.text() | st.text("a *_#-—–.,()1\n\u200b´`"))
def test_plain_prose_is_one_line_that_a_second_pass_leaves_alone(text):
    assert plain_prose(plain := plain_prose(text)) == plain == " ".join(plain.split())


@given(st.integers(1, 1500), st.integers(1, 400), st.sampled_from(["word ", "字文"]))
def test_passages_hold_every_word_in_even_parts(words, sentence, word):
    text = "".join(word + ". " * (n % sentence == 0) for n in range(1, words + 1))
    parts = passages(text)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(min(words, 75) <= count_words(part) <= 252 for part in parts)
