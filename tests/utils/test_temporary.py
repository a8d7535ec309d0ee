"""A SIGINT leaves no temporary directory, wherever it arrives."""

import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from mlflow import MlflowClient

from evalreport import evaluate
from evalreport.integrations.uploader import Uploader, UploadJob
from evalreport.readers.formats.opening import open_seekable_path
from evalreport.utils.temporary import TemporaryDirectory


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    root = tmp_path / "temporary"
    root.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    # A process that a shell started in the background ignores SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield root
    signal.signal(signal.SIGINT, previous)


def interrupt_after(monkeypatch, owner, name, root):
    """Send one SIGINT after the first call of `owner.name` that leaves an entry in `root`."""
    original = getattr(owner, name)

    def call_and_interrupt(*arguments, **keywords):
        result = original(*arguments, **keywords)
        if any(root.glob("evalreport-*")):
            monkeypatch.setattr(owner, name, original)
            signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(owner, name, call_and_interrupt)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(Path, "mkdir"), (Path, "write_bytes"), (MlflowClient, "log_batch"), (os, "unlink")],
)
def test_interrupted_upload_leaves_nothing(run, temporary_root, monkeypatch, owner, name):
    report = evaluate([0, 1, 1], [0, 1, 0])
    interrupt_after(monkeypatch, owner, name, temporary_root)
    # `caught` keeps the frames alive, as a notebook does, so garbage collection cannot help.
    with pytest.raises(KeyboardInterrupt) as caught:
        report.log(run, log_predictions=True)
    assert list(temporary_root.glob("evalreport-*")) == [], caught.traceback[-2]


@pytest.mark.parametrize(("owner", "name"), [(Path, "mkdir"), (os, "unlink")])
def test_interrupted_unpacking_leaves_nothing(tmp_path, temporary_root, monkeypatch, owner, name):
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.writestr("p.csv", "y,y_pred\n0,1\n")
    interrupt_after(monkeypatch, owner, name, temporary_root)
    with pytest.raises(KeyboardInterrupt) as caught, open_seekable_path(tmp_path / "p.zip"):
        pass
    assert list(temporary_root.glob("evalreport-*")) == [], caught.traceback[-2]


@pytest.mark.parametrize("name", ["mkdir", "write_bytes"])
def test_interrupted_local_copy_leaves_nothing(temporary_root, monkeypatch, name):
    job = UploadJob(evaluate([0, 1, 1], [0, 1, 0]), "eval", 1)
    interrupt_after(monkeypatch, Path, name, temporary_root)
    with pytest.raises(KeyboardInterrupt) as caught:
        Uploader(log_predictions=True)._write_local_copy(job)
    assert list(temporary_root.glob("evalreport-*")) == [], caught.traceback[-2]


def test_exit_removes_the_directory_of_a_daemon_thread(temporary_root):
    script = """
import signal, threading
from evalreport.utils.temporary import TemporaryDirectory
created = threading.Event()
def upload():
    with TemporaryDirectory() as directory:
        print(directory, flush=True)
        created.set()
        threading.Event().wait()
threading.Thread(target=upload, daemon=True).start()
created.wait()
signal.raise_signal(signal.SIGINT)
"""
    environment = {**os.environ, "TMPDIR": str(temporary_root)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=60
    )
    assert Path(result.stdout.strip()).parent == temporary_root
    assert "KeyboardInterrupt" in result.stderr
    assert list(temporary_root.iterdir()) == []


def test_kept_directory_remains(temporary_root):
    temporary = TemporaryDirectory()
    with temporary as directory:
        temporary.keep()
    del temporary
    assert list(temporary_root.iterdir()) == [directory]
