"""Success that counts only intact texts, and the worst case."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import InputError, register
from mgt_core.engine.engine import LocalEngine
from mgt_core.store.evaluations import Evaluation
from mgt_core.text.fidelity import keeps_names, keeps_numbers
from tests import synthetic

CLEAN = "In 1994 the firm paid Maria Lopez $1,200, and hired 3 of the 2 million workers in Ohio."


@pytest.mark.parametrize(
    ("old", "new", "numbers", "names"),
    [
        ("In 1994 the firm", "The firm, in 1994,", True, True),
        ("1,200", "1200", True, True),
        ("3 of", "three of", True, True),
        ("Maria Lopez", "maria Lpoez", True, True),
        ("1994", "1949", False, True),
        ("1,200", "1.200", False, True),
        ("3 of", "some of", False, True),
        ("million", "billion", False, True),
        ("workers", "workers, or 40%,", False, True),
        ("Ohio", "Iowa", True, False),
        ("Maria Lopez", "her", True, False),
        ("the firm", "the firm Acme", True, False),
    ],
)
def test_a_number_or_a_name_may_move_or_be_respelt_but_not_change_vanish_or_appear(old, new, numbers, names):
    changed = CLEAN.replace(old, new)
    assert (keeps_numbers(CLEAN, changed), keeps_names(CLEAN, changed)) == (numbers, names)


@given(st.text(), st.text())
def test_a_text_keeps_its_own_facts_and_the_checks_are_symmetric(one, other):
    for keeps in (keeps_numbers, keeps_names):
        assert keeps(one, one)
        assert keeps(one, other) == keeps(other, one)


def stored(copies):
    """Three synthetic pairs, and for each attack the forms of the three machine texts. `marks` counts their signs."""
    register("marks")(lambda texts: [text.count("!") - text.count("?") for text in texts])
    rows = synthetic.pairs(3, sentences=12)
    for row in rows[1::2]:
        row["text"] += " It cost 40 in Ohio!!!"
    for attack, changes in copies.items():
        for base, change in zip(rows[1:6:2], changes, strict=True):
            rows.append(
                base
                | {
                    "id": f"{base['id']} {attack}",
                    "text": change(base["text"]),
                    "attack": attack,
                    "base_id": base["id"],
                }
            )
    return rows


def unmarked(text):
    return text.replace("!!!", ".")


def other_number(text):
    return text.replace("40", "41").replace("!!!", "???")


def other_name(text):
    return unmarked(text).replace("Ohio", "Utah")


def other_meaning(text):
    return "Nothing of what was said is left in these other words. " * 9 + "It cost 40 in Ohio."


def reordered(text):
    return ". ".join(text.replace("!!!", "??").split(". ")[::-1])


def evaluated(rows, **options):
    return mgt_core.evaluate(rows, **{"detectors": "marks", "threshold": 0.5, "split": "none"} | options)


def test_only_an_intact_escape_is_a_success_and_both_counts_are_given():
    run = evaluated(stored({"good": (unmarked, reordered, str), "bad": (other_number, other_name, other_meaning)}))
    found = {
        r.attack: (r.n_caught_clean, r.n_escaped, r.n_escaped_intact, r.metrics["asr_intact"].value)
        for r in run.results[1:]
    }
    assert found == {"good": (3, 2, 2, pytest.approx(2 / 3)), "bad": (3, 3, 0, 0)}
    page = (run.path / "report.html").read_text()
    assert all(part in page for part in ("Under good, 66.7%", "With damaged texts too", "Evasion against damage"))
    assert [each.damage.get("similarity") for each in run.summary.attacks] == [None, None]


def test_a_meaning_that_cannot_be_checked_is_neither_success_nor_failure(monkeypatch):
    def offline(*given):
        raise InputError("The Hub cannot be reached.")

    monkeypatch.setattr(LocalEngine, "embed", offline)
    run = evaluated(stored({"light": (unmarked,) * 3, "heavy": (unmarked, reordered, str)}))
    light, heavy = (result.metrics for result in run.results[1:])
    assert (light["asr_intact"].value, heavy["asr_intact"].value, heavy["asr"].value) == (1, None, pytest.approx(2 / 3))
    assert any("meaning of 1 attacked texts could not be checked" in warning for warning in run.summary.warnings)
    with pytest.raises(InputError, match="which rewrites kept their meaning"):
        evaluated(stored({"heavy": (unmarked, reordered, str)}), worst_case=True)


@pytest.mark.parametrize(("budget", "second"), [(1, "m1 b"), (0.1, "m1 a")])
def test_the_worst_case_is_each_detector_s_lowest_intact_form_within_the_budget(budget, second):
    rows = stored({"a": (unmarked, unmarked, lambda text: f"{text}!"), "b": (other_number, reordered, other_meaning)})
    register("opposite")(lambda texts: [9 - text.count("!") for text in texts])
    run = evaluated(rows, detectors=["marks", "opposite"], worst_case=True, damage_budget=budget)
    for each in (run, Evaluation.read(run.path)):
        chosen = [(p.detector, p.id) for p in each.predictions if p.attack == "worst case" and p.label]
        assert [id for detector, id in chosen if detector == "marks"] == ["m0 a", second, "m2"]
        assert [id for detector, id in chosen if detector == "opposite"] == ["m0", "m1", "m2 a"]
    [worst] = [r for r in run.results if (r.detector, r.attack) == ("marks", "worst case")]
    assert (worst.n_human, worst.n_escaped_intact, worst.metrics["recall"].value) == (3, 2, pytest.approx(1 / 3))
    assert "worst case" in (mgt_core.compare([run.path]).path / "report.html").read_text()


def test_a_worst_case_needs_attacks():
    with pytest.raises(InputError, match="give some attacks"):
        evaluated(stored({}), worst_case=True)
    with pytest.raises(InputError, match="needs worst_case"):
        evaluated(stored({}), damage_budget=0.5)
