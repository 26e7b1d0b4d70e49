"""The loop behind Build: ask, screen, match lengths, and ask again a bounded number of times.

Every step is a function of the replies alone. So a build that finds its replies in the journal takes the same
steps again, at no cost, and goes on from where it stopped.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mgt_core.building import prompts
from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Prompt, Record, Refusal, Written
from mgt_core.contracts.digests import derive_seed
from mgt_core.contracts.records import free_id
from mgt_core.data.dataset import with_text
from mgt_core.engine.generate.requests import Generator, Sampling
from mgt_core.store.builds import BuildSummary, Journal, Rejection
from mgt_core.text import replies
from mgt_core.text.segment import collapse_whitespace, fingerprint

_ATTEMPTS = 3
_TRIAL_SOURCES, _SOURCES_AT_ONCE = 20, 256
# Two settings can lead to the same text by chance, but hardly for this many prompts and no other.
_ALIKE_TEXTS = 3


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of writing a partner: a point of the sweep."""

    generator: Generator
    mode: str
    template: str
    sampling: Sampling
    max_words: int
    seed: int
    label: str


@dataclass(frozen=True)
class Trimming:
    """How the two texts of a pair are cut. The fields are Build's options of the same names."""

    min_words: int
    prefix_words: int | None
    keep_prefix: bool
    untrimmed: bool


def sweep(axes: Mapping[str, Sequence[Any]], template: str | None) -> list[Variant]:
    """Every combination of the swept options' values. In a label, a setting left to the server reads "default"."""
    variants = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        generator, mode, seed = point["generator"], point["mode"], point["generation_seed"]
        sampling = Sampling(point["temperature"], point["top_p"], point["top_k"], point["repetition_penalty"])
        shown = point | {"generator": generator.name} | dict.fromkeys(asdict(sampling), "default")
        shown |= generator.applied(sampling)
        label = ",".join(f"{name}={shown[name]}" for name in axes if len(axes[name]) > 1)
        wording = prompts.TEMPLATES.get(mode) or template or ""
        variants.append(Variant(generator, mode, wording, sampling, point["max_words"], seed, label))
    for generator in axes["generator"]:
        _check_applied(generator, variants, None)
    return variants


def _check_replies(variants: Sequence[Variant], by_text: Sequence[Mapping[Variant, Written]]) -> None:
    """Stop a sweep if the first replies to each human text show that its settings make no difference."""
    for generator, reply in {variant.generator: r for text in by_text for variant, r in text.items()}.items():
        _check_applied(generator, variants, reply)
    for one, other in itertools.combinations(variants, 2):
        greedy = one.sampling.is_greedy and other.sampling.is_greedy
        should_differ = (one.sampling, one.seed) != (other.sampling, other.seed) and not greedy
        if one.generator is other.generator and one.mode == other.mode and should_differ:
            served = (text for text in by_text if one in text and other in text and "server" in text[one].settings)
            pairs = {(text[one].text, text[other].text) for text in served}
            if len(pairs) >= _ALIKE_TEXTS and all(first == second for first, second in pairs):
                raise InputError(
                    f"{one.generator.name} wrote the same {len(pairs)} texts for {one.label} as for {other.label}, so "
                    "those settings make no difference on this server. Give one of them, or have the server sample."
                )


def _check_applied(generator: Generator, variants: Sequence[Variant], reply: Written | None) -> None:
    first = variants[0].sampling
    for name in asdict(first):
        values = {getattr(variant.sampling, name) for variant in variants}
        if len({str(generator.applied(replace(first, **{name: value}), reply)) for value in values}) < len(values):
            raise InputError(
                f"A sweep over {name} would give different labels to texts that {generator.name} writes in the same "
                f"way, as its server ignores or caps {name}, or extra_body replaces it. Give {name} one value."
            )


@dataclass
class _Partner:
    """One variant's attempts at one human text."""

    source: Record
    variant: Variant
    excerpt: prompts.Excerpt
    instruction: str
    attempt: int = 1
    text: str | None = None
    reply: Written | None = None
    given_up: bool = False

    @property
    def wanted(self) -> bool:
        return self.text is None and not self.given_up

    def prompt(self, attempt: int | None = None) -> Prompt:
        variant, sampling = self.variant, asdict(self.variant.sampling)
        parts = (variant.seed, self.source.text, variant.mode, sampling, variant.max_words, attempt or self.attempt)
        opening, seed = self.excerpt.opening if variant.mode == "continue" else "", derive_seed("build", *parts)
        return Prompt(
            text=self.instruction, origin="", seed=seed, as_long_as=self.excerpt.rest, opening=opening, **sampling
        )


_Task = list[_Partner]
"""All the partners of one human text."""


@dataclass
class Builder:
    """Makes the pairs of one build. It adds each reply to the journal, and its counts and rejections to the summary."""

    variants: list[Variant]
    trimming: Trimming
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
        while tasks := [*tasks, *itertools.islice(fresh, self._room(target, failed) - len(tasks))]:
            try:
                for generator in dict.fromkeys(variant.generator for variant in self.variants):
                    self._ask(generator, tasks)
            finally:  # so that a build which ends early still has the pairs that it paid for
                if not self.sources:
                    _check_replies(self.variants, list(map(self._replies, tasks)))
                asked, tasks = len(tasks), [task for task in tasks if not self._settle(task)]
            failed += 0 if self.sources else asked - len(tasks)
            self.monitor.log(f"{self.sources:,} of {target:,} human texts have their partners.")
            self.monitor.check()

    def _room(self, target: int, failed: int) -> int:
        """How many texts to work on. A generator that has made no pair yet is tried on only a few."""
        return min(target - self.sources, _SOURCES_AT_ONCE if self.sources else _TRIAL_SOURCES - failed)

    def _reject(self, source: Record, reason: object, variant: Variant | None = None) -> None:
        label = variant.label if variant else ""
        self.summary.rejected.append(Rejection(id=source.id, reason=str(reason), variant=label or None))

    def _tasks(self, humans: list[Record]) -> Iterator[_Task]:
        min_words, prefix_words, seen = self.trimming.min_words, self.trimming.prefix_words, set()
        for human in humans:
            if (identity := fingerprint(human.text)) in seen:
                self._reject(human, "the human text is a duplicate")
                continue
            seen.add(identity)
            task, shortest = [], dict[prompts.Excerpt, int]()
            opening = any(prompts.uses_opening(variant.template, human) for variant in self.variants)
            for variant in sorted(self.variants, key=lambda variant: variant.max_words):
                try:
                    part = prompts.excerpt(human.text, min_words, variant.max_words, opening, prefix_words)
                    if shortest.setdefault(part, variant.max_words) != variant.max_words:
                        raise Refusal("the human text is no longer than at a smaller max_words")
                    task.append(_Partner(human, variant, part, prompts.render(variant.template, human, part)))
                except Refusal as refusal:
                    self._reject(human, refusal, variant)
            if task:
                yield task

    def _ask(self, generator: Generator, tasks: list[_Task]) -> None:
        wanted = [p for task in tasks for p in task if p.wanted and p.variant.generator is generator]
        if not (wanted := [partner for partner in wanted if not self._reply(partner)]):
            return
        # The last few texts would take a slow round for each attempt, so their later attempts ride along.
        ahead = max(1, generator.free_rows // len(wanted))
        asked = [partner.prompt(n) for partner in wanted for n in range(partner.attempt, _ATTEMPTS + 1)[:ahead]]
        asked = [prompt for prompt in dict.fromkeys(asked) if generator.build_key(prompt) not in self.journal.replies]

        def keep(arrived: Mapping[int, Written], work: object) -> None:
            for index, reply in arrived.items():
                self.journal.add(generator.build_key(asked[index]), reply)

        generator.recall_or_write(asked, keep)

    def _reply(self, partner: _Partner) -> Written | None:
        return self.journal.replies.get(partner.variant.generator.build_key(partner.prompt()))

    def _replies(self, task: _Task) -> dict[Variant, Written]:
        return {partner.variant: reply for partner in task if (reply := self._reply(partner)) and reply.ran}

    def _settle(self, task: _Task) -> bool:
        """Take in the replies that have come, and say whether the task is over."""
        for partner in task:
            if partner.wanted and (reply := self._reply(partner)):
                self._screen(partner, reply)
        for partners in _by_excerpt(task):
            matched = self._cut(partners)[1]
            for index, partner in enumerate(partners):
                if index not in matched:
                    self._fail(partner, "the two texts have no sentence ends at a common length")
        if any(partner.wanted for partner in task):
            return False
        if made := sum(partner.text is not None for partner in task):
            self._done[task[0].source.id] = task
            self.summary.pairs += made
        return True

    def _screen(self, partner: _Partner, reply: Written) -> None:
        variant, earlier, partner.reply = partner.variant, partner.reply, reply
        if earlier and reply.text and reply.text == earlier.text and not variant.sampling.is_greedy:
            name = variant.generator.name
            self.monitor.warn(f"{name} wrote the same text for two seeds, so it may be ignoring the sampling settings.")
            partner.attempt = _ATTEMPTS
        try:
            text = replies.strip(_answer(partner, reply), partner.instruction, partner.excerpt.opening)
            prompts.check_text(text, partner.excerpt, variant.mode, variant.template, self.trimming.min_words)
        except Refusal as refusal:
            self._fail(partner, str(refusal))
        else:
            partner.text = text if self.trimming.untrimmed else collapse_whitespace(text)

    def _fail(self, partner: _Partner, reason: str) -> None:
        failures = self.summary.failed_attempts
        failures[reason] = failures.get(reason, 0) + 1
        partner.text = None
        if partner.attempt < _ATTEMPTS and not partner.variant.sampling.is_greedy:
            partner.attempt += 1
        else:
            partner.given_up = True
            self._reject(partner.source, reason, partner.variant)

    def _cut(self, partners: Sequence[_Partner]) -> tuple[str, dict[int, str]]:
        texts, human = {i: partner.text or "" for i, partner in enumerate(partners)}, partners[0].excerpt.rest
        if self.trimming.untrimmed:
            return human, texts
        return prompts.common_cut(human, texts, self.trimming.min_words, partners[0].variant.max_words)

    def records(self, humans: list[Record]) -> list[Record]:
        """Each human text that has partners, followed by them, in the order of the sources."""
        ids = {human.id for human in humans}
        return [record for h in humans if h.id in self._done for record in self._records(self._done[h.id], ids)]

    def _records(self, task: _Task, ids: set[str]) -> Iterator[Record]:
        source = task[0].source
        shared, cuts = replace(source, group=source.group or source.id), Counter[str]()
        for partners in _by_excerpt(task):
            (human, machines), lead = self._cut(partners), partners[0].excerpt.lead
            prefix = lead if self.trimming.keep_prefix else ""
            span = [len(lead) - len(prefix), len(lead) + len(human)]
            text, meta = prefix + human, {**source.meta, "span": span}
            if self.trimming.untrimmed:
                text, meta = source.text, dict(source.meta)
            if not cuts[text]:
                id = free_id(f"{source.id}-{partners[0].variant.max_words}", ids) if cuts else source.id
                yield replace(with_text(shared, text), id=id, label=HUMAN, model=None, meta=meta)
            cuts[text] += 1
            for index, machine in machines.items():
                yield self._machine_record(partners[index], replace(shared, text=prefix + machine), ids)

    def _machine_record(self, partner: _Partner, record: Record, ids: set[str]) -> Record:
        variant, reply = partner.variant, partner.reply
        assert reply
        generation = {
            "mode": variant.mode,
            "prompt": reply.prompt,
            "generation_seed": variant.seed,
            "max_words": variant.max_words,
            **variant.generator.recorded(partner.prompt(), reply),
            **reply.settings,
            **({"prefix_characters": len(partner.excerpt.lead)} if self.trimming.keep_prefix else {}),
        }
        number = f"-{self.variants.index(variant) + 1}" if variant.label else ""
        meta = {"generation": generation} | ({"variant": variant.label} if variant.label else {})
        id = free_id(f"{partner.source.id}-machine{number}", ids)
        record = replace(record, author_class=None, machine_share=None, spans=())  # those describe the human text
        return replace(record, id=id, label=MACHINE, model=variant.generator.name, meta=meta)


def _answer(partner: _Partner, reply: Written) -> str:
    """The reply without its thinking. It raises `Refusal` if the generator gave no answer."""
    if reply.refused:
        raise Refusal(reply.refused)

    def began_inside() -> bool:
        read = reply.prompt.removesuffix(partner.excerpt.opening)
        return replies.ends_open(read) or partner.variant.generator.was_thinking(reply)

    text, thought = replies.answer(reply.text, partner.source.text, began_inside)
    if thought and not text:
        raise Refusal(replies.NO_ANSWER)
    return text


def _by_excerpt(task: _Task) -> list[list[_Partner]]:
    """The partners that have a text, grouped by the part of the human text that they match."""
    groups = defaultdict(list)
    for partner in task:
        if partner.text is not None:
            groups[partner.excerpt].append(partner)
    return list(groups.values())
