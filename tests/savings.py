"""One table, saved in the ways that people save tables."""

import csv
import io
import re

import polars as pl
import xlsxwriter

_DECIMAL = re.compile(r"-?\d+\.\d+")


def delimited(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


def workbook(path, **sheets):
    """Numbers are saved as numbers, unless a zero leads them."""
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", cell):
                        sheet.write_number(r, c, float(cell))
                    elif cell:
                        sheet.write_string(r, c, cell)
    return path


def _titled(rows):
    blank = [""] * len(rows[0])
    return [["Export", " spring sitting", *blank[2:]], blank, *rows]


TEXTS = {
    "clean": delimited,
    "bom": lambda rows: "\ufeff" + delimited(rows),
    "crlf": lambda rows: delimited(rows).replace("\n", "\r\n"),
    "cr": lambda rows: delimited(rows).replace("\n", "\r"),
    "no last newline": lambda rows: delimited(rows).rstrip("\n"),
    "tabs": lambda rows: delimited(rows, "\t"),
    "pipes": lambda rows: delimited(rows, "|"),
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "decimal commas": lambda rows: delimited(
        [[cell.replace(".", ",") if _DECIMAL.fullmatch(cell) else cell for cell in row] for row in rows], ";"
    ),
    "separator line": lambda rows: "sep=;\n" + delimited(rows, ";"),
    "spaces": lambda rows: delimited([[f" {cell}\u00a0" for cell in row] for row in rows]),
    "spaces around quotes": lambda rows: "".join(" , ".join(f'"{c}"' for c in row) + "\n" for row in rows),
    "empty rows": lambda rows: "\n" + delimited(rows).replace("\n", "\n\n") + "," * (len(rows[0]) - 1) + "\n",
    "empty columns": lambda rows: delimited([[*row, "", ""] for row in rows]),
    "empty first column": lambda rows: delimited([["", *row] for row in rows]),
    "title": lambda rows: "Results, as exported\n\n" + delimited(rows),
    "padded title": lambda rows: delimited(_titled(rows)),
    "notes": lambda rows: delimited([[*rows[0], "remark"], [*rows[1], 'see "x",\nbelow'], *rows[2:]]),
}
SAVINGS = (*TEXTS, "xlsx", "titled xlsx", "parquet")


def save(folder, rows, saving="clean", name="table"):
    if saving == "parquet":
        pl.DataFrame(rows[1:], schema=rows[0], orient="row").write_parquet(folder / f"{name}.parquet")
        return folder / f"{name}.parquet"
    if saving.endswith("xlsx"):
        table = rows if saving == "xlsx" else [[], *_titled(rows)]
        return workbook(folder / f"{name}.xlsx", About=[["Made by hand"]], Table=table)
    return write(folder, TEXTS[saving](rows), f"{name}.csv")


def write(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def table(text):
    return [line.split(",") for line in text.split()]
