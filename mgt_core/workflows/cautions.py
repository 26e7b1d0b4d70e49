"""Warnings about a result whose numbers would mislead."""

import numpy as np
from scipy.stats import fisher_exact

from mgt_core.contracts import HUMAN, Monitor
from mgt_core.data.columns import values_of
from mgt_core.data.long_values import shown
from mgt_core.report.cells import percent
from mgt_core.stats.comparisons import LEVEL
from mgt_core.stats.intervals import numbered
from mgt_core.store.evaluations import Result
from mgt_core.store.predictions import Outcomes

FEW_TEXTS = 30
_REFUSAL_GAP = 0.02


def warn_of_result(result: Result, own: Outcomes, monitor: Monitor) -> None:
    subject = f"{result.detector}{' (defended)' * result.defended} on {result.dataset}" + (
        f" under {result.attack}" if result.attack else ""
    )
    if result.untested:
        monitor.warn(f"{subject}: {result.untested}.")
        return
    scores, high = own.score[own.scored], result.metrics["auroc"].high
    if own.was_refused.all():
        monitor.warn(f"{subject} refused every text ({'; '.join(result.refusal_reasons)}).")
    elif len(scores) > 1 and np.ptp(scores) == 0:
        monitor.warn(f"{subject} gave every text the same score.")
    elif result.attack is None and high is not None and high < 0.5:
        monitor.warn(f"{subject} looks inverted: it scores human texts above machine texts.")
    if cut := int((own.share_read < 1).sum()):
        monitor.warn(f"{subject} read only the start of {cut:,} texts; predictions.csv gives the share read.")

    counts = [[result.n_refused_human, result.n_human], [result.n_refused_machine, result.n_machine]]
    if result.n_refused and all(map(sum, counts)):
        human, machine = (refused / (refused + scored) for refused, scored in counts)
        if abs(human - machine) >= _REFUSAL_GAP and fisher_exact(np.array(counts)).pvalue < LEVEL:
            monitor.warn(
                f"{subject} refused {percent(human)} of the human texts but {percent(machine)} of the machine texts, "
                "so its rates describe only the texts that it accepts."
            )
    if result.certificate:
        for band in (band for band in result.certificate.bands if band.threshold is None):
            if count := sum(map(band.holds, own.subjects.words[own.scored].tolist())):
                monitor.warn(f"{subject} is not certified for {band.name}, the length of {count:,} test texts.")
        if column := result.certificate.column:
            tested = {*values_of(column, [each for each in own.subjects.items if each.label == HUMAN])}
            known = {shown(column, group) for group in result.certificate.groups}
            if new := sorted({shown(column, value) for value in tested} - known):
                whose = f"whose {column} is {' or '.join(new[:5])}"
                monitor.warn(f"{subject} is not certified for the human texts {whose}.")
    if result.attack is None:
        labels, families = own.subjects.labels, own.subjects.families
        sizes = {name: numbered(families[side])[0] for name, side in (("human", ~labels), ("machine", labels))}
        if few := [
            f"{size} unrelated {name} text{'s' * (size > 1)}" for name, size in sizes.items() if 0 < size < FEW_TEXTS
        ]:
            monitor.warn(f"Only {' and '.join(few)} of {result.dataset} were tested: too few to conclude from.")
