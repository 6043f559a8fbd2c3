"""Numbers that only tell which row it is are no features, and measurements are."""

import warnings

import numpy as np
import pandas as pd
import pytest

from mljax.data import DataNotice, load

N = 300
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"f": RNG.normal(size=N), "y": np.arange(N) * 2 // N})
COUNT = np.arange(N)
BOOKKEEPING = {
    "counting": 1000 + COUNT,
    "down": -COUNT,
    "tens": 10.0 * COUNT,
    "shuffled": RNG.permutation(N),
    "filtered": np.cumsum(RNG.integers(1, 5, N)),
    "blocks": COUNT + 5000 * TABLE.y,
    "gappy": np.where(COUNT % 9, COUNT, np.nan),
    "sampled": np.cumsum(RNG.integers(1, 50, N)),
    "in_pairs": COUNT // 2,
    "rounded": 10**17 + COUNT,
    "with_a_placeholder": np.where(COUNT, RNG.integers(8e8, 1.7e9, N), 253402300799),
    "date_added": RNG.integers(18000, 18050, N),
    "as_text": COUNT.astype(str),
    "Unnamed: 0": COUNT % 60,
    "signed32": RNG.integers(-(2**31), 2**31, N),
    "unsigned64": RNG.integers(0, 2**64, N, dtype=np.uint64),
    "twelve_digits": RNG.integers(10**11, 10**12, N),
    "seconds": 1.7e9 + RNG.random(N) * 1e6,
    "millis": RNG.integers(1.5e12, 1.7e12, N),
    "nanos": RNG.integers(1.5e18, 1.7e18, N),
    "days_in_seconds": 86400 * RNG.integers(19000, 19010, N),
    "or_zero": np.where(COUNT % 7, RNG.integers(1.6e9, 1.7e9, N), 0),
    "digits": 20240000 + 100 * RNG.integers(1, 13, N) + RNG.integers(1, 29, N),
    "order_date": RNG.integers(45000, 45050, N),
}
MEASUREMENTS = {
    "price": np.sort(RNG.lognormal(3, 1, N).round(2)),
    "whole_price": np.sort(RNG.choice(np.arange(50_000, 900_000), N, replace=False)),
    "round_price": np.sort(RNG.integers(100, 700, N)) * 1000,
    "steps": np.linspace(5, 500, N),
    "age": np.sort(RNG.integers(18, 90, N)),
    "year": np.sort(RNG.integers(1990, 2025, N)),
    "hour": COUNT % 24,
    "revenue": RNG.lognormal(21, 1, N).round(),
    "population": RNG.integers(19_000_001, 21_000_000, N),
    "days_since_created": RNG.integers(0, 900, N),
    "market_cap": RNG.uniform(1e9, 2e9, N),
    "units_to_date": RNG.integers(20_000, 50_000, N),
    "bytes": RNG.integers(0, 2**32, N),
    "records_updated": RNG.lognormal(11, 1, N).round(),
    "constant": np.full(N, 1.5e9),
}


@pytest.mark.parametrize("name", BOOKKEEPING)
def test_bookkeeping_is_left_out_with_a_notice_unless_it_is_asked_for(name, tmp_path):
    table = TABLE.assign(**{name: BOOKKEEPING[name]})
    table.to_csv(tmp_path / "t.csv", index=False)
    for source in table, tmp_path / "t.csv":
        with pytest.warns(DataNotice, match=f"Left out '{name}'.*numeric="):
            assert load(source, labels="y").feature_names == ("f",)
    with warnings.catch_warnings(action="ignore"):
        assert load(table, labels="y", numeric=name, missing="keep").feature_names == ("f", name)


@pytest.mark.parametrize("name", MEASUREMENTS)
@pytest.mark.filterwarnings("error")
def test_measurements_stay_even_if_sorted(name):
    assert load(TABLE.assign(**{name: MEASUREMENTS[name]}), labels="y").feature_names == ("f", name)


def test_a_running_number_is_found_among_copies_and_without_a_header(tmp_path):
    table = TABLE.assign(ticket=COUNT)
    with pytest.warns(DataNotice, match="Left out 'ticket'"):
        load(table.iloc[np.r_[COUNT, COUNT[:100]]], labels="y")
    table[["ticket", "f", "y"]].to_csv(tmp_path / "t.csv", index=False, header=False)
    with pytest.warns(DataNotice, match="Left out 'column1'"):
        data = load(tmp_path / "t.csv", labels="last:1", header=0)
    table[["ticket", "f"]].to_csv(tmp_path / "new.csv", index=False, header=False)
    np.testing.assert_array_equal(
        load(tmp_path / "new.csv", encoding=data.encoding, header=0).x, data.x
    )


def test_an_index_that_was_saved_as_json_is_no_feature(tmp_path):
    table = TABLE.set_axis(pd.MultiIndex.from_arrays([COUNT // 30, COUNT % 30], names=["a", "b"]))
    table.to_json(tmp_path / "t.json", orient="table")
    with pytest.warns(DataNotice, match=r"'a', 'b' \(a saved index\)"):
        assert load(tmp_path / "t.json", labels="y").feature_names == ("f",)


def test_a_saved_index_is_no_feature_but_can_be_named(tmp_path):
    table, path = TABLE.set_axis(pd.Index(COUNT // 30, name="batch")), tmp_path / "t.parquet"
    table.to_parquet(path)
    with pytest.warns(DataNotice, match=r"'batch' \(a saved index\)"):
        assert load(path, labels="y").feature_names == ("f",)
    assert load(path, labels="y", numeric="batch").feature_names == ("f", "batch")
    assert len(set(load(path, labels="y", groups="batch").groups)) == 10
    table.rename_axis("__null_dask_index__").to_parquet(path)
    assert load(path, labels="y").feature_names == ("f",)
