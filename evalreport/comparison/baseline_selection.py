"""Selects the report of a baseline model that was computed on the candidate's test set."""

from evalreport.comparison.test_set import find_test_set_difference, get_test_set
from evalreport.results.report import Evaluation
from evalreport.results.test_set import DatasetFingerprint


def select_baseline(baseline: Evaluation, test_set: DatasetFingerprint) -> Evaluation:
    """Return the first of `baseline.alternatives` on `test_set`, or else `baseline`.

    A match by ids is preferred to a match by class counts alone.
    """
    fingerprints = [get_test_set(report.results, report.record) for report in baseline.alternatives]
    matches = [
        (fingerprint.digest != test_set.digest, index)
        for index, fingerprint in enumerate(fingerprints)
        if find_test_set_difference(test_set, fingerprint) is None
    ]
    return baseline.alternatives[min(matches)[1]] if matches else baseline
