"""The folder that each visitor of a public app works in, and its removal."""

import hashlib
import os
import secrets
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mgt_core.contracts import InputError
from mgt_core.store.confinement import CONFINEMENT, Confinement
from mgt_core.store.files import home, workspace
from mgt_core.ui.limits import Limits

_UNPACKED_PER_UPLOAD = 5


class Visitors:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._root = limits, home() / "visitors"
        self._secret = secrets.token_bytes()
        self._busy, self._lock = Counter[Path](), threading.Lock()

    def confinement(self, session: str | None) -> Confinement:
        """The folder is made only once something is saved. Its name does not give the session away."""
        name = hashlib.blake2b((session or secrets.token_hex()).encode(errors="replace"), key=self._secret)
        folder, limits = self._root / name.hexdigest()[:32], self._limits
        with suppress(FileNotFoundError):
            os.utime(folder)
        unpacked = _UNPACKED_PER_UPLOAD * limits.upload_bytes
        return Confinement(folder, limits.rows, limits.characters, unpacked, limits.models)

    def check_room(self) -> None:
        """Before the present visitor saves more."""
        allowed, held = self._limits.workspace_mb * 1e6, 0
        for file in home().rglob("*"):
            with suppress(FileNotFoundError):  # a job may be moving it
                held += file.stat().st_size
        if held > allowed:
            raise InputError(
                f"Your workspace is over its {self._limits.workspace_mb:,g} MB. Download what you need, "
                "and reload the page for an empty one."
            )
        if shutil.disk_usage(next(each for each in self._root.parents if each.is_dir())).free < allowed:
            raise InputError("This server's disk is nearly full: try again later.")

    @contextmanager
    def busy(self, data: Sequence[str]) -> Iterator[None]:
        """The present visitor's folder does not expire during this block, nor soon after it.

        Data that Build or Attack made from an upload has more rows than the upload may.
        """
        confinement = CONFINEMENT.get()
        if confinement and data and all(Path(each).is_relative_to(workspace()) for each in data):
            confinement = replace(confinement, rows=confinement.rows * (self._limits.methods + 1))
        token = CONFINEMENT.set(confinement)
        with self._lock:
            self._busy += {home(): 1}
        try:
            yield
        finally:
            CONFINEMENT.reset(token)
            with self._lock, suppress(FileNotFoundError):
                self._busy -= {home(): 1}
                os.utime(home())

    @property
    def sweep_seconds(self) -> float:
        return min(60, 30 * self._limits.expiry_minutes)

    def sweep(self) -> None:
        for folder in self._root.glob("*"):
            with self._lock, suppress(FileNotFoundError):  # another app may share the folder
                idle = time.time() - folder.stat().st_mtime
                if folder not in self._busy and idle > 60 * self._limits.expiry_minutes:
                    shutil.rmtree(folder)

    def keep_sweeping(self) -> None:
        def repeat() -> None:
            while True:
                self.sweep()
                time.sleep(self.sweep_seconds)

        threading.Thread(target=repeat, daemon=True).start()
