"""Slices, paired tests, transfer, warnings and merged runs, on synthetic texts with made-up scores."""

import json
import random

import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.report.findings import findings
from mgt_core.report.leaderboard import base_rates, leaderboard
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


def test_the_published_gap_between_two_groups_of_writers(shared):
    spec = "scores:column=published_hfopenai_score"
    run = mgt_core.evaluate(shared / "data/fairness/essays.jsonl", detectors=spec, threshold=0.5, by="writer")
    said = findings(run).detectors[0][1]
    assert "53 of 91 human texts whose writer is non_native, or 58.2% (47.4–68.5%)" in said
    assert "8 of 88 whose writer is native, or 9.1% (4.0–17.1%). That gap is more than chance" in said
