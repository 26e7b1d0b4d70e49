"""The promises of each attack that edits characters, layout, articles or numbers."""

import re
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.contracts import specs
from tests import synthetic
from tests.stand_in import attacked

TEXT = synthetic.text(0, sentences=50)
samples = st.text() | st.sampled_from(["word", "Café", "don't", "3.14", "👨‍👩‍👧", "文字", "\n\n", "ßa", "ǰa", "İs"])
texts = st.lists(samples).map(lambda parts: " ".join(["Start", *parts]))
rates = st.floats(0, 1)


def changes(before, after):
    return [(old, new) for old, new in zip(before.split(), after.split(), strict=True) if old != new]


@given(texts, rates, st.sampled_from(["after-word", "in-word", "after-character"]))
def test_zero_width_only_inserts_invisible_characters(text, rate, place):
    result = attacked(f"zero-width:rate={rate},place={place}", text)
    assert regex.sub(r"\p{Cf}", "", result) == regex.sub(r"\p{Cf}", "", text)


@pytest.mark.parametrize(("place", "count"), [("after-word", 150), ("in-word", 150), ("after-character", None)])
def test_zero_width_meets_its_rate(place, count):
    assert len(attacked(f"zero-width:rate=0.5,place={place}", TEXT)) - len(TEXT) == (count or round(len(TEXT) / 2))


def test_zero_width_never_splits_an_emoji_or_an_accent():
    assert attacked("zero-width:rate=1,place=after-character", "👨‍👩‍👧e\u0301") == "👨‍👩‍👧\u200be\u0301\u200b"


@given(texts, rates)
def test_homoglyph_swaps_latin_letters_one_for_one_and_keeps_case(text, rate):
    for old, new in zip(text, attacked(f"homoglyph:rate={rate}", text), strict=True):
        if old != new:
            assert old.isascii()
            assert unicodedata.name(new).startswith(("CYRILLIC", "GREEK"))
            assert old.isupper() == new.isupper()


def test_homoglyph_has_both_published_tables():
    letters = "".join(map(chr, range(65, 123))) * 30
    full, small = ({c for c in attacked(f"homoglyph:rate=1,table={t}", letters) if c > "z"} for t in ("full", "small"))
    assert len(full) == 33
    assert small == set("\u0430\u0441\u0435\u043e\u0440\u0445\u0443\u0391\u0392\u0395\u0397\u039f")
    assert attacked("homoglyph:rate=1", "copy, it") == "\u0441\u043e\u0440\u0443, \u0456t"


@given(st.text(st.characters(max_codepoint=127)).map("Year 1990 ".__add__), rates)
def test_diacritics_keep_the_length_and_decompose_to_the_text(text, rate):
    result = attacked(f"diacritic:rate={rate}", text)
    assert len(result) == len(text)
    assert regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", result)) == text


def test_the_layout_attacks_meet_their_rates():
    assert attacked("vertical-tab", TEXT).count(". \v\v ") == 30
    assert attacked("vertical-tab", TEXT).replace(" \v\v ", "") == TEXT
    assert len(spaced := attacked("whitespace", TEXT)) == len(TEXT) + 60
    assert spaced.split() == TEXT.split()
    assert (broken := attacked("insert-paragraphs", TEXT)).count(".\n\n") == 24
    assert broken.replace("\n\n", " ") == TEXT
    assert attacked("insert-paragraphs:rate=1", "One sentence is left alone.") == "One sentence is left alone."


@given(texts, rates)
def test_case_flips_keep_the_length_and_the_folded_text(text, rate):
    result = attacked(f"case-flip:rate={rate}", text)
    assert (len(result), result.casefold()) == (len(text), text.casefold())


def test_case_flips_are_rounded_down_and_touch_first_letters():
    found = changes(TEXT, attacked("case-flip:rate=0.29", TEXT))
    assert [new[0].swapcase() + new[1:] == old for old, new in found] == [True] * 87


def test_only_articles_between_spaces_vanish():
    text = "The cat and the dog saw a bird, an owl\nthe rest of the other and another, the\nend"
    assert attacked("article-deletion:rate=1", text) == text.replace(" the ", " ").replace(" a ", " ").replace(
        " an ", " "
    )
    assert len(attacked("article-deletion:rate=0.5", text).split()) == len(text.split()) - 2


@given(st.lists(st.sampled_from(["7", "3.14", "1,000", "0.5", "x"]), min_size=1).map(" and ".join))
def test_numbers_change_and_keep_their_shape(text):
    result = attacked("number:rate=1", text)
    assert re.sub(r"\d", "0", result) == re.sub(r"\d", "0", text)
    assert len(changes(text, result)) == sum(word[0].isdigit() for word in text.split())
    assert all(new[0] != "0" or old[0] == "0" for old, new in changes(text, result))


def test_a_set_has_its_published_settings_which_a_given_parameter_replaces():
    raid, weaker = (
        {p.name: p for _, p in specs.parse("attacks", spec)} for spec in ("@raid", "@raid:rate=0.1,preset=paper")
    )
    assert (raid["homoglyph"].rate, raid["zero-width"].place, raid["paraphrase-dipper"].order) == (
        1,
        "after-character",
        0,
    )
    assert {plugin.rate for plugin in weaker.values()} == {0.1}
    assert (weaker["paraphrase-dipper"].top_p, "dipper" in weaker["paraphrase-dipper"].model) == (0.75, True)
