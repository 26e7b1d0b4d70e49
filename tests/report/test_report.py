"""The whole report and its exports, on synthetic texts with made-up scores."""

import csv
import json
import re

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sklearn.metrics import auc

import mgt_core
from mgt_core.contracts import Analysis, register
from mgt_core.contracts.events import silent
from mgt_core.report import exports
from mgt_core.report.figures import style
from mgt_core.report.page import chapters_of, pieces
from mgt_core.report.tables import Cell, Table
from tests import synthetic

HOSTILE = '=1+1;@SUM(A1) <b id="injected">\\input{x} $y$ %{z} | [a](b) *c*'
texts = st.text() | st.text("\\{}$&#^_~%[]*|<>`-\n a")


def figures_of(run):
    return [piece for piece in pieces(run, chapters_of(run, silent())) if not isinstance(piece, str)]


def test_every_figure_is_drawn_and_a_detector_keeps_its_look_across_data_sets():
    register("length")(lambda texts: list(map(len, texts)))
    specs = ["scores:column=weak", "length", "stylometric"]
    first = mgt_core.evaluate(synthetic.scored(120), detectors=specs, split="1:0:1", transfer="domain")
    merged = mgt_core.compare([first.path, mgt_core.evaluate(synthetic.scored(60), detectors=specs[::-1]).path])
    drawn = figures_of(merged)
    assert {name for name, _ in drawn} == {
        "lengths", "transfer", "bars", "confusion", "scores", "roc", "low-rates", "trust", "probabilities", "bands",
        "cost", "time", "times", "audit",
    }  # fmt: skip
    traces = [trace for _, figure in drawn for trace in figure.data if trace.name in specs]
    looks = {(trace.name, trace.line.color or trace.marker.color) for trace in traces}
    assert (len(traces) > 20, looks) == (True, set(zip(specs, style.COLOURS, strict=False)))
    assert len({str(style.line_of(n)) for n in range(26)}) == len({str(style.marker_of(n)) for n in range(26)}) == 26

    frame, own = first.frame(), dict(figures_of(first))
    humans = frame[(frame.detector == specs[0]) & (frame.label == 0)].probability.dropna()
    assert [trace.customdata[0] for trace in own["bands"].data[:5]] == np.histogram(humans, 5, (0, 1))[0].tolist()
    assert list(own["bars"].data[3].x) == [result.metrics["f1"].value for result in first.results]


def test_a_long_curve_is_thinned_without_changing_its_shape():
    run = mgt_core.evaluate(synthetic.scored(1500), detectors="scores:column=strong", split="none")
    figures = dict(figures_of(run))
    [curve], logarithmic = figures["roc"].data, figures["low-rates"].data[0]
    assert (len(curve.x) <= 302, auc(curve.x, curve.y)) == (
        True,
        pytest.approx(run.results[0].metrics["auroc"].value, abs=1e-3),
    )
    assert logarithmic.x[0] == pytest.approx(1 / 1500)
    assert logarithmic.y[logarithmic.x <= 0.001].max() == pytest.approx(run.results[0].metrics["tpr@0.001"].value)


def test_the_exports_hold_the_summary_s_numbers_and_no_name_is_run(tmp_path):
    rows = [
        row | {"source": HOSTILE if n % 4 < 2 else "-2+3", HOSTILE: n % 3} for n, row in enumerate(synthetic.scored(80))
    ]
    run = mgt_core.evaluate(
        rows, detectors=["scores:column=strong", "scores:column=twin"], by=HOSTILE, split="1:0:1", transfer="source"
    )
    folder = run.path / "tables"
    table, auroc = pd.read_csv(folder / "results.csv"), run.results[1].metrics["auroc"]
    assert table.loc[1, ["auroc", "auroc_low", "auroc_high"]].tolist() == pytest.approx(
        [auroc.value, auroc.low, auroc.high]
    )
    assert json.loads((folder / "tables.json").read_text("utf-8"))["results"][1]["auroc"] == auroc.value
    files = list(run.path.rglob("*.csv"))
    assert len(files) == 5
    for file in files:
        with file.open(encoding="utf-8", newline="") as stream:
            cells = {cell for row in csv.reader(stream) for cell in row}
        assert all(re.fullmatch(r"-[\d.e-]+", cell) for cell in cells if cell.startswith(("=", "+", "-", "@")))
    tex = (folder / "tables.tex").read_text("utf-8")
    assert "\\input" not in tex
    assert f"{auroc.value:.3f}" in tex
    assert 'id="injected"' not in (run.path / "report.html").read_text("utf-8")
    assert not re.search(
        "<(b|a|em)[ >]", MarkdownIt().enable("table").render((folder / "tables.md").read_text("utf-8"))
    )


@given(texts)
def test_any_name_stays_text_in_markdown_latex_and_plotly(text):
    page = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .render(exports.markdown_table(Table("t", "", ["h"], [[Cell(text)]])))
    )
    assert re.findall(r"<(\w+)", page) == ["h2", "table", "thead", "tr", "th", "tbody", "tr", "td"]
    bare = re.sub(r"\\(text[a-z]+|dots)\{\}|\$\\(times|geq)\$|\\[#$%&_{}]|\{[][*]?\}", "", exports.escape_latex(text))
    assert not set(bare) & set("\\{}$&#^_~%[*\n")
    assert not re.search("<|%{", style.label(text).replace("<br>", ""))


def test_an_analysis_of_the_user_s_joins_the_report_and_its_failure_costs_nothing():
    @register("by-writer")
    class ByWriter(Analysis):
        """Mean scores."""

        def run(self, predictions):
            means = predictions.groupby("meta.writer").score.mean()
            return [f"<i>{len(predictions)} rows", means, go.Figure(go.Bar(y=means), {"title": "Own figure"})]

    @register("broken")
    class Broken(Analysis):
        def run(self, predictions):
            return predictions["missing"]

    run = mgt_core.evaluate(synthetic.scored(20), detectors="scores:column=strong", split="none")
    page = (run.path / "report.html").read_text("utf-8")
    assert all(
        part in page for part in ("&lt;i&gt;40 rows", ">meta.writer</th>", "Own figure", "broken failed: KeyError")
    )
    assert "| second |" in (run.path / "tables/tables.md").read_text("utf-8")
