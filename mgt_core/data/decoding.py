"""Files to text, whichever common encoding they were saved in."""

import codecs
from collections.abc import Callable
from pathlib import Path

from mgt_core.contracts import InputError

MAX_FILE_BYTES = 2 * 1024**3
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_BINARY_STARTS = (b"%PDF", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")


def read_text(path: Path, warn: Callable[[str], None]) -> str:
    """A file's text, with Windows line ends turned into plain ones."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 1024**3} GiB: split it.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return decode(content, str(path), warn)


def decode(content: bytes, name: str, warn: Callable[[str], None]) -> str:
    encoding = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    if encoding is None and (content.startswith(_BINARY_STARTS) or b"\0" in content[:4096]):
        raise InputError(f"{name} is not a plain text file: save it as UTF-8 text.")
    try:
        # The incremental decoder lets a download end in the middle of a character.
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        text = decoder.decode(content)
        if decoder.getstate()[0]:
            warn(f"{name} ends in the middle of a character, which was left out.")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = InputError(f"{name}, line {line}, is not valid {encoding or 'utf-8'}: save it as UTF-8.")
        # Valid multi-byte characters elsewhere mean damaged UTF-8, which another encoding would garble.
        if encoding or not content.decode("utf-8", "ignore").isascii():
            raise problem from error
        try:
            text = content.decode("cp1252")
        except UnicodeDecodeError:
            raise problem from error
        warn(f"{name} is not UTF-8 and was read as Windows-1252. If it is neither, save it as UTF-8.")
    return text.replace("\r\n", "\n")
