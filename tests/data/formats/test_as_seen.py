"""Documents read as a person sees them, without what their writer did not compose. All texts are synthetic."""

import textwrap
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import InputError, Span
from mgt_core.text.left_out import Document, Wording, from_markdown
from tests import synthetic
from tests.data import writers
from tests.data.writers import at, drawn, opened, word_xml

ONE, TWO, THREE, QUOTED = (synthetic.text(n) for n in range(4))
BLOCKS = [
    (ONE, "prose"),
    (QUOTED, "quotation"),
    (TWO, "prose"),
    ("Nobody sees these words.", "hidden"),
    ("total = price * count; print(total, price, count); return total", "code"),
    ("Year,Boats\n1990,Twelve\n1991,Nine", "table"),
    (THREE, "prose"),
    ("References", "prose"),
    ("Miller, A. (1999). Rivers and stones. A Press.", "prose"),
    ("Baker, B. (2004). On lamps. Another Press.", "prose"),
]
SUFFIXES = ("docx", "eml", "html", "md", "odt", "pdf", "rtf", "tex", "txt")


@pytest.fixture(scope="module")
def essays(tmp_path_factory):
    return dict(zip(SUFFIXES, writers.every_format(tmp_path_factory.mktemp("essays"), BLOCKS), strict=True))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_one_essay_has_the_same_prose_in_every_format_and_verb(suffix, essays):
    document = opened(essays[suffix])
    assert document.prose.split() == f"{ONE} {TWO} {THREE}".split()
    labels = [span.label for span in document.left_out if span.label != "comment"]
    assert labels == ["quotation", "code", "table", "references"]
    is_hidden = suffix in ("docx", "html", "odt", "pdf", "rtf")
    assert ["4 words of hidden text" in each and "Nobody sees" in each for each in document.cautions] == [
        True
    ] * is_hidden
    assert mgt_core.load_data(essays[suffix]).records[0].text == document.prose


def test_it_gets_one_answer_whatever_its_format_or_its_name(essays, tmp_path):
    renamed = [tmp_path / name for name in ("a.TXT", "b.doc", "c", "d.pdf")]
    for file, suffix in zip(renamed, ("pdf", "rtf", "docx", "odt"), strict=True):
        file.write_bytes(essays[suffix].read_bytes())
    answers = mgt_core.detect([*essays.values(), *renamed])
    assert len({(answer.score, answer.verdict, answer.machine_share, answer.words) for answer in answers}) == 1
    assert answers[0].verdict


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


BOX = f"<w:txbxContent><w:p>{run('In a box.')}</w:p></w:txbxContent>"
STYLES = (
    '<w:styles NAMES><w:style w:styleId="A"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="B"><w:basedOn w:val="A"/></w:style></w:styles>'
)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("<w:del><w:r><w:br/><w:noBreakHyphen/><w:tab/><w:delText>gone</w:delText></w:r></w:del>", "ab"),
        (f"<w:ins>{run(' new ')}</w:ins><w:moveFrom>{run('moved')}</w:moveFrom>", "a new b"),
        ("<w:pPr><w:rPr><w:del/></w:rPr></w:pPr></w:p><w:p>", "ab"),
        (run("x", "<w:vanish/>") + run("y", '<w:vanish w:val="0"/>') + run("z", '<w:rStyle w:val="B"/>'), "ayb"),
        (run("x", '<w:color w:val="FFFFFF"/>') + run("y", '<w:sz w:val="2"/>'), "ab"),
        (run("x", '<w:color w:val="FFFFFF"/><w:shd w:fill="000000"/>'), "axb"),
        (f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click')}</w:sdtContent></w:sdt>", "ab"),
        (f"<w:r><w:ruby><w:rt>{run('kan')}</w:rt><w:rubyBase>{run('漢')}</w:rubyBase></w:ruby></w:r>", "a漢b"),
        (f"<mc:AlternateContent><mc:Choice/><mc:Fallback>{run('🙂')}</mc:Fallback></mc:AlternateContent>", "a🙂b"),
        (
            f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
            "</mc:AlternateContent></w:r>",
            "ab\n\nIn a box.",
        ),
        ("<m:oMath><m:r><m:t>x=1</m:t></m:r></m:oMath><w:r><w:instrText>PAGE</w:instrText></w:r>", "ax=1b"),
    ],
)
def test_word_text_is_what_word_shows(inside, expected, strict, tmp_path):
    links = "".join(f'<Relationship Id="{t}" Type="x/styles" Target="{t}"/>' for t in ("NULL", "#_top", "styles.xml"))
    body = f"<w:p>{run('a')}{inside}{run('b')}</w:p>"
    assert opened(word_xml(tmp_path / "a.docx", body, links, {"word/styles.xml": STYLES}, strict)).text == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("part.html", f"<html><p>{ONE}</p></html>"),
        ("part.rtf", f"{{\\rtf1 {ONE}}}"),
        ("part.dat", f"<!DOCTYPE html><p>{ONE}"),
        ("part.mht", f"MIME-Version: 1.0\nContent-Type: text/html\n\n<p>{ONE}</p>"),
    ],
)
def test_an_essay_in_an_embedded_part_of_a_word_file_is_read(name, content, tmp_path):
    link = f'<Relationship Id="c" Type="x/aFChunk" Target="/word/{name}"/>'
    body = f'<w:p>{run("The task.")}</w:p><w:altChunk r:id="c"/>'
    assert opened(word_xml(tmp_path / "a.docx", body, link, {f"word/{name}": content})).text == f"The task.\n\n{ONE}"


def test_an_essay_in_a_form_s_box_is_prose_and_the_form_is_not(tmp_path):
    cells = "".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in ("Your answer", ONE))
    assert opened(word_xml(tmp_path / "a.docx", f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>")).prose == ONE


def test_an_e_mail_is_read_with_its_attachments_and_names_those_that_are_not(essays, tmp_path):
    message = EmailMessage()
    message.set_content("Voilà.\n\n> Send it by Monday.\n\n-- \nA signature", charset="latin-1")
    for name, content in (("essay.docx", essays["docx"].read_bytes()), ("more.pages", b"?")):
        message.add_attachment(content, "application", "octet-stream", filename=name)
    (tmp_path / "a.eml").write_bytes(message.as_bytes())
    document = opened(tmp_path / "a.eml")
    assert document.prose.split() == f"Voilà. {ONE} {TWO} {THREE}".split()
    assert "more.pages is not in a format" in document.cautions[-1]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.rtf", rb"{\rtf1\ansi\ansicpg1252 caf\'e9 {\deleted no }\u-10179?\u-8638? {\*\x no}\v x\v0 b}", "café 🙂 b"),
        ("a.rtf", rb"{\rtf1{\colortbl;\red255\green255\blue255;}a{\cf1 x}b{\footnote no}\par c}", "ab\n\nc"),
        ("a.tex", rb"\section*{A} 5\% ``b''~\citep[p.~1]{x}.\footnote{no} \emph{c} % no", "A\n\n5% “b”. c"),
        ("a.html", b"<p>a&amp;<b>b</b><br>c<span hidden>x</span><!-- no --><div style='font-size:0'>y", "a&b\nc"),
        (
            "a.tex",
            b"% \\end{document}\n\\texttt{a} \\url{x%20y}b \\iffalse no\\fi\\vspace{1cm}\\textcolor{white}{x}",
            "a b",
        ),
        ("a.rtf", rb"{\rtf1{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}\cbpat2\cf1 a}", "a"),
        ("a.html", b"<p>a</p></body></html><html><title>no</title><p>b", "a\n\nb"),
        ("a.html", b"<font>" * 1500 + b"a", "a"),
        ("a.html", b"<style>/* c */ .t{display:none} .t.on{display:block}</style><p class='t on'>a<p class=t>x", "a"),
        ("a.html", b"<style>.x p{background:#000} @media print{p{display:none}} p{color:#fff}</style><p>a", "a"),
        ("a.html", b"<body style='background:#000;color:white'><p>a</p><nav>no</nav>", "a"),
    ],
)
def test_markup_is_never_scored(name, content, expected, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert opened(tmp_path / name).text == expected


LINES = textwrap.wrap(f"{ONE} {TWO}", 45)


def column(x, lines, top=700):
    return [at(x, top - 14 * n, line) for n, line in enumerate(lines)]


@pytest.mark.parametrize(("x", "every"), [(50, 1), (30, 5), (400, 1)])
@pytest.mark.parametrize("numbers_first", [False, True])
def test_line_numbers_stay_out_of_sentences(x, every, numbers_first, tmp_path):
    numbers = column(x, [str(n) if n % every == 0 else "" for n in range(1, len(LINES) + 1)])
    pairs = [part for pair in zip(numbers, column(72, LINES), strict=True) for part in pair]
    content = "".join([*numbers, *column(72, LINES)] if numbers_first else pairs)
    assert opened(drawn(tmp_path / "a.pdf", content)).prose.split() == " ".join(LINES).split()


@pytest.mark.parametrize("count", [2, 3])
def test_columns_keep_their_order_however_they_are_drawn(count, tmp_path):
    lines = textwrap.wrap(f"{ONE} {TWO} {THREE}", 100 // count)
    size, title = (
        -(-len(lines) // count),
        "A title that is long enough to run across the gap between all of the columns",
    )
    columns = [column(30 + 560 // count * n, lines[n * size : (n + 1) * size]) for n in range(count)]
    by_row = "".join(own[row] for row in range(size) for own in columns[::-1] if own[row:])
    last = ["and the last page", "has only a few", "short lines in all."]
    few = "".join([*column(30, last[:2]), *column(30 + 560 // count, last[2:])])
    document = opened(drawn(tmp_path / "a.pdf", by_row + at(100, 740, title), few))
    assert document.prose.split() == " ".join([title, *lines, *last]).split()


def test_a_turned_page_reads_from_its_top(tmp_path):
    content = "0 1 -1 0 792 0 cm " + "".join(column(72, LINES, 700))
    assert opened(drawn(tmp_path / "a.pdf", content, page="/Rotate 90")).text.split() == " ".join(LINES).split()


@pytest.mark.parametrize(
    ("extra", "is_seen"),
    [
        (at(72, 400, "Extra words.", settings="1 g"), False),
        (at(72, 400, "Extra words.", settings="3 Tr"), False),
        (at(72, 400, "Extra words.", size=1), False),
        ("q 60 380 200 50 re f Q " + at(72, 400, "Extra words.", settings="1 g"), True),
    ],
)
def test_a_pdf_s_unseen_text_is_reported_and_not_scored(extra, is_seen, tmp_path):
    document = opened(drawn(tmp_path / "a.pdf", "".join(column(72, LINES)) + extra))
    assert ("Extra words." in document.text, "Extra words." in "".join(document.cautions)) == (is_seen, not is_seen)


@pytest.mark.parametrize(
    "objects",
    [
        [f"<< /Subtype /Widget /FT /Tx /T (a) /Rect [72 100 500 600] /V ({ONE}) >>", "<< /Kids [90 0 R] /T (b) >>"],
        [
            "<< /Subtype /Widget /Parent 91 0 R /Rect [72 100 500 600] >>",
            f"<< /Kids [90 0 R] /FT /Tx /T (b) /V ({ONE}) >>",
        ],
        [f"<< /Subtype /FreeText /Rect [72 100 500 600] /Contents ({ONE}) >>", "<< /T (b) >>"],
    ],
)
def test_an_essay_that_was_typed_into_a_pdf_is_read(objects, tmp_path):
    form = {"page": "/Annots [90 0 R]", "catalog": "/AcroForm << /Fields [91 0 R] >>", "extra": objects}
    assert opened(drawn(tmp_path / "a.pdf", at(72, 700, "The task."), **form)).text == f"The task.\n\n{ONE}"


def test_a_bitmap_font_is_not_taken_for_tiny_type(tmp_path):
    glyph = writers.stream("50 0 0 0 45 70 d1 0 0 45 70 re f")
    kind = "/Subtype /Type3 /FontMatrix [1 0 0 1 0 0] /FontBBox [0 0 50 70] /FirstChar 97 /LastChar 98 /Widths [50 50]"
    font = f"<< /Type /Font {kind} /Encoding << /Differences [97 /a /b] >> /CharProcs << /a 91 0 R /b 91 0 R >> >>"
    content, resources = at(72, 700, "abba", "F3", 0.12), "/Resources << /Font << /F3 90 0 R >> >>"
    document = opened(drawn(tmp_path / "a.pdf", content, page=resources, extra=[font, glyph]))
    assert (document.text, document.cautions) == ("abba", ())


def remapped(path, text, codes):
    """A PDF whose font says that these bytes stand for these code points."""
    pairs = " ".join(f"<{ord(byte):02x}> <{code:04x}>" for byte, code in codes.items())
    cmap = f"1 begincodespacerange <00> <ff> endcodespacerange {len(codes)} beginbfchar {pairs} endbfchar"
    return drawn(path, "".join(column(72, textwrap.wrap(text))), font="/ToUnicode 90 0 R", extra=[writers.stream(cmap)])


@pytest.mark.parametrize("code", [0, 0xE000, 0xFFFD])
def test_a_ligature_without_letters_is_spelt_out_and_announced(code, tmp_path):
    text = f"{ONE} The first five officers flew off in a different direction."
    lost = text.replace("ffi", "¤").replace("fi", "¢").replace("fl", "£").replace("ff", "¥")
    document = opened(remapped(tmp_path / "a.pdf", lost, dict.fromkeys("¤¢£¥", code)))
    assert (document.text.split(), "In 6 words" in document.cautions[0]) == (text.split(), True)


@pytest.mark.parametrize("first", [0xE000, 0x01, 0x2190])
def test_a_garbled_text_layer_says_so(first, tmp_path):
    codes = {chr(97 + n): first + n for n in range(26)}
    with pytest.raises(InputError, match="garbled text layer"):
        opened(remapped(tmp_path / "a.pdf", ONE, codes))


@pytest.mark.parametrize(
    "part",
    [
        f"<!-- {QUOTED}\n\n{THREE} -->",
        f"[//]: # ({QUOTED})",
        f"> {QUOTED}\n>\n> {THREE}",
        f"> A quotation that goes,\non without its sign. {QUOTED}",
        "[image1]: <data:image/png;base64," + "iVBORw0KGgo" * 50 + ">",
        f"~~~python\n{QUOTED}\n\n> x\n~~~",
    ],
)
def test_what_is_left_out_of_a_pasted_text_does_not_move_its_score(part):
    plain, answer = mgt_core.detect([f"{ONE}\n\n{TWO}", f"{ONE}\n\n{part}\n\n{TWO}"])
    assert (answer.score, answer.words) == (plain.score, plain.words)
    assert [answer.text[span.start : span.end] for span in answer.left_out] == [part]
    assert [answer.text[s.start : s.end] for s in answer.spans] == [plain.text[s.start : s.end] for s in plain.spans]


@pytest.mark.parametrize(
    "text",
    [f"References\n\n{ONE}\n\n{TWO}", f"```\n{ONE}", f"{ONE} <!-- {TWO}", f"\t{ONE}\n\n    {TWO}", f"a | b {ONE}\n---"],
)
def test_a_sign_alone_does_not_hide_an_essay(text):
    assert from_markdown(text).prose == text


def test_an_appendix_after_the_references_is_judged():
    text = f"{ONE}\n\n## Works Cited\n\nMiller, A. Rivers. 1999.\n\nAppendix A\n\n{TWO}"
    assert from_markdown(text).prose == f"{ONE}\n\nAppendix A\n\n{TWO}"


def test_the_assignment_s_wording_is_found_whatever_its_layout():
    task = "Name of student:\nExplain why the river matters to the town, and give two examples of it."
    text = (
        f"Name of student\n\nEXPLAIN why the river matters\nto the town and give two examples of it! {ONE} Explain why."
    )
    assert Document(text).without(Wording([task]).found_in(text)).prose == f"{ONE} Explain why."


@given(st.text("ab \n", max_size=40), st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9), st.sampled_from("xy"))))
def test_every_letter_is_either_left_out_or_found_again_in_its_place(text, parts):
    spans = [Span(start, start + size, label) for start, size, label in parts if start + size <= len(text)]
    document = Document(text).without(spans)
    kept = document.locate([Span(0, len(document.prose), "all")] if document.prose else [])
    places = sorted(n for span in (*kept, *document.left_out) for n in range(span.start, span.end))
    assert [n for n in places if text[n].strip()] == [n for n, letter in enumerate(text) if letter.strip()]
    assert "".join("".join(text[span.start : span.end] for span in kept).split()) == "".join(document.prose.split())


HISTORY = f"However, London had by 1850 the letters that are read here. {ONE}"


@pytest.mark.parametrize(
    "text",
    [
        f"{TWO}\n\nSources\n\n{HISTORY}\n\nIt was first printed in 1901, and was soon forgotten.",
        f"{TWO} Its\nsources.\nA. B. 1850",
    ],
)
def test_prose_about_sources_is_no_list_of_references(text):
    assert from_markdown(text).prose == text


@pytest.mark.parametrize(
    "page",
    [
        f"<body class=vscode-body><div class='unicode no-code'><p>{ONE}</p></div>",
        f"<p>{ONE} {TWO} Why?</p><p style='margin-left:40pt'>{THREE}</p>",
        f"<p>{ONE} {TWO}</p><p style='margin-left:40pt'>{THREE} {QUOTED[:-1]}, it is.</p>".replace(
            TWO, f"{TWO} Yes, so it is."
        ),
    ],
)
def test_the_writer_s_own_layout_leaves_nothing_out(page, tmp_path):
    (tmp_path / "a.html").write_text(page)
    assert opened(tmp_path / "a.html").left_out == ()


def test_an_answer_beside_its_prompt_in_a_printed_form_stays_whole(tmp_path):
    content = "".join([*column(72, ["Describe", "the river"]), *column(200, LINES)])
    assert " ".join(LINES) in " ".join(opened(drawn(tmp_path / "a.pdf", content)).prose.split())


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("plain", f"{ONE}\n\n-----Original Message-----\n{TWO}\n\n{THREE}"),
        ("html", f"<p>{ONE}<div class=gmail_signature>Me</div><div><b>From:</b> A<br><b>Sent:</b> Today</div><p>{TWO}"),
    ],
)
def test_an_earlier_message_is_not_the_sender_s(kind, body, tmp_path):
    (tmp_path / "a.eml").write_text(f"Content-Type: text/{kind}\n\n{body}")
    assert opened(tmp_path / "a.eml").prose == ONE
