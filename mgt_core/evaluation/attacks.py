"""Running attacks on texts and records, and measuring the damage that they do, for every verb that attacks."""

import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from rapidfuzz.distance import Levenshtein

from mgt_core.contracts import HUMAN, Attack, InputError, Record, Refusal, TokenRequest
from mgt_core.contracts.digests import derive_seed, digest, text_digest
from mgt_core.contracts.records import FAILED, attack_facts, free_id, has_failed, texts_of
from mgt_core.contracts.settings import is_server
from mgt_core.contracts.specs import AttackChain, parse_attacks
from mgt_core.data.dataset import with_text
from mgt_core.data.splits import fingerprints_of
from mgt_core.detection.load import check_models
from mgt_core.detection.score import refusal, without_quotes
from mgt_core.engine.cluster import Stage
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.fidelity import is_intact
from mgt_core.models.runtime import sends_texts
from mgt_core.store.evaluations import AttackStep, AttackSummary
from mgt_core.text.defence import visible
from mgt_core.text.fidelity import keeps_names, keeps_numbers
from mgt_core.text.language import ENGLISH, language_of
from mgt_core.text.offsets import align
from mgt_core.text.segment import unusable, word_spans

# Texts between two reports of progress: with a model on a CPU, and otherwise.
_SLOW_CHUNK, _CHUNK = 2, 128
_HELD = 4096
_WORD = re.compile(r"[a-z]+(?:['’][a-z]+)*")
_VOWELS = re.compile(r"[aeiouy]+")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*(?:\s|$)""")
T = TypeVar("T")
MEASURES = (
    *("edit_rate", "word_edit_rate", "visible_edit_rate", "length_ratio", "reading_ease_change"),
    *("numbers_kept", "names_kept", "perplexity_ratio", "similarity"),
)
_MEASURED_CHUNK, _MEASURED_HELD = 64, 8192


@dataclass(frozen=True)
class AttackPlan:
    """The attacks of a run, and how they are applied and measured."""

    chains: Sequence[AttackChain]
    variants: int
    attack_humans: bool
    embedder: str | None
    """The model that measures similarity. Without one, that measure is left out."""
    language_model: str | None
    """The same for perplexity."""
    meaning_model: str | None = None
    """It measures the similarity of only those copies whose meaning is in doubt."""


def open_attacks(specs: Iterable[str], engine: LocalEngine) -> list[AttackChain]:
    """Expand specs. Their models and examples are looked up now, before any work is done."""
    chains = parse_attacks(specs)
    steps = [step for chain in chains for step in chain.steps]
    check_models(steps, engine)
    for step in steps:
        step.shown_texts(engine.seed)
        if caveat := step.caveat():
            engine.monitor.warn(caveat)
    return chains


def check_unseen(chains: Sequence[AttackChain], test: Sequence[Record], seed: int) -> None:
    """No attack may learn from a text that is tested, now or when its copies are."""
    for chain in chains:
        shown = [record for step in chain.steps for record in step.shown_texts(seed)]
        if shown and not fingerprints_of(shown).isdisjoint(fingerprints_of(test)):
            raise InputError(
                f"{chain.label} would learn from texts that it attacks, or test texts: give it other examples."
            )


def attack_texts(
    texts: Sequence[str], chain: AttackChain, engine: LocalEngine, variant: int = 1, before: int = 0, after: int = 0
) -> list[str | Refusal]:
    """Each result depends on its text, the chain, the seed and the variant alone.

    `before` and `after` count the other texts of the same task, for its progress.
    """
    results: list[str | Refusal] = [Refusal(problem) if (problem := unusable(text)) else text for text in texts]
    for position, step in enumerate(chain.steps):
        unique = list(dict.fromkeys(text for text in results if isinstance(text, str)))
        task = f"Attacking with {chain.label}" + (f" ({step.name})" if chain.steps[1:] else "")
        done: dict[str, str | Refusal] = {}
        total = before + len(unique) + after
        engine.pin([step])
        engine.announce_requests(step, unique)
        while len(done) < len(unique):
            engine.monitor.check()
            engine.monitor.progress(task, before + len(done), total)
            chunk = unique[len(done) : len(done) + _chunk_size(step, engine)]
            seeds = (derive_seed("attack", engine.seed, step.name, position, variant, text) for text in chunk)
            done |= dict(zip(chunk, _run(step, chunk, list(map(random.Random, seeds)), engine), strict=True))
            engine.release()
        engine.monitor.progress(task, before + len(done), total)
        results = [done[text] if isinstance(text, str) else text for text in results]
    return results


def _attack_many(
    texts: Sequence[str], chain: AttackChain, engine: LocalEngine, variant: int
) -> Iterator[str | Refusal]:
    """Like `attack_texts`, for more than memory holds."""
    if engine.cluster and not any(map(sends_texts, chain.steps)):
        identity = digest("attack", list(map(engine.method_identity, chain.steps)), variant)
        work = partial(_attack_shard, variant=variant)
        stage = Stage(f"Attacking with {chain.label}", work, [chain], [identity], chain.steps)
        for _, _, values in engine.cluster.map(stage, texts, list(map(text_digest, texts))):
            yield from (Refusal(text) if refused else text for refused, text in map(json.loads, values))
        return
    for start in range(0, len(texts), _HELD):
        block = texts[start : start + _HELD]
        yield from attack_texts(block, chain, engine, variant, start, len(texts) - start - len(block))


def _attack_shard(
    chains: Sequence[AttackChain], texts: Sequence[str], engine: LocalEngine, variant: int
) -> list[list[bytes]]:
    """A worker's part."""
    found = (attack_texts(texts, chain, engine, variant) for chain in chains)
    return [[json.dumps([isinstance(each, Refusal), str(each)]).encode() for each in results] for results in found]


def _chunk_size(step: Attack, engine: LocalEngine) -> int:
    served = any(map(is_server, step.models().values()))
    return engine.batch_size or _SLOW_CHUNK if step.slow and not served and not engine.accelerated else _CHUNK


def _run(step: Attack, texts: list[str], rngs: list[random.Random], engine: LocalEngine) -> list[str | Refusal]:
    found = list(step.run(texts, rngs, engine))
    if len(found) != len(texts) or not all(isinstance(each, str | Refusal) for each in found):
        raise InputError(f"The attack {step.name} must give one string for each text: fix its code.")
    problems = (isinstance(each, str) and unusable(each) for each in found)
    return [Refusal(f"once attacked, {why}") if why else each for each, why in zip(found, problems, strict=True)]


def attack_records(
    records: Sequence[Record], chain: AttackChain, variants: int, min_words: int, ids: set[str], engine: LocalEngine
) -> list[Record]:
    """A copy for each record and variant, under a new id that is added to `ids`. One that failed has no text."""
    monitor, copies, rewrites = engine.monitor, [], any(step.has_model_words() for step in chain.steps)
    short = [refusal(record.text, min_words) for record in records]
    texts = texts_of([record for record, why in zip(records, short, strict=True) if not why])
    steps = [{"name": s.name, "version": s.version, "parameters": s.model_dump(mode="json")} for s in chain.steps]
    made = [_attack_many(texts, chain, engine, n + 1) for n in range(variants)]
    named = {name for step in chain.steps for name in step.models().values()}
    models = {name: engine.resolve(name).revision for name in sorted(named)}
    for record, why in zip(records, short, strict=True):
        for variant, results in enumerate(made, 1):
            text = Refusal(why) if why else next(results)
            origin: dict[str, Any] = {"steps": steps, "models": models, "seed": engine.seed, "variant": variant}
            # Whatever these columns say, such as an imported score, they say of the clean text.
            origin["copied"] = [key for key in record.meta if key != "attack"]
            if isinstance(text, Refusal):
                origin |= {"status": FAILED, "reason": str(text), "edit_rate": None}
            else:
                origin["status"] = "unchanged" if text == record.text else "changed"
            id = free_id(f"{record.id}+{chain.label}" + (f"#{variant}" if variant > 1 else ""), ids)
            copy = _with_attacked_text(record, "" if isinstance(text, Refusal) else text, rewrites)
            if record.spans:
                origin["spans"] = "carried" if copy.spans else "dropped"
            meta = {**record.meta, "attack": origin}
            copies.append(replace(copy, id=id, attack=chain.label, base_id=record.id, meta=meta))

    outcomes = [copy.meta["attack"] for copy in copies]
    if unchanged := sum(outcome["status"] == "unchanged" for outcome in outcomes):
        monitor.warn(f"{chain.label} left {unchanged:,} of {len(copies):,} texts unchanged. They still count.")
    for reason, count in Counter(outcome["reason"] for outcome in outcomes if "reason" in outcome).items():
        monitor.warn(f"{chain.label} failed on {count:,} of {len(copies):,} texts, which leave its rates: {reason}.")
    if dropped := sum(outcome.get("spans") == "dropped" and "reason" not in outcome for outcome in outcomes):
        monitor.warn(f"{dropped:,} texts lost their spans under {chain.label}, as a model wrote new words in them.")
    if rewrites and any(record.label == HUMAN for record in records):
        monitor.warn(
            f"A model wrote words of the human texts under {chain.label}. They keep label 0 only as a control."
        )
    return copies


def training_copies(
    train: Sequence[Record], chains: Sequence[AttackChain], ids: set[str], engine: LocalEngine
) -> list[Record]:
    """Attacked copies to train on. Both classes get them, or a detector would learn that any attack means machine."""
    copies, texts = [], {record.id: record.text for record in train}
    for chain in chains:
        targets = train
        if any(step.has_model_words() for step in chain.steps):
            targets = [record for record in train if record.label != HUMAN]
            engine.monitor.log(f"{chain.label} is applied to the machine texts alone, as a model writes its words.")
        made = attack_records(targets, chain, 1, 0, ids, engine)
        copies += [copy for copy in made if copy.text not in ("", texts[str(copy.base_id)])]
    return copies


def _with_attacked_text(record: Record, text: str, rewrites: bool) -> Record:
    """Spans follow edits of the text. Once a model has rewritten it, nobody knows who wrote which part."""
    if text == record.text:
        return record
    if rewrites or not text:
        return replace(record, text=text, spans=(), machine_share=None)
    return with_text(record, text, align(record.text, text)) if record.spans else replace(record, text=text)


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
    old, new = visible(before), visible(after)
    is_plain = (old, new) == (before, after)
    found["visible_edit_rate"] = found["edit_rate"] if is_plain else edit_distance(old, new) / max(len(old), 1)
    found |= {"numbers_kept": float(keeps_numbers(old, new)), "names_kept": float(keeps_names(old, new))}
    if language_of(before) == ENGLISH:
        clean, attacked = reading_ease(old), reading_ease(new)
        if clean is not None and attacked is not None:
            found["reading_ease_change"] = attacked - clean
    return found


def with_damage(
    copies: Sequence[Record], bases: Mapping[str, Record], plan: AttackPlan, engine: LocalEngine
) -> list[Record]:
    """The copies, with their damage in `meta["attack"]`. A stored figure is dropped: either text may have changed."""
    pairs = [(bases[str(c.base_id)], c) for c in copies if c.base_id in bases and not has_failed(c)]
    found: dict[str, dict[str, Any]] = {}
    for done, (base, copy) in enumerate(pairs, 1):
        engine.monitor.check()
        before, after = base.text, copy.text
        found[copy.id] = {"status": "unchanged" if before == after else "changed"} | damage(before, after)
        engine.monitor.progress("Measuring the damage", done, len(pairs))
    for start in range(0, len(pairs) if plan.embedder or plan.language_model else 0, _MEASURED_HELD):
        held = {copy.id: (base.text, copy.text) for base, copy in pairs[start : start + _MEASURED_HELD]}
        _add_modelled(held, found, plan, engine)
    if not plan.embedder and plan.meaning_model:
        _add_meaning([pair for pair in pairs if is_intact(found[pair[1].id], 0) is None], found, plan, engine)

    def measured(copy: Record) -> Record:
        facts = {key: value for key, value in attack_facts(copy).items() if key not in MEASURES}
        if isinstance(reason := facts.get("reason"), str) and (base := bases.get(str(copy.base_id))):
            facts["reason"] = without_quotes([reason], [base.text])[reason]
        return replace(copy, meta={**copy.meta, "attack": facts | found.get(copy.id, {"edit_rate": None})})

    return list(map(measured, copies))


def _add_meaning(
    pairs: Sequence[tuple[Record, Record]], found: Mapping[str, dict[str, Any]], plan: AttackPlan, engine: LocalEngine
) -> None:
    """The user did not ask for this model, so a run that cannot have it goes on, and reports the meaning as unknown."""
    alone = replace(plan, embedder=plan.meaning_model, language_model=None)
    try:
        for start in range(0, len(pairs), _MEASURED_HELD):
            held = {copy.id: (base.text, copy.text) for base, copy in pairs[start : start + _MEASURED_HELD]}
            _add_modelled(held, found, alone, engine)
    except InputError as error:
        engine.monitor.warn(f"The meaning of {len(pairs):,} attacked texts could not be checked. {error}")


def _add_modelled(
    pairs: Mapping[str, tuple[str, str]], found: Mapping[str, dict[str, Any]], plan: AttackPlan, engine: LocalEngine
) -> None:
    """These two stand in for a reader, who sees neither invisible characters nor look-alikes."""
    seen = {text: visible(text) for pair in pairs.values() for text in pair}
    if model := plan.language_model:

        def losses(texts: list[str]) -> list[float | Refusal]:
            stats = engine.token_stats(TokenRequest(model), texts)
            return [each if isinstance(each, Refusal) else -float(each.log_prob.mean()) for each in stats]

        loss = _each(seen, losses, "perplexity", engine)
        for id, (before, after) in pairs.items():
            if before in loss and after in loss:
                found[id]["perplexity_ratio"] = math.exp(loss[after] - loss[before])
    if embedder := plan.embedder:
        vector = _each(seen, lambda texts: engine.embed(embedder, texts), "similarity", engine)
        for id, (before, after) in pairs.items():
            if before in vector and after in vector:
                found[id]["similarity"] = 1.0 if seen[before] == seen[after] else float(vector[before] @ vector[after])


def _each(
    seen: Mapping[str, str], ask: Callable[[list[str]], Sequence[T | Refusal]], name: str, engine: LocalEngine
) -> dict[str, T]:
    texts, answers = sorted(set(seen.values()), key=lambda text: (len(text), text)), dict[str, T | Refusal]()
    for start in range(0, len(texts), _MEASURED_CHUNK):
        engine.monitor.check()
        answers |= dict(zip(chunk := texts[start : start + _MEASURED_CHUNK], ask(chunk), strict=True))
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
    if any("similarity" not in each and each["status"] == "changed" for each in paired):
        del values["similarity"]  # a mean of the doubtful copies alone would mislead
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
