import csv
import gzip
import io
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from histo_assets.errors import HistoError
from histo_assets.tables import text_files
from histo_assets.tables.metadata import read_metadata
from histo_assets.tables.spelling import clean, clean_cells
from histo_assets.tables.table import read_table

HEADER = "slide_id,donor_id,tissue,age,mpp\n"
BODY = "0012,007,Côlon,61.5,0.25\nS 2,D2,Lung,45,0.5\nS3,D3,Lung,70,0.5\n"
CLEAN = HEADER + BODY
EXPECTED = [
    ("0012", "007", "Côlon", 61.5, 0.25),
    ("S 2", "D2", "Lung", 45, 0.5),
    ("S3", "D3", "Lung", 70, 0.5),
]
RESAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal comma": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title": "Slides of 2024, by donor\nTissue:,all\n\n" + CLEAN,
    "empty rows and columns": "".join(f",{line},,\n,,,,,,,\n\n" for line in CLEAN.splitlines()),
    "padding": CLEAN.replace(",", " ,\xa0"),
    "headers": "Slide ID,DONOR-ID, Tissue ,Age (years),MPP\n" + BODY,
    "decomposed accents": CLEAN.replace("ô", "o\u0302"),
    "joined files": CLEAN.replace("S3", "\ufeff" + HEADER + "S3"),
    "comments": "# made by hand\n" + CLEAN.replace("S3", "# second batch\nS3"),
    "units": HEADER + ",,,years,(µm/px)\n" + BODY,
    "totals and footnote": CLEAN + "Mean,,,58.8,\n\nAges are at surgery\nAsk the lab\n",
    "row names": HEADER + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines(), start=1)),
    "extensions": CLEAN.replace("0012", "0012.SVS").replace("S3", "S3.ome.tiff"),
}


def essentials(path):
    return read_metadata(path).select("slide_id", "donor_id", "tissue", "age", "mpp").rows()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("kind", RESAVED)
def test_resaved_text_reads_the_same(write, kind):
    assert essentials(write(RESAVED[kind])) == EXPECTED


def test_workbook_and_parquet_read_the_same(tmp_path):
    names = HEADER.strip().split(",")
    rows = [[], ["Slides"], [None, *names], *([None, *row] for row in EXPECTED)]
    assert essentials(workbook(tmp_path / "a.xlsx", About=[["Read", "me"]], Data=rows)) == EXPECTED
    pl.DataFrame(EXPECTED, schema=names, orient="row").write_parquet(tmp_path / "[a]*.parquet")
    assert essentials(tmp_path / "[a]*.parquet") == EXPECTED


def test_workbook_keeps_digits_and_row_numbers(tmp_path):
    table = read_table(
        workbook(tmp_path / "a.xlsx", S=[[], ["id", "x"], ["007", 1.23456789e-12], [], [12, 2]])
    )
    assert table.text(0).to_list() == ["007", "12"]
    assert table.numbers(1).to_list() == [1.23456789e-12, 2]
    assert table.rows.to_list() == [3, 5]


def test_workbook_faults(tmp_path):
    rows = [["slide_id", "donor_id", "tissue", "age"], ["a", "d", "Lung", datetime(2019, 10, 1)]]
    with pytest.raises(HistoError, match=r"row 2.*Excel turns"):
        read_metadata(workbook(tmp_path / "a.xlsx", S=rows))
    with pytest.raises(HistoError, match="several sheets: Lung, Skin"):
        read_metadata(workbook(tmp_path / "b.xlsx", Lung=rows, Skin=rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (CLEAN + "S4,D4,Lung,61,5,0.5\n", "row 5: more cells"),
        (CLEAN.replace("S 2", '"S 2'), "row 3: a quote is not closed"),
        (CLEAN + "S 4\n", "row 5.*donor_id is missing"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete gzip"),
        (b"PAR1 and no more", "incomplete Parquet"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (bytes(range(256)), "not readable as text"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(HistoError, match=message):
        read_metadata(write(content))


def test_missing_and_oversized_files(write, tmp_path, monkeypatch):
    with pytest.raises(HistoError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(text_files, "MAX_BYTES", 1000)
    with pytest.raises(HistoError, match="holds over"):
        read_table(write(gzip.compress(b"a,b\n" * 1000)))


@pytest.mark.parametrize("width", [2, 100])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("cell", "text"), [("a", "a"), ('"a,b"', "a,b"), ('5" wide', '5" wide'), ('"a\nb"', "a\nb")]
)
def test_rows_are_numbered_as_a_spreadsheet_shows_them(write, width, newline, cell, text):
    header = ",".join(f"f{at}" for at in range(width + 1))
    table = read_table(
        write(newline.join(["Title", header, cell + ",1" * width, "", "z" + ",2" * width, ""]))
    )
    assert table.rows.to_list() == [3, 5]
    assert table.text(0).to_list() == [text, "z"]
    assert table.numbers(width).to_list() == [1, 2]


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1.234,5", "1.200"], "x", [1234.5, 1200]),
        (["1,234.5", "1,200"], "x", [1234.5, 1200]),
        (["1 234,5", "\u22122,5e-1"], "x", [1234.5, -0.25]),
        (["1.200", "7"], "0,5", [1200, 7]),
        (["1.200", "7"], "0.5", [1.2, 7]),
        (["1,200", "7"], "x", [1.2, 7]),
        (["1,2,3", "NA"], "x", [None, None]),
    ],
)
def test_decimal_marks(write, cells, other, expected):
    assert (
        read_table(write("a;b\n" + "".join(f"{c};{other}\n" for c in cells))).numbers(0).to_list() == expected
    )


@pytest.mark.parametrize(
    "content", ["a;b\n1.200;x\n", 'a,b\n"1,200",x\n', "a;b;c\n1.200;0,5;0.5\n", 'a,b\n1.234,"0,5"\n']
)
def test_ambiguous_numbers_are_refused(write, content):
    with pytest.raises(HistoError, match=r"row 2.*thousands"):
        read_table(write(content)).numbers(0)


NOTES = st.text(st.sampled_from("ab ,;\t|\"\n'é≥€µГ\u0301\xa0\u200b"), max_size=12)


@given(st.lists(NOTES, min_size=1, max_size=5), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]))
@example(["≥90"], ",", "utf-8")
def test_any_text_survives(tmp_path_factory, notes, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["id", "note"], *enumerate(notes)])
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    expected = [clean(note) or None for note in notes]
    assert read_table(path, {"id", "note"}).text(1).to_list() == expected
    assert clean_cells(pl.Series(notes)).to_list() == expected
