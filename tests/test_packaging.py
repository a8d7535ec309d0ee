"""The installed package works outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, skip_unless

JOB = """
import mlflow, evalreport, sys
from pathlib import Path
assert Path(evalreport.__file__).is_relative_to(sys.prefix), evalreport.__file__
with mlflow.start_run() as run:
    evalreport.log_evaluation(run, [0, 1, 1], [0, 1, 0], [0.1, 0.9, 0.4])
assert "<svg" in mlflow.artifacts.load_text(f"runs:/{run.info.run_id}/eval/report.html")
assert Path(evalreport.__file__).with_name("py.typed").exists()
"""


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.slow
@pytest.mark.latest
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_main_job(source, tmp_path, client):
    project, environment = tmp_path / "project", tmp_path / "environment"
    for part in ("evalreport", "templates"):
        shutil.copytree(ROOT / part, project / part, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, project)
    if source == "wheel":  # Built from the sdist, so that is tested too.
        call(sys.executable, "-m", "build", cwd=project)
        (target,) = project.glob("dist/*.whl")
    else:
        skip_unless(shutil.which("git"), "git is not on PATH")
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test"],
        ):
            call("git", *step, cwd=project)
        target = f"git+{project.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", environment, cwd=tmp_path)
    scripts = environment / ("Scripts" if sys.platform == "win32" else "bin")
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment,
        "install",
        "--no-deps",
        target,
        cwd=tmp_path,
    )
    shutil.rmtree(project, ignore_errors=True)
    # The dependencies are borrowed. A plain path does not bring in the editable install's hook.
    (packages,) = environment.rglob("site-packages")
    (packages / "dependencies.pth").write_text(str(Path(np.__file__).parents[1]))
    call(scripts / "python", "-c", JOB, cwd=tmp_path)
    assert call(scripts / "evalreport", "--version", cwd=tmp_path).startswith("evalreport, version")
