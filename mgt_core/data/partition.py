"""Which records are fitted on and which are tested, with no text on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import SPLITS, texts_of
from mgt_core.data.dataset import Dataset
from mgt_core.data.duplicates import resemble, sketches
from mgt_core.data.splits import (
    DEFAULT_SPLIT,
    NO_SPLIT,
    assign_splits,
    families,
    has_stored_split,
    originals,
    parse_ratios,
    record_fingerprints,
    sample,
)


@dataclass(frozen=True)
class Splits:
    """Labelled records. Only `test` may hold attacked ones: thresholds are always fitted on clean text."""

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
        raise InputError(f"{dataset.name} has no labels: add a label column, with 0 for human and 1 for machine.")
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
