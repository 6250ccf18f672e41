"""Samples and matrices from workbooks, Parquet and .npy files."""

from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from backtilt.errors import InputError
from backtilt.files.arrays import read_array
from backtilt.files.columns import read_columns


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "b.xlsx")
        return tmp_path / "b.xlsx"

    return workbook


@pytest.fixture
def parquet(tmp_path):
    def parquet(**columns):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet")
        return tmp_path / "t.parquet"

    return parquet


def test_a_workbook_mixes_numbers_with_numbers_stored_as_text(workbook):
    losses = [1.234, "2,5", -1.5e-20, 3e22, 987, 0.001]
    rows = [[None, date(2024, 1, day), loss] for day, loss in enumerate(losses, 1)]
    found = read_columns(workbook(Notes=[["Read me"]], Data=[["Losses"], [], [None, "day", "Loss"], *rows]))
    assert found.values.tolist() == [1.234, 2.5, -1.5e-20, 3e22, 987, 0.001]
    assert found.description == (
        "6 rows of column 'Loss' (rows 4-9, sheet 'Data', decimal comma; skipped 1 title row, 1 blank row)"
    )


def test_a_sheet_is_chosen_by_its_name_or_its_columns(workbook):
    path = workbook(One=[["a"], [1.5], [2]], Two=[["b"], [3], [4]])
    assert read_columns(path, sheet="two").values.tolist() == read_columns(path, ["b"]).values.tolist() == [3, 4]
    assert read_array(path, sheet="One").tolist() == [1.5, 2]
    with pytest.raises(InputError, match=r"sheets 'One', 'Two'\. Choose one, as in --sheet"):
        read_columns(path)
    with pytest.raises(InputError, match='sheet = "One"'):
        read_array(path)
    with pytest.raises(InputError, match="Did you mean 'Two'"):
        read_columns(path, sheet="Twoo")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, "row 3: a cell is empty"),
        ("=1+1", "A formula has no value until"),
        ("#DIV/0!", "row 3: '#DIV/0!' is not a number in column 'loss'"),
        (date(2024, 1, 31), "row 3: '2024-01-31' is not a number"),
        (True, "row 3: 'True' is not a number"),
    ],
)
def test_a_workbook_cell_that_is_no_number_is_refused(workbook, cell, message):
    with pytest.raises(InputError, match=message):
        read_columns(workbook(S=[["id", "loss"], [1, 1.5], [2, cell], [3, 2.5]]))


@pytest.mark.parametrize("row", [2, 4])
def test_a_formula_with_no_value_is_refused_at_either_end_of_a_single_column(workbook, row):
    rows = [["loss"], [1.5], [2.5]]
    rows.insert(row - 1, ["=B2*2"])
    with pytest.raises(InputError, match=f"row {row}: .* A formula has no value until"):
        read_columns(workbook(Notes=[["Read me"]], S=rows))


def test_details_above_a_single_column_are_titles(workbook):
    found = read_columns(workbook(S=[["Confidence", 0.99], [], ["loss"], [1.5], [2.5], [], ["Source: Bloomberg"]]))
    assert (found.values.tolist(), found.names) == ([1.5, 2.5], ("loss",))


def test_parquet_gives_each_kind_of_number(parquet):
    path = parquet(
        whole=[3, 2**60 + 1],
        exact=[Decimal("0.10"), Decimal("-2.35")],
        text=pa.array(["1,5", " 2"]).dictionary_encode(),
        single=pa.array([0.5, 1], pa.float32()),
        gap=[1.5, None],
        nan=[1.5, np.nan],
        day=[date(2024, 1, 1), None],
    )
    values = [read_columns(path, [name]).values.tolist() for name in ("whole", "exact", "text", "single")]
    assert values == [[3, 2.0**60], [0.1, -2.35], [1.5, 2], [0.5, 1]]
    for name, message in {"gap": "row 2: a cell is null", "nan": "row 2: nan is not", "day": "holds date32"}.items():
        with pytest.raises(InputError, match=message):
            read_columns(path, [name])


def test_parquet_passes_over_labels(parquet):
    path = parquet(id=[4, 9], day=[date(2024, 1, 1)] * 2, desk=["a", None], loss=[1.5, 2.5])
    assert read_columns(path).description == "2 rows of column 'loss' (Parquet)"


def test_a_matrix_comes_from_any_format(workbook, parquet):
    book = workbook(S=[[None, "a", "b"], ["a", 1, 0.25], ["b", 0.25, 2]])
    assert read_array(book).tolist() == [[1, 0.25], [0.25, 2]]
    assert read_array(parquet(name=["a", "b"], a=[1, 0.25], b=[0.25, 2])).tolist() == [[1, 0.25], [0.25, 2]]


def test_npy_columns_are_found_by_position_or_field(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([[0, 5, 1], [1, 7, 3]], ">i2"))
    found = read_columns(path, weights="3")
    assert (found.values.tolist(), found.weights.tolist(), found.names) == ([5, 7], [1, 3], ("2",))
    np.save(tmp_path / "r.npy", np.array([("a", 1.5), ("b", np.inf)], [("desk", "U1"), ("Loss", "f4")]))
    with pytest.raises(InputError, match="row 2: inf is not a finite number in column 'Loss'"):
        read_columns(tmp_path / "r.npy", ["loss"])


def test_a_float64_vector_is_not_copied_and_never_written_back(tmp_path):
    np.save(tmp_path / "a.npy", [2.5, 1.5])
    values = read_columns(tmp_path / "a.npy").values
    assert not values.flags.owndata
    values.sort()
    assert np.load(tmp_path / "a.npy").tolist() == [2.5, 1.5]


@pytest.mark.parametrize("content", [b"", b"loss\n1.5\n"])
@pytest.mark.parametrize(
    ("suffix", "message"), [("xlsx", "as a workbook"), ("parquet", "as Parquet"), ("npy", "not a .npy")]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, content, suffix, message):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path / f"a.{suffix}")
