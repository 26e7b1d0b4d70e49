"""How well passage scores tell the parts of a document that is half human and half machine text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import mgt_core
from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.contracts.digests import digest
from mgt_core.store.calibration import PassageCheck
from mgt_core.text.normalise import plain_prose
from mgt_core.text.segment import count_words

_MOSTLY = 0.8


def spliced(records: Sequence[Record], count: int) -> Iterator[list[Record]]:
    """Pairs of a human and a machine text, in either order."""
    ordered = sorted(records, key=lambda record: digest("splice", record.text))
    humans, machines = ([record for record in ordered if record.label == label][:count] for label in (HUMAN, MACHINE))
    for number, pair in enumerate(zip(humans, machines, strict=False)):
        yield list(pair[::-1] if number % 2 else pair)


def check_passages(detector: Path, documents: Sequence[Sequence[Record]], source: str) -> PassageCheck:
    """A passage is mixed unless four fifths of its words are of one class."""
    parts = [[plain_prose(record.text) for record in document] for document in documents]
    answers = mgt_core.detect(map(" ".join, parts), detectors=detector, explain=True, any_text=True)
    counts, flagged = Counter[str](), Counter[str]()
    for document, texts, answer in zip(documents, parts, answers, strict=True):
        labels = [r.label == MACHINE for r, text in zip(document, texts, strict=True) for _ in range(count_words(text))]
        for passage in answer.passages:
            words = count_words(passage.text)
            share, labels = sum(labels[:words]) / words, labels[words:]
            kind = "machine" if share >= _MOSTLY else "human" if share <= 1 - _MOSTLY else "mixed"
            counts[kind] += 1
            flagged[kind] += bool(passage.flagged)
    found = {kind: (flagged[kind], counts[kind]) for kind in ("human", "mixed", "machine")}
    return PassageCheck(source=source, n_documents=len(documents), flagged=found)
