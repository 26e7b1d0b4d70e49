"""The loop behind Build: ask, screen, match lengths, and ask again a bounded number of times.

Every step is a function of the replies alone. So a build that finds its replies in the journal takes the same
steps again, at no cost, and goes on from where it stopped.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mgt_core.building.design import Design, Part, Partner
from mgt_core.building.prompts import Excerpt
from mgt_core.building.variants import Variant, check_replies
from mgt_core.contracts import HUMAN, MACHINE, Monitor, Prompt, Record, Refusal, Written
from mgt_core.contracts.records import free_id
from mgt_core.engine.generate.requests import Generator, estimated_tokens, spending
from mgt_core.store.builds import BuildSummary, Journal, Rejection
from mgt_core.text import replies
from mgt_core.text.segment import fingerprint

_ATTEMPTS = 3
_ESTIMATED_FROM = 200
_TRIAL_SOURCES, _SOURCES_AT_ONCE = 20, 256

_Task = list[Partner]
"""All the partners of one human text."""


@dataclass
class Builder:
    """Makes the pairs of one build. It adds each reply to the journal, and its counts and rejections to the summary."""

    variants: list[Variant]
    design: Design
    journal: Journal
    summary: BuildSummary
    monitor: Monitor
    _done: dict[str, _Task] = field(default_factory=dict)

    @property
    def sources(self) -> int:
        """The human texts that have a partner."""
        return len(self._done)

    def run(self, humans: list[Record], limit: int | None) -> None:
        """Work through the texts in their order, until `limit` of them have partners."""
        target = min(limit or len(humans), len(humans))
        fresh, tasks = self._tasks(humans), list[_Task]()
        failed = 0
        self._announce(humans, target)
        while tasks := [*tasks, *itertools.islice(fresh, self._room(target, failed) - len(tasks))]:
            try:
                for generator in dict.fromkeys(variant.generator for variant in self.variants):
                    self._ask(generator, tasks)
            finally:  # so that a build which ends early still has the pairs that it paid for
                if not self.sources:
                    check_replies(self.variants, list(map(self._replies, tasks)))
                asked, tasks = len(tasks), [task for task in tasks if not self._settle(task)]
            failed += 0 if self.sources else asked - len(tasks)
            self.monitor.log(f"{self.sources:,} of {target:,} human texts have their partners.")
            self.monitor.check()

    def _announce(self, humans: list[Record], target: int) -> None:
        """Say what each server is about to be asked, from the first requests for a sample of the texts."""
        if not (servers := dict.fromkeys(v.generator for v in self.variants if v.generator.is_paid)):
            return
        rehearsal = replace(self, summary=BuildSummary())  # its rejections are not the build's
        planned = list(rehearsal._tasks(sample := humans[:_ESTIMATED_FROM]))
        scale = min(target / max(len(planned), 1), len(humans) / len(sample))
        for server in servers:
            parts = [part for task in planned for p in task if p.variant.generator is server for part in p.parts]
            tokens_in = sum(estimated_tokens(part.instruction) for part in parts)
            tokens_out = sum(estimated_tokens(part.excerpt.rest) for part in parts)
            self.monitor.log(spending("Build", server.name, scale * len(parts), scale * tokens_in, scale * tokens_out))

    def _room(self, target: int, failed: int) -> int:
        """How many texts to work on. A generator that has made no pair yet is tried on only a few."""
        return min(target - self.sources, _SOURCES_AT_ONCE if self.sources else _TRIAL_SOURCES - failed)

    def _reject(self, source: Record, reason: object, variant: Variant | None = None) -> None:
        label = variant.label if variant else ""
        self.summary.rejected.append(Rejection(id=source.id, reason=str(reason), variant=label or None))

    def _tasks(self, humans: list[Record]) -> Iterator[_Task]:
        seen = set()
        for human in humans:
            if (identity := fingerprint(human.text)) in seen:
                self._reject(human, "the human text is a duplicate")
                continue
            seen.add(identity)
            task, shortest = [], dict[Excerpt, int]()
            for variant in sorted(self.variants, key=lambda variant: variant.max_words):
                try:
                    partner = self.design.plan(human, variant)
                    if shortest.setdefault(partner.excerpt, variant.max_words) != variant.max_words:
                        raise Refusal("the human text is no longer than at a smaller max_words")
                    task.append(partner)
                except Refusal as refusal:
                    self._reject(human, refusal, variant)
            if task:
                yield task

    def _ask(self, generator: Generator, tasks: list[_Task]) -> None:
        partners = [partner for task in tasks for partner in task if partner.variant.generator is generator]
        if not (wanted := [(p, part) for p in partners for part in p.wanted if not self._reply(p, part)]):
            return
        # The last few texts would take a slow round for each attempt, so their later attempts ride along.
        ahead = max(1, generator.free_rows // len(wanted))
        asked = [p.prompt(part, n) for p, part in wanted for n in range(part.attempt, _ATTEMPTS + 1)[:ahead]]
        asked = [prompt for prompt in dict.fromkeys(asked) if not self._stored(generator, prompt)]

        def keep(arrived: Mapping[int, Written], work: object) -> None:
            for index, reply in arrived.items():
                self.journal.add(generator.journal_key(asked[index]), reply)

        generator.recall_or_write(asked, keep)

    def _reply(self, partner: Partner, part: Part) -> Written | None:
        return self._stored(partner.variant.generator, partner.prompt(part))

    def _stored(self, generator: Generator, prompt: Prompt) -> Written | None:
        kept = self.journal.replies
        return kept.get(generator.journal_key(prompt)) or kept.get(generator.build_key(prompt))

    def _replies(self, task: _Task) -> dict[Variant, Written]:
        return {p.variant: reply for p in task if (reply := self._reply(p, p.parts[0])) and reply.ran}

    def _settle(self, task: _Task) -> bool:
        """Take in the replies that have come, and say whether the task is over."""
        for partner in task:
            for part in partner.wanted:
                if not partner.given_up and (reply := self._reply(partner, part)):
                    self._screen(partner, part, reply)
        for partners in _by_excerpt(task):
            for partner, part, reason in self.design.misfits(partners):
                self._fail(partner, part, reason)
        if any(partner.wanted for partner in task):
            return False
        if made := sum(partner.is_written for partner in task):
            self._done[task[0].source.id] = task
            self.summary.pairs += made
        return True

    def _screen(self, partner: Partner, part: Part, reply: Written) -> None:
        variant, earlier, part.reply = partner.variant, part.reply, reply
        if earlier and reply.text.strip() and reply.text == earlier.text and not variant.sampling.is_greedy:
            name = variant.generator.name
            self.monitor.warn(f"{name} wrote the same text for two seeds, so it may be ignoring the sampling settings.")
            part.attempt = _ATTEMPTS
        try:
            text = replies.strip(_answer(partner, part, reply), part.instruction, part.excerpt.opening)
            part.text = self.design.accept(partner, part, text)
        except Refusal as refusal:
            self._fail(partner, part, str(refusal))

    def _fail(self, partner: Partner, part: Part, reason: str) -> None:
        failures = self.summary.failed_attempts
        failures[reason] = failures.get(reason, 0) + 1
        part.text = None
        if part.attempt < _ATTEMPTS and not partner.variant.sampling.is_greedy:
            part.attempt += 1
        else:
            partner.given_up = True
            self._reject(partner.source, reason, partner.variant)

    def records(self, humans: list[Record]) -> list[Record]:
        """Each human text that has partners, followed by them, in the order of the sources."""
        ids = {human.id for human in humans}
        return [record for h in humans if h.id in self._done for record in self._records(self._done[h.id], ids)]

    def _records(self, task: _Task, ids: set[str]) -> Iterator[Record]:
        source, stored = task[0].source, set[str]()
        group = source.group or source.id
        for partners in _by_excerpt(task):
            human, machines = self.design.records(partners)
            if human.text not in stored:
                id = free_id(f"{source.id}-{partners[0].variant.max_words}", ids) if stored else source.id
                yield replace(human, id=id, label=HUMAN, model=None, group=group)
            stored.add(human.text)
            for partner, machine in zip(partners, machines, strict=True):
                yield self._machine_record(partner, replace(machine, group=group), ids)

    def _machine_record(self, partner: Partner, record: Record, ids: set[str]) -> Record:
        variant, (first, *later) = partner.variant, (_request(partner, part) for part in partner.parts)
        generation = {"mode": variant.mode, "generation_seed": variant.seed, "max_words": variant.max_words, **first}
        generation |= record.meta.get("generation", {}) | ({"later_passages": later} if later else {})
        number = f"-{self.variants.index(variant) + 1}" if variant.label else ""
        meta = {**record.meta, **variant.columns, "generation": generation}
        meta |= {"variant": variant.label} if variant.label else {}
        id = free_id(f"{partner.source.id}-machine{number}", ids)
        return replace(record, id=id, label=MACHINE, model=variant.generator.name, meta=meta)


def _request(partner: Partner, part: Part) -> dict[str, Any]:
    """The prompt and the settings that a part was written with."""
    assert part.reply
    recorded = partner.variant.generator.recorded(partner.prompt(part), part.reply)
    return {"prompt": part.reply.prompt, **recorded, **part.reply.settings}


def _answer(partner: Partner, part: Part, reply: Written) -> str:
    """The reply without its thinking. It raises `Refusal` if the generator gave no answer."""
    if reply.refused:
        raise Refusal(reply.refused)

    def began_inside() -> bool:
        read = reply.prompt.removesuffix(part.excerpt.opening)
        return replies.ends_open(read) or partner.variant.generator.was_thinking(reply)

    text, thought = replies.answer(reply.text, partner.source.text, began_inside)
    if thought and not text:
        raise Refusal(replies.NO_ANSWER)
    return text


def _by_excerpt(task: _Task) -> list[list[Partner]]:
    """The partners that are written, grouped by the part of the human text that they match."""
    groups = defaultdict(list)
    for partner in task:
        if partner.is_written:
            groups[partner.excerpt].append(partner)
    return list(groups.values())
