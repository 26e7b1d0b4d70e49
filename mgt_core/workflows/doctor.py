"""What `mgt doctor` prints: the facts that explain most trouble with an installation."""

import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import CacheNotFound

from mgt_core.models import devices, hardware
from mgt_core.store.runs import package_versions
from mgt_core.workflows.cache import describe_cache


def describe_installation() -> str:
    """The versions, the devices, the cache and the downloaded models. It asks nothing of the network."""
    versions = package_versions() | {name: version(name) for name in ("gradio", "huggingface-hub", "openai")}
    sections = {
        "Versions": [f"{platform.platform()}, {sys.executable}", *map(" ".join, versions.items())],
        "Devices": _devices(),
        "Cache": describe_cache().splitlines(),
        f"Models in {constants.HF_HUB_CACHE}": _models() or ["none"],
    }
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())


def _devices() -> Iterator[str]:
    present = devices.present()
    for device in present:
        name = f"{devices.device_name(device)}, " if device.startswith("cuda") else ""
        yield f"{device}: {name}{devices.total_memory(device) / 1e9:.0f} GB of memory"
    yield f"--device auto chooses {present[0]}."
    if present == ["cpu"]:
        yield hardware.why_no_gpu()


def _models() -> list[str]:
    try:
        repos = huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).repos
    except CacheNotFound:
        return []
    return sorted(f"{repo.repo_id}: {repo.size_on_disk / 1e6:,.0f} MB" for repo in repos if repo.repo_type == "model")
