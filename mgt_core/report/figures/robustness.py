"""Figures of how detectors stand up to attacks."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from plotly.subplots import make_subplots

from mgt_core.contracts import Metric
from mgt_core.report.figures.style import Figure, add_curve, grid, label, share_map, styled, ticks
from mgt_core.report.wording import CLEAN, DEFENDED, short_name
from mgt_core.store.evaluations import NOT_TESTED, AttackSummary, Evaluation, Result

_CAUGHT = "Machine texts flagged at the fixed threshold"
_MOST_SWEEPS = 12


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
