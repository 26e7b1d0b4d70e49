"""Figures of how detectors stand up to attacks."""

import json
from collections import defaultdict
from collections.abc import Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import Metric
from mgt_core.report.cells import CLEAN, DEFENDED, short_name
from mgt_core.report.figures.style import SHARE_CELLS, Figure, grid, label, line_of, marker_of, styled
from mgt_core.store.analyses import NOT_TESTED, AttackSummary
from mgt_core.store.evaluations import Evaluation, Result

_CAUGHT = "Machine texts flagged at the fixed threshold"
_MOST_SWEEPS = 12


def _measure(results: Sequence[Result]) -> str:
    return _CAUGHT if any(result.threshold is not None for result in results) else "AUROC"


def _detection(result: Result, measure: str) -> Metric:
    """Of the attacked texts with a score: those that have a clean form, or if none has, all."""
    if measure != _CAUGHT:
        return result.metrics["auroc"]
    if (paired := result.metrics.get("caught_attacked")) and paired.value is not None:
        return paired
    return result.metrics["recall"]


def _baseline(result: Result, measure: str) -> Metric | None:
    """The clean rate of the very texts that were attacked. It is not that of all if the attack failed on some."""
    own = result.metrics.get("caught_clean")
    return own if measure == _CAUGHT and own and own.value is not None else None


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
        if (own := _baseline(r, measure)) and f"{own.value:.0%}" != texts.get((r.defended, None, r.detector)):
            texts[r.defended, r.attack, r.detector] += f" (from {own.value:.0%})"
        if r.untested:
            texts[r.defended, r.attack, r.detector] = NOT_TESTED
        elif r.n_unscored:
            texts[r.defended, r.attack, r.detector] += f"<br>{r.n_unscored:,} without a score"
    for column, side in enumerate(sides, 1):
        rows = [[values.get((side, attack, detector)) for detector in detectors] for attack in attacks]
        panel = go.Heatmap(
            z=rows,
            text=[[texts.get((side, attack, detector), "") for detector in detectors] for attack in attacks],
            texttemplate="%{text}",
            hovertemplate="%{text}<extra></extra>",
            **SHARE_CELLS,
        )
        figure.add_trace(panel, row=1, col=column)
    # Ticks by number keep two labels apart that are cut to the same text.
    plain = {"showgrid": False, "zeroline": False, "automargin": True}
    names, columns = [label(each or CLEAN, 44) for each in attacks], [label(short_name(d), 22) for d in detectors]
    figure.update_xaxes(tickvals=list(range(len(detectors))), ticktext=columns, ticklabeloverflow="allow", **plain)
    figure.update_yaxes(tickvals=list(range(len(attacks))), ticktext=names, autorange="reversed", **plain)
    lines = max(name.count("<br>") for name in names)
    return styled(figure, f"{measure}, by detector and attack", 220 + len(attacks) * (30 + 12 * lines))


def sweeps(attacks: Sequence[AttackSummary]) -> list[tuple[str, str, dict[str, float]]]:
    """Attacks that differ in one number alone: what they share, that parameter, and each one's value of it."""
    found = defaultdict[tuple[str, str, str], dict[str, float]](dict)
    for each in attacks:
        for place, step in enumerate(each.steps):
            for name, value in step.parameters.items():
                if type(value) in (int, float):
                    rest = [other.model_dump() for other in each.steps]
                    del rest[place]["parameters"][name]
                    axis = f"{step.name}: {name}" if len(rest) > 1 else name
                    found["+".join(s.name for s in each.steps), axis, json.dumps(rest, sort_keys=True)][each.attack] = (
                        value
                    )
    varied = [(key, values) for key, values in found.items() if len(set(values.values())) > 1]
    plain = [key[:2] for key, _ in varied]
    return [
        (f"{title}, as in {next(iter(values))}" if plain.count((title, axis)) > 1 else title, axis, values)
        for (title, axis, _), values in varied
    ]


def strength_curves(run: Evaluation) -> Figure | None:
    """A panel for each sweep. A rate of 0 changes nothing, so the clean rate of the attacked texts stands there."""
    summary, detectors = run.summary, run.detectors
    swept, measure = sweeps(summary.attacks)[:_MOST_SWEEPS], _measure(summary.results)
    if not swept:
        return None
    metrics = {(r.detector, r.defended, r.attack): _detection(r, measure) for r in summary.results}
    baselines = {(r.detector, r.defended, r.attack): _baseline(r, measure) for r in summary.results}
    figure, places, height = grid([label(title, 60) for title, *_ in swept], 2, 300, 110)
    in_legend = set()
    for (_, axis, values), place in zip(swept, places, strict=True):
        steps = sorted(values.items(), key=lambda item: item[1])
        for detector, defended in dict.fromkeys(key[:2] for key in metrics):
            known = [(x, metrics.get((detector, defended, attack))) for attack, x in steps]
            if all(metric is None or metric.value is None for _, metric in known):
                continue
            if axis == "rate" and steps[0][1] > 0:
                own = baselines.get((detector, defended, steps[0][0]))
                known.insert(0, (0, own or metrics.get((detector, defended, None))))
            points = [(x, m.value, m.low, m.high) for x, m in known if m and m.value is not None]
            index = detectors.index(detector)
            curve = go.Scatter(
                x=[x for x, *_ in points],
                y=[value for _, value, *_ in points],
                customdata=[interval for _, _, *interval in points],
                mode="lines+markers",
                name=label(short_name(detector) + f", {DEFENDED}" * defended),
                legendgroup=f"{index} {defended}",
                showlegend=(index, defended) not in in_legend,
                line=line_of(index),
                opacity=0.5 if defended else 1,
                marker=marker_of(index, defended),
                hovertemplate="%{y:.1%} (%{customdata[0]:.1%} to %{customdata[1]:.1%}) at %{x}",
            )
            figure.add_trace(curve, **place)
            in_legend.add((index, defended))
        figure.update_xaxes(title=label(axis), **place)
    if not in_legend:
        return None
    figure.update_yaxes(range=[-0.03, 1.03], tickformat=".0%" if measure == _CAUGHT else ".1f")
    return styled(figure, f"{measure}, against the attack's strength", height, showlegend=True)
