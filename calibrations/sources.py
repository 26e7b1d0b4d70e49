"""The wide corpus, in folds of sources, and texts of every length that are made from it.

`CORPUS` has a Parquet file for each source that docs/default.md credits. The columns are `id`, `text`, `label`,
`source`, `domain`, `model`, `lang`, `group`, `writer`, `split`, `kind` (such as human, generated or polished) and
`meta` (JSON, with any `machine_spans`). The split `unseen` marks the five sources that are kept for the results.

FAID's human texts and their polished forms are left out. They are recent theses, and many read like a chatbot's.
"""

import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq

from mgt_core.contracts import HUMAN, Record, Span, count_words, derive_seed
from mgt_core.text.segment import fingerprints, sentence_cuts

# Sources that share human texts lie in one fold.
FOLDS = (
    "adadetectgpt detectrl dna_detectllm evobench glimpse imbd l2d lastde moses us_presidential",
    "chat_answers hppt m4 mgt_eval onestop wikipedia",
    "apt_eval cogfingerprint mixset news outfox student_essays",
    "ellipse l2r literary_rewrites uk_parliament",
    "biscope faid movie_reviews",
)
BAND_EDGES = (100, 200, 400, 1000, 3000, 10_000)
SHORTEST, LONGEST = 50, 30_000
GENERATED = ("generated", "continued")
_FOLD_OF = {source: number for number, fold in enumerate(FOLDS) for source in fold.split()}
_LONGEST_SINGLE = 400
_MOST_HUMANS, _MOST_MACHINES = 2000, 150
"""For each source and band."""
_BOOK_WORDS = (120_000, 140_000)


def _read(corpus: Path) -> Iterator[Record]:
    if not (files := sorted(corpus.glob("*.parquet"))):
        raise SystemExit(f"{corpus} holds no Parquet files: docs/reference/shipped.md describes the corpus.")
    for row in (row for file in files for row in pq.read_table(file).to_pylist() if row["lang"] == "en"):
        source = row["domain"] if row["source"] == "humans" else row["source"]  # that file gathers six collections
        parts = json.loads(row["meta"] or "{}").get("machine_spans", ())
        yield Record(
            **{key: row[key] for key in ("id", "text", "label", "lang", "model", "split")},
            source=source,
            group=f"{source}/{row['group']}",
            meta={key: row[key] for key in ("kind", "domain", "writer")},
            spans=tuple(Span(start, end, "machine") for start, end in parts if start < end),
        )


def fitting(corpus: Path) -> list[Record]:
    """All that may be fitted or chosen on.

    FAID's "human" theses are recent, and many are plainly a chatbot's. They and their polished forms are left out.
    """
    return [
        record
        for record in _read(corpus)
        if record.split != "unseen" and record.meta["kind"] not in ("mixed", "human-edited")
        if record.source != "faid" or record.meta["kind"] == "generated"
    ]


def unseen(corpus: Path) -> list[Record]:
    """The sources that are kept for final figures."""
    return [replace(record, split=None) for record in _read(corpus) if record.split == "unseen"]


def fold_of(record: Record) -> int:
    """The number of the fold that holds its source."""
    return _FOLD_OF[str(record.source)]


def calibration_texts(records: Sequence[Record], fold: int) -> list[Record]:
    """Human texts of every band of lengths, and machine texts of the short bands. No two of a band are related.

    The last ones are books, which are longer than `LONGEST` and repeat the texts of the others. Each record has
    its length in `meta`, as counting so many words again and again would take minutes.
    """
    taken = {fingerprints(record.text)[1] for record in records if fold_of(record) != fold}
    humans, machines = (defaultdict[str | None, list[Record]](list) for _ in range(2))
    for record in sorted((r for r in records if fold_of(r) == fold), key=lambda r: derive_seed("order", r.id)):
        marks = {fingerprints(record.text)[1], f"{record.group} {record.label}"}
        if (record.label == HUMAN or record.meta["kind"] in GENERATED) and taken.isdisjoint(marks):
            taken |= marks
            (humans if record.label == HUMAN else machines)[record.source].append(record)
    rng, texts = random.Random(fold), list[Record]()
    for least, limit in pairwise((SHORTEST, *BAND_EDGES, LONGEST)):
        for own in machines.values() if least < _LONGEST_SINGLE else ():
            texts += _cuts(own, least, limit, _MOST_MACHINES, rng)
        for own in humans.values():
            make = _cuts if least < _LONGEST_SINGLE else chains
            texts += make(own, least, limit, _MOST_HUMANS, rng)
    everyone = [record for own in humans.values() for record in own]
    texts += chains(everyone, *_BOOK_WORDS, _MOST_HUMANS, rng)
    return [replace(r, id=str(n), meta={**r.meta, "words": count_words(r.text)}) for n, r in enumerate(texts)]


def _cuts(records: Sequence[Record], least: int, limit: int, most: int, rng: random.Random) -> list[Record]:
    """The texts that have such a length, and the longer ones cut at the end of a sentence."""
    found: list[Record] = []
    for record in records:
        if least <= (words := count_words(record.text)) < limit:
            found.append(record)
        elif words >= limit and (ends := [end for n, end in sentence_cuts(record.text, least) if n < limit]):
            found.append(replace(record, text=record.text[: rng.choice(ends)]))
        if len(found) == most:
            break
    return found


def chains(records: Sequence[Record], least: int, limit: int, most: int, rng: random.Random) -> list[Record]:
    """Long documents, each of whole texts that follow one another. Few real ones are this long."""
    found, parts, words, wanted = list[Record](), list[str](), 0, 0.0
    for record in sorted(records, key=lambda record: str(record.meta["domain"])):
        wanted = wanted or math.exp(rng.uniform(math.log(least), math.log(limit)))
        if words + (more := count_words(record.text)) < limit:
            parts.append(record.text)
            words += more
        if words >= wanted or (words >= least and words + more >= limit):
            found.append(replace(record, text="\n\n".join(parts)))
            parts, words, wanted = [], 0, 0.0
    return rng.sample(found, min(most, len(found)))
