import re

import pytest

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.workflows.attack import open_attacked
from tests import synthetic


def test_only_machine_texts_are_attacked_and_each_copy_names_its_origin(data):
    originals = {record.id: record for record in mgt_core.load_data(data)}
    result = mgt_core.attack(data, attacks=["homoglyph", "typo+zero-width"])
    assert mgt_core.load_data(result.path).records == [*originals.values(), *result.attacked]
    assert len(result.attacked) == 2 * 20
    for copy in result.attacked:
        base = originals[copy.base_id]
        assert (base.label, base.split) == (copy.label, copy.split) == (1, "test")
        assert copy.group == base.group
        assert copy.text != base.text
        assert "+".join(step["name"] for step in copy.meta["attack"]["steps"]) == copy.attack


def test_an_attacked_text_does_not_depend_on_its_neighbours():
    rows = synthetic.pairs(6)
    whole, part = (mgt_core.attack(each, attacks="typo").attacked for each in (rows, rows[:-3:-1]))
    assert part == whole[-1:]


def test_a_text_that_an_attack_cannot_change_is_reported(monitor):
    [copy] = mgt_core.attack([{"text": "12 34 56", "label": 1}], attacks="typo", monitor=monitor).attacked
    assert copy.meta["attack"]["status"] == "unchanged"
    assert "left 1 of 1 texts unchanged" in monitor.warnings[0]


def test_the_input_is_never_overwritten(data):
    before = data.read_bytes()
    with pytest.raises(InputError, match="would be overwritten"):
        mgt_core.attack(data, attacks="typo", out=data)
    assert data.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"limit": 3}, "Saved 3 attacked texts and all 90 originals .* 3 of the 45 machine texts. Only the test"),
        ({}, "20 of the 45 machine texts. Only the test split was attacked"),
        ({"all_splits": True, "attack_humans": True}, r"were run on all the texts\.$"),
    ],
)
def test_every_original_is_kept_and_the_result_says_which_were_attacked(data, options, words):
    result = mgt_core.attack(data, attacks="typo", **options)
    assert mgt_core.load_data(result.path).records[:90] == mgt_core.load_data(data).records
    assert re.search(words, result.describe())
    assert result.describe() in result._repr_html_()
    assert open_attacked(result.path, ["typo"]).describe() == result.describe()
