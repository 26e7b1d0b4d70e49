"""Where things are kept, and writes that leave either the old file or the whole new one."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import platformdirs

from mgt_core.contracts import InputError
from mgt_core.store.confinement import CONFINEMENT


def expand(path: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, it lets a name such as ~$essays.csv through."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Unlike `Path.is_dir`, it is false for an empty name, and for one that is too long."""
    return os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112


def home() -> Path:
    """The folder of the cache and the workspace: `MGT_HOME`, or the user's data folder."""
    if confinement := CONFINEMENT.get():
        return confinement.home
    return expand(os.environ.get("MGT_HOME") or platformdirs.user_data_dir("mgt-lab")).absolute()


def workspace() -> Path:
    """Where results go when no place is given."""
    return home() / "workspace"


def new_workspace_path(stem: str, suffix: str = "") -> Path:
    return workspace() / f"{stem}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}{suffix}"


@contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` only if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file to write.")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = draft.open("w", encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    try:
        with file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json_lines(file: TextIO, items: Iterable[Mapping[str, Any]]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for item in items:
        line = encode(item)
        # Some readers end a line at these three, which JSON would leave as they are.
        for character in "" if line.isascii() else "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        file.write(line + "\n")
