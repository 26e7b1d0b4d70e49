"""Pairs of a human and a machine text, for the methods that learn from the difference between the two."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mgt_core import contracts  # its helpers for fitting import SciPy, so they are looked up only when called
from mgt_core.contracts import HUMAN, MACHINE, Record, derive_seed


class Pair(NamedTuple):
    human: Record
    machine: Record
    is_related: bool
    """Whether the data ties the two together, as Build does."""


def pairs_of(records: Sequence[Record], seed: int) -> list[Pair]:
    """Each machine text with a human text of its family, in a seeded order.

    The texts that have no such partner are paired at random, for as long as there are some of both classes.
    """
    family, drawn = contracts.families(records), sorted(records, key=lambda r: derive_seed("pairs", seed, r.text))
    humans = defaultdict(list)
    for record in drawn:
        if record.label == HUMAN:
            humans[family[record.id]].append(record)
    pairs, single, paired = [], [], set()
    for machine in (record for record in drawn if record.label == MACHINE):
        if related := humans.get(family[machine.id]):
            related.append(human := related.pop(0))  # they take turns
            pairs.append(Pair(human, machine, True))
            paired.add(human.id)
        else:
            single.append(machine)
    spare = [record for record in drawn if record.label == HUMAN and record.id not in paired]
    return pairs + [Pair(human, machine, False) for human, machine in zip(spare, single, strict=False)]


def facts_of(pairs: Sequence[Pair]) -> dict[str, int]:
    """What a model card says about its training pairs."""
    return {"training pairs": len(pairs), "pairs made at random": sum(not pair.is_related for pair in pairs)}
