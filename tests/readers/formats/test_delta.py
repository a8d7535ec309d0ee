import datetime
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from evalreport.readers import evaluate as file_evaluation
from tests.support import import_or_skip

TABLE = pa.table(
    {
        "label": ["a", "b"] * 4,
        "prediction": ["a", "b"] * 4,
        "site": ["x y/z"] * 6 + ["01"] * 2,
        "year": [2024] * 4 + [None] * 4,
        "time": [datetime.datetime(2024, 4, 18)] * 8,
    }
)


@pytest.fixture
def deltalake(command):
    """The package, after overwriting the wrong predictions in lake/t with correct ones."""
    module = import_or_skip("deltalake")
    for table in (TABLE.set_column(1, "prediction", [["b", "a"] * 4]), TABLE):
        module.write_deltalake("lake/t", table, mode="overwrite", partition_by=["site", "year"])
    return module


@pytest.mark.parametrize(
    ("path", "row_count"),
    [
        ("lake/t", 8),
        ("lake/t/site=01", 2),
        ("lake/t/site=x%20y%2Fz", 6),
        ("lake/t/site=x%20y%2Fz/year=2024", 4),
        ("lake/t/site=x%20y%2Fz/year=__HIVE_DEFAULT_PARTITION__", 2),
    ],
)
def test_only_live_rows_are_read(command, deltalake, path, row_count):
    Path("link").symlink_to(path)
    for argument in (path, "link"):
        report = command(argument, "--slice", "time").report
        assert report.metrics["accuracy"] == 1 and report.per_class["support"].sum() == row_count


def test_parent_directory_and_data_file_name_the_table(command, deltalake):
    for path in ("lake", next(Path("lake").rglob("*.parquet"))):
        assert f"table, {str(Path('lake/t').resolve())!r}" in command(path, status=2).output


def test_checkpoint_replaces_expired_log_entries(command, deltalake, monkeypatch):
    deltalake.DeltaTable("lake/t").create_checkpoint()
    Path(f"lake/t/_delta_log/{0:020}.json").unlink()
    monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", 1)
    report = command("lake/t").report
    assert report.metrics["accuracy"] == 1 and report.per_class["support"].sum() == 8


def test_corrupt_log_is_an_input_error(command, deltalake):
    Path(f"lake/t/_delta_log/{1:020}.json").write_text("{")
    assert "The Delta table cannot be read" in command("lake/t", status=2).output


def test_missing_package_names_the_extra(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    Path("t/_delta_log").mkdir(parents=True)
    assert "the delta extra" in command("t", status=2).output


@pytest.mark.parametrize("marker", [".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("path", ["lake", "lake/t", "lake/t/data"])
def test_iceberg_and_hudi_files_are_rejected(command, marker, path):
    Path("lake/t/data").mkdir(parents=True)
    pyarrow.parquet.write_table(TABLE, "lake/t/data/p.parquet")
    Path("lake/t", marker).parent.mkdir()
    Path("lake/t", marker).touch()
    assert "Iceberg or Hudi" in command(path, status=2).output
