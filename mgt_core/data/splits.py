"""Seeded splits and samples. Related records stay together, and row order changes nothing."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from mgt_core.contracts import InputError, Record
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.records import SPLITS
from mgt_core.data.text import fingerprint

DEFAULT_SPLIT = "8:1:1"
NO_SPLIT = "none"


def parse_ratios(split: str) -> tuple[float, ...]:
    try:
        ratios = tuple(map(float, split.split(":")))
    except ValueError:
        ratios = ()
    if len(ratios) != len(SPLITS) or not (min(ratios) >= 0 and 0 < sum(ratios) < math.inf):
        raise InputError(f"The split {split!r} is not valid: give train:validation:test, such as 8:1:1, or none.")
    return ratios


def families(records: Sequence[Record]) -> dict[str, str]:
    """Name the family of each record id: all that share a group, an attack's base, or the same text."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for record in records:
        links = [f"text {fingerprint(record.text)}"]
        links += [f"name {link}" for link in (record.group, record.base_id) if link is not None]
        for link in links:
            parent[root(link)] = root(f"name {record.id}")
    # A family is named after its texts, so that renaming a file or attacking its records moves nothing.
    names: dict[str, tuple[bool, str]] = {}
    for record in records:
        key, name = root(f"name {record.id}"), (record.attack is not None, fingerprint(record.text))
        names[key] = min(names.get(key, name), name)
    return {record.id: names[root(f"name {record.id}")][1] for record in records}


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares of `total` by largest remainder. Every non-zero weight gets one, if there are enough."""
    exact = [total * weight / sum(weights) for weight in weights]
    shares = [math.floor(each) for each in exact]
    for index in sorted(range(len(exact)), key=lambda i: shares[i] - exact[i])[: total - sum(shares)]:
        shares[index] += 1
    for index, weight in enumerate(weights):
        if weight and not shares[index] and max(shares) > 1:
            shares[shares.index(max(shares))] -= 1
            shares[index] = 1
    return shares


def has_stored_split(records: Sequence[Record], name: str) -> bool:
    missing = [record.id for record in records if record.split is None]
    if missing and len(missing) < len(records):
        raise InputError(
            f"{name} stores a split for some records, but not for {len(missing):,} (such as {missing[0]!r}). "
            "Give every record a split, or none."
        )
    return not missing


def assign_splits(records: Sequence[Record], split: str, seed: int) -> list[Record]:
    """Deal whole families into train, validation and test, apart for each mix of labels."""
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
    """A seeded order in which the members of a family stand together."""
    family = families(records)
    return sorted(records, key=lambda r: (digest("sample", seed, family[r.id]), digest(seed, r.text), r.id))


def sample(records: Sequence[Record], limit: int | None, seed: int) -> list[Record]:
    """`limit` records, stratified by split and label, in their first order.

    Attacked copies follow the record that they were made from, and do not count.
    """
    ids = {record.id for record in records}
    bases = [record for record in records if record.base_id not in ids]
    if limit is None or limit >= len(bases):
        return list(records)
    strata: dict[Hashable, list[Record]] = defaultdict(list)
    for record in shuffled(bases, seed):
        strata[record.split, record.label, record.attack].append(record)
    pools = [strata[key] for key in sorted(strata, key=str)]
    quotas = _apportion(limit, [len(pool) for pool in pools])
    kept = {record.id for pool, quota in zip(pools, quotas, strict=True) for record in pool[:quota]}
    return [record for record in records if record.id in kept or record.base_id in kept]
