"""A detector's worst errors, for people to read."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.store.analyses import Mistake
from mgt_core.store.predictions import Outcomes

_OF_EACH_CLASS = 3
_CHARACTERS = 1500


def mistakes_of(own: Outcomes, records: Mapping[str, Record]) -> Iterator[Mistake]:
    """The texts furthest on the wrong side of their threshold, or without one, at the wrong end of the scale."""
    subjects, distance = own.subjects, own.score - np.nan_to_num(own.threshold)
    for label, sign in ((HUMAN, -1), (MACHINE, 1)):
        wrong = np.flatnonzero(own.scored & (subjects.labels == label) & (own.prediction != label))
        for place in wrong[np.lexsort([subjects.families[wrong], sign * distance[wrong]])][:_OF_EACH_CLASS]:
            subject, probability = subjects.items[place], float(own.probability[place])
            text = records[subject.id].text
            yield Mistake(
                dataset=own.dataset,
                detector=own.detector,
                defended=own.defended,
                id=subject.id,
                label=label,
                score=float(own.score[place]),
                probability=None if math.isnan(probability) else probability,
                words=subject.words,
                text=text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS),
            )
