import zipfile

import pytest
from openpyxl import Workbook

from mljax.data import DataError, DataNotice, limits, load

ROWS = [["a", "b", "t"], [1.234, 7, "x;y"], [2, 8, "y"]]
X = [[1.234, 7], [2, 8]]


@pytest.fixture
def book(tmp_path):
    def book(*, change=lambda book: None, xml=(), **sheets):
        """`xml` has pairs of old and new text, for what openpyxl would not write."""
        path, workbook = tmp_path / "d.xlsx", Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(workbook)
        workbook.save(path)
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        assert all(old in members["xl/worksheets/sheet1.xml"] for old, _ in xml)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in members.items():
                for old, new in xml:
                    text = text.replace(old, new)
                archive.writestr(name, text)
        return path

    return book


def test_choosing_a_sheet(book, write):
    assert load(book(Empty=[], Data=ROWS), tags="t").x.tolist() == X
    path = book(Notes=[["Read me"]], Data=ROWS)
    assert load(path, tags="t", sheet="data").x.tolist() == X
    with pytest.raises(DataError, match=r"sheets 'Notes', 'Data'. Choose one with sheet="):
        load(path, tags="t")
    with pytest.raises(DataError, match=r"no sheet named 'Dat'. Its sheets are 'Notes', 'Data'"):
        load(path, tags="t", sheet="Dat")
    with pytest.raises(DataError, match="is for xlsx workbooks"):
        load(write("d.csv", "a,t\n1,x"), tags="t", sheet="Data")


def test_a_hidden_sheet_is_passed_over_with_a_notice(book):
    def hide(workbook):
        workbook["Lists"].sheet_state = "hidden"

    with pytest.warns(DataNotice, match="Read the sheet 'Data', and not the hidden 'Lists'"):
        assert load(book(Data=ROWS, Lists=[["x"]], change=hide), tags="t").x.tolist() == X


def test_titles_gaps_and_totals(book):
    rows = [["Survey"], [], *ROWS[:2], [], ROWS[2], ["Total", 15]]
    path = book(Data=[[None, *row] for row in rows])
    with pytest.warns(DataNotice) as notices:
        assert load(path, tags="t").x.tolist() == X
    text = "".join(str(notice.message) for notice in notices)
    assert all(part in text for part in ("Took row 3", "first at row 5", "row 7, a row of totals"))


def test_the_header_option(book):
    assert load(book(Data=[["p", "q", "t"], *ROWS]), tags="t", header=2).x.tolist() == X
    assert load(book(Data=ROWS[1:]), tags="column3", header=0).x.tolist() == X
    with pytest.raises(DataError, match="that row is empty"):
        load(book(Data=[[], *ROWS]), tags="t", header=1)


def test_numbers_beside_text_with_decimal_commas(book):
    path = book(Data=[*ROWS, ["1,5", 9, "x"]])
    with pytest.raises(DataError, match=r"row 2: '1.234' in 'a' is ambiguous"):
        load(path, tags="t")
    assert load(path, tags="t", decimal=",").x[:, 0].tolist() == [1.234, 2, 1.5]
    path = book(Data=[*ROWS, ["1,000.5", "1,200", "x"]])
    assert load(path, tags="t").x.tolist() == [*X, [1000.5, 1200]]


def test_formulas(book):
    rows = [*ROWS, [3, "=B2+B3", "x"]]
    with pytest.raises(DataError, match=r"B4 has the formula '=B2\+B3', but no saved result"):
        load(book(Data=rows), tags="t")
    assert load(book(Data=rows), tags="t", drop="b").x.shape == (3, 1)
    assert load(book(Data=rows, xml=[("<v />", "<v>15</v>")]), tags="t").x[2, 1] == 15
    with pytest.warns(DataNotice, match="Every formula, first in B4, has the saved result 0"):
        load(book(Data=rows, xml=[("<v />", "<v>0</v>")]), tags="t")
    with pytest.raises(DataError, match="in 'b', first at row 4"):
        load(book(Data=rows, xml=[('r="B4"', 'r="B4" t="str"')]), tags="t")


def test_cells_are_read_as_they_are_shown(book):
    def change(workbook):
        workbook["Data"].merge_cells("C2:C3")
        workbook["Data"]["B2"].number_format = "000"

    data = load(book(Data=ROWS, change=change), tags="t", keep="b")
    assert (data.x.tolist(), data.y.tolist()) == (X, [[1, 1], [1, 1]])
    assert data.kept == {"b": ["007", "8"]}


def test_a_rounded_identifier_gets_a_notice(book):
    with pytest.warns(DataNotice, match="row 4: 'b' is stored as the floating-point number"):
        load(book(Data=[*ROWS, [3, 1.2345678901234568e18, "x"]]), tags="t", keep="b")


@pytest.mark.parametrize("declared", ["A1", "A1:XFD1048576"])
def test_declared_dimensions_are_not_trusted(book, declared):
    assert load(book(Data=ROWS, xml=[("A1:C3", declared)]), tags="t").x.tolist() == X


def test_a_damaged_sheet(book):
    with pytest.raises(DataError, match=r"d.xlsx: It is not a whole xlsx workbook"):
        load(book(Data=ROWS, xml=[("</sheetData>", "")]), tags="t")


def test_limits(book, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(DataError, match="more rows than the limit"):
        load(book(Data=ROWS, xml=[('<row r="3"', '<row r="999999999999"')]), tags="t")
    monkeypatch.setattr(limits, "MAX_DENSE_ENTRIES", 10_000)
    with pytest.raises(DataError, match="dense 3 × 16,384"):
        load(book(Data=ROWS, xml=[('r="C3"', 'r="XFD3"')]), tags="t")
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    with pytest.raises(DataError, match="decompression bomb"):
        load(book(Data=ROWS, xml=[("</sheetData>", " " * 2**23 + "</sheetData>")]), tags="t")
