"""What lets two runs use models at the same time, each on its own thread."""

import functools
import threading
from contextvars import ContextVar

LANE: ContextVar[str] = ContextVar("lane", default="")
"""Each lane has its own copies of models and tokenizers, as a run puts hooks and settings on those that it uses."""
LOADING = threading.RLock()
"""Held while transformers is imported or loads anything, as it then changes the state of the whole process."""


@functools.cache
def import_libraries() -> None:
    """Only the first call waits for the lock, which another run holds for as long as it loads a model."""
    with LOADING:
        import mgt_core.models.pool  # noqa: F401
