"""Mixed texts with exact spans: a human text whose ending, paragraphs or sentences a generator has written anew.

Nothing but the writing may show where the author changes. So the share varies from text to text, every seam is a
sentence end with the usual spacing, and the generator's quotation marks follow the writer's.

Each text draws its share within half the way from `--share` to 0 or 1, which by default is from 0.2 to 0.6. The opening
always stays human, and the generator never sees what it replaces. Both texts are stored on one line. A text that cannot
be mixed, such as one with a single paragraph, is left out with its reason.
"""

import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import regex

from mgt_core.building import prompts
from mgt_core.building.design import Design, Part, Partner
from mgt_core.building.variants import Variant
from mgt_core.contracts import Record, Refusal, Span
from mgt_core.contracts.digests import derive_seed
from mgt_core.data.dataset import read_share, with_text
from mgt_core.text.segment import (
    BLANK_LINE,
    collapse_whitespace,
    count_words,
    ends_a_sentence,
    ngrams,
    plain_words,
    sentence_cuts,
    sentences,
)

_Passage = tuple[int, int]
_ALIKE = "Write in the language of the text, and repeat none of it."
_ENDING = f"Continue the text below for about {{words}} words. {_ALIKE} {prompts.PLAIN}\n\n{{opening}}"
_GAP = (
    "Whole sentences of about {words} words in all are missing from the text below, at [MISSING]. "
    f"Write only those sentences. {_ALIKE} {prompts.PLAIN}\n\n{{opening}} [MISSING] {{following}}"
)
_CONTEXT_WORDS, _UNIT_WORDS, _PHRASE_WORDS = 120, 5, 5
_SPREAD, _ROUNDING = 0.5, 0.1
"""A text's share is drawn within half the way from the chosen share to 0 or 1. Whole units may miss that by a tenth."""
_DRAWS = 10
_PASSAGE_TOLERANCE, _PASSAGE_TOLERANCE_WORDS = 0.25, 10
_CLOSED = r"[\p{Sentence_Terminal}…]+[\p{Pe}\p{Pf}]*"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_NEEDLESS_SPACE = regex.compile(
    rf"(?<=[。！？][\p{{Pe}}\p{{Pf}}]*|{_UNSPACED}{_CLOSED}) |(?<={_CLOSED}) (?={_UNSPACED})"
)
_STARTS_SENTENCE = regex.compile(r"""[\p{Ps}\p{Pi}"'¿¡]*[\p{Lu}\p{Lt}\p{Lo}\p{N}]""")
_QUOTES = (('"', "“", "”"), ("'", "‘", "’"))


class Mixtures(Design):
    """Each partner is the human text with some passages replaced. Its opening always stays, to be continued from."""

    def plan(self, human: Record, variant: Variant) -> Partner:
        excerpt = prompts.excerpt(_on_one_line(human.text), self.min_words, variant.max_words, opening=False)
        text = excerpt.rest
        units = _units(text, _paragraph_ends(human.text) if variant.mode == "paragraphs" else None)
        if not units:
            unit = "paragraph" if variant.mode == "paragraphs" else "sentence"
            raise Refusal(f"the human text has no {unit} to replace after its opening, within max_words")
        rng = random.Random(derive_seed("mixing", variant.seed, text, variant.task))
        parts = [_part(text, *passage) for passage in _passages(units, variant, rng)]
        return Partner(human, variant, excerpt, parts)

    def accept(self, partner: Partner, part: Part, text: str) -> str:
        human, replaced = partner.excerpt.rest, part.excerpt.rest
        prompts.check_answer(text, 1)
        text = _quoted_like(human, _on_one_line(prompts.without_comments(text)))
        if not _STARTS_SENTENCE.match(text) and not replaced[0].islower():
            raise Refusal("the generated passage does not begin a sentence")
        if not (cuts := _fitting_cuts(text, replaced)):
            raise Refusal("the generated passage has no sentence end near the length of the one it replaces")
        text, source = text[: cuts[-1][1]], plain_words(human)
        if any(_is_copied(sentence, source) for sentence in sentences(text)):
            raise Refusal("the generated text copies the human text")
        prompts.check_prose(text, text, _GAP + _ENDING)
        return text

    def misfits(self, partners: Sequence[Partner]) -> Iterator[tuple[Partner, Part, str]]:
        for partner in partners:
            passages, words = _cut(partner), count_words(partner.excerpt.rest)
            gaps = [count_words(new) - count_words(part.excerpt.rest) for part, new in passages]
            within_limits = self.min_words <= words + sum(gaps) <= partner.variant.max_words
            if abs(sum(gaps)) > prompts.LENGTH_TOLERANCE * words or not within_limits:
                worst = gaps.index(max(gaps) if sum(gaps) > 0 else min(gaps))
                yield partner, partner.parts[worst], "the two texts have no sentence ends at a common length"

    def records(self, partners: Sequence[Partner]) -> tuple[Record, list[Record]]:
        return with_text(partners[0].source, partners[0].excerpt.rest), list(map(_mixed_record, partners))


def _on_one_line(text: str) -> str:
    """Chinese and Japanese put no space between sentences, so one that a line break left behind would mark a seam."""
    return _NEEDLESS_SPACE.sub("", collapse_whitespace(text))


def _paragraph_ends(text: str) -> set[int]:
    """How many characters other than spaces lie before each. Without blank lines, a line may be a paragraph."""
    lines = [line for line in text.splitlines() if line.strip()]
    if BLANK_LINE.search(text.strip()):
        lines = re.split(r"\n\s*\n", text)
    elif 2 * sum(map(ends_a_sentence, lines[:-1])) <= len(lines) - 1:  # they were wrapped at a margin
        return set()
    return set(accumulate(len("".join(line.split())) for line in lines))


def _units(text: str, paragraph_ends: set[int] | None) -> list[_Passage]:
    """The sentences or paragraphs after the opening. A very short one is joined to its neighbour."""
    cuts = sentence_cuts(text, prompts.OPENING_WORDS)
    ends, counted = list[int](), 0
    for words, end in cuts:
        ends_unit = paragraph_ends is None or end - text.count(" ", 0, end) in paragraph_ends
        if ends_unit and min(words - counted, cuts[-1][0] - words) >= _UNIT_WORDS:
            ends, counted = [*ends, end], words
    return list(pairwise([*ends, len(text)]))


def _passages(units: list[_Passage], variant: Variant, rng: random.Random) -> list[_Passage]:
    """Whole units that come close to a share drawn around the variant's. Neighbours make one passage."""
    assert variant.share
    spread, length = _SPREAD * min(variant.share, 1 - variant.share), units[-1][1]
    for _ in range(_DRAWS):
        target = rng.uniform(variant.share - spread, variant.share + spread)
        order = units[::-1] if variant.mode == "ending" else rng.sample(units, len(units))
        shares = accumulate((end - start) / length for start, end in order)
        _, count, share = min((abs(share - target), count, share) for count, share in enumerate(shares, 1))
        if abs(share - variant.share) <= spread + _ROUNDING:
            starts, ends = map(set, zip(*order[:count], strict=True))
            return list(zip(sorted(starts - ends), sorted(ends - starts), strict=True))
    unit = "paragraphs" if variant.mode == "paragraphs" else "sentences"
    raise Refusal(f"no whole {unit} of the human text come near that share")


def _part(text: str, start: int, end: int) -> Part:
    """The generator sees the human sentences around the passage, and never the passage itself."""
    start += text[start] == " "
    before, after, replaced = text[:start], text[end:].lstrip(), text[start:end]
    skipped = sentence_cuts(before.rstrip(), count_words(before) - _CONTEXT_WORDS)[:-1]
    if skipped and count_words(before) > _CONTEXT_WORDS:
        before = before[skipped[0][1] :].lstrip()
    following = after[: next((stop for _, stop in sentence_cuts(after, _CONTEXT_WORDS // 2)), len(after))]
    values = {"words": count_words(replaced), "opening": before.rstrip(), "following": following}
    instruction = (_GAP if after else _ENDING).format(**values)
    return Part(instruction, prompts.Excerpt(before, replaced), continues=True, start=start)


def _quoted_like(human: str, text: str) -> str:
    """The text with straight or curly quotation marks and apostrophes, if the writer keeps to one kind."""
    for straight, opening, closing in _QUOTES:
        own = {mark for mark in (straight, opening, closing) if mark in human}
        if own == {straight}:
            text = text.replace(opening, straight).replace(closing, straight)
        elif own and straight not in own:
            text = re.sub(rf"(?<![^\s(\[—：，]){straight}", opening, text).replace(straight, closing)
    return text


def _is_copied(sentence: str, source: list[str]) -> bool:
    """A sentence of the writer's inside a machine span would make the truth false."""
    words = plain_words(sentence)
    size = min(len(words), _PHRASE_WORDS)
    phrases, known = ngrams(words, size), set(ngrams(source, size))
    return size >= 3 and 2 * sum(phrase in known for phrase in phrases) > len(phrases)


def _fitting_cuts(text: str, replaced: str) -> list[tuple[int, int]]:
    wanted = count_words(replaced)
    tolerance = max(_PASSAGE_TOLERANCE * wanted, _PASSAGE_TOLERANCE_WORDS)
    return [(words, end) for words, end in sentence_cuts(text, _UNIT_WORDS) if abs(words - wanted) <= tolerance]


def _cut(partner: Partner) -> list[tuple[Part, str]]:
    """Each part with its passage, which ends where the whole text so far is closest to the human one in length.

    No human text is longer than max_words, so a mixed one that was would give itself away.
    """
    passages, owed, spare = [], 0, partner.variant.max_words - count_words(partner.excerpt.rest)
    for part in partner.parts:
        text, owed = part.text or "", owed + count_words(part.excerpt.rest)
        most = owed + spare if part is partner.parts[-1] else math.inf
        cuts = [*_fitting_cuts(text, part.excerpt.rest), (count_words(text), len(text))]
        *_, words, end = min((words > most, abs(words - owed), words, end) for words, end in cuts)
        passages.append((part, text[:end]))
        owed -= words
    return passages


def _mixed_record(partner: Partner) -> Record:
    """The spacing at each seam is what the writer had there."""
    human, pieces, done = partner.excerpt.rest, list[str](), 0
    for part, passage in _cut(partner):
        pieces += [human[done : part.start], passage]
        done = part.start + len(part.excerpt.rest)
    pieces += [human[done:]] if human[done:] else []
    text, bounds = "".join(pieces), pairwise(accumulate(map(len, pieces), initial=0))
    spans = tuple(Span(*bound, ("human", "machine")[n % 2]) for n, bound in enumerate(bounds))
    share = read_share(None, spans, text)
    meta = {"generation": {"share": partner.variant.share}}
    return replace(partner.record(text), author_class="mixed", spans=spans, machine_share=share, meta=meta)
