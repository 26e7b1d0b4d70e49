"""What an evaluation of one data set shows, in plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mgt_core.contracts import MACHINE
from mgt_core.data.columns import values_of
from mgt_core.data.long_values import shown
from mgt_core.report.cells import as_typed, counted, decimal, leak_sentence, percent, title_of, with_interval
from mgt_core.report.leaderboard import leads, ranked
from mgt_core.report.weaknesses import weaknesses
from mgt_core.report.wording import describe_certificate
from mgt_core.stats.intervals import exact, numbered, proportion
from mgt_core.stats.ranking import BUDGETS
from mgt_core.store.certificates import Certificate
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.predictions import Outcomes
from mgt_core.store.robustness import NOT_TESTED

_MANY_REFUSED = 0.1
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


def _listed(names: Sequence[str]) -> str:
    names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"] if len(names) > _NAMED else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _overall(order: Sequence[Result], run: Evaluation) -> Iterator[str]:
    first, labels = order[0], run.main[0][1].subjects.labels
    counts = {"human": int((~labels).sum()), "machine": int(labels.sum())}
    texts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    yield f"The test has {texts} texts{f', under {first.attack}' if first.attack else ''}."
    if leaked := max(result.n_leaked for result in order):
        yield f"A further {leak_sentence(leaked)}"
    yield "Brackets hold 95% intervals."
    if len(order) > 1 and (auroc := first.metrics["auroc"].value) is not None:
        rivals = [result for result in order[1:] if result.metrics["auroc"].value is not None]
        level = [title_of(result) for result in rivals if not leads(run, first, result)]
        lead = f"{title_of(first)} ranks first, with an AUROC of {decimal(auroc)}"
        if (refused := first.metrics["refusal_rate"].value or 0) > _MANY_REFUSED:
            lead += f" on the {percent(1 - refused)} of the texts that it accepted"
        if level:
            yield f"{lead}, but this sample does not show that it is better than {_listed(level)}."
        elif rivals:
            yield f"{lead}, and its lead over every other detector is more than chance."


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    metrics, cells = result.metrics, result.confusion
    if not result.n_human + result.n_machine:
        yield "It scored no text."
    elif (caught := metrics["tpr@0.01"]).value is not None:
        stricter = f", and {with_interval(rare)} at 0.1%" if (rare := metrics["tpr@0.001"]).value is not None else ""
        yield f"It catches {with_interval(caught)} of the machine texts at a false-positive rate of 1%{stricter}."
    elif (auroc := metrics["auroc"]).value is not None:
        yield f"Its AUROC is {decimal(auroc.value)} ({decimal(auroc.low or 0)}–{decimal(auroc.high or 0)})."
    if metrics["auroc"].value is not None and (metrics["auroc"].low or 0) <= 0.5:
        yield "It looks inverted." if (metrics["auroc"].high or 0) < 0.5 else "It may be no better than chance."
    if cells:
        rates = (
            [f"wrongly flags {counted(cells.false_machine, result.n_human, 'human texts', metrics['fpr'])}"]
            if result.n_human
            else []
        )
        rates += (
            [f"catches {counted(cells.true_machine, result.n_machine, 'machine texts', metrics['recall'])}"]
            if result.n_machine
            else []
        )
        yield f"At its threshold it {', and '.join(rates)}."
        if (scale := result.typed_scale) and result.threshold_policy == "fixed":
            side = "below" if scale.negated else "above"
            yield f"It flags the scores {side} {as_typed(result.threshold or 0, scale)}."
    elif result.n_human + result.n_machine:
        yield f"It gives no verdicts: {metrics['accuracy'].reason}."
    if result.certificate:
        yield describe_certificate(result.certificate)
        if breaches := list(_breaches(result.certificate, next(own for r, own in run.main if r is result))):
            yield f"But it flags {_listed(breaches)}, so the certificate does not hold for these texts."
    if result.n_refused:
        reason = max(result.refusal_reasons, key=lambda each: result.refusal_reasons[each])
        why = "mostly " * (len(result.refusal_reasons) > 1) + reason
        yield f"It refused {result.n_refused_human:,} human and {result.n_refused_machine:,} machine texts ({why})."
    yield from weaknesses(result, run)
    yield from _under_attack(result, run)


def _breaches(certificate: Certificate, own: Outcomes) -> Iterator[str]:
    """The certified bands and groups in which the test's false-positive rate is clearly too high."""
    subjects = own.subjects
    column = certificate.column or ""
    names = np.array([shown(column, v) for v in values_of(column, subjects.items)] if column else [""] * len(own.score))
    for band in (band for band in certificate.bands if band.threshold is not None):
        inside = (subjects.words >= band.min_words) & (subjects.words <= (band.max_words or np.inf))
        for group in certificate.groups or [""]:
            used = inside & own.scored & ~subjects.labels & (names == shown(column, group))
            found = proportion(own.prediction[used] == MACHINE, subjects.families[used], own.seed, "no texts")
            if (found.low or 0) > certificate.fpr:
                where = f" of {band.name}" * bool(
                    certificate.bands[1:]
                ) + f" whose {certificate.column} is {group}" * bool(group)
                yield f"{with_interval(found)} of the human texts{where}"


def _under_attack(result: Result, run: Evaluation) -> Iterator[str]:
    """The attack with the most escapes, the one that left most texts without a score, and those not tested."""
    own = [r for r in run.results if (r.detector, r.defended) == (result.detector, result.defended) and r.attack]
    tested = [r for r in own if not r.untested]
    if escaped := [r for r in tested if r.metric("asr").value]:
        under = max(escaped, key=lambda r: r.metrics["asr"].value or 0)
        yield f"Under {under.attack}, {with_interval(under.metrics['asr'])} of the texts that it had caught escape."
    if unscored := [r for r in tested if r.n_unscored]:
        under = max(unscored, key=lambda r: r.n_unscored or 0)
        yield (
            f"Under {under.attack}, it has no score for {under.n_unscored:,} of the copies of texts that it had "
            "caught. They are in no rate."
        )
    if missing := [r for r in own if r.untested]:
        attacks = _listed([str(r.attack) for r in missing])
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
                    f"It cannot tell what is caught at a false-positive rate of {100 / needed:g}%, which takes "
                    f"{needed:,} different human texts."
                )
    if humans:
        unrelated = max(numbered(o.subjects.families[~o.was_refused & ~o.subjects.labels])[0] for _, o in run.main)
        most = 100 * (exact(0, unrelated).high or 0)
        texts = f"{unrelated:,}{' unrelated' * (unrelated < humans)} human texts"
        yield f"Even with no false flag among {texts}, the true rate could be as high as {most:.3g}%."
        if not run.summary.columns:
            yield "No groups of writers were compared (--by), though detectors often flag second-language writers more."
    for finding in (finding for audit in run.summary.audits for finding in audit.problems):
        if finding.auroc or finding.check == "overlap":
            yield finding.sentence
    yield "Nothing here holds for other kinds of text or other generators."
