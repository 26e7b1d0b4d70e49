import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.evaluation.attacks import damage, reading_ease
from mgt_core.text import normalise
from mgt_core.text.segment import word_spans
from tests import synthetic
from tests.stand_in import attacked


def test_one_deleted_word_is_one_edit_and_shifts_nothing():
    found = damage("The cat sat on the mat.", "The cat on the mat.")
    assert found == pytest.approx(
        {"edit_rate": 4 / 23, "word_edit_rate": 1 / 6, "length_ratio": 19 / 23, "reading_ease_change": 1.015}
        | {"visible_edit_rate": 4 / 23, "numbers_kept": 1, "names_kept": 1}
    )


def test_reading_ease_is_flesch_s_and_is_blind_to_what_a_reader_cannot_see():
    # 7 words in 2 sentences. The syllables are 1, 3, 1, 1, 2, 1 and 1.
    text = "The beautiful lake shines. Rivers don't stop"
    assert reading_ease(text.replace("shines", "glows")) == pytest.approx(206.835 - 1.015 * 3.5 - 84.6 * 10 / 7)
    assert damage(text, attacked("diacritic:rate=1+homoglyph+zero-width", text))["reading_ease_change"] == 0
    assert "reading_ease_change" not in damage("Это русский текст, and so on.", "Это текст, and so on.")


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_words_are_found_as_any_others_are(text):
    assert word_spans(text) == word_spans(f"{text} é")[:-1]


def test_markdown_loses_its_marks_and_code_goes_whole():
    page = "# Title\n\n- a **bold** and _slanted_ [link](http://x.y)\n"
    page += "1. run `ls -l`\n---\n```py\nx = 2 * 3 * 4\n```\nmy_own_name"
    assert normalise.strip_markdown(page) == "Title\n\na bold and slanted link\nrun ls -l\nx = 2 * 3 * 4\nmy_own_name"
    assert normalise.strip_code(page).endswith("1. run \n---\nmy_own_name")
    assert normalise.strip_code("Run\n```ls```\nand go on") == "Run\n\nand go on"
    assert normalise.strip_markdown("Run\n```ls```\nand go on") == "Run\nls\nand go on"
    assert normalise.strip_markdown(plain := synthetic.text(0)) == normalise.strip_code(plain) == plain
