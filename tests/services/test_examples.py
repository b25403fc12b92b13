"""The example definitions that name a bucket. The others run in the Rust tests of the command."""

import json

import pyarrow.dataset as ds
import pyarrow.parquet as pq
from harness import KEY, ROOT, SECRET

EXAMPLES = ROOT / "examples"


def config(name, bucket):
    return "--config", EXAMPLES / name, "--arg", f"bucket={bucket.name}"


def test_these_are_all_that_name_a_bucket():
    found = [path for path in EXAMPLES.rglob("*.json") if "${bucket}" in path.read_text()]
    names = sorted(str(path.relative_to(EXAMPLES)) for path in found)
    assert names == ["cdap/s3.json", "lakeql/minio.json", "lakeql/s3.json"]


def test_lakeql_on_s3(lakeload, bucket):
    for day in ("2024-06-15", "2024-07-01"):
        lakeload("load", EXAMPLES / "orders.csv", *config("lakeql/s3.json", bucket), "--at", day)
    base, files = f"{bucket.name}/warehouse/orders", bucket.filesystem()
    assert pq.read_table(f"{base}/latest.parquet", filesystem=files)["zip"][0].as_py() == "02134"
    history = ds.dataset(f"{base}/all.parquet", filesystem=files, partitioning="hive").to_table()
    assert history["month"].to_pylist() == [6] * 6 + [7] * 6
    assert lakeload("read", *config("lakeql/s3.json", bucket), "--count").stdout == "6\n"
    assert lakeload("read", "shop.orders_all", "--count").stdout == "12\n"


def test_lakeql_on_minio_needs_only_its_own_variables(lakeload, bucket):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del lakeload.env[name]
    lakeload.env |= {
        "MINIO_ENDPOINT": bucket.minio.endpoint,
        "MINIO_ACCESS_KEY_ID": KEY,
        "MINIO_SECRET_ACCESS_KEY": SECRET,
    }
    definition = config("lakeql/minio.json", bucket)
    lakeload("load", EXAMPLES / "events.jsonl", *definition)
    prefix = "warehouse/events/all.parquet/"
    assert [key.removeprefix(prefix).rsplit("/", 1)[0] for key in bucket.keys(prefix)] == [
        "kind=buy/year=2024/month=06",
        "kind=view/year=2024/month=06",
        "kind=view/year=2024/month=07",
    ]
    assert lakeload("read", *definition, "--where", "kind = 'buy'", "--count").stdout == "2\n"


def test_cdap_on_s3_keeps_seven_days_and_loads_once_a_day(lakeload, bucket):
    def load(at):
        definition = config("cdap/s3.json", bucket)
        return lakeload.json("load", EXAMPLES / "users.csv", *definition, "--at", at)["outcome"]

    for day in ("2015-12-24", "2015-12-25", "2016-01-01"):
        assert load(day) == "committed"
    assert load("2016-01-01T18:00:00Z") == "already_loaded"
    keys = bucket.keys("snapshots/users/snapshot=")
    assert [key.split("/")[2] for key in keys] == [
        "snapshot=1451001600000",
        "snapshot=1451606400000",
    ]
    file = pq.ParquetFile(f"{bucket.name}/{keys[1]}", filesystem=bucket.filesystem())
    assert file.metadata.row_group(0).column(0).compression == "GZIP"
    assert file.read()["id"].to_pylist() == [1, 2, 3]


def test_a_secure_endpoint_is_used_and_never_stored(lakeload, bucket):
    endpoint = lakeload.env.pop("AWS_ENDPOINT_URL")
    mutation = {"bucket": bucket.name, "basePath": "t", "endpoint": "${secure(STORE)}"}
    (lakeload.folder / "t.json").write_text(json.dumps({"mutation": mutation}))
    run = lakeload("load", EXAMPLES / "users.csv", "--config", "t.json", env={"STORE": endpoint})
    copy = bucket.download(lakeload.folder / "copy")
    stored = b"".join(path.read_bytes() for path in copy.rglob("*") if path.is_file())
    assert (copy / "t/latest.parquet").is_file()
    assert endpoint not in run.stdout + run.stderr
    assert endpoint.encode() not in stored
