"""A real file, with its own year, month and day columns and NA for missing numbers."""

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

TEXTS = ["carrier", "tailnum", "origin", "dest", "time_hour"]
BY_LOAD_TIME = "all.parquet/load_year=*/load_month=*/load_day=*/*.parquet"
BY_CARRIER = "all.parquet/carrier=*/time_hour_year=*/time_hour_month=*/*.parquet"


@pytest.fixture(scope="module")
def source(flights):
    """flights.csv, as text."""
    return pl.read_csv(flights, infer_schema=False)


@pytest.fixture(scope="module")
def totals(source):
    """The sum and the count of nulls of each numeric column."""
    return {
        column.name: (column.filter(column != "NA").cast(pl.Int64).sum(), (column == "NA").sum())
        for column in source.drop(TEXTS)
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


def count_files(base):
    return sum(path.is_file() for path in base.rglob("*.parquet"))


def assert_totals(base, pattern, totals):
    files = [str(file) for file in base.glob(pattern)]
    rows = ds.dataset(files).to_table(columns=list(totals))
    assert set(rows.schema.types) == {pa.int64()}
    assert {name: (pc.sum(rows[name]).as_py(), rows[name].null_count) for name in totals} == totals
    pairs = ", ".join(f"(sum({name}), count(*) - count({name}))" for name in totals)
    found = duckdb.execute(f"SELECT count(*), {pairs} FROM read_parquet(?)", [files]).fetchall()
    assert found == [(rows.num_rows, *totals.values())]
    assert rows.num_rows == 336_776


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
    assert count_files(base) == len(patterns)


def test_by_carrier_and_month(load, source, totals):
    base = load("--strategy", "append", "--partition-by", "carrier/time_hour:year/time_hour:month")
    assert_totals(base, BY_CARRIER, totals)
    time, keys = pl.col("time_hour").str, ["carrier", "time_hour_year", "time_hour_month"]
    parts = [time.slice(0, 4).cast(int).alias("y"), time.slice(5, 2).cast(int).alias("m")]
    expected = sorted(source.group_by("carrier", *parts).len().rows())
    assert count_files(base) == len(expected)

    counts = "SELECT carrier, time_hour_year::INT, time_hour_month::INT, count(*)"
    query = f"{counts} FROM read_parquet(?, hive_partitioning = true) GROUP BY ALL"
    assert sorted(duckdb.execute(query, [f"{base}/{BY_CARRIER}"]).fetchall()) == expected
    rows = ds.dataset(base / "all.parquet", partitioning="hive").to_table(columns=keys)
    groups = rows.group_by(keys).aggregate([([], "count_all")]).to_pylist()
    assert sorted(tuple(group.values()) for group in groups) == expected
