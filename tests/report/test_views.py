import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc

import mgt_core
from mgt_core.report import figures, tables, wording
from mgt_core.report.changes import mark_changes
from tests import synthetic


def test_figures_and_tables_show_the_stored_results(data):
    run = mgt_core.evaluate(data, detectors="stylometric", attacks="typo:rate=1")
    curves = figures.roc_curves(run.results, run.predictions).data
    matrices = figures.confusion_matrices(run.results).data
    for result, curve, matrix in zip(run.results, curves, matrices, strict=True):
        assert auc(curve.x, curve.y) == pytest.approx(result.metrics["auroc"].value)
        cells = {(y, x): int(matrix.text[i][j]) for i, y in enumerate(matrix.y) for j, x in enumerate(matrix.x)}
        assert cells["human", "flagged"] == result.confusion.false_machine
        assert cells["machine", "passed"] == result.confusion.false_human

    headline, quality, *_ = tables.result_tables(run.results)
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
    assert "not a probability" in wording.caveat(answer)


def test_a_share_is_not_rounded_to_nothing_or_everything():
    assert list(map(tables.percent, (0, 0.0001, 0.5, 0.9999, 1))) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


@given(st.text("abc "), st.text("abc "))
def test_marked_changes_spell_both_texts(before, after):
    left, right = mark_changes(before, after)
    assert ["".join(text for text, _ in runs) for runs in (left, right)] == [before, after]
    assert [run for run in left if not run[1]] == [run for run in right if not run[1]]
