"""Where unfinished trainings are kept, until the run that they belong to has been saved."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from mgt_core.store.files import home

FORMAT = 1


def folder() -> Path:
    return home() / "checkpoints"


def place(key: str) -> Path:
    return folder() / f"v{FORMAT}-{key[:32]}.safetensors"


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write, which takes the file's place if the block ends without an error."""
    for left in folder().glob(".draft-*"):  # by a process that was killed as it wrote
        if not psutil.pid_exists(int(left.name.split("-")[1])):
            shutil.rmtree(left, ignore_errors=True)
    drafts = folder() / f".draft-{os.getpid()}-{file.stem}"
    drafts.mkdir(parents=True, exist_ok=True)
    try:
        yield drafts / file.name
        (drafts / file.name).replace(file)
    finally:
        shutil.rmtree(drafts)


def discard(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)


def stored() -> list[Path]:
    return [file for file in folder().rglob("*") if file.is_file()]
