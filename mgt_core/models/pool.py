"""Keeps models loaded between runs, within a memory budget."""

import gc
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.devices import release_memory, total_memory
from mgt_core.models.identity import loading_notice
from mgt_core.models.loading import Loaded, Task, load
from mgt_core.store.runs import ModelInfo

BUDGET_VARIABLE = "MGT_MODEL_MEMORY_GB"
_Key = tuple[str, str, Task, str]  # revision, dtype, task, device


def budget(device: str) -> float:
    """The bytes that loaded weights may take: half of the device's memory, unless the user says otherwise."""
    given = os.environ.get(BUDGET_VARIABLE)
    if not given:
        return total_memory(device) / 2
    try:
        gigabytes = float(given)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise InputError(f"{BUDGET_VARIABLE}={given!r} is not valid: give a number of gigabytes, such as 8.")
    return gigabytes * 1e9


class ModelPool:
    """Drops the least recently used models first, but never one that the current request needs."""

    def __init__(self) -> None:
        self._models: OrderedDict[_Key, Loaded] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, models: Sequence[ModelInfo], task: Task, device: str, monitor: Monitor) -> list[Loaded]:
        keys = [(model.revision, model.dtype, task, device) for model in models]
        with self._lock:
            for key, model in zip(keys, models, strict=True):
                if key not in self._models:
                    monitor.check()
                    monitor.log(loading_notice(model, device))
                    loaded = load(model, task)
                    self._make_room(loaded.bytes, device, keys)
                    loaded.model.to(device)
                    self._models[key] = loaded
                self._models.move_to_end(key)
            return [self._models[key] for key in keys]

    def sources(self) -> list[str]:
        """The loaded models, least recently used first."""
        return [loaded.info.source for loaded in self._models.values()]

    def _make_room(self, needed: int, device: str, keep: Sequence[_Key]) -> None:
        held = {key: loaded.bytes for key, loaded in self._models.items() if key[-1] == device}
        excess = sum(held.values()) + needed - budget(device)
        for key, size in held.items():
            if excess > 0 and key not in keep:
                del self._models[key]
                excess -= size
                gc.collect()
                release_memory(device)


POOL = ModelPool()
