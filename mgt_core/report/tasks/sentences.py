"""The sentences that the findings of all three tasks share."""

from collections.abc import Callable, Iterator, Sequence

from mgt_core.report.findings import ELSEWHERE, INTERVALS, listed, tied_with
from mgt_core.report.wording import decimal, leak_sentence, title_of
from mgt_core.store.evaluations import Evaluation, Result


def best_first(run: Evaluation, key: str) -> list[Result]:
    """A data set's main results, by this metric."""
    return sorted((result for result, _ in run.main), key=lambda result: -(result.metrics[key].value or 0))


def opening(run: Evaluation, order: Sequence[Result], machine_texts: str) -> str:
    """What the test holds. `machine_texts` says what those with the label 1 are in this task."""
    labels, attack = run.main[0][1].subjects.labels, order[0].attack
    counts = {"human": int((~labels).sum()), machine_texts: int(labels.sum())}
    texts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    leaked = max(result.n_leaked for result in order)
    further = f" A further {leak_sentence(leaked)}" if leaked else ""
    return f"The test has {texts} texts{f', under {attack}' if attack else ''}.{further} {INTERVALS}"


def leader(order: Sequence[Result], key: str, name: str) -> Iterator[str]:
    """Which detector has the highest value. There is no paired test, so only intervals apart count as a lead."""
    first, *others = (result.metrics[key] for result in order)
    if first.value is not None and len(tied := tied_with(order[0], order, key)) > 1:
        yield f"{listed(list(map(title_of, tied)))} tie for the highest {name}, {decimal(first.value)}."
    elif others and first.value is not None:
        is_clear = all((first.low or 0) > (other.high or 0) for other in others)
        ending = "and its interval lies above all the others" if is_clear else "but its interval overlaps another's"
        yield f"{title_of(order[0])} has the highest {name}, {decimal(first.value)}, {ending}."


def under_worst_attack(
    result: Result, run: Evaluation, key: str, name: str, style: Callable[[float], str]
) -> Iterator[str]:
    """The attack that lowers this metric most."""
    own = (r for r in run.results if r.attack and (r.detector, r.defended) == (result.detector, result.defended))
    values = [(value, str(r.attack)) for r in own if (value := r.metrics[key].value) is not None]
    if values and result.attack is None and (clean := result.metrics[key].value) is not None:
        value, attack = min(values)
        change = "stays at" if style(clean) == style(value) else f"goes from {style(clean)} to"
        yield f"Under {attack}, its {name} {change} {style(value)}."


def limits(run: Evaluation) -> Iterator[str]:
    """What holds for the sample of any task."""
    if not any(result.n_human for result, _ in run.main):
        yield "With no score for a human text, it cannot tell how often anyone would be falsely accused."
    for finding in (finding for audit in run.summary.audits for finding in audit.problems):
        if finding.auroc or finding.check == "overlap":
            yield finding.sentence
    yield ELSEWHERE
