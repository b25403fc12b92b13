"""Each way to partition gives the documented folders, and other readers find the rows in them."""

import json
from datetime import date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

NULL = "__HIVE_DEFAULT_PARTITION__"
AT = "2024-06-15T01:30:00+02:00"
EVENTS = """id,customer_id,event_date,seen
1,42,2024-06-15,2023-12-31T23:04:05-02:00
2,7,1969-12-31,1969-12-31T23:59:59.5Z
3,,,
"""
COLUMNS = ["id", "customer_id", "event_date", "seen"]
ADDED = ["load_timestamp", "load_timestamp_year", "load_timestamp_month"]


def nulls(*keys):
    return "/".join(f"{key}={NULL}" for key in keys)


def append(lakeload, name, content, *options, **run):
    """Appends a text file or a table to `t`, and gives the report."""
    if isinstance(content, str):
        (lakeload.folder / name).write_text(content)
    else:
        pq.write_table(content, lakeload.folder / name)
    command = ["load", name, "--into", "t", "--strategy", "append", "--at", AT, *options]
    return lakeload(*command, **run) if run else lakeload.json(*command)


def root(lakeload):
    return lakeload.folder / "lake/default/t/all.parquet"


def with_duckdb(lakeload):
    return duckdb.read_parquet(f"{root(lakeload)}/**/*.parquet", hive_partitioning=True).order("id")


def stored(lakeload):
    """The folder of each id in order, and the columns in the files."""
    folders, columns = {}, set()
    for file in root(lakeload).rglob("*.parquet"):
        rows = pq.ParquetFile(file).read()
        folder = str(file.parent.relative_to(root(lakeload)))
        folders |= dict.fromkeys(rows["id"].to_pylist(), folder)
        columns.add(tuple(rows.column_names))
    [names] = columns
    return [folders[number] for number in sorted(folders)], list(names)


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ("", "year=2024/month=06/day=14"),
        ("--partition-format year", "year=2024"),
        ("--partition-format year/month", "year=2024/month=06"),
        ("--partition-format year/month/day", "year=2024/month=06/day=14"),
        ("--partition-format year/month/day/hour", "year=2024/month=06/day=14/hour=23"),
    ],
)
def test_by_load_time_in_utc_with_three_added_columns(lakeload, options, folder):
    append(lakeload, "a.csv", EVENTS, *options.split())
    assert stored(lakeload) == ([folder] * 3, COLUMNS + ADDED)
    rows = with_duckdb(lakeload).select(*ADDED).fetchall()
    assert rows == [(datetime(2024, 6, 14, 23, 30), 2024, 6)] * 3


@pytest.mark.parametrize(
    ("options", "folders", "left_out"),
    [
        ("--no-partitioning", ["."] * 3, ""),
        (
            "--partition-by event_date",
            [
                "year=2024/month=06/day=15",
                "year=1969/month=12/day=31",
                nulls("year", "month", "day"),
            ],
            "",
        ),
        (
            "--partition-by seen --partition-format year",
            ["year=2024", "year=1969", nulls("year")],
            "",
        ),
        (
            "--partition-by seen --partition-format year/month/day/hour",
            [
                "year=2024/month=01/day=01/hour=01",
                "year=1969/month=12/day=31/hour=23",
                nulls("year", "month", "day", "hour"),
            ],
            "",
        ),
        (
            "--partition-by customer_id",
            ["customer_id=42", "customer_id=7", nulls("customer_id")],
            "customer_id",
        ),
        (
            "--partition-by customer_id --keep-partition-columns",
            ["customer_id=42", "customer_id=7", nulls("customer_id")],
            "",
        ),
        (
            "--partition-by event_date:value",
            ["event_date=2024-06-15", "event_date=1969-12-31", nulls("event_date")],
            "event_date",
        ),
        (
            "--partition-by customer_id/event_date:year/event_date:month",
            [
                "customer_id=42/year=2024/month=06",
                "customer_id=7/year=1969/month=12",
                nulls("customer_id", "year", "month"),
            ],
            "customer_id",
        ),
        (
            "--partition-by seen:minute/seen:second",
            ["minute=04/second=05", "minute=59/second=59", nulls("minute", "second")],
            "",
        ),
        (
            "--partition-by event_date:year/seen:year",
            ["year=2024/seen_year=2024", "year=1969/seen_year=1969", nulls("year", "seen_year")],
            "",
        ),
    ],
)
def test_by_fields(lakeload, options, folders, left_out):
    append(lakeload, "a.csv", EVENTS, *options.split())
    assert stored(lakeload) == (folders, [name for name in COLUMNS if name != left_out])
    assert with_duckdb(lakeload).select(*COLUMNS).fetchall() == [
        (1, 42, date(2024, 6, 15), datetime(2024, 1, 1, 1, 4, 5)),
        (2, 7, date(1969, 12, 31), datetime(1969, 12, 31, 23, 59, 59, 500_000)),
        (3, None, None, None),
    ]
    keys = [key["name"] for key in lakeload.json("describe", "t")["partition_keys"]]
    assert keys == [level.split("=")[0] for level in folders[0].split("/") if "=" in level]

    # A later load needs only its input.
    (lakeload.folder / "b.csv").write_text(EVENTS.replace("\n1,", "\n4,"))
    lakeload("load", "b.csv", "--into", "t")
    assert stored(lakeload)[0] == [*folders, folders[0]]


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ("", "load_year=2024/load_month=06/load_day=14"),
        ("--partition-by sold", "sold_year=2020/sold_month=02/sold_day=29"),
        ("--partition-by month/sold:year/sold:month", "month=13/sold_year=2020/sold_month=02"),
    ],
)
def test_a_clashing_name_prefixes_every_part(lakeload, options, folder):
    append(lakeload, "a.csv", "id,month,sold\n1,13,2020-02-29\n", *options.split())
    assert stored(lakeload)[0] == [folder]
    assert pq.read_table(root(lakeload))["month"].to_pylist() == [13]


def test_odd_values_are_escaped_as_hive_does_and_read_back(lakeload):
    escaped = {
        "a/b": "a%2Fb",
        "../up": "..%2Fup",
        "k=v:1": "k%3Dv%3A1",
        "100%": "100%25",
        "%2F": "%252F",
        "#?*\"'[]{}^\\": "%23%3F%2A%22%27%5B%5D%7B}%5E%5C",
        "line\nbreak\t\x7f": "line%0Abreak%09%7F",
        " a b+c ": " a b+c ",
        "Zürich 東京 😀": "Zürich 東京 😀",
        "null": "null",
        "A": "A",
        "a": "a",
        "_hidden": "_hidden",
        None: NULL,
        "": NULL,
    }
    lines = [json.dumps({"id": number, "k": value}) for number, value in enumerate(escaped)]
    report = append(lakeload, "a.jsonl", "\n".join(lines), "--partition-by", "k")
    assert any("1 row has empty text" in warning for warning in report["warnings"])
    assert stored(lakeload)[0] == [f"k={name}" for name in escaped.values()]

    expected = [value or None for value in escaped]
    assert lakeload.arrow("t").sort_by("id")["k"].to_pylist() == expected
    rows = ds.dataset(root(lakeload), partitioning="hive").to_table()
    assert rows.sort_by("id")["k"].to_pylist() == expected
    assert pl.read_parquet(root(lakeload)).sort("id")["k"].to_list() == expected
    assert with_duckdb(lakeload).to_arrow_table()["k"].to_pylist() == expected


@pytest.mark.parametrize(
    ("kind", "sql", "values"),
    [
        (pa.bool_(), "BOOLEAN", [True, False]),
        (pa.int64(), "BIGINT", [-(2**63), 0, 2**63 - 1]),
        (pa.float64(), "DOUBLE", [0.1, -2.5e-300, 1e21, float("inf")]),
        (pa.decimal128(20, 2), "DECIMAL(20,2)", [Decimal("-0.05"), Decimal("9" * 18 + ".10")]),
        (pa.date32(), "DATE", [date(1, 1, 1), date(9999, 12, 31)]),
        (
            pa.timestamp("us"),
            "TIMESTAMP",
            [datetime(2024, 6, 15), datetime(1969, 1, 2, 3, 4, 5, 6)],
        ),
    ],
)
def test_typed_values_read_back_from_the_path(lakeload, kind, sql, values):
    values = [*values, None]
    table = pa.table({"id": range(len(values)), "k": pa.array(values, kind)})
    append(lakeload, "a.parquet", table, "--partition-by", "k:value")
    query = f"SELECT k FROM read_parquet(?, hive_types = {{'k': '{sql}'}}) ORDER BY id"
    rows = duckdb.execute(query, [f"{root(lakeload)}/**/*.parquet"]).fetchall()
    assert [value for [value] in rows] == values
    partitioning = ds.partitioning(pa.schema({"k": pa.string()}), flavor="hive")
    rows = ds.dataset(root(lakeload), partitioning=partitioning).to_table()
    assert rows.sort_by("id")["k"].cast(kind).to_pylist() == values


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("id,d\n1,2024-06-15\n2,2024-06-16\n3,soon\n", "--partition-by d", ["line 4", "soon"]),
        ("id,load_timestamp\n1,2024-06-15\n", "", ["load_timestamp"]),
        ("id,k\n1,a\n2,b\n3,c\n", "--partition-by k --max-partitions 2", ["--max-partitions"]),
        (f"id,k\n1,a\n2,{'x' * 300}\n", "--partition-by k", ["line 3", "too long"]),
        ("id,k\n1,a\n", "--partition-by nope", ["nope"]),
    ],
)
def test_what_cannot_be_partitioned_is_refused(lakeload, content, options, words):
    result = append(lakeload, "a.csv", content, *options.split(), status=None)
    assert result.returncode in (1, 2)
    assert all(word in result.stderr for word in words), result.stderr
    assert not list((lakeload.folder / "lake").rglob("*.parquet"))
