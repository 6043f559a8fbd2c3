"""Formats that are not read. Naming one is more use than the error that parsing it would give."""

import re

from mljax.data.errors import DataError

_WITH_PANDAS = "Read it with pandas, and pass the DataFrame or save it as CSV"
_BY_FIRST_BYTES = {
    rb"\x93NUMPY": "a single NumPy array. Save features and labels together with numpy.savez",
    rb"\x80[\x02-\x05]": "a pickle, which could run code and is never read. Save it as npz or CSV",
    rb"\xd0\xcf\x11\xe0": (
        "an Excel workbook in the old xls format, or with a password. Save it as xlsx, without one"
    ),
    rb"FEA1\0": f"a Feather file of version 1. {_WITH_PANDAS}",
    rb"SQLite format 3\0": f"an SQLite database. {_WITH_PANDAS}",
    rb"<stata_dta>|\$FL[23]@\(#\)": f"a Stata or SPSS file. {_WITH_PANDAS}",
    # save(); saveRDS() in binary and in text; dput() and dump()
    rb"RD[ABX][1-3]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n"
    rb"|([\w.]+ <-\s+)?structure\(list\(": (
        "an R data file, which is not read. In R, save the table with write.csv"
    ),
    rb"%%MatrixMarket": "a Matrix Market file. Read it with scipy.io.mmread, and save it as npz",
    rb"Rar!\x1a|7z\xbc\xaf|\x28\xb5\x2f\xfd|(?s:.{257})ustar(\x0000|  \0)": (
        "a rar, 7z, zstd or tar archive. Unpack it"
    ),
    rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype|html)|labels)": "XML or HTML, not a table of data",
    rb"# Created by Octave [^\n]*\n# name:": "Octave's text format. Save it with save -v7",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file itself with git lfs pull",
}
_BY_ARFF_HEADER = {
    r"@(in|out)puts?\s": (
        "a KEEL file, which is not read. To make it ARFF, remove its @inputs and @outputs lines, "
        "write ? for <null>, and name the outputs with labels= (--labels)"
    ),
    r"""@attribute\s+('[^'\n]*'|"[^"\n]*"|\S+)[ \t]+hierarchical\b""": (
        "Clus's hierarchical ARFF, which is not read. Save it as CSV with a column of tags, in "
        "which each row lists its classes and their ancestors"
    ),
}


def check_bytes(raw: bytes) -> None:
    for magic, what in _BY_FIRST_BYTES.items():
        if re.match(magic, raw):
            raise DataError(f"It is {what}.")


def check_zip(raw: bytes) -> None:
    if b"mimetypeapplication/vnd.oasis" in raw[:100] or b"xl/workbook.bin" in raw:
        raise DataError("It is an OpenDocument or xlsb workbook. Save it as xlsx or CSV.")


def check_arff_header(header: str) -> None:
    for line, what in _BY_ARFF_HEADER.items():
        if re.search(rf"(?im)^[ \t]*{line}", header):
            raise DataError(f"It is {what}.")
