"""Many detectors on many texts: the score cache, shared passes, and what each text would cost a detector alone."""

import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import cast

from mgt_core.contracts import Detector, Engine, InputError, Score, TokenDetector
from mgt_core.contracts.digests import digest, text_digest
from mgt_core.contracts.records import Lazy
from mgt_core.engine.cache import linked
from mgt_core.engine.cluster import Stage
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.costs import CostMeter
from mgt_core.models.runtime import sends_texts

# Texts whose statistics are held at once. Each chunk is cached when it is done, so a stop loses at most one.
_CPU_CHUNK = 24
_ACCELERATOR_CHUNK = 512
_SLOW_SHARE = 8
_LOOKED_UP = 5000
_CPU_PASSAGES = 4


@dataclass(frozen=True)
class Job:
    """Texts for one detector to score. Progress goes by `name`, as several trained methods score with one class."""

    detector: Detector
    texts: Sequence[str]
    name: str = ""


class _Scorer:
    """One detector's progress through the texts of all its jobs, which it knows by their digests."""

    def __init__(self, job: Job, engine: LocalEngine) -> None:
        self.detector, self.name, self._engine = job.detector, job.name or job.detector.name, engine
        method = engine.method_identity(job.detector, ignoring={"classifier"})
        self.identity = digest("score", method) if job.detector.cached else uuid.uuid4().hex
        """All that a score depends on, apart from the text."""
        self.revisions = [engine.resolve(name).revision for name in job.detector.models().values()]
        self.wanted: set[str] = set()
        self.done: dict[str, Score] = {}

    def lacks(self, text_id: str) -> bool:
        return text_id in self.wanted and text_id not in self.done

    def read_cache(self) -> None:
        wanted = list(self.wanted) if self.detector.cached else []
        for start in range(0, len(wanted), _LOOKED_UP):
            self._engine.monitor.check()
            keys = {digest(self.identity, text_id): text_id for text_id in wanted[start : start + _LOOKED_UP]}
            self.done |= {keys[key]: Score.from_bytes(stored) for key, stored in self._engine.cache.get(keys).items()}

    def keep(self, ids: Sequence[str], scores: Iterable[Score]) -> None:
        self.done |= (new := dict(zip(ids, scores, strict=True)))
        if sends_texts(self.detector):  # a server that failed today may answer tomorrow
            new = {text_id: score for text_id, score in new.items() if not score.refused}
        if self.detector.cached and self._engine.cache.enabled:
            self._engine.cache.put({digest(self.identity, each): new[each].to_bytes() for each in new}, "scores")


class _Texts:
    """The distinct texts of all jobs, by digest. Only their places are held, as large data does not fit in memory."""

    def __init__(self, jobs: Sequence[Job], refusal: Callable[[str], str | None], engine: LocalEngine) -> None:
        self.ids: dict[int, list[str]] = {}
        """The digests of each list of texts, by the `id` of that list."""
        self.refused: dict[str, Score] = {}
        self._places: dict[str, tuple[int, Sequence[str], int]] = {}
        for texts in {id(job.texts): job.texts for job in jobs}.values():
            self.ids[id(texts)] = ids = []
            for place, text in enumerate(texts):
                engine.monitor.check()
                ids.append(text_id := text_digest(text))
                if text_id in self._places or text_id in self.refused:
                    continue
                if reason := refusal(text):
                    self.refused[text_id] = Score(refused=reason)
                else:
                    self._places[text_id] = len(text), texts, place
        # Texts of like length then share a batch.
        self.longest_first = sorted(self._places, key=lambda text_id: (-self._places[text_id][0], text_id))

    def read(self, text_id: str) -> str:
        _, texts, place = self._places[text_id]
        return texts[place]


def score_texts(
    jobs: Sequence[Job], engine: LocalEngine, task: str, refusal: Callable[[str], str | None] = lambda text: None
) -> list[list[Score]]:
    """For each job, a score for each of its texts. No detector is asked about a text for which there is a `refusal`.

    A detector scores a text once, however many jobs ask for it, and a model reads it once for all detectors.
    """
    texts, scorers, of_job = _Texts(jobs, refusal, engine), list[_Scorer](), []
    for job in jobs:
        if not (scorer := next((each for each in scorers if each.detector == job.detector), None)):
            scorers.append(scorer := _Scorer(job, engine))
        scorer.wanted.update(text_id for text_id in texts.ids[id(job.texts)] if text_id not in texts.refused)
        of_job.append(scorer)
    for scorer in scorers:
        scorer.read_cache()
    if cached := sum(len(scorer.done) for scorer in scorers):
        engine.monitor.log(f"{task}: {cached:,} of {sum(len(s.wanted) for s in scorers):,} scores come from the cache.")

    # Detectors that share a model go through the texts together. The others wait their turn, so that no
    # model has to be loaded twice when they do not all fit in memory.
    for team in linked(scorers, lambda scorer: scorer.revisions):
        title = f"{task} with {team[0].name}" + (f" and {len(team) - 1} more" if team[1:] else "")
        if engine.cluster and not any(sends_texts(scorer.detector) for scorer in team):
            _score_on_cluster(team, texts, engine, title)
            continue
        pending = [each for each in texts.longest_first if any(scorer.lacks(each) for scorer in team)]
        engine.pin(scorer.detector for scorer in team)
        for scorer in team:
            engine.announce_requests(scorer.detector, map(texts.read, filter(scorer.lacks, pending)))
        with closing(_ready_chunks(team, pending, texts, engine, title)) as chunks:
            for held in chunks:
                todo = [(scorer, ids) for scorer in team if (ids := list(filter(scorer.lacks, held)))]
                found = _score_chunk([(scorer.detector, [held[each] for each in ids]) for scorer, ids in todo], engine)
                for (scorer, ids), scores in zip(todo, found, strict=True):
                    scorer.keep(ids, scores)
    return [
        [texts.refused.get(text_id) or scorer.done[text_id] for text_id in texts.ids[id(job.texts)]]
        for job, scorer in zip(jobs, of_job, strict=True)
    ]


def score_with(detectors: Sequence[Detector], texts: Sequence[str], engine: Engine, task: str) -> list[list[Score]]:
    """Each detector's scores for the texts, with shared passes and the cache. `task` names it in progress bars."""
    return score_texts([Job(detector, texts) for detector in detectors], cast(LocalEngine, engine), task)


def _ready_chunks(
    team: Sequence[_Scorer], pending: list[str], texts: _Texts, engine: LocalEngine, task: str
) -> Generator[dict[str, str], None, None]:
    """Each chunk's texts, by digest. A GPU reads the next chunk while the caller scores and stores this one."""

    def started(chunk: Sequence[str]) -> tuple[dict[str, str], Callable[[], None]]:
        held = {text_id: texts.read(text_id) for text_id in chunk}
        if not reads_ahead:
            return held, lambda: None
        needs = [(r, held[each]) for s in team for r in s.detector.requests() for each in filter(s.lacks, chunk)]
        return held, engine.token_cache.start(needs, device)

    detectors, done, device = [scorer.detector for scorer in team], 0, ThreadPoolExecutor(1)
    # No other kind of detector promises to leave the models alone while the next chunk is running.
    reads_ahead = engine.accelerated and all(_is_arithmetic(detector) for detector in detectors)
    reads_ahead &= len({request.max_tokens for detector in detectors for request in detector.requests()}) == 1
    chunks = map(started, _chunks(pending, any(detector.slow for detector in detectors), engine))
    try:
        following = next(chunks, None)
        while following:
            engine.monitor.check()
            engine.monitor.progress(task, done, len(pending))
            (held, finish), following = following, next(chunks, None)
            finish()
            yield held
            done += len(held)
    finally:
        device.shutdown(cancel_futures=True)
    if pending:
        engine.monitor.progress(task, done, len(pending))


def _is_arithmetic(detector: Detector) -> bool:
    """Whether it only computes on the token statistics of whole texts."""
    return type(detector).score is TokenDetector.score and type(detector).passages_read is Detector.passages_read


def _score_on_cluster(team: Sequence[_Scorer], texts: _Texts, engine: LocalEngine, task: str) -> None:
    assert engine.cluster
    detectors = [scorer.detector for scorer in team]
    ids = [text_id for text_id in texts.longest_first if any(text_id in scorer.wanted for scorer in team)]
    stage = Stage(task, _score_shard, detectors, [scorer.identity for scorer in team], detectors)
    shards = engine.cluster.map(stage, Lazy(texts.read, ids), ids, lambda n, text_id: not team[n].lacks(text_id))
    for number, done, values in shards:
        team[number].keep(done, map(Score.from_bytes, values))


def _score_shard(detectors: Sequence[Detector], texts: Sequence[str], engine: LocalEngine) -> list[list[bytes]]:
    """A worker's part."""
    engine.pin(detectors)
    values: list[list[bytes]] = [[] for _ in detectors]
    for chunk in _chunks(texts, any(detector.slow for detector in detectors), engine):
        for stored, scores in zip(values, _score_chunk([(each, chunk) for each in detectors], engine), strict=True):
            stored += map(Score.to_bytes, scores)
    return values


def _chunks(items: Sequence[str], slow: bool, engine: LocalEngine) -> Iterator[Sequence[str]]:
    start = 0
    while start < len(items):
        size = max(_ACCELERATOR_CHUNK, engine.batch_size or 0) if engine.accelerated else _CPU_CHUNK
        size //= _SLOW_SHARE if slow else 1
        yield items[start : start + size]
        start += size


def _score_chunk(todo: Sequence[tuple[Detector, Sequence[str]]], engine: LocalEngine) -> list[list[Score]]:
    """Run each model once for all the statistics that the detectors have declared, and then let each score."""
    whole, in_passages = [], []
    for detector, texts in todo:
        for text in texts if (requests := detector.requests()) else ():
            if (passages := detector.passages_read(text)) is None:
                whole += [(request, text) for request in requests]
            else:
                in_passages += [(requests, passage) for passage in passages if passage]
    engine.token_cache.prepare(whole)
    step = _ACCELERATOR_CHUNK if engine.accelerated else _CPU_PASSAGES
    for start in range(0, len(in_passages), step):
        some = in_passages[start : start + step]
        engine.token_cache.prepare((request, passage) for requests, passage in some for request in requests)
        if len(in_passages) > _CPU_PASSAGES * len(todo[0][1]):  # long texts would otherwise show no progress
            engine.monitor.progress("Reading passages", start + len(some), len(in_passages))
    found = [_run(detector, texts, engine) for detector, texts in todo]
    engine.release()
    return found


def _run(detector: Detector, texts: Sequence[str], engine: LocalEngine) -> list[Score]:
    """Score the texts, charging each in full for the passes that it used, whoever else used them."""
    engine.meter = meter = CostMeter()
    began = time.perf_counter()
    scores = detector.score(texts, engine)
    elapsed = time.perf_counter() - began
    if len(scores) != len(texts) or not all(isinstance(score, Score) for score in scores):
        raise InputError(f"The detector {detector.name} must return one Score for each text: fix its score method.")
    for text, score in zip(texts, scores, strict=True):
        for output in ("spans", "classes"):
            if getattr(score, output) and output not in type(detector).outputs:
                raise InputError(f'The detector {detector.name} gave {output}: add "{output}" to its outputs.')
        if any(span.end > len(text) for span in score.spans):
            raise InputError(f"The detector {detector.name} gave a span that ends after its text: fix its code.")
    return [replace(score, usage=usage) for score, usage in zip(scores, meter.usages(texts, elapsed), strict=True)]
