"""Ray Data's part: a pool of workers, each of which keeps its models and writes the shards that it is dealt."""

import contextlib
import logging
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, registry
from mgt_core.contracts.events import silent
from mgt_core.models import ray_session
from mgt_core.models.cluster import Order, Stage
from mgt_core.models.downloads import weight_bytes
from mgt_core.models.engine import LocalEngine
from mgt_core.store import shards

_RESTARTS = 3
_PROCESS_BYTES = 1e9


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
    if (found := shards.read_shard(order.texts)) is None:
        raise InputError(
            f"A worker cannot read {order.texts}: set {shards.FOLDER_VARIABLE} to a folder that every node shares."
        )
    texts = [text.decode("utf-8", "surrogatepass") for text in found[0]]
    engine.monitor.warnings = []
    values = stage.work([stage.parts[number] for number in order.files], texts, engine)
    models = {name: model.model_dump() for name, model in engine.resolved.items()}
    for file, own in zip(order.files.values(), values, strict=True):
        shards.write_shard(file, own, {"warnings": engine.monitor.warnings, "models": models})


def carry_out(
    stage: Stage, orders: Sequence[Order], engine: LocalEngine, workers: int | None, plugins: Sequence[Path]
) -> None:
    ray, monitor = ray_session.connect(), engine.monitor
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
