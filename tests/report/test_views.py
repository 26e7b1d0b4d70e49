import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc

import mgt_core
from mgt_core.report import tables, wording
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.figures import metrics, style
from mgt_core.report.findings import findings, leaderboard, ranked
from mgt_core.report.tasks import sentences
from mgt_core.store.calibration import percent
from tests import synthetic


def test_figures_and_tables_show_the_stored_results(data):
    run = mgt_core.evaluate(data, detectors="stylometric", attacks="typo:rate=1")
    curves = metrics.roc_curves(run).data
    matrices = metrics.confusion_matrices(run.results).data
    for result, curve, matrix in zip(run.results, curves, matrices, strict=True):
        assert auc(curve.x, curve.y) == pytest.approx(result.metrics["auroc"].value)
        counts = {(y, x): int(matrix.text[i][j]) for i, y in enumerate(matrix.y) for j, x in enumerate(matrix.x)}
        assert counts["human", "flagged"] == result.confusion.false_machine
        assert counts["machine", "passed"] == result.confusion.false_human

    headline, quality = tables.low_rate_table(run.results), tables.quality_table(run.results)
    assert headline.headers[2:5] == ["TPR at 1% FPR", "TPR at 0.1% FPR", "Refused"]
    assert headline.rows[0][2].text == "n/a (1)"
    assert "needs 100 scored human texts" in headline.notes[0]
    shown = dict(zip(quality.headers, quality.rows[1], strict=True))
    for header in ("Accuracy", "Precision", "Recall", "FPR"):
        value = run.results[1].metrics[header.lower()].value
        assert shown[header].text == ("n/a (1)" if value is None else f"{value:.1%}")


def test_a_raw_score_is_never_worded_as_a_probability(model):
    [answer] = mgt_core.detect(synthetic.text(0), detectors=f"fast-detectgpt:model={model}")
    assert "%" not in str(wording.facts(answer))
    assert "not a probability" in wording.lead(answer)[0]


def test_a_share_is_not_rounded_to_nothing_or_everything():
    assert list(map(percent, (0, 0.0001, 0.5, 0.9999, 1))) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


@given(st.text("abc \u0430"), st.text("abc \u0430"))
def test_marked_changes_spell_both_texts(before, after):
    left, right = mark_changes(before, after)
    assert ["".join(text for text, _ in runs).replace("␣", " ") for runs in (left, right)] == [before, after]
    assert [run for run in left if not run[1]] == [run for run in right if not run[1]]


@pytest.mark.parametrize(
    ("after", "marks"),
    [
        ("o\u200bne two. Three", [("⟨ZWSP⟩", "U+200B ZERO WIDTH SPACE")]),
        ("one\u00ad two. Three", [("⟨U+00AD⟩", "U+00AD SOFT HYPHEN")]),
        ("\u043ene two. Three", [("\u043e", "U+043E CYRILLIC SMALL LETTER O")]),
        ("one  two. Three", [("␣", "changed")]),
        ("one two.\n\nThree", [("¶\n¶\n", "changed")]),
        ("one two. Several", [("Several", "changed")]),
    ],
)
def test_a_change_that_a_page_would_hide_is_shown_and_named(after, marks):
    assert [run for run in mark_changes("one two. Three", after)[1] if run[1]] == marks


def test_the_heat_map_and_the_strength_curves_show_the_stored_rates(data, model):
    attacks = ["zero-width:rate=[0.5,0.02]", "typo", "typo:rate=1+homoglyph:rate=[0.1,0.2]"]
    run = mgt_core.evaluate(data, detectors=f"log-rank:model={model}", attacks=attacks, defend=True)
    caught = {(r.defended, r.attack): r.metrics["caught_attacked" if r.attack else "recall"].value for r in run.results}
    names = list(dict.fromkeys(result.attack for result in run.results))
    for defended, panel in enumerate(metrics.heat_map(run.results).data):
        assert [row[0] for row in panel.z] == [caught[bool(defended), name] for name in names]
    plain, defended, chained, _ = metrics.strength_curves(run).data
    order = [None, "zero-width:rate=0.02", "zero-width:rate=0.5"]
    assert (plain.x, chained.x) == ((0, 0.02, 0.5), (0.1, 0.2))
    assert plain.y == tuple(caught[False, name] for name in order) != defended.y
    assert defended.y == tuple(caught[True, name] for name in order)
    assert [len(curve.x) > 1 for curve in metrics.roc_curves(run).data] == [True] * 12


@pytest.mark.parametrize(("width", "lines"), [(16, 2), (22, 3), (26, 2), (44, 1)])
@pytest.mark.parametrize(
    "name",
    [
        "fast-detectgpt:model=EleutherAI/gpt-neo-125m,reference=openai-community/gpt2",
        "zero-width:rate=0.02+homoglyph:rate=0.3",
        "essays by second-language writers",
    ],
)
def test_a_chart_s_label_never_breaks_a_word(name, width, lines):
    shown = style.label(name, width, lines).split("<br>")
    assert len(shown) <= lines
    assert max(map(len, shown)) <= width
    assert set(re.findall(r"[\w.]+", " ".join(shown))) <= set(re.findall(r"[\w.]+", name))
    assert "…" in "".join(shown) or "".join(shown).replace(" ", "") == name.replace(" ", "")


@given(st.floats(-1e6, 1e6))
def test_a_certified_threshold_is_short_and_never_lower_than_the_true_one(threshold):
    shown = wording.in_full(wording.rounded_up(threshold))
    assert threshold <= float(shown) == pytest.approx(threshold, rel=1e-5)
    assert len(re.sub(r"e.*|\D", "", shown).strip("0").lstrip("9")) <= 6


def test_a_score_just_above_its_threshold_is_seen_to_be_above_it():
    assert wording.told_apart(0.41768361234, 0.41768360247213) == ("0.41768361", "0.4176836")
    assert wording.told_apart(1 / 3, 2 / 3) == ("0.3333", "0.6667")


def test_of_two_equal_detectors_neither_ranks_first():
    rows = [row | {"copy": row["strong"]} for row in synthetic.scored(40)]
    run = mgt_core.evaluate(rows, detectors="scores:column=[strong,copy,weak]", split="none")
    assert "scores:column=strong and scores:column=copy tie for the highest AUROC" in findings(run).overall
    assert "ranks first" not in findings(run).overall
    assert [row[0].detail for row in leaderboard(run).rows] == ["tied", "tied", ""]
    assert "tie for the highest AUROC" in next(sentences.leader(ranked(run), "auroc", "AUROC"))


def test_a_text_that_is_not_flagged_is_not_told_that_it_outscores_people():
    texts = [record.text for record in mgt_core.load_data("example") if record.label == 0][:20]
    unflagged = [answer for answer in mgt_core.detect(texts) if answer.verdict in ("human", "inconclusive")]
    assert len({answer.verdict for answer in unflagged}) == 2
    for answer in unflagged:
        said = wording.describe_standing(answer)
        assert f"About {1 - answer.standing.share_below:.0%} of them score as high" in said
        assert "no evidence against its writer" in said


def test_a_run_that_was_stored_before_a_metric_existed_still_gets_its_report(data):
    folder = mgt_core.evaluate(data, detectors="stylometric", attacks="typo").path
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    del summary["results"][1]["metrics"]["asr_intact"]
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    assert "that run did not measure it" in (mgt_core.compare(folder).path / "report.html").read_text(encoding="utf-8")
