"""Documents as people bring them, on synthetic text: printed lines, scans and locked files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgt_core.contracts import InputError
from mgt_core.data.formats.documents.layout import Piece, paragraphs
from tests import synthetic
from tests.data import writers

PARAGRAPHS = [synthetic.text(n, sentences=5 + n) for n in range(6)]
LOCKED = f"/ID [<00><00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"


def reflow(pages):
    lines = ([line.strip() for line in page.splitlines() if line.strip()] for page in pages)
    pieces = [[Piece(line, 0, 6 * len(line), 14 * n, 12) for n, line in enumerate(page)] for page in lines]
    return "\n\n".join(text for text, _ in paragraphs(pieces))


@pytest.mark.parametrize(("width", "height"), [(40, 7), (60, 9), (75, 15)])
def test_a_printed_essay_reads_as_it_was_written(width, height, tmp_path):
    lines = writers.printed(tmp_path / "essay.pdf", PARAGRAPHS, width, height)
    text = writers.read(tmp_path / "essay.pdf", pytest.fail)
    assert any(line.endswith("-") for line in lines)
    assert text.split() == " ".join(PARAGRAPHS).split()
    assert 1 < len(text.split("\n")) < 2 * len(PARAGRAPHS)
    assert all(any(each.startswith(part[:40]) for each in PARAGRAPHS) for part in text.split("\n\n"))


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("an inter-\nnational fair", "an international fair"),
        ("a well-\nknown fact", "a well-known fact"),
        ("she al-\nso left", "she also left"),
        ("an e-\nmail, and an e-mail", "an e-mail, and an e-mail"),
        ("long-\nstanding, so longstanding", "longstanding, so longstanding"),
        ("the Franco-\nPrussian war", "the Franco-Prussian war"),
        ("from 1990-\n1995 onwards", "from 1990-1995 onwards"),
        ("state-of-\nthe-art tools", "state-of-the-art tools"),
        ("a pause -\nthen words", "a pause - then words"),
        ("第一行的文字\n第二行的文字", "第一行的文字第二行的文字"),
    ],
)
def test_only_a_hyphen_that_the_printer_added_is_removed(page, expected):
    assert reflow([page]) == expected


@given(st.lists(st.text("ab1 -.\n", max_size=60), max_size=4))
def test_reflowing_invents_no_letter(pages):
    kept = iter("".join(pages))
    assert all(letter in kept for letter in reflow(pages) if not letter.isspace())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: writers.pdf(path, ""), "may be a scan"),
        (lambda path: path.write_bytes(b"%PDF-1.4 and no more"), "damaged"),
        (
            lambda path: writers.pdf(
                path,
                "Text.",
                trailer=LOCKED,
            ),
            "is encrypted",
        ),
    ],
)
def test_a_pdf_that_cannot_be_read_says_why(write, message, tmp_path):
    write(tmp_path / "essay.pdf")
    with pytest.raises(InputError, match=message):
        writers.read(tmp_path / "essay.pdf", pytest.fail)


def test_an_encrypted_word_document_says_so(tmp_path):
    (tmp_path / "essay.docx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600))
    with pytest.raises(InputError, match="is encrypted"):
        writers.read(tmp_path / "essay.docx", pytest.fail)
