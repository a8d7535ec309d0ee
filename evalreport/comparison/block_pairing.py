"""Paired tests between two reports from their stored block sums, with no rows."""

import numpy as np

from evalreport.comparison.pairing import NotPairedError
from evalreport.comparison.test_set import find_test_set_difference, get_test_set
from evalreport.metrics.catalog import make_class_key
from evalreport.results.block_sums import BlockSums, MetricBlockSums
from evalreport.results.report import Results
from evalreport.stats.differences import DifferenceTest, run_block_t_test
from evalreport.utils.types import FloatArray


class BlockComparison:
    """Paired tests between two reports whose blocks hold the same units.

    Parameters
    ----------
    candidate, baseline : Results
        The two reports. The caller checks that a metric means the same in both.

    Raises
    ------
    NotPairedError
        If a report has no block sums, or if the test sets or the blocks differ.
    """

    def __init__(self, candidate: Results, baseline: Results) -> None:
        self._results = candidate
        self._candidate = _get_block_sums(candidate, "this report")
        self._baseline = _get_block_sums(baseline, "the baseline")
        if find_test_set_difference(get_test_set(candidate), get_test_set(baseline)):
            raise NotPairedError("the test sets differ")
        self.block_key = key = self._candidate.block_key
        baseline_key = self._baseline.block_key
        if key != baseline_key:
            raise NotPairedError(
                f"rows are keyed by {key} here and by {baseline_key} in the baseline: pass the "
                "same ids and groups on both sides"
            )
        if self._candidate.digest != self._baseline.digest:
            raise NotPairedError(f"the {key}s differ" if key != "index" else "the weights differ")
        if key == "index" and candidate.fingerprint != baseline.fingerprint:
            raise NotPairedError(
                "the true labels differ or are in another order: pass ids on both sides to pair "
                f"the {candidate.schema.task.unit_noun}s"
            )

    def get_sums(self, key: str) -> tuple[MetricBlockSums, MetricBlockSums] | None:
        """Return the candidate's and the baseline's sums for `key`, or None if one lacks them."""
        catalog, schema = self._results.metric_values.catalog, self._results.schema
        portable_keys = [catalog.to_portable_key(key, schema)]
        class_key = catalog.find_class_key(key, schema)
        if class_key and schema.is_binary and catalog.columns[class_key.column].is_symmetric:
            # Both classes have the same value, and each report stores its positive class's.
            portable_keys += [make_class_key(class_key.column, label) for label in schema.labels]
        candidate, baseline = (
            next((side.metrics[name] for name in portable_keys if name in side.metrics), None)
            for side in (self._candidate, self._baseline)
        )
        if candidate is None or baseline is None or len(candidate.sums) != len(baseline.sums):
            return None
        return candidate, baseline

    def compute_difference_influence(self, key: str) -> FloatArray | None:
        """Return each block's influence on the difference in the metric `key`, or None."""
        sums = self.get_sums(key)
        return None if sums is None else sums[0].sums - sums[1].sums

    def compare_metric(
        self, key: str, difference: float, *, is_mirrored: bool = False
    ) -> DifferenceTest | None:
        """Test the `difference` in the metric `key`, or return None if a report lacks its sums.

        `is_mirrored` says that the baseline's value was reflected about the metric's target.
        """
        sums = self.get_sums(key)
        if sums is None:
            return None
        candidate, baseline = sums
        return run_block_t_test(
            difference,
            candidate.sums - (np.negative(baseline.sums) if is_mirrored else baseline.sums),
            max(candidate.padding, baseline.padding),
            min(candidate.degrees_of_freedom, baseline.degrees_of_freedom),
        )


def _get_block_sums(results: Results, subject: str) -> BlockSums:
    """Return `results.block_sums`, or raise a `NotPairedError` about `subject`."""
    if results.block_sums is None:
        raise NotPairedError(f"{subject} has no block sums")
    return results.block_sums
