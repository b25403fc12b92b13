"""Inputs on S3, and files that other programs wrote."""

import csv
import datetime as dt
import gzip
import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_objects_prefixes_and_globs_on_s3(lakeload, bucket):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"id": [3]}), parquet)
    objects = {
        "in/day=1/a b.csv": b"id\n1\n",
        "in/day=2/b.csv.gz": gzip.compress(b"id\n2\n"),
        "in/day=3/c.parquet": parquet.getvalue(),
        "in/_SUCCESS": b"id\n9\n",
        "in/_temporary/d.csv": b"id\n9\n",
        "inner/e.csv": b"id\n9\n",
    }
    for key, body in objects.items():
        bucket.minio.client.put_object(Bucket=bucket.name, Key=key, Body=body)
    for path, ids in [
        ("in", [1, 2, 3]),
        ("in/", [1, 2, 3]),
        ("in/*/*.csv*", [1, 2]),
        ("in/day=[23]", [2, 3]),
        ("in/day=1/a b.csv", [1]),
    ]:
        lakeload("load", f"{bucket.url}/{path}", "--into", "t")
        assert lakeload.rows("t") == [{"id": n, "day": n} for n in ids], path
    assert "missing" in lakeload("load", f"{bucket.url}/missing", "--into", "t", status=1).stderr


def test_a_large_object_is_read_again_when_a_type_widens(lakeload, bucket):
    rows = 400_000
    body = "n\n" + "".join(f"{n}\n" for n in range(rows)) + "0.5\n"
    bucket.minio.client.put_object(Bucket=bucket.name, Key="late.csv", Body=body.encode())
    lakeload("load", f"{bucket.url}/late.csv")
    assert lakeload.arrow("late")["n"].to_pylist() == [*range(rows), 0.5]


HEADER = ["id", "text", "price", "day", "at", "paid"]
ROWS = [
    [1, 'a, "b";\nc', 0.1, dt.date(2024, 2, 29), dt.datetime(2024, 6, 15, 23, 59, 59), True],
    [2, " 007 ", 1e-7, dt.date(1900, 3, 1), dt.datetime(1999, 12, 31, 0, 0, 0, 250000), False],
    [3, "Zoë", None, None, None, None],
]


def loaded(lakeload, name):
    assert lakeload.json("load", name, "--into", "t")["warnings"] == []
    (file,) = lakeload.folder.glob("lake/default/t/latest.parquet")
    table = pq.read_table(file)
    assert table.column_names == HEADER
    return [list(row.values()) for row in table.to_pylist()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_pythons_csv_module_writes(lakeload, encoding, quoting):
    with open(lakeload.folder / "t.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=";", quoting=quoting).writerows([HEADER, *ROWS])
    assert loaded(lakeload, "t.csv") == ROWS


def test_what_openpyxl_writes(lakeload):
    book = openpyxl.Workbook()
    for row in [["Orders"], [], HEADER, *ROWS]:
        book.active.append(row)
    book.create_sheet("Lookups").sheet_state = "hidden"
    book.save(lakeload.folder / "t.xlsx")
    assert loaded(lakeload, "t.xlsx") == ROWS
