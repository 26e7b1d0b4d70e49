"""The loop behind Build: ask, screen, match lengths, and ask again a bounded number of times.

Every step is a function of the replies alone. So a build that finds its replies in the journal takes the same
steps again, at no cost, and goes on from where it stopped.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mgt_core.building import prompts, screening
from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Refusal
from mgt_core.contracts.digests import derive_seed
from mgt_core.contracts.records import free_id
from mgt_core.engine.generate.requests import Request, Sampling, Writer, request_key
from mgt_core.store.builds import BuildSummary, Journal, Rejection, Reply
from mgt_core.text import replies
from mgt_core.text.segment import collapse_whitespace, count_words, fingerprint
from mgt_core.workflows.config import BuildConfig

# Two settings can lead to the same text by chance, but hardly for this many prompts and no other.
_ALIKE_TEXTS = 3
ATTEMPTS = 3
TRIAL_SOURCES = 20
_SOURCES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Variant:
    """One way of writing a partner: a point of the sweep."""

    writer: Writer
    mode: str
    template: str
    sampling: Sampling
    max_words: int
    seed: int
    label: str


def variants(config: BuildConfig, writers: Sequence[Writer]) -> list[Variant]:
    """Every combination of the swept values. In a label, a setting that is left to the server reads "default"."""
    axes: dict[str, Sequence[Any]] = {name: getattr(config, name) for name in BuildConfig.swept} | {
        "generator": writers
    }
    axes |= {"mode": config.modes, "generation_seed": config.generation_seed or (config.seed,)}
    result = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        writer = point["generator"]
        sampling = Sampling(point["temperature"], point["top_p"], point["top_k"], point["repetition_penalty"])
        shown = point | {"generator": writer.name} | dict.fromkeys(asdict(sampling), "default")
        shown |= writer.applied(sampling)
        result.append(
            Variant(
                writer,
                point["mode"],
                prompts.TEMPLATES.get(point["mode"]) or config.template or "",
                sampling,
                point["max_words"],
                point["generation_seed"],
                ",".join(f"{name}={shown[name]}" for name in axes if len(axes[name]) > 1),
            )
        )
    for writer in writers:
        _check_applied(writer, result, None)
    return result


def check_replies(ways: Sequence[Variant], replies: Sequence[Mapping[Variant, Reply]]) -> None:
    """Stop a sweep that the first replies show to be in vain. They come as one mapping for each human text."""
    for writer, reply in {way.writer: reply for own in replies for way, reply in own.items()}.items():
        _check_applied(writer, ways, reply)
    for one, other in itertools.combinations(ways, 2):
        greedy = one.sampling.is_greedy and other.sampling.is_greedy
        should_differ = (one.sampling, one.seed) != (other.sampling, other.seed) and not greedy
        if one.writer is other.writer and one.mode == other.mode and should_differ:
            served = (own for own in replies if one in own and other in own and "server" in own[one].settings)
            pairs = {(own[one].text, own[other].text) for own in served}
            if len(pairs) >= _ALIKE_TEXTS and all(first == second for first, second in pairs):
                raise InputError(
                    f"{one.writer.name} wrote the same {len(pairs)} texts for {one.label} as for {other.label}, so "
                    "those settings make no difference on this server. Give one of them, or have the server sample."
                )


def _check_applied(writer: Writer, ways: Sequence[Variant], reply: Reply | None) -> None:
    first = ways[0].sampling
    for name in asdict(first):
        values = {getattr(way.sampling, name) for way in ways}
        if len({str(writer.applied(replace(first, **{name: value}), reply)) for value in values}) < len(values):
            raise InputError(
                f"A sweep over {name} would give different labels to texts that {writer.name} writes in the same way, "
                f"as its server ignores or caps {name}, or extra_body replaces it. Give {name} one value."
            )


@dataclass
class _Partner:
    """One variant's attempts at one human text."""

    variant: Variant
    excerpt: prompts.Excerpt
    prompt: str
    attempt: int = 1
    text: str | None = None
    reply: Reply | None = None
    given_up: bool = False

    @property
    def wanted(self) -> bool:
        return self.text is None and not self.given_up


@dataclass
class _Task:
    source: Record
    partners: list[_Partner] = field(default_factory=list)

    def request(self, partner: _Partner, attempt: int | None = None) -> Request:
        variant, rest = partner.variant, partner.excerpt.rest
        parts = (variant.seed, self.source.text, variant.mode, asdict(variant.sampling), variant.max_words)
        seed = derive_seed("build", *parts, attempt or partner.attempt)
        opening = partner.excerpt.opening if variant.mode == "continue" else ""
        return Request(partner.prompt, rest, count_words(rest), variant.sampling, seed, opening)


class Builder:
    def __init__(
        self, config: BuildConfig, variants: list[Variant], journal: Journal, summary: BuildSummary, monitor: Monitor
    ) -> None:
        self._config, self._variants, self._journal = config, variants, journal
        self._summary, self._monitor = summary, monitor
        self._done: dict[str, _Task] = {}

    @property
    def sources(self) -> int:
        """The human texts that have a partner."""
        return len(self._done)

    def run(self, humans: list[Record]) -> None:
        target = min(self._config.limit or len(humans), len(humans))
        fresh, tasks = self._tasks(humans), list[_Task]()
        failed = 0
        while tasks := [*tasks, *itertools.islice(fresh, self._room(target, failed) - len(tasks))]:
            try:
                for writer in dict.fromkeys(variant.writer for variant in self._variants):
                    self._ask(writer, tasks)
            finally:  # so that a build which ends early still has the pairs that it paid for
                if not self.sources:
                    check_replies(self._variants, list(map(self._replies, tasks)))
                asked, tasks = len(tasks), [task for task in tasks if not self._settle(task)]
            failed += 0 if self.sources else asked - len(tasks)
            self._monitor.log(f"{self.sources:,} of {target:,} human texts have their partners.")
            self._monitor.check()

    def _room(self, target: int, failed: int) -> int:
        """How many texts to work on. A generator that has made no pair yet is tried on only a few."""
        return min(target - self.sources, _SOURCES_AT_ONCE if self.sources else TRIAL_SOURCES - failed)

    def _reject(self, source: Record, reason: object, variant: Variant | None = None) -> None:
        label = variant.label if variant else ""
        self._summary.rejected.append(Rejection(id=source.id, reason=str(reason), variant=label or None))

    def _tasks(self, humans: list[Record]) -> Iterator[_Task]:
        config, seen = self._config, set()
        for human in humans:
            if (mark := fingerprint(human.text)) in seen:
                self._reject(human, "the human text is a duplicate")
                continue
            seen.add(mark)
            task, shortest = _Task(human), dict[prompts.Excerpt, int]()
            opening = any(prompts.uses_opening(variant.template, human) for variant in self._variants)
            for variant in sorted(self._variants, key=lambda variant: variant.max_words):
                try:
                    part = prompts.excerpt(
                        human.text, config.min_words, variant.max_words, opening, config.prefix_words
                    )
                    if shortest.setdefault(part, variant.max_words) != variant.max_words:
                        raise Refusal("the human text is no longer than at a smaller max_words")
                    task.partners.append(_Partner(variant, part, prompts.render(variant.template, human, part)))
                except Refusal as refusal:
                    self._reject(human, refusal, variant)
            if task.partners:
                yield task

    def _ask(self, writer: Writer, tasks: list[_Task]) -> None:
        def missing(request: Request) -> bool:
            return request_key(writer, request) not in self._journal.replies

        wanted = [(t, p) for t in tasks for p in t.partners if p.wanted and p.variant.writer is writer]
        wanted = [(task, partner) for task, partner in wanted if missing(task.request(partner))]
        # The last few texts would take a slow round for each attempt, so their later attempts ride along.
        ahead = max(1, writer.free_rows // len(wanted)) if wanted else 0
        requests = [t.request(p, n) for t, p in wanted for n in range(p.attempt, ATTEMPTS + 1)[:ahead]]
        if requests := list(dict.fromkeys(filter(missing, requests))):
            writer.write(requests, lambda request, reply: self._journal.add(request_key(writer, request), reply))

    def _reply(self, task: _Task, partner: _Partner) -> Reply | None:
        return self._journal.replies.get(request_key(partner.variant.writer, task.request(partner)))

    def _replies(self, task: _Task) -> dict[Variant, Reply]:
        return {p.variant: reply for p in task.partners if (reply := self._reply(task, p)) and reply.ran}

    def _settle(self, task: _Task) -> bool:
        """Take in the replies that have come, and say whether the task is over."""
        for partner in task.partners:
            if partner.wanted and (reply := self._reply(task, partner)):
                self._screen(task, partner, reply)
        for members in self._by_excerpt(task):
            matched = self._cut(members)[1]
            for index, partner in enumerate(members):
                if index not in matched:
                    self._fail(task, partner, "the two texts have no sentence ends at a common length")
        if any(partner.wanted for partner in task.partners):
            return False
        if made := sum(partner.text is not None for partner in task.partners):
            self._done[task.source.id] = task
            self._summary.pairs += made
        return True

    def _screen(self, task: _Task, partner: _Partner, reply: Reply) -> None:
        variant, earlier, partner.reply = partner.variant, partner.reply, reply
        if earlier and reply.text and reply.text == earlier.text and not variant.sampling.is_greedy:
            self._monitor.warn(
                f"{variant.writer.name} wrote the same text for two seeds, so it may be ignoring the sampling settings."
            )
            partner.attempt = ATTEMPTS
        try:
            text = screening.strip(self._answer(task, partner, reply), partner.prompt, partner.excerpt.opening)
            screening.check(text, partner.excerpt, variant.mode, variant.template, self._config.min_words)
        except Refusal as refusal:
            self._fail(task, partner, str(refusal))
        else:
            partner.text = text if self._config.untrimmed else collapse_whitespace(text)

    def _answer(self, task: _Task, partner: _Partner, reply: Reply) -> str:
        if reply.refused:
            raise Refusal(reply.refused)

        def began_inside() -> bool:
            read = reply.prompt.removesuffix(partner.excerpt.opening)
            return replies.ends_open(read) or partner.variant.writer.was_thinking(reply.text, reply.cut_off)

        text, thought = replies.answer(reply.text, task.source.text, began_inside)
        if thought and not text:
            raise Refusal(replies.NO_ANSWER)
        return text

    def _fail(self, task: _Task, partner: _Partner, reason: str) -> None:
        failures = self._summary.failed_attempts
        failures[reason] = failures.get(reason, 0) + 1
        partner.text = None
        if partner.attempt < ATTEMPTS and not partner.variant.sampling.is_greedy:
            partner.attempt += 1
        else:
            partner.given_up = True
            self._reject(task.source, reason, partner.variant)

    @staticmethod
    def _by_excerpt(task: _Task) -> list[list[_Partner]]:
        groups = defaultdict(list)
        for partner in task.partners:
            if partner.text is not None:
                groups[partner.excerpt].append(partner)
        return list(groups.values())

    def _cut(self, partners: Sequence[_Partner]) -> tuple[str, dict[int, str]]:
        texts, human = {i: partner.text or "" for i, partner in enumerate(partners)}, partners[0].excerpt.rest
        if self._config.untrimmed:
            return human, texts
        return prompts.common_cut(human, texts, self._config.min_words, partners[0].variant.max_words)

    def records(self, humans: list[Record]) -> list[Record]:
        """Each human text that has partners, followed by them, in the order of the sources."""
        ids = {human.id for human in humans}
        return [record for h in humans if h.id in self._done for record in self._records(self._done[h.id], ids)]

    def _records(self, task: _Task, ids: set[str]) -> Iterator[Record]:
        config, source = self._config, task.source
        shared, cuts = replace(source, group=source.group or source.id), Counter[str]()
        for partners in self._by_excerpt(task):
            (human, machines), lead = self._cut(partners), partners[0].excerpt.lead
            prefix = lead if config.keep_prefix else ""
            span = [len(lead) - len(prefix), len(lead) + len(human)]
            text, meta = prefix + human, {**source.meta, "span": span}
            if config.untrimmed:
                text, meta = source.text, dict(source.meta)
            if not cuts[text]:
                id = free_id(f"{source.id}-{partners[0].variant.max_words}", ids) if cuts else source.id
                yield replace(shared, id=id, text=text, label=HUMAN, model=None, meta=meta)
            cuts[text] += 1
            for index, machine in machines.items():
                yield self._machine_record(task, partners[index], replace(shared, text=prefix + machine), ids)

    def _machine_record(self, task: _Task, partner: _Partner, record: Record, ids: set[str]) -> Record:
        variant, reply = partner.variant, partner.reply or Reply(prompt=partner.prompt)
        generation = {
            "mode": variant.mode,
            "prompt": reply.prompt,
            "generation_seed": variant.seed,
            "max_words": variant.max_words,
            **variant.writer.recorded(task.request(partner), reply),
            **reply.settings,
            **({"prefix_characters": len(partner.excerpt.lead)} if self._config.keep_prefix else {}),
        }
        number = f"-{self._variants.index(variant) + 1}" if variant.label else ""
        meta = {"generation": generation} | ({"variant": variant.label} if variant.label else {})
        id = free_id(f"{task.source.id}-machine{number}", ids)
        return replace(record, id=id, label=MACHINE, model=variant.writer.name, meta=meta)
