"""Which reader a document calls for. Its first bytes count for more than its name, as people rename files."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from zipfile import BadZipFile, ZipFile

from mgt_core.data.formats.decoding import Source, UnreadableFile, whole
from mgt_core.data.formats.documents import markup, office, pdf, web
from mgt_core.data.formats.documents.pages import Pages
from mgt_core.text.left_out import Document, from_markdown

_READERS: dict[str, Callable[[Source, Pages], None]] = {
    ".docx": office.read_word,
    ".odt": office.read_open_document,
    ".rtf": markup.read_rtf,
    ".pdf": pdf.read_pdf,
    ".html": web.read_html,
    ".htm": web.read_html,
    ".tex": markup.read_latex,
    ".eml": web.read_email,
}
_PLAIN = (".txt", ".md", ".markdown")
SUFFIXES = (*_PLAIN, *_READERS)
_OTHER_NAMES = {"": ".txt", ".text": ".txt", ".doc": ".docx", ".docm": ".docx", ".xhtml": ".html", ".mht": ".eml"}
_OPENINGS = {
    b"%pdf-": ".pdf",
    b"{\\rtf": ".rtf",
    b"<!doctype html": ".html",
    b"<html": ".html",
    b"mime-version:": ".eml",
}
_PICTURES = (".jpg", ".jpeg", ".png", ".heic", ".tif", ".tiff", ".gif", ".webp", ".bmp")
_MOST_EMBEDDED = 50


def read_document(source: Source, suffix: str) -> Document:
    """The text of a file with this ending, with the parts that are not the writer's prose marked as left out."""
    if (suffix := _format_of(source, suffix)) in _PLAIN:
        # The whitespace at its ends comes from its editor: other formats have none.
        return from_markdown(whole(source).strip())
    count = 0

    def embed(pages: Pages, name: str, content: bytes) -> None:
        nonlocal count
        inner = replace(source, stream=io.BytesIO(content), name=PurePath(name).name, size=len(content), encoding=None)
        if (count := count + 1) > _MOST_EMBEDDED:
            raise UnreadableFile(f"{source.name} holds over {_MOST_EMBEDDED} other files: give them one by one.")
        try:
            if (kind := _format_of(inner, PurePath(name).suffix.lower())) in _PLAIN:
                pages.add(from_markdown(whole(inner).strip()))
            else:
                _READERS[kind](inner, pages)
        except UnreadableFile as error:
            pages.cautions.append(f"A file inside it was not read. {error}")

    _READERS[suffix](source, pages := Pages(embed))
    return pages.document()


def _format_of(source: Source, suffix: str) -> str:
    opening = source.stream.read(64).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    by_name = _OTHER_NAMES.get(suffix, suffix)
    found = next((kind for start, kind in _OPENINGS.items() if opening.startswith(start)), by_name)
    if found not in SUFFIXES:
        fix = "Run text recognition on it" if suffix in _PICTURES else f"Save it as one of {', '.join(SUFFIXES)}"
        raise UnreadableFile(f"{source.name} is not in a format that can be read as a document. {fix}.")
    if opening.startswith(b"pk\3\4"):
        with suppress(BadZipFile):  # its reader will say that it is damaged
            names = ZipFile(source.stream).namelist()
            found = ".odt" if "content.xml" in names else ".docx" if "[Content_Types].xml" in names else found
    source.stream.seek(0)
    return found
