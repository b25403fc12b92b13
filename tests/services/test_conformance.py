"""Runs the catalogs' one suite, which SQLite passes in `cargo test`, on each server."""

import json
import os
import subprocess

import pytest
from harness import AWS_ENV, ROOT


@pytest.fixture(scope="module")
def conform():
    """LAKELOAD_UNIT_TESTS names the library's test binary; by default Cargo builds and finds it."""
    binary = os.environ.get("LAKELOAD_UNIT_TESTS")
    if not binary:
        build = "cargo test --workspace --locked --lib --no-run --message-format json"
        lines = subprocess.check_output(build.split(), cwd=ROOT, text=True).splitlines()
        [binary] = [
            message["executable"]
            for message in map(json.loads, lines)
            if message.get("executable")
            and message["manifest_path"].endswith("/lakeload/Cargo.toml")
        ]

    def run(url, **env):
        result = subprocess.run(
            [binary, "--ignored", "--exact", "catalog::conformance::a_server_conforms"],
            env=AWS_ENV | env | {"CONFORMANCE_CATALOG": url},
            capture_output=True,
            text=True,
        )
        assert "test result: ok. 1 passed" in result.stdout, result.stdout + result.stderr

    return run


def test_the_metastore_conforms(conform, metastore):
    conform(metastore)


def test_trino_conforms(conform, trino):
    conform(trino.url())


def test_glue_conforms_within_the_real_limits(conform, glue):
    conform("glue://", AWS_ENDPOINT_URL_GLUE=glue.endpoint)
    assert glue.received > len(glue.calls), "some calls were throttled"
