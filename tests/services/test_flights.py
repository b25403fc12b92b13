"""A real file, with its own year, month and day columns and NA for missing numbers."""

import csv
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

TEXTS = {"carrier", "tailnum", "origin", "dest", "time_hour"}
BY_LOAD_TIME = "all.parquet/load_year=*/load_month=*/load_day=*/*.parquet"
BY_CARRIER = "all.parquet/carrier=*/time_hour_year=*/time_hour_month=*/*.parquet"


@pytest.fixture(scope="module")
def source(flights):
    """The columns of flights.csv, as text."""
    with flights.open(newline="") as file:
        return {name: values for name, *values in zip(*csv.reader(file), strict=True)}


@pytest.fixture(scope="module")
def totals(source):
    """The sum and the count of nulls of each numeric column."""
    return {
        name: (sum(int(value) for value in values if value != "NA"), values.count("NA"))
        for name, values in source.items()
        if name not in TEXTS
    }


@pytest.fixture(params=["disk", "minio"])
def load(request, lakeload, flights):
    """Loads flights.csv, and gives a folder with the dataset's files."""
    bucket = request.getfixturevalue("bucket") if request.param == "minio" else None

    def load(*options):
        lake = ["--lake", f"{bucket.url}/lake"] if bucket else []
        assert lakeload.json("load", flights, *lake, *options)["rows"] == 336_776
        if bucket:
            bucket.download(lakeload.folder)
        return lakeload.folder / "lake/default/flights"

    return load


def assert_totals(base, pattern, totals):
    files = [str(file) for file in base.glob(pattern)]
    rows, relation = ds.dataset(files).to_table(), duckdb.read_parquet(files)
    assert rows.num_rows == len(relation) == 336_776
    for name, expected in totals.items():
        assert rows[name].type == pa.int64()
        assert (pc.sum(rows[name]).as_py(), rows[name].null_count) == expected, name
        assert relation.aggregate(f"sum({name}), count(*) - count({name})").fetchone() == expected


@pytest.mark.parametrize(
    ("strategy", "patterns"),
    [
        ("full_load", ["latest.parquet"]),
        ("full_load_append", ["latest.parquet", BY_LOAD_TIME]),
        ("append", [BY_LOAD_TIME]),
        ("snapshot", ["snapshot=*/*.parquet"]),
    ],
)
def test_each_strategy_with_no_other_option(load, totals, strategy, patterns):
    base = load("--strategy", strategy)
    for pattern in patterns:
        assert_totals(base, pattern, totals)
    assert len(list(base.rglob("*.parquet"))) == len(patterns)


def test_by_carrier_and_month(load, source, totals):
    base = load("--strategy", "append", "--partition-by", "carrier/time_hour:year/time_hour:month")
    assert_totals(base, BY_CARRIER, totals)
    pairs = zip(source["carrier"], source["time_hour"], strict=True)
    expected = Counter((carrier, int(time[:4]), int(time[5:7])) for carrier, time in pairs)
    assert len(list(base.rglob("*.parquet"))) == len(expected)

    keys = "carrier, time_hour_year::INT, time_hour_month::INT"
    assert Counter(duckdb.read_parquet(f"{base}/{BY_CARRIER}").select(keys).fetchall()) == expected
    rows = ds.dataset(base / "all.parquet", partitioning="hive").to_table()
    columns = [rows[key].to_pylist() for key in ["carrier", "time_hour_year", "time_hour_month"]]
    assert Counter(zip(*columns, strict=True)) == expected
