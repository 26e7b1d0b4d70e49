"""Running attacks on texts and records, for every verb that does."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mgt_core.contracts import HUMAN, Attack, InputError, Record, Refusal
from mgt_core.contracts.digests import derive_seed, digest, text_digest
from mgt_core.contracts.records import FAILED, free_id, texts_of
from mgt_core.contracts.settings import is_server
from mgt_core.contracts.specs import AttackChain, parse_attacks
from mgt_core.data.authorship import with_text
from mgt_core.data.partition import fingerprints_of
from mgt_core.detection.load import check_models
from mgt_core.detection.score import refusal
from mgt_core.engine.cluster import Stage
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.damage import DamageModels
from mgt_core.models.runtime import sends_texts
from mgt_core.text.offsets import align
from mgt_core.text.segment import unusable

# Texts between two reports of progress: with a model on a CPU, and otherwise.
_SLOW_CHUNK, _CHUNK = 2, 128
_HELD = 4096


@dataclass(frozen=True)
class AttackPlan:
    """The attacks of a run, and how they are applied and measured."""

    chains: Sequence[AttackChain]
    variants: int
    attack_humans: bool
    damage_models: DamageModels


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
    monitor, copies, rewrites = engine.monitor, [], any(step.writes for step in chain.steps)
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


def _with_attacked_text(record: Record, text: str, rewrites: bool) -> Record:
    """Spans follow edits of the text. Once a model has rewritten it, nobody knows who wrote which part."""
    if text == record.text:
        return record
    if rewrites or not text:
        return replace(record, text=text, spans=(), machine_share=None)
    return with_text(record, text, align(record.text, text)) if record.spans else replace(record, text=text)
