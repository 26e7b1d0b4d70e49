"""Where a detector does worst, in sentences, and whether that is more than chance."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mgt_core.data.columns import DOMAIN, GENERATOR, LANGUAGE
from mgt_core.report.cells import counted, decimal, percent
from mgt_core.stats.comparisons import LEVEL, excess_p, shortfall_p
from mgt_core.store.analyses import LENGTH, Slice
from mgt_core.store.evaluations import Evaluation, Result

_PHRASES = {GENERATOR: "by {}", DOMAIN: "in the domain {}", LANGUAGE: "in the language {}", LENGTH: "of {}"}
_FEW = 30


@dataclass(frozen=True)
class _Gap:
    """One slice against the others of its column."""

    own: Slice
    others: list[Slice]
    badness: float
    chance: float


def weaknesses(result: Result, run: Evaluation) -> Iterator[str]:
    """For each rate: the worst slice in each of the user's columns, and the clearest one among the other columns."""
    columns = defaultdict(list)
    for each in run.slices_of(result):
        columns[each.column].append(each)
    for key in ("fpr", "recall") if result.confusion else ("auroc",):
        gaps = {column: _gaps(slices, key) for column, slices in columns.items()}
        said: list[_Gap] = []
        for own in filter(None, (gaps.pop(column, []) for column in run.summary.columns)):
            clearest, worst = min(own, key=lambda gap: gap.chance), max(own, key=lambda gap: gap.badness)
            shown = [clearest] if _is_real(clearest, own) and clearest is not worst else []
            yield from (_sentence(key, gap, _is_real(gap, own)) for gap in (*shown, worst))
            said += [*shown, worst]
        if rest := [gap for own in gaps.values() for gap in own]:
            clearest = min(rest, key=lambda gap: gap.chance)
            real = _is_real(clearest, rest)
            # A column that divides the texts just as one of the user's does would say the same again.
            if (real or not said) and all(clearest.chance != gap.chance for gap in said):
                yield _sentence(key, clearest, real)


def _is_real(gap: _Gap, tried: Sequence[_Gap]) -> bool:
    """Bonferroni's correction, as any of the slices could have come out worst."""
    return gap.chance * sum({each.own.column: len(each.others) + 1 for each in tried}.values()) < LEVEL


def _errors(slices: Sequence[Slice], key: str) -> tuple[int, int, int]:
    """The wrong verdicts, the texts, and the unrelated ones among them."""
    counts = [
        (each.n_human_flagged or 0, each.n_human, each.n_human_families)
        if key == "fpr"
        else (each.n_machine - (each.n_machine_flagged or 0), each.n_machine, each.n_machine_families)
        for each in slices
    ]
    wrong, total, unrelated = map(sum, zip(*counts, strict=True))
    return wrong, total, unrelated


def _gaps(slices: Sequence[Slice], key: str) -> list[_Gap]:
    """The slices that do worse than the rest."""
    known = [each for each in slices if key in each.metrics and each.metrics[key].value is not None]
    gaps = []
    for own in known if known[1:] else ():
        others = [each for each in known if each is not own]
        if key == "auroc":
            values = [each.metrics[key].value or 0 for each in others]
            if (value := own.metrics[key].value or 0) < math.fsum(values) / len(values):
                gaps.append(_Gap(own, others, -value, shortfall_p(own.metrics[key], [o.metrics[key] for o in others])))
        elif (mine := _errors([own], key))[0] * (theirs := _errors(others, key))[1] > theirs[0] * mine[1]:
            gaps.append(_Gap(own, others, mine[0] / mine[1], excess_p(mine, theirs)))
    return gaps


def _phrase(each: Slice) -> str:
    return _PHRASES.get(each.column, "whose {1} is {0}").format(each.value, each.column)


def _sentence(key: str, gap: _Gap, real: bool) -> str:
    def flagged(slices: Sequence[Slice]) -> tuple[int, int]:
        wrong, total, _ = _errors(slices, key)
        return wrong if key == "fpr" else total - wrong, total

    def shown(each: Slice, what: str) -> str:
        if key == "auroc":
            return f"{decimal(each.metrics[key].value or 0)} for {what or 'those'} {_phrase(each)}"
        return counted(*flagged([each]), f"{what} {_phrase(each)}".strip(), each.metrics[key])

    if len(gap.others) == 1:
        rest = shown(gap.others[0], "")
    elif key == "auroc":
        rest = f"a mean of {decimal(math.fsum(o.metrics[key].value or 0 for o in gap.others) / len(gap.others))}"
    else:
        count, total = flagged(gap.others)
        rest = f"{percent(count / total)} of the other {total:,}"
    start, what = {
        "fpr": ("False flags are not spread evenly: it flags" if real else "It flags", "human texts"),
        "recall": ("It catches only" if real else "It catches", "machine texts"),
        "auroc": ("Its AUROC is", "texts"),
    }[key]
    ending = "That gap is more than chance." if real else "That gap may be chance."
    if not real and key != "auroc" and _errors([gap.own], key)[2] < _FEW:
        ending = "That group is too small to conclude from."
    return f"{start} {shown(gap.own, what)}, against {rest}. {ending}"
