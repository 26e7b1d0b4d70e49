import platform
import subprocess
import sys

import pytest

# Once the app would be serving, eight threads allocate at once, and glibc lists its heaps.
PROGRAM = """
import ctypes, threading
from mgt_core.ui import app

def serve(*args, **keywords):
    together = threading.Barrier(8)
    threads = [threading.Thread(target=lambda: (bytearray(10_000), together.wait())) for _ in range(8)]
    ctypes.CDLL(None).malloc_stats()
    ctypes.CDLL(None).perror(b"THREADS")
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    ctypes.CDLL(None).malloc_stats()

app.App.launch = serve
app.launch()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc gives each thread a heap")
def test_the_servers_threads_get_no_heaps_of_their_own():
    listed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    before, after = (part.count("Arena ") for part in listed.split("THREADS"))
    assert 0 < before == after
