"""From whatever the user names as data to its tables."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast

from mgt_core.contracts import HUMAN, InputError, Reader, specs
from mgt_core.contracts.records import free_id
from mgt_core.data import hub, memory
from mgt_core.data.dataset import Dataset
from mgt_core.data.example import EXAMPLE, load_example
from mgt_core.data.formats import files
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.documents import READERS as DOCUMENTS
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, class_named, class_of, normal
from mgt_core.data.options import ReadOptions
from mgt_core.store import builds
from mgt_core.store.files import expand, is_folder
from mgt_core.store.runs import check_format, read_header

Data = str | os.PathLike[str] | Iterable[Any] | Table
"""A name, a table, records, or a list of several such inputs."""

K = TypeVar("K")
_SUPPORTED = ", ".join(files.SUFFIXES)
_NOT_DATA = re.compile(r"(readme|license|licence|changelog)(\.\w+)?|thumbs\.db|desktop\.ini|~\$.*|\..*|__macosx")


def inputs(data: Data) -> list[Data]:
    """A list is several inputs if it holds names or tables, and one if it holds records."""
    if isinstance(data, list | tuple) and data and all(map(_is_input, data)):
        return list(data)
    return [data]


def _is_input(item: object) -> bool:
    return isinstance(item, str | os.PathLike | Dataset | list | tuple) or memory.is_table(item)


def name_of(data: Data) -> str:
    if isinstance(data, Dataset):
        return data.name
    if isinstance(data, Table):
        return data.stem
    if not isinstance(data, str | os.PathLike):
        return "records"
    if isinstance(data, str) and (data == EXAMPLE or data.startswith(hub.HUB_PREFIX)):
        return data
    path = expand(data)
    return path.resolve().name if is_folder(path) else files.split_name(Path(path.name or "data"))[0].name


class Finder:
    """Lists the tables of inputs. Each must be read to its end before the next is asked for."""

    def __init__(self, options: ReadOptions, warn: Callable[[str], None]) -> None:
        self._options, self._warn, self._vocabulary = options, warn, Vocabulary(options)
        self._reader = None
        if options.reader:
            (_, reader), *others = specs.parse("readers", options.reader)
            if others:
                raise InputError(f"{options.reader} stands for several readers: give one.")
            self._reader = cast(Reader, reader)

    def tables(self, data: Data) -> Iterator[Table]:
        several = inputs(data)
        paths = {n: PurePath(PurePath(i).name) for n, i in enumerate(several) if isinstance(i, str | os.PathLike)}
        stems, splits = set[str](), splits_named(paths)
        for number, item in enumerate(several):
            for table in self._tables(item, several=len(several) > 1):
                table.stem, table.split = free_id(table.stem, stems), table.split or splits.get(number)
                yield table

    def _tables(self, data: Data, several: bool) -> Iterator[Table]:
        if isinstance(data, str) and data == EXAMPLE:
            data = load_example()
        if isinstance(data, Table):
            yield data
        elif isinstance(data, Dataset):
            for warning in data.warnings:
                self._warn(warning)
            yield memory.memory_table(data, data.name)
        elif not isinstance(data, str | os.PathLike):
            yield from memory.memory_tables(data, self._vocabulary)
        elif isinstance(data, str) and data.startswith(hub.HUB_PREFIX):
            yield from hub.tables(data, self._options, self._warn)
        else:
            yield from self._path(data, several)

    def _path(self, given: str | os.PathLike[str], several: bool) -> Iterator[Table]:
        if not os.fspath(given).strip():
            raise InputError(f"No data was given: name a file, a folder or {EXAMPLE}.")
        path = expand(given)
        if is_folder(path):
            yield from self._folder(path, several)
        elif not os.path.exists(path):  # noqa: PTH110 - it accepts a name that is too long
            raise InputError(
                f"There is no file or folder {str(path)[:300]}. Give a file, a folder, hf:owner/name or {EXAMPLE}."
            )
        elif not self._reader and files.split_name(path)[1] not in files.SUFFIXES:
            raise InputError(f"{path} is not in a format that can be read: convert it to one of {_SUPPORTED}.")
        else:
            # A shell turns human/*.txt into several files, which their folder still labels.
            parent = path.absolute().parent.name
            place = PurePath(parent if several and class_named(parent) is not None else "", path.name)
            yield from self._file(path, place, place)

    def _folder(self, folder: Path, several: bool) -> Iterator[Table]:
        check_format(folder, header := read_header(folder))
        kind = header.get("kind")
        if kind == builds.BuildSummary.expected_kind():
            if (status := builds.BuildSummary.read(folder).status) != "success":
                self._warn(f"The build in {folder} has the status {status}, so it is incomplete.")
            yield from self._file(folder / builds.DATA, PurePath(builds.DATA), PurePath(builds.DATA))
            return
        if kind in ("evaluation", "trained detector"):
            raise InputError(f"{folder} holds a saved {kind}, not a data set: give the data instead.")
        found = self._list(folder)
        inside = {file: file.relative_to(folder) for file in found}
        root, splits = folder.resolve().name, splits_named(inside)
        for file, path in inside.items():
            # A lone folder called AI that is divided further is a project, not a class.
            place = root / path if several or class_of(root) == HUMAN or not path.parent.name else path
            try:
                for table in self._file(file, place if several else path, place):
                    table.split, table.optional = table.split or splits.get(file), True
                    yield table
            except UnreadableFile as error:
                yield Table(str(file), file.stem, _failing(error), optional=True)

    def _list(self, folder: Path) -> list[Path]:
        found, seen = [], set()
        for parent, folders, names in os.walk(folder, followlinks=True, onerror=lambda e: self._warn(f"{e}.")):
            repeated = (real := os.path.realpath(parent)) in seen
            seen.add(real)
            folders[:] = [] if repeated else sorted(n for n in folders if not _NOT_DATA.fullmatch(n.lower()))
            found += [Path(parent, name) for name in names if not repeated and not _NOT_DATA.fullmatch(name.lower())]
        suffixes = self._reader.suffixes if self._reader else files.SUFFIXES
        readable = sorted(f for f in found if f.is_file() and (not suffixes or files.split_name(f)[1] in suffixes))
        if not readable:
            raise InputError(f"{folder} holds no data file: add one of {', '.join(suffixes)}.")
        if unread := sorted(set(found) - set(readable)):
            self._warn(
                f"{len(unread):,} files in {folder} are of other formats and were not read, such as {unread[0]}."
            )
        return readable

    def _file(self, path: Path, name: PurePath, place: PurePath) -> Iterator[Table]:
        """`name` makes the ids, and the nearest name of a class along `place` labels what has no label."""
        stem, suffix = files.split_name(name)
        # An essay called AI.docx is about AI, while a table called ai.csv holds its texts.
        named = [*map(class_named, place.parts[:-1]), None if suffix in DOCUMENTS else class_of(stem.name)]
        label = next((each for each in reversed(named) if each is not None), None)
        if self._reader:
            yield Table(str(path), stem.as_posix(), memory.memory_table(self._reader.read(path)).rows, label)
            return
        with files.open_file(path, self._options.encoding, self._warn) as source:
            for table in files.tables(source, stem.as_posix(), suffix, self._vocabulary):
                table.label = label if table.label is None else table.label
                yield table


def splits_named(paths: Mapping[K, PurePath]) -> dict[K, str | None]:
    """Names count only where they tell at least two splits apart."""
    splits = {key: _split_named(path) for key, path in paths.items() if path.name}
    return splits if len(set(splits.values()) - {None}) > 1 else {}


def _split_named(path: PurePath) -> str | None:
    """The split that a folder, or one word of a table's name, stands for."""
    stem, suffix = files.split_name(path)
    words = [*map(normal, path.parts[:-1]), *([] if suffix in DOCUMENTS else normal(stem.name).split("_"))]
    named = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def _failing(error: UnreadableFile) -> Iterator[Row]:
    """Rows that raise when read, so that a file which fails on opening is reported like one that fails later."""
    yield from ()
    raise error
