"""Synonyms that a masked language model proposes for each word in its place."""

import bisect
import re

from pydantic import Field

from mgt_core.contracts import EmbeddingModel, EncoderModel, Gaps, register
from mgt_core.contracts.settings import DEFAULT_EMBEDDER
from mgt_core.data.text import word_spans

from ._edits import RAID, floored, splice
from ._function_words import FUNCTION_WORDS
from ._lexicon import fits_article, require_english, whole_words
from ._steps import Ask, Job, ModelAttack, Steps

_CONTEXT_WORDS = 20
_PROPOSALS = 20
_SHORTEST = 3
_ENDING = re.compile(r"(?:ing|ed|ly|(?<![isu])s)$")


@register("synonym-contextual")
class ContextualSynonym(ModelAttack):
    """Swaps some words for similar ones that a masked language model finds likely there. English only."""

    paper = RAID
    cost = "a pass of a masked model for each content word"
    groups = {"raid": {"rate": 0.5}}
    writes = True
    presets = {"paper": {"model": "google-bert/bert-base-cased"}}

    model: EncoderModel = "distilbert/distilroberta-base"
    """The masked language model that proposes words."""
    embedder: EmbeddingModel = DEFAULT_EMBEDDER
    """The model that says how alike two words are."""
    rate: float = Field(0.2, ge=0, le=1)
    """The share of the words that are swapped, if so many have a synonym. The likeliest swaps come first."""
    min_similarity: float = Field(0.65, ge=-1, le=1)
    """The least cosine between a word and its replacement."""
    min_probability: float = Field(0.0025, ge=0, le=1)
    """The least probability of a replacement."""

    def steps(self, job: Job) -> Steps[str]:
        require_english(text := job.text, self.rate)
        words = word_spans(text)
        if not (budget := floored(self.rate, len(words))):
            return text
        starts = [start for start, _ in words]
        # Capitals are left alone, as most mark names.
        places = [m for m in whole_words(text) if m[0].islower() and _has_meaning(m[0])]
        gaps = []
        for place in places:
            at = bisect.bisect_right(starts, place.start()) - 1
            first, last = starts[max(at - _CONTEXT_WORDS, 0)], words[min(at + _CONTEXT_WORDS, len(words) - 1)][1]
            gaps.append(Gaps(parts=(text[first : place.start()], text[place.end() : last]), origin=job.origin, seed=0))
        proposed = yield Ask(job.engine.unmask, self.model, gaps, (_PROPOSALS,))
        options = [
            (-chance, number, word)
            for number, (place, found) in enumerate(zip(places, proposed, strict=True))
            for word, chance in found.items()
            if chance >= self.min_probability
            and _may_replace(place[0], word)
            and fits_article(text, place.start(), word)
        ]
        compared = sorted({each for _, number, word in options for each in (places[number][0], word)})
        vectors = dict(zip(compared, (yield Ask(job.engine.embed, self.embedder, compared)), strict=True))
        chosen: dict[int, str] = {}
        for _, number, word in sorted(options):
            if len(chosen) < budget and vectors[word] @ vectors[places[number][0]] >= self.min_similarity:
                chosen.setdefault(number, word)
        return splice(text, [(*places[n].span(), word) for n, word in chosen.items()])


def _has_meaning(word: str) -> bool:
    return len(word) >= _SHORTEST and word not in FUNCTION_WORDS


def _may_replace(word: str, other: str) -> bool:
    """In place of a tagger's part of speech, the two must end alike. Forms of one word are no synonyms."""
    if not (other.isascii() and other.islower() and _has_meaning(other)):
        return False
    related = word[:5] == other[:5] or word in other or other in word
    return not related and _ENDING.findall(word) == _ENDING.findall(other)
