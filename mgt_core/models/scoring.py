"""Many detectors on many texts: refusals, the score cache, shared passes and stand-alone cost."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

from mgt_core.contracts import Detector, InputError, Score
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.settings import is_server
from mgt_core.models.costs import Bill, Usage
from mgt_core.models.engine import LocalEngine
from mgt_core.models.memo import VERSION
from mgt_core.models.token_tables import linked

# Texts whose statistics are held at once. Each chunk is cached when it is done, so a stop loses at most one.
_CPU_CHUNK = 24
_ACCELERATOR_CHUNK = 512
_SLOW_SHARE = 8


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
    """One detector's progress through the texts."""

    detector: Detector
    identity: str
    done: dict[str, Scored]

    def key(self, text: str) -> str:
        return digest(self.identity, text)


def _identity(detector: Detector, engine: LocalEngine) -> str:
    """A digest of all that a score depends on, apart from the text."""
    models = {field: engine.identity(name) for field, name in detector.models().items()}
    settings = detector.model_dump(mode="json", exclude={"classifier"}) | models
    method = (getattr(detector, "name", type(detector).__qualname__), detector.version, detector.code)
    return digest("score", VERSION, method, settings, engine.dtype, engine.quantization, engine.seed)


def score_texts(
    detectors: Sequence[Detector], texts: Sequence[str], engine: LocalEngine, task: str = "Scoring"
) -> list[dict[str, Scored]]:
    """For each detector, the score of each text."""
    unique = sorted(set(texts), key=lambda text: (-len(text), text))  # like lengths then share a batch
    jobs = [_Job(detector, _identity(detector, engine), {}) for detector in detectors]
    for job in (job for job in jobs if job.detector.cached):
        keys = {job.key(text): text for text in unique}
        job.done = {keys[key]: Scored.from_bytes(stored) for key, stored in engine.cache.get(keys).items()}
    if cached := sum(len(job.done) for job in jobs):
        engine.monitor.log(f"{task}: {cached:,} of {len(jobs) * len(unique):,} scores come from the cache.")

    def revisions(job: _Job) -> list[str]:
        return [engine.resolve(name).revision for name in job.detector.models().values()]

    # Detectors that share a model go through the texts together. The others wait their turn, so that no
    # model has to be loaded twice when they do not all fit in memory.
    for team in linked(jobs, revisions):
        pending = [text for text in unique if any(text not in job.done for job in team)]
        engine.pinned = {revision for job in team for revision in revisions(job)}
        done = 0
        name = f"{task} with {team[0].detector.name}" + (f" and {len(team) - 1} more" if team[1:] else "")
        for chunk in _chunks(pending, any(job.detector.slow for job in team), engine):
            engine.monitor.check()
            engine.monitor.progress(name, done, len(pending))
            _score_chunk(team, chunk, engine)
            done += len(chunk)
        if pending:
            engine.monitor.progress(name, done, len(pending))
    return [job.done for job in jobs]


def _chunks(texts: Sequence[str], slow: bool, engine: LocalEngine) -> Iterator[Sequence[str]]:
    start = 0
    while start < len(texts):
        size = max(_ACCELERATOR_CHUNK, engine.batch_size or 0) if engine.accelerated else _CPU_CHUNK
        size //= _SLOW_SHARE if slow else 1
        yield texts[start : start + size]
        start += size


def _score_chunk(team: Sequence[_Job], chunk: Sequence[str], engine: LocalEngine) -> None:
    todo = [(job, texts) for job in team if (texts := [text for text in chunk if text not in job.done])]
    engine.tables.prepare([(request, texts) for job, texts in todo for request in job.detector.requests()], spare=True)
    fresh: dict[str, bytes] = {}
    for job, texts in todo:
        scored = dict(zip(texts, _run(job.detector, texts, engine), strict=True))
        job.done |= scored
        # A server that failed today may answer tomorrow.
        served = any(map(is_server, job.detector.models().values())) or job.detector.destinations()
        if job.detector.cached:
            fresh |= {job.key(text): s.to_bytes() for text, s in scored.items() if not (served and s.score.refused)}
    engine.cache.put(fresh, "scores")
    engine.release()


def _run(detector: Detector, texts: Sequence[str], engine: LocalEngine) -> list[Scored]:
    """Score the texts, charging each in full for the passes that it used, whoever else used them."""
    engine.bill = bill = Bill()
    began = time.perf_counter()
    scores = detector.score(texts, engine)
    elapsed = time.perf_counter() - began
    if len(scores) != len(texts) or not all(isinstance(score, Score) for score in scores):
        raise InputError(f"The detector {detector.name} must return one Score for each text: fix its score method.")
    return [Scored(*each) for each in zip(scores, bill.usages(texts, elapsed), strict=True)]
