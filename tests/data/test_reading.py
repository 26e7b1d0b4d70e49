"""A column called group, on synthetic texts with made-up scores: groups of writers tie nothing, and families do."""

import random
from collections import Counter

import pandas as pd
import pytest

import mgt_core
from mgt_core import load_data
from mgt_core.contracts import Record
from mgt_core.data.columns import values_of
from mgt_core.data.splits import assign_splits, families
from mgt_core.workflows.data import inspect_data
from tests import synthetic
from tests.data import writers


def table(column, count=200, **more):
    """Two groups of writers. One text in five is a machine's."""
    rng = random.Random(0)
    return [
        {"id": f"t{n}", "text": synthetic.text(n), "label": int(n % 5 == 0), column: ("native", "learner")[n % 2]}
        | {"score": rng.gauss(2 * (n % 5 == 0) + n % 2, 1)}
        | {name: value(n) for name, value in more.items()}
        for n in range(count)
    ]


def given_as(kind, rows, folder):
    if kind == "csv":
        return writers.table(folder / "a.csv", rows)
    if kind == "saved":
        inspect_data(rows, out=folder / "a.jsonl", overwrite=True)
        return folder / "a.jsonl"
    return {"rows": list, "frame": pd.DataFrame, "our frame": lambda rows: load_data(rows).frame()}[kind](rows)


def sizes(dataset):
    return sorted(Counter(families(dataset.records).values()).values())


@pytest.mark.parametrize("kind", ["rows", "frame", "csv", "saved", "our frame"])
@pytest.mark.parametrize("option", [None, "by", "worst_group"])
def test_groups_of_writers_give_the_same_results_under_either_name(tmp_path, kind, option):
    def results(column):
        data = given_as(kind, table(column), tmp_path)
        options = {option: column} if option else {}
        options |= {"fpr": 0.1} if option == "worst_group" else {}
        run = mgt_core.evaluate(data, detectors="scores", attacks=[], split="1:0:1", **options)
        slices = [(each.value, each.metrics) for each in run.summary.slices if each.column == column]
        assert len(slices) == (2 if option else 0)
        return run.results[0].metrics, run.results[0].threshold, slices, [row.id for row in run.predictions]

    assert results("group") == results("writer")


@pytest.mark.parametrize(("values", "each"), [(1, 20), (2, 20), (2, 100), (11, 60), (6, 25), (10, 40)])
def test_few_large_groups_tie_nothing_and_the_user_is_told(values, each):
    rows = [{"text": f"text {n}", "Group": n % values} for n in range(values * each)]
    dataset = load_data(rows)
    assert {record.group for record in dataset} == {None}
    assert values_of("group", dataset.records) == [str(row["Group"]) for row in rows]
    assert "read as groups of writers" in dataset.warnings[0]
    assert "family_id" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("values", "humans", "machines"), [(100, 1, 1), (2, 5, 0), (30, 4, 0), (60, 30, 0), (2, 1, 99), (3, 0, 100)]
)
def test_pairs_a_persons_essays_and_a_prompts_generations_stay_families(values, humans, machines):
    labels = [0] * humans + [1] * machines
    rows = [
        {"text": f"{g} {n}", "label": label, "group": f"g{g}"} for g in range(values) for n, label in enumerate(labels)
    ]
    assert [record.group for record in load_data(rows)] == [row["group"] for row in rows]


def test_large_families_can_be_stated_and_our_own_records_keep_theirs():
    assert sizes(load_data(table("family_id"))) == [100, 100]
    records = [Record(row["id"], row["text"], row["label"], group=row["group"]) for row in table("group")]
    assert load_data(records).records == records


@pytest.mark.parametrize("kind", ["rows", "saved", "our frame"])
@pytest.mark.parametrize("tie", ["pair_id", "id", "human_id", "one row"])
def test_pairs_stay_together_beside_groups_of_writers(tmp_path, kind, tie):
    if tie == "one row":
        rows = [{"human": f"a {n}", "machine": f"b {n}", "group": "AB"[n % 2]} for n in range(100)]
    else:
        rows = [{"id": n, "text": f"text {n}", "label": n % 2, "group": "AB"[n // 2 % 2]} for n in range(200)]
        rows = [row | {tie: n - n % 2} if n % 2 or tie != "human_id" else row for n, row in enumerate(rows)]
    dataset = load_data(given_as(kind, rows, tmp_path))
    assert len({record.group for record in dataset}) == 100
    assert len({(record.group, record.split) for record in assign_splits(dataset.records, "1:1:1", 0)}) == 100
    assert Counter(values_of("group", dataset.records)) == {"A": 100, "B": 100}


@pytest.mark.parametrize("theirs", [None, "prompt"])
def test_a_group_column_never_parts_a_pair(theirs):
    rows = [{"text": f"a {n}", "label": 0, "pair_id": n, "group": f"person {n // 2}"} for n in range(4)]
    rows += [{"text": f"b {n}", "label": 1, "pair_id": n, "group": theirs and f"{theirs} {n}"} for n in range(4)]
    assert sizes(load_data(rows)) == [4, 4]
    anew = [{"text": f"c {n}", "pair_id": n // 2 % 2, "group": n // 4} for n in range(8)]
    assert sizes(load_data(anew)) == [4, 4]


@pytest.mark.parametrize("options", [{"by": "Group"}, {"worst_group": "group", "fpr": 0.4}])
def test_asking_for_each_group_s_rate_settles_that_small_groups_are_writers(options):
    rows = [{"text": synthetic.text(n, 0), "label": 0, "group": n % 12, "score": n} for n in range(120)]
    if "by" in options:
        [result] = mgt_core.evaluate(rows, detectors="scores", threshold=119, **options).results
        assert result.metrics["fpr"].high < 0.04
    else:
        assert mgt_core.train(rows, detector="scores", **options).fit.certificate.n_human == 120
