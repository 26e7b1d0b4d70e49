"""What a report says of the task editing: how often each detector flags a text, by how much of it was changed."""

from collections.abc import Callable, Iterator

from mgt_core.report.figures.style import Figure, add_curve, error_bars, grid, label, styled
from mgt_core.report.findings import Findings, refusals
from mgt_core.report.tables import Row, Table, metric_cell, metric_cells, result_table, tabulate
from mgt_core.report.tasks.sentences import limits, opening, under_worst_attack
from mgt_core.report.wording import CLEAN, correlation, counted, title_of
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.tasks import FlagRate, FlagRates

_KEY = "distance_correlation"
_MOST_PANELS = 6
_FEW = 20
"""The opening sentences pass over a step with fewer texts, if another has enough."""


def findings(run: Evaluation) -> Findings:
    """Put one data set's results into words. No detector ranks first, as flagging an edit may be right or wrong."""
    results = [result for result, _ in run.main]
    about = [(title_of(result), " ".join(_about(result, run))) for result in results]
    overall = opening(run, results, "edited") + (
        " A text's distance is the share of its words that were changed. Whether a light edit should be flagged is "
        "for your rules to say."
    )
    return Findings(overall, about, " ".join(limits(run)))


def _flagged(rate: FlagRate, what: str) -> str:
    return counted(round((rate.flagged.value or 0) * rate.n_texts), rate.n_texts, what, rate.flagged)


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    rates = result.editing
    steps = [each for each in (rates.by_degree or rates.by_distance) if each.distance] if rates else []
    steps = [each for each in steps if each.n_texts >= _FEW] or steps
    if rates and steps and steps[0].flagged.value is not None:
        if rates.originals:
            yield f"It flags {_flagged(rates.originals, 'texts that no machine has touched')}."
        grammar = next((each for each in rates.by_degree if "grammar" in each.name.lower()), None)
        lightest, heaviest = grammar or steps[0], steps[-1]
        when = "When only the grammar was fixed" if grammar else f"After lighter edits ({lightest.name})"
        yield f"{when}, at a mean distance of {percent(lightest.distance)}, it flags {_flagged(lightest, 'texts')}."
        if heaviest is not lightest:
            distance = percent(heaviest.distance)
            yield f"After heavier ones ({heaviest.name}), at {distance}, it flags {_flagged(heaviest, 'texts')}."
    elif steps:
        yield "It flags nothing, as it has no threshold."
    if (rho := result.metrics[_KEY]).value is not None:
        ends = f"{correlation(rho.low or 0)} to {correlation(rho.high or 0)}"
        yield f"The rank correlation of its score with the distance is {correlation(rho.value)} ({ends})."
    yield from refusals(result)
    yield from under_worst_attack(result, run, "recall", "flag rate for edited texts", percent)


def _rate_table(run: Evaluation, title: str, header: str, steps: Callable[[FlagRates], list[FlagRate]]) -> Table:
    """A row for each step, and a column for each detector."""
    results = {title_of(result): result.editing for result, _ in run.main if result.editing and steps(result.editing)}
    by_name = {name: {r.name: r for r in (each.originals, *steps(each)) if r} for name, each in results.items()}
    shared = sorted({r.name: r for own in by_name.values() for r in own.values()}.values(), key=lambda r: r.distance)

    def row(step: FlagRate) -> Row:
        own = {name: rates[step.name] for name, rates in by_name.items() if step.name in rates}
        fewest, most = (pick(rate.n_texts for rate in own.values()) for pick in (min, max))
        cells: Row = {header: step.name, "Mean distance": percent(step.distance)}
        cells["Texts scored"] = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        return cells | {f"Flagged by {n}": metric_cell(own[n].flagged) if n in own else "no score" for n in by_name}

    return tabulate(title, "At each detector's threshold, which was fixed before the test.", map(row, shared), left=1)


def tables(run: Evaluation) -> list[Table]:
    """The flag rates by strength and by distance, and the correlations."""
    columns = {"Rank correlation": _KEY, "Edited texts flagged": "recall", "Originals flagged": "fpr"}
    caption = "Spearman's correlation over the edited texts. Near 1, the score says how much a text was edited."
    return [
        _rate_table(run, "Flagged, by strength of the edit", "Strength", lambda rates: rates.by_degree),
        _rate_table(run, "Flagged, by distance from the original", "Distance", lambda rates: rates.by_distance),
        result_table("Score against distance", caption, run.results, lambda result: metric_cells(result, columns)),
    ]


def flag_curves(run: Evaluation) -> Figure | None:
    """Each detector's flag rate against the distance, with a panel for each attack. The originals stand at 0."""
    drawn = [(result, result.editing) for result in run.results if result.editing and result.confusion]
    if not (attacks := list(dict.fromkeys(result.attack for result, _ in drawn))[:_MOST_PANELS]):
        return None
    figure, places = grid([label(attack or CLEAN) for attack in attacks], 2, 360, 110)
    for result, rates in (pair for pair in drawn if pair[0].attack in attacks):
        steps = [each for each in rates.by_distance if each.distance or not rates.originals]
        steps = [rates.originals, *steps] if rates.originals else steps
        add_curve(
            figure,
            run,
            result,
            x=[step.distance for step in steps],
            y=[step.flagged.value for step in steps],
            error_y=error_bars([step.flagged for step in steps]) | {"color": None},
            customdata=[step.n_texts for step in steps],
            mode="lines+markers",
            hovertemplate="%{y:.1%} of %{customdata:,} texts, at a distance of %{x:.0%}",
            **places[attacks.index(result.attack)],
        )
    figure.update_xaxes(title="Distance from the original", tickformat=".0%")
    figure.update_yaxes(range=[-0.03, 1.03], tickformat=".0%").update_yaxes(title="Texts flagged", col=1)
    return styled(figure, "Flag rate against distance, with 95% intervals")
