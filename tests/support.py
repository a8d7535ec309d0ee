"""Helpers that several test files use."""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np
import pytest

from evalreport import InputError, evaluate
from tests.data_generators import generate_predictions

ROOT = Path(__file__).parent.parent
UNUSUAL_LABELS = ["$$", "$5-$10", "_other", "猫", "кошка", "बिल्ली", "x" * 300]
MARKUP_LABELS = ["<b>x</b>", "</script>", "a|b", "=1+1", "<img src=x onerror=alert(1)>", "'\"&"]


def skip_unless(condition, reason):
    """Skip the test unless `condition` is true. CI fails a test that both of its runs skip."""
    if not condition:
        pytest.skip(reason)


def import_or_skip(name):
    """Import and return the module `name`, or skip the test if it is not installed."""
    skip_unless(importlib.util.find_spec(name.partition(".")[0]), f"{name} is not installed")
    return importlib.import_module(name)


def assert_input_error(pattern, *arguments, **options):
    """Assert that `evaluate` raises an `InputError` whose message matches `pattern`."""
    with pytest.raises(InputError, match=pattern):
        evaluate(*arguments, **options)


def assert_scores_excluded(expected_text, *arguments, **options):
    """Assert that `evaluate` excludes the scores, with `expected_text` in its finding."""
    report = evaluate(*arguments, **options)
    assert "accuracy" in report.metrics
    assert not {"ece", "roc_auc_macro"} & set(report.metrics)
    assert (
        expected_text
        in {finding.code: finding.message for finding in report.findings}["scores_left_out"]
    )


def render_report(report, suffix=".html"):
    """Save `report` in the format of `suffix`, and return the file's text."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report" + suffix)
        report.save(path)
        return path.read_text("utf-8")


def get_finding_codes(report):
    return [finding.code for finding in report.findings]


def make_labeled_arguments(labels, **options):
    """Return the arguments of `evaluate` for a model with 85% accuracy on `labels`."""
    y, y_pred, scores = generate_predictions(60 * len(labels), len(labels))
    names = np.array(labels, dtype=object)
    return {"y": names[y], "y_pred": names[y_pred], "scores": scores, "labels": labels, **options}


def assert_same_metrics(actual, expected, tolerance=1e-9):
    assert dict(actual.metrics) == pytest.approx(
        dict(expected.metrics), abs=tolerance, rel=tolerance
    )
