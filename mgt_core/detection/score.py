"""What each detector says about each record, how a run goes on without one that fails, and messages without texts."""

import math
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from mgt_core.contracts import Cancelled, Detector, InputError, Monitor, Record, Score
from mgt_core.contracts.digests import text_digest
from mgt_core.contracts.records import Lazy
from mgt_core.contracts.scores import Usage
from mgt_core.data.dataset import Dataset
from mgt_core.data.options import ReadOptions
from mgt_core.detection.fitted import FittedDetector
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.scoring import Job, score_texts
from mgt_core.models.costs import SAVE_MEMORY, is_out_of_memory
from mgt_core.store.files import is_disk_full
from mgt_core.text.offsets import with_offsets
from mgt_core.text.segment import collapse_whitespace, count_words, unusable

_NOT_IMPORTED = Score(refused="the imported scores do not cover texts made in this run")
T = TypeVar("T")
Work = Callable[[Sequence[FittedDetector]], Sequence[T]]
"""From some detectors to a result for each."""
_SHORTEST_QUOTE = 40
_WINDOW = _SHORTEST_QUOTE // 2
"""A text is looked up in steps of this many characters, one of which lies wholly inside any quote."""
_GAP = "[…]"


def refusal(text: str, min_words: int) -> str | None:
    """Why no detector is asked about a text, if there is a reason."""
    return unusable(text) or (f"too short: under {min_words} words" if count_words(text) < min_words else None)


def score_records(
    detectors: Sequence[FittedDetector], records: Iterable[Record], engine: LocalEngine, min_words: int, task: str
) -> list[dict[str, Score]]:
    """For each detector, the score or refusal of each record, by id."""
    records = list(records)
    found: list[dict[str, Score]] = [{} for _ in detectors]
    # Detectors that see the same form of each text are given the same list, which is then read only once.
    forms = {each.preprocessing: _forms(each, records) for each in detectors}
    jobs: list[tuple[Job, dict[str, Score], Sequence[Record], str | None]] = []
    for fitted, scores in zip(detectors, found, strict=True):
        if fitted.method.imports_scores:
            scores |= {record.id: fitted.imported.get(record.id, _NOT_IMPORTED) for record in records}
        elif fitted.scorer.has_experts:
            for (route, expert), routed in _routes(fitted, records, scores, min_words).items():
                jobs.append((Job(expert, _forms(fitted, routed), fitted.method.name), scores, routed, route))
        else:
            jobs.append((Job(fitted.scorer, forms[fitted.preprocessing], fitted.method.name), scores, records, None))

    answers = score_texts([job for job, *_ in jobs], engine, task, partial(refusal, min_words=min_words))
    for (_, scores, scored, note), answer in zip(jobs, answers, strict=True):
        scores |= {r.id: replace(score, note=note) if note else score for r, score in zip(scored, answer, strict=True)}
    for fitted, scores in zip(detectors, found, strict=True):
        for record in records:
            if why := (score := scores[record.id]).refused:  # it goes into reports, and a server may quote the text
                scores[record.id] = replace(score, refused=without_quotes([why], [record.text])[why])
            elif score.spans:
                _, offsets = with_offsets(fitted.preprocess, record.text)
                scores[record.id] = replace(score, spans=offsets.to_original(score.spans))
        if fitted.fitted_models:
            scores |= _confirmed(fitted, records, scores, engine, min_words)
    return found


def _confirmed(
    detector: FittedDetector, records: list[Record], scores: dict[str, Score], engine: LocalEngine, min_words: int
) -> dict[str, Score]:
    """Score the texts that it would flag again, at the precision that its threshold was set at.

    Every flag is then one that it would also raise at that precision, so its false-positive rate cannot be higher.
    """
    calibrator = detector.calibrator
    lowest = min(calibrator.thresholds, default=math.inf)
    values = {id: value for id, score in scores.items() if (value := calibrator.fitted_score(score)) is not None}
    if not (flagged := [record for record in records if values.get(record.id, lowest) > lowest]):
        return {}
    precision = " and ".join(sorted({model.precision for model in detector.fitted_models.values()}))
    exact, task = engine.at_precision_of(detector.fitted_models), f"Checking flagged texts in {precision}"
    try:
        [again] = score_records([replace(detector, fitted_models={})], flagged, exact, min_words, task)
    except InputError as error:
        raise InputError(
            f"{detector.label} was fitted in {precision}, so it checks flagged texts in that precision. That failed: "
            f"{str(error).removesuffix(SAVE_MEMORY).strip()} To do without the check, give it a threshold for this "
            f"run's precision: mgt train DATA -d {detector.label} --fpr RATE, with the same --dtype and --quantization."
        ) from error
    new = {id: value for id, score in again.items() if (value := calibrator.fitted_score(score)) is not None}
    engine.monitor.log(
        f"{detector.label} was fitted in {precision}, so it scored {len(flagged):,} flagged texts again in that "
        f"precision. Their scores moved by up to {max((abs(new[id] - values[id]) for id in new), default=0):.2g}, and "
        f"{len(flagged) - sum(value > lowest for value in new.values()):,} fell below the threshold."
    )
    return {id: replace(score, usage=_together(scores[id].usage, score.usage)) for id, score in again.items()}


def _together(first: Usage | None, second: Usage | None) -> Usage | None:
    if not (first and second):
        return first or second
    return replace(max(first, second, key=lambda usage: usage.peak_bytes), seconds=first.seconds + second.seconds)


def _forms(fitted: FittedDetector, records: Sequence[Record]) -> Sequence[str]:
    return Lazy(lambda record: fitted.preprocess(record.text), records)


def _routes(
    fitted: FittedDetector, records: Sequence[Record], scores: dict[str, Score], min_words: int
) -> dict[tuple[str, Detector], list[Record]]:
    """The records that go to each expert. A text that no expert would be asked about gets its refusal in `scores`."""
    routes = defaultdict(list)
    for record in records:
        if reason := refusal(seen := fitted.preprocess(record.text), min_words):
            scores[record.id] = Score(refused=reason)
        else:
            routes[fitted.scorer.expert_for(replace(record, text=seen))].append(record)
    return routes


def with_imports(detectors: Sequence[FittedDetector], dataset: Dataset, monitor: Monitor) -> list[FittedDetector]:
    """The detectors, of which those that import scores now hold the ones of this data set."""
    joined = []
    for detector in detectors:
        if detector.method.imports_scores:
            scores = zip(dataset.records, detector.method.look_up_scores(dataset.records, monitor), strict=True)
            detector = replace(detector, imported={record.id: score for record, score in scores})
        joined.append(detector)
    return joined


def check_imports(
    detectors: Sequence[FittedDetector], datasets: Sequence[Dataset], options: ReadOptions, monitor: Monitor
) -> None:
    """Refuse a table of scores whose ids could belong to other texts than those of these data sets."""
    for detector in detectors:
        if not detector.method.imports_scores:
            continue
        if options.match_lengths or options.normalise_whitespace:
            monitor.warn(f"The scores of {detector.label} are those of the texts as they were before cleaning.")
        if detector.bound_to and (others := [d.name for d in datasets if d.info().sha256 not in detector.bound_to]):
            raise InputError(
                f"The table of {detector.label} holds the scores of other texts than those of {others[0]}, whatever "
                f"their ids. Give theirs, as in {detector.label}:file=TABLE."
            )
        if detector.method.score_table() and datasets[1:]:
            texts = {(record.id, text_digest(record.text)) for dataset in datasets for record in dataset}
            if shared := sorted(id for id, count in Counter(id for id, _ in texts).items() if count > 1):
                raise InputError(
                    f"The id {shared[0]} names different texts in the data sets, so {detector.label} cannot tell "
                    "whose score it holds. Make the ids unique, or put the scores into a column of each data set."
                )


def cause_and_fix(error: BaseException) -> str | None:
    """An error in words for the user. It is None for an unforeseen one, whose message might hold a text or a key."""
    if isinstance(error, InputError):
        return str(error)
    if is_disk_full(error):
        return (
            "The disk is full. Free some space, or move --out or MGT_HOME to another disk, and run the same job again "
            "to go on. You can also free space with mgt cache --clear, which drops the work done so far."
        )
    if isinstance(error, MemoryError) or is_out_of_memory(error):
        return f"Memory ran out. Use fewer texts with --limit, or a smaller batch. {SAVE_MEMORY}"
    return str(error) if isinstance(error, OSError) else None


def details(error: BaseException) -> str:
    """An unforeseen error and its place. It is shown to whoever started the run, and never saved."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {str(error)[:500]}"


class Failures:
    """The detectors that have dropped out of a run, with their reasons."""

    def __init__(self, monitor: Monitor) -> None:
        self.reasons: dict[str, str] = {}
        self._monitor = monitor

    def survivors(self, detectors: Iterable[FittedDetector]) -> list[FittedDetector]:
        """Those that have not failed."""
        return [detector for detector in detectors if detector.label not in self.reasons]

    def run_isolated(
        self, detectors: Sequence[FittedDetector], work: Work[T], *, others: bool = False
    ) -> list[tuple[FittedDetector, T]]:
        """Each detector that `work` succeeds for, with its result. One that fails drops out of the run.

        They first go together, as they share work. After a failure each goes alone, and the cache spares the
        repetition. If all fail, the first error is raised, unless the run has `others`.
        """
        detectors = self.survivors(detectors)
        done, errors = list[tuple[FittedDetector, T]](), dict[str, Exception]()
        attempts = [detectors] if detectors else []
        while attempts:
            team = attempts.pop(0)
            try:
                done += list(zip(team, work(team), strict=True))
            except Exception as error:
                if isinstance(error, Cancelled) or is_disk_full(error):
                    raise
                traceback.clear_frames(error.__traceback__)  # they may hold the tensors that filled the memory
                if len(team) > 1:
                    attempts = [[each] for each in team]
                else:
                    errors[team[0].label] = error
        done = [(each, result) for each, result in done if each.label not in errors]
        if errors and not (done or others):
            raise next(iter(errors.values()))
        for label, failure in errors.items():
            if (reason := cause_and_fix(failure)) is None:
                self._monitor.log(f"{label}: {details(failure)}")
                reason = f"It raised an unexpected {type(failure).__name__}: the log has the details."
            self.reasons[label] = reason
            self._monitor.warn(f"{label} failed, and the run went on without it. {reason}")
        return done


def without_quotes(messages: Collection[str], texts: Iterable[str]) -> dict[str, str]:
    """Each message, with a gap wherever it shares 40 characters or more with one of the texts."""
    plain = {message: collapse_whitespace(message) for message in messages if len(message) >= _SHORTEST_QUOTE}
    windows: dict[str, list[tuple[str, int]]] = {}
    for message, line in plain.items():
        for at in range(len(line) - _WINDOW + 1):
            windows.setdefault(line[at : at + _WINDOW], []).append((message, at))
    quoted: dict[str, set[int]] = {}
    for text in map(collapse_whitespace, texts if windows else ()):
        for start in range(0, len(text), _WINDOW):
            for message, at in windows.get(text[start : start + _WINDOW], ()):
                around = text[max(start - _WINDOW, 0) : start + _SHORTEST_QUOTE]
                for first in range(max(at - _WINDOW, 0), min(at, len(plain[message]) - _SHORTEST_QUOTE) + 1):
                    if plain[message][first : first + _SHORTEST_QUOTE] in around:
                        quoted.setdefault(message, set()).update(range(first, first + _SHORTEST_QUOTE))
    return {whole: _with_gaps(plain[whole], quoted[whole]) if whole in quoted else whole for whole in messages}


def _with_gaps(message: str, hidden: set[int]) -> str:
    kept = (letter if at not in hidden else "" if at - 1 in hidden else _GAP for at, letter in enumerate(message))
    return "".join(kept)


@contextmanager
def unquoted(records: Iterable[Record], monitor: Monitor, failures: dict[str, str]) -> Iterator[None]:
    """When the block ends, take quotes of these records out of the warnings, the failures and its own error."""

    def clear(*more: str) -> dict[str, str]:
        cleared = without_quotes([*monitor.warnings, *failures.values(), *more], (record.text for record in records))
        monitor.warnings[:] = dict.fromkeys(cleared[warning] for warning in monitor.warnings)
        failures.update({name: cleared[reason] for name, reason in failures.items()})
        return cleared

    try:
        yield
    except InputError as error:
        error.args = (clear(str(error))[str(error)],)
        raise
    except BaseException:
        clear()
        raise
    clear()
