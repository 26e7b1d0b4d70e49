"""The task spans: how well a detector's marks match the parts that a machine wrote.

| Key | Meaning |
|---|---|
| `char_precision`, `char_recall`, `char_f1` | over all characters but whitespace, those of human texts too |
| `sentence_precision`, `sentence_recall`, `sentence_f1` | the same over sentences |
| `boundary_error` | the mean distance in words between a true change of author and a marked one |
| `share_error` | the mean gap between the marked share and the true one, in texts with machine text |
| `false_mark_rate` | the share of human texts with any mark |

An edited span counts as a machine's. A text of two authors without spans is left out and counted. Only a flagged text
keeps its marks, so `--fpr 0.01` also bounds the human texts with a mark.

An untrained detector that gives one score is fitted on windows, and saved as `windows`. Its score grows with length, so
fit it on texts as long as those that you judge. A trained one marks the windows that pass its threshold. That was set
for whole texts, so its certificate does not hold here.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mgt_core.contracts import HUMAN, Metric, Record, Span
from mgt_core.contracts.digests import digest
from mgt_core.contracts.records import free_id
from mgt_core.data.authorship import machine_parts
from mgt_core.data.dataset import machine_spans
from mgt_core.stats import tasks as stats
from mgt_core.stats.intervals import Flags, proportion
from mgt_core.store.predictions import Outcomes
from mgt_core.store.tasks import Bounds, MarkedText, SpanCounts
from mgt_core.text.segment import count_words, sentence_spans, word_spans

_UNITS, _MEASURES = ("char", "sentence"), ("precision", "recall", "f1")
_KEYS = (*(f"{u}_{m}" for u in _UNITS for m in _MEASURES), "boundary_error", "share_error", "false_mark_rate")
_NOTHING_TO_FIND = "no scored text says which parts a machine wrote"
_SHOWN, _HUMANS_SHOWN, _SHOWN_CHARACTERS = 8, 2, 20_000
_WHITESPACE = re.compile(r"\s+")


def lack(records: Sequence[Record]) -> str | None:
    """Why the task cannot be done on these records, if it cannot."""
    if any(machine_spans(record.spans) for record in records):
        return None
    return (
        "no text says which parts a machine wrote. Name the column of gold spans with --span-column, or have mgt "
        "build make mixed texts"
    )


def with_human_parts(records: Sequence[Record]) -> list[Record]:
    """For data in which every text is mixed: the records, and each one's longest human part as a human text."""
    ids, added = {record.id for record in records}, []
    for record in records:
        if record.spans and (parts := machine_spans(record.spans)):
            edges = [0, *(edge for part in parts for edge in (part.start, part.end)), len(record.text)]
            text = max((record.text[start:end].strip() for start, end in list(pairwise(edges))[::2]), key=len)
            record = replace(record, group=record.group or record.id)
            known = {name: getattr(record, name) for name in ("source", "lang", "group", "split", "meta")}
            added += [Record(free_id(f"{record.id} (human part)", ids), text, HUMAN, **known)] if text else []
        added.append(record)
    return added


def marks_of(table: Outcomes, place: int) -> list[Span]:
    """As in `detect`, a text that is not flagged shows no mark. Without a threshold, all marks count."""
    return [] if table.prediction[place] == HUMAN else machine_spans(table.spans[place] or ())


def _inside(spans: Sequence[Span], length: int) -> Flags:
    inside = np.zeros(length, bool)
    for span in spans:
        inside[span.start : span.end] = True
    return inside


@dataclass(frozen=True)
class _Match:
    """How one text's marks compare with its truth."""

    char: tuple[int, int, int]
    sentence: tuple[int, int, int]
    boundary_error: float | None
    share_error: float

    @classmethod
    def of(cls, text: str, truth: Sequence[Span], marks: Sequence[Span]) -> "_Match":
        """Whitespace belongs to nobody. A word or a sentence belongs to whoever has over half of the rest of it."""
        counted = ~_inside([Span(*gap.span(), "space") for gap in _WHITESPACE.finditer(text)], len(text))
        true, found = (_inside(spans, len(text)) & counted for spans in (truth, marks))

        def by_majority(bounds: Bounds) -> Iterator[Flags]:
            starts, ends = np.array(bounds, int).reshape(-1, 2).T
            sizes, *held = (np.append(0, np.cumsum(flags)) for flags in (counted, true, found))
            return (2 * (each[ends] - each[starts]) > sizes[ends] - sizes[starts] for each in held)

        return cls(
            stats.overlap_counts(true, found),
            stats.overlap_counts(*by_majority(sentence_spans(text))),
            stats.boundary_error(*by_majority(word_spans(text))),
            abs(int(true.sum()) - int(found.sum())) / max(int(counted.sum()), 1),
        )


def _has_lost_spans(record: Record, records: Mapping[str, Record]) -> bool:
    """Whether it is an attacked copy without the spans of its clean form. The other copies alone would mislead."""
    base = records.get(record.base_id or "") if record.attack and not record.spans else None
    return bool(base and base.label != HUMAN and base.spans)


def measure(
    table: Outcomes, records: Mapping[str, Record], window_words: int | None
) -> tuple[dict[str, Metric], SpanCounts | None]:
    """Precision counts the false marks in human texts too. The two errors are means over texts with machine parts."""
    subjects, seed, matches = table.subjects, table.seed, dict[int, _Match]()
    for place in np.flatnonzero(~table.was_refused).tolist():
        record = records[subjects.items[place].id]
        if _has_lost_spans(record, records):
            why = "the attacked copies do not say which parts a machine wrote"
            return dict.fromkeys(_KEYS, Metric(reason=why)), None
        if (truth := machine_parts(record)) is not None:
            matches[place] = _Match.of(record.text, truth, marks_of(table, place))
    groups, metrics = subjects.families, dict[str, Metric]()
    for unit in _UNITS:
        counts = np.array([getattr(match, unit) for match in matches.values()], np.int64).reshape(-1, 3)
        found = dict.fromkeys(_MEASURES, Metric(reason=_NOTHING_TO_FIND))
        if counts[:, -1].any():
            found = stats.precision_recall_f1(counts, groups[list(matches)], seed, "nothing was marked")
        metrics |= {f"{unit}_{key}": metric for key, metric in found.items()}

    boundaries = {place: m.boundary_error for place, m in matches.items() if m.boundary_error is not None}
    shares = {place: match.share_error for place, match in matches.items() if subjects.labels[place]}
    humans = {place: bool(match.char[1]) for place, match in matches.items() if not subjects.labels[place]}
    for key, errors in {"boundary_error": boundaries, "share_error": shares}.items():
        metrics[key] = stats.mean(list(errors.values()), groups[list(errors)], seed, _NOTHING_TO_FIND)
    marked = np.array(list(humans.values()), bool)
    metrics["false_mark_rate"] = proportion(marked, groups[list(humans)], seed, "no human text has a score")
    return metrics, SpanCounts(
        window_words=window_words,
        n_with_machine=len(shares),
        n_with_boundary=len(boundaries),
        n_human=len(humans),
        n_human_marked=int(marked.sum()),
        n_unknown=int((~table.was_refused).sum()) - len(matches),
    )


def marked_texts(table: Outcomes, records: Mapping[str, Record]) -> Iterator[MarkedText]:
    """A seeded sample of the texts with spans, which all detectors share, and this one's worst false marks."""
    subjects, places = table.subjects.items, range(len(table.score))
    mixed = [n for n in places if subjects[n].label != HUMAN and subjects[n].true_spans]
    mixed.sort(key=lambda n: digest("shown", table.seed, subjects[n].id))
    sizes = {n: sum(s.end - s.start for s in marks_of(table, n)) for n in places if subjects[n].label == HUMAN}
    worst = sorted(filter(sizes.get, sizes), key=lambda n: -sizes[n])
    for place in (n for n in [*mixed[:_SHOWN], *worst[:_HUMANS_SHOWN]] if not table.was_refused[n]):
        record = records[subjects[place].id]
        yield MarkedText(
            dataset=table.dataset,
            detector=table.detector,
            defended=table.defended,
            id=record.id,
            characters=len(text := record.text),
            words=count_words(text),
            truth=_joined(machine_spans(record.spans), text),
            marks=_joined(marks_of(table, place), text),
            text=text[:_SHOWN_CHARACTERS],
        )


def _joined(spans: Sequence[Span], text: str) -> Bounds:
    """Spans with only whitespace between them become one."""
    joined: Bounds = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and not text[joined[-1][1] : span.start].strip():
            joined[-1] = joined[-1][0], max(joined[-1][1], span.end)
        else:
            joined.append((span.start, span.end))
    return joined
