"""Write small tables and documents in every format that is read."""

import csv
import gzip
import json
import textwrap
import zipfile
from email.message import EmailMessage
from xml.sax.saxutils import escape

from mgt_core.data.formats.documents.readers import read_document
from mgt_core.data.formats.files import open_file, split_name


def opened(path, warn=print, encoding=None):
    with open_file(path, encoding, warn) as source:
        return read_document(source, split_name(path)[1])


def read(path, warn=print, encoding=None):
    return opened(path, warn, encoding).text


def table(path, rows):
    """`rows` are dictionaries with the same keys."""
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    suffix = path.name.removesuffix(".gz").rpartition(".")[2]
    if suffix in ("xlsx", "xls"):
        return workbook(path, {"Sheet1": grid})
    if suffix == "parquet":
        import pandas as pd

        pd.DataFrame(rows).to_parquet(path)
        return path
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8", newline="") as file:
        if suffix in ("csv", "tsv"):
            csv.writer(file, delimiter="," if suffix == "csv" else "\t").writerows(grid)
        elif suffix == "xml":
            items = ("".join(f"<{k}>{escape(str(v))}</{k}>" for k, v in row.items()) for row in rows)
            file.write("<data>\n" + "".join(f"<row>{item}</row>\n" for item in items) + "</data>")
        else:
            file.write(json.dumps(rows, indent=1) if suffix == "json" else "".join(json.dumps(r) + "\n" for r in rows))
    return path


def workbook(path, sheets, states=None):
    import openpyxl
    import xlwt

    book = xlwt.Workbook() if path.suffix == ".xls" else openpyxl.Workbook(write_only=True)
    for name, grid in sheets.items():
        sheet = book.add_sheet(name) if path.suffix == ".xls" else book.create_sheet(name)
        sheet.sheet_state = (states or {}).get(name, "visible")
        sheet.visibility = ["visible", "hidden", "veryHidden"].index(sheet.sheet_state)
        for number, row in enumerate(grid):
            if path.suffix == ".xlsx":
                sheet.append(row)
            for column, value in enumerate(row if path.suffix == ".xls" else ()):
                sheet.write(number, column, value)
    book.save(path)
    return path


def word(path, *paragraphs):
    import docx

    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(path)
    return document


def pdf(path, *pages, trailer=""):
    """Each page is a string of lines."""
    lines = (" ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in page.splitlines()) for page in pages)
    drawn(path, *(f"BT /F1 12 Tf 14 TL 20 760 Td {each} ET" for each in lines), trailer=trailer)


def at(x, y, text, font="F1", size=10, settings=""):
    """The operators that draw a text."""
    return f"q BT {settings} /{font} {size} Tf {x} {y} Td <{text.encode('cp1252').hex()}> Tj ET Q "


def drawn(path, *contents, trailer="", page="", catalog="", font="", extra=()):
    """A page for each string of operators. `extra` objects are numbered from 90. A reader rebuilds the offsets."""
    fonts = (
        f"/F{n} << /Type /Font /Subtype /Type1 /BaseFont /{name} /Encoding /WinAnsiEncoding {font} >>"
        for n, name in ((1, "Helvetica"), (2, "Courier"))
    )
    resources, kids = f"<< /Font << {' '.join(fonts)} >> >>", " ".join(f"{3 + 2 * n} 0 R" for n in range(len(contents)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(contents)} >>",
    ]
    for content in contents:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Resources {resources} {page} >>",
            stream(content),
        ]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in (*enumerate(objects, 1), *enumerate(extra, 90)))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n")
    return path


def stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def packed(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def word_xml(path, body, links="", parts={}, strict=False):  # noqa: B006
    """A Word file with this body. `links` are its relationships, and `parts` its other files."""
    base = "http://purl.oclc.org/ooxml" if strict else "http://schemas.openxmlformats.org"
    main = f"{base}/wordprocessingml/main" if strict else f"{base}/wordprocessingml/2006/main"
    names = f'xmlns:w="{main}" xmlns:r="{base}/relationships" xmlns:mc="urn:mc" xmlns:m="urn:m"'
    link = f'<Relationship Id="1" Type="{base}/relationships/officeDocument" Target="word/document.xml"/>'
    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": f"<Relationships>{link}</Relationships>",
        "word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>",
        "word/document.xml": f"<w:document {names}><w:body>{body}</w:body></w:document>",
    }
    return packed(path, members | {name: part.replace("NAMES", names) for name, part in parts.items()})


def every_format(folder, blocks):
    """One essay in each format. Its blocks are pairs of a text and prose, quotation, code, table or hidden.

    A table's text has a line for each row, with commas between the cells.
    """

    def spelt(forms, row, cell):
        def one(text, kind):
            rows = ("".join(cell.replace("@", each) for each in line.split(",")) for line in text.splitlines())
            return forms[kind].replace(
                "@", "".join(row.replace("@", each) for each in rows) if kind == "table" else text
            )

        return "".join(one(*block) for block in blocks)

    def forms(*each):
        return dict(zip(("prose", "quotation", "code", "table", "hidden"), each, strict=True))

    typed = spelt(
        forms("@\n\n", "> @\n\n", "```\n@\n```\n\n", "| a | b |\n|---|---|\n@\n", "<!-- @ -->\n\n"), "|@\n", " @ |"
    )
    html = forms("<p>@</p>", "<blockquote><p>@</blockquote>", "<pre>@</pre>", "<table>@</table>", "<p class=no>@</p>")
    page = "<style>.no { color: #FFF }</style><script>let a</script>" + spelt(html, "<tr>@", "<td>@")
    environments = (
        f"\\begin{{{name}}}{more}\n@\n\\end{{{name}}}\n\n"
        for name, more in (("quote", ""), ("verbatim", ""), ("tabular", "{ll}"))
    )
    latex = spelt(forms("@\n\n", *environments, "% @\n\n"), "@\\\\", "@ & ")
    rich = forms("\\pard @\\par\n", "\\pard\\li720 @\\par\n", "\\pard\\s2 @\\par\n", "@", "\\pard{\\v @}\\par\n")
    texts = {
        "txt": typed.replace("\n", "\r\n"),
        "md": typed,
        "html": page,
        "tex": f"\\documentclass{{article}}\n\\title{{No}}\n\\begin{{document}}\n{latex}\\end{{document}}",
        "rtf": "{\\rtf1\\ansi{\\stylesheet{\\s2\\f1 Source Code;}}"
        + spelt(rich, "\\trowd @\\row\n", "\\pard\\intbl @\\cell")
        + "}",
    }
    for suffix, text in texts.items():
        (folder / f"essay.{suffix}").write_bytes(text.encode())
    message = EmailMessage()
    message["Subject"] = "My essay"
    message.set_content(typed, cte="quoted-printable")
    (folder / "essay.eml").write_bytes(message.as_bytes())
    run = '<w:p><w:pPr><w:pStyle w:val="{}"/></w:pPr><w:r><w:rPr>{}</w:rPr><w:t>@</w:t></w:r></w:p>'.format
    styled = forms(
        run("Normal", ""), run("Quote", ""), run("SourceCode", ""), "<w:tbl>@</w:tbl>", run("", "<w:vanish/>")
    )
    word_xml(folder / "essay.docx", spelt(styled, "<w:tr>@</w:tr>", f"<w:tc>{run('', '')}</w:tc>"))
    run = '<p style-name="{}">@</p>'.format
    styled = forms(run("Standard"), run("P1"), run("Preformatted_20_Text"), "<table>@</table>", run("P2"))
    styles = (
        '<style name="P1" parent-style-name="Quotations"/><style name="P2"><text-properties display="none"/></style>'
    )
    body = spelt(styled, "<table-row>@</table-row>", f"<table-cell>{run('')}</table-cell>")
    packed(folder / "essay.odt", {"content.xml": f'<d xmlns="urn:odf">{styles}<body><text>{body}</text></body></d>'})
    drawn(folder / "essay.pdf", *_typeset(blocks))
    return sorted(folder.glob("essay.*"))


def _typeset(blocks):
    lines = []
    for text, kind in blocks:
        if kind == "table":
            lines += [
                [(72 + 150 * n, cell, "F1", 10, "") for n, cell in enumerate(row.split(","))]
                for row in text.splitlines()
            ]
        else:
            look = "F2" if kind == "code" else "F1", 10, "1 g" if kind == "hidden" else ""
            wrapped = textwrap.wrap(text, 40 if kind == "code" else 80, break_on_hyphens=False)
            lines += [[(108 if kind == "quotation" else 72, line, *look)] for line in wrapped]
        lines.append([])
    pages = [lines[start : start + 45] for start in range(0, len(lines), 45)]
    return [
        "".join(at(x, 720 - 14 * n, *rest) for n, line in enumerate(page) for x, *rest in line)
        + at(300, 40, str(number))
        for number, page in enumerate(pages, 1)
    ]


def printed(path, paragraphs, width=60, height=9):
    """A PDF with wrapped lines, long words broken at the line's end, a running head and page numbers."""
    lines = []
    for paragraph in paragraphs:
        lines.append("")
        for piece in paragraph.split():
            room = width - len(lines[-1]) - 2
            if len(piece) <= room + 1:
                lines[-1] = f"{lines[-1]} {piece}".strip()
            elif piece.isalpha() and 3 <= room <= len(piece) - 3:
                lines[-1:] = [f"{lines[-1]} {piece[:room]}-", piece[room:]]
            else:
                lines.append(piece)
    pages = [lines[start : start + height] for start in range(0, len(lines), height)]
    pdf(path, *("\n".join(["Coursework, second term", *own, f"Page {n}"]) for n, own in enumerate(pages, 1)))
    return lines


def essay_files(folder, paragraphs):
    """The same essay in each format."""
    (folder / "essay.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
    (folder / "essay.md").write_text("\n\n".join(f"**{each}**" for each in paragraphs), encoding="utf-8")
    word(folder / "essay.docx", *paragraphs)
    assert any(line.endswith("-") for line in printed(folder / "essay.pdf", paragraphs))
    return [folder / f"essay.{suffix}" for suffix in ("txt", "md", "docx", "pdf")]
