"""Data that is too large to hold gives the results of data in memory."""

import copy
from dataclasses import asdict, replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import Record
from mgt_core.data import spilling
from mgt_core.evaluation import attacks
from tests import synthetic

TEXTS = st.text(st.characters(exclude_categories=()), min_size=1).filter(str.strip)


@pytest.fixture
def spill(monkeypatch):
    def start():
        monkeypatch.setattr(spilling, "HELD_CHARACTERS", 500)
        monkeypatch.setattr(attacks, "_HELD", 7)

    return start


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TEXTS, min_size=1, max_size=5), TEXTS | st.just(""))
def test_a_record_on_disk_and_its_copies_behave_like_any_other(spill, texts, other):
    spill()
    held = mgt_core.load_data(synthetic.pairs(2)).records
    assert type(held[0]) is not Record
    changed = [replace(held[0], text=text) for text in texts]
    assert [replace(record, split="test").text for record in reversed(changed)] == texts[::-1]
    assert replace(changed[0], text=other).text == other
    assert held[0] == Record(**asdict(held[0])) == copy.deepcopy(held[0]) != held[1]
    assert held[0].text == synthetic.text(0, 0)


def test_every_verb_gives_the_same_from_disk(spill, model, data, tmp_path):
    def results(name):
        specs, shared = ["stylometric", f"log-rank:model={model}"], {"limit": 70, "no_cache": True}
        run = mgt_core.evaluate(data, detectors=specs, attacks="typo", variants=2, defend=True, **shared)
        attacked = mgt_core.attack(data, attacks="homoglyph", out=tmp_path / f"{name}.jsonl", **shared)
        cleaned = mgt_core.load_data(data, match_lengths=True, drop_duplicates=True, normalise_whitespace=True)
        return (
            (run.path / "predictions.csv").read_bytes(),
            run.summary.model_dump(include={"audits", "attacks", "mistakes", "data"}),
            mgt_core.score(data, detectors=specs, **shared),
            attacked.path.read_bytes(),
            cleaned.records,
        )

    expected = results("held")
    spill()
    assert results("spilled") == expected
