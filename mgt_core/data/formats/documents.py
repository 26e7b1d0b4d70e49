"""Documents: one file, one text."""

import threading
from collections.abc import Callable
from contextlib import closing

from mgt_core.data.formats.decoding import MAX_WHOLE_BYTES, Source, UnreadableFile, whole
from mgt_core.data.formats.reflow import reflow
from mgt_core.store.confinement import CONFINEMENT

_OLD_CONTAINER = bytes.fromhex("d0cf11e0")
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}
_PDFIUM = threading.Lock()
"""Two threads inside it can crash the process, or get each other's text."""


def _word(source: Source) -> str:
    """The body as it reads with tracked changes accepted: tables included, but not headers, notes or text boxes."""
    import docx

    if source.stream.read(len(_OLD_CONTAINER)) == _OLD_CONTAINER:
        raise UnreadableFile(
            f"{source.name} is encrypted, or in the old .doc format: save it as .docx, with no password."
        )
    with source.parsed_as("a Word document"):
        source.check_archive()
        blocks = docx.Document(source.stream).element.body.xpath(".//w:p[not(ancestor::w:txbxContent)]")
    paragraphs = (
        "".join(
            (part.text or "") if part.tag == f"{_WORD}t" else _WORD_MARKS.get(part.tag, "")
            for part in paragraph.xpath(".//w:r[not(ancestor::w:txbxContent or ancestor::w:moveFrom)]/*")
        )
        for paragraph in blocks
    )
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph.strip())


def _pdf(source: Source) -> str:
    import pypdfium2

    source.check_size(MAX_WHOLE_BYTES)
    pages, confinement = list[str](), CONFINEMENT.get()
    with _PDFIUM, source.parsed_as("a PDF"), closing(pypdfium2.PdfDocument(source.stream.read())) as document:
        for page in document:
            pages.append(page.get_textpage().get_text_bounded())
            if confinement:  # reflowing drops far less than half
                confinement.check(0, sum(map(len, pages)) // 2)
    if not any(map(str.strip, pages)):
        raise UnreadableFile(f"{source.name} holds no text, so it may be a scan: run text recognition on it first.")
    if blank := sum(not page.strip() for page in pages):
        source.warn(f"{blank:,} of the {len(pages):,} pages of {source.name} hold no text. They may be scans.")
    # PDFium joins the lines of a word that was broken, and marks its hyphen with one of these two.
    return reflow([page.replace("\x02", "-\n").replace("\ufffe", "-\n") for page in pages])


def plain(source: Source) -> str:
    """The whitespace at a file's ends comes from its editor, and other formats have none."""
    return whole(source).strip()


READERS: dict[str, Callable[[Source], str]] = {".txt": plain, ".md": plain, ".docx": _word, ".pdf": _pdf}
