import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.contracts import InputError, specs


def test_a_spec_sets_typed_parameters_and_is_its_own_label():
    [(label, plugin)] = specs.parse("detectors", "finetuned:epochs=2, learning-rate=1e-3")
    assert (label, plugin.epochs, plugin.learning_rate) == ("finetuned:epochs=2, learning-rate=1e-3", 2, 0.001)


def test_lists_sweep_and_plus_chains():
    chains = specs.parse_attacks(["typo:rate=[0.1,0.5]+homoglyph", "typo:rate=1e+0", "typo:rate=1e+0"])
    assert [c.label for c in chains] == ["typo:rate=0.1+homoglyph", "typo:rate=0.5+homoglyph", "typo:rate=1e+0"]
    assert [[step.rate for step in c.steps] for c in chains] == [[0.1, 0.05], [0.5, 0.05], [1.0]]


def test_a_group_passes_its_parameters_to_the_members_that_have_them():
    assert {"log-rank:model=x", "stylometric"} <= dict(specs.parse("detectors", "@fast:model=x")).keys()
    with pytest.raises(InputError, match="No member of @fast has a parameter 'observer'"):
        specs.parse("detectors", "@fast:observer=x")


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_any_model_name_survives_being_written_into_a_spec(name):
    [(_, plugin)] = specs.parse("detectors", specs.format_spec("binoculars", {"observer": name, "performer": "007"}))
    assert (plugin.observer, plugin.performer) == (name, "007")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tpyo", "Did you mean 'typo'"),
        ("typo:rat=1", "no parameter 'rat'. Did you mean 'rate'"),
        ("typo:colour=1", "no parameter 'colour'. It takes: rate"),
        ("typo:rate=2", "rate='2' is not valid"),
        ("typo:rate=nan", "not valid"),
        ("typo:rate", "key=value"),
        ("typo:rate=1,rate=0", "each parameter once"),
        ("typo:rate=[0.1", "Close its brackets"),
        ("typo:rate=[]", "sweep needs"),
        ("zero-width:place=nowhere", "after-word"),
        ("@nothing", "no group"),
        ("typo+", "no attack ''"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, message):
    with pytest.raises(InputError, match=message):
        specs.parse_attacks([spec])
