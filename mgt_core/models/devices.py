"""Choosing a device, and keeping models loaded on it between runs."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence

import psutil
import torch

from mgt_core.contracts import InputError, Monitor
from mgt_core.models.costs import ACCELERATORS, MODEL_COPY, SAVE_MEMORY, is_out_of_memory, trim_heap
from mgt_core.models.hardware import why_no_gpu
from mgt_core.models.loading import LoadedModel, Task, load
from mgt_core.store.cache import gigabytes_from
from mgt_core.store.runs import ModelInfo

_Key = tuple[str, str, bool, Task, str, str]  # revision, precision, remote code, task, copy, device


def present() -> list[str]:
    """The devices that torch can use, the best first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return gpus + (["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"])


def choose_device(name: str) -> str:
    """Check a device's name. `auto` is CUDA if there is one, then Apple's MPS, then the CPU."""
    devices = present()
    device = {"auto": devices[0], "cuda": "cuda:0"}.get(name, name)
    if device not in devices:
        why = f" {why_no_gpu()}" if devices == ["cpu"] and device.startswith(("cuda", "mps")) else ""
        raise InputError(f"The device {name!r} is not available here. Choose from: auto, {', '.join(devices)}.{why}")
    if device != "cpu":
        ACCELERATORS[device] = lambda: (_reserved(device), total_memory(device))
    return device


def device_name(device: str) -> str:
    """A GPU's model, whatever its number."""
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device


def _reserved(device: str) -> int:
    return torch.mps.driver_allocated_memory() if device == "mps" else torch.cuda.memory_reserved(device)


def total_memory(device: str) -> int:
    """The bytes of a CUDA device, or else those of the computer, which MPS shares."""
    if device.startswith("cuda"):
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


def free_memory(device: str) -> int:
    """The bytes that new tensors can take, with those that torch has reserved but does not use."""
    if device.startswith("cuda"):
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0]) + unused
    return psutil.virtual_memory().available


def release_memory(device: str) -> None:
    """Hand freed memory back, so that it shows as free and its reuse shows as use."""
    if device.startswith("cuda"):
        torch.cuda.empty_cache()
    elif device == "mps":
        torch.mps.empty_cache()
    else:
        trim_heap()


class ModelPool:
    """Keeps models loaded within half of each device's memory, or what MGT_MODEL_MEMORY_GB allows.

    It drops the least recently used models first, but never one that the current request needs.
    """

    def __init__(self) -> None:
        self._models: OrderedDict[_Key, LoadedModel] = OrderedDict()
        self._lock = threading.RLock()

    def get(
        self, placed: Sequence[tuple[ModelInfo, str]], task: Task, monitor: Monitor, pinned: Collection[str] = ()
    ) -> list[LoadedModel]:
        """Each model, on the device that is given with it. The `pinned` revisions go only if memory runs out."""
        copy = MODEL_COPY.get()
        keys = [(model.revision, model.precision, model.remote_code, task, copy, device) for model, device in placed]
        models = []
        for key, (model, device) in zip(keys, placed, strict=True):
            loaded = self._models.get(key)
            models.append(loaded or self._load(model, task, device, monitor, keys))
            with self._lock:  # not held while loading, so that another run is served meanwhile
                self._models[key] = models[-1]
                self._models.move_to_end(key)
                if not loaded:
                    given = gigabytes_from("MGT_MODEL_MEMORY_GB")
                    budget = total_memory(device) / 2 if given is None else given
                    self._shrink(budget, device, [*keys, *(other for other in self._models if other[0] in pinned)])
        return models

    def drop_all_but(self, models: Sequence[LoadedModel]) -> bool:
        """Drop every other model on these models' devices, and say whether there was one."""
        with self._lock:
            keep = [key for key, loaded in self._models.items() if any(loaded is model for model in models)]
            return sum(self._shrink(0, device, keep) for device in {model.device for model in models}) > 0

    def _load(self, model: ModelInfo, task: Task, device: str, monitor: Monitor, keep: Sequence[_Key]) -> LoadedModel:
        while True:
            try:
                return load(model, task, device, monitor)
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
