"""One suite that holds every registered attack to the same invariants. Models are stood in for."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgt_core.contracts import Refusal, TextAttack, registry, specs
from mgt_core.evaluation.attacks import attack_texts, edit_distance
from mgt_core.text.defence import Defence
from mgt_core.workflows.attack import SAMPLE_TEXT, example_of
from tests.stand_in import StandIn, attacked

ATTACKS = registry.available("attacks")
# They choose by a model's numbers, and draw little or nothing.
CHOOSERS = {"synonym-contextual"}
LAYOUT = {"insert-paragraphs", "vertical-tab"}
TEXT = "\n\n".join(f"In {year} the work began. {SAMPLE_TEXT}" for year in range(1990, 1994))
ODD = [
    "word",
    "Café",
    "don't",
    "3.14",
    "👨‍👩‍👧",
    "文字。",
    "Привет",
    "ß",
    "e\u0301",
    "{0} {x}",
    "<extra_id_0>",
    "```",
    "- ",
]
gaps = st.sampled_from([" ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", " \n \n", "\u00a0", ""])
parts = st.text(max_size=8) | st.sampled_from(ODD) | st.sampled_from(SAMPLE_TEXT.split(". "))
texts = st.lists(st.tuples(parts, gaps).map("".join), max_size=12).map("".join)

each_attack = pytest.mark.parametrize("name", ATTACKS)


def test_there_are_26_and_the_three_published_sets():
    sizes = [len(specs.parse("attacks", f"@{name}")) for name in ("mgteval", "raid", "ai-detector-bench")]
    assert (len(ATTACKS), *sizes) == (26, 12, 11, 3)


@each_attack
def test_it_has_a_strength_a_description_and_help_for_each_parameter(name):
    plugin = ATTACKS[name]
    assert plugin.model_fields["rate"].default != 0
    assert all([plugin.paper, plugin.cost, 0 < len(plugin.description()) < 120, *(p.help for p in plugin.parameters())])
    if issubclass(plugin, TextAttack):
        assert example_of(plugin, {})["after"] != SAMPLE_TEXT


@each_attack
def test_the_text_the_parameters_and_the_seed_decide_the_result(name):
    state, [chain] = random.getstate(), specs.parse_attacks([f"{name}:rate=0.4"])
    alone = attacked(chain.label, TEXT)
    assert isinstance(alone, str)
    assert alone != TEXT
    for engine in (StandIn(), StandIn(batch_size=8)):
        assert attack_texts([SAMPLE_TEXT, "", TEXT, TEXT[50:], TEXT], chain, engine)[2::2] == [alone, alone]
    assert random.getstate() == state
    for other in ({"seed": 1}, {"variant": 2}):
        assert (attacked(chain.label, TEXT, **other) == alone) == (name in CHOOSERS)


def test_python_s_hash_seed_changes_nothing():
    script = (
        "from tests.attacks.test_every_attack import *\n"
        "print(ascii([attacked(name + ':rate=0.4', TEXT) for name in ATTACKS]))"
    )
    options = {"cwd": Path(__file__).parents[2], "text": True}
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, **options)
        for seed in "12"
    }
    assert len(printed) == 1


@each_attack
def test_a_rate_of_zero_changes_nothing_and_a_higher_rate_changes_more(name):
    engine = StandIn()
    assert (attacked(f"{name}:rate=0", TEXT, engine), engine.calls) == (TEXT, [])
    weak, strong = (edit_distance(TEXT, attacked(f"{name}:rate={rate}", TEXT)) for rate in (0.05, 1))
    assert weak < strong


@each_attack
@settings(max_examples=40)
@given(text=texts, rate=st.sampled_from([0.3, 1]))
def test_any_text_gets_a_result_or_a_reason_and_keeps_its_paragraphs_and_ends(name, text, rate):
    result = attacked(f"{name}:rate={rate}", text)
    if isinstance(result, Refusal):
        assert re.search("empty|English|language|Unicode|came back|cannot translate", str(result))
    elif name in LAYOUT:
        assert "".join(result.split()) == "".join(text.split())
        assert result.count("\n\n") >= text.count("\n\n")
    else:
        # A rewritten passage loses the line breaks that wrapped it.
        kept = r"^\s+|\s+$|\s*\n\s*\n\s*" if ATTACKS[name].writes and name != "span" else r"^\s+|\s+$|\s*\n\s*"
        clean = Defence().apply if name == "zero-width" else str
        assert re.findall(kept, clean(result)) == re.findall(kept, clean(text))


@each_attack
def test_it_declares_that_it_writes_if_a_model_gives_it_words(name, monkeypatch):
    engine, gave_words = StandIn(), []
    for method in ("write", "fill", "unmask"):
        real = getattr(engine, method)
        monkeypatch.setattr(engine, method, lambda *given, real=real: gave_words.append(1) or real(*given))
    attacked(f"{name}:rate=0.4", TEXT, engine)
    assert ATTACKS[name].writes == bool(gave_words)


@each_attack
def test_a_long_text_is_attacked_to_its_end_and_nothing_is_lost(name):
    marks = [f"M{'qQ'[n % 2] * 3}" for n in range(2)]
    text = f"{marks[0]}\n\n" + " ".join([TEXT.replace("\n\n", " ")] * 12) + f"\n\n{marks[1]}"
    result = attacked(f"{name}:rate=1", text)
    assert 0.7 < len(result.split()) / len(text.split()) < 1.3
    assert result[-1500:] != text[-1500:]


@pytest.mark.parametrize("name", [name for name, plugin in ATTACKS.items() if "English only" in plugin.description()])
@pytest.mark.parametrize("text", ["Il a dit que la ville a une important color et a 3 grands problèmes.", "Это текст."])
def test_an_english_attack_says_that_it_does_not_apply(name, text):
    assert str(attacked(name, text)) == "the text is not in English"
    assert attacked(f"{name}:rate=0", text) == text
    assert isinstance(attacked(f"diacritic:rate=1+homoglyph:rate=1+{name}", SAMPLE_TEXT), str)
