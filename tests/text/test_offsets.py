"""The samples here are synthetic."""

from itertools import pairwise

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mgt_core.contracts import Span
from mgt_core.text.defence import Defence
from mgt_core.text.normalise import plain_prose
from mgt_core.text.offsets import OffsetMap, align, with_offsets
from mgt_core.text.segment import collapse_whitespace
from tests.text.test_defence import TRICKY

STRICT = Defence(("accents", "whitespace"))
NORMALISERS = {
    "whitespace": collapse_whitespace,
    "defence": Defence().apply,
    "strict defence": STRICT.apply,
    "plain prose": plain_prose,
}
# No rule changes or makes these letters.
STABLE = "甲乙"
PIECES = [*TRICKY, *STABLE * 6, *"  \t\x1c\u00a0*_`#-—–…½“•,(´\u3131\u314f\uff76\uff9e", "**", "[", "](u)", "\n> "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text()
SHORT = st.text("abc ", max_size=12)


def characters(text):
    return [Span(at, at + 1, str(at)) for at in range(len(text))]


def check(before, after, offsets):
    """In both directions, spans keep their order, never overlap, and lie in the text."""
    for moved, text in (
        (offsets.to_changed(characters(before)), after),
        (offsets.to_original(characters(after)), before),
    ):
        assert all(one.end <= other.start for one, other in pairwise(moved))
        assert all(span.end <= len(text) for span in moved)


@pytest.mark.parametrize("name", NORMALISERS)
@settings(max_examples=400)
@given(TEXTS)
def test_a_normaliser_maps_each_untouched_character_to_itself_and_back(name, text):
    plain = NORMALISERS[name]
    text += "。甲"
    assume("```" not in plain(text.replace("`", "§")).replace("§", "`"))  # a code fence takes its line with it
    changed, offsets = with_offsets(plain, text)
    assert changed == plain(text)
    check(text, changed, offsets)
    untouched = tuple(span for span in characters(text) if text[span.start] in STABLE)
    moved = offsets.to_changed(untouched)
    assert [changed[span.start : span.end] for span in moved] == [text[span.start] for span in untouched]
    assert moved[-1].end == len(changed)
    assert offsets.to_original(moved) == untouched


@pytest.mark.parametrize(
    ("text", "part", "expected"),
    [
        ("see [a](a) a", (5, 6), (4, 5)),
        ("see [a](a) a", (8, 9), None),
        ("# **\ufb01ne**\u200b  da\u0301y…", (4, 7), (0, 4)),
        ("# **\ufb01ne**\u200b  da\u0301y…", (12, 17), (5, 11)),
        ("one—two", (3, 4), (3, 6)),
    ],
)
def test_plain_prose_tells_equal_characters_apart_and_keeps_what_one_becomes(text, part, expected):
    moved = with_offsets(plain_prose, text)[1].to_changed([Span(*part, "machine", 0.5)])
    assert moved == ((Span(*expected, "machine", 0.5),) if expected else ())


@given(SHORT, SHORT, SHORT)
def test_alignments_are_in_order_and_compose(first, second, third):
    one, other = align(first, second), align(second, third)
    both = OffsetMap(one.steps + other.steps)
    check(first, second, one)
    check(first, third, both)
    assert both.to_changed(characters(first)) == other.to_changed(one.to_changed(characters(first)))
    assert both.to_original(characters(third)) == one.to_original(other.to_original(characters(third)))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.text("xy", max_size=2)), max_size=200))
def test_insertions_move_characters_and_stay_outside_their_spans(pairs):
    before, after = "".join(letter for letter, _ in pairs), "".join(map("".join, pairs))
    offsets = align(before, after)
    moved = offsets.to_changed(characters(before))
    assert [after[span.start : span.end] for span in moved] == list(before)
    assert list(offsets.to_original(moved)) == characters(before)


def test_a_span_holds_what_was_put_inside_it_and_is_dropped_with_its_characters():
    spans = [Span(0, 7, "human"), Span(8, 11, "edited"), Span(12, 17, "machine")]
    moved = align("one two XYZ three", "one, two  thrée").to_changed(spans)
    assert moved == (Span(0, 8, "human"), Span(10, 15, "machine"))
