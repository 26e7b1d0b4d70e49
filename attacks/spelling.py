"""Attacks on the spelling of words: typing mistakes, common misspellings and British spellings.

The British spellings leave out words whose spelling depends on their sense: check, curb, draft, license, meter,
practice, program, story, tire and ton.
"""

import bisect
import functools
import random
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import regex
from pydantic import Field

from mgt_core.contracts import CausalModel, TextAttack, TokenRequest, TokenStats, register
from mgt_core.text.segment import LATIN, count_words, script_of, word_spans

from ._edits import (
    RAID,
    STUMBLING_BLOCKS,
    WHOLE_WORD,
    floored,
    in_case_of,
    one_of,
    pick,
    require_english,
    rounded,
    splice,
    word_list,
)
from ._steps import AttackJob, EngineCall, ModelAttack, Steps

_LATIN = "[A-Za-zÀ-ÖØ-öø-\u024f\u1e00-\u1eff]"
_OUR = """
    arbor ardor armor behavior candor clamor color demeanor endeavor favor fervor flavor harbor honor humor labor
    misdemeanor neighbor odor parlor rancor rigor rumor savior savor splendor tumor valor vapor vigor
"""
_ISE = """
    agon anonym antagon apolog author bapt brutal capital categor central character civil colon commercial computer
    conceptual contextual critic criminal custom decentral decriminal dehuman democrat demon demoral destabil digit
    discret dramat econom empath emphas energ epitom equal familiar fantas fertil final formal galvan general global
    harmon hospital human hypothes ideal immortal immun incentiv industrial institutional internal ion item jeopard
    legal legitim liberal local magnet marginal material maxim mechan memor mesmer minim mobil modern monet monopol
    national natural neutral normal optim organ ostrac oxid parameter patron penal personal polar politic popular
    pressur priorit privat public quant radical random rational real recogn regular reorgan revital revolution
    romantic sanit scrutin sensit social special stabil standard steril stigmat subsid summar symbol sympath synchron
    synthes terror theor token traumat trivial urban util vandal verbal victim visual vocal weapon
"""
_DOUBLED = """
    cancel channel counsel dial duel equal fuel label level marvel model panel quarrel refuel remodel rival shovel
    signal total travel tunnel unravel
"""
_RE = "caliber center centimeter epicenter fiber kilometer liter luster meager millimeter saber somber specter theater"
_PAIRS = """
    acknowledgment/acknowledgement aging/ageing airplane/aeroplane airplanes/aeroplanes aluminum/aluminium
    analog/analogue anemia/anaemia anesthesia/anaesthesia anesthetic/anaesthetic archeology/archaeology
    artifact/artefact artifacts/artefacts catalog/catalogue catalogs/catalogues centered/centred centering/centring
    councilor/councillor councilors/councillors counselor/counsellor counselors/counsellors cozy/cosy defense/defence
    defenseless/defenceless defenses/defences diarrhea/diarrhoea distill/distil enroll/enrol enrollment/enrolment
    estrogen/oestrogen fulfill/fulfil fulfillment/fulfilment fulfills/fulfils gray/grey grueling/gruelling
    hemorrhage/haemorrhage installment/instalment installments/instalments instill/instil jewelry/jewellery
    leukemia/leukaemia maneuver/manoeuvre maneuvered/manoeuvred maneuvering/manoeuvring maneuvers/manoeuvres
    marvelous/marvellous mold/mould molded/moulded molds/moulds mustache/moustache offense/offence offenses/offences
    orthopedic/orthopaedic pajamas/pyjamas pediatric/paediatric pediatrician/paediatrician plow/plough
    plowed/ploughed pretense/pretence skeptic/sceptic skeptical/sceptical skepticism/scepticism skeptics/sceptics
    skillful/skilful skillfully/skilfully smoldering/smouldering sulfur/sulphur willful/wilful woolen/woollen
"""
_LETTERS = re.compile(r"(?<![^\s\"“‘(\[*—-])[A-Za-z]{4,}+(?![\w@/\u0300-\u036f]|\.\w)")


@dataclass(frozen=True)
class _Keyboard:
    """The letters of one script that can be mistyped, and the `keys` that may be hit in their place."""

    letter: re.Pattern[str]
    two_letters: re.Pattern[str]
    unlike_pair: re.Pattern[str]
    keys: str

    @classmethod
    def of(cls, letter: str, keys: str) -> "_Keyboard":
        patterns = letter, rf"{letter}[\u0300-\u036f\u064b-\u0652]*{letter}", rf"({letter})(?!\1)(?={letter})"
        one, two, unlike = map(re.compile, patterns)
        return cls(one, two, unlike, keys)


_LATIN_KEYBOARD = _Keyboard.of(_LATIN, string.ascii_lowercase)


def _keyboard_for(text: str) -> _Keyboard:
    """In another script the keys are the text's own letters, so a Chinese text gets no rare character."""
    if (script := script_of(text)) == LATIN:
        return _LATIN_KEYBOARD
    letters = sorted(set(regex.findall(rf"(?V1)[\p{{L}}&&\p{{{script}}}]", text)))
    keys = "".join(sorted({letter.lower() for letter in letters}))
    return _Keyboard.of(f"[{''.join(letters)}]", keys) if keys[1:] else _LATIN_KEYBOARD


def _any_letter(word: str, keyboard: _Keyboard, rng: random.Random) -> int:
    if word.isascii() and word.isalpha():
        return int(rng.random() * len(word))
    return one_of([match.start() for match in keyboard.letter.finditer(word)], rng)


def _substitute(word: str, keyboard: _Keyboard, rng: random.Random) -> str:
    at = _any_letter(word, keyboard, rng)
    keys = keyboard.keys.upper() if word[at].isupper() else keyboard.keys
    return word[:at] + one_of(keys.replace(word[at], ""), rng) + word[at + 1 :]


def _delete(word: str, keyboard: _Keyboard, rng: random.Random) -> str:
    at = _any_letter(word, keyboard, rng)
    return word[:at] + word[at + 1 :]


def _insert(word: str, keyboard: _Keyboard, rng: random.Random) -> str:
    at = _any_letter(word, keyboard, rng) + (rng.random() < 0.5)
    return word[:at] + one_of(keyboard.keys, rng) + word[at:]


def _transpose(word: str, keyboard: _Keyboard, rng: random.Random) -> str:
    at = one_of([match.start() for match in keyboard.unlike_pair.finditer(word)], rng)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _any_mistake(word: str, keyboard: _Keyboard, rng: random.Random) -> str:
    # Substitutions are 55.6% of mistakes, deletions 23.0%, insertions 20.3% and swaps 1.1%.
    draw = rng.random() * (1 if keyboard.unlike_pair.search(word) else 0.989)
    mistake = _substitute if draw < 0.556 else _delete if draw < 0.786 else _insert if draw < 0.989 else _transpose
    return mistake(word, keyboard, rng)


class Mistyping(TextAttack):
    """Makes one `mistake` in some of the words that have two letters of the text's script."""

    version = 2
    paper = STUMBLING_BLOCKS
    groups = {"mgteval": {"rate": 0.6}}
    mistake: ClassVar[Callable[[str, _Keyboard, random.Random], str]]

    rate: float = Field(0.1, ge=0, le=1)
    """The share of the words that get one mistake. The paper uses 0.6."""

    def apply(self, text: str, rng: random.Random) -> str:
        words, mistake, keyboard = word_spans(text), type(self).mistake, _keyboard_for(text)
        fits = (keyboard.unlike_pair if mistake is _transpose else keyboard.two_letters).search
        chosen = pick([span for span in words if fits(text, *span)], rounded(self.rate, len(words)), rng)
        return splice(text, [(start, end, mistake(text[start:end], keyboard, rng)) for start, end in chosen])


@register("typo")
class Typo(Mistyping):
    """Substitutes, deletes, inserts or swaps one letter in some words, as often as typists do each."""

    mistake = _any_mistake


@register("typo-insert")
class TypoInsert(Mistyping):
    """Inserts a random letter into some words."""

    mistake = _insert


@register("typo-delete")
class TypoDelete(Mistyping):
    """Deletes one letter of some words."""

    mistake = _delete


@register("typo-substitute")
class TypoSubstitute(Mistyping):
    """Replaces one letter of some words with another of the same case."""

    mistake = _substitute


@register("typo-transpose")
class TypoTranspose(Mistyping):
    """Swaps two neighbouring letters of some words."""

    mistake = _transpose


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

    def steps(self, job: AttackJob) -> Steps[str]:
        require_english(job.text, self.rate)
        lexicon = word_list(self.misspellings or None, "misspellings")
        listed = [match for match in WHOLE_WORD.finditer(job.text) if match[0].lower() in lexicon]
        budget = floored(self.rate, count_words(job.text))
        if self.model and 0 < budget < len(listed):
            [stats] = yield EngineCall(job.engine.token_stats, TokenRequest(self.model), [job.text])
            log_probs = _word_log_probs(listed, job.engine.token_spans(self.model, job.text), stats)
            chosen = [listed[n] for n in sorted(range(len(listed)), key=lambda n: -log_probs[n])[:budget]]
        else:
            chosen = pick(listed, budget, job.rng)
        wrong = [in_case_of(match[0], job.rng.choice(lexicon[match[0].lower()])) for match in chosen]
        return splice(job.text, [(*match.span(), word) for match, word in zip(chosen, wrong, strict=True)])


def _word_log_probs(
    words: Sequence[re.Match[str]], tokens: Sequence[tuple[int, int]], stats: TokenStats
) -> list[float]:
    """The sum over each word's tokens. Nothing predicts a text's first token, so that counts as the least likely."""
    real = [(end, start, p) for (start, end), p in zip(tokens, [-1e9, *stats.log_prob], strict=True) if start < end]
    ends, starts = [end for end, _, _ in real], [start for _, start, _ in real]
    spans = ((bisect.bisect_right(ends, word.start()), bisect.bisect_left(starts, word.end())) for word in words)
    return [sum(p for *_, p in real[first:last]) for first, last in spans]


@functools.cache
def british() -> dict[str, str]:
    """The British spelling of each American one."""
    families = (
        (_OUR, 2, "or", "our", " s ed ing er ers al ally able ably ful less ite ites y ly hood hoods"),
        (_ISE, 0, "iz", "is", "e es ed ing er ers able ation ations ational"),
        ("anal catal paral", 0, "yz", "ys", "e es ed ing er ers"),
        (_DOUBLED, 0, "", "l", "ed ing er ers"),
        (_RE, 2, "er", "re", " s"),
    )
    table = dict(pair.split("/") for pair in _PAIRS.split())
    for words, cut, american, theirs, endings in families:
        for stem in (word[: len(word) - cut] for word in words.split()):
            table |= {stem + american + ending: stem + theirs + ending for ending in endings.split(" ")}
    del table["humoral"]
    return table


@register("alternative-spelling")
class AlternativeSpelling(TextAttack):
    """Turns American spellings into British ones. English only."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(1, ge=0, le=1)
    """The share of the American spellings that change."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        table = british()
        american = [match for match in _LETTERS.finditer(text) if match[0].lower() in table]
        chosen = pick(american, rounded(self.rate, len(american)), rng)
        return splice(text, [(*match.span(), in_case_of(match[0], table[match[0].lower()])) for match in chosen])
