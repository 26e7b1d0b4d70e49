"""What each attack achieves, against what it does to the text."""

import plotly.graph_objects as go

from mgt_core.report.figures.style import Figure, add_curve, error_bars, label, styled
from mgt_core.store.evaluations import Evaluation, Result


def evasion_against_damage(run: Evaluation) -> Figure | None:
    """A point for each detector and attack. The attacks to fear lie at the top left."""
    edited = {each.attack: each.damage.get("visible_edit_rate") for each in run.summary.attacks}
    by_detector: dict[tuple[str, bool], list[Result]] = {}
    for result in run.results:
        if edited.get(result.attack or "") is not None and result.metric("asr").value is not None:
            by_detector.setdefault((result.detector, result.defended), []).append(result)
    if len({result.attack for results in by_detector.values() for result in results}) < 2:
        return None
    figure = go.Figure()
    for results in by_detector.values():
        rates = [result.metrics["asr"] for result in results]
        add_curve(
            figure,
            run,
            results[0],
            mode="markers",
            x=[edited[str(result.attack)] for result in results],
            y=[rate.value for rate in rates],
            error_y=error_bars(rates),
            text=list(map(_described, results)),
            hovertemplate="%{text}<br>%{y:.0%} escape, with %{x:.0%} of the characters edited",
        )
    figure.update_xaxes(title="Characters edited, as a reader sees them", tickformat=".0%", rangemode="tozero")
    figure.update_yaxes(title="Caught texts that escape, intact or not", tickformat=".0%", range=[-0.03, 1.03])
    return styled(figure, "Evasion against damage", height=460)


def _described(result: Result) -> str:
    intact = result.metric("asr_intact").value
    return label(str(result.attack)) + ("" if intact is None else f"<br>{intact:.0%} escape intact")
