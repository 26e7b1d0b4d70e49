"""Attack: add attacked copies of the machine texts to a data set."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from mgt_core.contracts import MACHINE, InputError, Monitor, Record, Refusal
from mgt_core.contracts.hashing import derive_seed
from mgt_core.contracts.records import free_id
from mgt_core.contracts.specs import AttackChain, parse_attacks
from mgt_core.data.dataset import Dataset, save_records
from mgt_core.data.sources import Data
from mgt_core.data.splits import has_stored_split
from mgt_core.store.files import new_workspace_path
from mgt_core.workflows.config import AttackConfig
from mgt_core.workflows.setup import check_output, read, start


@dataclass(frozen=True)
class AttackResult:
    """The file that was written. Its data set holds every original record, and then the `attacked` ones."""

    path: Path
    dataset: Dataset
    attacked: list[Record] = field(repr=False)


def attack(data: Data, *, monitor: Monitor | None = None, **options: Any) -> AttackResult:
    """Attack the clean machine texts. The keywords are `AttackConfig`'s fields."""
    config = AttackConfig.create("attack", **options)
    monitor = start(config, monitor)
    chains = parse_attacks(config.attacks)
    path = config.out or new_workspace_path("attack", ".jsonl")
    check_output(path, data)
    dataset = read(data, config, monitor)

    targets = [record for record in dataset if record.label == MACHINE and record.attack is None]
    if not targets:
        raise InputError(f"{dataset.name} holds no clean machine text to attack: give texts with the label 1.")
    if not config.all_splits and has_stored_split(dataset.records, dataset.name):
        targets = [record for record in targets if record.split == "test"]
        if not targets:
            raise InputError(f"The test split of {dataset.name} holds no machine text: pass --all-splits.")
        monitor.log(f"Attacking the {len(targets):,} machine texts of the test split.")
    if repeated := {record.attack for record in dataset} & {chain.label for chain in chains}:
        raise InputError(
            f"{dataset.name} already holds texts attacked with {min(map(str, repeated))}: "
            "choose another attack, or start from the clean data."
        )

    ids = {record.id for record in dataset}
    attacked = [copy for chain in chains for copy in attack_records(targets, chain, config.seed, ids, monitor)]
    records = [*dataset, *attacked]
    save_records(path, records)
    monitor.log(f"Saved {len(dataset):,} original and {len(attacked):,} attacked texts in {path}.")
    return AttackResult(path, Dataset(path.stem, records), attacked)


def apply_chain(text: str, chain: AttackChain, seed: int) -> str:
    """The attacked text, which depends on the text, the chain and the seed alone. Raises `Refusal`."""
    for position, step in enumerate(chain.steps):
        text = step.apply(text, random.Random(derive_seed("attack", seed, step.name, position, text)))
        if not isinstance(text, str):
            raise InputError(f"The attack {step.name} must return a string: fix its apply method.")
    return text


def attack_records(
    records: Sequence[Record], chain: AttackChain, seed: int, ids: set[str], monitor: Monitor
) -> list[Record]:
    """Attacked copies, under new ids that are added to `ids`. Failures and unchanged texts are reported."""
    steps = [{"name": s.name, "version": s.version, "parameters": s.model_dump(mode="json")} for s in chain.steps]
    copies, unchanged, failures = [], 0, Counter[str]()
    for done, record in enumerate(records):
        monitor.check()
        monitor.progress(f"Attacking with {chain.label}", done, len(records))
        try:
            text = apply_chain(record.text, chain, seed)
        except Refusal as refusal:
            failures[str(refusal)] += 1
            continue
        unchanged += text == record.text
        origin = {
            "steps": steps,
            "seed": seed,
            "status": "unchanged" if text == record.text else "changed",
            "edit_rate": Levenshtein.distance(record.text, text, score_hint=64) / len(record.text),
        }
        id = free_id(f"{record.id}+{chain.label}", ids)
        meta = {**record.meta, "attack": origin}
        copies.append(replace(record, id=id, text=text, attack=chain.label, base_id=record.id, meta=meta))
    monitor.progress(f"Attacking with {chain.label}", len(records), len(records))
    if unchanged:
        monitor.warn(f"{chain.label} left {unchanged:,} of {len(records):,} texts unchanged. They still count.")
    for reason, count in failures.items():
        monitor.warn(f"{chain.label} failed on {count:,} of {len(records):,} texts, now left out: {reason}.")
    return copies
