"""The n-gram detector: how it is trained and stored, and how it reads the sentences of a text."""

import hashlib
import math
import random
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import Field

from mgt_core import contracts
from mgt_core.contracts import (
    MACHINE,
    Detector,
    Engine,
    InputError,
    Record,
    Score,
    TrainableDetector,
    derive_seed,
    register,
)

from . import _sentences
from ._ngram_model import Floats, Integers, Vocabulary, fit_margin, tokenise
from ._passages import WINDOW_TOKENS, PlainText, Reading
from ._sentences import EDITED, HUMAN, UNSURE, Sentence, length_of

_FILE = "ngrams.safetensors"
_EXCERPT_WORDS, _LONG_TEXT_WORDS = (70, 450), 600
# Light edits and disguises say less about how machines write than their own texts do.
_KIND_WEIGHTS = {"generated": 2.0, "rewritten": 0.5, "attacked": 0.5, "polished": 0.3}
_TEXTS_AT_ONCE = 2000
_UNSCALED = np.array([1.0, 0.0])
_EVIDENCE_A_LOG_ODDS = 2.5
"""About what holds for the default detector, for which the cost of a change of author was chosen."""


class TrainedNgrams(Detector):
    """Scores with what `Ngrams` saved."""

    name = "ngrams"
    outputs = ("score", "spans")
    cached = False  # scoring is as quick as a look into the cache
    uses_defence = True

    digest: str
    _vocabulary: Any = None
    _machine: Any = None
    _edited: Any = None
    _of_sentences: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrainedNgrams) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return [PlainText(text).score(self._read) for text in texts]

    def _read(self, document: PlainText) -> Reading:
        vocabulary: Vocabulary = self._vocabulary
        sentences = [tokenise(document.plain[start:end]) for start, end in document.bounds]
        starts, columns = np.cumsum([0, *map(len, sentences)]), vocabulary.columns(np.concatenate(sentences))

        def margin(weights: Floats, first: int, stop: int) -> float:
            """The model learnt from short texts, so a long passage gets the mean of windows that overlap by half."""
            begin, end = starts[first], starts[stop]
            spare = max(end - begin - WINDOW_TOKENS, 0)
            places = np.linspace(begin, begin + spare, 1 + math.ceil(2 * spare / WINDOW_TOKENS)).astype(int)
            windows = (vocabulary.features(columns[:, at : min(at + WINDOW_TOKENS, end)]) for at in places)
            return float(np.mean([(weights[known] * values).sum() for known, values in windows]) + weights[-1])

        slope, of_a_token = self._of_sentences
        of_tokens = slope * vocabulary.evidence(columns, self._machine) + of_a_token
        return Reading(
            tokens=list(map(len, sentences)),
            evidence=[float(of_tokens[start:end].sum()) for start, end in pairwise(starts)],
            margin=lambda first, stop: margin(self._machine, first, stop),
            is_edited=lambda first, stop: margin(self._edited, first, stop) > 0,
        )


@register("ngrams")
class Ngrams(TrainableDetector):
    """Learns which words and phrases are typical of people and of machines. It marks each sentence as human, edited or
    generated, and is quick on any computer.

    It is a linear model. The raw value is the margin of the most machine-like passage, higher for machine text.

    An SVM weighs words, pairs of words, and runs of two to five in which all but the 250 commonest words are masked. An
    n-gram may take a large weight only if it leans the same way in many sources. Viterbi's algorithm joins the
    sentences into passages, and a long passage gets the mean of windows of 350 tokens. A second model tells edited from
    generated.

    Spans say who wrote each training sentence. Without them, it is compared with the human text of its group: it is
    human if at most a tenth of its word triples are new, and the machine's if at least half are. Otherwise the label
    holds for every sentence. Both classes get the same typos and other noise, so that tidiness decides nothing.
    """

    paper = "masking: Stamatatos, EACL 2017; scaling by log ratios: Wang and Manning, ACL 2012"
    cost = "no model"
    outputs = ("score", "spans")

    c: float | None = Field(None, gt=0, le=1000)
    """The SVM's C: a higher one follows the training texts more closely. By default it falls as the data grows."""
    human_weight: float = Field(3, gt=0, le=1000)
    """How much more an error on a human text counts than one on a machine text."""
    fit_sentences: bool = True
    """Learn from the validation texts how much a sentence says about its author. Without that, a model of few texts
    tends to mark all of a mixed text."""

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        records, authors, texts = [], [], []
        labelled = _sentences.label_sentences(train, engine.monitor)
        for done, (record, sentences) in enumerate(zip(train, labelled, strict=True)):
            for excerpt in _excerpts(record, sentences, random.Random(derive_seed("ngrams", engine.seed, record.text))):
                records.append(record)
                authors.append(excerpt[0].author)
                texts.append(tokenise(" ".join(text for text, _ in excerpt)))
            if done % _TEXTS_AT_ONCE == 0:
                engine.monitor.check()
                engine.monitor.progress("Reading excerpts", done, len(train))
        is_machine, is_edited = np.array(authors) != HUMAN, np.array(authors) == EDITED
        if is_machine.all() or not is_machine.any():
            raise InputError(
                "ngrams found no machine text that differs from the human texts of its group, or no human text. "
                "Give texts of both classes."
            )
        sources = np.unique([record.source or "" for record in records], return_inverse=True)[1]
        kinds = [_KIND_WEIGHTS.get(contracts.how_made(record), 1.0) for record in records]
        weights = np.array(_sentences.source_weights(records)) * kinds

        engine.monitor.log(f"Counting the n-grams of {len(texts):,} excerpts.")
        vocabulary = Vocabulary.of(texts, sources)
        if not len(vocabulary.keys):
            raise InputError("No two training texts of ngrams share a word: give more texts.")
        matrix = vocabulary.matrix(texts)
        engine.monitor.check()
        machine = self._fit(matrix, is_machine, sources, weights, self.human_weight)
        edited = np.zeros_like(machine)
        if (of_machines := is_edited[is_machine]).all() or not of_machines.any():
            edited[-1] = of_machines.all()
        else:
            matrix = matrix[np.flatnonzero(is_machine)]
            edited = self._fit(matrix, of_machines, sources[is_machine], weights[is_machine], 1)
        halves = {"idf": vocabulary.idf, "machine": machine, "edited": edited}
        arrays: dict[str, Any] = {"common": vocabulary.common, "keys": vocabulary.keys}
        if self.fit_sentences:
            held_out = [each for text in _sentences.label_sentences(validation, engine.monitor) for each in text]
            arrays["sentences"] = _sentence_scale(held_out, vocabulary, machine)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_bytes(safetensors.numpy.save(arrays | {k: v.astype("f2") for k, v in halves.items()}))
        return {"excerpts": len(texts), "n-grams": len(vocabulary.keys), "sources": len(set(sources))}

    def _fit(self, matrix: Any, labels: Any, sources: Integers, weights: Any, of_negatives: float) -> Floats:
        """Each class weighs the same, whatever its size, before `of_negatives` is applied."""
        shares = np.where(labels, 1 / weights[labels].sum(), of_negatives / weights[~labels].sum())
        c = self.c or min(50 / math.sqrt(len(labels)), 1)
        return fit_margin(matrix, labels, sources, weights * shares * len(labels) / 2, c)

    def load(self, folder: Path) -> Detector:
        try:
            arrays = safetensors.numpy.load(content := (folder / _FILE).read_bytes())
            idf, machine, edited = (arrays[name].astype(np.float32) for name in ("idf", "machine", "edited"))
            vocabulary = Vocabulary(arrays["common"], arrays["keys"], idf)
        except (OSError, KeyError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read {folder / _FILE}: copy the whole detector folder.") from error
        detector = TrainedNgrams(digest=hashlib.sha256(content).hexdigest())
        detector._vocabulary, detector._machine, detector._edited = vocabulary, machine, edited
        detector._of_sentences = arrays.get("sentences", _UNSCALED).tolist()
        return detector


def _sentence_scale(sentences: Sequence[Sentence], vocabulary: Vocabulary, weights: Floats) -> Any:
    """A factor for the evidence, and an amount for each token, with which a sentence's sum follows its log-odds."""
    from sklearn.linear_model import LogisticRegression

    labelled = [(tokenise(text), author != HUMAN) for text, author in sentences if author != UNSURE]
    if len({is_machine for _, is_machine in labelled}) < 2:
        return _UNSCALED
    rows = np.array([(vocabulary.evidence(vocabulary.columns(t), weights).sum(), len(t)) for t, _ in labelled], float)
    sizes = np.sqrt((rows**2).mean(axis=0)) + 1e-12
    model = LogisticRegression(fit_intercept=False, class_weight="balanced")
    scale = model.fit(rows / sizes, [is_machine for _, is_machine in labelled]).coef_[0] / sizes
    return _EVIDENCE_A_LOG_ODDS * scale if scale[0] > 0 else _UNSCALED


def _excerpts(record: Record, sentences: Sequence[Sentence], rng: random.Random) -> Iterator[list[Sentence]]:
    """A noisy excerpt for each author of a text, and a second one of a long human text.

    A machine text that mostly repeats a person's is left out.
    """
    humans = [each for each in sentences if each.author == HUMAN and (record.label != MACHINE or record.spans)]
    machines = [each for each in sentences if each.author > HUMAN]
    parts = [humans, humans if length_of(humans) >= _LONG_TEXT_WORDS else []]
    parts.append(machines if record.spans or len(machines) >= len(sentences) / 2 else [])
    for part in filter(None, parts):
        yield _sentences.disturb(_sentences.excerpt(part, rng.uniform(*_EXCERPT_WORDS), rng), rng)
