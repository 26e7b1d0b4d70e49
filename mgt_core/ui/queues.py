"""Whose job runs next, and how many a visitor may start, so that none can starve the others."""

import ipaddress
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from mgt_core.contracts import InputError, Monitor
from mgt_core.ui.sources import Limits

VISITOR_ADDRESS: ContextVar[str] = ContextVar("visitor address", default="")
"""What the limits count by. A session would not do, as each reload starts a new one."""
_POLL_SECONDS = 0.25
_MINUTE = 60


def visitor_address(peer: str, forwarded: str) -> str:
    """The nearest public address among the peer and the X-Forwarded-For header, or else the nearest forwarded one.

    A proxy adds its own peer at the header's end, and all before that is the visitor's to make up.
    """
    hops = [hop.strip() for hop in forwarded.split(",") if hop.strip()]
    for hop in (peer, *reversed(hops)):
        with suppress(ValueError):
            address = ipaddress.ip_address(hop)
            if (address := getattr(address, "ipv4_mapped", None) or address).is_global:
                # One household has a whole IPv6 network to choose from.
                return str(ipaddress.ip_network((address, 64), strict=False) if address.version == 6 else address)
    return hops[-1] if hops else peer


class RateLimit:
    """Counts the jobs that each address has started in the last minute."""

    def __init__(self, most: int) -> None:
        self._most, self._started, self._lock = most, deque[tuple[float, str]](), threading.Lock()

    def count(self) -> None:
        """Count one for the present visitor, or refuse it."""
        now, visitor = time.monotonic(), VISITOR_ADDRESS.get()
        with self._lock:
            while self._started and self._started[0][0] <= now - _MINUTE:
                self._started.popleft()
            if sum(other == visitor for _, other in self._started) >= self._most:
                raise InputError(f"This server starts up to {self._most} jobs a minute for one address: wait a little.")
            self._started.append((now, visitor))


class Queue:
    """Runs one job at a time. Each visitor's first job goes before anyone's second, and otherwise the earlier one."""

    def __init__(self, limits: Limits | None) -> None:
        self._limits = limits
        self._jobs: dict[Monitor, str] = {}
        self._moved = threading.Condition()

    @contextmanager
    def turn(self, monitor: Monitor, waiting: Callable[[int], None]) -> Iterator[None]:
        """Wait until the job is first, and hold up the others during the block. `waiting` hears how many are ahead."""
        with self._moved:
            self._join(monitor, VISITOR_ADDRESS.get())
        try:
            with self._moved:
                while ahead := list(self._jobs).index(monitor):
                    waiting(ahead)
                    monitor.check()
                    self._moved.wait(_POLL_SECONDS)
            waiting(0)
            monitor.check()
            yield
        finally:
            with self._moved:
                del self._jobs[monitor]
                self._moved.notify_all()

    def _join(self, monitor: Monitor, visitor: str) -> None:
        if self._limits and len(self._jobs) >= self._limits.queue:
            raise InputError(f"This server's queue is full, at {self._limits.queue}: try again in a few minutes.")
        if self._limits and list(self._jobs.values()).count(visitor) >= (most := self._limits.queue_each):
            raise InputError(f"This server holds up to {most} jobs for one address: wait until one has ended.")
        jobs, held, rounds = [*self._jobs.items(), (monitor, visitor)], Counter[str](), dict[Monitor, int]()
        for job, owner in jobs:
            rounds[job], held[owner] = held[owner], held[owner] + 1
        self._jobs = dict(sorted(jobs, key=lambda job: rounds[job[0]]))  # the running job stays first
