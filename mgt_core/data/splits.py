"""Families of related records, seeded splits and samples that keep a family together, and tests kept from training.

Splits and samples are stratified by label, and the order of the rows changes neither. These tie records into a family:

- a `family_id`, `pair_id`, `human_id` or `group`, one row of the source, or an id that repeats within a split;
- being an attacked copy, a copy or a near copy;
- the same first 200 bytes, unless over 20 texts share that opening.

A column `group` names groups of writers instead if it has at most 50 values, with five human or unlabelled texts each
on average. They must also have 20 texts each, and twice as many as there are values, unless `--by` or `--worst-group`
names the column.

A test text whose family was fitted on is left out, and counted in `n_leaked`. The ids and groups of `--train` data are
its own, so only its texts can tie it to the test.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mgt_core.contracts import MACHINE, InputError, Monitor, Record
from mgt_core.contracts.digests import digest
from mgt_core.contracts.records import SPLITS, texts_of
from mgt_core.data.dataset import Dataset
from mgt_core.data.duplicates import clusters, resemble, sketches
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


def near_copies(records: Sequence[Record], monitor: Monitor | None = None) -> dict[str, int]:
    """A number for each record id, which it shares with its copies and near copies."""
    return dict(zip((record.id for record in records), clusters(texts_of(records), monitor), strict=True))


def families(records: Sequence[Record], cluster: Mapping[str, int] | None = None) -> dict[str, str]:
    """Name the family of each record id: all that share a group, a base, a text or an opening, or are near copies.

    `cluster` is the result of `near_copies`, where the caller has it already.
    """
    from scipy.cluster.hierarchy import DisjointSet  # takes half a second to import

    cluster = near_copies(originals(records)) if cluster is None else cluster
    prints, related = record_fingerprints(records), DisjointSet(range(len(records)))
    first_with: dict[str, int] = {}
    for index, record in enumerate(records):
        ties = {"id": record.id, "group": record.group, "cluster": cluster.get(record.id)}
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
    family = families(records, cluster={})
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


@dataclass(frozen=True)
class Splits:
    """Labelled records. Only `test` holds attacked ones, unless a training adds its own copies to `train`."""

    train: list[Record]
    validation: list[Record]
    test: list[Record]
    leaked: int = 0
    """How many test texts were left out, as they or related texts are fitted on. Their attacked copies go uncounted."""

    @property
    def fitting(self) -> list[Record]:
        return [*self.train, *self.validation]


def partition(
    dataset: Dataset, split: str | None, seed: int, limit: int | None, monitor: Monitor, unsplit: str | None
) -> Splits:
    """Follow the data's stored split, or make one in the ratios of `split`, and keep a sample of `limit` records.

    `unsplit` is the part that takes every record of data without a stored split, unless the user gave ratios.
    The split none ignores a stored split too.
    """
    records = [record for record in dataset if record.label is not None]
    if not records:
        raise InputError(
            f"{dataset.name} has no labels. If people wrote all of its texts, pass --assume human. Otherwise add a "
            "label column, with 0 for human and 1 for machine."
        )
    if unlabelled := len(dataset) - len(records):
        monitor.warn(f"{unlabelled:,} texts of {dataset.name} have no label and were left out.")
    ratios = None if split == NO_SPLIT else split
    if ratios is not None:
        parse_ratios(ratios)
    if split != NO_SPLIT and has_stored_split(records, dataset.name):
        if ratios:
            monitor.warn(f"{dataset.name} stores its own split, which was used instead of {ratios}.")
    elif unsplit and not ratios:
        records = [replace(record, split=unsplit) for record in records]
    else:
        records = assign_splits(records, ratios or DEFAULT_SPLIT, seed)
        wanted = zip(SPLITS, parse_ratios(ratios or DEFAULT_SPLIT), strict=True)
        if empty := [name for name, share in wanted if share and all(r.split != name for r in records)]:
            monitor.warn(f"{dataset.name} has too few unrelated texts to fill its {' and '.join(empty)} split.")

    records = sample(records, limit, seed)
    usable = [record for record in records if record.attack is None or record.split == "test"]
    if left_out := len(records) - len(usable):
        monitor.log(f"{left_out:,} attacked texts outside the test split are not used: fitting needs clean text.")
    train, validation, test = ([record for record in usable if record.split == name] for name in SPLITS)
    if train and validation:  # they choose thresholds and weights, so they must be new to the detector too
        family = families([*train, *validation])
        trained = {family[record.id] for record in train}
        fresh = [record for record in validation if family[record.id] not in trained]
        if tied := len(validation) - len(fresh):
            monitor.warn(
                f"{tied:,} validation texts of {dataset.name} were left out, as they have a copy, near copy or group "
                "member among the training texts."
            )
        validation = fresh
    return Splits(train, validation, test)


def keep_apart(splits: Splits, dataset: Dataset, training: Dataset | None = None) -> Splits:
    """Leave out each test text that has a copy, a near copy or a family member among the fitting texts.

    Those come from `training` if it is given, and otherwise from the same data set.
    """
    fitting = splits.fitting if training is None else set_apart(splits.fitting, training, dataset)
    if not (fitting and splits.test):
        return splits
    family = families([*fitting, *splits.test])
    fitted = {family[record.id] for record in fitting}
    if not (test := [record for record in splits.test if family[record.id] not in fitted]):
        fix = "If groups or pairs are numbered anew in each split, give them unique names. Or pass --ignore-split."
        raise InputError(
            f"Every test text of {dataset.name} has a copy, near copy or group member among the training texts, so "
            f"none is left to test on. {fix if training is None else 'Give other data for --train.'}"
        )
    return _tested_on(test, splits)


def set_apart(records: Sequence[Record], training: Dataset, dataset: Dataset) -> list[Record]:
    """Records of `training` under ids and groups of their own, whatever those of the tested data are called."""
    if training.info().sha256 == dataset.info().sha256:
        return list(records)
    tag = f"{training.name} (training): "
    return [
        replace(r, id=tag + r.id, group=r.group and tag + r.group, base_id=r.base_id and tag + r.base_id)
        for r in records
    ]


def keep_unseen(splits: Splits, dataset: Dataset, seen: frozenset[str]) -> Splits:
    """Leave out each test text of which a trained detector has seen any family member, in whichever split."""
    fresh = {record.id for record in unseen(dataset.records, seen)}
    return _tested_on([record for record in splits.test if record.id in fresh], splits)


def _tested_on(test: list[Record], splits: Splits) -> Splits:
    gone = len(originals(splits.test)) - len(originals(test))
    return replace(splits, test=test, leaked=splits.leaked + gone)


def fingerprints_of(records: Sequence[Record]) -> frozenset[str]:
    """What these texts are known by, even when they come again cut at another length or lightly edited."""
    near = sketches(texts_of(originals(records)))
    return frozenset(each for of_record in (*record_fingerprints(records), near) for each in of_record)


def unseen(records: Sequence[Record], seen: frozenset[str]) -> list[Record]:
    """The records of the families in which no text is known by one of these fingerprints."""
    if not seen:
        return list(records)
    compared = originals(records)
    hits = [r for r, known in zip(records, record_fingerprints(records), strict=True) if not seen.isdisjoint(known)]
    hits += [r for r, near in zip(compared, resemble(texts_of(compared), seen), strict=True) if near]
    family = families(records) if hits else {}
    fitted = {family[record.id] for record in hits}
    return [record for record in records if family.get(record.id) not in fitted]
