"""The memory in use, and its running out. Nothing here imports torch."""

import re
from collections.abc import Callable

import psutil

SAVE_MEMORY = "Pass --dtype bfloat16 or --quantization 4bit, give each model a device, or choose a smaller model."
ACCELERATORS: dict[str, Callable[[], tuple[int, int]]] = {}
"""Those that a run has chosen, each with a way to read its used and its total bytes."""
_FULL = re.compile("out of memory|can't allocate memory|ALLOC_FAILED")


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error of its own for it. Its libraries, MPS and the CPU only say so."""
    return isinstance(error, RuntimeError) and (
        type(error).__name__ == "OutOfMemoryError" or bool(_FULL.search(str(error)))
    )


def memory_in_use() -> dict[str, tuple[int, int]]:
    """By device: the bytes that this process holds, and those that there are."""
    found = {device: read() for device, read in ACCELERATORS.copy().items()}
    return found | {"cpu": (psutil.Process().memory_info().rss, psutil.virtual_memory().total)}
