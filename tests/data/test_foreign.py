"""Formats that are not read are named."""

import bz2
import gzip
import lzma

import pytest

from mljax.data import DataError

# How R begins a stream: its format's version, its own, and the oldest that can read it.
R_STREAM = b"X\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8\0\0\3\x13\x81\x8d"
KEEL = """@relation d
@attribute a real[0.0, 9.0]
@attribute l {0, 1}
@inputs a
@outputs l
@data
1.5, 1
"""
CLUS = """@RELATION d
@ATTRIBUTE gene key
@ATTRIBUTE a numeric
@ATTRIBUTE 'its class' hierarchical 01,01/01,5'end
@DATA
g1,1.5,01/01@5'end
"""


@pytest.mark.parametrize(
    ("name", "contents", "called"),
    [
        *(("d.rda", packer.compress(b"RDX3\n" + R_STREAM), "R data") for packer in (bz2, lzma)),
        ("d.rds", gzip.compress(R_STREAM), "R data"),
        ("d.RData", "RDA2\nA\n2\n197636\n131840\n", "R data"),
        ("d.R", "d <-\nstructure(list(a = c(1, 2)))", "R data"),
        ("d.dat", KEEL, "KEEL"),
        ("d.arff", KEEL.upper().replace("\n", "\r\n").encode("utf-16"), "KEEL"),
        ("d.arff", CLUS, "Clus's hierarchical ARFF"),
        ("d.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "old xls format"),
        ("d.ods", b"PK\3\4" + bytes(26) + b"mimetypeapplication/vnd.oasis", "OpenDocument"),
        ("d.mat", "# Created by Octave 8.4.0, Mon\n# name: X\n# type: matrix\n", "Octave"),
        ("d.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n", "Matrix Market"),
        ("d.rar", b"Rar!\x1a\x07\x00", "archive"),
        ("d.db", b"SQLite format 3\0\x10\0", "SQLite"),
    ],
    ids=range(14),
)
def test_the_error_names_the_format(read, name, contents, called):
    with pytest.raises(DataError, match=f"It is .*{called}"):
        read(name, contents)


def test_their_keywords_may_be_names_and_values(read):
    header = "@relation 'r: -C -1'\n@attribute hierarchical {@inputs,x}\n@attribute l {0,1}\n"
    assert read("d.arff", header + "@data\n@inputs ,1\nx,0\n").x.tolist() == [[0], [1]]
