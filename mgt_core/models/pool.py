"""Keeps models loaded between runs, within half of each device's memory, or what MGT_MODEL_MEMORY_GB allows."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.costs import MODEL_COPY, SAVE_MEMORY, is_out_of_memory
from mgt_core.models.devices import release_memory, total_memory
from mgt_core.models.hub import fetch_weights, loading_notice
from mgt_core.models.loading import Loaded, Task, load
from mgt_core.store.cache import gigabytes_from
from mgt_core.store.runs import ModelInfo

_Key = tuple[str, str, bool, Task, str, str]  # revision, precision, remote code, task, copy, device


class ModelPool:
    """Drops the least recently used models first, but never one that the current request needs."""

    def __init__(self) -> None:
        self._models: OrderedDict[_Key, Loaded] = OrderedDict()
        self._lock = threading.RLock()

    def get(
        self, placed: Sequence[tuple[ModelInfo, str]], task: Task, monitor: Monitor, pinned: Collection[str] = ()
    ) -> list[Loaded]:
        """Each model, on the device that is given with it. The `pinned` revisions go only if memory runs out."""
        copy = MODEL_COPY.get()
        keys = [(model.revision, model.precision, model.remote_code, task, copy, device) for model, device in placed]
        models = []
        for key, (model, device) in zip(keys, placed, strict=True):
            if fresh := (loaded := self._models.get(key)) is None:
                monitor.check()
                fetch_weights(model, monitor)
                monitor.log(loading_notice(model, device))
            models.append(loaded or self._load(model, task, device, keys))
            with self._lock:  # not held while loading, so that another run is served meanwhile
                self._models[key] = models[-1]
                self._models.move_to_end(key)
                if fresh:
                    given = gigabytes_from("MGT_MODEL_MEMORY_GB")
                    budget = total_memory(device) / 2 if given is None else given
                    self._shrink(budget, device, [*keys, *(other for other in self._models if other[0] in pinned)])
        return models

    def drop_all_but(self, models: Sequence[Loaded]) -> bool:
        """Drop every other model on these models' devices, and say whether there was one."""
        with self._lock:
            keep = [key for key, loaded in self._models.items() if any(loaded is model for model in models)]
            return sum(self._shrink(0, device, keep) for device in {model.device for model in models}) > 0

    def _load(self, model: ModelInfo, task: Task, device: str, keep: Sequence[_Key]) -> Loaded:
        while True:
            try:
                return load(model, task, device)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            with self._lock:
                if not self._shrink(0, device, keep):
                    raise InputError(f"{model.source} does not fit in the memory of {device}. {SAVE_MEMORY}")

    def _shrink(self, allowed: float, device: str, keep: Sequence[_Key]) -> bool:
        """Whether anything was dropped to bring the device's weights down to the allowed bytes."""
        held = {key: loaded.bytes for key, loaded in self._models.items() if key[-1] == device}
        excess, before = sum(held.values()) - allowed, len(self._models)
        for key, size in held.items():
            if excess > 0 and key not in keep:
                del self._models[key]
                excess -= size
        if dropped := len(self._models) < before:
            gc.collect()
            release_memory(device)
        return dropped


POOL = ModelPool()
