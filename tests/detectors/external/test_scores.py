"""Scores from outside, and RAID's leaderboard files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.data.imported import parse_scores
from mgt_core.report.attack_tables import robustness_tables
from tests import synthetic
from tests.data import writers

ROWS = synthetic.split_pairs()


def table(path, scores, column="score"):
    return writers.table(path, [{"id": id, column: value} for id, value in scores])


def informative(tmp_path):
    return table(tmp_path / "scores.csv", [(row["id"], 50 * row["label"] + n / 10) for n, row in enumerate(ROWS)])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json"])
def test_each_record_gets_its_own_score_whatever_its_text(suffix, tmp_path):
    rows = [{"id": id, "text": "The same short text."} for id in ("7", "007", "b", "c", "d", "e")]
    given = [("b", "85%"), ("007", -0.5), (7, 0), ("c", "*%"), ("d", None), ("b", 0.85), ("other", 1)]
    file = table(tmp_path / f"scores.{suffix}", given, "AI Score")
    found = mgt_core.score(rows, detectors=f"scores:file={file},column=ai_score,higher=human")
    assert [(item.raw, item.score) for item in found[:3]] == [(0, 0), (-0.5, 0.5), (0.85, -0.85)]
    assert [item.refused for item in found[3:]] == [
        "its score is withheld (*%)", "its score is blank", "no score was given for its id"
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["85%", " 7.5 % ", "0", 0.25, "1e-3", "−1"], [0.85, 0.075, 0, 0.25, 0.001, -1]),
        (["0,85", "1,234", "12,5%"], None),
        (["0,85", "1,234"], [0.85, 1.234]),
        (["1,234", "2,000.5"], [1234, 2000.5]),
        (["0.85", "1,000"], None),
        (["85%", "1"], None),
        (["1,234", "2"], None),
        (["85%", "85"], None),
    ],
)
def test_any_scale_is_read_and_an_ambiguous_column_is_an_error(cells, expected):
    if expected:
        assert parse_scores(cells, "it") == expected
    else:
        with pytest.raises(InputError, match=r"with a point|% sign"):
            parse_scores(cells, "it")


def test_what_is_no_finite_number_is_a_refusal():
    cells = [
        "",
        " ",
        None,
        "NaN",
        float("nan"),
        "-inf",
        float("inf"),
        "1e999",
        "*%",
        "<20%",
        "N/A",
        "1_0",
        True,
        [1],
        "%",
    ]
    assert all(isinstance(value, str) for value in parse_scores(cells, "it"))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_every_finite_number_comes_back_exactly(numbers):
    assert parse_scores(numbers, "it") == parse_scores(list(map(repr, numbers)), "it") == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,score\nh0,1\nh0,2\nm0,\nm0,3\nh1,1\nh1,1.0\n", r"different scores for one id: h0, m0\."),
        ("id,value\nh0,1\n", "needs the columns id and score, and has: id, value"),
        ("id,score,score\nh0,1,2\n", "two columns"),
        ("id,score\nx,1\n", r"No id of scores.csv \(x\) is one of the data's \(h0, m0"),
        ("id,score,text\nh0,1,Another essay\n", "other texts than the data for these ids: h0"),
        ("id,score\nh0,high\n", "holds no number"),
        ("", "needs the columns"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_an_error(content, message, tmp_path):
    (tmp_path / "scores.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        mgt_core.evaluate(ROWS, detectors=f"scores:file={tmp_path / 'scores.csv'}")


def test_refusals_are_counted_and_an_edited_file_is_read_anew(tmp_path):
    file = informative(tmp_path)
    assert mgt_core.evaluate(ROWS, detectors=f"scores:file={file}").results[0].metrics["accuracy"].value == 1
    table(file, [(row["id"], -row["label"]) for row in ROWS[:-3]])
    [result] = mgt_core.evaluate(ROWS, detectors=f"scores:file={file}", split="none").results
    assert (result.metrics["auroc"].value, result.n_refused_human, result.n_refused_machine) == (0, 1, 2)


def test_a_clean_score_never_stands_for_an_attacked_or_defended_text(tmp_path):
    rows = [row | {"theirs": row["label"] + n / 100} for n, row in enumerate(ROWS)]
    specs = ["scores:column=theirs", f"scores:file={informative(tmp_path)}"]
    fresh = mgt_core.evaluate(rows, detectors=specs, attacks="typo", defend=True, sensitivity=True)
    stored = mgt_core.evaluate(mgt_core.attack(rows, attacks="typo").path, detectors=specs)
    for run in (fresh, stored):
        assert [(r.attack, r.defended, r.n_machine) for r in run.results] == [(None, False, 20), ("typo", False, 0)] * 2
    assert not fresh.summary.sensitivities
    own = mgt_core.train(rows, detector="stylometric", defend=True).path
    mixed = mgt_core.evaluate(rows, detectors=[specs[0], own, "stylometric"], attacks="typo", defend=True)
    assert robustness_tables(mixed.summary)[0].notes[1:3] == [
        "it cannot score a text anew",
        "it was trained behind the defence",
    ]
    with pytest.raises(InputError, match="leave --defend out"):
        mgt_core.train(rows, detector=specs[0], defend=True)
    with pytest.raises(InputError, match="use mgt evaluate"):
        mgt_core.detect(ROWS[0]["text"], detectors=specs[1])
    with pytest.raises(InputError, match="further columns: theirs"):
        mgt_core.score(rows, detectors="scores")


def test_ids_that_two_data_sets_share_cannot_be_told_apart(tmp_path):
    other = [row | {"text": "Other. " + row["text"][::-1]} for row in synthetic.pairs(20)]
    with pytest.raises(InputError, match="names different texts"):
        mgt_core.evaluate(ROWS, train=other, detectors=f"scores:file={informative(tmp_path)}")


def test_a_raid_submission_keeps_the_order_on_a_unit_scale_and_reads_back(tmp_path, monitor):
    spec = f"scores:file={table(tmp_path / 's.csv', [('h0', -300), ('m0', 1e9), ('h1', 5), ('m1', 5)])}"
    mgt_core.score(ROWS, detectors=spec, raid=tmp_path / "mine", contact="a@b.example", monitor=monitor)
    predictions = json.loads((tmp_path / "mine/predictions.json").read_text())
    assert predictions == [{"id": id, "score": s} for id, s in (("h0", 0.125), ("m0", 0.875), ("h1", 0.5), ("m1", 0.5))]
    metadata = json.loads((tmp_path / "mine/metadata.json").read_text())
    assert (metadata.pop("date_released")[4], metadata) == (
        "-",
        {"detector_name": "mine", "contact_info": "a@b.example"},
    )
    assert "86 refused texts are missing" in monitor.warnings[-1]
    again = mgt_core.score(ROWS[:2], detectors=f"scores:file={tmp_path / 'mine/predictions.json'}")
    assert [item.score for item in again] == [0.125, 0.875]
    with pytest.raises(InputError, match="go together"):
        mgt_core.score(ROWS, detectors=spec, raid=tmp_path)


def test_a_raid_submission_scores_short_texts_and_its_name_is_checked_first(tmp_path, monitor, events):
    options = {"detectors": "default", "contact": "a@b.example", "monitor": monitor}
    with pytest.raises(InputError, match="use My-Detector"):
        mgt_core.score(ROWS, raid=tmp_path / "My Detector", **options)
    assert not events
    mgt_core.score(synthetic.pairs(2, sentences=3), raid=tmp_path / "mine", **options)
    assert len(json.loads((tmp_path / "mine/predictions.json").read_text())) == 4


@pytest.mark.parametrize(
    ("name", "auroc"), [("xsum_gpt-3.5-turbo", 0.9150), ("xsum_gpt-4", 0.6778), ("pubmed_gpt-4", 0.5309)]
)
def test_published_scores_give_the_published_auroc(name, auroc, shared, tmp_path):
    folder, file = shared / "data/fastdetectgpt", f"{name}.raw_data.json"
    published = json.loads((folder / "published_results.json").read_text())[file]["roberta_base_openai_detector_scores"]
    data = mgt_core.load_data(folder / file)
    scores = [
        pair
        for label, side in enumerate(("original", "sampled"))
        for pair in zip([record.id for record in data if record.label == label], published[side], strict=True)
    ]
    run = mgt_core.evaluate(data, detectors=f"scores:file={table(tmp_path / 's.csv', scores)}", split="none")
    assert (run.results[0].metrics["auroc"].value, run.results[0].n_refused) == (pytest.approx(auroc, abs=5e-5), 0)


def read(cells, **options):
    rows = [row | {"score": cell} for row, cell in zip(ROWS, cells, strict=False)]
    return [item.refused or item.raw for item in mgt_core.score(rows, detectors="scores", **options)]


def test_a_bound_is_refused_with_a_warning(monitor):
    assert read(["<1%", "5%"], monitor=monitor) == ["its score is only a bound, such as <1%", 0.05]
    assert "bounds" in monitor.warnings[0]


@pytest.mark.parametrize("code", [-1, "-1.0", -99, -999])
@pytest.mark.parametrize("others", [[0.1, 0.3, 0.9], [0, 100], ["5%", "85%"], [2.5, 240.0]])
def test_a_code_for_a_failure_is_no_score(code, others):
    assert read([code, *others]) == [f"its score is {float(code):g}, which marks a failure", *read(others)]


@pytest.mark.parametrize("cells", [[-1, 1], [-1, 0, 1], [-1, -0.5, 0.7], [-9, -3, 12], [0.97, 3.5, 88]])
def test_a_number_that_fits_its_column_is_a_score(cells):
    assert read(cells) == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([3, 0.97, 12, 88], "0.97 among whole numbers"),
        ([0.2, 0.4, 85], "0.2 among whole numbers"),
        ([-1, 0.97, 88], "0.97 among whole numbers"),
        ([-1, 0, 1, 2], "lowest rating or mark a failure"),
    ],
)
def test_a_number_that_may_mean_something_else_is_an_error(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize("zero", ["\uff10", "\u0660", "\u06f0", "\u0966"])
@given(st.integers(0, 9999))
def test_digits_of_any_script_are_read(zero, number):
    plain = [str(number), f"-{number}.5"]
    theirs = {ord(str(digit)): ord(zero) + digit for digit in range(10)}
    assert parse_scores([cell.translate(theirs) for cell in plain], "it") == parse_scores(plain, "it")


def test_full_width_signs_are_read_and_a_power_is_no_digit():
    cells = [
        "\uff18\uff15\uff05",
        "\uff17\uff0e\uff15\u3000\uff05",
        "\uff0d\uff10\uff0c\uff15",
        "\uff0a\uff05",
        "10\u00b2",
    ]
    assert parse_scores(cells, "it") == [0.85, 0.075, -0.5, "its score is withheld (*%)", "its score is no number"]


def test_a_cell_is_never_taken_from_another_column_or_text(tmp_path):
    rows = [ROWS[0] | {"Score": 1, "score %": 5}, ROWS[1] | {"score %": 77}]
    assert [item.raw for item in mgt_core.score(rows, detectors="scores:column=Score")] == [1, None]
    with pytest.raises(InputError, match="two columns called score"):
        mgt_core.score(rows, detectors="scores")
    with pytest.raises(InputError, match="holds several texts"):
        mgt_core.score([{"human_text": f"a {n}", "ai_text": f"b {n}", "score": n} for n in (1, 2)], detectors="scores")


def test_a_calibrated_table_serves_only_its_own_texts_and_is_never_overwritten(tmp_path):
    folder = mgt_core.train(ROWS, detector=f"scores:file={informative(tmp_path)}").path
    assert mgt_core.evaluate(ROWS, detectors=folder).results[0].metrics["accuracy"].value == 1
    others = [row | {"text": row["text"][::-1]} for row in ROWS]
    with pytest.raises(InputError, match="scores of other texts"):
        mgt_core.evaluate(others, detectors=folder)
    theirs = table(tmp_path / "predictions.json", [(row["id"], 0) for row in ROWS])
    assert mgt_core.evaluate(others, detectors=f"{folder}:file={theirs}").results[0].metrics["recall"].value == 0
    lines = table(tmp_path / "theirs.jsonl", [("h0", 1)])
    for file, options in ((lines, {"out": lines}), (theirs, {"raid": tmp_path, "contact": "a"})):
        with pytest.raises(InputError, match="would replace"):
            mgt_core.score(ROWS, detectors=f"scores:file={file}", **options)
