"""The test texts of one data set: clean, under each attack, and behind the defence."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.contracts.records import attack_facts, has_failed
from mgt_core.data.dataset import Dataset, class_counts, with_text
from mgt_core.data.splits import Splits, families
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import AttackPlan, attack_records, summarise, with_damage
from mgt_core.evaluation.fidelity import is_intact, worst_case
from mgt_core.store.evaluations import HUMANS_TOO, WORST_CASE, AttackSummary, DefenceSummary
from mgt_core.store.predictions import Subject, Subjects
from mgt_core.text.defence import Defence
from mgt_core.text.language import kind_of
from mgt_core.text.offsets import with_offsets
from mgt_core.text.segment import count_words, fingerprint

_SUBJECT_FIELDS = ("id", "label", "source", "lang", "model", "base_id", "group", "author_class", "machine_share")


@dataclass(frozen=True)
class TestSet:
    """A data set's test texts in each condition: None is the clean one, and the others are attacks."""

    name: str
    seed: int
    conditions: dict[str | None, list[Record]]
    attacks: Sequence[AttackSummary] = ()
    similarity_floor: float = 0
    leaked: int = 0
    """The test texts that are not among them, as they or related texts were fitted on."""
    damage_budget: float | None = None
    """If there is one, each detector is also tested on the worst case within it."""

    @cached_property
    def records(self) -> dict[str, Record]:
        return {record.id: record for records in self.conditions.values() for record in records}

    @cached_property
    def subjects(self) -> dict[str | None, Subjects]:
        known = {id: _subject(record, self._family_numbers[id]) for id, record in self.records.items()}
        return {attack: Subjects([known[r.id] for r in records]) for attack, records in self.conditions.items()}

    def subjects_for(self, lead: Callable[[Record], float | None]) -> dict[str | None, Subjects]:
        """Like `subjects`, and with a budget also the worst case for the detector that gives each text this `lead`."""
        if self.damage_budget is None:
            return self.subjects
        copies = [record for record in self.records.values() if record.attack and record.label == MACHINE]
        chosen = worst_case(self.conditions[None], copies, lead, self.similarity_floor, self.damage_budget)
        return self.subjects | {WORST_CASE: Subjects([_subject(r, self._family_numbers[r.id]) for r in chosen])}

    @cached_property
    def languages(self) -> dict[str, str]:
        """The language that each record is found to be in, by id."""
        return {id: kind_of(record.text) for id, record in self.records.items()}

    @cached_property
    def copy_numbers(self) -> dict[str, int]:
        """A number for each text, by id, which its copies share."""
        numbers: dict[str, int] = {}
        return {id: numbers.setdefault(fingerprint(record.text), len(numbers)) for id, record in self.records.items()}

    @cached_property
    def _family_numbers(self) -> dict[str, int]:
        family = families(list(self.records.values()))
        numbers = {name: number for number, name in enumerate(sorted(set(family.values())))}
        return {id: numbers[name] for id, name in family.items()}


def _subject(record: Record, family: int) -> Subject:
    """A build's prompt quotes the human text, and predictions should be safe to share without the texts."""
    meta = record.meta
    if isinstance(generation := meta.get("generation"), dict):
        meta = {**meta, "generation": {key: value for key, value in generation.items() if key != "prompt"}}
    known = {name: getattr(record, name) for name in _SUBJECT_FIELDS}
    return Subject(**known, words=count_words(record.text), family=family, true_spans=record.spans or None, meta=meta)


def make_test_set(
    dataset: Dataset,
    splits: Splits,
    plan: AttackPlan,
    similarity_floor: float,
    budget: float | None,
    engine: LocalEngine,
) -> TestSet:
    """The clean test texts, then each attack: those that the data holds, and those that were asked for."""
    monitor, clean = engine.monitor, [record for record in splits.test if record.attack is None]
    humans = [record for record in clean if record.label == HUMAN]
    conditions: dict[str | None, list[Record]] = {None: clean} if clean else {}
    summaries, untested = [], 0
    for name, copies in _copies(dataset, splits.test, plan, engine).items():
        machines = [copy for copy in copies if copy.label == MACHINE]
        attacked = [copy for copy in machines if not has_failed(copy)]
        disguised = [copy for copy in copies if copy.label == HUMAN and not has_failed(copy)]
        # The false-positive rate is that of clean human texts, as nobody disguises an honest text.
        if attacked or (disguised and not humans):
            conditions[name] = [*(humans or disguised), *attacked]
        if humans and disguised and plan.attack_humans:
            conditions[name + HUMANS_TOO] = [*disguised, *attacked]
        elif humans:
            untested += len(disguised)
        if machines:
            summaries.append(summary := summarise(dataset.name, name, machines))
            if clean and summary.n_unpaired:
                monitor.warn(
                    f"{summary.n_unpaired:,} texts of {dataset.name} under {name} have no base_id that names a clean "
                    "test text, so they are not compared with one."
                )
    if untested:
        monitor.warn(f"{untested:,} attacked human texts of {dataset.name} are tested only with --attack-humans.")
    if not conditions:
        raise InputError(f"{dataset.name} has no test text but those on which an attack failed: add the clean ones.")
    if budget is not None and (len(conditions) < 2 or len(humans) == len(clean) or WORST_CASE in conditions):
        raise InputError(
            f"The worst case needs clean machine texts of {dataset.name}, and attacks on them that are not called "
            f"{WORST_CASE!r}: give some attacks, or leave the worst case out."
        )
    paired = (attack_facts(r) for rs in conditions.values() for r in rs if r.label == MACHINE and r.attack)
    if budget is not None and any("numbers_kept" in each and is_intact(each, 0) is None for each in paired):
        raise InputError(
            "The worst case needs to know which rewrites kept their meaning, and that could not be checked for all of "
            "them. Give an embedder that this computer can load, or leave the worst case out."
        )
    return TestSet(dataset.name, engine.seed, conditions, summaries, similarity_floor, splits.leaked, budget)


def _copies(dataset: Dataset, test: Sequence[Record], plan: AttackPlan, engine: LocalEngine) -> dict[str, list[Record]]:
    clean = {record.id: record for record in test if record.attack is None}
    targets = [record for record in clean.values() if record.label == MACHINE or plan.attack_humans]
    if plan.chains and all(record.label == HUMAN for record in targets):
        raise InputError(f"The test texts of {dataset.name} hold no clean machine text: leave the attacks out.")
    asked, ids = {chain.label for chain in plan.chains}, {record.id for record in dataset}
    stored = [record for record in test if record.attack is not None]
    fresh = [copy for chain in plan.chains for copy in attack_records(targets, chain, plan.variants, 0, ids, engine)]
    copies = defaultdict(list)
    for place, copy in enumerate(with_damage([*stored, *fresh], clean, plan, engine)):
        clashes = place < len(stored) and copy.attack in asked
        copies[f"{copy.attack} (stored)" if clashes else str(copy.attack)].append(copy)
    return copies


class Defender:
    """Applies the defence to records, and counts what it does to those that no attack has touched."""

    def __init__(self, defence: Defence, monitor: Monitor) -> None:
        self._defence, self._monitor = defence, monitor
        self._texts, self._altered, self._changes = Counter[int | None](), Counter[int | None](), Counter[str]()

    def defend(self, record: Record) -> Record:
        """A record that changes says how, in `meta["defence"]`."""
        self._monitor.check()
        text = self._defence.apply(record.text, changes := Counter[str]())
        if record.attack is None:
            self._texts[record.label] += 1
            self._altered[record.label] += text != record.text
            self._changes += changes
        if text == record.text:
            return record
        defended = with_text(record, *with_offsets(self._defence.apply, record.text))
        return replace(defended, meta={**record.meta, "defence": dict(changes)})

    def summary(self, dataset: str) -> DefenceSummary:
        texts, altered = class_counts(self._texts), class_counts(self._altered)
        return DefenceSummary(dataset=dataset, texts=texts, altered=altered, changes=self._changes)
