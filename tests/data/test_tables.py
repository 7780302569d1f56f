import csv
import datetime
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linelens.core.errors import DataError, LinelensError, SettingsError
from linelens.core.targets import Target
from linelens.data.read import read_dataset

CLEAN = "file,state,power_w\nimg/0.png,ok,1500.5\nimg/1.png,Riß,2000\nimg/2.png,ok,\n"


@pytest.fixture(autouse=True)
def images(save):
    return [save(f"img/{number}.png") for number in range(10)]


@pytest.fixture
def column(table):
    """Write a table with one column, `x` unless named, of the given cells."""

    def write(cells, delimiter=",", name="x"):
        text = io.StringIO()
        rows = [(f"img/{number}.png", cell) for number, cell in enumerate(cells)]
        csv.writer(text, delimiter=delimiter).writerows([("file", name), *rows])
        return table(text.getvalue())

    return write


def assert_clean(dataset, images):
    assert dataset.targets == (Target("state", ("ok", "Riß")), Target("power_w"))
    assert list(dataset.files) == images[:3]
    np.testing.assert_array_equal(dataset.labels, [[0, 1500.5], [1, 2000], [0, np.nan]])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace("1500.5", "1.500,5"), "utf-8"),
        ("Weld trials, week 3\nFile,trials.xlsx\n,,\n" + CLEAN.replace("\n", ",,\n,,\n\n"), "utf-8"),
        (CLEAN.replace("file,state,power_w", " File Name ,STATE, Power W"), "utf-8"),
        (CLEAN.replace("img/", ".\\IMG\\").replace("2.png,ok", "2.PNG, OK "), "utf-8"),
        (CLEAN.replace("1500.5", "1500.5 W").replace("2000", '"2,000 W"').replace("ok,\n", "ok,n/a\n"), "utf-8"),
        (CLEAN + CLEAN, "utf-8"),
    ],
)
def test_tables_as_people_save_them(table, images, text, encoding):
    assert_clean(read_dataset(table(text, encoding).parent), images)


def test_a_workbook(tmp_path, images, labels_of):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Labels")
    for row in [
        ["Weld trials"],
        [],
        ["File", "State", "power_w", "gap", "taken"],
        ["img\\0.png", "ok", 1500.5, 1.234, datetime.date(2024, 1, 2)],
        ["img\\1.png", "Riß", 2000, "0,5", datetime.date(2024, 1, 3)],
        ["img\\2.png", "ok"],
    ]:
        sheet.append(row)
    sheet["XFD20000"] = "stray"
    book.save(tmp_path / "Labels.xlsx")
    assert_clean(read_dataset(tmp_path, targets=["state", "power_w"]), images)
    assert labels_of(read_dataset(tmp_path, targets=["gap"]), "gap") == [1.234, 0.5, None]
    with pytest.raises(DataError, match="taken looks like a date"):
        read_dataset(tmp_path)
    (tmp_path / "Labels.xlsx").write_text(CLEAN, "utf-8")
    with pytest.raises(DataError, match="workbook"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["NA", "None", "007", "007", "ok"], ",", ["NA", "None", "007", "007", "ok"]),
        (["007", "010", "120"], ",", ["007", "010", "120"]),
        (["0", "1.0", "", "NA"], ",", ["0", "1", None, None]),
        (["1a", "2b", "3"], ",", ["1a", "2b", "3"]),
        (["0", "1", "2"], ",", [0, 1, 2]),
        (["1.234", "2.345"], ",", [1.234, 2.345]),
        (["1.234", "12.345", "250.5"], ",", [1.234, 12.345, 250.5]),
        (["1,234", "2,345"], ";", [1.234, 2.345]),
        (["1,234", "0,5", "1,5e2"], "\t", [1.234, 0.5, 150]),
        (["1\u00a0234,5", "\u22123", "1'000"], ";", [1234.5, -3, 1000]),
        (["5%", "12 %"], ",", [5, 12]),
    ],
)
def test_classes_and_values(column, labels_of, cells, delimiter, expected):
    assert labels_of(read_dataset(column(cells, delimiter)), "x") == expected


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("stray", ["2,000 W", "2 kW", "2,000", "2.000", "about 2000", "inf", "1e999", "#DIV/0!"])
def test_a_stray_cell_is_named(column, stray, delimiter):
    with pytest.raises(DataError, match=f"row 4, column x: '{stray}'"):
        read_dataset(column(["1500", "1800", stray, "2100"], delimiter))


def test_a_kind_can_be_stated(column, labels_of):
    assert labels_of(read_dataset(column(["1", "2.0", "10"]), targets=["X:class"]), "x") == ["1", "2", "10"]
    assert labels_of(read_dataset(column(["0", "1"]), targets=["x:value"]), "x") == [0, 1]
    with pytest.raises(SettingsError, match="Did you mean 'power'"):
        read_dataset(column(["0", "1"], name="power"), targets=["powr"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, "1212") for name in ("ID", "partNo", "serial_number", "Comment", "date_taken", "run", "")],
        ("x", ["2024-01-02", "2024-01-03"]),
        ("x", ["1.2.2024 10:00", "2.2.2024 11:00"]),
        ("x", range(101, 109)),
        ("x", [f"W{number}" for number in range(9)]),
    ],
)
def test_ids_dates_and_notes_are_not_learned(column, name, cells):
    with pytest.raises(DataError, match="looks like"):
        read_dataset(column(cells, name=name))


def test_the_proposed_command_works(table):
    path = table("file,surface,item\n" + "".join(f"img/{n}.png,{'ab'[n % 2]},K{n // 2}\n" for n in range(8)))
    with pytest.raises(DataError, match=r"--targets surface --group item$"):
        read_dataset(path)
    assert read_dataset(path, group="Item").groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_columns_bind_to_a_model(table, labels_of):
    known = (Target("gap", high=1), Target("Power_W"), Target("state", ("pore", "OK"), good=("OK",)))
    dataset = read_dataset(table(CLEAN), known=known)
    assert dataset.targets == (*known[:2], Target("state", ("pore", "OK", "Riß"), good=("OK",)))
    np.testing.assert_array_equal(dataset.labels, [[np.nan, 1500.5, 1], [np.nan, 2000, 2], [np.nan, np.nan, 1]])
    with pytest.raises(DataError, match="gap"):
        read_dataset(table(CLEAN), known=known[:1])


def test_frame_ranges_and_numbered_frames(table, save, clip, labels_of):
    save("a.npy", clip(5))
    numbered = [save(f"run/f{number}.png") for number in (8, 9, 10, 11)]
    dataset = read_dataset(table("file,x,start,end,split\na.npy,ok,,1,Train\na.npy,bad,3,,train\nrun,ok,1,2,valid\n"))
    assert dataset.frames.tolist() == [0, 1, 3, 4, 0, 0]
    assert list(dataset.files[4:]) == numbered[1:3]
    assert labels_of(dataset, "x") == ["ok", "ok", "bad", "bad", "ok", "ok"]
    assert dataset.parts.tolist() == dataset.groups.tolist() == [0, 0, 0, 0, 1, 1]
    assert dataset.splits.tolist() == ["train"] * 4 + ["val"] * 2


def test_masks_among_numbered_frames_are_not_frames(table, save):
    frames = [save("run/1.png"), save("run/2.png")]
    save("run/1_mask.png")
    assert list(read_dataset(table("file,x,start,end\nrun,ok,0,0\nrun,bad,1,\n")).files) == frames


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path, images, labels_of):
    book = openpyxl.Workbook()
    for row in [["Trials"], ["file", "x", "group"], ["img/0.png", "bad", "a"], ["img/1.png", "ok"], ["img/2.png"]]:
        book.active.append(row)
    for cells in ("A1:C1", "B4:B6", "C3:C5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "labels.xlsx")
    dataset = read_dataset(tmp_path)
    assert (labels_of(dataset, "x"), dataset.groups.tolist()) == (["bad", "ok", "ok"], [0, 0, 0])


def test_masks_come_from_the_column_or_the_folder(table, save):
    found, named = save("masks/1.png"), save("drawn/x.png")
    assert list(read_dataset(table(CLEAN)).masks) == [None, found, None]
    assert list(read_dataset(table("file,x,mask\nimg/0.png,a,drawn/x.png\nimg/1.png,b,\n")).masks) == [named, None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("img/0.png,ok\n", "called 'file'"),
        ("file,x\n", "no rows"),
        ("file\nimg/0.png\n", "no column of labels"),
        ("file,x,X\nimg/0.png,1,2\n", "two columns"),
        ("file,x\nimg/0.png,1\nimg/1.png,2,5\n", "row 3.*more cells"),
        ("file,x\nimg/0.png,a\n\nimg/lost.png,b\n", "row 4.*lost.png"),
        ("file,x\nimg/0.png,a\n,b\n", "row 3.*empty"),
        ('file,x\nimg/0.png,"a\nimg/1.png,b\n', "row 2.*quote"),
        ('file,x\nimg/0.png,"a\nimg/1.png,b"\nimg/2.png,b\n', "row 2.*quote"),
        ("file,x\nimg/0.png,a\nimg/1.png,Riß\n", "line 3.*UTF-8"),
        ("file,x,split\nimg/0.png,a,train\nimg/1.png,b,later\n", "row 3.*later"),
        ("file,x,start,end\na.npy,a,0,2\na.npy,b,2,4\n", "rows 2 and 3.*frame 2"),
        ("file,x,start,end\na.npy,a,0,2\na.npy,b,3,5\n", "row 3.*0 to 4"),
        ("file,x,start,end\na.npy,a,0,2\na.npy,b,3.5,4\n", "row 3.*frame number"),
    ],
)
def test_mistakes_name_their_row(table, save, clip, text, words):
    save("a.npy", clip(5))
    with pytest.raises(DataError, match=words):
        read_dataset(table(text, "cp1252"))


def test_any_written_values_are_read_back(column, labels_of):
    @given(
        st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=10, unique=True),
        st.sampled_from([(",", ".", ""), (",", ".", ","), (";", ",", ""), (";", ",", "."), ("\t", ",", " ")]),
        st.sampled_from([1, 2, 4]),
    )
    def round_trip(numbers, style, places):
        delimiter, mark, thousands = style
        values = [number / 10**places for number in numbers]
        cells = [f"{value:_.{places}f}".replace(".", mark).replace("_", thousands) for value in values]
        assert labels_of(read_dataset(column(cells, delimiter), targets=["x:value"]), "x") == values

    round_trip()


def test_any_text_gives_a_dataset_or_a_message(table):
    pieces = st.sampled_from(
        [*',;\t"\n\r\0 .-/\\', "img/1.png", "file", "1", "1,000", "e9", "²", "start", "mask", "x" * 300]
    )

    @given(st.lists(st.tuples(st.integers(0, len(CLEAN)), pieces | st.text(max_size=3)), max_size=5))
    def survives(insertions):
        text = CLEAN
        for at, piece in insertions:
            text = text[:at] + piece + text[at:]
        try:
            dataset = read_dataset(table(text))
        except LinelensError as error:
            assert "labels.csv" in str(error)
        else:
            assert all(file.exists() for file in dataset.files)
            assert not np.isinf(dataset.labels).any()

    survives()
