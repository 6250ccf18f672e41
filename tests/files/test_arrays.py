import numpy as np
import pytest

from backtilt.errors import InputError
from backtilt.files import arrays
from backtilt.files.arrays import read_array
from backtilt.files.tables import delimited


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", "Pondération\r\n".encode("cp1252")])
def test_a_windows_file_keeps_its_first_number(tmp_path, start):
    (tmp_path / "v.CSV").write_bytes(start + b"1.5\r\n2.5\r\n")
    assert read_array(tmp_path / "v.CSV").tolist() == [1.5, 2.5]


def test_npy_keeps_its_shape_and_order(tmp_path):
    np.save(tmp_path / "column.npy", np.array([[1], [2]], np.int16))
    np.save(tmp_path / "turned.npy", np.array([[1.0, 2.0], [3.0, 4.0]]).T)
    assert read_array(tmp_path / "column.npy").tolist() == [[1], [2]]
    assert read_array(tmp_path / "turned.npy").tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, 1], object), "plain numbers"),
        (np.array([1j]), "real numbers"),
        (np.array(["1"]), "real numbers"),
        (np.zeros((2, 2, 2)), "2 × 2 × 2 array"),
        (np.zeros(11), "1 to 10 entries"),
    ],
)
def test_npy_that_formulas_cannot_use_is_refused(tmp_path, monkeypatch, array, message):
    monkeypatch.setattr(arrays, "MAX_ENTRIES", 10)
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_array(tmp_path / "a.npy")


def test_a_header_that_promises_too_much_allocates_nothing(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(InputError, match=r"not a \.npy file"):
        read_array(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cvo.csv", "Did you mean 'cov.csv'"),
        ("nowhere/cov.csv", "is not a file"),
        ("cov.ods", "Export it as CSV"),
        ("wide.csv", "again as CSV in UTF-8"),
        ("cov.csv", "over the limit"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(delimited, "MATRIX_MEGABYTES", 1)
    (tmp_path / "cov.csv").write_text("1.5\n" * 300_000)
    np.save(tmp_path / "a.npy", np.zeros(9))
    (tmp_path / "a.npy").rename(tmp_path / "wide.csv")
    with pytest.raises(InputError, match=message):
        read_array(tmp_path / name)
