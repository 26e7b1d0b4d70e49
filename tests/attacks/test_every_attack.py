"""One suite for every registered attack, and the promises of each."""

import random
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from mgt_core.contracts import registry
from mgt_core.contracts.specs import parse_attacks
from mgt_core.workflows.attack import apply_chain
from tests import synthetic

ATTACKS = list(registry.available("attacks"))
TEXT = synthetic.text(0, sentences=50)
texts = st.lists(st.text() | st.sampled_from(["word", "Café", "don't", "3.14", "👨‍👩‍👧", "文字", "\n\n"])).map(" ".join)
rates = st.floats(0, 1)


def attacked(spec, text, seed=0):
    return apply_chain(text, parse_attacks([spec])[0], seed)


@pytest.mark.parametrize("name", ATTACKS)
def test_the_seed_alone_decides_the_result(name):
    state = random.getstate()
    assert TEXT != attacked(name, TEXT) == attacked(name, TEXT) != attacked(name, TEXT, seed=1)
    assert random.getstate() == state


@pytest.mark.parametrize("name", ATTACKS)
@given(text=texts)
def test_any_text_keeps_its_whitespace_and_digits(name, text):
    assert regex.findall(r"[\s\d]", attacked(name, text)) == regex.findall(r"[\s\d]", text)


@pytest.mark.parametrize("name", ATTACKS)
def test_a_rate_of_zero_changes_nothing(name):
    assert attacked(f"{name}:rate=0", TEXT) == TEXT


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


def test_homoglyph_uses_the_letters_that_look_alike():
    assert (
        attacked("homoglyph:rate=1", "copy, expiate")
        == "\u0441\u043e\u0440\u0443, \u0435\u0445\u0440\u0456\u0430t\u0435"
    )


@pytest.mark.parametrize("rate", [0.1, 0.6, 1])
def test_typo_makes_one_mistake_in_its_share_of_words(rate):
    text = "Letter window, apples bridge. " * 50
    distances = list(map(OSA.distance, text.split(), attacked(f"typo:rate={rate}", text).split()))
    assert (max(distances), sum(distances)) == (1, 200 * rate)
