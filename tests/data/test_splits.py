from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core import load_data
from mgt_core.contracts import InputError, Record
from mgt_core.data import splits
from tests import synthetic


@st.composite
def tangled(draw):
    """Records that share groups, texts and bases at random."""
    count = draw(st.integers(1, 40))
    link = st.none() | st.integers(0, count - 1)
    return [
        Record(
            id=f"r{n}",
            text=draw(st.sampled_from(["text {}", "TEXT  {}\n"])).format(draw(st.integers(0, 2 * count))),
            label=draw(st.sampled_from([0, 1])),
            group=draw(link.map(lambda i: i and f"g{i}")) or None,
            base_id=draw(link.map(lambda i: i and f"r{i}")) or None,
        )
        for n in range(count)
    ]


@given(tangled(), st.integers(0, 9))
def test_related_records_never_straddle_a_split(records, seed):
    dealt = splits.assign_splits(records, "2:1:1", seed)
    assert [record.id for record in dealt] == [record.id for record in records]
    sides = defaultdict(set)
    for record in dealt:
        for key in filter(None, (record.id, record.base_id, record.group, tuple(record.text.lower().split()))):
            sides[key].add(record.split)
    assert all(len(found) == 1 for found in sides.values())


@given(tangled(), st.randoms())
def test_row_order_changes_no_split_or_sample(records, rng):
    def outcome(rows):
        return {(r.id, r.split) for r in splits.assign_splits(rows, "2:1:1", 0)}, {
            r.id for r in splits.sample(rows, 3, 0)
        }

    assert outcome(records) == outcome(rng.sample(records, len(records)))


def test_splits_follow_the_ratios_in_each_class_and_the_seed():
    records = [Record(str(n), f"text {n}", int(n >= 100)) for n in range(130)]
    dealt = splits.assign_splits(records, "8:1:1", 0)
    assert sorted(Counter((r.label, r.split) for r in dealt).values()) == [3, 3, 10, 10, 24, 80]
    assert dealt != splits.assign_splits(records, "8:1:1", 1)


def test_a_sample_of_a_file_sorted_by_label_keeps_both_classes_and_whole_pairs():
    records = sorted(load_data(synthetic.pairs(50)), key=lambda record: record.label)
    kept = splits.sample(records, 10, 0)
    assert Counter(record.label for record in kept) == {0: 5, 1: 5}
    assert len({record.group for record in kept}) == 5


@pytest.mark.parametrize("split", ["8:2", "0:0:0", "-1:1:1", "a:b:c", "nan:1:1", "1:nan:1", "inf:1:1", ""])
def test_bad_ratios_are_refused(split):
    with pytest.raises(InputError, match="such as 8:1:1"):
        splits.parse_ratios(split)


def test_a_split_stored_for_only_some_records_is_refused():
    with pytest.raises(InputError, match="such as 'b'"):
        splits.has_stored_split([Record("a", "x", split="test"), Record("b", "y")], "data")


def test_numbered_groups_are_not_mistaken_for_numbered_ids():
    records = [Record(str(n), f"text {n}", group=str(n // 2)) for n in range(100)]
    assert len(set(splits.families(records).values())) == 50


@pytest.mark.parametrize(("count", "found"), [(3, 1), (30, 30)])
def test_a_shared_opening_ties_texts_together_unless_it_is_boilerplate(count, found):
    records = [Record(str(n), f"{synthetic.text(0)} {synthetic.text(n + 1)}") for n in range(count)]
    assert len(set(splits.families(records).values())) == found


def test_only_the_proportions_of_a_split_matter():
    assert splits.parse_ratios("1e308:0:0") == (1, 0, 0)
