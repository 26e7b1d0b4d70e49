"""Slices, paired tests, transfer, warnings and merged runs, on synthetic texts with made-up scores."""

import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.report.findings import base_rates, findings, leaderboard, weaknesses
from tests import synthetic

STRONG, TWIN, WEAK = SPECS = [f"scores:column={name}" for name in ("strong", "twin", "weak")]


@pytest.fixture(scope="module")
def rows():
    return synthetic.scored(300)


def test_every_slice_has_the_counts_and_rates_of_its_own_rows(rows):
    run = mgt_core.evaluate(rows, detectors=SPECS[::2], split="1:0:1", by="Writer")
    table = pd.read_csv(run.path / "predictions.csv")
    table["length"] = pd.cut(table.words, [49, 99, 199], labels=["50 to 99 words", "100 to 199 words"])
    columns = {"writer": "meta.writer", "generator": "model", "domain": "source", "length": "length"}
    assert {each.column for each in run.summary.slices} == columns.keys()
    for each in run.summary.slices:
        every = table[table.detector == each.detector]
        inside = every[columns[each.column]] == each.value
        own = every[inside].dropna(subset="score")
        humans, machines = (own.prediction[own.label == label] for label in (0, 1))
        assert (each.n_human, each.n_human_flagged, each.n_machine_flagged) == (
            len(humans),
            humans.sum(),
            machines.sum(),
        )
        assert each.n_refused == inside.sum() - len(own)
        found = each.metrics["recall"]
        assert (found.low, found.high) == pytest.approx(
            tuple(binomtest(int(machines.sum()), len(machines)).proportion_ci())
        )
        against = every[inside | (every.label == 0) & (each.column == "generator")].dropna(subset="score")
        assert each.metrics["auroc"].value == pytest.approx(roc_auc_score(against.label, against.score))
    said = findings(run).detectors[0][1]
    assert "not spread evenly" in said.split("human texts whose writer is second")[0]
    assert "machine texts by hard" in said
    with pytest.raises(InputError, match=r"no column 'author'. Its columns are: generator, domain, group, writer"):
        mgt_core.evaluate(rows, detectors=STRONG, by="author")


def test_a_column_with_very_many_values_keeps_every_text(rows):
    slices = mgt_core.evaluate(rows, detectors=STRONG, split="none", by="group").summary.slices
    own = [each for each in slices if each.column == "group"]
    assert (len(own), own[-1].value, sum(each.n_human for each in own)) == (51, "(all others)", 300)


@pytest.mark.parametrize(("label", "key", "absent"), [(0, "fpr", "would be caught"), (1, "recall", "falsely flagged")])
def test_one_class_gives_its_one_rate_and_its_detectors_are_compared_by_verdicts(label, key, absent, rows):
    run = mgt_core.evaluate([row for row in rows if row["label"] == label], detectors=SPECS[::2], threshold=1)
    assert {name for name in ("fpr", "recall", "auroc") if run.results[0].metrics[name].value is not None} == {key}
    assert absent in findings(run).limits
    [test] = run.summary.comparisons
    right = (test.only_first_right, test.only_second_right)
    assert (test.auroc_p, test.decisions_p) == (None, pytest.approx(binomtest(right[0], sum(right)).pvalue))
    assert leaderboard(run).rows[0][-1].text == ("2" if label else "none")


def test_the_leaderboard_says_which_gaps_are_real(rows):
    run = mgt_core.evaluate(rows, detectors=SPECS[::-1], split="1:0:1")
    board = leaderboard(run).rows
    assert [(row[0].text.endswith(WEAK), row[-1].text) for row in board] == [(False, "3"), (False, "3"), (True, "none")]
    assert "does not show that it is better than" in findings(run).overall
    assert sorted(test.n_texts for test in run.summary.comparisons) == [300 - run.results[0].n_refused] * 2 + [300]
    alone = mgt_core.evaluate(rows, detectors=SPECS[::-1][:2], split="1:0:1").summary.comparisons[0]
    assert run.summary.comparisons[0].auroc_p / alone.auroc_p in (pytest.approx(2), pytest.approx(3))


def test_base_rate_arithmetic():
    rows = [row | {"score": int(n < 2 if row["label"] == 0 else n < 180)} for n, row in enumerate(synthetic.pairs(100))]
    run = mgt_core.evaluate(rows, detectors="scores", split="none", threshold=0.5)
    assert [cell.text for cell in base_rates(run).rows[0][1:]] == ["18.0", "9.8", f"{1 - 0.647:.1%}"]


def test_transfer_fits_on_one_kind_of_training_text_and_tests_on_each(rows):
    shifted = [row | {"strong": row["strong"] + 9 * (row["source"] == "news")} for row in rows]
    run = mgt_core.evaluate(shifted, detectors=STRONG, split="1:0:1", transfer="source")
    cells = {(each.fitted_on, each.tested_on): each.metrics for each in run.summary.transfers}
    assert (cells["essays", "news"]["fpr"].value, cells["news", "essays"]["recall"].value) == (1, 0)
    assert min(cells[name, name]["accuracy"].value for name in ("essays", "news")) > 0.65
    by_generator = mgt_core.evaluate(rows, detectors=STRONG, split="1:0:1", transfer="generator").summary.transfers
    assert [(each.fitted_on, each.tested_on, each.n_human) for each in by_generator] == [
        (a, b, 150) for a in ("easy", "hard") for b in ("easy", "hard")
    ]
    assert by_generator[1].metrics["recall"].value < by_generator[3].metrics["recall"].value
    for options, message in (({"split": "none"}, "needs training texts"), ({"transfer": "group"}, "up to 30")):
        with pytest.raises(InputError, match=message):
            mgt_core.evaluate(rows, detectors=STRONG, **{"transfer": "source"} | options)


def test_warnings_of_unequal_refusal_and_of_a_small_sample(rows):
    def warnings(own):
        return " ".join(mgt_core.evaluate(own, detectors=STRONG, split="none").summary.warnings)

    assert "refused 0.0% of the human texts but 20.0% of the machine" in warnings(
        [row | {"strong": ""} if n % 10 == 1 else row for n, row in enumerate(rows)]
    )
    even = warnings([row | {"strong": ""} if n % 10 < 2 else row for n, row in enumerate(rows)])
    assert ("refused" in even, "too few to conclude" in even) == (False, False)
    assert "Only 29 unrelated human texts and 29 unrelated machine" in warnings(rows[:58])


def test_row_order_changes_nothing_in_the_summary(rows):
    runs = [mgt_core.evaluate(own, detectors=SPECS, by="writer") for own in (rows, random.Random(0).sample(rows, 600))]
    one, other = (run.summary.model_dump(include={"results", "slices", "comparisons", "mistakes"}) for run in runs)
    rounded = (json.loads(json.dumps(each), parse_float=lambda text: round(float(text), 10)) for each in (one, other))
    assert next(rounded) == next(rounded)


def test_merged_runs_equal_one_run_of_all_their_detectors(rows, no_models):
    together = mgt_core.evaluate(rows, detectors=SPECS, split="1:0:1", by="writer").summary
    apart = [mgt_core.evaluate(rows, detectors=own, split="1:0:1").path for own in (SPECS[:1], SPECS[1:])]
    no_models()
    merged = mgt_core.compare(apart, by="writer").summary
    for part in ("slices", "comparisons", "mistakes", "audits"):
        assert getattr(merged, part) == getattr(together, part), part
    assert mgt_core.evaluate(rows, detectors=merged.results[1].detector_folder, split="1:0:1").results[0].n_human == 150


def test_runs_on_other_texts_stand_apart_and_a_repeated_detector_keeps_both_results(rows, monitor):
    runs = [mgt_core.evaluate(rows, detectors=STRONG, **own).path for own in ({}, {"threshold": "f1"}, {"seed": 1})]
    merged = mgt_core.compare(runs, monitor=monitor)
    assert [(r.detector == STRONG, runs[2].name in r.dataset) for r in merged.results] == [
        (True, False), (False, False), (True, True)
    ]  # fmt: skip
    assert (len(merged.summary.comparisons), "stands apart" in monitor.warnings[-1]) == (1, True)
    assert "Each detector on each data set" in (mgt_core.compare(merged.path).path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="would be replaced"):
        mgt_core.compare(runs, out=runs[0])


def flagged_by_writer(counts, **more):
    """For each writer, so many of so many texts score 1."""
    rows = [
        {"text": f"{name} t{n} " * 30, "label": 0, "score": int(n < flagged), "writer": name}
        | {key: make(name, n) for key, make in more.items()}
        for name, (flagged, total) in counts.items()
        for n in range(total)
    ]
    return findings(mgt_core.evaluate(rows, detectors="scores", threshold=0.5, by="writer"))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"a": (12, 200), "b": (2, 200)}, ["whose writer is a", "more than chance"]),
        ({"a": (12, 200), "b": (7, 200)}, ["whose writer is a", "may be chance"]),
        ({"a": (30, 500), "b": (3, 20)}, ["3 of 20 human texts whose writer is b", "too small"]),
        ({"a": (30, 300), "b": (3, 20), "c": (0, 300)}, ["30 of 300 human", "more than chance", "3 of 20 human"]),
    ],
)
def test_the_group_with_the_highest_rate_is_named_however_small(counts, expected):
    said = flagged_by_writer(counts).detectors[0][1]
    assert [part for part in expected if part not in said] == []


@pytest.mark.parametrize("slices", [2, 10, 50])
def test_equal_groups_are_seldom_called_unequal_however_many_there_are(slices, rows):
    run, rng, claims = mgt_core.evaluate(rows, detectors=STRONG, by="writer"), np.random.default_rng(0), 0
    sized = run.summary.slices[0].model_copy(update={"n_human": 200, "n_human_families": 200})
    for counts in rng.binomial(200, 0.1, (200, slices)).tolist():
        own = [sized.model_copy(update={"value": str(n), "n_human_flagged": count}) for n, count in enumerate(counts)]
        drawn = replace(run, summary=run.summary.model_copy(update={"slices": own}))
        claims += "not spread evenly" in " ".join(weaknesses(run.results[0], drawn))
    assert claims <= 14  # 5% of 200, and its sampling error


def test_related_texts_count_as_one_in_what_is_said():
    found = flagged_by_writer({"a": (50, 250), "b": (0, 250)}, group=lambda name, n: f"{name}{n // 25}")
    assert "more than chance" not in found.detectors[0][1]
    assert "the 20 unrelated human texts, its true false-positive rate could be up to 16.8%" in found.limits


def test_a_leader_that_refused_many_texts_says_so_at_once(rows):
    picky = [row | {"twin": row["label"] if n < 60 else ""} for n, row in enumerate(rows)]
    overall = findings(mgt_core.evaluate(picky, detectors=[STRONG, TWIN], split="none")).overall
    assert "1.000 on the 10.0% of the texts that it accepted" in overall


def test_users_columns_and_values_are_not_mistaken_for_our_own(rows):
    own = [row | {"length": "ab"[n % 2], "school": f"s{n}" if n % 2 else "(all others)"} for n, row in enumerate(rows)]
    summary = mgt_core.evaluate(own, detectors=STRONG, split="none", by=["length", "school", "attack"]).summary
    assert [each.value for each in summary.slices if each.column == "meta.length"] == ["a", "b"]
    assert sum(each.n_human + each.n_machine for each in summary.slices if each.column == "school") == 600


def test_merging_unites_columns_and_keeps_runs_that_contradict_each_other_apart(rows):
    bare = [{key: value for key, value in row.items() if key not in ("writer", "source")} for row in rows]
    swapped = [row | {"writer": "first" if row["writer"] == "second" else "second"} for row in rows]
    full = mgt_core.evaluate(rows, detectors=STRONG, by="writer")
    for other, chapters in ((bare, 1), (swapped, 2)):
        merged = mgt_core.compare([mgt_core.evaluate(other, detectors=WEAK).path, full.path]).summary
        assert len({result.dataset for result in merged.results}) == chapters
        kept = [each.model_copy(update={"dataset": "records"}) for each in merged.slices if each.detector == STRONG]
        assert kept == full.summary.slices
    drawn = [
        mgt_core.evaluate(rows[:40], detectors="stylometric", attacks="typo", split="none", seed=n) for n in (0, 1)
    ]
    assert mgt_core.compare([run.path for run in drawn]).summary.comparisons == []


def test_a_row_of_the_transfer_that_cannot_be_fitted_costs_only_that_row(rows):
    own = [row | {"source": "rare" if n < 120 else "common"} for n, row in enumerate(rows)]
    summary = mgt_core.evaluate(own, detectors=STRONG, fpr=0.05, transfer="domain").summary
    assert {each.fitted_on for each in summary.transfers} == {"common"}
    assert any("domain rare" in warning and "needs 59" in warning for warning in summary.warnings)


def test_the_published_gap_between_two_groups_of_writers(shared):
    spec = "scores:column=published_hfopenai_score"
    run = mgt_core.evaluate(shared / "data/fairness/essays.jsonl", detectors=spec, threshold=0.5, by="writer")
    said = findings(run).detectors[0][1]
    assert "53 of 91 human texts whose writer is non_native, or 58.2% (47.3–68.6%)" in said
    assert "8 of 88 whose writer is native, or 9.1% (4.0–17.1%). That gap is more than chance" in said
