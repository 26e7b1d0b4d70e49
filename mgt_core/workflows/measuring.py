"""What each detector says about each record. All scoring goes through here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mgt_core.contracts import Detector, Record, Score
from mgt_core.contracts.plugins import RecordDetector, Router
from mgt_core.data.text import count_words, unusable
from mgt_core.models.engine import LocalEngine
from mgt_core.models.scoring import Scored, score_texts
from mgt_core.workflows.candidates import Candidate

_NOT_IMPORTED = Scored(Score(refused="the imported scores do not cover a text that was made in this run"))


def refusal(text: str, min_words: int) -> str | None:
    """Why no detector is asked about a text, if there is a reason."""
    return unusable(text) or (f"too short: under {min_words} words" if count_words(text) < min_words else None)


def measure(
    candidates: Sequence[Candidate], records: Iterable[Record], engine: LocalEngine, min_words: int, task: str
) -> list[dict[str, Scored]]:
    """For each candidate, the score or refusal of each record, by id."""
    records = list(records)
    plain = [each for each in candidates if not isinstance(each.detector, RecordDetector | Router)]
    by_text = iter(_measure_texts(plain, {record.text for record in records}, engine, min_words, task))
    measured = []
    for candidate in candidates:
        if isinstance(detector := candidate.detector, RecordDetector):
            measured.append({record.id: candidate.imported.get(record.id, _NOT_IMPORTED) for record in records})
        elif isinstance(detector, Router):
            measured.append(_measure_routed(candidate, detector, records, engine, min_words, task))
        else:
            scores = next(by_text)
            measured.append({record.id: scores[record.text] for record in records})
    return measured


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
    candidates: Sequence[Candidate], texts: set[str], engine: LocalEngine, min_words: int, task: str
) -> list[dict[str, Scored]]:
    one_each = {candidate.view: candidate for candidate in candidates}
    seen = {view: {text: candidate.sees(text) for text in texts} for view, candidate in one_each.items()}
    # A detector that is tested with and without the defence scores a text that it leaves alone only once.
    given = [candidate.detector for candidate in candidates]
    firsts = [given.index(detector) for detector in given]
    teams = defaultdict(list)
    for first in dict.fromkeys(firsts):
        teams[frozenset(c.view for c, own in zip(candidates, firsts, strict=True) if own == first)].append(first)
    found: dict[int, dict[str, Scored]] = {}
    for views, team in teams.items():
        reasons = {form: refusal(form, min_words) for form in {f for each in views for f in seen[each].values()}}
        refused = {text: Scored(Score(refused=reason)) for text, reason in reasons.items() if reason}
        accepted = [text for text in reasons if text not in refused]
        scored = score_texts([given[first] for first in team], accepted, engine, task)
        found |= {first: scores | refused for first, scores in zip(team, scored, strict=True)}
    return [
        {text: found[first][form] for text, form in seen[candidate.view].items()}
        for candidate, first in zip(candidates, firsts, strict=True)
    ]
