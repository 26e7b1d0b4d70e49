"""The app's memory stays level, and a library call leaves its caller's allocator as it was."""

import os
import platform
import subprocess
import sys

import pytest

from tests.ui.apps import ROOT

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is ever tuned")

MEGABYTES_KEPT = """
import sys, threading, psutil

def megabytes_kept(work):
    before = psutil.Process().memory_info().rss
    work()
    print((psutil.Process().memory_info().rss - before) / 1e6)
"""
# In place of serving, eight threads at once each use 20 MB, and then a pass hands freed memory back.
APP = """
import runpy
from mgt_core.models import costs

def request(together):
    blocks = [b"x" * 100_000 for _ in range(200)]
    together.wait()

def requests():
    together = threading.Barrier(8)
    threads = [threading.Thread(target=request, args=[together]) for _ in range(8)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    costs.trim_heap()

def tune_then_replace_serving(serving=False, tune=costs.tune_allocator):
    assert "gradio" not in sys.modules, "its thread has a heap of its own by now"
    tune(serving=serving)
    if serving:
        from mgt_core.ui.app import App

        App.launch = lambda *given, **options: megabytes_kept(requests)

costs.tune_allocator = tune_then_replace_serving
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""
CALLER = """
import contextlib, io, mgt_core
from mgt_core.cli import main

size = 30_000_000
assert mgt_core.detect("A river runs. " * 30, detectors=f"rank:model={sys.argv[1]}", any_text=True)[0].raw
mgt_core.create_app()
megabytes_kept(lambda: b"x" * size)
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main(["--help"])
megabytes_kept(lambda: b"x" * size)
"""


def megabytes_kept(program, *arguments, **variables):
    command = [sys.executable, "-c", MEGABYTES_KEPT + program, *arguments]
    ended = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True, timeout=300
    )
    return list(map(float, ended.stdout.split()))


def test_the_app_hands_back_what_its_threads_have_freed():
    [kept] = megabytes_kept(APP, ROOT / "app.py")
    assert kept < 80  # of 160, nearly all of which stays if each thread has a heap of its own


def test_a_library_call_leaves_the_allocator_alone_and_only_our_command_tunes_it(model):
    """The caller has asked that large blocks go back to the system as soon as they are freed."""
    after_library, after_command = megabytes_kept(CALLER, model, MALLOC_MMAP_THRESHOLD_="131072")
    assert after_library < 5 < 20 < after_command
