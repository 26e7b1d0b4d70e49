"""How far results move between runs that differ in their seed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from mgt_core.report.cells import CLEAN, DEFENDED, Cell, Cells, Table, decimal, percent, short_name
from mgt_core.store.evaluations import Evaluation, Result

_SHOWN: dict[str, tuple[str, Callable[[float], str]]] = {
    "AUROC": ("auroc", decimal),
    "TPR at 1% FPR": ("tpr@0.01", percent),
    "TPR at its threshold": ("recall", percent),
    "FPR at its threshold": ("fpr", percent),
}


def seeds_table(run: Evaluation) -> Table:
    """Merging tells runs apart by adding their names to data sets and detectors, which this takes off again."""
    suffixes = [f" ({name})" for name in run.summary.config.get("runs", ())]
    digests = {data.name: data.sha256 for data in run.summary.data}
    names = {digest: name for name, digest in reversed(digests.items())}
    groups = defaultdict(list)
    for result in run.results:
        label = result.detector.rstrip("+")
        detector = next((label.removesuffix(each) for each in suffixes if label.endswith(each)), result.detector)
        data = names.get(digests.get(result.dataset, ""), result.dataset)
        groups[data, detector, result.defended, result.attack].append(result)
    cells = Cells()
    rows = [
        [
            *(Cell(short_name(detector), DEFENDED * defended), Cell(data), Cell(attack or CLEAN), Cell(str(len(own)))),
            *(_spread(own, key, style, cells) for key, style in _SHOWN.values()),
        ]
        for (data, detector, defended, attack), own in groups.items()
        if len({result.seed for result in own}) == len(own) > 1
    ]
    caption = (
        "The mean over the seeds, and under it the lowest and highest value. That range is no confidence interval."
    )
    return Table("Over seeds", caption, ["Detector", "Data set", "Attack", "Seeds", *_SHOWN], rows, cells.notes, left=3)


def _spread(results: Sequence[Result], key: str, style: Callable[[float], str], cells: Cells) -> Cell:
    metrics = [result.metric(key) for result in results]
    values = [metric.value for metric in metrics if metric.value is not None]
    if reasons := [metric.reason for metric in metrics if metric.reason]:
        return cells.absent(reasons[0])
    return Cell(style(fmean(values)), f"{style(min(values))} to {style(max(values))}")
