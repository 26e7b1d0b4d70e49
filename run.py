"""Sets up a virtual environment at the tested versions, then starts the app or runs the tests.

    python3 run.py              the app
    python3 run.py test [ARGS]  the tests; ARGS go to pytest
    python3 run.py VERB [ARGS]  any mgt command, such as: python3 run.py evaluate

It needs nothing but Python, so it must also parse on versions too old to run the product.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "constraints.txt"
OLDEST_PYTHON = (3, 11)


def pip(*arguments: str) -> None:
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit("The installation failed: see pip's message above, then run this command again.")


def set_up(for_tests: bool) -> None:
    """Install what is missing. A stamp file remembers the lists that were installed, and where."""
    lists = (ROOT / "requirements.txt", ROOT / "pyproject.toml", CONSTRAINTS)
    state = hashlib.sha256(os.fsencode(ROOT) + b"".join(path.read_bytes() for path in lists)).hexdigest()
    stamp = ENVIRONMENT / ("installed-for-tests" if for_tests else "installed")
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == state:
        return
    print(f"Setting up {ENVIRONMENT}. The first time, this takes a few minutes.", file=sys.stderr)
    if not PYTHON.exists() or not list(PYTHON.parent.glob("pip*")):
        try:
            venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        except subprocess.CalledProcessError:
            sys.exit("This Python cannot make virtual environments. On Debian or Ubuntu, install python3-venv.")
    pip("--constraint", CONSTRAINTS.name, "--editable", ".[dev]" if for_tests else ".")
    for done in {stamp, ENVIRONMENT / "installed"}:
        done.write_text(state)


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"MGT Lab needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    verb, *arguments = sys.argv[1:] or ["app"]
    set_up(for_tests=verb == "test")
    if verb == "test":
        os.chdir(ROOT)
    command = [str(PYTHON), "-m", *(["pytest"] if verb == "test" else ["mgt_core.cli", verb]), *arguments]
    if os.name == "nt":  # where exec would hand the terminal back while the command still runs
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main()
