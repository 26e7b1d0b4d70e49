"""The task editing: how a detector's flags and scores follow the distance of an edited text from its original.

The distance is the share of words that were replaced, added or removed, against the closest human text of the same
`pair_id` or `group`. A column `distance` is used instead if there is one, and `degree` names the strength that was
asked for. `distance_correlation` is Spearman's, between distances and scores. The default threshold is `youden`, as a
probability of one half would flag nearly everything.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, InputError, Metric, Monitor, Record
from mgt_core.data.authorship import how_made
from mgt_core.data.columns import one_spelling, shown, stated
from mgt_core.data.names import EDITS, normal
from mgt_core.data.options import in_ascii, share_of
from mgt_core.stats.intervals import Flags, Floats, proportion
from mgt_core.stats.tasks import rank_correlation
from mgt_core.store.predictions import UNDECIDED, Outcomes
from mgt_core.store.tasks import FlagRate, FlagRates
from mgt_core.text.segment import editing_distance

DISTANCE, DEGREE = "distance", "degree"
_MOST_ORIGINALS = 20
"""A group with more human texts than this is a prompt's or a class's, and holds no original."""
_BAND_ENDS = (0, 0.05, 0.1, 0.2, 0.4, 0.6, 1)
_MOST_DEGREES = 30


def _edited(records: Sequence[Record]) -> list[tuple[Record, list[Record]]]:
    """Each clean edited text that has a distance or an original, with the texts that may be its original.

    If the data calls some texts edited, only those count.
    """
    clean, humans = [record for record in records if record.attack is None], defaultdict(list)
    for record in clean:
        if record.label == HUMAN and record.group:
            humans[record.group].append(record)
    machines = [r for r in clean if r.label == MACHINE and how_made(r) in ("", *EDITS)]
    said = [r for r in machines if how_made(r) in EDITS or any(stated(r, c) is not None for c in (DEGREE, DISTANCE))]
    pairs = ((r, own if len(own := humans[r.group or ""]) <= _MOST_ORIGINALS else []) for r in said or machines)
    return [(record, originals) for record, originals in pairs if originals or stated(record, DISTANCE) is not None]


def lack(records: Sequence[Record]) -> str | None:
    """Why the task cannot be done on these records, if it cannot."""
    if _edited(records):
        return None
    return (
        "no edited text comes with its original. Give each the same pair_id as its human text, or a column called "
        "distance, or have mgt build polish your texts"
    )


def _given_distance(record: Record) -> float | None:
    if (given := stated(record, DISTANCE)) is None:
        return None
    typed = in_ascii(str(given)).strip().replace(",", ".")
    try:
        distance = float(share_of(typed[:-1].strip()) if typed.endswith("%") else typed)
    except (ValueError, ArithmeticError):
        distance = math.nan
    if not 0 <= distance <= 1:
        raise InputError(
            f"The record {record.id!r} has the distance {str(given)[:40]!r}. Give a share from 0 to 1, or remove that "
            "column to have it measured."
        )
    return distance


def with_distances(records: Sequence[Record], monitor: Monitor) -> list[Record]:
    """The human and the edited texts. Each of those has a `distance`: the one that it states, or else a measured one.

    An attacked copy gets that of its clean form, since the attack is no part of the edit.
    """
    distances: dict[str | None, float] = {}
    for record, originals in _edited(records):
        monitor.check()
        if (distance := _given_distance(record)) is None:
            distance = min(editing_distance(original.text, record.text) for original in originals)
        distances[record.id] = distance
    kept = []
    for record in records:
        if record.label != MACHINE:
            kept.append(record)
        elif (distance := distances.get(record.base_id if record.attack else record.id)) is not None:
            meta = {key: value for key, value in record.meta.items() if normal(key) != DISTANCE}
            kept.append(replace(record, author_class=record.author_class or "edited", meta=meta | {DISTANCE: distance}))
    if others := len(records) - len(kept):
        monitor.warn(f"{others:,} machine texts are left out, as they are no edits of a known original.")
    return kept


def _bands(distances: Floats) -> dict[str, Flags]:
    bands = {"unchanged": distances == 0}
    for low, high in pairwise(_BAND_ENDS):
        bands[f"{100 * low:.0f} to {high:.0%}"] = (low < distances) & (distances <= high)
    return bands


def measure(table: Outcomes) -> tuple[dict[str, Metric], FlagRates]:
    """The correlation is that of the edited texts' scores with their distances. The originals are no part of it."""
    subjects, seed = table.subjects, table.seed
    distances = np.array([each.meta[DISTANCE] if each.label else 0 for each in subjects.items], float)
    edited = table.scored & subjects.labels

    def rate(name: str, inside: Flags) -> FlagRate:
        decided = inside & (table.prediction != UNDECIDED)
        hits, why = table.prediction[decided] == MACHINE, "it has no threshold"
        flagged = proportion(hits, subjects.families[decided], seed, why)
        return FlagRate(name=name, n_texts=int(inside.sum()), distance=distances[inside].mean(), flagged=flagged)

    asked = (stated(each, DEGREE) for each in subjects.items)
    degrees = np.array(one_spelling(["" if each is None else shown(DEGREE, str(each).strip()) for each in asked]))
    names = sorted({*degrees[edited].tolist()} - {""})
    by_degree = [rate(name, edited & (degrees == name)) for name in (names if len(names) <= _MOST_DEGREES else ())]
    humans = table.scored & ~subjects.labels
    rates = FlagRates(
        originals=rate("not edited", humans) if humans.any() else None,
        by_degree=sorted(by_degree, key=lambda each: each.distance),
        by_distance=[rate(name, edited & band) for name, band in _bands(distances).items() if (edited & band).any()],
    )
    correlation = Metric(reason="no edited text has a score")
    if edited.any():
        correlation = rank_correlation(distances[edited], table.score[edited], subjects.families[edited], seed)
    return {"distance_correlation": correlation}, rates
