"""What an evaluation shows: the detectors in order, which gaps are real, and where each does worst."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np

from mgt_core.contracts import MACHINE, Metric
from mgt_core.contracts.settings import DEFAULT_BASE_RATE
from mgt_core.data.columns import DOMAIN, GENERATOR, LANGUAGE, shown, values_of
from mgt_core.report.tables import Absent, Cell, Row, Table, metric_cell, metric_cells, tabulate
from mgt_core.report.wording import counted, decimal, leak_sentence, short_name, title_of, with_interval
from mgt_core.stats.intervals import exact, numbered, proportion
from mgt_core.stats.metrics import BUDGETS, LEVEL, excess_p, shortfall_p
from mgt_core.store.calibration import Certificate, percent
from mgt_core.store.evaluations import LENGTH, NOT_TESTED, Comparison, Evaluation, Result, Slice
from mgt_core.store.predictions import Outcomes

_PHRASES = {GENERATOR: "by {}", DOMAIN: "in the domain {}", LANGUAGE: "in the language {}", LENGTH: "of {}"}
INTERVALS = "Figures in brackets are 95% confidence intervals."
ELSEWHERE = "The results may differ for other kinds of text, or for other generators."
_AUROC = "An AUROC of 1 is perfect, and 0.5 is guessing."
_FEW = 30
_MANY_REFUSED = 0.1
_NAMED = 4


def ranked(run: Evaluation) -> list[Result]:
    """A data set's main results, best first: by AUROC, or with one class, by the share of right verdicts."""

    def merit(result: Result) -> tuple[float, ...]:
        return tuple(1 if (v := result.metrics[key].value) is None else -v for key in ("auroc", "tpr@0.01", "accuracy"))

    return sorted((result for result, _ in run.main), key=merit)


def leads(run: Evaluation, one: Result, other: Result) -> bool:
    """Whether the first is better by more than chance: in AUROC, or with one class, in its verdicts."""
    keys = [(result.detector, result.defended) for result in (one, other)]
    for sign, (first, second) in ((1, keys), (-1, keys[::-1])):
        if (test := run.tests.get((one.attack, *first, *second))) is None:
            continue
        if one.n_human and one.n_machine:
            return test.auroc_p is not None and test.auroc_p < LEVEL and sign * (test.auroc_gap.value or 0) > 0
        lead = (test.only_first_right or 0) - (test.only_second_right or 0)
        return test.decisions_p is not None and test.decisions_p < LEVEL and sign * lead > 0
    return False


def tied_with(result: Result, results: Sequence[Result], key: str) -> list[Result]:
    """Those, itself included, whose value of this metric reads the same in a report."""
    shown = [None if (value := each.metrics[key].value) is None else decimal(value) for each in (result, *results)]
    return [each for each, value in zip(results, shown[1:], strict=True) if value and value == shown[0]]


def _ranges(numbers: Sequence[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def leaderboard(run: Evaluation) -> Table:
    """The detectors in order, each with the ranks of those that it clearly beats."""
    order = ranked(run)
    has_humans, has_machines = any(result.n_human for result in order), any(result.n_machine for result in order)
    columns, measure = {}, "its verdicts"
    caption = (
        "The true-positive rate (TPR) is the share of machine texts that are caught. The false-positive rate (FPR) is "
        "the share of human texts that are flagged by mistake."
    )
    if has_humans and has_machines:
        columns, measure = {"TPR at 1% FPR": "tpr@0.01", "TPR at 0.1% FPR": "tpr@0.001", "AUROC": "auroc"}, "AUROC"
        caption += " The rows are ordered by AUROC: the chance that a machine text outscores a human one."
    if has_machines:
        columns["TPR at its threshold"] = "recall"
    if has_humans:
        columns["FPR at its threshold"] = "fpr"
    if len(order) > 1:
        caption += f" The last column lists the rows that a detector beats in {measure} by more than chance."
    rows = []
    for rank, result in enumerate(order, 1):
        tie = "tied" if len(tied_with(result, order, columns.get("AUROC", "accuracy"))) > 1 else ""
        row: Row = {"Detector": Cell(f"{rank}. {title_of(result)}", tie), **metric_cells(result, columns)}
        row["Refused (human / machine)"] = f"{result.n_refused_human:,} / {result.n_refused_machine:,}"
        if len(order) > 1:
            beaten = [place for place, other in enumerate(order, 1) if leads(run, result, other)]
            row["Clearly beats the rows"] = _ranges(beaten) or "none"
        rows.append(row)
    return tabulate("Leaderboard", caption, rows, left=1)


def base_rates(run: Evaluation) -> Table:
    """How many of 1,000 texts each detector would flag, rightly and wrongly, at the assumed share of machine texts."""
    share = run.summary.config.get("base_rate") or DEFAULT_BASE_RATE
    machines, humans = 1000 * share, 1000 * (1 - share)

    def human_share(tpr: Metric, fpr: Metric) -> Cell | Absent:
        if tpr.reason or fpr.reason or not (tpr.value or fpr.value):
            return Absent(tpr.reason or fpr.reason or "no text was flagged")
        ends = ((tpr.value, fpr.value), (tpr.high, fpr.low), (tpr.low, fpr.high))
        value, low, high = (humans * (f or 0) / (humans * (f or 0) + machines * (t or 0)) for t, f in ends)
        return Cell(percent(value), f"{percent(low).removesuffix('%')}–{percent(high)}")

    def row(result: Result) -> Row:
        tpr, fpr = result.metrics["recall"], result.metrics["fpr"]
        return {
            "Detector": title_of(result),
            f"Machine texts flagged, of {machines:,.4g}": metric_cell(tpr, lambda rate: f"{machines * rate:,.1f}"),
            f"Human texts flagged, of {humans:,.4g}": metric_cell(fpr, lambda rate: f"{humans * rate:,.1f}"),
            "Share of the flagged that are human": human_share(tpr, fpr),
        }

    caption = (
        f"Of 1,000 texts like these, {machines:,.4g} of them machine-written, each detector would flag this many at "
        "its threshold. The ranges follow from the intervals of its TPR and FPR. Refused texts are left out."
    )
    return tabulate("What that would mean in use", caption, (row(r) for r in ranked(run) if r.confusion), left=1)


def _p_value(value: float) -> str:
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def paired_table(run: Evaluation) -> Table:
    """The significance tests behind the leaderboard, for each pair of detectors."""
    attack, undecided = run.main[0][0].attack, Absent("it needs verdicts from both")

    def row(test: Comparison) -> Row:
        return {
            "First": short_name(test.first, test.first_defended),
            "Second": short_name(test.second, test.second_defended),
            "Texts": f"{test.n_texts:,}",
            "AUROC gap": metric_cell(test.auroc_gap, lambda gap: f"{gap:+z.3f}", " to "),
            "p": Absent(str(test.auroc_gap.reason)) if test.auroc_p is None else _p_value(test.auroc_p),
            "Only first / only second right": (
                undecided if test.decisions_p is None else f"{test.only_first_right:,} / {test.only_second_right:,}"
            ),
            "p of the verdicts": undecided if test.decisions_p is None else _p_value(test.decisions_p),
        }

    caption = (
        "On the texts that both scored: DeLong's test of the AUROCs, and McNemar's exact test of the verdicts, with "
        "related texts kept together. The p-values have Holm's correction for making many tests, and the intervals "
        f"have none. The leaderboard counts a gap as more than chance if its p is under {LEVEL}."
    )
    rows = (row(test) for test in run.summary.comparisons if test.attack == attack)
    return tabulate("Paired tests", caption, rows, folded=True, rename={"p of the verdicts": "p"})


@dataclass(frozen=True)
class Findings:
    """The text that opens a report: the outcome, a paragraph on each detector, and the sample's limits."""

    overall: str
    detectors: list[tuple[str, str]]
    """Each one's name and what is said of it, the best first."""
    limits: str


def findings(run: Evaluation) -> Findings:
    """Put one data set's results into words."""
    order = ranked(run)
    about = [(title_of(result), " ".join(_about(result, run))) for result in order]
    return Findings(" ".join(_overall(order, run)), about, " ".join(_limits(run)))


def listed(names: Sequence[str]) -> str:
    """A few names as a phrase. Of many, it gives the first ones and a count."""
    names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"] if len(names) > _NAMED else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _overall(order: Sequence[Result], run: Evaluation) -> Iterator[str]:
    first, labels = order[0], run.main[0][1].subjects.labels
    counts = {"human": int((~labels).sum()), "machine": int(labels.sum())}
    texts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    yield f"The test has {texts} texts{f', under {first.attack}' if first.attack else ''}."
    if leaked := max(result.n_leaked for result in order):
        yield f"A further {leak_sentence(leaked)}"
    yield INTERVALS
    if len(order) > 1 and (auroc := first.metrics["auroc"].value) is not None:
        rivals = [result for result in order[1:] if result.metrics["auroc"].value is not None]
        level = [title_of(result) for result in rivals if not leads(run, first, result)]
        lead = f"{title_of(first)} ranks first, with an AUROC of {decimal(auroc)}"
        if (refused := first.metrics["refusal_rate"].value or 0) > _MANY_REFUSED:
            lead += f" on the {percent(1 - refused)} of the texts that it accepted"
        if len(tied := tied_with(first, order, "auroc")) > 1:
            names = listed(list(map(title_of, tied)))
            yield f"{names} tie for the highest AUROC, {decimal(auroc)}. {_AUROC}"
        elif level:
            yield f"{lead}, but this sample does not show that it is better than {listed(level)}. {_AUROC}"
        elif rivals:
            yield f"{lead}, and its lead over every other detector is more than chance. {_AUROC}"


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    metrics, cells = result.metrics, result.confusion
    if not result.n_human + result.n_machine:
        yield "It scored no text."
    elif (caught := metrics["tpr@0.01"]).value is not None:
        stricter = f", and {with_interval(rare)} at 0.1%" if (rare := metrics["tpr@0.001"]).value is not None else ""
        yield f"If set to flag 1% of the human texts, it catches {with_interval(caught)} of the machine ones{stricter}."
    elif (auroc := metrics["auroc"]).value is not None:
        yield f"Its AUROC is {decimal(auroc.value)} ({decimal(auroc.low or 0)}–{decimal(auroc.high or 0)})."
    if metrics["auroc"].value is not None and (metrics["auroc"].low or 0) <= 0.5:
        is_inverted = (metrics["auroc"].high or 0) < 0.5
        yield "It looks inverted: human texts score higher." if is_inverted else "It may be no better than chance."
    if cells:
        rates = []
        if result.n_human:
            rates.append(f"wrongly flags {counted(cells.false_machine, result.n_human, 'human texts', metrics['fpr'])}")
        if result.n_machine:
            rates.append(f"catches {counted(cells.true_machine, result.n_machine, 'machine texts', metrics['recall'])}")
        yield f"At its threshold it {', and '.join(rates)}."
        if (scale := result.typed_scale) and result.threshold_policy == "fixed":
            side = "below" if scale.negated else "above"
            yield f"It flags the scores {side} {scale.show(result.threshold or 0)}."
    elif result.n_human + result.n_machine:
        yield f"It gives no verdicts: {metrics['accuracy'].reason}."
    if result.certificate:
        yield result.certificate.describe()
        outcomes = next(outcomes for other, outcomes in run.main if other is result)
        if breaches := list(_breaches(result.certificate, outcomes)):
            yield f"But it flags {listed(breaches)}, so the certificate does not hold for these texts."
    yield from refusals(result)
    yield from weaknesses(result, run)
    yield from _under_attack(result, run)


def refusals(result: Result) -> Iterator[str]:
    """A sentence on the texts that it refused, if there are any."""
    if result.n_refused:
        reason = max(result.refusal_reasons, key=result.refusal_reasons.__getitem__)
        why = f"mostly {reason}" if len(result.refusal_reasons) > 1 else reason
        yield f"It refused {result.n_refused_human:,} human and {result.n_refused_machine:,} machine texts ({why})."


def _breaches(certificate: Certificate, outcomes: Outcomes) -> Iterator[str]:
    """The certified bands and groups in which the test's false-positive rate is clearly too high."""
    subjects, column = outcomes.subjects, certificate.column or ""
    names = np.array([shown(column, value) for value in values_of(column, subjects.items)] if column else "")
    for band in (band for band in certificate.bands if band.threshold is not None):
        inside = (subjects.words >= band.min_words) & (subjects.words <= (band.max_words or np.inf))
        for group in certificate.groups or [""]:
            used = inside & outcomes.scored & ~subjects.labels & (names == shown(column, group))
            fpr = proportion(outcomes.prediction[used] == MACHINE, subjects.families[used], outcomes.seed, "no texts")
            if (fpr.low or 0) > certificate.fpr:
                length = f" of {band.name}" if len(certificate.bands) > 1 else ""
                whose = f" whose {column} is {group}" if group else ""
                yield f"{with_interval(fpr)} of the human texts{length}{whose}"


def _under_attack(result: Result, run: Evaluation) -> Iterator[str]:
    """The attack with the most escapes, the one that left most texts without a score, and those not tested."""
    attacked = [r for r in run.results if r.attack and r.detector == result.detector and r.defended == result.defended]
    tested = [r for r in attacked if not r.untested]
    if escaped := [r for r in tested if r.metric("asr").value]:
        under = max(escaped, key=lambda r: (r.metric("asr_intact").value or 0, r.metrics["asr"].value or 0))
        in_all, intact = with_interval(under.metrics["asr"]), under.metric("asr_intact")
        if intact.value is None:
            yield f"Under {under.attack}, {in_all} of the texts that it had caught escape, whatever the damage to them."
        else:
            damaged = f" With damaged texts, it is {in_all}." if under.n_escaped != under.n_escaped_intact else ""
            caught = "of the texts that it had caught escape with the same numbers, names and meaning"
            yield f"Under {under.attack}, {with_interval(intact)} {caught}.{damaged}"
    if unscored := [r for r in tested if r.n_unscored]:
        under = max(unscored, key=lambda r: r.n_unscored or 0)
        yield (
            f"Under {under.attack}, it has no score for {under.n_unscored:,} of the copies of texts that it had "
            "caught. They are in no rate."
        )
    if missing := [r for r in attacked if r.untested]:
        attacks = listed([str(r.attack) for r in missing])
        yield f"It was {NOT_TESTED} by {attacks}, as no attacked text has a score."


def _limits(run: Evaluation) -> Iterator[str]:
    results = [result for result, _ in run.main]
    humans, machines = (max(getattr(result, count) for result in results) for count in ("n_human", "n_machine"))
    if not humans:
        yield "With no score for a human text, it cannot tell how often anyone would be falsely flagged."
    elif not machines:
        yield "With no score for a machine text, it cannot tell whether anything would be caught."
    else:
        for key, needed in BUDGETS.items():
            if all(result.metrics[f"tpr@{key}"].value is None for result in results):
                yield (
                    f"It is too small to tell what is caught at a false-positive rate of {100 / needed:g}%, which "
                    f"takes {needed:,} different human texts."
                )
    if humans:
        unrelated = max(numbered(o.subjects.families[~o.was_refused & ~o.subjects.labels])[0] for _, o in run.main)
        most = 100 * (exact(0, unrelated).high or 0)
        texts = f"{unrelated:,}{' unrelated' if unrelated < humans else ''} human texts"
        yield f"Even if a detector flags none of the {texts}, its true false-positive rate could be up to {most:.3g}%."
        if not run.summary.columns:
            yield "Detectors often flag second-language writers more. To compare groups of writers, pass --by."
    for finding in (finding for audit in run.summary.audits for finding in audit.problems):
        if finding.auroc or finding.check == "overlap":
            yield finding.sentence
    yield ELSEWHERE


@dataclass(frozen=True)
class _Gap:
    """One slice against the others of its column."""

    part: Slice
    others: list[Slice]
    severity: float
    """The error rate, or the negative of the AUROC."""
    p_value: float


def weaknesses(result: Result, run: Evaluation) -> Iterator[str]:
    """For each rate: the worst slice in each of the user's columns, and the clearest one among the other columns."""
    columns = defaultdict(list)
    is_alone = len(run.main) == 1  # among several detectors, gaps that may be chance would bury the real ones
    for part in run.slices_of(result):
        columns[part.column].append(part)
    for key in ("fpr", "recall") if result.confusion else ("auroc",):
        by_column = {column: _gaps(slices, key) for column, slices in columns.items()}
        said: list[_Gap] = []
        for gaps in filter(None, (by_column.pop(column, []) for column in run.summary.columns)):
            clearest, worst = min(gaps, key=lambda gap: gap.p_value), max(gaps, key=lambda gap: gap.severity)
            chosen = [clearest, worst] if _is_significant(clearest, gaps) and clearest is not worst else [worst]
            yield from (_sentence(key, gap, _is_significant(gap, gaps)) for gap in chosen)
            said += chosen
        if rest := [gap for gaps in by_column.values() for gap in gaps]:
            clearest = min(rest, key=lambda gap: gap.p_value)
            significant = _is_significant(clearest, rest)
            # A column that divides the texts just as one of the user's does would say the same again.
            if (significant or (is_alone and not said)) and all(clearest.p_value != gap.p_value for gap in said):
                yield _sentence(key, clearest, significant)


def _is_significant(gap: _Gap, tried: Sequence[_Gap]) -> bool:
    """Test with Bonferroni's correction, as any of the slices could have come out worst."""
    return gap.p_value * sum({other.part.column: len(other.others) + 1 for other in tried}.values()) < LEVEL


def _errors(slices: Sequence[Slice], key: str) -> tuple[int, int, int]:
    """Count the wrong verdicts, the texts, and the unrelated texts."""
    counts = [
        (part.n_human_flagged or 0, part.n_human, part.n_human_families)
        if key == "fpr"
        else (part.n_machine - (part.n_machine_flagged or 0), part.n_machine, part.n_machine_families)
        for part in slices
    ]
    wrong, total, unrelated = map(sum, zip(*counts, strict=True))
    return wrong, total, unrelated


def _gaps(slices: Sequence[Slice], key: str) -> list[_Gap]:
    """The slices that do worse than the rest."""
    known = [part for part in slices if key in part.metrics and part.metrics[key].value is not None]
    gaps = []
    for part in known if len(known) > 1 else ():
        others = [other for other in known if other is not part]
        if key == "auroc":
            auroc, rest = part.metrics[key], [other.metrics[key] for other in others]
            if (value := auroc.value or 0) < fmean(metric.value or 0 for metric in rest):
                gaps.append(_Gap(part, others, -value, shortfall_p(auroc, rest)))
        elif (inside := _errors([part], key))[0] * (outside := _errors(others, key))[1] > outside[0] * inside[1]:
            gaps.append(_Gap(part, others, inside[0] / inside[1], excess_p(inside, outside)))
    return gaps


def _phrase(part: Slice) -> str:
    return _PHRASES.get(part.column, "whose {1} is {0}").format(part.value, part.column)


def _sentence(key: str, gap: _Gap, real: bool) -> str:
    def flagged(slices: Sequence[Slice]) -> tuple[int, int]:
        wrong, total, _ = _errors(slices, key)
        return wrong if key == "fpr" else total - wrong, total

    def stated(part: Slice, what: str) -> str:
        if key == "auroc":
            return f"{decimal(part.metrics[key].value or 0)} for {what or 'those'} {_phrase(part)}"
        return counted(*flagged([part]), f"{what} {_phrase(part)}".strip(), part.metrics[key])

    if len(gap.others) == 1:
        rest = stated(gap.others[0], "")
    elif key == "auroc":
        rest = f"a mean of {decimal(fmean(other.metrics[key].value or 0 for other in gap.others))}"
    else:
        count, total = flagged(gap.others)
        rest = f"{percent(count / total)} of the other {total:,}"
    start, what = {
        "fpr": ("False flags are not spread evenly: it flags" if real else "It flags", "human texts"),
        "recall": ("It catches only" if real else "It catches", "machine texts"),
        "auroc": ("Its AUROC is", "texts"),
    }[key]
    ending = "That gap is more than chance." if real else "That gap may be chance."
    if not real and key != "auroc" and _errors([gap.part], key)[2] < _FEW:
        ending = "That group is too small to conclude from."
    return f"{start} {stated(gap.part, what)}, against {rest}. {ending}"
