"""Build: human texts in; a labelled, length-matched and split data set out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, Cancelled, InputError, Monitor, Record, Refusal
from mgt_core.contracts.hashing import derive_seed
from mgt_core.contracts.records import free_id
from mgt_core.data import pairing, splits
from mgt_core.data.dataset import Dataset, save_records
from mgt_core.data.loading import Data
from mgt_core.data.text import count_words, fingerprint
from mgt_core.models.engine import LocalEngine
from mgt_core.store.builds import DATA, BuildSummary, Rejection
from mgt_core.store.files import new_workspace_path
from mgt_core.store.runs import RunFolder
from mgt_core.workflows.config import BuildConfig
from mgt_core.workflows.setup import make_engine, read, start

ATTEMPTS = 3
_BATCH_SIZE = 32
_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True)
class BuildResult:
    """The folder that was written, which loads as data, with its records and its summary."""

    path: Path
    dataset: Dataset
    summary: BuildSummary = field(repr=False)


@dataclass(frozen=True)
class _Task:
    source: Record
    passage: pairing.Passage
    attempt: int = 1


def build(data: Data, *, monitor: Monitor | None = None, **options: Any) -> BuildResult:
    """Pair each human text with a machine continuation of its opening. The keywords are `BuildConfig`'s fields.

    A build that is stopped saves the pairs that it has finished, and then raises `Cancelled`.
    """
    config = BuildConfig.create("build", **options)
    monitor = start(config, monitor)
    if config.split not in (None, splits.NO_SPLIT):
        splits.parse_ratios(str(config.split))
    dataset = read(data, monitor)
    humans = _humans(dataset, monitor)
    keep_split = config.split is None and splits.has_stored_split(humans, dataset.name)
    engine = make_engine(config, monitor)
    summary = BuildSummary(
        seed=config.seed,
        config=config.model_dump(mode="json"),
        data=[dataset.info()],
        models=[engine.resolve(config.generator)],
    )
    builder = _Builder(config, engine, summary, {record.id for record in humans})
    with RunFolder(config.out or new_workspace_path("build"), summary, monitor) as folder:
        try:
            builder.run(splits.shuffled(humans, config.seed))
        except (Cancelled, KeyboardInterrupt):
            _save(builder.records(humans), keep_split, config, folder)
            raise
        _report_rejections(summary, config, monitor)
        records = _save(builder.records(humans), keep_split, config, folder)
    monitor.log(f"Saved {summary.pairs:,} pairs in {folder.path}.")
    return BuildResult(folder.path, Dataset(folder.path.name, records), summary)


def _humans(dataset: Dataset, monitor: Monitor) -> list[Record]:
    humans = [record for record in dataset if record.label != MACHINE and record.attack is None]
    if not humans:
        raise InputError(f"{dataset.name} holds no human text to build from: give texts with the label 0.")
    if unlabelled := sum(record.label is None for record in humans):
        monitor.warn(f"{unlabelled:,} texts have no label and are taken to be human. Check that they are.")
    return humans


def _report_rejections(summary: BuildSummary, config: BuildConfig, monitor: Monitor) -> None:
    reasons = Counter(rejection.reason for rejection in summary.rejected)
    listed = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
    if not summary.pairs:
        raise InputError(
            f"No pair could be made: {listed}. Give longer texts, lower min_words, or choose another generator."
        )
    if reasons:
        monitor.warn(f"{reasons.total():,} human texts got no partner and were left out: {listed}.")
    if config.limit and summary.pairs < config.limit:
        monitor.warn(f"The human texts gave only {summary.pairs:,} of the {config.limit:,} pairs asked for.")


def _save(
    records: list[Record], keep_split: bool, config: BuildConfig, folder: RunFolder[BuildSummary]
) -> list[Record]:
    if config.split == splits.NO_SPLIT:
        records = [replace(record, split=None) for record in records]
    elif not keep_split:
        records = splits.assign_splits(records, config.split or splits.DEFAULT_SPLIT, config.seed)
    save_records(folder.draft / DATA, records)
    return records


class _Builder:
    """Generates until there are enough pairs, trying each human text a bounded number of times."""

    def __init__(self, config: BuildConfig, engine: LocalEngine, summary: BuildSummary, ids: set[str]) -> None:
        self._config, self._engine, self._summary, self._ids = config, engine, summary, ids
        self._pairs: dict[str, tuple[Record, Record]] = {}

    def records(self, humans: list[Record]) -> list[Record]:
        """The finished pairs, in the order of their sources."""
        return [record for human in humans for record in self._pairs.get(human.id, ())]

    def run(self, humans: list[Record]) -> None:
        target = min(self._config.limit or len(humans), len(humans))
        size = self._config.batch_size or _BATCH_SIZE
        fresh = self._tasks(humans)
        retries: list[_Task] = []
        while True:
            room = min(target - len(self._pairs), size * _BATCHES_SORTED_TOGETHER) - len(retries)
            if not (tasks := [*retries, *islice(fresh, room)]):
                return
            retries = self._generate(tasks, size, target)

    def _tasks(self, humans: list[Record]) -> Iterator[_Task]:
        seen = set()
        for human in humans:
            try:
                if fingerprint(human.text) in seen:
                    raise Refusal("the human text is a duplicate")
                seen.add(fingerprint(human.text))
                yield _Task(human, pairing.split_opening(human.text, self._config.min_words, self._config.max_words))
            except Refusal as refusal:
                self._summary.rejected.append(Rejection(id=human.id, reason=str(refusal)))

    def _generate(self, tasks: list[_Task], size: int, target: int) -> list[_Task]:
        """Try each task once, and return those that deserve another try."""
        from mgt_core.models import generation  # imports torch

        config, monitor = self._config, self._engine.monitor
        [loaded] = self._engine.load([config.generator], "causal")
        sampling = generation.Sampling(config.temperature, config.top_p, config.top_k)
        ready = []
        for task in tasks:
            opening, rest = task.passage.opening, task.passage.rest
            seed = derive_seed("build", config.seed, task.source.text, task.attempt)
            prompt = generation.make_prompt(loaded, opening, rest, count_words(rest), seed)
            if prompt.max_tokens > 0:
                ready.append((task, prompt))
            else:
                reason = "the opening fills the generator's context"
                self._summary.rejected.append(Rejection(id=task.source.id, reason=reason))

        retries = []
        for batch in generation.fitting_batches([prompt for _, prompt in ready], loaded.context, size):
            monitor.progress("Building pairs", len(self._pairs), target)
            chosen = [ready[index] for index in batch]
            texts = generation.generate(loaded, [prompt for _, prompt in chosen], sampling, monitor)
            for (task, prompt), text in zip(chosen, texts, strict=True):
                try:
                    self._add_pair(task, text, {"prompt": prompt.text, "seed": prompt.seed, **vars(sampling)})
                except Refusal as refusal:
                    failures = self._summary.failed_attempts
                    failures[str(refusal)] = failures.get(str(refusal), 0) + 1
                    if task.attempt < ATTEMPTS:
                        retries.append(replace(task, attempt=task.attempt + 1))
                    else:
                        self._summary.rejected.append(Rejection(id=task.source.id, reason=str(refusal)))
        monitor.progress("Building pairs", len(self._pairs), target)
        return retries

    def _add_pair(self, task: _Task, generated: str, settings: dict[str, Any]) -> None:
        source, offset = task.source, task.passage.offset
        human_text, machine_text = pairing.match(task.passage, generated, self._config.min_words)
        shared = replace(source, group=source.group or source.id)
        span = [offset, offset + len(human_text)]
        self._pairs[source.id] = (
            replace(shared, text=human_text, label=HUMAN, model=None, meta={**source.meta, "span": span}),
            replace(
                shared,
                id=free_id(f"{source.id}-machine", self._ids),
                text=machine_text,
                label=MACHINE,
                model=self._config.generator,
                meta={"generation": settings},
            ),
        )
        self._summary.pairs = len(self._pairs)
