"""Cutting a stage of work into shards, having Ray's workers do those that are missing, and reading them in order."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.models.engine import LocalEngine
from mgt_core.store import shards
from mgt_core.store.runs import ModelInfo

# A shard is a whole number of the chunks that a CPU scores, so both engines form the same batches. Its size does not
# depend on the workers, so a restart with more of them finds the same shards.
_STEP, _SLOW_STEP, _MOST_STEPS, _FEWEST_SHARDS = 24, 3, 64, 64


@dataclass(frozen=True)
class Stage:
    """`work` takes some of the `parts` and a shard's texts, and gives each of those parts a value for each text."""

    task: str
    work: Callable[[Sequence[Any], Sequence[str], LocalEngine], list[list[bytes]]]
    parts: Sequence[Any]
    identities: Sequence[str]
    """For each part, a digest of all that its values depend on, apart from the text."""
    methods: Sequence[Plugin]


@dataclass(frozen=True)
class Order:
    """A shard's texts, and the file that each part's values go to, by its number."""

    texts: Path
    files: dict[int, Path]
    count: int


class Cluster:
    """Ray is started, or joined, only once a shard is missing."""

    def __init__(self, engine: LocalEngine, workers: int | None, plugins: Sequence[Path]) -> None:
        if importlib.util.find_spec("ray") is None:
            raise InputError("The engine ray needs Ray. In a clone, run: pip install '.[ray]'")
        self._engine, self._workers, self._plugins = engine, workers, [path.resolve() for path in plugins]

    def map(
        self,
        stage: Stage,
        texts: Sequence[str],
        marks: Sequence[str],
        known: Callable[[int, str], bool] = lambda part, mark: False,
    ) -> Iterator[tuple[int, Sequence[str], list[bytes]]]:
        """Shard by shard: a part's number, the digests of the texts, and their values. A known shard is left out."""
        step = _SLOW_STEP if any(method.slow for method in stage.methods) else _STEP
        size = step * min(max(len(marks) // (step * _FEWEST_SHARDS), 1), _MOST_STEPS)
        plan = {}
        for start in range(0, len(marks), size):
            content = digest(own := marks[start : start + size])
            files = {n: shards.place(digest(identity, content)) for n, identity in enumerate(stage.identities)}
            self._engine.checkpoints += files.values()
            plan[start] = {n: file for n, file in files.items() if not all(known(n, mark) for mark in own)}
        self._complete(stage, plan, texts, size)
        for start, files in plan.items():
            self._engine.monitor.check()
            for number, file in files.items():
                if (found := shards.read_shard(file)) is None:
                    raise InputError(f"The shard {file} has gone: run the same command again, and no other like it.")
                values, notes = found
                for warning in notes["warnings"]:
                    self._engine.monitor.warn(warning)
                for name, model in notes["models"].items():
                    self._engine.resolved.setdefault(name, ModelInfo(**model))
                yield number, marks[start : start + size], values

    def _complete(self, stage: Stage, plan: dict[int, dict[int, Path]], texts: Sequence[str], size: int) -> None:
        monitor, orders, kept = self._engine.monitor, list[Order](), 0
        with shards.texts_folder() as folder:
            for start, files in plan.items():
                monitor.check()
                missing = {number: file for number, file in files.items() if shards.read_shard(file) is None}
                kept += len(files) - len(missing)
                if missing:
                    own = [text.encode("utf-8", "surrogatepass") for text in texts[start : start + size]]
                    orders.append(Order(folder / f"{start}.parquet", missing, len(own)))
                    shards.write_shard(orders[-1].texts, own)
            if kept:
                monitor.log(f"{stage.task}: {kept:,} shards are there already.")
            if orders:
                from mgt_core.models import ray_workers

                ray_workers.carry_out(stage, orders, self._engine, self._workers, self._plugins)
