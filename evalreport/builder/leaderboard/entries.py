"""The estimates of one metric for the runs and the entries of a leaderboard."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evalreport.builder.analysis import build_results
from evalreport.builder.leaderboard.influences import InfluenceGetter, PairedInfluence
from evalreport.builder.leaderboard.test_sets import LeaderboardRun
from evalreport.builder.metric_selection import MetricSelection
from evalreport.comparison.baseline_recomputation import recompute_baseline
from evalreport.comparison.comparability import (
    get_incomparability_reason,
    get_missing_value_reason,
    widen_intervals_for_groups,
)
from evalreport.comparison.pairing import NotPairedError
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.report import Evaluation, Results
from evalreport.results.uncertainty import Interval
from evalreport.utils.types import FloatArray


class UnrankableError(Exception):
    """A run cannot be ranked by the metric. The message is the reason."""


class Estimate(NamedTuple):
    """One metric of one run."""

    value: float
    interval: Interval | None
    influence: PairedInfluence | None = None
    unpaired_reason: str | None = None


@dataclass(frozen=True)
class SeedEstimates:
    """One metric in each run of an entry."""

    estimates: list[Estimate]

    @property
    def values(self) -> FloatArray:
        """The value of each run."""
        return np.array([estimate.value for estimate in self.estimates])

    @property
    def margins(self) -> FloatArray:
        """The mean lower and upper margin. Seeds share a test set, so they do not reduce it."""
        bounds = np.array([estimate.interval or (np.nan, np.nan) for estimate in self.estimates])
        margins: FloatArray = np.abs(bounds - self.values[:, None]).mean(axis=0)
        return margins

    def compute_mean_influence(self) -> PairedInfluence | None:
        """Return the influence on the mean of the runs, or None if any is unpaired."""
        influences = [run.influence for run in self.estimates if run.influence is not None]
        if len(influences) < len(self.estimates):
            return None
        return PairedInfluence.from_mean(influences)


@dataclass(frozen=True)
class Entry(SeedEstimates):
    """One run, or the runs of one configuration with different seeds, with the ranking metric."""

    name: str
    runs: list[LeaderboardRun]
    results: list[Results]
    """Each run's results with the settings of the reference."""


def load_comparable_evaluation(
    run: LeaderboardRun, reference: Evaluation, selection: MetricSelection, *, needs_rows: bool
) -> Evaluation:
    """Return the run's evaluation with the settings of `reference` and the selected metrics.

    Its rows are loaded only if `needs_rows` is set, or if a value must be recomputed. Block sums
    are dropped if values are recomputed from the rows.
    """
    is_stale = selection.needs_recomputation(run.report.results, reference.results)
    evaluation = run.report.load_evaluation(with_rows=needs_rows or is_stale)
    evaluation = recompute_baseline(evaluation, reference, selection.metric_set, build_results)
    results = widen_intervals_for_groups(reference.results, evaluation.results)
    if is_stale and evaluation.record is not None:
        results = replace(results, block_sums=None)  # They are for the logged settings.
    return Evaluation(results, evaluation.record)


def validate_rankable(
    results: Results, reference: Results, key: str, metric_set: MetricSet
) -> None:
    """Raise `UnrankableError` if `results` lacks the metric `key`, or defines it differently."""
    catalog = reference.metric_values.catalog
    portable_key = catalog.to_portable_key(key, reference.schema)
    if math.isnan(results.metric_values.get_value(portable_key, results.schema)):
        reason = get_missing_value_reason(results, key, portable_key)
        raise UnrankableError(f"it has no {key}, because {reason}")
    if mismatch := get_incomparability_reason(portable_key, reference, results, metric_set):
        reason = mismatch.replace("the baseline", "it")
        raise UnrankableError(f"its {key} is defined differently: {reason}")
    description = results.metric_values.catalog.get_description(key)
    if description.higher_is_better != catalog.get_description(key).higher_is_better:
        raise UnrankableError(f"its {key} is better in the other direction")


def estimate_metric(results: Results, key: str, get_influence: InfluenceGetter | None) -> Estimate:
    """Return the metric with the portable `key`, with its influence if the run can be paired.

    It is unpaired if `get_influence` is None or raises `NotPairedError`, or if the value is NaN.
    """
    value = results.metric_values.get_value(key, results.schema)
    estimate = Estimate(value, results.get_interval(key))
    if get_influence is None or math.isnan(value):
        return estimate
    try:
        return estimate._replace(influence=get_influence(key))
    except NotPairedError as error:
        return estimate._replace(unpaired_reason=str(error))
