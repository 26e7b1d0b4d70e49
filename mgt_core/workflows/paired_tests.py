"""Paired tests between every two results of a condition."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from mgt_core.contracts import Metric, Monitor
from mgt_core.stats.comparisons import Placements, delong, holm, mcnemar
from mgt_core.stats.intervals import Flags
from mgt_core.stats.ranking import BOTH_CLASSES
from mgt_core.store.analyses import Comparison
from mgt_core.store.predictions import UNDECIDED, Outcomes

MOST_COMPARED = 100


def paired_tests(outcomes: Sequence[Outcomes], monitor: Monitor) -> list[Comparison]:
    """Results are compared if they share their subjects. Each condition and kind of test is a family of its own."""
    conditions = defaultdict(list)
    for own in outcomes:
        if own.scored.any():
            conditions[own.dataset, own.attack, own.subjects].append(own)
    found = []
    for rivals in conditions.values():
        if len(rivals) > MOST_COMPARED:
            monitor.warn(f"Paired tests are made among up to {MOST_COMPARED} detectors, and there are {len(rivals):,}.")
            continue
        whole = functools.cache(lambda own: _placements(own, own.scored))
        tests = []
        for pair in combinations(rivals, 2):
            monitor.check()
            both = pair[0].scored & pair[1].scored
            labels = pair[0].subjects.labels[both]
            gap, chance = Metric(reason=BOTH_CLASSES), None
            if labels.any() and not labels.all():
                gap, chance = delong(*(whole(o) if (o.scored == both).all() else _placements(o, both) for o in pair))
            tests.append(_comparison(*pair, gap, chance))
        for key in ("auroc_p", "decisions_p"):
            for test, corrected in zip(tests, holm([getattr(test, key) for test in tests]), strict=True):
                setattr(test, key, corrected)
        found += tests
    return found


def _placements(own: Outcomes, used: Flags) -> Placements:
    return Placements(own.subjects.labels[used], own.score[used], own.subjects.families[used])


def _comparison(first: Outcomes, second: Outcomes, gap: Metric, chance: float | None) -> Comparison:
    decided, subjects = (first.prediction != UNDECIDED) & (second.prediction != UNDECIDED), first.subjects
    one, other = (own.prediction[decided] == subjects.labels[decided] for own in (first, second))
    return Comparison(
        dataset=first.dataset,
        attack=first.attack,
        first=first.detector,
        first_defended=first.defended,
        second=second.detector,
        second_defended=second.defended,
        n_texts=int((first.scored & second.scored).sum()),
        auroc_gap=gap,
        auroc_p=chance,
        only_first_right=int((one & ~other).sum()) if decided.any() else None,
        only_second_right=int((other & ~one).sum()) if decided.any() else None,
        decisions_p=mcnemar(one, other, subjects.families[decided]) if decided.any() else None,
    )
