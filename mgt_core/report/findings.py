"""What an evaluation of one data set shows, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mgt_core.contracts import Metric
from mgt_core.data.columns import DOMAIN, GENERATOR, LANGUAGE
from mgt_core.report.cells import decimal, percent, title_of
from mgt_core.report.leaderboard import leads, ranked
from mgt_core.report.wording import describe_certificate
from mgt_core.stats.intervals import exact
from mgt_core.stats.ranking import BUDGETS
from mgt_core.store.analyses import LENGTH, Slice
from mgt_core.store.evaluations import Evaluation, Result

_PHRASES = {GENERATOR: "by {}", DOMAIN: "in the domain {}", LANGUAGE: "in the language {}", LENGTH: "of {}"}
_NAMED = 4


@dataclass(frozen=True)
class Findings:
    overall: str
    detectors: list[tuple[str, str]]
    """Each one's name and what is said of it, the best first."""
    limits: str


def findings(run: Evaluation) -> Findings:
    order = ranked(run)
    about = [(title_of(result), " ".join(_about(result, run))) for result in order]
    return Findings(" ".join(_overall(order, run)), about, " ".join(_limits(run)))


def _share(metric: Metric) -> str:
    low, high = percent(metric.low or 0).removesuffix("%"), percent(metric.high or 0)
    return f"{percent(metric.value or 0)} ({low}–{high})"


def _counted(count: int, total: int, what: str, metric: Metric) -> str:
    return f"{count:,} of {total:,} {what}, or {_share(metric)}"


def _listed(names: Sequence[str]) -> str:
    names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"] if len(names) > _NAMED else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _overall(order: Sequence[Result], run: Evaluation) -> Iterator[str]:
    first, labels = order[0], run.main[0][1].subjects.labels
    counts = {"human": int((~labels).sum()), "machine": int(labels.sum())}
    texts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    yield f"The test has {texts} texts{f', under {first.attack}' * bool(first.attack)}. Brackets hold 95% intervals."
    if len(order) > 1 and (auroc := first.metrics["auroc"].value) is not None:
        rivals = [result for result in order[1:] if result.metrics["auroc"].value is not None]
        level = [title_of(result) for result in rivals if not leads(run, first, result)]
        lead = f"{title_of(first)} ranks first, with an AUROC of {decimal(auroc)}"
        if level:
            yield f"{lead}, but this sample does not show that it is better than {_listed(level)}."
        elif rivals:
            yield f"{lead}, and its lead over every other detector is more than chance."


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    metrics, cells = result.metrics, result.confusion
    if not result.n_human + result.n_machine:
        yield "It scored no text."
    elif (caught := metrics["tpr@0.01"]).value is not None:
        stricter = f", and {_share(rare)} at 0.1%" if (rare := metrics["tpr@0.001"]).value is not None else ""
        yield f"It catches {_share(caught)} of the machine texts at a false-positive rate of 1%{stricter}."
    elif (auroc := metrics["auroc"]).value is not None:
        yield f"Its AUROC is {decimal(auroc.value)} ({decimal(auroc.low or 0)}–{decimal(auroc.high or 0)})."
    if metrics["auroc"].value is not None and (metrics["auroc"].low or 0) <= 0.5:
        yield "It looks inverted." if (metrics["auroc"].high or 0) < 0.5 else "It may be no better than chance."
    if cells:
        rates = (
            [f"wrongly flags {_counted(cells.false_machine, result.n_human, 'human texts', metrics['fpr'])}"]
            if result.n_human
            else []
        )
        rates += (
            [f"catches {_counted(cells.true_machine, result.n_machine, 'machine texts', metrics['recall'])}"]
            if result.n_machine
            else []
        )
        yield f"At its threshold it {', and '.join(rates)}."
    elif result.n_human + result.n_machine:
        yield f"It gives no verdicts: {metrics['accuracy'].reason}."
    if result.certificate:
        yield describe_certificate(result.certificate)
        if (metrics["fpr"].low or 0) > result.certificate.fpr:
            yield "The test's rate is clearly higher, so the certificate does not hold for these texts."
    if result.n_refused:
        reason = max(result.refusal_reasons, key=lambda each: result.refusal_reasons[each])
        why = "mostly " * (len(result.refusal_reasons) > 1) + reason
        yield f"It refused {result.n_refused_human:,} human and {result.n_refused_machine:,} machine texts ({why})."
    yield from _weaknesses(result, run)


def _phrase(each: Slice) -> str:
    return (
        _PHRASES[each.column].format(each.value) if each.column in _PHRASES else f"whose {each.column} is {each.value}"
    )


def _extremes(slices: Sequence[Slice], key: str) -> tuple[float, Slice, Slice] | None:
    """How far the worst slice's interval lies beyond the best one's, and those two. A few texts seldom come worst."""

    def bounds(each: Slice) -> tuple[float, float, float]:
        low, value, high = (getattr(each.metrics[key], part) for part in ("low", "value", "high"))
        return (low, value, high) if key == "fpr" else (1 - high, 1 - value, 1 - low)

    known = [each for each in slices if each.metrics.get(key) and each.metrics[key].value is not None]
    if len(known) < 2:
        return None
    worst = max(known, key=bounds)
    better = [each for each in known if bounds(each)[1] < bounds(worst)[1]]
    best = min(better, key=lambda each: bounds(each)[2], default=None)
    return None if best is None else (bounds(worst)[0] - bounds(best)[2], worst, best)


def _gap(key: str, apart: float, worst: Slice, best: Slice) -> str:
    def shown(each: Slice, what: str) -> str:
        if key == "auroc":
            return f"{decimal(each.metrics[key].value or 0)} for {what} {_phrase(each)}"
        counts = (each.n_human_flagged, each.n_human) if key == "fpr" else (each.n_machine_flagged, each.n_machine)
        return _counted(counts[0] or 0, counts[1], f"{what} {_phrase(each)}".strip(), each.metrics[key])

    start, what = {
        "fpr": ("False flags are not spread evenly: it flags" if apart > 0 else "It most often flags", "human texts"),
        "recall": ("It misses most where it catches" if apart <= 0 else "It catches only", "machine texts"),
        "auroc": ("Its AUROC is lowest at", "texts"),
    }[key]
    ending = "That gap is more than chance." if apart > 0 else "That gap may be chance."
    return f"{start} {shown(worst, what)}, against {shown(best, 'those' * (key == 'auroc'))}. {ending}"


def _weaknesses(result: Result, run: Evaluation) -> Iterator[str]:
    """For each rate: the gap in each of the user's columns, and the worst one in the others."""
    columns = defaultdict(list)
    for each in run.slices_of(result):
        columns[each.column].append(each)
    for key in ("fpr", "recall") if result.confusion else ("auroc",):
        gaps = {column: found for column, slices in columns.items() if (found := _extremes(slices, key))}
        asked = [gaps.pop(column) for column in run.summary.columns if column in gaps]
        worst = max(gaps.values(), key=lambda gap: gap[0], default=None)
        # A column that divides the texts just as one of the user's does would say the same again.
        if worst and (not asked or (worst[0] > 0 and all(worst[0] != gap[0] for gap in asked))):
            asked.append(worst)
        yield from (_gap(key, *gap) for gap in asked)
    own = (r for r in run.results if (r.detector, r.defended) == (result.detector, result.defended) and r.attack)
    attacked = [(r.metrics["asr"].value, r) for r in own if r.metric("asr").value]
    if attacked:
        _, under = max(attacked, key=lambda pair: pair[0] or 0)
        yield f"Under {under.attack}, {_share(under.metrics['asr'])} of the texts that it had caught escape."


def _limits(run: Evaluation) -> Iterator[str]:
    results = [result for result, _ in run.main]
    humans, machines = (max(getattr(result, count) for result in results) for count in ("n_human", "n_machine"))
    if not humans:
        yield "Without human texts, it cannot tell how often anyone would be falsely flagged."
    elif not machines:
        yield "Without machine texts, it cannot tell whether anything would be caught."
    else:
        for key, needed in BUDGETS.items():
            if all(result.metrics[f"tpr@{key}"].value is None for result in results):
                yield (
                    f"It cannot tell what is caught at a false-positive rate of {100 / needed:g}%, which takes "
                    f"{needed:,} different human texts."
                )
    if humans:
        most = percent(exact(0, humans).high or 0)
        yield f"Even with no false flag among {humans:,} human texts, the true rate could be {most}."
        if not run.summary.columns:
            yield "No groups of writers were compared (--by), though detectors often flag second-language writers more."
    for finding in (finding for audit in run.summary.audits for finding in audit.problems):
        if finding.auroc or finding.check == "overlap":
            yield finding.sentence
    yield "Nothing here holds for other kinds of text or other generators."
