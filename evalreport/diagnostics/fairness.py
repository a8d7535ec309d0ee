"""The rates of each group of each sensitive feature."""

import numpy as np

from evalreport.aggregation.sensitive_features import FeatureStatistics, has_binary_probabilities
from evalreport.aggregation.statistics import AggregatedData
from evalreport.results.fairness import CALIBRATION_ERROR, SensitiveFeature
from evalreport.schema.input_schema import InputSchema
from evalreport.validation.slices import (
    MISSING,
    SliceBinning,
    format_slice_value,
    make_unique_name,
)
from evalreport.variance.feature_rates import FEATURE_RATES, FeatureSample


def compute_fairness(aggregated: AggregatedData) -> tuple[SensitiveFeature, ...]:
    """Return the rates by group of each sensitive feature."""
    return tuple(
        _tabulate_feature(name, statistics, aggregated.sensitive_binnings[name], aggregated.schema)
        for name, statistics in aggregated.overall.sensitive_features.items()
    )


def _tabulate_feature(
    name: str, statistics: FeatureStatistics, binning: SliceBinning, schema: InputSchema
) -> SensitiveFeature:
    """Return one feature's rates, with rare and identifying values pooled as in a slice column.

    An identifier column gives a feature with no groups and no rates.
    """
    values = FeatureSample(statistics).values
    if binning.has_integer_codes:  # The groups are then the integers, and not their ranges.
        nameable = binning.nameable_values
        binning = SliceBinning(kept_values=nameable, nameable_values=nameable)
    pooled_count = sum(binning.map_value(value) != value for value in values)
    if binning.is_identifier:
        return SensitiveFeature(name, (), np.zeros(0), {}, {}, pooled_count)
    sample = FeatureSample(
        statistics.remap_values(list(map(binning.map_value, statistics.column.values)))
    )
    sorted_values = binning.sort_values(sample.values)
    order = [sample.values.index(value) for value in sorted_values]
    keys = FEATURE_RATES if schema.has_predictions else ["prevalence"]
    rates = {key: sample.tabulate_rates(FEATURE_RATES[key])[:, order] for key in keys}
    unit_counts = {key: sample.count_units(FEATURE_RATES[key])[order].round(6) for key in keys}
    if has_binary_probabilities(schema):
        rates[CALIBRATION_ERROR] = sample.tabulate_calibration_errors()[:, order]
        unit_counts[CALIBRATION_ERROR] = unit_counts["prevalence"]
    missing_name = make_unique_name(MISSING, sorted_values)
    return SensitiveFeature(
        name,
        tuple(
            missing_name if value is None else format_slice_value(value) for value in sorted_values
        ),
        sample.sums.row_count.sum(axis=1)[order],
        rates,
        unit_counts,
        pooled_count,
    )
