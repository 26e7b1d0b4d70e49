"""What each detector says about each record. All scoring goes through here."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from mgt_core.contracts import Detector, InputError, Monitor, Record, Score
from mgt_core.contracts.detectors import RecordDetector, Router
from mgt_core.contracts.digests import text_digest
from mgt_core.contracts.records import Lazy
from mgt_core.data.dataset import Dataset
from mgt_core.data.options import ReadOptions
from mgt_core.detection.fitted import Candidate
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.scoring import Scored, score_each
from mgt_core.text.quotes import without_quotes
from mgt_core.text.segment import count_words, unusable

_NOT_IMPORTED = Scored(Score(refused="the imported scores do not cover texts made in this run"))


def refusal(text: str, min_words: int) -> str | None:
    """Why no detector is asked about a text, if there is a reason."""
    return unusable(text) or (f"too short: under {min_words} words" if count_words(text) < min_words else None)


def measure(
    candidates: Sequence[Candidate], records: Iterable[Record], engine: LocalEngine, min_words: int, task: str
) -> list[dict[str, Scored]]:
    """For each candidate, the score or refusal of each record, by id."""
    records = list(records)
    plain = [each for each in candidates if not isinstance(each.detector, RecordDetector | Router)]
    by_text = iter(_measure_texts(plain, records, engine, min_words, task))
    measured = []
    for candidate in candidates:
        if isinstance(detector := candidate.detector, RecordDetector):
            measured.append({record.id: candidate.imported.get(record.id, _NOT_IMPORTED) for record in records})
        elif isinstance(detector, Router):
            measured.append(_measure_routed(candidate, detector, records, engine, min_words, task))
        else:
            measured.append({record.id: scored for record, scored in zip(records, next(by_text), strict=True)})
    for scores in measured:
        scores.update(
            (record.id, _unquoted(scores[record.id], record)) for record in records if scores[record.id].score.refused
        )
    return measured


def _unquoted(scored: Scored, record: Record) -> Scored:
    """The reasons for refusals go into reports."""
    reason = str(scored.score.refused)
    cleared = without_quotes([reason], [record.text])[reason]
    return scored if cleared == reason else replace(scored, score=replace(scored.score, refused=cleared))


def _measure_routed(
    candidate: Candidate, router: Router, records: Sequence[Record], engine: LocalEngine, min_words: int, task: str
) -> dict[str, Scored]:
    routes: dict[tuple[str, Detector], list[Record]] = defaultdict(list)
    measured = {}
    for record in records:
        if reason := refusal(seen := candidate.sees(record.text), min_words):
            measured[record.id] = Scored(Score(refused=reason))
        else:
            routes[router.route(replace(record, text=seen))].append(record)
    for (note, detector), own in routes.items():
        [scores] = measure([replace(candidate, method=detector)], own, engine, min_words, task)
        measured |= {id: replace(scored, score=replace(scored.score, note=note)) for id, scored in scores.items()}
    return measured


def _measure_texts(
    candidates: Sequence[Candidate], records: Sequence[Record], engine: LocalEngine, min_words: int, task: str
) -> list[list[Scored]]:
    # A detector that is tested with and without the defence scores a text that it leaves alone only once.
    given, count = [candidate.detector for candidate in candidates], len(records)
    firsts, teams = [given.index(detector) for detector in given], defaultdict(list)
    for first in dict.fromkeys(firsts):
        teams[frozenset(c.view for c, own in zip(candidates, firsts, strict=True) if own == first)].append(first)
    found: dict[tuple[int, Hashable], list[Scored]] = {}
    for views, team in teams.items():
        viewers = list({each.view: each for each in candidates if each.view in views}.values())
        forms = Lazy(partial(_form, viewers, records), range(len(viewers) * count))
        detectors, names = [given[first] for first in team], [candidates[first].method.name for first in team]
        scored = score_each(detectors, forms, engine, task, partial(refusal, min_words=min_words), names)
        for first, scores in zip(team, scored, strict=True):
            found |= {(first, each.view): scores[n * count : (n + 1) * count] for n, each in enumerate(viewers)}
    return [found[first, candidate.view] for candidate, first in zip(candidates, firsts, strict=True)]


def _form(viewers: Sequence[Candidate], records: Sequence[Record], place: int) -> str:
    viewer, record = divmod(place, len(records))
    return viewers[viewer].sees(records[record].text)


def with_imports(candidates: Sequence[Candidate], dataset: Dataset, monitor: Monitor) -> list[Candidate]:
    """The candidates, of which those that import scores now hold the ones of this data set."""
    joined = []
    for candidate in candidates:
        if isinstance(candidate.method, RecordDetector):
            scores = zip(dataset.records, candidate.method.look_up(dataset.records, monitor), strict=True)
            candidate = replace(candidate, imported={record.id: Scored(score) for record, score in scores})
        joined.append(candidate)
    return joined


def check_imports(
    candidates: Sequence[Candidate], datasets: Sequence[Dataset], options: ReadOptions, monitor: Monitor
) -> None:
    for candidate in candidates:
        if not isinstance(candidate.method, RecordDetector):
            continue
        if options.match_lengths or options.normalise_whitespace:
            monitor.warn(f"The scores of {candidate.label} are those of the texts as they were before cleaning.")
        if candidate.bound_to and (others := [d.name for d in datasets if d.info().sha256 not in candidate.bound_to]):
            raise InputError(
                f"The table of {candidate.label} holds the scores of other texts than those of {others[0]}, whatever "
                f"their ids. Give theirs, as in {candidate.label}:file=TABLE."
            )
        if candidate.method.file and datasets[1:]:
            texts = {(record.id, text_digest(record.text)) for dataset in datasets for record in dataset}
            if shared := sorted(id for id, count in Counter(id for id, _ in texts).items() if count > 1):
                raise InputError(
                    f"The id {shared[0]} names different texts in the data sets, so {candidate.label} cannot tell "
                    "whose score it holds. Make the ids unique, or put the scores into a column of each data set."
                )
