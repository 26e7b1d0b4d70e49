"""A threshold is read on the scale of the imported scores as they were typed."""

from pathlib import Path

import pytest

import mgt_core
from mgt_core.contracts import InputError, register
from mgt_core.report.findings import findings
from mgt_core.report.tables import threshold_table
from mgt_core.store.evaluations import Evaluation
from mgt_core.ui.widgets.forms import from_controls
from mgt_core.workflows.calls import Call
from mgt_core.workflows.config import EvaluateConfig
from tests import synthetic
from tests.data import writers

# Of the 20 human test texts, 6 lie above 57 and one lies at it. Of the machine texts, 18 lie above it.
HUMAN, MACHINE = [*range(5, 18), 57, *range(58, 64)], [40, 57, *range(70, 88)]
POINTS = [(HUMAN, MACHINE)[n % 2][n // 2 % 20] for n in range(80)]
FORMS = {
    "percent": lambda points: f"{points}%",
    "spaced": lambda points: f"{points},0\N{NO-BREAK SPACE}%",
    "hundred": lambda points: points,
    "share": lambda points: points / 100,
}


def rows(form="percent", turned=False):
    typed = (FORMS[form](100 - points if turned else points) for points in POINTS)
    return [row | {"score": score} for row, score in zip(synthetic.split_pairs(20, 0), typed, strict=True)]


def flags(result):
    return result.confusion.false_machine, result.confusion.true_machine


@pytest.mark.parametrize(
    ("form", "threshold"),
    [
        *(("percent", typed) for typed in (57, "57", "57%", " 57,0 % ", "\uff15\uff17\uff05")),
        *(("hundred", typed) for typed in (57, "57%", "57,5")),
        *(("share", typed) for typed in (0.57, "0,57", "57%")),
        ("spaced", 57),
    ],
)
def test_every_way_of_typing_flags_the_same_texts(form, threshold):
    [result] = mgt_core.evaluate(rows(form), detectors="scores", threshold=threshold).results
    assert flags(result) == (6, 18)


@pytest.mark.parametrize(("form", "threshold"), [("percent", 43), ("hundred", 43), ("hundred", "43%"), ("share", 0.43)])
def test_with_higher_human_the_texts_below_the_threshold_as_typed_are_flagged(form, threshold):
    run = mgt_core.evaluate(rows(form, turned=True), detectors="scores:higher=human", threshold=threshold)
    shown = FORMS[form](43)
    assert flags(run.results[0]) == (6, 18)
    assert f"It flags the scores below {shown}." in findings(run).detectors[0][1]
    assert threshold_table(run).rows[0][2].text == str(shown)


@pytest.mark.parametrize(
    ("form", "threshold", "message"),
    [
        ("percent", 0.5, r"could mean 50% or 0.5%"),
        ("percent", 1, r"could mean 100% or 1%"),
        ("percent", 150, "outside the scores of scores, which run from 5% to 87%"),
        ("percent", "-5%", "outside"),
        ("hundred", 0.5, "outside the scores of scores, which run from 5 to 87"),
        ("hundred", "500%", "outside"),
        ("share", 50, "write 50%"),
        ("share", "1,500", "decimals or thousands"),
    ],
)
def test_a_threshold_that_is_ambiguous_or_out_of_range_is_refused_at_once(form, threshold, message, home):
    for verb, keyword in ((mgt_core.evaluate, "detectors"), (mgt_core.train, "detector")):
        with pytest.raises(InputError, match=message):
            verb(rows(form), threshold=threshold, **{keyword: "scores"})
    assert not home.exists()


def test_other_thresholds_that_do_not_fit_the_scores_are_refused():
    with pytest.raises(InputError, match="Leave out its minus sign"):
        mgt_core.evaluate(rows("hundred", turned=True), detectors="scores:higher=human", threshold=-43)
    with pytest.raises(InputError, match="no percentages"):
        mgt_core.evaluate(synthetic.scored(20), detectors="scores:column=strong", threshold="2%")
    with pytest.raises(InputError, match="only imported scores have"):
        mgt_core.evaluate(rows(), detectors="stylometric", threshold="50%")
    with pytest.raises(InputError, match="classifier's margins"):
        mgt_core.evaluate(rows(), detectors="scores:classifier=svc", threshold=50)


def test_an_honest_pile_may_lie_wholly_below_a_percentage():
    [result] = mgt_core.evaluate(rows()[:26:2], detectors="scores", threshold=50, split="none").results
    assert (result.n_human, flags(result)) == (13, (0, 0))


def test_a_spreadsheet_s_percentages_are_shares(tmp_path):
    file = writers.table(tmp_path / "s.xlsx", [{"id": row["id"], "score": row["score"]} for row in rows("share")])
    assert flags(mgt_core.evaluate(rows(), detectors=f"scores:file={file}", threshold="57%").results[0]) == (6, 18)


def test_the_command_a_file_and_the_form_read_it_alike_and_the_stored_scale_stays(mgt, tmp_path):
    data = synthetic.write_jsonl(tmp_path / "data.jsonl", rows())
    printed = mgt("evaluate", data, "-d", "scores", "--threshold", "57%", "--out", tmp_path / "run").out
    assert ("wrongly flags 6 of 20" in printed, "flags the scores above 57%" in printed) == (True, True)
    run = Evaluation.read(tmp_path / "run")
    assert (run.results[0].threshold, run.predictions[0].raw, run.predictions[0].score) == (0.57, 0.05, 0.05)
    assert "score 63%" in (run.path / "report.html").read_text("utf-8")
    repeated = Evaluation.read(Path(mgt("run", run.path).out.splitlines()[-1]))
    typed = from_controls(EvaluateConfig.parameters(), {"threshold": "57 %"})
    call = Call.create("evaluate", {"data": str(data), "detectors": ["scores"], **typed})
    assert flags(repeated.results[0]) == flags(call.run(None).results[0]) == (6, 18)


@pytest.mark.parametrize("threshold", [57, "57%"])
def test_training_and_a_trained_folder_take_it_as_typed(threshold):
    trained = mgt_core.train(rows(), detector="scores", threshold=threshold)
    assert (trained.fit.threshold, flags(trained.summary.results[0])) == (0.57, (6, 18))
    folder = mgt_core.train(rows(), detector="scores").path
    assert flags(mgt_core.evaluate(rows(), detectors=folder, threshold=threshold).results[0]) == (6, 18)


def test_a_folder_that_learnt_to_turn_its_scores_round_takes_it_as_typed():
    folder = mgt_core.train(rows(turned=True), detector="scores").path
    assert flags(mgt_core.evaluate(rows(turned=True), detectors=folder, threshold=43).results[0]) == (6, 18)


@pytest.mark.parametrize(("form", "threshold"), [("percent", 57), ("hundred", 57), ("share", "57%")])
def test_a_percentage_leaves_the_other_detectors_their_own_thresholds(form, threshold):
    own = [row | {"source": "ab"[n // 2 % 2]} for n, row in enumerate(rows(form))]
    run = mgt_core.evaluate(own, detectors=["stylometric", "scores"], threshold=threshold, transfer="domain")
    [alone] = mgt_core.evaluate(own, detectors="stylometric").results
    assert (run.results[0].threshold, run.results[0].metrics, flags(run.results[1])) == (
        alone.threshold,
        alone.metrics,
        (6, 18),
    )
    crossed = [each for each in run.summary.transfers if each.detector == "scores" and each.fitted_on == "a"]
    assert sum(each.metrics["fpr"].value * each.n_human for each in crossed) == pytest.approx(6)


def test_a_plain_number_is_shared_only_with_a_detector_on_whose_scale_it_lies():
    register("share")(lambda texts: [len(text) / 1000 for text in texts])
    register("length")(lambda texts: list(map(len, texts)))
    run = mgt_core.evaluate(rows("share"), detectors=["scores", "share"], threshold=0.57)
    assert [result.threshold for result in run.results] == [0.57, 0.57]
    with pytest.raises(InputError, match="but not those of length"):
        mgt_core.evaluate(rows("share"), detectors=["scores", "length"], threshold=0.57)


@pytest.mark.parametrize(("one", "other"), [("percent", "hundred"), ("hundred", "percent"), ("share", "hundred")])
def test_what_is_fitted_on_one_scale_is_not_tested_on_another(one, other):
    folder = mgt_core.train(rows(one), detector="scores").path
    for options in ({"detectors": folder}, {"detectors": "scores", "train": rows(one)}):
        with pytest.raises(InputError, match="in the same way"):
            mgt_core.evaluate(rows(other), **options)


def test_the_report_of_an_older_run_says_that_its_threshold_was_misread():
    rows = [row | {"score": f"{10 + 70 * row['label']}%"} for row in synthetic.pairs(5)]
    file = mgt_core.evaluate(rows, detectors="scores", split="none", threshold=50).path / "summary.json"
    assert not any("Do not use" in each for each in mgt_core.compare(file.parent).summary.warnings)
    file.write_text(file.read_text().replace('"threshold": 0.5', '"threshold": 50'))
    mgt_core.compare(file.parent)
    assert "Evaluate again with --threshold 50%" in file.with_name("report.html").read_text("utf-8")


def test_imported_scores_at_a_given_threshold_are_all_tested():
    unsplit = [{key: value for key, value in row.items() if key != "split"} for row in rows()]
    [audited] = mgt_core.evaluate(unsplit, detectors="scores", threshold=57).results
    [fitted] = mgt_core.evaluate(unsplit, detectors="scores").results
    assert (audited.n_human + audited.n_machine, flags(audited)) == (80, (12, 36))
    assert fitted.n_human + fitted.n_machine == 8
