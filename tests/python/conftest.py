"""Tests of the installed wheel. scripts/test-python.sh builds it and runs them."""

import pytest
from harness import ROOT, Lakeload
from services.conftest import flights, minio, services

__all__ = ["flights", "minio", "services"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in its own folder, so the default lake is new. It has `examples/`."""
    monkeypatch.chdir(tmp_path)
    for name in ("LAKELOAD_LAKE", "LAKELOAD_CATALOG"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


@pytest.fixture
def command(folder):
    """The `lakeload` command that the wheel installed."""
    return Lakeload(folder)
