"""Scoring and attacking on Ray: the work is cut into shards, and workers do those that are missing.

The rest of the code knows only `Cluster.map`, the `Stage` that it runs, and `stored`.

By default there is a worker for each GPU, or else for each core that memory allows. Reading, fitting, the report and
methods that use a server stay in the command's process. A worker that dies is replaced up to three times. While a stage
runs, its texts lie unencrypted beside the shards. The Ray that MGT Lab starts keeps to loopback, and reports nothing.

To join a cluster, which has never been tried:

1. Install the same Python and MGT Lab, with `[ray]`, on every node.
2. Mount one folder at the same path on all of them, for `MGT_SHARDS`, `HF_HOME`, plug-ins, trained detectors and
   `--out`. Keep `MGT_HOME` on a local disk, as the cache is an SQLite file.
3. On the head, set `RAY_ADDRESS` to `auto` or `HOST:PORT`, and run with `--engine ray`. Leave `--device` at `auto`.

Join only a cluster that you trust: its workers see your texts, and Ray sends methods as pickles. Start it with
`--disable-usage-stats`. Its head still asks the metadata addresses of three clouds where it runs.
"""

import contextlib
import importlib.util
import json
import logging
import os
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

from mgt_core.contracts import InputError, registry
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.models.costs import tune_allocator
from mgt_core.models.hub import weight_bytes
from mgt_core.models.runtime import Runtime
from mgt_core.store import checkpoints
from mgt_core.store.files import drafted, expand
from mgt_core.store.runs import ModelInfo

_ADDRESS_VARIABLE, _FOLDER_VARIABLE = "RAY_ADDRESS", "MGT_SHARDS"
_FORMAT, _SUFFIX = "mgt-shard/1", ".shard.parquet"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_BACKEND_LOG_LEVEL": "fatal"}
# Despite its name, the first keeps Ray to the loopback address on every system.
_ALONE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_MANY_MACHINES = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
# A shard is a whole number of the chunks that a CPU scores, so both engines form the same batches. Its size does not
# depend on the workers, so a restart with more of them finds the same shards.
_STEP, _SLOW_STEP, _MOST_STEPS, _FEWEST_SHARDS = 24, 3, 64, 64
_RESTARTS = 3
_PROCESS_BYTES = 1e9


@dataclass(frozen=True)
class Stage:
    """Work for a cluster. Its `parts` are detectors or attacks, and each gives a value for every text."""

    task: str
    work: Callable[[Sequence[Any], Sequence[str], Any], list[list[bytes]]]
    """From some of the parts, a shard's texts and the worker's engine, to each of those parts' values."""
    parts: Sequence[Any]
    identities: Sequence[str]
    """For each part, a digest of all that its values depend on, apart from the text."""
    methods: Sequence[Plugin]


@dataclass(frozen=True)
class _Shard:
    """The file of a shard's texts, and the file that each part's values go to, by the part's number."""

    texts: Path
    files: dict[int, Path]
    count: int


class Cluster:
    """Runs stages on Ray, which is started or joined only once a shard is missing."""

    def __init__(self, engine: Runtime, workers: int | None, plugins: Sequence[Path]) -> None:
        self.address = os.environ.get(_ADDRESS_VARIABLE)
        if importlib.util.find_spec("ray") is None:
            raise InputError("The engine ray needs Ray. In a clone, run: pip install '.[ray]'")
        self._engine, self._workers, self._plugins = engine, workers, [path.resolve() for path in plugins]

    def map(
        self,
        stage: Stage,
        texts: Sequence[str],
        digests: Sequence[str],
        known: Callable[[int, str], bool] = lambda part, text_digest: False,
    ) -> Iterator[tuple[int, Sequence[str], list[bytes]]]:
        """Shard by shard: a part's number, the digests of the texts, and their values. A known shard is left out."""
        step = _SLOW_STEP if any(method.slow for method in stage.methods) else _STEP
        size = step * min(max(len(digests) // (step * _FEWEST_SHARDS), 1), _MOST_STEPS)
        plan, folder = {}, _folder()
        for start in range(0, len(digests), size):
            content = digest(held := digests[start : start + size])
            files = [folder / f"{digest(identity, content)[:40]}{_SUFFIX}" for identity in stage.identities]
            self._engine.checkpoints += files
            plan[start] = {n: file for n, file in enumerate(files) if not all(known(n, text) for text in held)}
        self._complete(stage, plan, texts, size)
        for start, needed in plan.items():
            self._engine.monitor.check()
            for number, file in needed.items():
                if (shard := _read(file)) is None:
                    raise InputError(f"The shard {file} has gone: run the same command again, and no other like it.")
                values, notes = shard
                for warning in notes["warnings"]:
                    self._engine.monitor.warn(warning)
                for name, model in notes["models"].items():
                    self._engine.resolved.setdefault(name, ModelInfo(**model))
                yield number, digests[start : start + size], values

    def _complete(self, stage: Stage, plan: dict[int, dict[int, Path]], texts: Sequence[str], size: int) -> None:
        """Have workers write those files of the plan that are missing or damaged."""
        monitor, shards, kept = self._engine.monitor, list[_Shard](), 0
        with drafted(_folder() / "texts") as waiting:
            for start, files in plan.items():
                monitor.check()
                missing = {number: file for number, file in files.items() if _read(file) is None}
                kept += len(files) - len(missing)
                if missing:
                    encoded = [text.encode("utf-8", "surrogatepass") for text in texts[start : start + size]]
                    shards.append(_Shard(waiting / f"{start}.parquet", missing, len(encoded)))
                    _write(shards[-1].texts, encoded)
            if kept:
                monitor.log(f"{stage.task}: {kept:,} shards are there already.")
            if shards:
                self._run(stage, shards)

    def _run(self, stage: Stage, shards: Sequence[_Shard]) -> None:
        ray, monitor = _connect(self.address or "local"), self._engine.monitor
        from ray import cloudpickle, data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        # Ray deprecates the only way that it has to limit restarts.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        settings, resources = self._engine.settings(), ray.cluster_resources()
        models = {name for method in stage.methods for name in method.models().values()}
        gpus = int(resources.get("GPU", 0)) if models and settings["device"] != "cpu" else 0
        if gpus and (self._workers or 0) > gpus:
            raise InputError(f"Ray has {gpus} GPUs for {self._workers} workers: ask for fewer, or pass --device cpu.")
        cores = resources.get("CPU", 1)
        fitting = resources.get("memory", 0) // (_PROCESS_BYTES + sum(map(weight_bytes, models)))
        count = min(self._workers or gpus or max(int(min(cores, fitting)), 1), len(shards))
        settings |= {"device": "cuda" if gpus else "cpu", "cache": False}
        workers = f"{count} Ray workers" if count > 1 else "1 Ray worker"
        monitor.log(f"{stage.task}: {len(shards):,} shards for {workers} on {settings['device']}.")

        # Ray gives a worker a thread for each of its cores. On several nodes, a larger share might fit on none.
        share = (cores // count if len(ray.nodes()) == 1 else 1) if cores >= count else int(100 * cores / count) / 100
        packed = cloudpickle.dumps((stage, shards, type(self._engine), settings, self._engine.resolved))
        finished = data.from_items(list(range(len(shards))), override_num_blocks=len(shards)).map_batches(
            _Worker,
            fn_constructor_args=(packed, self._plugins, str(Path.cwd())),
            batch_size=None,
            compute=data.ActorPoolStrategy(size=count, max_tasks_in_flight_per_actor=2),
            num_cpus=share,
            num_gpus=int(bool(gpus)),
            max_restarts=_RESTARTS,
            max_task_retries=_RESTARTS,
        )
        done, total = 0, sum(shard.count for shard in shards)
        monitor.progress(stage.task, done, total)
        try:
            for batch in finished.iter_batches(batch_size=None, prefetch_batches=0):
                for number, error in zip(batch["item"], batch["error"], strict=True):
                    if error:
                        raise cloudpickle.loads(bytes.fromhex(error))
                    done += shards[number].count
                monitor.progress(stage.task, done, total)
                monitor.check()
        except ray.exceptions.RayError as error:
            raise InputError(
                f"Ray's workers kept failing ({type(error).__name__}), most often for lack of memory or of MGT Lab on "
                "a node. Ask for fewer --workers, and run the same command to go on."
            ) from error


def stored() -> list[Path]:
    """The shards of unfinished runs, and the texts that a killed run left waiting."""
    return [*_folder().glob(f"*{_SUFFIX}"), *_folder().glob(".texts.*.draft/*")]


@dataclass
class _Worker:
    """Ray sends its arguments as pickles, which can be opened only once the plug-ins are loaded."""

    packed: bytes
    plugins: Sequence[Path]
    folder: str

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        from ray import cloudpickle

        try:
            for number in batch["item"]:
                self._fill(number)
        except Exception as error:  # noqa: BLE001 - the driver raises it, as if it had done the work itself
            return batch | {"error": [cloudpickle.dumps(error).hex()]}
        return batch | {"error": [""]}

    @cached_property
    def _unpacked(self) -> tuple[Stage, Sequence[_Shard], Runtime]:
        from ray import cloudpickle

        tune_allocator()
        with contextlib.suppress(OSError):  # a relative path that is then missing gets its own error
            os.chdir(self.folder)
        registry.load_files(self.plugins)
        stage, shards, engine_class, settings, resolved = cloudpickle.loads(self.packed)
        engine = engine_class(silent(), **settings)
        engine.resolved |= resolved
        return stage, shards, engine

    def _fill(self, number: int) -> None:
        stage, shards, engine = self._unpacked
        shard = shards[number]
        if (waiting := _read(shard.texts)) is None:
            raise InputError(
                f"A worker cannot read {shard.texts}: set {_FOLDER_VARIABLE} to a folder that every node shares."
            )
        texts = [text.decode("utf-8", "surrogatepass") for text in waiting[0]]
        engine.monitor.warnings = []
        results = stage.work([stage.parts[part] for part in shard.files], texts, engine)
        models = {name: model.model_dump() for name, model in engine.resolved.items()}
        for file, values in zip(shard.files.values(), results, strict=True):
            _write(file, values, {"warnings": engine.monitor.warnings, "models": models})


def _connect(address: str) -> Any:
    """The `ray` module, once it is connected."""
    if address.startswith("ray://"):
        raise InputError(
            f"Ray Data does not run over {address}: set {_ADDRESS_VARIABLE} to auto on a node, or HOST:PORT."
        )
    os.environ.update(_QUIET)  # Ray reads its variables when it is imported
    if address == "local" and "ray" not in sys.modules:
        # Without a token of its own, Ray would write one into the user's folder.
        os.environ.update(_ALONE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    import ray

    if ray.is_initialized():
        return ray
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address != "local":
        try:
            ray.init(address, **options)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise InputError(f"Ray at {address} cannot be joined: {error} Check {_ADDRESS_VARIABLE}.") from error
        return ray
    # Ray's API server asks the metadata addresses of three clouds where it runs, even with usage reports and the
    # dashboard off, and no setting stops it. Nothing here needs that server. Looking for TPUs would ask too.
    with mock.patch("ray._private.node.Node.start_api_server"), mock.patch(_MANY_MACHINES, False):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    return ray


def _folder() -> Path:
    given = os.environ.get(_FOLDER_VARIABLE)
    return expand(given).absolute() if given else checkpoints.folder() / "shards"


def _write(file: Path, values: Sequence[bytes], notes: Any = None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    about = {"format": _FORMAT, "notes": json.dumps(notes)}
    table = pa.table({"value": pa.array(values, pa.large_binary())}, metadata=about)
    with checkpoints.replacing(file) as draft:
        pq.write_table(table, draft, write_page_checksum=True, write_statistics=False)


def _read(file: Path) -> tuple[list[bytes], Any] | None:
    """A shard file's values and notes, or None if it is absent, damaged or of another format."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.suppress(OSError, ValueError, KeyError, pa.ArrowException):
        with pq.ParquetFile(file, page_checksum_verification=True) as opened:
            table = opened.read(use_threads=False)
        about = table.schema.metadata or {}
        if about.get(b"format") == _FORMAT.encode():
            return table["value"].to_pylist(), json.loads(about[b"notes"])
    return None
