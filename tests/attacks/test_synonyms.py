"""The promises of the attacks that swap words from a list."""

import pytest
from mgt_core.attacks._edits import bundled

from mgt_core.contracts import InputError
from mgt_core.workflows.attack import SAMPLE_TEXT
from tests.stand_in import attacked


def changes(before, after):
    return [(old, new) for old, new in zip(before.split(), after.split(), strict=True) if old != new]


@pytest.mark.parametrize(("name", "words"), [("synonym", "synonyms"), ("misspelling", "misspellings")])
def test_every_replacement_is_listed_and_keeps_its_capital(name, words):
    text = f"Important work remains, because of the Important Act. {SAMPLE_TEXT}"
    found = [(old.strip(",."), new.strip(",.")) for old, new in changes(text, attacked(f"{name}:rate=1", text))]
    assert found[0][1].istitle()
    assert all(new.lower() in bundled(words)[old.lower()] and new != old for old, new in found)
    assert len(changes(text, attacked(f"{name}:rate=0.06", text))) == {"synonym": 3, "misspelling": 2}[name]


def test_a_synonym_is_inflected_and_suits_its_article():
    assert bundled("synonyms")["carried"] == ("conveyed", "hauled")
    assert bundled("synonyms")["permitting"] == ("allowing",)
    assert {"guaranteeing", "guaranteing"} & {*bundled("synonyms")["ensuring"]} == {"guaranteeing"}
    assert {attacked("synonym:rate=1", "It is an important one", seed=n) for n in range(9)} == {
        "It is an essential one"
    }


def test_a_thesaurus_may_be_a_file_or_a_wordnet(tmp_path):
    (file := tmp_path / "mine.txt").write_text("# mine\nriver +n: stream\n")
    assert attacked(f"synonym:rate=1,thesaurus={file}", "The rivers and the river") == "The streams and the stream"
    file.write_text("river stream\n")
    with pytest.raises(InputError, match="line 1: write one word"):
        attacked(f"synonym:thesaurus={file}", "The river")
    with pytest.raises(InputError, match="holds no WordNet"):
        attacked(f"synonym:thesaurus={tmp_path}", "The river")
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc"):
            (tmp_path / name).write_text("  1 a notice\n")
    senses = "01 17 n 03 river 0 big_stream 0 waterway 0 000 | synthetic\n02 17 n 02 river 0 flood 0 000 | synthetic\n"
    (tmp_path / "data.noun").write_text(senses)
    (tmp_path / "index.noun").write_text("river n 2 1 @ 2 1 01 02\nrivers n 1 0 1 0 02\n")
    assert attacked(f"synonym:rate=1,thesaurus={tmp_path}", "The rivers and the river") == "The rivers and the waterway"
