"""From whatever is handed to `detect` to a list of documents: texts, files, folders, zip archives and tables.

A zip may hold 20,000 files and 16 GiB, and may not unpack to over 200 times its size. One document may have 256 MiB.
Hidden files, lock files and `__MACOSX` are skipped. In a table, a column such as `name` or `student` names the rows.
"""

import hashlib
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import free_id
from mgt_core.data.formats import files
from mgt_core.data.formats.decoding import MIB, Source, UnreadableFile
from mgt_core.data.formats.documents.readers import read_document
from mgt_core.data.loading import load
from mgt_core.data.names import normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.sources import LITTER, is_table, walk
from mgt_core.store.files import VISITOR_LIMITS, expand, is_folder
from mgt_core.text.left_out import Document, from_markdown
from mgt_core.text.segment import MAX_TEXT_CHARACTERS

Text = str | os.PathLike[str]
Texts = Text | Iterable[Any]
MOST_MEMBERS, MOST_UNPACKED_BYTES, LARGEST_FILE_BYTES = 20_000, 16 * 1024 * MIB, 256 * MIB
"""For an archive with all the archives inside it, and for one document."""
_DEEPEST = 3
_NAME_COLUMNS = ("name", "student", "student_name", "full_name", "file", "filename", "file_name", "title")
_UTF8_NAMES, _ENCRYPTED = 0x800, 0x1
_Open = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Submission:
    """One document, which is read only when it is asked for. `read` raises `UnreadableFile` with the reason."""

    name: str
    sha256: str | None
    """Of the file, or of a typed text's UTF-8 form. A file that cannot be opened has none."""
    read: Callable[[], Document]
    columns: Mapping[str, Any]
    """Those of its row in a table. For a file in a folder or an archive, `folder` is the first folder on its way."""


class Submissions(ExitStack):
    """Lists documents. Archives stay open until the block ends, and nothing is ever unpacked onto the disk."""

    def __init__(self, options: ReadOptions, monitor: Monitor) -> None:
        super().__init__()
        self._options, self._monitor = options, monitor
        self._members = self._unpacked = 0
        self._whole: Source | None = None
        """The outermost archive, whose limits hold for all that it holds together."""

    def of(self, given: Texts) -> list[Submission]:
        """Each under a name of its own. A string is a text, and a `Path` is a file or a folder."""
        items = [given] if isinstance(given, str | os.PathLike) or is_table(given) else list(given)
        are_rows = items and all(isinstance(item, Mapping | Record) for item in items)
        found, names = list[Submission](), set[str]()
        for number, item in enumerate([items] if are_rows else items, 1):
            for each in self._table(item, "") if are_rows else self._item(number, item):
                found.append(replace(each, name=free_id(each.name, names)))
                self._monitor.check()
                if visitor_limits := VISITOR_LIMITS.get():
                    visitor_limits.check(len(found), 0)
        if not found:
            raise InputError("There is no text to judge: give a text, or a file or a folder that holds some.")
        return found

    def _item(self, number: int, item: Any) -> Iterator[Submission]:
        if isinstance(item, str):
            yield _typed(f"text {number}", item, {})
        elif is_table(item):
            yield from self._table(item, "")
        elif not isinstance(item, os.PathLike):
            raise InputError(f"Item {number} is of type {type(item).__name__}: give a string, a Path or a table.")
        elif is_folder(path := expand(item)):
            inside = [file.relative_to(path) for file in sorted(walk(path, self._monitor.warn))]
            for file, folder in zip(inside, _first_folders(inside), strict=True):
                yield from self._on_disk(os.path.join(item, file), path / file, folder)  # noqa: PTH118 - as it was typed
        elif not os.path.exists(path):  # noqa: PTH110 - it accepts a name that is too long
            raise InputError(f"Cannot read {str(path)[:300]}: there is no such file or folder. Check the path.")
        elif files.split_name(path)[1] in files.TABLE_SUFFIXES:
            yield from self._table(path, f"{os.fspath(item)}: ")
        elif path.is_file():
            yield from self._on_disk(os.fspath(item), path, None)
        else:  # a pipe can be read only once
            content = path.read_bytes()
            yield from self._file(os.fspath(item), partial(io.BytesIO, content), len(content), None, 0)

    def _table(self, table: Any, prefix: str) -> Iterator[Submission]:
        dataset = load(table, self._options, self._monitor)
        for record in dataset:
            columns = {normal(key): value for key, value in record.meta.items()}
            name = next((str(columns[key]) for key in _NAME_COLUMNS if columns.get(key) not in (None, "")), record.id)
            yield _typed(prefix + name, record.text, columns | {"group": record.group, "source": record.source})
        for row in dataset.skipped:
            yield _unread(f"{prefix}{row.where}", row.reason)

    def _on_disk(self, name: str, path: Path, folder: str | None) -> Iterator[Submission]:
        if not path.is_file():
            yield _unread(name, "it is a broken link, or no ordinary file")
            return
        self._members = self._unpacked = 0
        yield from self._file(name, lambda: path.open("rb"), path.stat().st_size, folder, 0)

    def _file(self, name: str, opened: _Open, size: int, folder: str | None, depth: int) -> Iterator[Submission]:
        suffix = files.split_name(PurePath(name))[1]
        try:
            if suffix == ".zip" and not depth:
                yield from self._archive(name, self.enter_context(opened()), depth)
            elif size > LARGEST_FILE_BYTES:
                yield _unread(
                    name, f"it is over the limit of {LARGEST_FILE_BYTES // MIB} MiB: save it without pictures"
                )
            elif suffix == ".zip" and depth < _DEEPEST:
                with opened() as stream:
                    members = list(self._archive(name, io.BytesIO(stream.read()), depth))
                yield from (replace(each, columns={"folder": folder}) for each in members)
            elif suffix in files.TABLE_SUFFIXES:
                yield _unread(name, "it is a table: to judge its rows, give this file by itself")
            else:
                with opened() as stream:
                    sha256 = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
                yield Submission(name, sha256, partial(self._read, name, suffix, opened), {"folder": folder})
        except UnreadableFile as error:
            yield _unread(name, f"it{str(error).removeprefix(name).rstrip('.')}")
        except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            yield _unread(name, f"it cannot be unpacked, and may be damaged ({error}): download or pack it again")
        except OSError as error:
            yield _unread(name, f"it cannot be opened ({error.strerror}): check its permissions")

    def _archive(self, name: str, stream: IO[bytes], depth: int) -> Iterator[Submission]:
        archive = ZipFile(stream)
        count = self._members + len(archive.infolist())
        unpacked = self._unpacked + sum(member.file_size for member in archive.infolist())
        if count > MOST_MEMBERS or unpacked > MOST_UNPACKED_BYTES:
            raise UnreadableFile(
                f"{name} is over the limit of {MOST_MEMBERS:,} files or {MOST_UNPACKED_BYTES // 1024 // MIB} GiB for "
                "an archive: split it, or unpack it and give its folder."
            )
        self._whole = (
            self._whole if depth else Source(stream, name, stream.seek(0, os.SEEK_END), None, self._monitor.warn)
        )
        assert self._whole
        replace(self._whole, name=name).check_unpacked(unpacked, MOST_UNPACKED_BYTES)
        self._members, self._unpacked = count, unpacked
        named = ((_path_of(member), member) for member in archive.infolist() if not member.is_dir())
        members = [pair for pair in named if not any(LITTER.fullmatch(part.lower()) for part in pair[0].parts)]
        members.sort(key=lambda pair: pair[0])
        if not members:
            yield _unread(name, "it is an archive that holds no file")
        for (path, member), folder in zip(members, _first_folders([path for path, _ in members]), strict=True):
            if member.flag_bits & _ENCRYPTED:
                yield _unread(f"{name}/{path}", "it is encrypted inside the archive: unpack that with its password")
            else:
                yield from self._file(
                    f"{name}/{path}", partial(archive.open, member), member.file_size, folder, depth + 1
                )

    def _read(self, name: str, suffix: str, opened: _Open) -> Document:
        with opened() as stream:
            content, warnings = stream.read(), list[str]()
        document = read_document(
            Source(io.BytesIO(content), name, len(content), self._options.encoding, warnings.append), suffix
        )
        if len(document.text) > MAX_TEXT_CHARACTERS:
            raise UnreadableFile(f"{name} is over the limit of {MAX_TEXT_CHARACTERS:,} characters: split it.")
        cautions = (warning.replace(name, "the file") for warning in warnings)
        return replace(document, cautions=(*document.cautions, *(text[0].upper() + text[1:] for text in cautions)))


def _typed(name: str, text: str, columns: Mapping[str, Any]) -> Submission:
    sha256 = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return Submission(name, sha256, partial(from_markdown, text), columns)


def _unread(name: str, reason: str) -> Submission:
    def refuse() -> Document:
        raise UnreadableFile(f"{name}: {reason}.")

    return Submission(name, None, refuse, {})


def _path_of(member: ZipInfo) -> PurePosixPath:
    """A Mac writes names in UTF-8 without saying so, and Windows has used backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAMES and "\ufffd" not in (again := name.encode("cp437").decode(errors="replace")):
        name = again
    return PurePosixPath(*(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")))


def _first_folders(paths: Iterable[PurePath]) -> list[str | None]:
    """The first folder on each path's way that not all the paths share."""
    folders = [path.parent.parts for path in paths]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    return [parts[shared] if parts[shared:] else None for parts in folders]
