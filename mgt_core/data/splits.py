"""Families of related records, and seeded splits and samples that keep a family together."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import MACHINE, InputError, Record
from mgt_core.contracts.digests import digest
from mgt_core.contracts.records import SPLITS, texts_of
from mgt_core.data import duplicates
from mgt_core.text.defence import visible
from mgt_core.text.segment import fingerprints

DEFAULT_SPLIT = "8:1:1"
NO_SPLIT = "none"
MOST_SHARING_AN_OPENING = 20


def parse_ratios(split: str) -> tuple[float, ...]:
    """The shares of train, validation and test in a split such as 8:1:1."""
    try:
        ratios = tuple(map(float, split.split(":")))
    except ValueError:
        ratios = ()
    if len(ratios) != len(SPLITS) or not (min(ratios) >= 0 and 0 < sum(ratios) < math.inf):
        raise InputError(f"The split {split!r} is not valid: give train:validation:test, such as 8:1:1, or none.")
    return tuple(ratio / sum(ratios) for ratio in ratios)


def record_fingerprints(records: Sequence[Record]) -> list[tuple[str, ...]]:
    """Each record's fingerprint, and that of its opening unless so many texts have it that it is boilerplate.

    A disguised text also has the fingerprints of what a reader sees, as the defence would turn it into that.
    """
    forms = (dict.fromkeys((r.text, visible(r.text))) if r.text else [f"failed {r.id}"] for r in records)
    by_record = [list(map(fingerprints, texts)) for texts in forms]
    sharers = Counter(opening for _, opening in {pair for pairs in by_record for pair in pairs})
    return [
        sum((pair if sharers[pair[1]] <= MOST_SHARING_AN_OPENING else pair[:1] for pair in pairs), ())
        for pairs in by_record
    ]


def originals(records: Sequence[Record]) -> list[Record]:
    """All but the attacked copies of other records here, which follow those wherever they go."""
    clean = {record.id for record in records if record.attack is None}
    return [record for record in records if record.attack is None or (record.base_id not in clean and record.text)]


def families(records: Sequence[Record], clusters: Mapping[str, int] | None = None) -> dict[str, str]:
    """Name the family of each record id: all that share a group, a base, a text or an opening, or are near copies.

    `clusters` numbers the near copies by id, where the caller has found them already.
    """
    from scipy.cluster.hierarchy import DisjointSet  # takes half a second to import

    if clusters is None:
        compared = originals(records)
        clusters = dict(zip((r.id for r in compared), duplicates.clusters(texts_of(compared)), strict=True))
    prints, related = record_fingerprints(records), DisjointSet(range(len(records)))
    first_with: dict[str, int] = {}
    for index, record in enumerate(records):
        ties = {"id": record.id, "group": record.group, "cluster": clusters.get(record.id)}
        for kind, value in (*ties.items(), ("id", record.base_id), *(("text", text) for text in prints[index])):
            if value is not None and (first := first_with.setdefault(f"{kind} {value}", index)) != index:
                related.merge(first, index)
    # A family is named after its texts, so that renaming a file or attacking its records moves nothing.
    names: dict[int, tuple[bool, str]] = {}
    for index, record in enumerate(records):
        root, name = related[index], (record.attack is not None, prints[index][0])
        names[root] = min(names.get(root, name), name)
    return {record.id: names[related[index]][1] for index, record in enumerate(records)}


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares of `total` by largest remainder. Every non-zero weight gets one, if there are enough."""
    exact = [total * weight / sum(weights) for weight in weights]
    shares = [math.floor(quota) for quota in exact]
    for index in sorted(range(len(exact)), key=lambda i: shares[i] - exact[i])[: total - sum(shares)]:
        shares[index] += 1
    for index, weight in enumerate(weights):
        if weight and not shares[index] and max(shares) > 1:
            shares[shares.index(max(shares))] -= 1
            shares[index] = 1
    return shares


def has_stored_split(records: Sequence[Record], name: str) -> bool:
    """Whether every record has a split. It is an error if only some have."""
    missing = [record.id for record in records if record.split is None]
    if missing and len(missing) < len(records):
        raise InputError(
            f"{name} stores a split for some records, but not for {len(missing):,} (such as {missing[0]!r}). "
            "Give every record a split, or none."
        )
    return not missing


def assign_splits(records: Sequence[Record], split: str, seed: int) -> list[Record]:
    """The records with a seeded `split`, in ratios such as 8:1:1. A family stays whole, and classes are stratified."""
    ratios = parse_ratios(split)
    family = families(records)
    labels = defaultdict(set)
    for record in records:
        labels[family[record.id]].add(record.label)
    strata = defaultdict(list)
    for name in sorted(labels, key=lambda name: digest("split", seed, name)):
        strata[frozenset(labels[name])].append(name)
    side: dict[str, str] = {}
    for names in strata.values():
        places = [s for s, n in zip(SPLITS, _apportion(len(names), ratios), strict=True) for _ in range(n)]
        side.update(zip(names, places, strict=True))
    return [replace(record, split=side[family[record.id]]) for record in records]


def shuffled(records: Sequence[Record], seed: int) -> list[Record]:
    """A seeded order in which the members of a family stand together. A sample is no split, so near copies need not."""
    family = families(records, clusters={})
    return ordered(sorted(records, key=lambda r: r.id), lambda r: digest("sample", seed, family[r.id]))


def ordered(records: Iterable[Record], key: Callable[[Record], Any]) -> list[Record]:
    """By this key and then by text. Only the texts that share a key are held at once."""
    ties = itertools.groupby(sorted(records, key=key), key)
    return [record for _, tied in ties for record in sorted(tied, key=lambda record: record.text)]


def sample(records: Sequence[Record], limit: int | None, seed: int) -> list[Record]:
    """`limit` records, stratified by split and label, in their first order.

    Attacked copies follow the record that they were made from, and do not count.
    """
    ids = {record.id for record in records}
    bases = [record for record in records if record.base_id not in ids or record.base_id == record.id]
    if limit is None or limit >= len(bases):
        return list(records)
    strata: dict[Hashable, list[Record]] = defaultdict(list)
    for record in shuffled(bases, seed):
        strata[record.split, record.label, record.attack].append(record)
    pools = [strata[key] for key in sorted(strata, key=str)]
    quotas = _apportion(limit, [len(pool) for pool in pools])
    kept = {record.id for pool, quota in zip(pools, quotas, strict=True) for record in pool[:quota]}
    return [record for record in records if record.id in kept or record.base_id in kept]


def balanced(records: Sequence[Record], most: int) -> list[Record]:
    """Up to `most` machine texts of each domain and generator, and as many human texts as their domain then has.

    A domain without machine texts counts as having `most`. A larger sample holds every smaller one.
    """
    kinds: dict[tuple[str | None, int | None, str | None], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: digest("balanced", record.text)):
        kinds[record.source, record.label, record.model if record.label == MACHINE else None].append(record)
    machines = [record for (_, label, _), pool in kinds.items() if label == MACHINE for record in pool[:most]]
    counts = Counter(record.source for record in machines)
    humans = (pool[: counts[source] or most] for (source, label, _), pool in kinds.items() if label != MACHINE)
    return [*machines, *(record for pool in humans for record in pool)]
