import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FRAME = pd.DataFrame({"label": [0, 1, 2, 2, 1], "prediction": [0, 1, 2, 1, 1]})


def write_zip_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("results/p.csv", FRAME.to_csv())
        archive.writestr("__MACOSX/results/._p.csv", "")


WRITERS = {
    "p.zip": write_zip_archive,
    "p.feather": FRAME.to_feather,
    "p.parquet.gz": lambda path: Path(path).write_bytes(gzip.compress(FRAME.to_parquet())),
    "no suffix": FRAME.to_parquet,
    "columns.json": FRAME.to_json,
    "records.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "split.json": lambda path: FRAME.to_json(path, orient="split"),
    "index.json": lambda path: FRAME.to_json(path, orient="index"),
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "arrays.json": lambda path: Path(path).write_text(
        json.dumps({"model": "v2", "labels": [0, 1, 2, 2, 1], "preds": [0, 1, 2, 1, 1]})
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_is_detected_from_content(command, name):
    WRITERS[name](name)
    report = command(name, "--baseline", name).report
    assert report.metrics["accuracy"] == report.comparison.loc["accuracy", "baseline"] == 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv().encode(),
        gzip.compress(FRAME.to_csv().encode()),
        FRAME.to_parquet(),
        FRAME.to_json(orient="records", lines=True).encode(),
    ],
    ids=["csv", "gzip", "parquet", "jsonl"],
)
def test_dash_reads_standard_input(content, tmp_path):
    command = [sys.executable, "-m", "evalreport", "-", "-o", tmp_path / "r.json"]
    subprocess.run(command, input=content, check=True, capture_output=True)
    assert json.loads((tmp_path / "r.json").read_bytes())["metrics"]["accuracy"] == 0.8


def test_archive_with_several_files_is_rejected(command):
    write_zip_archive("p.zip")
    with zipfile.ZipFile("p.zip", "a") as archive:
        archive.writestr("other.csv", "")
    assert "zip archive" in command("p.zip", status=2).output


ARFF = (
    b"@relation trial\n\n@attribute prediction {fir,elm}\n@attribute correct {fir,elm}\n\n"
    b"@data\nfir,fir\nelm,elm\nfir,elm\nelm,elm\n"
)
UNSUPPORTED_WRITERS = {
    "p.arff": lambda path: path.write_bytes(ARFF),
    "comments.arff": lambda path: path.write_bytes(b"% Trees, by species\n" + ARFF),
    "p.pkl": FRAME.to_pickle,
    "p.dta": FRAME.to_stata,
    "p.html": FRAME.to_html,
    "p.xml": lambda path: FRAME.to_xml(path, parser="etree"),
    "p.npy": lambda path: np.save(path, FRAME.to_numpy()),
    "p.yaml": lambda path: path.write_text("- label: 1\n  prediction: 0\n"),
    "p.svm": lambda path: path.write_text("1 1:0.5 3:1\n0 2:0.1\n"),
}


@pytest.mark.parametrize("flags", [[], ["--label", "correct"]])
@pytest.mark.parametrize("name", UNSUPPORTED_WRITERS)
def test_unsupported_format_lists_the_supported_ones(command, name, flags):
    UNSUPPORTED_WRITERS[name](Path(name))
    output = command(name, *flags, status=2).output
    assert "The supported formats are CSV" in output and "--" not in output
