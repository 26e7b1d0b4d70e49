"""Bytes to lines of text, whichever common encoding they were saved in, and within stated limits.

`chardet` chooses among Unicode, the Windows code pages, ISO 8859-2, KOI8-R and the usual East Asian encodings. In
doubt, reading stops and asks for `--encoding`. DOS and old Mac encodings must always be named.

| What | Limit |
|---|---|
| a jsonl, csv, tsv or parquet file | 64 GiB |
| any other file | 1 GiB, and 2 GiB unpacked for xlsx, docx and odt |
| unpacking, once over 128 MiB | 200 times the file's size |
| a line; a sheet | 67 million characters; 100 million cells |
| a text; nesting | 1,000,000 characters; 64 levels |

A text format may end in `.gz`. Hidden sheets are left out, and XML that declares an entity is refused. A file that was
cut short gives its whole records and a warning, but a cut between two lines leaves no trace.
"""

import codecs
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

import chardet

from mgt_core.contracts import InputError
from mgt_core.store.files import VISITOR_LIMITS

MIB = 1024**2
MAX_STREAMED_BYTES = 64 * 1024 * MIB
MAX_WHOLE_BYTES = 1024 * MIB
"""For the formats that must be held in memory whole."""
_LONE_RETURN = re.compile(r"\r(?!\n)")
MAX_LINE_CHARACTERS = 64 * MIB
MAX_PACKING = 200
"""Text packs to about a third of its size, and markup to a twentieth."""
ALWAYS_UNPACKED_BYTES = 128 * MIB

_GZIP = b"\x1f\x8b"
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-2"),
)
"""Those that people still save in. If it may choose a DOS or Mac encoding too, chardet misreads Windows-1252."""
_LEAST_CONFIDENCE = 0.01
"""Right answers about a single line come with about 0.05, and answers about noise with about 0.001."""
_MOST_USED, _CLOSE = ("cp1252", "cp1250"), 0.7
"""A word such as naïve can put a rarer encoding just ahead of one of these, which is too close to call."""
_LONG_ASCII = re.compile(rb"(?<![\t-~])([\t-~]{30})[\t-~]+([\t-~]{30})")
"""What is kept tells the language. With much more, the English around a foreign word would outweigh it."""
_BEYOND_ASCII = re.compile(r"\S{0,20}[^\0-\x7f]\S{0,20}")
SPOILT = "\udcff"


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
        """Refuse a file, or a part of it of this `size`, that is over the limit."""
        if (size or self.size) > limit:
            raise UnreadableFile(
                f"{self.name} is over the limit of {limit // MIB:,} MiB for its format: "
                "split it, or save it as JSON Lines."
            )

    def check_unpacked(self, unpacked: int, limit: int) -> None:
        """Refuse a file that unpacks to too many bytes, or to too many for its size."""
        if (visitor_limits := VISITOR_LIMITS.get()) and unpacked > visitor_limits.unpacked_bytes:
            raise UnreadableFile(
                f"{self.name} unpacks to over the {visitor_limits.unpacked_bytes / 1e6:g} MB that this server reads: "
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


class WindowsLine(str):
    """A line whose end was two characters in the file."""

    __slots__ = ()


def lines(source: Source, limit: int = MAX_STREAMED_BYTES) -> Iterator[str]:
    """Each line with a plain line end. Bytes that have no meaning become surrogates, which spoil only their row.

    The last line of an archive that was cut is such a line.
    """
    raw, line_ends = _Bytes(source, limit), io.IncrementalNewlineDecoder(None, translate=False)
    number, unfinished = 0, ""
    for index, block in enumerate(_decoded(raw, source)):
        text = line_ends.decode(block if index else block.removeprefix("\ufeff"))
        *finished, rest = (_LONE_RETURN.sub("\n", text) if "\r" in text else text).split("\n")
        for line in finished:
            yield WindowsLine(unfinished + line[:-1] + "\n") if line.endswith("\r") else unfinished + line + "\n"
            number, unfinished = number + 1, ""
        unfinished += rest
        if limit == MAX_STREAMED_BYTES and len(unfinished) >= MAX_LINE_CHARACTERS:
            raise UnreadableFile(
                f"{source.name}, line {number + 1}, is over the limit of {MAX_LINE_CHARACTERS:,} characters: "
                "put each record on a line of its own."
            )
    if last := unfinished + line_ends.decode("", final=True).replace("\r", "\n"):
        number += 1
        yield last + SPOILT if raw.cut and not last.endswith("\n") else last
    if raw.cut:
        source.warn(f"{source.name} is an incomplete gzip file: only its first {number:,} lines could be read.")


def whole(source: Source) -> str:
    """All the text, for a format that cannot be read line by line."""
    return "".join(lines(source, MAX_WHOLE_BYTES))


class _Bytes:
    """A source's bytes, unpacked if they are gzip. A cut archive gives what it has. The stream closes with it."""

    def __init__(self, source: Source, limit: int) -> None:
        source.check_size(limit)
        self._source, self._limit, self._total, self.cut = source, limit, 0, False
        buffered = io.BufferedReader(cast(io.RawIOBase, source.stream), MIB)
        self._packed = buffered.peek(2).startswith(_GZIP)
        self._stream = gzip.GzipFile(fileobj=buffered) if self._packed else buffered

    def block(self) -> bytes:
        """The next MiB, or all that is left."""
        block = bytearray()
        try:
            while not self.cut and len(block) < MIB and (more := self._stream.read1(MIB - len(block))):
                block += more
        except EOFError:
            self.cut = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UnreadableFile(f"{self._source.name} is a damaged gzip file ({error}): get it again.") from error
        self._total += len(block)
        if self._packed:
            self._source.check_unpacked(self._total, self._limit)
        return bytes(block)


def _encoding(sample: bytes, source: Source) -> str:
    """A file in Unicode is read as that whatever the user names, because a folder may hold files of both kinds."""
    # chardet weighs only a sample's start, so the long stretches that are the same in every encoding are cut out.
    sample = _LONG_ASCII.sub(rb"\1\2", sample)
    best, *rivals = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    encoding = best["encoding"] if best["confidence"] >= _LEAST_CONFIDENCE else None
    if encoding and encoding.startswith("utf"):
        return encoding
    if source.encoding or encoding == "ascii":
        return source.encoding or "utf-8"
    if _is_mostly_utf8(sample):
        raise UnreadableFile(
            f"{source.name} is partly UTF-8, and partly damaged or in another encoding. Save it again as UTF-8, or "
            "pass --encoding utf-8 to skip the texts that are not."
        )
    if not encoding:
        raise UnreadableFile(
            f"{source.name} is not a plain text file, or its encoding cannot be told. Check its ending, save it as "
            "UTF-8, or name its encoding with --encoding, such as cp1251 or gbk."
        )
    reading = f"{encoding} ({_words(sample, encoding)})"
    close = {rival["encoding"] for rival in rivals if rival["confidence"] >= _CLOSE * best["confidence"]}
    for usual in itertools.takewhile(lambda name: name != encoding, _MOST_USED):
        if usual in close and sample.decode(usual, "ignore") != sample.decode(encoding, "ignore"):
            raise UnreadableFile(
                f"{source.name} could be in {reading} or in {usual} ({_words(sample, usual)}). "
                "Save it as UTF-8, or name its encoding with --encoding."
            )
    source.warn(f"{source.name} is not UTF-8, and was read as {reading}. If that is wrong, pass --encoding.")
    return encoding


def _words(sample: bytes, encoding: str) -> str:
    """A few words by which the user can tell whether the encoding is right."""
    return " … ".join(_BEYOND_ASCII.findall(sample[:1000].decode(encoding, "ignore"))[:3])


def _is_mostly_utf8(sample: bytes) -> bool:
    """One bad byte makes chardet rule out UTF-8, and any other encoding would then garble all the rest."""
    valid = sample.decode("utf-8", "ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= len(sample) - len(valid.encode()) > 0


def _decoded(raw: _Bytes, source: Source) -> Iterator[str]:
    """Blocks of text. A file may be plain ASCII for gigabytes, so its encoding is settled where that ends."""
    decoder, settled = codecs.getincrementaldecoder(source.encoding or "utf-8")("mgt-spoil"), False
    try:
        while block := raw.block():
            if not settled and (not block.isascii() or b"\0" in block):
                block += raw.block()  # the first such character may lie at the block's very end
                decoder, settled = codecs.getincrementaldecoder(_encoding(block, source))("mgt-spoil"), True
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise UnreadableFile(f"{source.name} cannot be decoded ({error}): correct --encoding.") from error


codecs.register_error("mgt-spoil", lambda error: (SPOILT, cast(UnicodeDecodeError, error).end))
