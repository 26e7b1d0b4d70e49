"""Figures with a curve, a bar or a row for each detector, on clean texts and under attack."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import Metric
from mgt_core.report.figures import style
from mgt_core.report.figures.style import Figure, Place, add_curve, beside, grid, label, share_map, styled, ticks
from mgt_core.report.wording import CLEAN, DEFENDED, short_name, title_of
from mgt_core.stats import metrics
from mgt_core.stats.intervals import Flags, Floats
from mgt_core.store.evaluations import LENGTH, NOT_TESTED, AttackSummary, Evaluation, Result, Transfer
from mgt_core.store.predictions import UNDECIDED, Outcomes

# A browser takes seconds for each dozen panels. The tables always hold every result.
_MOST_PANELS, _MOST_MATRICES = 12, 32
_POINTS = 150
_SHARES = {"range": [-0.02, 1.02], "tickformat": ".0%"}
_GUIDE = {"color": "#bbb", "dash": "dot"}
_BARS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_LOG = {"type": "log", "dtick": 1, "exponentformat": "none"}
_CAUGHT = "Machine texts flagged at the fixed threshold"
_MOST_SWEEPS = 12


def _condition_name(result: Result) -> str:
    attack = result.attack or CLEAN
    return f"{attack}, {DEFENDED}" if result.defended else attack


def _first_of(name: str, shown: int, total: int) -> str:
    return f"{name} (the first {shown} of {total})" if shown < total else name


def _thinned(x: Floats, y: Floats) -> dict[str, Any]:
    """Points of the curve itself, spread evenly along it, and densely at its start for a logarithmic axis."""
    if len(x) > 2 * _POINTS:
        way = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y))))
        even = way.searchsorted(np.linspace(0, way[-1], _POINTS))
        early = x.searchsorted(np.geomspace(x[x > 0][0], x[-1], _POINTS), "right") - 1
        kept = np.unique(np.r_[0, even, early, len(x) - 1].clip(0, len(x) - 1))
        x, y = x[kept].astype(np.float32), y[kept].astype(np.float32)
    return {"x": x, "y": y}


def _scored(outcomes: Outcomes) -> tuple[Flags, Floats]:
    """The labels and scores of the texts that have a score."""
    return outcomes.subjects.labels[outcomes.scored], outcomes.score[outcomes.scored]


def _with_auroc(pairs: Iterable[tuple[Result, Outcomes]]) -> list[tuple[Result, Outcomes]]:
    return [(result, outcomes) for result, outcomes in pairs if result.metrics["auroc"].value is not None]


def roc_curves(run: Evaluation) -> Figure | None:
    """A panel for each condition of one data set. None if no result has both classes."""
    if not (drawn := _with_auroc(zip(run.results, run.outcomes, strict=True))):
        return None
    attacks = list(dict.fromkeys(result.attack for result in run.results))
    by_attack = sorted((result for result, _ in drawn), key=lambda result: attacks.index(result.attack))
    conditions = list(dict.fromkeys(map(_condition_name, by_attack)))
    shown = conditions[:_MOST_PANELS]
    figure, places = grid(list(map(label, shown)), 2, 360, 100)
    for result, outcomes in drawn:
        if (condition := _condition_name(result)) in shown:
            hover = f"FPR %{{x:.1%}}, TPR %{{y:.1%}}<br>AUROC {result.metrics['auroc'].value:.3f}"
            points, place = _thinned(*metrics.roc(*_scored(outcomes))), places[shown.index(condition)]
            add_curve(figure, run, result, False, hovertemplate=hover, **points, **place)
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line=_GUIDE, row="all", col="all")
    figure.update_xaxes(title="False-positive rate", **_SHARES).update_yaxes(**_SHARES)
    figure.update_yaxes(title="True-positive rate", col=1)
    return styled(figure, _first_of("ROC curves", len(shown), len(conditions)))


def low_rate_curves(run: Evaluation) -> Figure | None:
    """The ROC on a logarithmic axis, which starts at one human text, beside precision against recall."""
    if not (drawn := _with_auroc(run.main)):
        return None
    figure, (left, right) = grid(["ROC, with a logarithmic axis", "Precision and recall"], 2, 360)
    for result, outcomes in drawn:
        x, y = metrics.roc(*_scored(outcomes))
        if x[x > 0][0] > 1 / result.n_human:  # a line from a rate of 0 cannot be drawn, so it gets a point on its way
            at = int((x == 0).sum())
            x, y = np.insert(x, at, 1 / result.n_human), np.insert(y, at, y[at - 1])
        steps = _thinned(x[x > 0], y[x > 0]) | {"line_shape": "hv"}
        add_curve(figure, run, result, hovertemplate="FPR %{x:.2%}, TPR %{y:.1%}", **steps, **left)
        points = _thinned(*metrics.precision_recall(*_scored(outcomes)))
        add_curve(figure, run, result, hovertemplate="recall %{x:.1%}, precision %{y:.1%}", **points, **right)
    least = np.log10(1 / max(2, *(result.n_human for result, _ in drawn)))
    rates = [10.0**-power for power in range(8)]
    axis = {"tickvals": rates, "ticktext": [np.format_float_positional(100 * t, 6, trim="-") + "%" for t in rates]}
    figure.update_xaxes(title="False-positive rate", type="log", range=[least - 0.03, 0.03], **axis, **left)
    figure.update_xaxes(title="Recall", **_SHARES, **right).update_yaxes(title="Precision", **_SHARES, **right)
    figure.update_yaxes(title="True-positive rate", **_SHARES, **left)
    return styled(figure, "At low false-positive rates")


def trust_curves(run: Evaluation) -> Figure | None:
    """Whether a probability means what it says, and whether errors lie near the threshold."""
    if not (drawn := [(r, outcomes) for r, outcomes in run.main if r.confusion]):
        return None
    figure, (left, right) = grid(["Reliability", "Risk and coverage"], 2, 360)
    for result, outcomes in drawn:
        labels, decided = outcomes.subjects.labels, outcomes.prediction != UNDECIDED
        if result.metric("ece").value is not None:
            stated, true, counts = metrics.reliability(labels[outcomes.scored], outcomes.probability[outcomes.scored])
            hover = "%{customdata:,} texts at %{x:.0%}: %{y:.0%} are machine"
            points = {"x": stated, "y": true, "customdata": counts}
            add_curve(figure, run, result, mode="lines+markers", hovertemplate=hover, **points, **left)
        distance = np.abs(outcomes.score - np.nan_to_num(outcomes.threshold, nan=result.threshold or 0))
        points = _thinned(*metrics.risk_coverage((outcomes.prediction != labels)[decided], distance[decided]))
        hover = "deciding %{x:.0%} of the texts: %{y:.1%} wrong"
        add_curve(figure, run, result, hovertemplate=hover, **points, **right)
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=_GUIDE, showlegend=False, hoverinfo="skip", **left)
    figure.update_xaxes(title="Stated probability", **_SHARES, **left)
    figure.update_yaxes(title="Share that is machine text", **_SHARES, **left)
    figure.update_xaxes(title="Texts decided, the clearest first", **_SHARES, **right)
    figure.update_yaxes(title="Errors among them", rangemode="nonnegative", tickformat=".0%", **right)
    return styled(figure, "How far the scores can be trusted")


def f1_by_length(run: Evaluation) -> Figure | None:
    """Each detector's F1 in each band of lengths."""
    figure = go.Figure()
    hover = "F1 %{y:.3f} (%{customdata[0]:.3f} to %{customdata[1]:.3f})"
    for result, _ in run.main:
        bands = {part.value: part.metrics["f1"] for part in run.slices_of(result) if part.column == LENGTH}
        if f1 := {band: metric for band, metric in bands.items() if metric.value is not None}:
            points = {"y": [m.value for m in f1.values()], "customdata": [(m.low, m.high) for m in f1.values()]}
            add_curve(figure, run, result, x=list(f1), mode="lines+markers", hovertemplate=hover, **points)
    order = list(dict.fromkeys(part.value for part in run.summary.slices if part.column == LENGTH))
    figure.update_xaxes(categoryarray=order).update_yaxes(title="F1", range=[-0.02, 1.02])
    return styled(figure, "F1 by length", height=420) if figure.data else None


def metric_bars(run: Evaluation) -> Figure | None:
    """Accuracy, precision, recall and F1 at each detector's threshold."""
    if not (drawn := [result for result, _ in run.main if result.confusion and result.n_human and result.n_machine]):
        return None
    figure, look = beside(list(_BARS.values()), list(map(title_of, drawn))), style.bars_of(run, drawn)
    for column, key in enumerate(_BARS, 1):
        bars = [result.metrics[key] for result in drawn]
        values = {"x": [m.value for m in bars], "error_x": style.error_bars(bars)}
        figure.add_bar(hovertemplate="%{x:.1%}<extra></extra>", row=1, col=column, **values, **look)
    figure.update_xaxes(range=[0, 1.03], tickformat=".0%", dtick=0.5)
    return styled(figure, "At the threshold, with 95% intervals", showlegend=False)


def _matrices(titles: Sequence[str], columns: int, row_height: int, gap: int) -> tuple[Figure, list[Place], int]:
    """A `grid` with room for titles of several lines, and the top margin that they need."""
    extra = 16 * max(title.count("<br>") for title in titles)
    figure, places = grid(titles, columns, row_height, gap + extra)
    return figure.update_layout(height=figure.layout.height + gap + extra - 60), places, 90 + extra


def confusion_matrices(results: Sequence[Result]) -> Figure | None:
    """A matrix for each result that has a threshold, shaded by each cell's share of its true class."""
    attacks = list(dict.fromkeys(result.attack for result in results))
    every = [(r, r.confusion) for r in sorted(results, key=lambda result: attacks.index(result.attack)) if r.confusion]
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    titles = [f"{label(short_name(r.detector), 26, 2)}<br>{label(_condition_name(r), 26, 2)}" for r, _ in drawn]
    figure, places, top = _matrices(titles, 5, 90, 60)
    for (_, cells), place in zip(drawn, places, strict=True):
        counts = [[cells.false_human, cells.true_machine], [cells.true_human, cells.false_machine]]
        shares = [[count / max(sum(row), 1) for count in row] for row in counts]
        hover = "%{text} %{y} texts %{x} (%{z:.1%})<extra></extra>"
        axes = {"x": ["passed", "flagged"], "y": ["machine", "human"], "textfont": {"size": 13}}
        texts = [[f"{count:,}" for count in row] for row in counts]
        figure.add_trace(style.share_map(shares, texts, hovertemplate=hover, hoverongaps=False, **axes), **place)
    if len(drawn) < 3:
        figure.update_xaxes(constrain="domain", constraintoward="center").update_yaxes(scaleratio=0.4)
        for number in range(1, len(drawn) + 1):
            figure.update_yaxes(scaleanchor=f"x{number}".removesuffix("1"), row=1, col=number)
    return styled(figure, _first_of("Confusion matrices", len(drawn), len(every)), showlegend=None, margin_t=top)


def _balanced_accuracy(cell: Transfer) -> float | None:
    caught, accused = cell.metrics["recall"].value, cell.metrics["fpr"].value
    return None if caught is None or accused is None else (caught + 1 - accused) / 2


def transfer_matrices(transfers: Sequence[Transfer]) -> Figure | None:
    """A matrix for each detector, shaded by the mean of its two rates of being right."""
    every = list(dict.fromkeys((cell.column, title_of(cell)) for cell in transfers))
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    fitted = {column: sorted({cell.fitted_on for cell in transfers if cell.column == column}) for column, _ in drawn}
    tested = {column: sorted({cell.tested_on for cell in transfers if cell.column == column}) for column, _ in drawn}
    tall, wide = max(map(len, fitted.values())), max(map(len, tested.values()))
    figure, places, top = _matrices([label(name, 50, 2) for _, name in drawn], 2 if wide <= 4 else 1, 44 * tall, 100)
    by_place = {(cell.column, title_of(cell), cell.fitted_on, cell.tested_on): cell for cell in transfers}

    def text(cell: Transfer | None) -> str:
        rates = (cell.metrics[key].value if cell else None for key in ("recall", "fpr"))
        return "<br>".join(f"{name} {v:.0%}" for name, v in zip(("TPR", "FPR"), rates, strict=True) if v is not None)

    for (column, name), place in zip(drawn, places, strict=True):
        cells = [[by_place.get((column, name, row, across)) for across in tested[column]] for row in fitted[column]]
        shades = [[_balanced_accuracy(cell) if cell else None for cell in row] for row in cells]
        texts = [list(map(text, row)) for row in cells]
        figure.add_trace(style.share_map(shades, texts, zmin=0.5, hoverongaps=True), **place)
        figure.update_xaxes(**style.ticks([label(value, 16, 2) for value in tested[column]]), **place)
        figure.update_yaxes(**style.ticks([label(value, 16, 2) for value in fitted[column]]), **place)
    figure.update_xaxes(title="Tested on").update_yaxes(title="Fitted on", col=1)
    figure.update_yaxes(autorange="reversed", automargin=True)
    return styled(figure, _first_of("Transfer", len(drawn), len(every)), showlegend=None, margin_t=top)


def quality_against_cost(run: Evaluation) -> Figure | None:
    """Each detector's AUROC against its latency."""
    figure = go.Figure()
    for result, _ in run.main:
        if result.cost and (auroc := result.metrics["auroc"]).value is not None:
            figure.add_scatter(
                x=[result.cost.latency_ms],
                y=[auroc.value],
                error_y=style.error_bars([auroc]) | {"color": "#ccc"},
                mode="markers",
                marker=style.marker_of(run.detectors.index(result.detector), result.defended) | {"size": 11},
                name=label(title_of(result), 32, 2),
                showlegend=True,
                hovertemplate="AUROC %{y:.3f} at %{x:,.2f} ms",
            )
    figure.update_xaxes(title="Milliseconds a text", **_LOG).update_yaxes(title="AUROC")
    return styled(figure, "Quality against cost", height=420) if figure.data else None


def running_times(run: Evaluation) -> Figure | None:
    """For one data set or several: what scoring its test texts would take each detector alone."""
    parts = run.by_dataset().values()
    if not (rows := [(r, outcomes) for part in parts for r, outcomes in part.main if r.cost and not r.defended]):
        return None
    rows.sort(key=lambda row: run.detectors.index(row[0].detector))
    names = [f"{title_of(result)} on {result.dataset}" if len(parts) > 1 else title_of(result) for result, _ in rows]
    figure = beside(["Seconds for the test texts", "Milliseconds a word"], names)
    seconds = [(r.cost.latency_ms if r.cost else 0) * (r.n_human + r.n_machine) / 1000 for r, _ in rows]
    words = [max(int(outcomes.subjects.words[~outcomes.was_refused].sum()), 1) for _, outcomes in rows]
    look = style.bars_of(run, [result for result, _ in rows])
    for column, values in enumerate((seconds, [1000 * s / n for s, n in zip(seconds, words, strict=True)]), 1):
        texts = {"texttemplate": "%{x:,.3~r}", "textposition": "outside", "cliponaxis": False, "hoverinfo": "skip"}
        figure.add_bar(x=values, row=1, col=column, **texts, **look)
        figure.update_xaxes(range=[0, 1.2 * max(values) or 1], row=1, col=column)
    return styled(figure, "Running time", showlegend=False)


def _measure(results: Sequence[Result]) -> str:
    """What the figures plot: the share caught, or without any threshold, the AUROC."""
    return _CAUGHT if any(result.threshold is not None for result in results) else "AUROC"


def _detection(result: Result, measure: str) -> Metric:
    """The measure over the attacked texts that have a clean form, or over all if none has one."""
    if measure != _CAUGHT:
        return result.metrics["auroc"]
    if (paired := result.metrics.get("caught_attacked")) and paired.value is not None:
        return paired
    return result.metrics["recall"]


def _baseline(result: Result, measure: str) -> Metric | None:
    """The clean rate of just the attacked texts. It differs from that of all texts if the attack failed on some."""
    clean = result.metrics.get("caught_clean")
    return clean if measure == _CAUGHT and clean and clean.value is not None else None


def heat_map(results: Sequence[Result]) -> Figure | None:
    """A row for each attack and a column for each detector, without and with the defence."""
    attacks, measure = list(dict.fromkeys(result.attack for result in results)), _measure(results)
    values = {(r.defended, r.attack, r.detector): _detection(r, measure).value for r in results}
    if not any(attacks) or all(value is None for value in values.values()):
        return None
    detectors = list(dict.fromkeys(result.detector for result in results))
    sides = sorted({result.defended for result in results})
    titles = ["With the defence" if side else "Without the defence" for side in sides] if True in sides else None
    figure = make_subplots(1, len(sides), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.02)
    style = ".0%" if measure == _CAUGHT else ".2f"
    texts = {key: "" if value is None else format(value, style) for key, value in values.items()}
    for r in results:
        if (clean := _baseline(r, measure)) and f"{clean.value:.0%}" != texts.get((r.defended, None, r.detector)):
            texts[r.defended, r.attack, r.detector] += f" (from {clean.value:.0%})"
        if r.untested:
            texts[r.defended, r.attack, r.detector] = NOT_TESTED
        elif r.n_unscored:
            texts[r.defended, r.attack, r.detector] += f"<br>{r.n_unscored:,} without a score"
    for column, side in enumerate(sides, 1):
        rows = [[values.get((side, attack, detector)) for detector in detectors] for attack in attacks]
        cells = [[texts.get((side, attack, detector), "") for detector in detectors] for attack in attacks]
        figure.add_trace(share_map(rows, cells), row=1, col=column)
    names, columns = [label(attack or CLEAN, 44) for attack in attacks], [label(short_name(d), 22) for d in detectors]
    figure.update_xaxes(ticklabeloverflow="allow", automargin=True, **ticks(columns))
    figure.update_yaxes(autorange="reversed", automargin=True, **ticks(names))
    height = 220 + len(attacks) * (30 + 12 * max(name.count("<br>") for name in names))
    return styled(figure, f"{measure}, by detector and attack", height=height, showlegend=None)


def _sweeps(attacks: Sequence[AttackSummary]) -> list[tuple[str, str, dict[str, float]]]:
    """Attacks that differ in one number alone: what they share, that parameter, and each one's value of it."""
    groups = defaultdict[tuple[str, str, str], dict[str, float]](dict)
    for attack in attacks:
        title = "+".join(step.name for step in attack.steps)
        for place, step in enumerate(attack.steps):
            for name, value in step.parameters.items():
                if type(value) in (int, float):
                    rest = [other.model_dump() for other in attack.steps]
                    del rest[place]["parameters"][name]
                    axis = f"{step.name}: {name}" if len(rest) > 1 else name
                    groups[title, axis, json.dumps(rest, sort_keys=True)][attack.attack] = value
    varied = [(key, values) for key, values in groups.items() if len(set(values.values())) > 1]
    headings = [key[:2] for key, _ in varied]
    return [
        (f"{title}, as in {next(iter(values))}" if headings.count((title, axis)) > 1 else title, axis, values)
        for (title, axis, _), values in varied
    ]


def strength_curves(run: Evaluation) -> Figure | None:
    """A panel for each sweep. A rate of 0 changes nothing, so the clean rate of the attacked texts stands there."""
    measure = _measure(run.results)
    if not (swept := _sweeps(run.summary.attacks)[:_MOST_SWEEPS]):
        return None
    by_detector = defaultdict[tuple[str, bool], dict[str | None, Result]](dict)
    for result in run.results:
        by_detector[result.detector, result.defended][result.attack] = result
    figure, places = grid([label(title, 60) for title, *_ in swept], 2, 300, 110)
    hover = "%{y:.1%} (%{customdata[0]:.1%} to %{customdata[1]:.1%}) at %{x}"
    for (_, axis, values), place in zip(swept, places, strict=True):
        steps = sorted(values.items(), key=lambda item: item[1])
        for results in by_detector.values():
            known = [(x, _detection(results[attack], measure)) for attack, x in steps if attack in results]
            if all(metric.value is None for _, metric in known):
                continue
            if axis == "rate" and steps[0][1] > 0:
                weakest, clean = results.get(steps[0][0]), results.get(None)
                if start := (weakest and _baseline(weakest, measure)) or (clean and _detection(clean, measure)):
                    known.insert(0, (0, start))
            x, y, ends = zip(*((x, m.value, (m.low, m.high)) for x, m in known if m.value is not None), strict=True)
            result = next(iter(results.values()))
            name = label(short_name(result.detector) + (f", {DEFENDED}" if result.defended else ""))
            points: dict[str, Any] = {"x": x, "y": y, "customdata": ends, "mode": "lines+markers"}
            add_curve(figure, run, result, name=name, hovertemplate=hover, **points, **place)
        figure.update_xaxes(title=label(axis), **place)
    figure.update_yaxes(range=[-0.03, 1.03], tickformat=".0%" if measure == _CAUGHT else ".1f")
    return styled(figure, f"{measure}, against the attack's strength") if figure.data else None
