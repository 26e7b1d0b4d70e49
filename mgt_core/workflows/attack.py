"""Attack: add attacked copies of the machine texts to a data set."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Refusal, TextAttack
from mgt_core.contracts.events import silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.records import has_failed
from mgt_core.contracts.specs import format_spec, parse_attacks
from mgt_core.data.dataset import Dataset, save_records
from mgt_core.data.loading import load_data
from mgt_core.data.sources import Data
from mgt_core.data.splits import has_stored_split, sample
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import attack_records, check_unseen, summarise, with_damage
from mgt_core.report.attack_tables import damage_table
from mgt_core.report.page import fragment, page
from mgt_core.store import checkpoints
from mgt_core.store.evaluations import AttackSummary
from mgt_core.store.files import new_workspace_path
from mgt_core.text.segment import unusable
from mgt_core.workflows.common import attack_plan, check_output, make_engine, read, start
from mgt_core.workflows.config import AttackConfig

# A language model wrote it.
SAMPLE_TEXT = (
    "The committee believes that the new program will significantly improve 40 local schools. Because several "
    "important problems remain, the government has decided to provide 250 additional teachers. Parents who "
    "criticized the original plan now recognize its benefits."
)


@dataclass(frozen=True)
class AttackResult:
    """The file that was written. Its data set holds every original record, and then the `attacked` ones."""

    path: Path
    dataset: Dataset
    attacked: list[Record] = field(repr=False)
    summaries: list[AttackSummary] = field(repr=False)

    @classmethod
    def of(cls, path: Path, source: str, records: Sequence[Record], attacked: list[Record]) -> Self:
        """The result for a file with these records, of which the `attacked` ones were added to the data `source`."""
        made = defaultdict(list)
        for copy in (copy for copy in attacked if copy.label == MACHINE):
            made[str(copy.attack)].append(copy)
        summaries = [summarise(source, name, copies) for name, copies in made.items()]
        return cls(path, Dataset(path.stem, list(records)), attacked, summaries)

    def describe(self) -> str:
        """What was saved, and which texts were attacked."""
        bases, made = {copy.base_id for copy in self.attacked}, sum(not has_failed(copy) for copy in self.attacked)
        labels, splits = {copy.label for copy in self.attacked}, {copy.split for copy in self.attacked}
        clean = [record for record in self.dataset if record.attack is None and record.label in labels]
        kind = "texts" if HUMAN in labels else "machine texts"
        which = f"{len(bases):,} of the {len(clean):,} {kind}" if len(bases) < len(clean) else f"all the {kind}"
        saved = (
            f"Saved {made:,} attacked texts and all {len(self.dataset) - len(self.attacked):,} originals in "
            f"{self.path.name}. The attacks were run on {which}."
        )
        if splits == {"test"} and any(record.split != "test" for record in clean):
            return f"{saved} Only the test split was attacked. To attack the others too, pass --all-splits."
        return saved

    def _repr_html_(self) -> str:
        return page(fragment("outcome", self.describe(), []), fragment("table", damage_table(self.summaries)))


def attack(data: Data, *, monitor: Monitor | None = None, **options: Any) -> AttackResult:
    """Attack the clean machine texts. The keywords are `AttackConfig`'s fields."""
    config = AttackConfig.create("attack", **options)
    monitor = start(config, monitor)
    path = config.out or new_workspace_path("attack", ".jsonl")
    check_output(path, data, config, monitor)
    dataset = read(data, config, monitor)
    engine = make_engine(config, monitor)
    attacked = _copies(dataset, sample(_targets(dataset, config), config.limit, config.seed), config, engine)
    records = [*dataset, *attacked]
    save_records(path, records, overwrite=config.overwrite)
    checkpoints.discard(engine.checkpoints)
    result = AttackResult.of(path, dataset.name, records, attacked)
    monitor.log(result.describe())
    return result


def open_attacked(path: Path, attacks: Sequence[str]) -> AttackResult:
    """The result of an earlier run of these attacks, from the file that it wrote."""
    dataset, labels = load_data(path, monitor=silent()), {chain.label for chain in parse_attacks(attacks)}
    if not (attacked := [record for record in dataset if record.attack in labels]):
        raise InputError(f"{path} no longer holds the attacked texts: run the attack again.")
    return AttackResult.of(path, dataset.name, dataset.records, attacked)


def try_attacks(text: str, *, monitor: Monitor | None = None, **options: Any) -> list[Record]:
    """Attacked copies of one text, which are saved nowhere."""
    config = AttackConfig.create("attack", **options)
    if problem := unusable(text):
        raise InputError(f"Nothing can be attacked, as {problem}: give another.")
    dataset = Dataset("text", [Record("text", text)])
    return _copies(dataset, dataset.records, config, make_engine(config, start(config, monitor)))


def _targets(dataset: Dataset, config: AttackConfig) -> list[Record]:
    labels = (MACHINE, HUMAN) if config.attack_humans else (MACHINE,)
    targets = [record for record in dataset if record.label in labels and record.attack is None]
    if all(record.label == HUMAN for record in targets):
        raise InputError(f"{dataset.name} holds no clean machine text to attack: give texts with the label 1.")
    if not config.all_splits and has_stored_split(dataset.records, dataset.name):
        targets = [record for record in targets if record.split == "test"]
        if all(record.label == HUMAN for record in targets):
            raise InputError(f"The test split of {dataset.name} holds no machine text: pass --all-splits.")
    return targets


def _copies(dataset: Dataset, targets: list[Record], config: AttackConfig, engine: LocalEngine) -> list[Record]:
    plan = attack_plan(config.attacks, config, engine)
    chains, variants = plan.chains, plan.variants
    if repeated := {record.attack for record in dataset} & {chain.label for chain in chains}:
        raise InputError(
            f"{dataset.name} already holds texts attacked with {min(map(str, repeated))}: "
            "choose another attack, or start from the clean data."
        )
    check_unseen(chains, [*targets, *(record for record in dataset if record.split == "test")], config.seed)
    ids, bases = {record.id for record in dataset}, {record.id: record for record in targets}
    copies = [c for chain in chains for c in attack_records(targets, chain, variants, config.min_words, ids, engine)]
    return with_damage(copies, bases, plan, engine)


def example_of(plugin: type[Plugin], values: dict[str, Any], monitor: Monitor | None = None) -> dict[str, str] | None:
    """The sample before and after. An attack that needs a model is run only if there is a monitor for it."""
    if any(parameter.required and parameter.name not in values for parameter in plugin.parameters()):
        return None
    if issubclass(plugin, TextAttack):
        try:
            after = plugin.create(plugin.name, **values).apply(SAMPLE_TEXT, random.Random(0))
        except Refusal:
            return None
    elif monitor:
        after = try_attacks(SAMPLE_TEXT, attacks=format_spec(plugin.name, values), monitor=monitor)[0].text
    else:
        return None
    return {"before": SAMPLE_TEXT, "after": after} if after else None
