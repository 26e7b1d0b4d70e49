"""Bytes to lines of text, whichever common encoding they were saved in, and within stated limits."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, cast

from mgt_core.contracts import InputError
from mgt_core.store.confinement import CONFINEMENT

MIB = 1024**2
MAX_STREAMED_BYTES = 64 * 1024 * MIB
MAX_WHOLE_BYTES = 1024 * MIB
"""For the formats that must be held in memory whole."""
MAX_LINE_CHARACTERS = 64 * MIB
MAX_PACKING = 200
"""Text packs to about a third of its size, and markup to a twentieth."""
ALWAYS_UNPACKED_BYTES = 128 * MIB

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY_STARTS = (b"%PDF", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")
_GZIP = b"\x1f\x8b"
_UNDECODED = re.compile("[\udc80-\udcff]")
# Western languages seldom have two accented letters in a row. Other scripts, misread, have little else.
_OTHER_SCRIPT = re.compile("[\udcc0-\udcff][\udca0-\udcff]{3}")


class UnreadableFile(InputError):
    """A file is damaged, too large, or holds no data set."""


@dataclass(frozen=True)
class Source:
    """An open file, with the name and size that messages and limits need."""

    stream: IO[bytes]
    name: str
    size: int
    encoding: str | None
    warn: Callable[[str], None]

    def check_size(self, limit: int, size: int | None = None) -> None:
        if (size or self.size) > limit:
            raise UnreadableFile(
                f"{self.name} is over the limit of {limit // MIB:,} MiB for its format: "
                "split it, or save it as JSON Lines."
            )

    def check_unpacked(self, unpacked: int, limit: int) -> None:
        if (confinement := CONFINEMENT.get()) and unpacked > confinement.unpacked_bytes:
            raise UnreadableFile(
                f"{self.name} unpacks to over the {confinement.unpacked_bytes / 1e6:g} MB that this server reads: "
                "give a smaller file."
            )
        if unpacked > ALWAYS_UNPACKED_BYTES and unpacked > MAX_PACKING * self.size:
            raise UnreadableFile(
                f"{self.name} unpacks to more than {MAX_PACKING} times its size, which is over the limit. "
                "If you trust it, unpack it or save it as plain text."
            )
        self.check_size(limit, unpacked)

    @contextmanager
    def parsed_as(self, kind: str) -> Iterator[None]:
        """Libraries for binary formats raise all manner of errors on a damaged file, and those in Rust panic."""
        try:
            yield
        except BaseException as error:
            damage = isinstance(error, Exception) or type(error).__name__ == "PanicException"
            if isinstance(error, InputError | ImportError) or not damage:
                raise
            if "password" in str(error).lower():
                raise UnreadableFile(f"{self.name} is encrypted: save a copy without its password.") from error
            raise UnreadableFile(
                f"{self.name} cannot be read as {kind}, and may be damaged "
                f"({str(error)[:150] or type(error).__name__}): save it again."
            ) from error

    def check_archive(self) -> None:
        """Apply the limits to a format that is read whole, and may be a zip archive inside."""
        self.check_size(MAX_WHOLE_BYTES)
        if zipfile.is_zipfile(self.stream):
            with zipfile.ZipFile(self.stream) as archive:
                self.check_unpacked(sum(item.file_size for item in archive.infolist()), 2 * MAX_WHOLE_BYTES)
        self.stream.seek(0)


class _Bytes(io.RawIOBase):
    """A source's bytes, unpacked if they are gzip. A cut archive gives what it has."""

    def __init__(self, source: Source, limit: int) -> None:
        source.check_size(limit)
        self._source, self._limit, self._total = source, limit, 0
        self._stream: Any = io.BufferedReader(_Plain(source.stream), MIB)
        self._packed = self._stream.peek(2).startswith(_GZIP)
        if self._packed:
            self._stream = gzip.GzipFile(fileobj=self._stream)
        self.cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = 0
        try:
            while not self.cut and count < len(buffer) and (more := self._stream.readinto1(memoryview(buffer)[count:])):
                count += more
        except EOFError:
            self.cut = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UnreadableFile(f"{self._source.name} is a damaged gzip file ({error}): get it again.") from error
        self._total += count
        if self._packed:
            self._source.check_unpacked(self._total, self._limit)
        return count


class _Plain(io.RawIOBase):
    """Gives any object with `read`, such as a download, the interface that buffering needs."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _encoding(start: bytes, source: Source) -> str:
    if marked := next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None):
        return marked
    if source.encoding:
        return source.encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    if start.startswith(_BINARY_STARTS) or even + odd > len(start) / 50:
        raise UnreadableFile(f"{source.name} is not a plain text file: check its ending, or save it as UTF-8 text.")
    return "utf-8"


def lines(source: Source, limit: int = MAX_STREAMED_BYTES) -> Iterator[str]:
    """Each line with a plain line end. Bytes that have no meaning stay as surrogates, which spoil only their row.

    The last line of an archive that was cut is such a line.
    """
    raw = _Bytes(source, limit)
    buffered = io.BufferedReader(raw, MIB)
    start = buffered.peek(MIB)
    encoding = _encoding(start[:4096], source)
    errors = "mgt-spoil" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    text = io.TextIOWrapper(cast(IO[bytes], buffered), encoding, errors)
    number, warned = 0, False
    western = encoding == "utf-8" and not source.encoding and _is_western(start)
    while line := text.readline(MAX_LINE_CHARACTERS if limit == MAX_STREAMED_BYTES else limit):
        number += 1
        if len(line) == MAX_LINE_CHARACTERS:
            raise UnreadableFile(
                f"{source.name}, line {number}, is over the limit of {MAX_LINE_CHARACTERS:,} characters: "
                "put each record on a line of its own."
            )
        if not line.isascii():
            line = line.removeprefix("\ufeff") if number == 1 else line
            # A file that is plain ASCII at first may still turn out not to be UTF-8.
            if western or (encoding == "utf-8" and _UNDECODED.search(line) and _UNDECODED.sub("", line).isascii()):
                line = _as_western(line, number, source)
                if not warned:
                    source.warn(f"{source.name} is not UTF-8 and was read as Windows-1252. If not, pass --encoding.")
                warned = True
        yield line + "\udcff" if raw.cut and not line.endswith("\n") else line
    if raw.cut:
        source.warn(f"{source.name} is an incomplete gzip file: only its first {number:,} lines could be read.")


def _is_western(start: bytes) -> bool:
    """A few Western letters happen to form valid UTF-8, and damaged UTF-8 has a few invalid bytes. Most decide."""
    text = "" if start.isascii() or start.startswith(codecs.BOM_UTF8) else start.decode("utf-8", "surrogateescape")
    invalid = len(_UNDECODED.findall(text))
    return 0 < invalid >= len(text) - len(text.encode("ascii", "ignore")) - invalid


def _as_western(line: str, number: int, source: Source) -> str:
    if _OTHER_SCRIPT.search(line):
        raise UnreadableFile(
            f"{source.name}, line {number}, is neither UTF-8 nor Windows-1252: "
            "name its encoding with --encoding, such as cp1251 or gbk."
        )
    return line.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")


def whole(source: Source) -> str:
    return "".join(lines(source, MAX_WHOLE_BYTES))


codecs.register_error("mgt-spoil", lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))
