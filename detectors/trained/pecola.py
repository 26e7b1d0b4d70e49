"""PECOLA's keywords, selective perturbation and margin loss."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import fmean, median, pstdev
from typing import Any

import regex
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from mgt_core.contracts import (
    Engine,
    Example,
    Gaps,
    InputError,
    Learner,
    Recipe,
    Record,
    Refusal,
    derive_seed,
    sentences,
)

Offsets = tuple[int, int]
WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['’-][\p{L}\p{M}\p{N}]+)*")
_SHORTEST_KEYWORD = 3
_WORDS_BETWEEN = 2
# The authors' pieces have up to 300 tokens. T5 loses count of more than about 15 gaps.
_PIECE_TOKENS, _PIECE_GAPS = 300, 12
_ATTEMPTS = 3
_TEXTS_AT_ONCE = 64
_SMALL = 0.001


def keywords(text: str, count: int) -> dict[str, float]:
    """The most important words, in lower case, with their scores. A lower score is more important.

    It follows YAKE's formulas (Campos et al. 2020), whose own package is under the AGPL.
    """
    split = [WORD.findall(sentence) for sentence in sentences(text)]
    times, capitals, names = Counter[str](), Counter[str](), Counter[str]()
    places: dict[str, set[int]] = defaultdict(set)
    left: dict[str, list[str]] = defaultdict(list)
    right: dict[str, list[str]] = defaultdict(list)
    for number, words in enumerate(split):
        terms = [word.casefold() for word in words]
        for position, (word, term) in enumerate(zip(words, terms, strict=True)):
            times[term] += 1
            places[term].add(number)
            capitals[term] += word.isupper()
            names[term] += position > 0 and word[0].isupper() and not word.isupper()
        for one, other in pairwise(terms):
            right[one].append(other)
            left[other].append(one)
    candidates = [
        term
        for term in times
        if len(term) >= _SHORTEST_KEYWORD and not term.isdigit() and term not in ENGLISH_STOP_WORDS
    ]
    if not candidates:
        return {}
    counts = [times[term] for term in candidates]
    usual, most = fmean(counts) + pstdev(counts), max(times.values())

    def score(term: str) -> float:
        variety = sum(len(set(side[term])) / len(side[term]) for side in (left, right) if side[term])
        relatedness = 1 + variety * times[term] / most
        position = math.log(math.log(3 + median(places[term])))
        case = max(capitals[term], names[term]) / (1 + math.log(times[term]))
        spread = len(places[term]) / len(split)
        weight = position * relatedness / (case + (times[term] / usual + spread) / relatedness)
        return weight / (times[term] * (1 + weight))

    return dict(sorted(((term, score(term)) for term in candidates), key=lambda item: item[1])[:count])


def choose_masks(text: str, spared: Container[str], rate: float, rng: random.Random) -> list[Offsets]:
    """Words at random, none of them spared, and with two words or more between any two."""
    words, chosen = list(WORD.finditer(text)), set[int]()
    for index in rng.sample(range(len(words)), len(words)):
        if len(chosen) == int(rate * len(words)):
            break
        near = range(index - _WORDS_BETWEEN, index + _WORDS_BETWEEN + 1)
        if words[index][0].casefold() not in spared and chosen.isdisjoint(near):
            chosen.add(index)
    return [words[index].span() for index in sorted(chosen)]


def _around(text: str, spans: Sequence[Offsets]) -> list[str]:
    """What lies before, between and after the spans."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def margin_loss(vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Draws each class together, and pushes the other beyond the largest distance within a class."""
    distances = (vectors[:, None] - vectors[None]).square().mean(2)
    other = labels[:, None] != labels[None]
    same = ~other & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    shortfall = ((distances * same).max() - distances).clamp(min=0)
    pull = (distances * same).sum(1) / (same.sum(1) + _SMALL)
    return (pull + (shortfall * other).sum(1) / (other.sum(1) + _SMALL)).mean()


class PecolaLearner(Learner):
    """Trains on perturbed copies too, and adds the margin loss. An example's `extra` is the weight of each token."""

    def __init__(self, recipe: Recipe, engine: Engine, filler: str, rate: float, keywords: int, weight: float) -> None:
        super().__init__(recipe, engine)
        self._filler, self._mask_rate, self._keywords, self._margin_weight = filler, rate, keywords, weight

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """Each text, its masked copy and its refilled copy. Only the part that the backbone reads is perturbed."""
        self._copies, examples = Counter[str](), []
        for first in range(0, len(records), _TEXTS_AT_ONCE):
            self.engine.monitor.progress("Perturbing", first, len(records))
            examples += self._tripled(records[first : first + _TEXTS_AT_ONCE])
            self.engine.release()
        self.engine.monitor.progress("Perturbing", len(records), len(records))
        if failed := len(records) - self._copies["refilled copies"]:
            problem = f"{self._filler} gave no refilled copy of {failed:,} of {len(records):,} training texts"
            if failed == len(records) and not self.estimating:
                raise InputError(f"{problem}. Choose another filler, or raise mask_rate or max_tokens.")
            self.engine.monitor.warn(f"{problem}, which pecola trains on without one.")
        return examples

    def _tripled(self, records: Sequence[Record]) -> list[Example]:
        texts = [self.encoder.part_read(record.text) for record in records]
        keywords_of = {text: keywords(text, self._keywords) for text in texts}
        seeds = {text: derive_seed("masks", self.engine.seed, text) for text in texts}
        masks = [choose_masks(text, keywords_of[text], self._mask_rate, random.Random(seeds[text])) for text in texts]
        examples = []
        for record, text, spans, filled in zip(records, texts, masks, self._refill(texts, masks), strict=True):
            examples.append(original := self._weighted(text, self.target(record), keywords_of[text]))
            if spans:
                examples.append(self._masked(original, spans))
            if filled:
                examples.append(self._weighted(filled, original.label, keywords_of[text]))
            self._copies.update({"masked copies": bool(spans), "refilled copies": bool(filled)})
        return examples

    def _weighted(self, text: str, label: int, scores: Mapping[str, float]) -> Example:
        """The authors weigh coordinates of the first token's vector by mistake. Here the weights go to tokens."""
        weights = [1.0] * (len(text) + 1)
        for word in WORD.finditer(text):
            if (score := scores.get(word[0].casefold())) is not None:
                weights[word.start() : word.end()] = [2 - score] * len(word[0])
        spans = self.encoder.offsets(text)
        return self.example(text, label, [weights[start] if start < end else 1.0 for start, end in spans])

    def _masked(self, example: Example, masks: Sequence[Offsets]) -> Example:
        """A copy in which one mask token replaces the tokens of each masked word."""
        tokenizer = self.encoder.tokenizer
        mask_id = tokenizer.unk_token_id if tokenizer.mask_token_id is None else tokenizer.mask_token_id
        if mask_id is None:
            raise InputError(f"{self.recipe.model} has no mask token: choose an encoder such as roberta-base.")
        tokens, last = [], None
        spans = self.encoder.offsets(example.text)
        for token, weight, (start, end) in zip(example.ids, example.extra, spans, strict=True):
            mask = next((span for span in masks if start < span[1] and span[0] < end and start < end), None)
            if mask is None or mask != last:
                tokens.append((token, weight) if mask is None else (mask_id, 1.0))
            last = mask
        return replace(example, ids=[token for token, _ in tokens], extra=[weight for _, weight in tokens])

    def _refill(self, texts: Sequence[str], masks: Sequence[Sequence[Offsets]]) -> list[str | None]:
        """Each text with other words in its masks. None if it could not be refilled, or came back as it was."""
        engine, filler = self.engine, self._filler
        waiting: dict[tuple[int, int], tuple[str, ...]] = {}
        for index, (text, spans) in enumerate(zip(texts, masks, strict=True)):
            pieces = engine.split(filler, text, tokens=_PIECE_TOKENS, words=int(_PIECE_GAPS / self._mask_rate))
            for end, piece in zip(accumulate(map(len, pieces)), pieces, strict=True):
                start = end - len(piece)
                if gaps := [(a - start, b - start) for a, b in spans if start <= a < end]:
                    waiting[index, start] = tuple(part.strip() for part in _around(piece, gaps))
        fills: dict[tuple[int, int], tuple[str, ...]] = {}
        for attempt in range(_ATTEMPTS):
            todo = {place: parts for place, parts in waiting.items() if place not in fills}
            asks = [Gaps(parts=p, origin="", seed=derive_seed("fills", engine.seed, p, attempt)) for p in todo.values()]
            for (place, parts), answer in zip(todo.items(), engine.fill(filler, asks), strict=True):
                if not isinstance(answer, Refusal) and len(answer) >= len(parts) - 1:
                    fills[place] = answer[: len(parts) - 1]
        results = []
        for index, (text, spans) in enumerate(zip(texts, masks, strict=True)):
            words = [word for place in waiting if place[0] == index for word in fills.get(place, ())]
            filled = text
            if len(words) == len(spans):
                filled = "".join(part + word for part, word in zip(_around(text, spans), [*words, ""], strict=True))
            results.append(None if filled == text else filled)
        return results

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        output, mask = self.encoder.run([example.ids for example in batch], output_hidden_states=True)
        weights = torch.tensor([[*e.extra, *[0.0] * (mask.shape[1] - len(e.ids))] for e in batch], device=mask.device)
        vectors = (output.hidden_states[-1].float() * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)
        margin = margin_loss(vectors, self.labels(batch))
        return self.cross_entropy(output.logits, batch) + self._margin_weight * margin

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        return {name: int(count) for name, count in self._copies.items()}
