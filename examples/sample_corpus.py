"""Draw the texts of the study adaptive.yaml from the corpus: python -m examples.sample_corpus CORPUS sample.jsonl

Each human text comes with one machine text of its group, and both are cut to about the same length. The splits are the
corpus's own, so the default detector has learnt from no test text. The texts keep the terms of their sources.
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
SIZES = {"train": ("train", 130, 130), "calibration": ("validation", 20, 20), "test": ("test", 100, 60)}
"""For each split of the corpus: its name here, and its human and machine texts."""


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


def main(corpus: Path, out: Path) -> None:
    table, records = pd.concat(pd.read_parquet(corpus / f"{name}.parquet") for name in SOURCES), []
    for theirs, (split, humans, machines) in SIZES.items():
        in_turn = [pair for _, pair in sorted(pairs(table[table.split == theirs]), key=lambda item: item[0])]
        for row in (*(human for human, _ in in_turn[:humans]), *(machine for _, machine in in_turn[:machines])):
            known = {"source": row.source, "model": row.model if row.label else None, "group": row.group}
            records.append(Record(row.id, opening(row.text) or "", int(row.label), split=split, **known))
    save_records(out, records)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
