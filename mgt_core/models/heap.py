"""How glibc's allocator treats freed memory. With another C library these do nothing. Nothing here imports torch."""

import ctypes
import functools
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return libc if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim") else None


def trim_heap() -> None:
    """Hand freed memory back. Until the next call it is kept, since each text would otherwise fault it in again."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it allows
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        libc.malloc_trim(0)


def share_one_heap() -> None:
    """Call it before threads start. Each would otherwise keep its own freed memory, which trimming partly misses."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 1)
