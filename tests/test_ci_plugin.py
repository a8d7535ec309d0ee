"""The two test runs of .ci/run, on a suite with optional dependencies."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

SUITE = {
    "test_core.py": "def test_core(): pass",
    "test_function.py": "import pytest\ndef test_function(): pytest.importorskip('extra_a')",
    "test_module.py": "import pytest\npytest.importorskip('extra_b')\ndef test_module(): pass",
}


def run_pytest(directory, *arguments):
    plugins = ["-p", "tests.ci_plugin", "-p", "xdist.plugin"]
    isolation = {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, *arguments],
        cwd=directory,
        env={**os.environ, **isolation, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_second_run_fails_until_every_test_has_passed(tmp_path, workers):
    for name, source in SUITE.items():
        (tmp_path / name).write_text(source)
    assert run_pytest(tmp_path, workers, "--record-passed=passed.txt").returncode == 0
    assert (tmp_path / "passed.txt").read_text() == "test_core.py::test_core\n"

    result = run_pytest(tmp_path, workers, "--run-remaining=passed.txt")
    assert result.returncode == 1
    assert "Skipped in both runs: test_function.py::test_function" in result.stdout
    assert "Skipped in both runs: test_module.py" in result.stdout

    (tmp_path / "extra_a.py").touch()
    (tmp_path / "extra_b.py").touch()
    result = run_pytest(tmp_path, workers, "--run-remaining=passed.txt")
    assert result.returncode == 0
    assert "2 passed" in result.stdout
