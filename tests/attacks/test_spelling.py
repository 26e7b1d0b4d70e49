"""The promises of the attacks on spelling."""

import re
from collections import Counter

import pytest
from rapidfuzz.distance import OSA, Indel

from tests.stand_in import StandIn, attacked

WORDS = "Letter window, apples bridge. " * 50


def changes(before, after):
    return [(old, new) for old, new in zip(before.split(), after.split(), strict=True) if old != new]


@pytest.mark.parametrize("name", ["typo", "typo-insert", "typo-delete", "typo-substitute", "typo-transpose"])
@pytest.mark.parametrize("rate", [0.001, 0.6, 1])
def test_a_typo_is_one_mistake_in_its_share_of_words(name, rate):
    found = changes(WORDS, attacked(f"{name}:rate={rate}", WORDS))
    assert [OSA.distance(*pair) for pair in found] == [1] * max(1, round(200 * rate))
    promise = {
        "typo": lambda old, new: re.sub(r"\w", "", old) == re.sub(r"\w", "", new),
        "typo-insert": lambda old, new: len(new) == len(old) + 1,
        "typo-delete": lambda old, new: Indel.distance(old, new) == len(old) - len(new),
        "typo-substitute": lambda old, new: list(map(str.isupper, old)) == list(map(str.isupper, new)),
        "typo-transpose": lambda old, new: sorted(old) == sorted(new),
    }[name]
    assert all(promise(*pair) for pair in found)


def test_the_kinds_of_typo_come_as_often_as_published():
    text = "abcdefg " * 20_000
    kinds = Counter((len(new), sorted(new) == sorted(old)) for old, new in changes(text, attacked("typo:rate=1", text)))
    shares = [kinds[kind] / 20_000 for kind in ((7, False), (6, False), (8, False), (7, True))]
    assert shares == pytest.approx([0.556, 0.230, 0.203, 0.011], rel=0.02, abs=0.004)


def test_british_spelling_is_for_whole_words_keeps_case_and_is_done_in_one_pass():
    text = "The Color of the CENTER, neighbors' well-organized humorous laboratory: prize, tire, color.com"
    british = "The Colour of the CENTRE, neighbours' well-organised humorous laboratory: prize, tire, color.com"
    assert attacked("alternative-spelling", text) == attacked("alternative-spelling", british) == british


def test_the_model_chooses_the_words_to_misspell_and_is_spared_if_all_fit():
    text, engine = "Their government would be beautiful, and the environment too, until it is not.", StandIn()
    assert [old for old, _ in changes(text, attacked("misspelling:rate=0.16", text, engine))] == ["would", "until"]
    assert len(changes(text, attacked("misspelling:rate=1", text, engine))) == 6
    assert len(changes(text, attacked("misspelling:rate=0.16,model=null", text, engine))) == 2
    assert len(engine.calls) == 1
