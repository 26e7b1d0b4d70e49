"""From whatever the user names as data to its tables."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast

from mgt_core.contracts import InputError, Reader, specs
from mgt_core.contracts.records import free_id
from mgt_core.data import hub, memory, places
from mgt_core.data.dataset import Dataset
from mgt_core.data.example import EXAMPLE, load_example
from mgt_core.data.formats import files
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.documents import READERS as DOCUMENTS
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, class_named, normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.places import Place, Sense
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
        beside = places.senses(filter(None, map(_outermost, several))) if len(several) > 1 else None
        for number, item in enumerate(several):
            for table in self._tables(item, beside):
                table.stem, table.split = free_id(table.stem, stems), table.split or splits.get(number)
                yield table

    def _tables(self, data: Data, beside: frozenset[Sense] | None) -> Iterator[Table]:
        """`beside` is about the names of all inputs, if there are several."""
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
            yield from self._path(data, beside)

    def _path(self, given: str | os.PathLike[str], beside: frozenset[Sense] | None) -> Iterator[Table]:
        if not os.fspath(given).strip():
            raise InputError(f"No data was given: name a file, a folder or {EXAMPLE}.")
        path = expand(given)
        if is_folder(path):
            yield from self._folder(path, beside)
        elif not os.path.exists(path):  # noqa: PTH110 - it accepts a name that is too long
            raise InputError(
                f"There is no file or folder {str(path)[:300]}. Give a file, a folder, hf:owner/name or {EXAMPLE}."
            )
        elif not self._reader and files.split_name(path)[1] not in files.SUFFIXES:
            raise InputError(f"{path} is not in a format that can be read: convert it to one of {_SUPPORTED}.")
        else:
            parent, stem = path.absolute().parent, files.split_name(path)[0].name
            if beside and class_named(parent.name) is not None:  # a shell turns human/*.txt into several files
                name, place = PurePath(parent.name, path.name), _top(parent, beside) + _file_place(path, frozenset())
            else:
                name, place = PurePath(path.name), _file_place(path, beside or frozenset())
                place = _holder(parent / stem) + place if place and place[0].sense is not Sense.OTHER else place
            yield from self._file(path, name, place)

    def _folder(self, folder: Path, beside: frozenset[Sense] | None) -> Iterator[Table]:
        check_format(folder, header := read_header(folder))
        kind = header.get("kind")
        if kind == builds.BuildSummary.expected_kind():
            if (status := builds.BuildSummary.read(folder).status) != "success":
                self._warn(f"The build in {folder} has the status {status}, so it is incomplete.")
            yield from self._file(folder / builds.DATA, PurePath(builds.DATA), ())
            return
        if kind in ("evaluation", "trained detector"):
            raise InputError(f"{folder} holds a saved {kind}, not a data set: give the data instead.")
        found = self._list(folder)
        inside = {file: file.relative_to(folder) for file in found}
        root, splits, levels = folder.resolve(), splits_named(inside), _levels(inside.values())
        top = _top(root, beside or frozenset())
        # A folder that is divided into the classes is a project, as is a lone one called AI that is divided at all.
        is_project = top[-1].sense is not Sense.HUMAN and any(map(places.has_both_classes, levels.values()))
        is_class = beside or places.stated_by(top)
        for file, path in inside.items():
            folders = (places.named(each.name, levels[each.parent]) for each in reversed(path.parents[:-1]))
            place = (*folders, *_file_place(path, levels[path.parent]))
            place = top + place if not is_project and (is_class or not path.parent.name) else place
            try:
                for table in self._file(file, root.name / path if beside else path, place):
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

    def _file(self, path: Path, name: PurePath, place: Place) -> Iterator[Table]:
        """`name` makes the ids."""
        stem, suffix = files.split_name(name)
        if self._reader:
            yield Table(str(path), stem.as_posix(), memory.memory_table(self._reader.read(path)).rows, place)
            return
        with files.open_file(path, self._options.encoding, self._warn) as source:
            for table in files.tables(source, stem.as_posix(), suffix, self._vocabulary):
                table.place = place + table.place
                yield table


def _outermost(data: Data) -> str | None:
    """The name by which one of several inputs could be labelled."""
    if not isinstance(data, str | os.PathLike):
        return None
    if is_folder(path := expand(data).absolute()):
        return path.resolve().name
    stem, suffix = files.split_name(PurePath(path.name or "data"))
    return path.parent.name if suffix in DOCUMENTS or class_named(path.parent.name) is not None else stem.name


def _holder(path: Path) -> Place:
    """What lies above an input is not looked at, except to settle a name such as Claude in human/Claude."""
    parent = (places.named(path.parent.name),)
    return parent if places.sense_of(path.name) in (Sense.LIKELY, Sense.PERSON) and places.stated_by(parent) else ()


def _top(folder: Path, beside: frozenset[Sense]) -> Place:
    return (*_holder(folder), places.named(folder.name, beside))


def _file_place(path: PurePath, beside: frozenset[Sense]) -> Place:
    """An essay called AI.docx is about AI, while a table called ai.csv holds its texts."""
    stem, suffix = files.split_name(path)
    return () if suffix in DOCUMENTS else (places.file_named(stem.name, beside),)


def _levels(paths: Iterable[PurePath]) -> dict[PurePath, frozenset[Sense]]:
    """For each folder, the senses of the folders and tables in it."""
    found = defaultdict[PurePath, frozenset[Sense]](frozenset)
    for path in paths:
        found[path.parent] |= places.senses(name.text for name in _file_place(path, frozenset()))
        for folder in path.parents[:-1]:
            found[folder.parent] |= {places.sense_of(folder.name)}
    return found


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
