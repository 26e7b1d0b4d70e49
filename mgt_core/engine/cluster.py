"""Scoring and attacking on Ray: the work is cut into shards, and workers do those that are missing."""

import contextlib
import importlib.util
import json
import logging
import os
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from mgt_core.contracts import InputError, registry
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.hub import weight_bytes
from mgt_core.store import checkpoints
from mgt_core.store.files import drafted, expand, flush
from mgt_core.store.runs import ModelInfo

ADDRESS_VARIABLE = "RAY_ADDRESS"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_BACKEND_LOG_LEVEL": "fatal"}
# Despite its name, the first keeps Ray to the loopback address on every system.
_ALONE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_MANY_MACHINES = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
FORMAT = "mgt-shard/1"
FOLDER_VARIABLE = "MGT_SHARDS"
_SUFFIX = ".shard.parquet"

# A shard is a whole number of the chunks that a CPU scores, so both engines form the same batches. Its size does not
# depend on the workers, so a restart with more of them finds the same shards.
_STEP, _SLOW_STEP, _MOST_STEPS, _FEWEST_SHARDS = 24, 3, 64, 64
_RESTARTS = 3
_PROCESS_BYTES = 1e9


def connect() -> Any:
    """The `ray` module, once it is connected. It reads these variables when it is imported."""
    address = os.environ.get(ADDRESS_VARIABLE, "")
    joins = address not in ("", "local")
    if address.startswith("ray://"):
        raise InputError(
            f"Ray Data does not run over {address}: set {ADDRESS_VARIABLE} to auto on a node, or HOST:PORT."
        )
    os.environ.update(_QUIET)
    if not joins and "ray" not in sys.modules:
        # Without a token of its own, Ray would write one into the user's folder.
        os.environ.update(_ALONE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    import ray

    if ray.is_initialized():
        return ray
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if joins:
        try:
            ray.init(address, **options)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise InputError(f"Ray at {address} cannot be joined: {error} Check {ADDRESS_VARIABLE}.") from error
        return ray
    # Ray's API server asks the metadata addresses of three clouds where it runs, even with usage reports and the
    # dashboard off, and no setting stops it. Nothing here needs that server. Looking for TPUs would ask too.
    with mock.patch("ray._private.node.Node.start_api_server"), mock.patch(_MANY_MACHINES, False):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    return ray


def place(name: str) -> Path:
    given = os.environ.get(FOLDER_VARIABLE)
    return (expand(given).absolute() if given else checkpoints.folder() / "shards") / f"{name[:40]}{_SUFFIX}"


def stored() -> list[Path]:
    folder = place("").parent
    return [*folder.glob(f"*{_SUFFIX}"), *folder.glob(".texts.*.draft/*")]


def texts_folder() -> AbstractContextManager[Path]:
    """Where a stage's texts wait for the workers. It goes when the stage ends, or after a kill when the next begins."""
    return drafted(place("").with_name("texts"))


def write_shard(file: Path, values: Sequence[bytes], notes: Any = None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    about = {"format": FORMAT, "notes": json.dumps(notes)}
    table = pa.table({"value": pa.array(values, pa.large_binary())}, metadata=about)
    file.parent.mkdir(parents=True, exist_ok=True)
    with drafted(file) as draft:
        pq.write_table(table, draft, write_page_checksum=True, write_statistics=False)
        flush(draft)
        draft.replace(file)


def read_shard(file: Path) -> tuple[list[bytes], Any] | None:
    """Its values and notes, or None if it is absent, damaged or of another format."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as opened:
            table = opened.read(use_threads=False)
        about = table.schema.metadata or {}
        if about.get(b"format") == FORMAT.encode():
            return table["value"].to_pylist(), json.loads(about[b"notes"])
    except (OSError, ValueError, KeyError, pa.ArrowException):
        return None
    return None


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
        self.address = os.environ.get(ADDRESS_VARIABLE)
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
            files = {n: place(digest(identity, content)) for n, identity in enumerate(stage.identities)}
            self._engine.checkpoints += files.values()
            plan[start] = {n: file for n, file in files.items() if not all(known(n, mark) for mark in own)}
        self._complete(stage, plan, texts, size)
        for start, files in plan.items():
            self._engine.monitor.check()
            for number, file in files.items():
                if (found := read_shard(file)) is None:
                    raise InputError(f"The shard {file} has gone: run the same command again, and no other like it.")
                values, notes = found
                for warning in notes["warnings"]:
                    self._engine.monitor.warn(warning)
                for name, model in notes["models"].items():
                    self._engine.resolved.setdefault(name, ModelInfo(**model))
                yield number, marks[start : start + size], values

    def _complete(self, stage: Stage, plan: dict[int, dict[int, Path]], texts: Sequence[str], size: int) -> None:
        monitor, orders, kept = self._engine.monitor, list[Order](), 0
        with texts_folder() as folder:
            for start, files in plan.items():
                monitor.check()
                missing = {number: file for number, file in files.items() if read_shard(file) is None}
                kept += len(files) - len(missing)
                if missing:
                    own = [text.encode("utf-8", "surrogatepass") for text in texts[start : start + size]]
                    orders.append(Order(folder / f"{start}.parquet", missing, len(own)))
                    write_shard(orders[-1].texts, own)
            if kept:
                monitor.log(f"{stage.task}: {kept:,} shards are there already.")
            if orders:
                carry_out(stage, orders, self._engine, self._workers, self._plugins)


class Worker:
    """Ray sends its arguments as pickles, which can be opened only once the plug-ins are loaded."""

    def __init__(self, packed: bytes, plugins: Sequence[Path], folder: str) -> None:
        self._packed, self._plugins, self._folder = packed, plugins, folder
        self._opened: tuple[Stage, Sequence[Order], LocalEngine] | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        from ray import cloudpickle

        try:
            self._opened = self._opened or self._open(cloudpickle)
            stage, orders, engine = self._opened
            for number in batch["item"]:
                _fill(orders[number], stage, engine)
        except Exception as error:  # noqa: BLE001 - the driver raises it, as if it had done the work itself
            return batch | {"error": [cloudpickle.dumps(error).hex()]}
        return batch | {"error": [""]}

    def _open(self, pickler: Any) -> tuple[Stage, Sequence[Order], LocalEngine]:
        with contextlib.suppress(OSError):  # a relative path that is then missing gets its own error
            os.chdir(self._folder)
        registry.load_files(self._plugins)
        stage, orders, settings, resolved = pickler.loads(self._packed)
        engine = LocalEngine(silent(), cache=False, **settings)
        engine.resolved |= resolved
        return stage, orders, engine


def _fill(order: Order, stage: Stage, engine: LocalEngine) -> None:
    if (found := read_shard(order.texts)) is None:
        raise InputError(
            f"A worker cannot read {order.texts}: set {FOLDER_VARIABLE} to a folder that every node shares."
        )
    texts = [text.decode("utf-8", "surrogatepass") for text in found[0]]
    engine.monitor.warnings = []
    values = stage.work([stage.parts[number] for number in order.files], texts, engine)
    models = {name: model.model_dump() for name, model in engine.resolved.items()}
    for file, own in zip(order.files.values(), values, strict=True):
        write_shard(file, own, {"warnings": engine.monitor.warnings, "models": models})


def carry_out(
    stage: Stage, orders: Sequence[Order], engine: LocalEngine, workers: int | None, plugins: Sequence[Path]
) -> None:
    ray, monitor = connect(), engine.monitor
    from ray import cloudpickle, data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Ray deprecates the only way that it has to limit restarts.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    settings, resources = engine.settings(), ray.cluster_resources()
    models = {name for method in stage.methods for name in method.models().values()}
    gpus = int(resources.get("GPU", 0)) if models and settings["device"] != "cpu" else 0
    if gpus and (workers or 0) > gpus:
        raise InputError(f"Ray has {gpus} GPUs for {workers} workers: ask for fewer, or pass --device cpu.")
    cores = resources.get("CPU", 1)
    fitting = resources.get("memory", 0) // (_PROCESS_BYTES + sum(map(weight_bytes, models)))
    count = min(workers or gpus or max(int(min(cores, fitting)), 1), len(orders))
    settings["device"] = "cuda" if gpus else "cpu"
    monitor.log(
        f"{stage.task}: {len(orders):,} shards for {count} Ray worker{'s' * (count > 1)} on {settings['device']}."
    )

    # Ray gives a worker a thread for each of its cores. On several nodes, a larger share might fit on none.
    share = (cores // count if len(ray.nodes()) == 1 else 1) if cores >= count else int(100 * cores / count) / 100
    packed = cloudpickle.dumps((stage, orders, settings, engine.resolved))
    finished = data.from_items(list(range(len(orders))), override_num_blocks=len(orders)).map_batches(
        Worker,
        fn_constructor_args=(packed, plugins, str(Path.cwd())),
        batch_size=None,
        compute=data.ActorPoolStrategy(size=count, max_tasks_in_flight_per_actor=2),
        num_cpus=share,
        num_gpus=int(bool(gpus)),
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
    )
    done, total = 0, sum(order.count for order in orders)
    monitor.progress(stage.task, done, total)
    try:
        for batch in finished.iter_batches(batch_size=None, prefetch_batches=0):
            for number, error in zip(batch["item"], batch["error"], strict=True):
                if error:
                    raise cloudpickle.loads(bytes.fromhex(error))
                done += orders[number].count
            monitor.progress(stage.task, done, total)
            monitor.check()
    except ray.exceptions.RayError as error:
        raise InputError(
            f"Ray's workers kept failing ({type(error).__name__}), most often for lack of memory or of MGT Lab on a "
            "node. Ask for fewer --workers, and run the same command to go on."
        ) from error
