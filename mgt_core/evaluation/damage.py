"""Measuring what attacks did to their texts, each against the record that it was made from."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from rapidfuzz.distance import Levenshtein

from mgt_core.contracts import Record, Refusal, TokenRequest
from mgt_core.contracts.records import attack_facts, has_failed
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import hub
from mgt_core.store.analyses import AttackStep, AttackSummary
from mgt_core.text.defence import visible
from mgt_core.text.language import ENGLISH, language_of
from mgt_core.text.quotes import without_quotes
from mgt_core.text.segment import word_spans

_WORD = re.compile(r"[a-z]+(?:['’][a-z]+)*")
_VOWELS = re.compile(r"[aeiouy]+")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*(?:\s|$)""")
T = TypeVar("T")
MEASURES = ("edit_rate", "word_edit_rate", "length_ratio", "reading_ease_change", "perplexity_ratio", "similarity")
_CHUNK, _HELD = 64, 8192


def edit_distance(before: Sequence[Hashable], after: Sequence[Hashable]) -> int:
    """Levenshtein's. The hint makes its time grow with the length times the distance, not the length squared."""
    return Levenshtein.distance(before, after, score_hint=64)


def reading_ease(text: str) -> float | None:
    """Flesch's score for English, in which a syllable is a run of vowels, but for a final e."""
    words = _WORD.findall(text.lower())
    if not words:
        return None
    sizes = {word: max(1, len(_VOWELS.findall(word.removesuffix("e")))) for word in set(words)}
    sentences = max(1, sum(1 for part in _SENTENCE_END.split(text) if part.strip()))
    return 206.835 - 1.015 * len(words) / sentences - 84.6 * sum(map(sizes.__getitem__, words)) / len(words)


def damage(before: str, after: str) -> dict[str, float]:
    """Both edit rates are shares of the clean text's length. Only English has a reading ease."""
    words = [[text[start:end] for start, end in word_spans(text)] for text in (before, after)]
    found = {
        "edit_rate": edit_distance(before, after) / len(before),
        "word_edit_rate": edit_distance(*words) / max(len(words[0]), 1),
        "length_ratio": len(after) / len(before),
    }
    if language_of(before) == ENGLISH:
        clean, attacked = reading_ease(visible(before)), reading_ease(visible(after))
        if clean is not None and attacked is not None:
            found["reading_ease_change"] = attacked - clean
    return found


@dataclass(frozen=True)
class DamageModels:
    """The models that measure similarity and perplexity. A measure without one is left out."""

    embedder: str | None = None
    language_model: str | None = None

    def check(self, engine: LocalEngine) -> None:
        """Say what will be downloaded, and refuse a model that cannot be had."""
        names = list(filter(None, [self.embedder, self.language_model]))
        hub.announce(names, engine.monitor)
        for name in names:
            engine.vocabulary(name)


def with_damage(
    copies: Sequence[Record], bases: Mapping[str, Record], models: DamageModels, engine: LocalEngine
) -> list[Record]:
    """The copies, with their damage in `meta["attack"]`. A stored figure is dropped: either text may have changed."""
    pairs = [(bases[str(c.base_id)], c) for c in copies if c.base_id in bases and not has_failed(c)]
    found: dict[str, dict[str, Any]] = {}
    for done, (base, copy) in enumerate(pairs, 1):
        engine.monitor.check()
        before, after = base.text, copy.text
        found[copy.id] = {"status": "unchanged" if before == after else "changed"} | damage(before, after)
        engine.monitor.progress("Measuring the damage", done, len(pairs))
    for start in range(0, len(pairs) if models.embedder or models.language_model else 0, _HELD):
        _add_modelled({c.id: (base.text, c.text) for base, c in pairs[start : start + _HELD]}, found, models, engine)

    def measured(copy: Record) -> Record:
        facts = {key: value for key, value in attack_facts(copy).items() if key not in MEASURES}
        if isinstance(reason := facts.get("reason"), str) and (base := bases.get(str(copy.base_id))):
            facts["reason"] = without_quotes([reason], [base.text])[reason]
        return replace(copy, meta={**copy.meta, "attack": facts | found.get(copy.id, {"edit_rate": None})})

    return list(map(measured, copies))


def _add_modelled(
    pairs: Mapping[str, tuple[str, str]], found: Mapping[str, dict[str, Any]], models: DamageModels, engine: LocalEngine
) -> None:
    """These two stand in for a reader, who sees neither invisible characters nor look-alikes."""
    seen = {text: visible(text) for pair in pairs.values() for text in pair}
    if models.language_model:
        request = TokenRequest(models.language_model)

        def losses(texts: list[str]) -> list[float | Refusal]:
            return [
                s if isinstance(s, Refusal) else -float(s.log_prob.mean()) for s in engine.token_stats(request, texts)
            ]

        loss = _each(seen, losses, "perplexity", engine)
        for id, (before, after) in pairs.items():
            if before in loss and after in loss:
                found[id]["perplexity_ratio"] = math.exp(loss[after] - loss[before])
    if embedder := models.embedder:
        vector = _each(seen, lambda texts: engine.embed(embedder, texts), "similarity", engine)
        for id, (before, after) in pairs.items():
            if before in vector and after in vector:
                found[id]["similarity"] = 1.0 if seen[before] == seen[after] else float(vector[before] @ vector[after])


def _each(
    seen: Mapping[str, str], ask: Callable[[list[str]], Sequence[T | Refusal]], name: str, engine: LocalEngine
) -> dict[str, T]:
    texts, answers = sorted(set(seen.values()), key=lambda text: (len(text), text)), dict[str, T | Refusal]()
    for start in range(0, len(texts), _CHUNK):
        engine.monitor.check()
        answers |= dict(zip(chunk := texts[start : start + _CHUNK], ask(chunk), strict=True))
        engine.release()
        engine.monitor.progress(f"Measuring {name}", len(answers), len(texts))
    for reason, count in Counter(str(each) for each in answers.values() if isinstance(each, Refusal)).items():
        engine.monitor.warn(f"The {name} of {count:,} texts could not be measured: {reason}.")
    return {text: answer for text, form in seen.items() if not isinstance(answer := answers[form], Refusal)}


def summarise(dataset: str, attack: str, copies: Sequence[Record]) -> AttackSummary:
    """Count what an attack did to the copies that `with_damage` gave, and average their damage."""
    facts = list(map(attack_facts, copies))
    failed = [each for each, copy in zip(facts, copies, strict=True) if has_failed(copy)]
    paired = [each for each in facts if each["edit_rate"] is not None]
    values = {name: [each[name] for each in paired if name in each] for name in MEASURES}
    return AttackSummary(
        dataset=dataset,
        attack=attack,
        steps=_steps(each.get("steps") for each in facts),
        n_changed=sum(each["status"] == "changed" for each in paired),
        n_unchanged=sum(each["status"] == "unchanged" for each in paired),
        n_failed=len(failed),
        n_unpaired=len(copies) - len(failed) - len(paired),
        failure_reasons=Counter(str(each.get("reason")) for each in failed),
        damage={n: (geometric_mean if n == "perplexity_ratio" else fmean)(v) for n, v in values.items() if v},
    )


def _steps(stated: Iterable[Any]) -> list[AttackStep]:
    """The steps that all the copies state. Another tool's metadata of that name is no statement."""
    first, *others = stated
    try:
        return TypeAdapter(list[AttackStep]).validate_python(first) if all(each == first for each in others) else []
    except ValidationError:
        return []
