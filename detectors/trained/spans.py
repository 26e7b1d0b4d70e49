"""The learner of `spans`: windows of sentences, some spliced from two texts, with a class for each token."""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import torch
from torch.nn import functional

from mgt_core.contracts import MACHINE, Engine, Example, InputError, Learner, Recipe, Record, Step, derive_seed

from . import _sentences
from ._sentences import HUMAN, UNSURE, Sentence

_FEWEST_WORDS, _FEWEST_SPLICED_WORDS = 45, 150
_WORDS_A_TOKEN = 0.75
# A join within one class is the control, so that a jump in topic means nothing.
_SAME_CLASS_JOINS = 0.3


class SpanLearner(Learner):
    """Each example holds a text's sentences. Every step draws a new window from them."""

    labels_tokens = True

    def __init__(self, recipe: Recipe, engine: Engine, splice_share: float, noise: bool, adapter_file: str) -> None:
        super().__init__(recipe, engine)
        self._splice_share, self._noise, self._adapter_file = splice_share, noise, adapter_file
        self._alike: dict[tuple[object, ...], list[list[Sentence]]] = defaultdict(list)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        labelled = _sentences.label_sentences(records, self.engine.monitor)
        return [self._window(each, r.label == MACHINE) for r, each in zip(records, labelled, strict=True) if each]

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """As many as there are records, drawn so that the classes are even and no large source prevails."""
        labelled = _sentences.label_sentences(records, self.engine.monitor)
        if not self.estimating and not any(each.author > HUMAN for sentences in labelled for each in sentences):
            raise InputError("spans found no machine sentence that differs from the human texts: give other data.")
        self._alike.clear()
        drawn, rng = [], random.Random(derive_seed("spans", self.engine.seed))
        weights = _sentences.source_weights(records)
        for label in sorted({record.label or 0 for record in records}):
            own = [n for n, record in enumerate(records) if record.label == label and labelled[n]]
            for n in own:
                for key in _neighbourhoods(records[n]):
                    self._alike[*key, label].append(labelled[n])
            drawn += _spread(own, [weights[n] for n in own], math.ceil(len(records) / 2), rng)
        # The ids only sort the examples into batches of like lengths.
        lengths = (math.exp(rng.uniform(math.log(_FEWEST_WORDS), math.log(self._most_words))) for _ in drawn)
        return [
            Example("", records[n].label or 0, [0] * round(words), (labelled[n], _neighbourhoods(records[n])))
            for n, words in zip(drawn, lengths, strict=True)
        ]

    @property
    def _most_words(self) -> float:
        return max(self.encoder.max_tokens * _WORDS_A_TOKEN, _FEWEST_WORDS)

    def augment(self, batch: Sequence[Example], step: Step) -> list[Example]:
        windows, rng = [], step.rng
        for example in batch:
            (sentences, neighbourhoods), words = example.extra, len(example.ids)
            label = example.label if rng.random() < _SAME_CLASS_JOINS else 1 - example.label
            partners = next(filter(None, (self._alike.get((*key, label)) for key in neighbourhoods)), None)
            if partners and rng.random() < self._splice_share:
                words = round(min(max(words, _FEWEST_SPLICED_WORDS), self._most_words))
                sentences = _sentences.splice(sentences, rng.choice(partners), words, rng)
                step.counts["spliced windows"] += 1
            else:
                sentences = _sentences.excerpt(sentences, words, rng)
            windows.append(
                self._window(_sentences.disturb(sentences, rng) if self._noise else sentences, example.label)
            )
        return windows

    def _window(self, sentences: Sequence[Sentence], label: int) -> Example:
        """Its `extra` is the class of each token: that of the sentence in which the token ends."""
        pieces = _sentences.joined(sentences)
        text, ends = "".join(pieces).removesuffix(" "), list(accumulate(map(len, pieces)))
        offsets = self.encoder.offsets(text)
        classes = [sentences[bisect_right(ends, end - 1)].author if start < end else UNSURE for start, end in offsets]
        return self.example(text, label, classes)

    def _sums(self, batch: Sequence[Example]) -> torch.Tensor:
        """For each window: its total loss, the tokens that are on the right side of human, and all that count."""
        logits = self.logits(batch)
        rows = [example.extra + [UNSURE] * (logits.shape[1] - len(example.extra)) for example in batch]
        classes, smoothing = torch.tensor(rows, device=logits.device), self.recipe.label_smoothing
        losses = functional.cross_entropy(logits.transpose(1, 2), classes, reduction="none", label_smoothing=smoothing)
        seems_machine, counts = logits[..., 1:].logsumexp(-1) > logits[..., HUMAN], classes != UNSURE
        return torch.stack([losses, (seems_machine == (classes > HUMAN)) * counts, counts], -1).sum(1)

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        sums = self._sums(batch).sum(0)
        return sums[0] / sums[2].clamp(min=1)

    def validate(self, examples: Sequence[Example]) -> tuple[float, float]:
        total, right, tokens = self.in_batches(self._sums, examples).sum(0).tolist()
        return total / max(tokens, 1), right / max(tokens, 1)

    def save(self, folder: Path) -> None:
        if self.recipe.adapter == "none":
            super().save(folder)
        else:
            self.save_adapter(folder / self._adapter_file)


def _neighbourhoods(record: Record) -> list[tuple[object, ...]]:
    """Where to look for a text to splice it with, the closest in subject first."""
    wider = [("domain", record.source, str(record.meta.get("domain"))), ("all",)]
    return [("group", record.group), *wider] if record.group else [*wider]


def _spread(items: Sequence[int], weights: Sequence[float], count: int, rng: random.Random) -> list[int]:
    """So many items, each as nearly as often as its weight says (systematic sampling)."""
    totals, start = list(accumulate(weights)), rng.random()
    return [items[bisect_right(totals, (start + n) / count * totals[-1])] for n in range(count)] if items else []
