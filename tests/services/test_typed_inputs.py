"""Parquet, Arrow, Avro and SQLite files that other programs wrote, read back by other readers."""

import datetime as dt
import gzip
import io
import json
import random
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MOMENT = dt.datetime(2024, 6, 15, 10, 0, 0, 123456)
DAY = MOMENT.date()
UUID = uuid.UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
LONG = "1" * 50 + ".25"
SAME = object()

# The Arrow type, a value, its Hive type, and the value afterwards.
TYPES = [
    (pa.bool_(), True, "boolean", SAME),
    (pa.int8(), -128, "tinyint", SAME),
    (pa.int16(), -32768, "smallint", SAME),
    (pa.int32(), -(2**31), "int", SAME),
    (pa.int64(), -(2**63), "bigint", SAME),
    (pa.uint8(), 255, "smallint", SAME),
    (pa.uint16(), 65535, "int", SAME),
    (pa.uint32(), 2**32 - 1, "bigint", SAME),
    (pa.uint64(), 2**64 - 1, "decimal(20,0)", SAME),
    (pa.float16(), 1.5, "float", SAME),
    (pa.float32(), float("inf"), "float", SAME),
    (pa.float64(), 0.1, "double", SAME),
    (pa.decimal32(5, 2), Decimal("-999.99"), "decimal(5,2)", SAME),
    (pa.decimal64(15, 2), Decimal("1.50"), "decimal(15,2)", SAME),
    (pa.decimal128(38, 0), Decimal("9" * 38), "decimal(38,0)", SAME),
    (pa.decimal256(20, 2), Decimal("1.25"), "decimal(20,2)", SAME),
    (pa.decimal256(60, 2), Decimal(LONG), "string", LONG),
    (pa.null(), None, "string", SAME),
    (pa.string(), "007", "string", SAME),
    (pa.large_string(), "", "string", SAME),
    (pa.string_view(), "longer than twelve bytes é", "string", SAME),
    (pa.json_(), '{"a": 1}', "string", SAME),
    (pa.binary(), b"\0\xff", "binary", SAME),
    (pa.large_binary(), b"", "binary", SAME),
    (pa.binary_view(), b"\xff" * 20, "binary", SAME),
    (pa.binary(12), b"twelve bytes", "binary", SAME),
    (pa.uuid(), UUID.bytes, "string", str(UUID)),
    (pa.dictionary(pa.int8(), pa.string()), "red", "string", SAME),
    (pa.dictionary(pa.int32(), pa.uint32()), 2**32 - 1, "bigint", SAME),
    (pa.date32(), dt.date(1, 1, 1), "date", SAME),
    (pa.date64(), DAY, "date", SAME),
    (pa.timestamp("s"), dt.datetime(9999, 12, 31), "timestamp", SAME),
    (
        pa.timestamp("ms", "Asia/Tokyo"),
        -1,
        "timestamp",
        dt.datetime(1969, 12, 31, 23, 59, 59, 999000),
    ),
    (pa.timestamp("us", "UTC"), MOMENT, "timestamp", SAME),
    (pa.timestamp("ns"), MOMENT, "timestamp", SAME),
    (pa.time32("s"), dt.time(13, 5), "string", "13:05:00"),
    (pa.time64("ns"), 1, "string", "00:00:00.000000001"),
    (pa.duration("ms"), 90_500, "string", "PT1M30.5S"),
    (pa.list_(pa.uint8()), [255, None], "array<smallint>", SAME),
    (pa.large_list(pa.large_string()), [], "array<string>", SAME),
    (pa.list_(pa.float32(), 2), [1.0, 2.0], "array<float>", SAME),
    (pa.list_(pa.null()), [None], "array<string>", SAME),
    (pa.list_(pa.list_(pa.timestamp("ns"))), [[MOMENT], None], "array<array<timestamp>>", SAME),
    (
        pa.map_(pa.string(), pa.uint64()),
        [("K", 2**63), ("k", None)],
        "map<string,decimal(20,0)>",
        SAME,
    ),
    (pa.map_(pa.int32(), pa.list_(pa.date32())), [(1, [DAY])], "map<int,array<date>>", SAME),
    (
        pa.struct([("A b", pa.uint16()), ("a_b", pa.null())]),
        {"A b": 1},
        "struct<a_b_2:int,a_b:string>",
        {"a_b_2": 1, "a_b": None},
    ),
]
ARROW_ONLY_TYPES = [
    (pa.decimal128(3, -2), Decimal("12300"), "decimal(5,0)", SAME),
    (pa.list_view(pa.int32()), [1, 2], "array<int>", SAME),
    (pa.run_end_encoded(pa.int32(), pa.string()), "run", "string", SAME),
    (pa.month_day_nano_interval(), (14, 3, 1), "string", "P1Y2M3DT0.000000001S"),
    (pa.bool8(), 1, "boolean", True),
    (pa.struct([]), {}, "string", "{}"),
]


def latest(lakeload):
    return lakeload.folder / "lake/default/t/latest.parquet"


def load(lakeload, name, *args):
    """The report, the Hive types, and the table as pyarrow reads it."""
    report = lakeload.json("load", name, "--into", "t", *args)
    types = [column["type"] for column in lakeload.json("describe", "t")["columns"]]
    return report, types, pq.read_table(latest(lakeload))


def table_of(cases):
    return pa.table({f"c{i}": pa.array([None, c[1], c[1]], c[0]) for i, c in enumerate(cases)})


def check(lakeload, name, cases):
    _, types, table = load(lakeload, name)
    wrong = []
    for (given, value, hive, after), found, column in zip(cases, types, table.columns, strict=True):
        after = value if after is SAME else after
        if (found, column.to_pylist()) != (hive, [None, after, after]):
            wrong.append((given, found, column.to_pylist()))
    assert wrong == []
    again = duckdb.sql(f"FROM '{latest(lakeload)}'").to_arrow_table()
    assert again.to_pylist() == table.to_pylist()


def write_arrow(table, path, new=pa.ipc.new_file, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "row_group_size": 2},
        {"compression": "brotli", "use_dictionary": False, "store_decimal_as_integer": True},
        {"compression": "lz4", "use_compliant_nested_type": False},
        {"compression": "gzip", "use_deprecated_int96_timestamps": True},
    ],
    ids=str,
)
def test_parquet_of_every_type(lakeload, options):
    pq.write_table(table_of(TYPES), lakeload.folder / "in.parquet", **options)
    check(lakeload, "in.parquet", TYPES)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream], ids=["file", "stream"])
def test_arrow_of_every_type(lakeload, new, compression):
    cases = TYPES + ARROW_ONLY_TYPES
    write_arrow(table_of(cases), lakeload.folder / "in", new, compression=compression)
    check(lakeload, "in", cases)


def test_our_own_lzo_files_load(lakeload):
    (lakeload.folder / "in.parquet").write_bytes(sample("parquet"))
    lakeload("load", "in.parquet", "--into", "packed", "--compression", "lzo")
    assert load(lakeload, "lake/default/packed/latest.parquet")[2].to_pylist() == ROWS


def test_one_large_row_group_is_shared_among_threads_in_order(lakeload):
    count = 100_001
    table = pa.table({"id": range(count), "tags": [["x" * 100] * (i % 3) for i in range(count)]})
    pq.write_table(table, lakeload.folder / "in.parquet")
    args = ["in.parquet", "--threads", 3, "--memory-limit", "32MiB"]
    assert load(lakeload, *args)[2].to_pydict() == table.to_pydict()
    assert "record 32769," in lakeload("load", *args, "--type", "id=smallint", status=1).stderr


def test_parquet_from_duckdb(lakeload):
    duckdb.sql(f"""
        COPY (SELECT '{UUID}'::uuid AS id, INTERVAL '14 months 3 days 1.5 seconds' AS span,
                     'b'::enum('a', 'b') AS kind, '13:05:00.25'::time AS clock)
        TO '{lakeload.folder}/in.parquet'
    """)
    expected = {"id": str(UUID), "span": "P1Y2M3DT1.5S", "kind": "b", "clock": "13:05:00.25"}
    assert load(lakeload, "in.parquet")[2].to_pylist() == [expected]


@pytest.mark.parametrize("int96", [False, True])
def test_nanoseconds_are_cut_with_a_warning_or_kept_as_text(lakeload, int96):
    table = pa.table({"at": pa.array([1, -1, 1000], pa.timestamp("ns"))})
    pq.write_table(table, lakeload.folder / "in.parquet", use_deprecated_int96_timestamps=int96)
    report, _, table = load(lakeload, "in.parquet")
    assert table["at"].cast(pa.int64()).to_pylist() == [0, -1, 1]
    [warning] = report["warnings"]
    assert "--type at=string" in warning and "2" in warning
    report, _, table = load(lakeload, "in.parquet", "--type", "at=string")
    assert (report["warnings"], table["at"][1].as_py()) == ([], "1969-12-31T23:59:59.999999999")


def test_typed_and_text_inputs_load_together_by_name(lakeload):
    pq.write_table(
        pa.table({"ID": pa.array([1], pa.int8()), "o": [{"a": 1}]}), lakeload.folder / "1.parquet"
    )
    write_arrow(pa.table({"day": [DAY], "id": [2**40]}), lakeload.folder / "2.arrow")
    (lakeload.folder / "3.jsonl").write_text('{"id": 3, "o": {"b": "x"}, "day": "2024-06-15"}\n')
    _, types, table = load(lakeload, "[123].*")
    assert types == ["bigint", "struct<a:bigint,b:string>", "date"]
    assert table.to_pylist() == [
        {"id": 1, "o": {"a": 1, "b": None}, "day": None},
        {"id": 2**40, "o": None, "day": DAY},
        {"id": 3, "o": {"a": None, "b": "x"}, "day": DAY},
    ]


def test_numbers_that_no_one_type_holds_load_as_the_error_says(lakeload):
    pq.write_table(pa.table({"v": [2**53 + 1]}), lakeload.folder / "a.parquet")
    pq.write_table(pa.table({"v": [0.1]}), lakeload.folder / "b.parquet")
    both = ["load", "a.parquet", "b.parquet", "--into", "t"]
    assert "--type v=string" in lakeload(*both, status=1).stderr
    lakeload(*both, "--type", "v=string")
    assert lakeload.rows("t") == [{"v": str(2**53 + 1)}, {"v": "0.1"}]


def test_a_typed_value_that_would_change_is_rejected_with_its_record(lakeload):
    pq.write_table(
        pa.table({"n": [1.0, 2.0, 2.5]}), lakeload.folder / "in.parquet", row_group_size=2
    )
    args = ["load", "in.parquet", "--into", "t", "--type", "n=int"]
    assert "in.parquet, record 3, column n" in lakeload(*args, status=1).stderr
    lakeload(*args, "--rejects", "bad.jsonl", "--max-rejects", 1)
    assert lakeload.rows("t") == [{"n": 1}, {"n": 2}]
    assert "2.5" in json.loads((lakeload.folder / "bad.jsonl").read_text())["raw"]


@pytest.mark.parametrize("shape", ["{}", "[{{'a': {}}}]"])
def test_a_decimal_beyond_its_precision_is_a_bad_record(lakeload, shape):
    """DuckDB exports its 39-digit integers as decimal(38,0)."""
    values = f"unnest([1, {2**127 - 1}]::hugeint[]) t(n)"
    table = duckdb.sql(f"SELECT {shape.format('n')} AS v FROM {values}").to_arrow_table()
    write_arrow(table, lakeload.folder / "in.arrow")
    assert "record 2, column v" in lakeload("load", "in.arrow", status=1).stderr
    assert str(2**127 - 1) in load(lakeload, "in.arrow", "--type", "v=string")[2]["v"][1].as_py()


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


UTC_MOMENT = MOMENT.replace(tzinfo=dt.timezone.utc)
AVRO_TYPES = [
    ("boolean", True, "boolean", SAME),
    ("int", -(2**31), "int", SAME),
    ("long", 2**63 - 1, "bigint", SAME),
    ("float", 0.25, "float", SAME),
    ("double", 0.1, "double", SAME),
    ("bytes", b"\xff", "binary", SAME),
    ("string", "007", "string", SAME),
    ({"type": "enum", "name": "e", "symbols": ["A", "B"]}, "B", "string", SAME),
    ({"type": "fixed", "name": "f", "size": 2}, b"ab", "binary", SAME),
    ({"type": "array", "items": ["null", "long"]}, [1, None], "array<bigint>", SAME),
    ({"type": "map", "values": "int"}, {"K": 1}, "map<string,int>", [("K", 1)]),
    (
        {"type": "record", "name": "r", "fields": [{"name": "A", "type": "int"}]},
        {"A": 1},
        "struct<a:int>",
        {"a": 1},
    ),
    (logical("bytes", "decimal", precision=38, scale=2), Decimal("-1.25"), "decimal(38,2)", SAME),
    (logical("bytes", "decimal", precision=60, scale=2), Decimal(LONG), "string", LONG),
    (logical("string", "uuid"), UUID, "string", str(UUID)),
    (logical("int", "date"), DAY, "date", SAME),
    (logical("int", "time-millis"), dt.time(13, 5), "string", "13:05:00"),
    (logical("long", "timestamp-micros"), UTC_MOMENT, "timestamp", MOMENT),
    (logical("long", "local-timestamp-micros"), MOMENT, "timestamp", SAME),
    (logical("long", "no-such-type"), 7, "bigint", SAME),
]


def avro(fields, records, **options):
    fields = [{"name": name, "type": of} for name, of in fields.items()]
    data = io.BytesIO()
    schema = {"type": "record", "name": "row", "fields": fields}
    fastavro.writer(data, schema, records, sync_marker=b"sixteen bytes...", **options)
    return data.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avro_of_every_type(lakeload, codec):
    fields = {f"c{i}": ["null", case[0]] for i, case in enumerate(AVRO_TYPES)}
    record = {f"c{i}": case[1] for i, case in enumerate(AVRO_TYPES)}
    data = avro(fields, [dict.fromkeys(record), record, record], codec=codec)
    (lakeload.folder / "in.avro").write_bytes(data)
    check(lakeload, "in.avro", AVRO_TYPES)


def test_an_avro_union_has_a_field_for_each_member(lakeload):
    data = avro({"v": ["null", "long", "string"]}, [{"v": 1}, {"v": "1"}, {"v": None}])
    (lakeload.folder / "in.avro").write_bytes(data)
    values = load(lakeload, "in.avro")[2]["v"].to_pylist()
    assert values == [{"long": 1, "string": None}, {"long": None, "string": "1"}, None]


ROWS = [{"id": i, "name": f"n{i % 7}", "tags": ["a"] * (i % 3)} for i in range(40)]


def sample(kind):
    table, data = pa.Table.from_pylist(ROWS), io.BytesIO()
    if kind == "avro":
        fields = {"id": "long", "name": "string", "tags": {"type": "array", "items": "string"}}
        return avro(fields, ROWS, sync_interval=100)
    if kind == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in ROWS).encode()
    if kind == "parquet":
        pq.write_table(table, data, compression="none", row_group_size=20)
    else:
        with (pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream)(
            data, table.schema
        ) as writer:
            writer.write_table(table, max_chunksize=20)
    return data.getvalue()


KINDS = ["parquet", "arrow", "arrows", "avro"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_file_is_refused(lakeload, kind):
    data = sample(kind)
    for length in [5, 30, len(data) // 2 + 1, len(data) - 19]:
        (lakeload.folder / f"in.{kind}").write_bytes(data[:length])
        assert f"in.{kind}" in lakeload("load", f"in.{kind}", status=1).stderr
    assert not list((lakeload.folder / "lake").rglob("*.parquet"))


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_crashes(lakeload, kind):
    chance, refused = random.Random(1), 0
    for _ in range(60):
        data = bytearray(sample(kind))
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFF, chance.randrange(256)]
            )
        (lakeload.folder / f"in.{kind}").write_bytes(data)
        run = lakeload("load", f"in.{kind}", "--dry-run", status=None)
        assert run.returncode in (0, 1) and "panic" not in run.stderr, run.stderr
        refused += run.returncode
    assert refused > 10


def test_an_avro_block_with_a_wrong_count_or_length_is_refused(lakeload):
    data = sample("avro")
    count = data.index(b"sixteen bytes...") + 16
    for at, byte in [(count, data[count] - 2), (count, data[count] + 2), (count + 2, 0x7F)]:
        (lakeload.folder / "in.avro").write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        assert "in.avro" in lakeload("load", "in.avro", status=1).stderr


@pytest.mark.parametrize("kind", ["parquet", "arrow", "avro"])
def test_other_joined_files_are_refused(lakeload, kind):
    (lakeload.folder / f"in.{kind}").write_bytes(sample(kind) * 2)
    assert "joined end to end" in lakeload("load", f"in.{kind}", status=1).stderr


@pytest.mark.parametrize("last", [[], ["b"], ["b"] * 10_000])
@pytest.mark.parametrize("indexed", [False, True])
def test_joined_parquet_is_told_from_its_marks_in_values(lakeload, last, indexed):
    def parquet(values):
        table, data = pa.table({"v": pa.array(values, pa.string())}), io.BytesIO()
        pq.write_table(table, data, compression="none", write_page_index=indexed)
        return data.getvalue()

    (lakeload.folder / "two.parquet").write_bytes(parquet(["a"]) + parquet(last))
    assert "joined end to end" in lakeload("load", "two.parquet", status=1).stderr
    (lakeload.folder / "one.parquet").write_bytes(parquet(["PAR1PAR1", *last]))
    assert load(lakeload, "one.parquet")[2]["v"].to_pylist() == ["PAR1PAR1", *last]


def test_joined_arrow_streams_are_read_to_the_end(lakeload):
    (lakeload.folder / "in.arrows").write_bytes(sample("arrows") * 2)
    assert load(lakeload, "in.arrows")[2].to_pylist() == ROWS * 2


@pytest.mark.parametrize("kind", [*KINDS, "jsonl"])
def test_inputs_on_s3_packed_and_piped(lakeload, bucket, kind):
    data = sample(kind)
    bucket.minio.client.put_object(Bucket=bucket.name, Key=f"in/a.{kind}", Body=data)
    bucket.minio.client.put_object(Bucket=bucket.name, Key="in/b.gz", Body=gzip.compress(data))
    assert load(lakeload, f"{bucket.url}/in/")[2].to_pylist() == ROWS * 2
    lakeload("load", "-", "--into", "piped", stdin=data, encoding=None)
    assert lakeload.rows("piped") == ROWS


def test_sqlite_values_settle_the_types(lakeload):
    with closing(sqlite3.connect(lakeload.folder / "shop.db")) as db, db:
        db.execute("""CREATE TABLE "o""s" (id INTEGER, price REAL, code TEXT, raw BLOB, day DATE,
            at DATETIME, paid BOOLEAN, loose INTEGER, wide, odd DATE, "No Value" INT)""")
        row = [
            1,
            0.1,
            "007",
            b"\xff",
            "2024-06-15",
            str(MOMENT),
            1,
            1,
            2**53 + 1,
            "2024-06-15",
            None,
        ]
        last = [2**63 - 1, 2, "", b"", None, None, 0, "n/a", 0.5, "soon", None]
        db.executemany(f'INSERT INTO "o""s" VALUES ({",".join("?" * 11)})', [row] * 5000 + [last])
    report, types, table = load(lakeload, "shop.db")
    assert (
        " ".join(types)
        == "bigint double string binary date timestamp boolean string string string bigint"
    )
    rows = [list(row.values()) for row in table.slice(4999).to_pylist()]
    assert rows == [
        [1, 0.1, "007", b"\xff", DAY, MOMENT, True, "1", str(2**53 + 1), "2024-06-15", None],
        [2**63 - 1, 2.0, "", b"", None, None, False, "n/a", "0.5", "soon", None],
    ]
    assert any("loose is string" in warning for warning in report["warnings"])


def test_sqlite_tables_are_chosen_and_never_written(lakeload):
    path = lakeload.folder / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("""PRAGMA journal_mode = wal; CREATE TABLE a AS SELECT 1 AS n;
            CREATE TABLE b AS SELECT 2 AS n; BEGIN; INSERT INTO b VALUES (3)""")
        url = f"sqlite://{path}"
        assert '"a", "b"' in lakeload("load", url, "--into", "t", status=2).stderr
        lakeload("load", url, "--source-table", "b", "--strategy", "snapshot")
        assert lakeload.rows("b") == [{"n": 2}]
        assert load(lakeload, url, "--query", "SELECT sum(n) AS n FROM a;")[2].to_pylist() == [
            {"n": 1}
        ]
        for query in ["DELETE FROM a RETURNING n", "SELECT 1; DELETE FROM a", "SELECT x FROM a"]:
            lakeload("load", url, "--into", "t", "--query", query, status=2)
        assert db.execute("SELECT count(*) FROM a").fetchone() == (1,)
    lakeload("load", "sqlite://missing.db", "--source-table", "a", status=1)
    assert not (lakeload.folder / "missing.db").exists()


def test_a_failed_parquet_checksum_is_refused(lakeload):
    path = lakeload.folder / "in.parquet"
    pq.write_table(pa.table({"s": ["before"]}), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"before", b"BEFORE", 1))
    assert "checksum" in lakeload("load", "in.parquet", status=1).stderr
