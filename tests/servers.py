"""Real servers on loopback, for the tests and the benchmarks: MLflow, PostgreSQL and S3."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def _find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def _run_server(command, port, directory, is_ready, **options):
    """Start `command`, wait until `is_ready(port)`, and kill its process group on exit."""
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=directory,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **options,
        )
    deadline = time.monotonic() + 120
    try:
        while not is_ready(port):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (directory / "log").read_text()
            time.sleep(0.2)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        process.wait()


def _is_http_ready(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 2) as server:
        server.sendall(b"GET /health HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        return server.recv(4) == b"HTTP"
    return False


@contextlib.contextmanager
def run_mlflow_server(directory, *flags, backend=None, artifacts=None, environment=None):
    """Yield an MLflow server's URL. Its store and artifacts default to `directory`."""
    port = _find_free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += [
        "--workers",
        1,
        "--backend-store-uri",
        backend or f"sqlite:///{directory}/mlflow.db",
    ]
    command += ["--artifacts-destination", artifacts or directory / "artifacts", *flags]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **(environment or {})}
    with _run_server(command, port, directory, _is_http_ready, env=os.environ | variables):
        yield f"http://127.0.0.1:{port}"


def find_postgres_directory():
    """Return the directory of initdb, which Debian does not put on PATH, or None."""
    initdb_path = shutil.which("initdb")
    candidates = (
        [Path(initdb_path).resolve()]
        if initdb_path
        else Path("/usr/lib/postgresql").glob("*/bin/initdb")
    )
    return next((path.parent for path in candidates), None)


@contextlib.contextmanager
def run_postgres_server():
    """Yield the SQLAlchemy URI of a temporary PostgreSQL server."""
    binary_directory, port = find_postgres_directory(), _find_free_port()
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # It rejects root.

    def is_ready(port):
        command = [binary_directory / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        return subprocess.run(command).returncode == 0

    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if user:
            shutil.chown(directory, user)
        initdb = [
            binary_directory / "initdb",
            "-D",
            "data",
            "-U",
            "mlflow",
            "-A",
            "trust",
            "-E",
            "UTF8",
        ]
        subprocess.run(
            [*initdb, "--no-sync"], cwd=directory, user=user, check=True, capture_output=True
        )
        command = [
            binary_directory / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            directory,
            "-F",
        ]
        with _run_server(command, port, directory, is_ready, user=user):
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def run_s3_server(directory, bucket):
    """Yield the environment variables that point MLflow at a moto server with `bucket`."""
    import boto3

    port = _find_free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with _run_server(command, port, directory, _is_http_ready):
        url = f"http://127.0.0.1:{port}"
        credentials = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        boto3.client("s3", "us-east-1", endpoint_url=url, **credentials).create_bucket(
            Bucket=bucket
        )
        yield {name.upper(): value for name, value in credentials.items()} | {
            "MLFLOW_S3_ENDPOINT_URL": url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
