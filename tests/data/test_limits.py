"""Small files that ask for a great deal of memory."""

import bz2
import gzip
import io
import struct
import zipfile
import zlib

import h5py
import numpy as np
import pytest

from mljax.data import DataError, limits, load
from mljax.data.columns import features
from mljax.runtime import memory

ARFF = "@relation 'r: -C 1'\n@attribute l {0,1}\n@attribute a numeric\n@data\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.arff", ARFF + "{1000000000000 1}", "line 5: .*beyond the 2 declared"),
        ("d.svm", "0 1000000000000:1", "line 1: .*limit of 5,000,000"),
        ("d.svm", "1000000000000 1:1", "line 1: .*limit of 5,000,000"),
        ("d.svm", "1 1000000000000 2\n0 1:1", "line 1: .*limit of 5,000,000"),
        ("d.svm", "1000000000000 2 2\n0 1:1", "line 1: .*limit of 20,000,000"),
        ("d.svm", "0,4000000 1:1\n" * 300, "labels would be a dense 300 × 4,000,001"),
    ],
    ids=range(6),
)
def test_huge_indices(write, name, text, message):
    with pytest.raises(DataError, match=message):
        load(write(name, text))


@pytest.mark.parametrize(("row", "what"), [("9998 1:2\n", "labels"), ("1 9999:2\n", "features")])
def test_a_small_file_within_the_limits_but_beyond_the_memory(write, monkeypatch, row, what):
    monkeypatch.setattr(memory, "of_machine", lambda: 30 * 10**6)
    with pytest.raises(DataError, match=f"{what} would be a dense 1,000 × 9,999 .* is 30 MB"):
        load(write("d.svm", "0 1:1\n" + row * 999))


def test_memory_that_runs_out_all_the_same(write, monkeypatch):
    monkeypatch.setattr(features, "build", lambda *_, **__: np.empty(2**59))
    with pytest.raises(DataError, match=r"d.svm: It needs more memory.*Unable to.*sparse=True"):
        load(write("d.svm", "0 1:1\n"))


@pytest.mark.parametrize(
    ("name", "top", "row", "filler"),
    [
        ("d.csv", "l,a\n", "1,2\n", "\n , \n"),
        ("d.csv", '"l" ,"a"\n', '"1" ,"2\n"\n', '\n"",""\n'),
        ("d.tsv", "l\ta\r\n", "1\t2\r\n", "\r\n"),
        ("d.arff", ARFF, "1,2\n", "% note\n \n"),
        ("d.svm", "# note\n", "0 1:2\n", "# note\n\n"),
    ],
    ids=range(5),
)
def test_rows_are_counted_before_they_are_parsed(write, monkeypatch, name, top, row, filler):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    options = {"labels": "l"} if name.endswith("sv") else {}
    assert len(load(write(name, top + row * 100 + filler), **options).x) == 100
    # Parsing would stop at the faulty row.
    with pytest.raises(DataError, match="It has 101 rows, above the limit of 100"):
        load(write(name, top + row * 80 + "faulty\n" + filler + row * 20), **options)


def test_features_too_large_to_be_dense_load_as_sparse(write):
    path = write("d.svm", "0 100000:1\n" * 10_001)
    with pytest.raises(DataError, match="sparse=True"):
        load(path)
    assert load(path, sparse=True).x.shape == (10_001, 100_000)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_a_decompression_bomb(write, pack):
    # 16 GiB, as one megabyte many times over.
    with pytest.raises(DataError, match="decompression bomb"):
        load(write("d.arff.gz", pack(b"0" * 2**20) * 2**14))


def test_long_lines_and_many_lines(write, monkeypatch):
    with pytest.raises(DataError, match="line 5 is longer than the limit"):
        load(write("d.arff", ARFF + "0," * 2**23 + "0"))
    with pytest.raises(DataError, match="more lines than the limit"):
        load(write("d.arff", ARFF + "\n" * 25_000_000))
    monkeypatch.setattr(limits, "MAX_BYTES", 50)
    with pytest.raises(DataError, match="limit of 50 bytes"):
        load(write("d.arff", ARFF))


@pytest.mark.parametrize("entity", ['"ha"', 'SYSTEM "other.xml"'])
def test_xml_entities(write, entity):
    write("other.xml", "ha")
    growing = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
    write("d.xml", f"<!DOCTYPE labels [<!ENTITY e0 {entity}>{growing}]><labels>&e9;</labels>")
    with pytest.raises(DataError, match="XML entities"):
        load(write("d.arff", ARFF + "1,1"))


def test_an_npz_array_that_claims_a_huge_shape(tmp_path):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(DataError, match="claims the shape"):
        load(tmp_path / "d.npz")


def test_an_npz_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    np.savez_compressed(tmp_path / "d.npz", X=np.zeros((2000, 1000)))
    with pytest.raises(DataError, match="decompression bomb"):
        load(tmp_path / "d.npz")


def test_matlab_variables_that_claim_a_huge_size(write, tmp_path):
    packed = zlib.compress(struct.pack("<II", 14, 2**31))
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"
    with pytest.raises(DataError, match="decompression bomb"):
        load(write("d.mat", header + struct.pack("<II", 15, len(packed)) + packed))
    with h5py.File(tmp_path / "d.mat", "w") as file:
        file.create_dataset("X", (10**6, 10**6), float, chunks=(10, 10))
    with pytest.raises(DataError, match="decompression bomb"):
        load(tmp_path / "d.mat")
