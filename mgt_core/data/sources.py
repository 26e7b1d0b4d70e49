"""From whatever the user names as data to its tables: files, folders, the Hub, or objects in memory.

In a folder, hidden files, READMEs and licences are passed over. Names such as `train`, `dev` and `test` give the
splits. Hub data is streamed, and its loading scripts are never run. `hf:owner/name::test` names a split without a
config. The short names are `hf:hc3`, `hf:hc3-chinese`, `hf:mage` and `hf:raid`, whose training split has 11.8 GB.
"""

import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, TypeVar, cast

from mgt_core.contracts import InputError, Reader, Record, specs
from mgt_core.contracts.records import free_id
from mgt_core.data import names
from mgt_core.data.dataset import EXAMPLE, Dataset, as_row, load_example
from mgt_core.data.formats import files
from mgt_core.data.formats.decoding import Source, UnreadableFile
from mgt_core.data.formats.documents.readers import SUFFIXES as DOCUMENTS
from mgt_core.data.formats.nested import unwrap
from mgt_core.data.formats.tables import RawRow, RawTable
from mgt_core.data.names import SPLIT_NAMES, ColumnRecogniser, NamePath, Sense, class_named, normal
from mgt_core.data.options import ReadOptions
from mgt_core.store import builds
from mgt_core.store.files import expand, is_folder
from mgt_core.store.runs import check_format, read_header

HUB_PREFIX = "hf:"
Data = str | os.PathLike[str] | Iterable[Any] | RawTable
"""A name, a table, records, or a list of several such inputs."""
T = TypeVar("T")
LITTER = re.compile(r"thumbs\.db|desktop\.ini|~\$.*|\..*|__macosx")
_ABOUT_THE_DATA = re.compile(r"(readme|license|licence|changelog)(\.\w+)?")


@dataclass(frozen=True)
class _Preset:
    """A well-known set whose files are read directly, because its loading script can no longer be run."""

    repo: str
    file: str
    splits: tuple[str, ...]
    config: str = ""


_PRESETS = {
    "hc3": _Preset("Hello-SimpleAI/HC3", "{config}.jsonl", ("train",), "all"),
    "hc3-chinese": _Preset("Hello-SimpleAI/HC3-Chinese", "{config}.jsonl", ("train",), "all"),
    "raid": _Preset("liamdugan/raid", "{split}.csv", ("train",)),
    "mage": _Preset("yaful/MAGE", "{split}.csv", ("train", "valid", "test")),
}


def inputs(data: Data) -> list[Data]:
    """A list is several inputs if it holds names or tables, and one if it holds records."""
    if isinstance(data, list | tuple) and data and all(map(_is_input, data)):
        return list(data)
    return [data]


def is_table(item: object) -> bool:
    """Whether it is a data set, a DataFrame or a `datasets` object. Asking imports neither of those libraries."""
    pandas = sys.modules.get("pandas")
    return (
        bool(pandas and isinstance(item, pandas.DataFrame))
        or isinstance(item, Dataset)
        or hasattr(item, "column_names")
    )


def _is_input(item: object) -> bool:
    return is_table(item) or isinstance(item, str | os.PathLike | list | tuple | RawTable)


def walk(folder: Path, warn: Callable[[str], None]) -> Iterator[Path]:
    """The files at any depth, without hidden files, lock files and what else systems leave in a folder."""
    seen = set()
    for parent, folders, file_names in os.walk(folder, followlinks=True, onerror=lambda error: warn(f"{error}.")):
        if (real := os.path.realpath(parent)) in seen:  # a link leads here again
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not LITTER.fullmatch(name.lower()))
        yield from (Path(parent, name) for name in file_names if not LITTER.fullmatch(name.lower()))


def name_of(data: Data) -> str:
    """What messages and results call one input."""
    if isinstance(data, Dataset):
        return data.name
    if isinstance(data, RawTable):
        return data.stem
    if not isinstance(data, str | os.PathLike):
        return "records"
    if isinstance(data, str) and (data == EXAMPLE or data.startswith(HUB_PREFIX)):
        return data
    path = expand(data)
    return path.resolve().name if is_folder(path) else files.split_name(Path(path.name or "data"))[0].name


class TableFinder:
    """Lists the tables of inputs. Each must be read to its end before the next is asked for."""

    def __init__(self, options: ReadOptions, warn: Callable[[str], None]) -> None:
        self._options, self._warn, self._recogniser = options, warn, ColumnRecogniser(options)
        self._reader = None
        if options.reader:
            (_, reader), *others = specs.parse("readers", options.reader)
            if others:
                raise InputError(f"{options.reader} stands for several readers: give one.")
            self._reader = cast(Reader, reader)

    def tables(self, data: Data) -> Iterator[RawTable]:
        """Every table of the data, each with a stem that no other has."""
        several = inputs(data)
        paths = {n: PurePath(PurePath(i).name) for n, i in enumerate(several) if isinstance(i, str | os.PathLike)}
        stems, splits = set[str](), splits_named(paths)
        beside = names.senses(filter(None, map(_outermost, several))) if len(several) > 1 else frozenset()
        for number, item in enumerate(several):
            for table in self._tables(item, beside):
                yield replace(table, stem=free_id(table.stem, stems), split=table.split or splits.get(number))

    def _tables(self, data: Data, beside: frozenset[Sense]) -> Iterator[RawTable]:
        """`beside` has the senses of the names of all inputs, if there are several."""
        if isinstance(data, str) and data == EXAMPLE:
            data = load_example()
        if isinstance(data, RawTable):
            yield data
        elif isinstance(data, Dataset):
            for warning in data.warnings:
                self._warn(warning)
            yield _memory_table(data, data.name)
        elif not isinstance(data, str | os.PathLike):
            yield from _memory_tables(data, self._recogniser)
        elif isinstance(data, str) and data.startswith(HUB_PREFIX):
            yield from _HubData(data, self._options, self._warn).tables()
        else:
            yield from self._path(data, beside)

    def _path(self, given: str | os.PathLike[str], beside: frozenset[Sense]) -> Iterator[RawTable]:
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
            supported = ", ".join(files.SUFFIXES)
            raise InputError(f"{path} is not in a format that can be read: convert it to one of {supported}.")
        else:
            parent, stem = path.absolute().parent, files.split_name(path)[0].name
            if beside and class_named(parent.name) is not None:  # a shell turns human/*.txt into several files
                name_path = _folder_name_path(parent, beside) + _file_name_path(path)
                yield from self._file(path, PurePath(parent.name, path.name), name_path)
            else:
                name_path = _file_name_path(path, beside)
                if name_path and name_path[0].sense is not Sense.OTHER:
                    name_path = _settling_parent(parent / stem) + name_path
                yield from self._file(path, PurePath(path.name), name_path)

    def _folder(self, folder: Path, beside: frozenset[Sense]) -> Iterator[RawTable]:
        check_format(folder, header := read_header(folder))
        kind = header.get("kind")
        if kind == builds.BuildSummary.expected_kind():
            if (status := builds.BuildSummary.read(folder).status) != "success":
                self._warn(f"The build in {folder} has the status {status}, so it is incomplete.")
            yield from self._file(folder / builds.DATA, PurePath(builds.DATA), ())
            return
        if kind in ("evaluation", "trained detector"):
            raise InputError(f"{folder} holds a saved {kind}, not a data set: give the data instead.")
        inside = {file: file.relative_to(folder) for file in self._list(folder)}
        root, splits, levels = folder.resolve(), splits_named(inside), _levels(inside.values())
        top = _folder_name_path(root, beside)
        # A folder that is divided into the classes is a project, as is a lone one called AI that is divided at all.
        is_project = top[-1].sense is not Sense.HUMAN and any(map(names.has_both_classes, levels.values()))
        is_class = beside or names.stated_by(top)
        for file, path in inside.items():
            folders = (names.named(parent.name, levels[parent.parent]) for parent in reversed(path.parents[:-1]))
            name_path = (*folders, *_file_name_path(path, levels[path.parent]))
            name_path = top + name_path if not is_project and (is_class or not path.parent.name) else name_path
            try:
                for table in self._file(file, root.name / path if beside else path, name_path):
                    yield replace(table, split=table.split or splits.get(file), optional=True)
            except UnreadableFile as error:
                yield RawTable(str(file), file.stem, _failing(error), optional=True)

    def _list(self, folder: Path) -> list[Path]:
        found = ((path, path.relative_to(folder).parts) for path in walk(folder, self._warn))
        paths = [path for path, parts in found if not any(_ABOUT_THE_DATA.fullmatch(part.lower()) for part in parts)]
        suffixes = self._reader.suffixes if self._reader else files.SUFFIXES
        readable = sorted(f for f in paths if f.is_file() and (not suffixes or files.split_name(f)[1] in suffixes))
        if not readable:
            raise InputError(f"{folder} holds no data file: add one of {', '.join(suffixes)}.")
        if unread := sorted(set(paths) - set(readable)):
            self._warn(
                f"{len(unread):,} files in {folder} are of other formats and were not read, such as {unread[0]}."
            )
        return readable

    def _file(self, path: Path, name: PurePath, name_path: NamePath) -> Iterator[RawTable]:
        """`name` makes the ids."""
        stem, suffix = files.split_name(name)
        if self._reader:
            yield RawTable(str(path), stem.as_posix(), _memory_table(self._reader.read(path)).rows, name_path)
            return
        with files.open_file(path, self._options.encoding, self._warn) as source:
            for table in files.tables(source, stem.as_posix(), suffix, self._recogniser):
                yield replace(table, name_path=name_path + table.name_path)


def _outermost(data: Data) -> str | None:
    """The name by which one of several inputs could be labelled."""
    if not isinstance(data, str | os.PathLike):
        return None
    if is_folder(path := expand(data).absolute()):
        return path.resolve().name
    stem, suffix = files.split_name(PurePath(path.name or "data"))
    return path.parent.name if suffix in DOCUMENTS or class_named(path.parent.name) is not None else stem.name


def _settling_parent(path: Path) -> NamePath:
    """What lies above an input is not looked at, except to settle a name such as Claude in human/Claude."""
    parent = (names.named(path.parent.name),)
    return parent if names.sense_of(path.name) in (Sense.LIKELY, Sense.PERSON) and names.stated_by(parent) else ()


def _folder_name_path(folder: Path, beside: frozenset[Sense]) -> NamePath:
    return (*_settling_parent(folder), names.named(folder.name, beside))


def _file_name_path(path: PurePath, beside: frozenset[Sense] = frozenset()) -> NamePath:
    """An essay called AI.docx is about AI, while a table called ai.csv holds its texts."""
    stem, suffix = files.split_name(path)
    return () if suffix in DOCUMENTS else (names.file_named(stem.name, beside),)


def _levels(paths: Iterable[PurePath]) -> dict[PurePath, frozenset[Sense]]:
    """For each folder, the senses of the folders and tables in it."""
    levels = defaultdict[PurePath, frozenset[Sense]](frozenset)
    for path in paths:
        levels[path.parent] |= names.senses(name.text for name in _file_name_path(path))
        for folder in path.parents[:-1]:
            levels[folder.parent] |= {names.sense_of(folder.name)}
    return levels


def splits_named(paths: Mapping[T, PurePath]) -> dict[T, str | None]:
    """The split that each path's name stands for. Names count only where they tell at least two splits apart."""
    splits = {key: _split_named(path) for key, path in paths.items() if path.name}
    return splits if len(set(splits.values()) - {None}) > 1 else {}


def _split_named(path: PurePath) -> str | None:
    """The split that a folder, or one word of a table's name, stands for."""
    stem, suffix = files.split_name(path)
    words = [*map(normal, path.parts[:-1]), *([] if suffix in DOCUMENTS else normal(stem.name).split("_"))]
    named = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def _failing(error: UnreadableFile) -> Iterator[RawRow]:
    """Rows that raise when read, so that a file which fails on opening is reported like one that fails later."""
    yield from ()
    raise error


def _class_names(data: Any) -> dict[str, list[str]]:
    features = getattr(data, "features", None)
    listed = features.items() if isinstance(features, Mapping) else ()
    return {key: feature.names for key, feature in listed if hasattr(feature, "names")}


def _memory_row(number: int, item: object) -> RawRow:
    where, values = f"item {number}", as_row(item) if isinstance(item, Record) else item
    if isinstance(values, Mapping):
        return RawRow(where, {str(key): value for key, value in values.items()})
    if isinstance(values, str):
        return RawRow(where, {"text": values})
    return RawRow(where, {}, "it is not a record or a mapping")


def _memory_table(data: Any, stem: str = "records") -> RawTable:
    items = data
    if hasattr(data, "itertuples"):
        data = data.reset_index() if data.index.name and data.index.name not in data.columns else data
        cells = data.astype(object).where(data.notna(), None)
        items = (dict(zip(data.columns, row, strict=True)) for row in cells.itertuples(index=False, name=None))
    try:
        rows = itertools.starmap(_memory_row, enumerate(items, 1))
    except TypeError:
        raise InputError(f"A {type(data).__name__} is not data: give a path, a table or a list of records.") from None
    return RawTable(stem, stem, rows, class_names={} if hasattr(data, "itertuples") else _class_names(data))


def _memory_tables(data: Any, recogniser: ColumnRecogniser) -> Iterator[RawTable]:
    if not isinstance(data, Mapping):
        yield _memory_table(data)
    elif data and all(normal(str(key)) in SPLIT_NAMES for key in data):
        for key, part in data.items():
            split = SPLIT_NAMES[normal(str(key))] if list(data) != ["train"] else None
            yield replace(_memory_table(part, str(key)), split=split)
    else:
        whole = {str(key): value for key, value in data.items()}
        yield RawTable("records", "records", unwrap(whole, recogniser) or [RawRow("item 1", whole)])


_CONFIGS = re.compile(r"(?:available configs|Available): \[('.+')\]")


class _HubData:
    """A data set on the Hugging Face Hub, streamed rather than downloaded: hf:owner/name[:config[:split]]."""

    def __init__(self, spec: str, options: ReadOptions, warn: Callable[[str], None]) -> None:
        self._spec, self._options, self._warn = spec, options, warn
        name, self._config, self._split, *extra = [*spec.removeprefix(HUB_PREFIX).split(":"), "", ""]
        self._preset = next((p for short, p in _PRESETS.items() if name.lower() in (short, p.repo.lower())), None)
        self._repo = self._preset.repo if self._preset else name
        if any(extra) or self._repo.count("/") != 1:
            presets = ", hf:".join(_PRESETS)
            raise InputError(f"{spec} is not valid: give hf:owner/name[:config[:split]], or hf:{presets}.")

    def tables(self) -> Iterator[RawTable]:
        for table in self._explained(self._preset_tables(self._preset) if self._preset else self._library_tables()):
            yield replace(table, rows=self._explained(table.rows))

    def _explained(self, items: Iterable[T]) -> Iterator[T]:
        """The items, with an `InputError` in place of whatever goes wrong while they are fetched."""
        import httpx2

        try:
            yield from items
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
            # A network error can quote a signed address, so only its kind is shown.
            cause = type(error).__name__ if "://" in str(error) else str(error).strip().split("\n")[0][:300]
            fix = "Check its name, config and split, and the network; for a gated data set, run: hf auth login"
            if isinstance(error, httpx2.ProxyError):
                fix = "A proxy refused the request: check the address, user and password in HTTPS_PROXY."
            elif listed := _CONFIGS.search(str(error)):
                configs = re.findall(r"'([^']+)'", listed[1])
                fix = f"Name one of its configs, as in hf:{self._repo}:{configs[0]}. It has: {', '.join(configs)}."
            elif "scripts are no longer supported" in cause:
                fix = "It is made by a script, which is never run. Download its data files, and give those."
            raise InputError(f"{self._spec} could not be read from the Hugging Face Hub ({cause}). {fix}") from error

    def _stored_splits(self, splits: list[str]) -> Mapping[str, str | None]:
        """The Hub calls an unsplit data set train, so that name alone is no stored split."""
        stored, repo = {name: SPLIT_NAMES.get(normal(name).split("_")[0]) for name in splits}, self._repo
        if len(splits) > 1 and None in stored.values() and not self._options.ignore_split:
            raise InputError(f"{repo} has the splits {', '.join(splits)}: choose one, as hf:{repo}::{splits[0]}.")
        return dict.fromkeys(splits) if set(stored.values()) == {"train"} else stored

    def _file_tables(self, address: str, stem: str, split: str | None) -> Iterator[RawTable]:
        from huggingface_hub import HfFileSystem

        hub, path = HfFileSystem(), PurePosixPath(address)
        size = hub.info(address)["size"]
        with hub.open(address, "rb", block_size=0) as stream:
            source = Source(stream, path.name, size, self._options.encoding, self._warn)
            for table in files.tables(source, stem, files.split_name(path)[1], ColumnRecogniser(self._options)):
                yield replace(table, split=split)

    def _preset_tables(self, preset: _Preset) -> Iterator[RawTable]:
        config, split = self._config, self._split
        wanted = [{"validation": "valid"}.get(split, split)] if split else list(preset.splits)
        if "{split}" not in preset.file and wanted != list(preset.splits):
            raise InputError(f"{preset.repo} has only the split train: leave the split out.")
        if not preset.config and config not in ("", "default", "raid", "raid_test"):
            raise InputError(f"{preset.repo} has no config {config}. For a split, give hf:{preset.repo}::{config}.")
        for name, stored in self._stored_splits(["test"] if config == "raid_test" else wanted).items():
            file = preset.file.format(config=config or preset.config, split=name)
            yield from self._file_tables(f"datasets/{preset.repo}/{file}", file.partition(".")[0], stored)

    def _library_tables(self) -> Iterator[RawTable]:
        import datasets

        # Otherwise the library reports each use to a counter and a preview service, whatever HF_ENDPOINT says.
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
        builder = datasets.load_dataset_builder(self._repo, self._config or None)
        addresses = {str(key): value for key, value in builder.config.data_files.items()}
        if self._split and self._split not in addresses:
            raise InputError(f"{self._repo} has no split {self._split}. Choose from: {', '.join(addresses)}.")
        for part, stored in self._stored_splits([self._split] if self._split else list(addresses)).items():
            suffixes = {files.split_name(PurePosixPath(address))[1] for address in addresses[part]}
            if suffixes <= {".csv", ".tsv", ".jsonl"} and not getattr(builder.config, "column_names", None):
                # Our own readers keep the text NA and the id 007, and give the line of a bad row.
                for number, address in enumerate(addresses[part], 1):
                    stem = f"{part}-{number}" if len(addresses[part]) > 1 else part
                    for table in self._file_tables(address, stem, stored):
                        yield replace(table, class_names=_class_names(builder.info))
            else:
                table = _memory_table(builder.as_streaming_dataset(part), part)
                yield replace(table, file=f"{self._repo}, split {part}", split=stored)
