"""What follows from predictions alone: rates within each slice of the texts, and paired tests between detectors.

Lengths are cut at 50, 100, 200 and 500 words. The domain is the column `domain`, or else `source`. `--by model-family`
groups the generators. A column shows its 50 commonest values, and the rest together. A generator's AUROC is against all
human texts. The report tests a slice against the rest by Fisher's exact test, with Bonferroni's correction.
"""

import functools
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from mgt_core.contracts import MACHINE, Metric, Monitor
from mgt_core.contracts.records import free_id
from mgt_core.data.columns import (
    DOMAIN,
    GENERATION_COLUMNS,
    GENERATOR,
    LANGUAGE,
    META,
    OF_MACHINES,
    UNSTATED,
    Described,
    find_column,
    values_of,
)
from mgt_core.stats.intervals import Flags, numbered
from mgt_core.stats.metrics import BOTH_CLASSES, Placements, decision_metrics, delong, holm, mcnemar, ranking_metrics
from mgt_core.store.calibration import bands_between
from mgt_core.store.evaluations import LENGTH, Comparison, Result, Slice
from mgt_core.store.predictions import UNDECIDED, Outcomes, Subjects

USUAL = (GENERATOR, *GENERATION_COLUMNS.values(), DOMAIN, LANGUAGE, LENGTH)
MOST_VALUES = 50
OTHERS = "(all others)"
_LENGTH_EDGES = (50, 100, 200, 500)
# Beyond this many texts a slice's AUROC takes DeLong's interval, which then matches the bootstrap's and costs less.
_MOST_RESAMPLED = 2000
_known = weakref.WeakKeyDictionary[Subjects, dict[tuple[str, int | None], dict[str, Flags]]]()
MOST_COMPARED = 100


def members_of(subjects: Subjects, column: str, most: int | None = MOST_VALUES) -> dict[str, Flags]:
    """Which texts have each value. Only machine texts have a generator, and the rarest values go together."""
    known = _known.setdefault(subjects, {})
    if (column, most) in known:
        return known[column, most]
    if column == LENGTH:
        words, bands = subjects.words, bands_between(_LENGTH_EDGES)
        found = {band.name: (words >= band.min_words) & (words <= (band.max_words or np.inf)) for band in bands}
    else:
        values = np.array(values_of(column, subjects.items), object)
        counted = subjects.labels if column in OF_MACHINES else np.ones(len(values), bool)
        ranked = sorted(Counter(values[counted]).items(), key=lambda item: (-item[1], item[0]))
        found = {value: (values == value) & counted for value, _ in sorted(ranked[:most])}
        found[free_id(OTHERS, set(found))] = counted & ~np.any([~counted, *found.values()], axis=0)
    known[column, most] = {value: inside for value, inside in found.items() if inside.any()}
    return known[column, most]


def find_columns(given: Sequence[str], items: Sequence[Described]) -> list[str]:
    """Every result is of one attack already. A column that the user calls length is told from the count of words."""
    has_length = LENGTH in given and any(LENGTH in item.meta for item in items)
    return [
        (META + name if has_length else name) if name == LENGTH else find_column(name, items, "The data")
        for name in given
        if name != "attack"
    ]


def slices_of(result: Result, table: Outcomes, columns: Sequence[str]) -> Iterator[Slice]:
    """`columns` are the user's. One of the usual columns is left out if it has a single value."""
    condition = result.model_dump(include={"dataset", "detector", "attack", "defended"})
    labels, flagged, judged = table.subjects.labels, table.prediction == MACHINE, result.confusion is not None
    for column in dict.fromkeys([*columns, *USUAL]):
        members = members_of(table.subjects, column)
        is_shown = len(members) > 1 or (column in columns and UNSTATED not in members)
        for value, inside in members.items() if is_shown else ():
            humans, machines = (inside & ~table.was_refused & side for side in (~labels, labels))
            yield Slice(
                **condition,
                column=column,
                value=value,
                n_human=int(humans.sum()),
                n_machine=int(machines.sum()),
                n_human_families=numbered(table.subjects.families[humans])[0],
                n_machine_families=numbered(table.subjects.families[machines])[0],
                n_refused=int((inside & table.was_refused).sum()),
                n_human_flagged=int(flagged[humans].sum()) if judged else None,
                n_machine_flagged=int(flagged[machines].sum()) if judged else None,
                metrics=_rates(result, table, inside)
                | _ranking(table, inside | ~labels if column in OF_MACHINES else inside),
            )


def _rates(result: Result, table: Outcomes, inside: Flags) -> dict[str, Metric]:
    keys, used = ("fpr", "recall", "f1"), inside & table.scored
    if result.confusion is None:
        return {key: result.metrics[key] for key in keys}
    labels, groups = table.subjects.labels[used], table.subjects.families[used]
    found = decision_metrics(labels, table.prediction[used] == MACHINE, groups, table.seed)
    return {key: found[key] for key in keys}


def _ranking(table: Outcomes, inside: Flags) -> dict[str, Metric]:
    if table.attack:
        return {}
    used = inside & table.scored
    labels, scores, groups = table.subjects.labels[used], table.score[used], table.subjects.families[used]
    if labels.all() or not labels.any():
        return {"auroc": Metric(reason=BOTH_CLASSES)}
    if len(labels) > _MOST_RESAMPLED:
        return {"auroc": Placements(labels, scores, groups).interval()}
    return {"auroc": ranking_metrics(labels, scores, groups, table.seed)["auroc"]}


def paired_tests(outcomes: Sequence[Outcomes], monitor: Monitor) -> list[Comparison]:
    """Results are compared if they share their subjects. Each condition and kind of test is a family of its own."""
    conditions = defaultdict(list)
    for table in outcomes:
        if table.scored.any():
            conditions[table.dataset, table.attack, table.subjects].append(table)
    found = []
    for rivals in conditions.values():
        if len(rivals) > MOST_COMPARED:
            monitor.warn(f"Paired tests are made among up to {MOST_COMPARED} detectors, and there are {len(rivals):,}.")
            continue
        whole = functools.cache(lambda table: _placements(table, table.scored))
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


def _placements(table: Outcomes, used: Flags) -> Placements:
    return Placements(table.subjects.labels[used], table.score[used], table.subjects.families[used])


def _comparison(first: Outcomes, second: Outcomes, gap: Metric, chance: float | None) -> Comparison:
    decided, subjects = (first.prediction != UNDECIDED) & (second.prediction != UNDECIDED), first.subjects
    one, other = (table.prediction[decided] == subjects.labels[decided] for table in (first, second))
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
