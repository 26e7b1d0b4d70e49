"""Times what a newcomer does first, against its targets: python -m benchmarks.everyday

Every command runs in a new process, with an empty cache at first. The models must be downloaded already, and
nothing else should be running. It exits with 1 if a target is missed.
"""

import os
import platform
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

MGT = [sys.executable, "-m", "mgt_core.cli"]
REPEATS = 3
_GIVE_UP_SECONDS = 120


def command_seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([*MGT, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def run_measured(*arguments: str | Path) -> tuple[float, float, bytes]:
    """The seconds, the peak resident megabytes, and the output of one command."""
    began = time.perf_counter()
    with subprocess.Popen([*MGT, *arguments], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mgt {arguments[0]} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, usage.ru_maxrss * unit / 1e6, printed


@contextmanager
def served_app(*flags: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """A new app's process and its address, once it has served its page."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    browser, address = urllib.request.build_opener(urllib.request.ProxyHandler({})), f"http://127.0.0.1:{port}/"
    began = time.perf_counter()
    with subprocess.Popen([*MGT, "app", "--port", str(port), *flags], stdout=subprocess.DEVNULL) as app:
        try:
            while app.poll() is None and time.perf_counter() - began < _GIVE_UP_SECONDS:
                try:
                    browser.open(address).read()
                except OSError:
                    time.sleep(0.05)
                    continue
                yield app, address
                return
            sys.exit("The app served no page.")
        finally:
            app.terminate()


def app_seconds() -> float:
    """From starting the process until it has served its page, which it must do without torch."""
    began = time.perf_counter()
    with served_app() as (app, _):
        seconds = time.perf_counter() - began
        if sys.platform == "linux" and "libtorch" in Path(f"/proc/{app.pid}/maps").read_text():
            sys.exit("The app imported torch before anything was run.")
        return seconds


def main() -> None:
    cases: list[tuple[str, float, int, Callable[[], float]]] = [
        ("mgt --help", 1, REPEATS, lambda: command_seconds("--help")),
        ("mgt app, until its page is served", 15, REPEATS, app_seconds),
        ("mgt evaluate, empty cache", 45, 1, lambda: command_seconds("evaluate", "--device", "cpu")),
        ("mgt evaluate, repeated", 15, REPEATS, lambda: command_seconds("evaluate", "--device", "cpu")),
    ]
    print(f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    missed = False
    with TemporaryDirectory() as home:
        os.environ["MGT_HOME"] = home
        for name, target, repeats, measure in cases:
            times = [measure() for _ in range(repeats)]
            missed |= max(times) >= target
            listed = ", ".join(f"{seconds:.1f}" for seconds in times)
            verdict = "met" if max(times) < target else "MISSED"
            print(f"{name}: median {statistics.median(times):.1f} s ({listed}); under {target} s: {verdict}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
