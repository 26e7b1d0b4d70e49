"""Where things are kept, and writes that leave either the old file or the whole new one."""

import errno
import filecmp
import glob
import json
import os
import platform
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import platformdirs
import psutil

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest

UPLOADS = "uploads"
"""The folder under `home` in which the app keeps uploaded files."""
_HOST = digest(platform.node())[:6]


@dataclass(frozen=True)
class VisitorLimits:
    """What a visitor of a public app may use."""

    home: Path
    """In place of `MGT_HOME`, so that neither the workspace nor the cache is shared."""
    rows: int
    characters: int
    unpacked_bytes: int
    models: tuple[str, ...]

    def check_model(self, name: str) -> None:
        """Refuse a Hub id that is not on offer. Some methods choose a model only once they have seen the text."""
        if name not in self.models and name.partition("@")[0] not in self.models:
            raise InputError(f"This server does not run {name}. Its models are: {', '.join(self.models)}.")

    def check(self, rows: int, characters: int) -> None:
        """Refuse too many rows, or too long a text."""
        if rows > self.rows:
            raise InputError(f"This server reads up to {self.rows:,} rows: give a smaller data set.")
        if characters > self.characters:
            raise InputError(f"This server reads texts of up to {self.characters:,} characters: give shorter ones.")


VISITOR_LIMITS: ContextVar[VisitorLimits | None] = ContextVar("visitor limits", default=None)


def expand(path: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, it lets a name such as ~$essays.csv through."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Unlike `Path.is_dir`, it is false for an empty name, and for one that is too long."""
    return os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112


def exists(path: str | os.PathLike[str]) -> bool:
    """Like `is_folder`, for a file too."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def home() -> Path:
    """The folder of the cache and the workspace: `MGT_HOME`, or the user's data folder."""
    if visitor_limits := VISITOR_LIMITS.get():
        return visitor_limits.home
    return expand(os.environ.get("MGT_HOME") or platformdirs.user_data_dir("mgt-lab")).absolute()


def workspace() -> Path:
    """Where results go when no place is given."""
    return home() / "workspace"


def new_workspace_path(stem: str, suffix: str = "") -> Path:
    """A name in the workspace that no other result has."""
    return workspace() / f"{stem}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}{suffix}"


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, which is gone when the block ends. The drafts of killed processes go first."""
    start = f".{path.name[:50]}.{_HOST}-"
    for left in path.parent.glob(f"{glob.escape(start)}*-*.draft"):
        if (process := left.name.removeprefix(start).split("-")[0]).isdecimal() and not psutil.pid_exists(int(process)):
            _remove(left)
    draft = path.with_name(f"{start}{os.getpid()}-{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
    finally:
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Put a file, or a folder's files, on the disk. Some disks say only now that they are full."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = True) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` only if the block ends without an error.

    Without `overwrite`, a file with other content stays, and an error says where the new one was put.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file to write.")
    with drafted(path) as draft:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = draft.open("w", encoding="utf-8", errors="backslashreplace", newline="")
        except OSError as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
        with file:
            yield file
        flush(draft)
        if not overwrite and holds_content(path) and not filecmp.cmp(path, draft, shallow=False):
            workspace().mkdir(parents=True, exist_ok=True)
            kept = shutil.move(draft, new_workspace_path(path.stem[:50], path.suffix))
            raise InputError(
                f"{path} holds other results, and was left as it is. The new ones are in {kept}. "
                "To replace a file, pass --overwrite."
            )
        draft.replace(path)


def stamp(name: str | os.PathLike[str]) -> list[tuple[str, int, int]]:
    """What changes when a file, or any file in a folder, does. It is empty for a name that is neither."""
    path = expand(name)
    files = sorted(path.rglob("*")) if is_folder(name) else [path]
    states = ((file, file.stat()) for file in files if os.path.isfile(file))  # noqa: PTH113 - the name may be too long
    return [(file.name, state.st_size, state.st_mtime_ns) for file, state in states]


def holds_content(path: Path) -> bool:
    """Whether it is a file whose replacement would lose something."""
    return path.is_file() and path.stat().st_size > 0


def is_disk_full(error: BaseException) -> bool:
    """Whether the error comes from a full disk. Libraries in Rust give only the system's words for it."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "(os error 28)" in str(error)


def write_json_lines(file: TextIO, items: Iterable[Mapping[str, Any]]) -> None:
    """Write an item a line, in a form that every reader of JSON Lines splits alike."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for item in items:
        line = encode(item)
        # Some readers end a line at these three, which JSON would leave as they are.
        for character in "" if line.isascii() else "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        file.write(line + "\n")
