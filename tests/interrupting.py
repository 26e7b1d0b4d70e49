"""Ending a process at a chosen step of its work on files: by a kill, by Ctrl-C or by a full disk.

As a script, it takes a way and a study, and runs the study again and again, each time a little further.
"""

import errno
import itertools
import json
import os
import signal
import sys
import traceback
from pathlib import Path

WAYS = ("kill", "interrupt", "full disk")
FINISHED, FAILED = 0, 70


def _writes(event, arguments, way):
    if event == "open":
        return isinstance(arguments[0], str | os.PathLike) and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    return event in ("sqlite3.connect", "os.mkdir") or (way != "full disk" and event in ("os.rename", "os.remove"))


def interrupted(work, way, step):
    """The exit code of a child process that does the work, and is ended at that step. A full disk stays full."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    steps, reached = itertools.count(), []

    def hook(event, arguments):
        if _writes(event, arguments, way) and (next(steps) == step or (reached and way == "full disk")):
            reached.append(event)
            if way == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt if way == "interrupt" else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    code = FAILED
    try:
        sys.addaudithook(hook)
        work()
        code = FINISHED
    except SystemExit as ending:
        code = ending.code or FINISHED
    except (KeyboardInterrupt, OSError):
        code = 1 if reached else FAILED
    except Exception:  # noqa: BLE001 - the child must never return into the tests
        traceback.print_exc()
    finally:
        os._exit(code)


def main(study):
    """Prints each attempt's exit code, and the runs that then claimed success with the names of their files."""
    import sklearn.linear_model  # noqa: F401
    import transformers.models.gpt2.modeling_gpt2  # noqa: F401

    from mgt_core.cli import main
    from mgt_core.workflows import planning  # noqa: F401

    attempts = []
    for number in range(60):
        way = WAYS[number % len(WAYS)]
        code = interrupted(lambda: main(["run", study]), way, 9 + 9 * number)
        summaries = {file.parent: json.loads(file.read_text()) for file in Path().glob("*/summary.json")}
        whole = {
            str(folder): sorted(file.name for file in folder.glob("[!.]*"))
            for folder, summary in summaries.items()
            if summary["status"] == "success"
        }
        attempts.append({"way": way, "code": code, "whole": whole})
        if code == FINISHED:
            break
    Path("attempts.json").write_text(json.dumps(attempts))


if __name__ == "__main__":
    main(sys.argv[1])
