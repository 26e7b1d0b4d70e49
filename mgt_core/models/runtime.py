"""The models of one run: which weights or server each name stands for, and where and how precisely they run."""

import hashlib
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from mgt_core.contracts import InputError, Message, Monitor
from mgt_core.contracts.digests import digest
from mgt_core.contracts.engine import WATERMARK_KEY
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.models.costs import LOADING_LOCK
from mgt_core.models.hub import SERVER_REVISION, SIXTEEN_BITS, resolve
from mgt_core.store.files import VISITOR_LIMITS, is_folder
from mgt_core.store.runs import ModelInfo, package_versions

if TYPE_CHECKING:
    from mgt_core.models.loading import LoadedModel, Task, TokenizerAndConfig

OPENAI = "https://api.openai.com/v1"
_API_VERSION = re.compile(r"(api-version=(\d{4}-\d\d-\d\d(-preview)?|preview|latest|v1))?")
_typed_keys: ContextVar[Mapping[str, str] | None] = ContextVar("typed_keys", default=None)


class Runtime:
    """A run's settings, and its models by name. It imports torch only once a model or a tokenizer is needed."""

    def __init__(
        self,
        monitor: Monitor,
        *,
        seed: int = 0,
        device: str = "auto",
        dtype: str = "auto",
        quantization: str | None = None,
        batch_size: int | None = None,
        remote_code: bool = False,
    ) -> None:
        self.monitor = monitor
        self.seed = seed
        self.dtype = dtype
        self.quantization = quantization
        self.batch_size = batch_size
        self.remote_code = remote_code
        self.resolved: dict[str, ModelInfo] = {}
        self.checkpoints: list[Path] = []
        """The files of this run's trainings and shards, to be discarded once it is saved."""
        self._pinned: set[str] = set()
        self._device_of: dict[str, str] = {}
        self._device = device
        if device not in ("auto", "cpu"):
            self._device = ",".join(self.devices)  # a device that is missing is an error even if all is cached

    @cached_property
    def devices(self) -> list[str]:
        from mgt_core.models.devices import choose_device
        from mgt_core.models.hardware import nvidia_gpu, why_unused

        chosen = [choose_device(name.strip()) for name in self._device.split(",")]
        if self._device == "auto" and chosen == ["cpu"] and (gpu := nvidia_gpu()):
            # It is about this computer, so it is not kept among the run's warnings.
            self.monitor.emit(Message(why_unused(gpu), "warning"))
        return chosen

    @property
    def device(self) -> str:
        return self.devices[0]

    @property
    def accelerated(self) -> bool:
        """Whether a model has run on something other than the CPU. Asking never imports torch."""
        return "devices" in vars(self) and set(self.devices) != {"cpu"}

    @cached_property
    def hardware(self) -> list[str]:
        """The kinds of device that models run on. Each has its own speed, and rounds in its own way."""
        # Importing torch takes seconds, which a run that finds everything in the cache should not pay.
        has_no_gpu = "torch" not in sys.modules and self.versions["torch"].endswith("+cpu")
        if self._device == "cpu" or (self._device == "auto" and has_no_gpu):
            return ["cpu"]
        from mgt_core.models.devices import device_name

        return list(map(device_name, self.devices))

    @property
    def _chosen_dtype(self) -> str:
        if self.dtype != "auto":
            return self.dtype
        on_cuda = self.hardware != ["cpu"] and all(device.startswith("cuda") for device in self.devices)
        return SIXTEEN_BITS if on_cuda else "float32"

    @cached_property
    def versions(self) -> dict[str, str]:
        return package_versions()

    def settings(self) -> dict[str, Any]:
        """The keywords that make another runtime like this one."""
        names = ("seed", "dtype", "quantization", "batch_size", "remote_code")
        return {name: getattr(self, name) for name in names} | {"device": self._device}

    def resolve(self, name: str) -> ModelInfo:
        """The weights that a name stands for throughout this run."""
        if name not in self.resolved:
            if (visitor_limits := VISITOR_LIMITS.get()) and not is_folder(name):
                visitor_limits.check_model(name)
            model = _served(name) if is_server(name) else resolve(name, self._chosen_dtype, self.quantization)
            self.resolved[name] = model.model_copy(update={"remote_code": self.remote_code})
        return self.resolved[name]

    @property
    def used(self) -> list[ModelInfo]:
        """Every model that has been looked up."""
        return list({model.revision: model for model in self.resolved.values()}.values())

    def identity(self, name: str) -> tuple[str, str]:
        """A model's weights, and the precision that they run at."""
        model = self.resolve(name)
        if is_server(name):  # its replies do not depend on whether local models may run their own code
            return model.revision, "served"
        return model.revision, f"{model.precision} with remote code" if model.remote_code else model.precision

    def pin(self, methods: Iterable[Plugin]) -> None:
        """Keep these methods' models loaded while they take turns, so that none pushes another out of the pool."""
        self._pinned = {self.resolve(name).revision for method in methods for name in method.models().values()}

    def load_tokenizer(self, name: str) -> "TokenizerAndConfig":
        """A model's tokenizer and config, without its weights."""
        from mgt_core.models.loading import load_tokenizer

        return load_tokenizer(self._local(name))

    def load(self, names: Sequence[str], task: "Task") -> "list[LoadedModel]":
        """Load models that work together. Given several devices, they go to different ones, and stay there."""
        from mgt_core.models.devices import POOL

        models = [self._local(name) for name in names]
        for model in models:
            of_these = Counter(self._device_of.get(other.revision) for other in models)
            of_all = Counter(self._device_of.values())
            emptiest = min((of_these[device], of_all[device], n) for n, device in enumerate(self.devices))
            self._device_of.setdefault(model.revision, self.devices[emptiest[-1]])
        placed = [(model, self._device_of[model.revision]) for model in models]
        return POOL.get(placed, task, self.monitor, self._pinned)

    def _local(self, name: str) -> ModelInfo:
        if is_server(name):
            raise InputError(f"{name} is a server, which can only write text: give a Hub id or a folder here.")
        return self.resolve(name)


def _served(name: str) -> ModelInfo:
    """A server's model is known only by its name and address."""
    revision = SERVER_REVISION + digest(name.partition(":")[0], name_and_address(name)[:2])[:40]
    return ModelInfo(source=name, revision=revision, dtype="served")


def name_and_address(spec: str) -> tuple[str, str, bool]:
    """The model, its server's address, and whether the spec itself names that address."""
    name, *named = re.split(r"@(?=\w+://)", spec.partition(":")[2], maxsplit=1)
    address = (named[0] if named else os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/")
    check_address(address, "MGT_API_KEY")
    if not name or re.search(r"@(localhost|[\d.]+)|@[\w.-]+:\d", name):
        raise InputError(f"The generator {spec} is not valid: give openai:MODEL, or openai:MODEL@http://HOST/v1.")
    return name, address, bool(named)


def check_address(address: str, key_variable: str) -> None:
    """Refuse an address that could hold a secret, as addresses are saved with the run."""
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.fragment or not _API_VERSION.fullmatch(parts.query):
        raise InputError(
            "A server's address must look like http://localhost:8000/v1, without a user or a password, and with no "
            f"query but Azure's api-version. Put its key in {key_variable}."
        )


@contextmanager
def typed_keys(keys: Mapping[str, str]) -> Iterator[None]:
    """Let keys from password fields stand in for their environment variables, on this thread alone."""
    token = _typed_keys.set(keys)
    try:
        yield
    finally:
        _typed_keys.reset(token)


def read_key(variable: str) -> str:
    """The key that was typed for this environment variable, or else its value. It may be empty."""
    key = ((_typed_keys.get() or {}).get(variable) or os.environ.get(variable, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has: set it again.")
    return key


def watermark_key() -> str:
    """The key, from its environment variable or its password field."""
    if not (key := read_key(WATERMARK_KEY)):
        raise InputError(f"A watermark needs a key: set {WATERMARK_KEY}, or type it into the app's password field.")
    return key


def key_fingerprint() -> dict[str, str]:
    """Tells one watermark's key from another. It is slow to compute, so that it hardly helps to guess the key."""
    fingerprint = hashlib.scrypt(watermark_key().encode(), salt=b"mgt watermark", n=2**14, r=8, p=1, dklen=16)
    return {"the watermark's key": fingerprint.hex()}


def key_of(method: Plugin) -> dict[str, str]:
    """The fingerprint of the key that a method's scores depend on. It is empty for all but watermark detectors."""
    return key_fingerprint() if method.key_variable == WATERMARK_KEY else {}


def destinations(method: Plugin) -> dict[str, bool]:
    """Where it sends texts, and whether its own parameters name each address."""
    servers = map(name_and_address, filter(is_server, method.models().values()))
    return {address: named for _, address, named in servers} | method.destinations()


def sends_texts(method: Plugin) -> bool:
    """Whether a method sends texts to a server or a service."""
    return any(map(is_server, method.models().values())) or bool(method.destinations())


@cache
def import_libraries() -> None:
    """Import torch and transformers. Only the first call waits for a run that is loading a model."""
    with LOADING_LOCK:
        import mgt_core.models.devices  # noqa: F401
