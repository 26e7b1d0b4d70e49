"""Synonyms from a list."""

import random
from pathlib import Path

from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.data.text import count_words

from ._edits import BENCH, STUMBLING_BLOCKS, pick, rounded, splice
from ._function_words import FUNCTION_WORDS
from ._lexicon import Lexicon, bundled, fits_article, from_file, in_case_of, require_english, whole_words
from ._wordnet import read_wordnet


@register("synonym")
class Synonym(TextAttack):
    """Swaps some words for synonyms from a thesaurus, whatever their context. English only."""

    paper = f"{STUMBLING_BLOCKS}; {BENCH}"
    groups = {"mgteval": {"rate": 0.6}, BENCH: {"rate": 1}}

    rate: float = Field(0.2, ge=0, le=1)
    """The share of the words that are swapped, if the thesaurus has so many."""
    thesaurus: str | None = None
    """The folder of a WordNet, or a file of lines such as "big: large, huge". Left empty, a short list of our own."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        lexicon, swaps = self._lexicon(), []
        for match in whole_words(text):
            if (
                (word := match[0].lower()) in lexicon
                and word not in FUNCTION_WORDS
                and not _is_name(text, match.start())
            ):
                swaps.append((match, [each for each in lexicon[word] if fits_article(text, match.start(), each)]))
        chosen = pick([swap for swap in swaps if swap[1]], rounded(self.rate, count_words(text)), rng)
        return splice(text, [(*match.span(), in_case_of(match[0], rng.choice(others))) for match, others in chosen])

    def _lexicon(self) -> Lexicon:
        if self.thesaurus is None:
            return bundled("synonyms")
        path = Path(self.thesaurus).expanduser()
        return read_wordnet(path.absolute()) if path.is_dir() else from_file(self.thesaurus)


def _is_name(text: str, start: int) -> bool:
    """Whether a word has a capital in the middle of a sentence."""
    return text[start].isupper() and text[max(start - 2, 0) : start].rstrip(" ")[-1:].isalpha()
