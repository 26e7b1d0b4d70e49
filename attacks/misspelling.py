"""Common misspellings, in the words that a language model finds most predictable."""

import bisect
import re
from collections.abc import Sequence

from pydantic import Field

from mgt_core.contracts import CausalModel, TokenRequest, TokenStats, register
from mgt_core.data.text import count_words

from ._edits import RAID, floored, pick, splice
from ._lexicon import bundled, from_file, in_case_of, require_english, whole_words
from ._steps import Ask, Job, ModelAttack, Steps


@register("misspelling")
class Misspelling(ModelAttack):
    """Misspells the most predictable of the words that people often misspell. English only."""

    paper = RAID
    cost = "one forward pass, if there are more such words than the rate allows"
    groups = ("raid",)

    model: CausalModel | None = "openai-community/gpt2"
    """The language model that ranks the words. Left empty, they are chosen at random."""
    rate: float = Field(0.2, ge=0, le=1)
    """The share of the words that are misspelt, if the list has so many."""
    misspellings: str | None = None
    """A file of lines such as "their: thier". Left empty, a short list of our own."""

    def steps(self, job: Job) -> Steps[str]:
        require_english(job.text, self.rate)
        lexicon = from_file(self.misspellings) if self.misspellings else bundled("misspellings")
        found = [match for match in whole_words(job.text) if match[0].lower() in lexicon]
        budget = floored(self.rate, count_words(job.text))
        if self.model and 0 < budget < len(found):
            [stats] = yield Ask(job.engine.token_stats, TokenRequest(self.model), [job.text])
            log_probs = word_log_probs(found, job.engine.token_spans(self.model, job.text), stats)
            chosen = [found[n] for n in sorted(range(len(found)), key=lambda n: -log_probs[n])[:budget]]
        else:
            chosen = pick(found, budget, job.rng)
        wrong = [in_case_of(match[0], job.rng.choice(lexicon[match[0].lower()])) for match in chosen]
        return splice(job.text, [(*match.span(), each) for match, each in zip(chosen, wrong, strict=True)])


def word_log_probs(words: Sequence[re.Match[str]], tokens: Sequence[tuple[int, int]], stats: TokenStats) -> list[float]:
    """The sum over each word's tokens. Nothing predicts a text's first token, so that counts as the least likely."""
    real = [(end, start, p) for (start, end), p in zip(tokens, [-1e9, *stats.log_prob], strict=True) if start < end]
    ends, starts = [end for end, _, _ in real], [start for _, start, _ in real]
    spans = ((bisect.bisect_right(ends, word.start()), bisect.bisect_left(starts, word.end())) for word in words)
    return [sum(p for *_, p in real[first:last]) for first, last in spans]
