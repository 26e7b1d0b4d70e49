"""Which texts are trained on, and in which batches."""

import random
from collections import defaultdict
from collections.abc import Sequence

from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.contracts.hashing import derive_seed
from mgt_core.models.training.learner import Example

# Texts are sorted by length only among this many batches, so that their company changes from epoch to epoch.
_BATCHES_SORTED = 20


def sample(records: Sequence[Record], size: int | None, seed: int) -> list[Record]:
    """A sample with the classes in their proportions, and never without one. A smaller one is part of a larger."""
    if size is None or size >= len(records):
        return list(records)
    drawn = sorted(records, key=lambda record: derive_seed("train size", seed, record.text))
    humans, machines = ([record for record in drawn if record.label == label] for label in (HUMAN, MACHINE))
    count = min(max(round(size * len(humans) / len(records)), 1), size - 1)
    return [*humans[:count], *machines[: size - count]]


def epoch_batches(examples: Sequence[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Batches of like lengths, in a random order.

    Texts are ranked by length within their class. Otherwise classes that differ in length would fill batches of
    their own, in which a contrastive loss has nothing to contrast.
    """
    shuffled, batches = rng.sample(examples, len(examples)), []
    for start in range(0, len(shuffled), size * _BATCHES_SORTED):
        classes = defaultdict(list)
        for example in sorted(shuffled[start : start + size * _BATCHES_SORTED], key=lambda each: -len(each.ids)):
            classes[example.label].append(example)
        places = [((rank + 0.5) / len(own), each) for own in classes.values() for rank, each in enumerate(own)]
        ranked = [example for _, example in sorted(places, key=lambda place: place[0])]
        batches += [ranked[first : first + size] for first in range(0, len(ranked), size)]
    return rng.sample(batches, len(batches))
