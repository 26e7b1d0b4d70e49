"""Detect: what detectors say about single texts or a pile of documents, clean and attacked."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from mgt_core import __version__
from mgt_core.contracts import InputError, Monitor, Record, Refusal, Score
from mgt_core.contracts.digests import digest, library_digest
from mgt_core.contracts.specs import AttackChain
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import is_table
from mgt_core.data.submissions import Submission, Submissions, Texts
from mgt_core.detection.fitted import FittedDetector, warn_of_unfitted
from mgt_core.detection.load import load_detectors
from mgt_core.detection.score import Failures, refusal, score_records
from mgt_core.detection.verdict import Detection, answer, explain
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import attack_texts, open_attacks
from mgt_core.report.page import Detections
from mgt_core.report.pile import by_document, write_pile
from mgt_core.report.wording import describe_passage_check
from mgt_core.store import piles
from mgt_core.store.files import VISITOR_LIMITS
from mgt_core.store.runs import read_header
from mgt_core.text.language import kind_of
from mgt_core.text.left_out import Document, Wording
from mgt_core.text.segment import count_words, unusable
from mgt_core.workflows.common import asked, check_apart, inputs_of, make_engine, start, trained_digest
from mgt_core.workflows.config import DetectConfig

_AT_ONCE = 50


def detect(texts: Texts, *, monitor: Monitor | None = None, **options: Any) -> Detections:
    """Judge strings, a table's rows, and the files, folders and zip archives that are given as `Path`.

    The keywords are `DetectConfig`'s fields. The result is ordered by document, then by attack with the clean text
    first, then by detector. Among several documents, one that cannot be read gets a refusal. If one of several
    detectors fails, the others still answer, and the result's `failures` names it.
    """
    config = DetectConfig.create("detect", **options)
    monitor = start(config, monitor)
    texts = texts if isinstance(texts, str | os.PathLike) or is_table(texts) else list(texts)
    for path in texts if isinstance(texts, list) else [texts]:
        if isinstance(path, os.PathLike):
            check_apart(config.out, path, owned=(piles.RESULTS, piles.INDEX, piles.REPORTS, piles.JOURNAL))
    engine, failures = make_engine(config, monitor), Failures(monitor)
    with Submissions(ReadOptions(encoding=config.encoding, text_column=config.text_column), monitor) as submissions:
        listed = submissions.of(texts)
        excluded = [each.read().text for each in submissions.of(config.exclude)] if config.exclude else []
        chains, detectors = open_attacks(config.attacks, engine), _detectors(config, engine, failures)
        run = _identity(config, excluded, detectors, chains, engine) if config.out else ""
        pile, wording = _Pile(listed, detectors, run, config, failures), Wording(excluded)
        if pile.done:
            monitor.log(f"{len(pile.done):,} of {len(listed):,} documents were judged before, and are kept.")
        # Some documents at a time, so that a large pile needs little memory and can be resumed.
        todo = [each for each in listed if each.name not in pile.done]
        for first in range(0, len(todo), _AT_ONCE):
            documents = pile.read(todo[first : first + _AT_ONCE], wording, monitor)
            blanks = list(_blanks(documents, chains, engine))
            judge = functools.partial(_judge, blanks=blanks, config=config, engine=engine)
            judged = [answers for _, answers in failures.run_isolated(detectors, judge)]
            pile.keep([_in_place(each, documents[each.name]) for row in zip(*judged, strict=True) for each in row])
            if listed[1:]:
                monitor.progress("Judging documents", len(pile.done), len(listed))
    return pile.finish(monitor)


def _detectors(config: DetectConfig, engine: LocalEngine, failures: Failures) -> list[FittedDetector]:
    is_default = "detectors" not in config.model_fields_set
    detectors = load_detectors(config.detectors, engine, lambda detector: True, failures, methods_only=is_default)
    if imported := [detector.label for detector in detectors if detector.method.imports_scores]:
        raise InputError(f"{imported[0]} has scores only for a data set's records: use mgt evaluate or mgt score.")
    warn_of_unfitted(detectors, engine.monitor)
    return [detector.at_rate(config.fpr) if config.fpr else detector for detector in detectors]


def _identity(
    config: DetectConfig,
    excluded: Sequence[str],
    detectors: Sequence[FittedDetector],
    chains: Sequence[AttackChain],
    engine: LocalEngine,
) -> str:
    """A digest of all that an answer depends on, apart from its document."""
    options = asked(config.model_dump(mode="json", exclude={"exclude"}))
    steps = [step for chain in chains for step in chain.steps]
    return digest(options, excluded, inputs_of([], detectors, engine, steps), library_digest())


class _Pile:
    """The documents of one run, and the answers that they have so far. With `out`, a journal keeps those."""

    def __init__(
        self,
        listed: Sequence[Submission],
        detectors: Sequence[FittedDetector],
        run: str,
        config: DetectConfig,
        failures: Failures,
    ) -> None:
        self._config, self._failures = config, failures
        self._hashes = {each.name: each.sha256 for each in listed}
        self._versions = {detector.label: _version(detector) for detector in detectors}
        # Without its folders, a document is known again however the path to it was typed.
        self._keys = keys = {each.name: digest(run, PurePath(each.name).name, each.sha256) for each in listed}
        self._journal = journal = config.out and piles.Journal(config.out, {*keys.values()}, overwrite=config.overwrite)
        self.done = {
            name: [replace(Detection.from_json(item), name=name) for item in journal.answers[key]]
            for name, key in keys.items()
            if journal and key in journal.answers
        }

    def read(self, some: Sequence[Submission], wording: Wording, monitor: Monitor) -> dict[str, Document]:
        """Those that can be read, by name. The others get their refusals now."""
        documents = {}
        for submission in some:
            monitor.check()
            try:
                documents[submission.name] = _to_score(submission.read(), wording, any_text=self._config.any_text)
            except UnreadableFile as error:
                if len(self._keys) == 1:
                    raise
                reason = str(error).removeprefix(submission.name).rstrip(".")
                reason = reason[2:] if reason.startswith(": ") else f"the file{reason}"
                blank = Detection(name=submission.name, attack=None, detector="", words=0, text="", refused=reason)
                self.keep([replace(blank, detector=label) for label in self._versions])
        return documents

    def keep(self, answers: Sequence[Detection]) -> None:
        """Take all the answers for some documents."""
        for name, own in by_document(answers).items():
            sha256 = self._hashes[name]
            self.done[name] = kept = [replace(one, sha256=sha256, version=self._versions[one.detector]) for one in own]
            # What a failure or a missing permission has cut short is tried again next time.
            if self._journal and sha256 and not self._failures.reasons:
                self._journal.add(self._keys[name], answers=[each.to_json() | {"text": each.text} for each in kept])

    def finish(self, monitor: Monitor) -> Detections:
        """All the answers in order. With `out`, it also writes the table and the reports."""
        failures, out = self._failures.reasons, self._config.out
        detections = Detections(one for name in self._keys for one in self.done[name] if one.detector not in failures)
        detections.failures, detections.path = failures, out
        if out and self._journal:
            write_pile(detections, out)
            self._journal.finish(self._keys)
            monitor.log(f"Saved the table and the reports in {out}. Open {piles.INDEX} there.")
        return detections


def _to_score(document: Document, wording: Wording, *, any_text: bool) -> Document:
    """The document with all that this run leaves out."""
    if visitor_limits := VISITOR_LIMITS.get():
        visitor_limits.check(0, len(document.text))
    if unusable(document.text):
        return replace(document, left_out=())
    document = replace(document, left_out=()) if any_text else document
    document = document.without(wording.found_in(document.text))
    if count_words(document.prose) < count_words(document.text) / 2:
        caution = "Over half of the text was left out, and so was not judged. Check that this is right."
        return replace(document, cautions=(*document.cautions, caution))
    return document


def _version(detector: FittedDetector) -> str:
    version = str(detector.method.version)
    if detector.folder:
        version = f"{read_header(detector.folder)['fit']['version']}, fit {trained_digest(detector.folder)[:12]}"
    return f"{detector.method.name} version {version}, MGT Lab {__version__}"


def _in_place(answer: Detection, document: Document) -> Detection:
    """An answer about a document's prose, as one about its whole text."""
    if answer.attack:
        return answer
    if document.left_out and not document.prose.strip():
        answer = replace(answer, refused="all of the text was left out. To judge it anyway, pass --any-text")
    return replace(answer, text=document.text, spans=document.locate(answer.spans), left_out=document.left_out)


def _judge(
    detectors: Sequence[FittedDetector], blanks: Sequence[Detection], config: DetectConfig, engine: LocalEngine
) -> list[list[Detection]]:
    """Each detector's answers. No model reads a text of a group that gets no verdict."""
    texts, kind = [blank.text for blank in blanks], functools.cache(kind_of)

    def out_of_scope(detector: FittedDetector, text: str) -> str | None:
        if config.any_text or not detector.calibrator.scope or refusal(detector.preprocess(text), config.min_words):
            return None
        return detector.calibrator.group_of(count_words(text), kind(text)).refusal

    scores = [{text: Score(refused=why) for text in texts if (why := out_of_scope(each, text))} for each in detectors]
    engine.keeps_results = config.explain
    # Those that accept the same texts go through them together, and share their passes.
    teams = defaultdict(list)
    for detector, known in zip(detectors, scores, strict=True):
        teams[frozenset(known)].append((detector, known))
    for refused, team in teams.items():
        records = [Record(text, text) for text in texts if text not in refused]
        found = score_records([detector for detector, _ in team], records, engine, config.min_words, "Scoring")
        for (_, known), more in zip(team, found, strict=True):
            known |= more

    def answered(blank: Detection, detector: FittedDetector, score: Score) -> Detection:
        detection = answer(blank, detector, score, engine)
        if not config.explain or detection.refused:
            return detection
        passages = explain(detector, blank.text, engine)
        reliability = describe_passage_check(detector.passage_check) if passages[1:] else None
        return replace(detection, passages=passages, passage_reliability=reliability)

    return [[answered(b, each, known[b.text]) for b in blanks] for each, known in zip(detectors, scores, strict=True)]


def _blanks(
    documents: Mapping[str, Document], chains: Sequence[AttackChain], engine: LocalEngine
) -> Iterator[Detection]:
    """Each document's prose, and after it its attacked copies, as yet without a detector's answer."""
    named = [(name, document.prose) for name, document in documents.items()]
    copies = {chain.label: attack_texts([text for _, text in named], chain, engine) for chain in chains}
    for number, (name, clean) in enumerate(named):
        for attack, text in [(None, clean), *((label, results[number]) for label, results in copies.items())]:
            if isinstance(text, Refusal):
                engine.monitor.warn(f"{attack} failed on {name}: {text}.")
                continue
            if attack and text == clean:
                engine.monitor.warn(f"{attack} left {name} unchanged.")
            cautions = documents[name].cautions
            yield Detection(
                name=name, attack=attack, detector="", words=count_words(text), text=text, cautions=cautions
            )
