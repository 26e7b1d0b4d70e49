"""Noting which kinds and lengths of text a detector was fitted on, and how its human texts scored."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mgt_core.contracts import HUMAN, Record
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import RecordDetector
from mgt_core.data.kinds import kind_of
from mgt_core.data.text import count_words
from mgt_core.models.scoring import Scored
from mgt_core.store.certificates import bands_between
from mgt_core.store.scope import HumanScores, Scope
from mgt_core.workflows.candidates import Candidate

_SAMPLED = 400
_LEAST_SHARE = 0.02
_EDGES, _FEWEST_HUMANS = (100, 200), 20


def scope_of(candidate: Candidate, records: Sequence[Record], scores: Mapping[str, Scored]) -> Scope | None:
    """From the texts that its threshold rests on. A kind counts if it is more than a stray text."""
    judged = [(r, value) for r in records if (value := candidate.judge(scores[r.id].score).score) is not None]
    if not judged or isinstance(candidate.method, RecordDetector):
        return None
    texts = heapq.nsmallest(_SAMPLED, (record.text for record, _ in judged), key=digest)
    kinds = [kind for kind, count in Counter(map(kind_of, texts)).items() if count >= _LEAST_SHARE * len(texts)]
    words, humans = [count_words(record.text) for record, _ in judged], []
    for band in bands_between(_EDGES):
        own = [value for (r, value), n in zip(judged, words, strict=True) if r.label == HUMAN and band.holds(n)]
        if len(own) >= _FEWEST_HUMANS:
            steps = np.quantile(own, np.linspace(0, 1, 101), method="inverted_cdf").tolist()
            humans.append(
                HumanScores(min_words=band.min_words, max_words=band.max_words, n_human=len(own), percentiles=steps)
            )
    return Scope(kinds=sorted(kinds), shortest=min(words), longest=max(words), humans=humans)
