"""Parquet, Feather, and pyarrow and polars tables."""

from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from mljax.data import DataError, limits, load

WRITERS = {"d.parquet": parquet.write_table, "d.feather": feather.write_feather}


def test_arrow_types():
    table = pa.table(
        {
            "half": pa.array(np.array([0.5, 1.5], np.float16)),
            "price": [Decimal("1.234"), Decimal("2.000")],
            "box": [{"d": 1, "h": None}, {"d": 3, "h": 4}],
            "kind": pa.array(["z", "a"]).dictionary_encode(),
            "v": pa.array([None, [1, 2]], pa.list_(pa.float32(), 2)),
            "id": pa.array([None, 2**64 - 1], pa.uint64()),
            "f": pa.array([0.1, 2], pa.float32()),
            "l": [True, False],
        }
    )
    data = load(table, labels="l", missing="keep", keep="id,f", drop="id,f")
    assert data.feature_names == ("half", "price", "box.d", "box.h", "kind=z", "v_0", "v_1")
    nan = np.nan
    np.testing.assert_array_equal(
        data.x, [[0.5, 1.234, 1, nan, 1, nan, nan], [1.5, 2, 3, 4, 0, 1, 2]]
    )
    assert data.kept == {"id": ["", str(2**64 - 1)], "f": ["0.1", "2"]}


def test_ordered_categories_keep_their_order():
    size = pa.DictionaryArray.from_arrays([0, 2], ["s", "m", "l"], ordered=True)
    data = load(pa.table({"size": size, "t": ["x", "y"]}), tags="t")
    assert data.feature_names == ("size=s", "size=m", "size=l")


def test_polars_types():
    frame = pl.DataFrame(
        {
            "size": pl.Series(["s", "l"], dtype=pl.Enum(["l", "s"])),
            "kind": pl.Series(["z", "a"], dtype=pl.Categorical),
            "v": np.array([[0.5, 1], [2, 3]]),
            "t": pl.Series([["x"], None], dtype=pl.List(pl.Categorical)),
        }
    )
    data = load(frame, tags="t")
    assert data.feature_names == ("size=s", "kind=z", "v_0", "v_1")
    assert (data.x[1].tolist(), data.y.tolist()) == ([0, 0, 2, 3], [[1], [0]])
    with pytest.raises(DataError, match=r"LazyFrame. Call its collect\(\)"):
        load(frame.lazy(), tags="t")
    with pytest.raises(DataError, match="not a table"):
        load(frame["kind"], tags="t")


def test_a_damaged_page_is_named(tmp_path):
    path = tmp_path / "d.parquet"
    table = pa.table({"a": np.arange(1000.0), "l": [0, 1] * 500})
    parquet.write_table(table, path, compression="none", write_page_checksum=True)
    raw = path.read_bytes()
    path.write_bytes(raw[:500] + b"damage" + raw[506:])
    with pytest.raises(DataError, match=r"d.parquet: The Parquet file is .*damaged"):
        load(path, labels="l")


def test_any_damage_to_the_footer_is_an_error_or_harmless(tmp_path):
    path = tmp_path / "d.parquet"
    parquet.write_table(pa.table({"a": [1.5, 2], "t": [["x"], []]}), path, store_schema=False)
    raw, refused = path.read_bytes(), 0
    for at in range(len(raw) - parquet.read_metadata(path).serialized_size - 8, len(raw)):
        path.write_bytes(raw[:at] + bytes([raw[at] ^ 2]) + raw[at + 1 :])
        try:
            assert load(path, tags="t").y.shape[1] == 1
        except DataError:
            refused += 1
    assert refused > 20


def test_delta_encodings(tmp_path):
    table = pa.table({"a": ["x", "y", "x"], "t": [["p"], [], ["p", "q"]]})
    encodings = {"a": "DELTA_BYTE_ARRAY", "t.list.element": "DELTA_LENGTH_BYTE_ARRAY"}
    parquet.write_table(table, tmp_path / "d", use_dictionary=False, column_encoding=encodings)
    assert load(tmp_path / "d", tags="t").y.tolist() == [[1, 0], [0, 0], [1, 1]]


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), [text])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.array(["0" * 2**23]),
        lambda: repeated("0" * 2**13, 2**10),
        lambda: pa.ListArray.from_arrays([0, 2**10], repeated("0" * 2**13, 2**10)),
    ],
    ids=["compressed", "dictionary", "dictionary in a list"],
)
def test_bombs(tmp_path, monkeypatch, name, column):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    options = {"write_statistics": False, "store_schema": False} if "parquet" in name else {}
    WRITERS[name](pa.table({"a": column()}), tmp_path / name, compression="zstd", **options)
    with pytest.raises(DataError, match="decompression bomb"):
        load(tmp_path / name, tags="a")


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_ROWS", "200 rows, above"), ("MAX_DENSE_ENTRIES", "dense 200 × 2")],
)
def test_declared_sizes_are_refused_before_reading(tmp_path, monkeypatch, limit, message):
    table = pa.table({"a": [1.5] * 200, "l": [1] * 200})
    parquet.write_table(table, tmp_path / "d.parquet")
    monkeypatch.setattr(limits, limit, 100)
    monkeypatch.delattr(parquet.ParquetFile, "read")
    for source in tmp_path / "d.parquet", table:
        with pytest.raises(DataError, match=message):
            load(source, labels="l")
