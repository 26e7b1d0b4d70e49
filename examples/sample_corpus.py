"""Draw the texts of the study adaptive.yaml from the corpus: python -m examples.sample_corpus CORPUS sample.jsonl

All texts are cut to about the same length. The training texts are pairs of a human and a machine text. The test texts
come from other sources, which the default detector has not learnt from either. All keep the terms of their sources.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from mgt_core.contracts import HUMAN, Record
from mgt_core.contracts.digests import digest
from mgt_core.data.dataset import save_records
from mgt_core.text.segment import collapse_whitespace, sentence_cuts

SOURCES = ("adadetectgpt", "biscope", "cogfingerprint", "detectrl", "outfox")
FEWEST_WORDS, MOST_WORDS = 70, 100
PAIRS = {"train": ("train", 130), "calibration": ("validation", 20)}
"""For each split of the corpus: its name here, and its pairs."""
TEST_SOURCES, TEST_TEXTS = ("creativity_eval", "detector_bias", "peer_reviews"), {"human": 100, "generated": 50}


def opening(text: str) -> str | None:
    """The longest run of whole sentences that fits, if it is long enough."""
    text = collapse_whitespace(text)
    ends = [end for words, end in sentence_cuts(text, FEWEST_WORDS) if words <= MOST_WORDS]
    return text[: ends[-1]] if ends else None


def pairs(table: Any) -> Iterator[tuple[int, tuple[Any, Any]]]:
    """Pairs in a seeded order, each with its place among those of its source."""
    places = Counter[str]()
    for _, group in sorted(table.groupby("group"), key=lambda item: digest(item[0])):
        rows = [row for row in sorted(group.itertuples(), key=lambda row: digest(row.id)) if opening(row.text)]
        human = next((row for row in rows if row.label == HUMAN), None)
        # A text that opens with the human one's words would be largely human once it is cut.
        written = (r for r in rows if human and r.kind == "generated" and r.text.split()[:5] != human.text.split()[:5])
        if human and (machine := next(written, None)):
            places[human.source] += 1
            yield places[human.source], (human, machine)


def singles(table: Any) -> Iterator[tuple[int, Any]]:
    """One text of each group, in a seeded order, each with its place among those of its source."""
    places, groups = Counter[str](), set()
    for row in sorted(table.itertuples(), key=lambda row: digest(row.id)):
        if row.group not in groups and opening(row.text):
            groups.add(row.group)
            places[row.source] += 1
            yield places[row.source], row


def in_turn(placed: Iterator[tuple[int, Any]], count: int) -> list[Any]:
    """So many items, from each source in turn."""
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])[:count]]


def record(row: Any, split: str) -> Record:
    known = {"source": row.source, "model": row.model if row.label else None, "group": row.group}
    return Record(row.id, opening(row.text) or "", int(row.label), split=split, **known)


def main(corpus: Path, out: Path) -> None:
    known, unseen = (pd.concat(pd.read_parquet(corpus / f"{n}.parquet") for n in ns) for ns in (SOURCES, TEST_SOURCES))
    records = []
    for theirs, (split, count) in PAIRS.items():
        records += [record(row, split) for pair in in_turn(pairs(known[known.split == theirs]), count) for row in pair]
    for kind, count in TEST_TEXTS.items():
        records += [record(row, "test") for row in in_turn(singles(unseen[unseen.kind == kind]), count)]
    save_records(out, records)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
