"""The code blocks of docs/guides/ run as written, in order, with their own assertions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
SHELL_PRELUDE = """
evalreport() { "$PYTHON" -m evalreport "$@"; }
pytest() { "$PYTHON" -m pytest "$@"; }
gh() { test -s "${@: -1}"; }  # A mock that checks the file to post.
"""


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide_runs(guide, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_MAX_WORKERS", "1")  # Undoes a guide's assignment.
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", guide.read_text("utf-8"), re.S | re.M)
    assert blocks
    namespace = {}
    for language, code in blocks:
        if language == "sh":
            environment = {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""}
            subprocess.run(
                ["bash", "-ec", SHELL_PRELUDE + code], env=os.environ | environment, check=True
            )
        elif file_name := re.match(r"# (\w+\.py)\n", code):
            Path(file_name[1]).write_text(code, "utf-8")
        else:
            exec(compile(code, guide.name, "exec"), namespace)
