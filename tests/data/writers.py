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


def workbook(path, sheets):
    import openpyxl
    import xlwt

    book = xlwt.Workbook() if path.suffix == ".xls" else openpyxl.Workbook(write_only=True)
    for name, grid in sheets.items():
        sheet = book.add_sheet(name) if path.suffix == ".xls" else book.create_sheet(name)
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


def pdf(path, line):
    """One page. A reader rebuilds the table of offsets, which is left out."""
    content = f"BT /F1 12 Tf 20 700 Td ({line}) Tj ET"
    font = "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources {font} >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n")
