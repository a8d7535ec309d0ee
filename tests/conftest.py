import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from evalreport import Report
from evalreport.cli.command import main
from tests.entry_points import evaluate_frame  # noqa: F401
from tests.servers import run_mlflow_server
from tests.support import skip_unless

pytest_plugins = ["tests.ci_plugin"]

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", MLFLOW_ALLOW_FILE_STORE="true")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The directory of real predictions, with data/ and files/ in it."""
    directory = os.environ.get("EVALREPORT_TEST_DATA")
    skip_unless(
        directory and Path(directory, "data").is_dir(),
        "EVALREPORT_TEST_DATA does not name the reference data",
    )
    return Path(directory)


@pytest.fixture(scope="session")
def real(reference):
    """Loads a real data set as the arguments of `evaluate`."""
    options = {
        "audioset": {"task": "multilabel"},
        "camvid": {"task": "segmentation", "ignore_label": 255},
    }
    return lambda name: {**np.load(reference / "data" / f"{name}.npz"), **options.get(name, {})}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """The URI of a SQLite store, and an experiment in it."""
    import mlflow

    directory = tmp_path_factory.mktemp("store")
    uri = f"sqlite:///{directory}/mlflow.db"
    return uri, mlflow.MlflowClient(uri).create_experiment(
        "tests", (directory / "artifacts").as_uri()
    )


@pytest.fixture
def client(store, monkeypatch):
    """A client of the store, which is also the global one for the test."""
    import mlflow

    # MLflow imports this to infer a signature. In an xdist worker, whose `__main__` has no file,
    # PySpark takes the import for a doctest run and exits.
    monkeypatch.setitem(sys.modules, "pyspark.sql.connect.dataframe", None)
    mlflow.set_tracking_uri(store[0])
    mlflow.set_experiment(experiment_id=store[1])
    yield mlflow.MlflowClient(store[0])
    mlflow.end_run()


@pytest.fixture
def run(client, store):
    return client.create_run(store[1], run_name="candidate")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The URL of a real `mlflow server` on loopback."""
    with run_mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    skip_unless(found, "Chromium is not on PATH")
    with sync_playwright() as playwright:
        # Only loopback resolves, so that neither Chromium nor MLflow's UI reaches out.
        flags = [
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in an empty directory. The result's `report` is what the command saved."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        saved = tmp_path / "saved.json"
        saved.unlink(missing_ok=True)
        result = CliRunner().invoke(
            main, [*map(str, arguments), "-o", str(saved)], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        assert saved.exists() == (status != 2)
        result.report = Report.load(saved) if saved.exists() else None
        return result

    return invoke


@pytest.fixture(autouse=True, scope="session")
def offline(tmp_path_factory):
    """No tracker may reach out, or write outside the test's own directory."""
    home = tmp_path_factory.mktemp("trackers")
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "WANDB_DIR",
            "WANDB_CACHE_DIR",
            "WANDB_CONFIG_DIR",
            "WANDB_DATA_DIR",
            "TRACKIO_DIR",
            "CLEARML_CACHE_DIR",
            "KERAS_HOME",
        ):
            patch.setenv(name, str(home))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_SILENT", "true")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("KERAS_BACKEND", "torch")
        yield home
