"""Many detectors on many texts: refusals, the score cache, shared passes and stand-alone cost."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from mgt_core.contracts import Detector, InputError, Score
from mgt_core.contracts.digests import digest, text_digest
from mgt_core.contracts.records import Lazy
from mgt_core.engine.cluster import Stage
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.token_stats import linked
from mgt_core.models.costs import Bill, Usage
from mgt_core.models.runtime import sends_texts

# Texts whose statistics are held at once. Each chunk is cached when it is done, so a stop loses at most one.
_CPU_CHUNK = 24
_ACCELERATOR_CHUNK = 512
_SLOW_SHARE = 8
_LOOKED_UP = 5000


@dataclass(frozen=True, slots=True)
class Scored:
    """A score, and what it cost when it was first computed. A text that no detector saw has no usage."""

    score: Score
    usage: Usage | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        item = json.loads(stored)
        raw = item["score"].pop("raw")
        score = Score(raw=tuple(raw) if isinstance(raw, list) else raw, **item["score"])
        return cls(score, Usage(**item["usage"]))


@dataclass
class _Job:
    """One detector's progress through the texts, which it knows by their digests."""

    detector: Detector
    name: str
    identity: str
    done: dict[str, Scored] = field(default_factory=dict)

    def key(self, mark: str) -> str:
        return digest(self.identity, mark)


def _identity(detector: Detector, engine: LocalEngine) -> str:
    """A digest of all that a score depends on, apart from the text."""
    method = engine.method_identity(detector, ignoring={"classifier"})
    return digest("score", method) if detector.cached else uuid.uuid4().hex


def score_texts(
    detectors: Sequence[Detector], texts: Sequence[str], engine: LocalEngine, task: str = "Scoring"
) -> list[dict[str, Scored]]:
    """For each detector, the score of each text."""
    return [dict(zip(texts, scores, strict=True)) for scores in score_each(detectors, texts, engine, task)]


def score_each(
    detectors: Sequence[Detector],
    texts: Sequence[str],
    engine: LocalEngine,
    task: str,
    refusal: Callable[[str], str | None] = lambda text: None,
    names: Sequence[str] = (),
) -> list[list[Scored]]:
    """For each detector, a score for each text in order. Only a chunk of the texts is held at a time.

    Progress goes by `names` if they are given, as several methods score with one class once they are trained.
    """
    marks, places, refused = list[str](), dict[str, tuple[int, int]](), dict[str, Scored]()
    for place, text in enumerate(texts):
        engine.monitor.check()
        marks.append(mark := text_digest(text))
        if mark not in places and mark not in refused:
            if reason := refusal(text):
                refused[mark] = Scored(Score(refused=reason))
            else:
                places[mark] = -len(text), place
    unique = sorted(places, key=lambda mark: (places[mark][0], mark))  # like lengths then share a batch
    names = names or [detector.name for detector in detectors]
    jobs = [_Job(each, name, _identity(each, engine)) for each, name in zip(detectors, names, strict=True)]
    for job in (job for job in jobs if job.detector.cached):
        for start in range(0, len(unique), _LOOKED_UP):
            engine.monitor.check()
            keys = {job.key(mark): mark for mark in unique[start : start + _LOOKED_UP]}
            job.done |= {keys[key]: Scored.from_bytes(stored) for key, stored in engine.cache.get(keys).items()}
    if cached := sum(len(job.done) for job in jobs):
        engine.monitor.log(f"{task}: {cached:,} of {len(jobs) * len(unique):,} scores come from the cache.")

    def text_of(mark: str) -> str:
        return texts[places[mark][1]]

    def models(job: _Job) -> list[str]:
        return [engine.resolve(name).revision for name in job.detector.models().values()]

    # Detectors that share a model go through the texts together. The others wait their turn, so that no
    # model has to be loaded twice when they do not all fit in memory.
    for team in linked(jobs, models):
        name = f"{task} with {team[0].name}" + (f" and {len(team) - 1} more" if team[1:] else "")
        on_cluster = engine.cluster and not any(sends_texts(job.detector) for job in team)
        (_score_on_cluster if on_cluster else _score_here)(team, unique, text_of, engine, name)
    return [[refused.get(mark) or job.done[mark] for mark in marks] for job in jobs]


def _score_here(
    team: Sequence[_Job], marks: Sequence[str], text_of: Callable[[str], str], engine: LocalEngine, task: str
) -> None:
    pending, done = [mark for mark in marks if any(mark not in job.done for job in team)], 0
    engine.pin(job.detector for job in team)
    for chunk in _chunks(pending, any(job.detector.slow for job in team), engine):
        engine.monitor.check()
        engine.monitor.progress(task, done, len(pending))
        texts = {mark: text_of(mark) for mark in chunk}
        todo = [(job, own) for job in team if (own := [mark for mark in chunk if mark not in job.done])]
        found = _score_chunk([(job.detector, [texts[mark] for mark in own]) for job, own in todo], engine)
        _keep([(job, own, scores) for (job, own), scores in zip(todo, found, strict=True)], engine)
        done += len(chunk)
    if pending:
        engine.monitor.progress(task, done, len(pending))


def _score_on_cluster(
    team: Sequence[_Job], marks: Sequence[str], text_of: Callable[[str], str], engine: LocalEngine, task: str
) -> None:
    assert engine.cluster
    detectors = [job.detector for job in team]
    stage = Stage(task, _score_shard, detectors, [job.identity for job in team], detectors)
    shards = engine.cluster.map(stage, Lazy(text_of, marks), marks, lambda n, mark: mark in team[n].done)
    for number, own, values in shards:
        _keep([(team[number], own, list(map(Scored.from_bytes, values)))], engine)


def _score_shard(detectors: Sequence[Detector], texts: Sequence[str], engine: LocalEngine) -> list[list[bytes]]:
    """A worker's part."""
    engine.pin(detectors)
    values: list[list[bytes]] = [[] for _ in detectors]
    for chunk in _chunks(texts, any(detector.slow for detector in detectors), engine):
        for own, scores in zip(values, _score_chunk([(each, chunk) for each in detectors], engine), strict=True):
            own += map(Scored.to_bytes, scores)
    return values


def _chunks(items: Sequence[str], slow: bool, engine: LocalEngine) -> Iterator[Sequence[str]]:
    start = 0
    while start < len(items):
        size = max(_ACCELERATOR_CHUNK, engine.batch_size or 0) if engine.accelerated else _CPU_CHUNK
        size //= _SLOW_SHARE if slow else 1
        yield items[start : start + size]
        start += size


def _score_chunk(todo: Sequence[tuple[Detector, Sequence[str]]], engine: LocalEngine) -> list[list[Scored]]:
    engine.tables.prepare([(request, texts) for each, texts in todo for request in each.requests()], spare=True)
    found = [_run(detector, texts, engine) for detector, texts in todo]
    engine.release()
    return found


def _keep(found: Iterable[tuple[_Job, Sequence[str], Sequence[Scored]]], engine: LocalEngine) -> None:
    fresh: dict[str, bytes] = {}
    for job, marks, scores in found:
        job.done |= (scored := dict(zip(marks, scores, strict=True)))
        served = sends_texts(job.detector)  # a server that failed today may answer tomorrow
        if job.detector.cached and engine.cache.enabled:
            fresh |= {job.key(mark): s.to_bytes() for mark, s in scored.items() if not (served and s.score.refused)}
    engine.cache.put(fresh, "scores")


def _run(detector: Detector, texts: Sequence[str], engine: LocalEngine) -> list[Scored]:
    """Score the texts, charging each in full for the passes that it used, whoever else used them."""
    engine.bill = bill = Bill()
    began = time.perf_counter()
    scores = detector.score(texts, engine)
    elapsed = time.perf_counter() - began
    if len(scores) != len(texts) or not all(isinstance(score, Score) for score in scores):
        raise InputError(f"The detector {detector.name} must return one Score for each text: fix its score method.")
    return [Scored(*each) for each in zip(scores, bill.usages(texts, elapsed), strict=True)]
