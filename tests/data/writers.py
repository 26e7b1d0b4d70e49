"""Write small tables and documents in every format that is read."""

import csv
import gzip
import json
from xml.sax.saxutils import escape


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
    """Each page is a string of lines. A reader rebuilds the table of offsets, which is left out."""
    font = "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >> >>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for page in pages:
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in page.splitlines())
        content = f"BT /F1 12 Tf 14 TL 20 760 Td {lines} ET"
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects) + 2} 0 R "
            f"/Resources {font} >>",
            f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n")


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
