"""The gaps between the groups of each sensitive feature, and each group's rates."""

import math
from typing import Any

import numpy as np

from evalreport.metrics.named.gaps import GAP_DEFINITIONS, GapDefinition
from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.fairness import CALIBRATION_ERROR, MIN_JUDGED_UNITS, SensitiveFeature
from evalreport.results.report import Results
from evalreport.utils import formatting

_HEADERS = {
    "selection_rate": "Selection rate",
    "tpr": "TPR",
    "fpr": "FPR",
    "precision": "Precision",
    "prevalence": "Prevalence",
    CALIBRATION_ERROR: "Calibration error",
}
_UNDEFINED_REASONS = {
    "tpr": "the group has no positives. The gaps count this rate as 0, as Fairlearn does",
    "fpr": "the group has no negatives. The gaps count this rate as 0, as Fairlearn does",
    "precision": "the group has no predicted positives",
}


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the tables and notes of each sensitive feature."""
    if not results.fairness:
        return {"features": []}
    schema = results.schema
    unit_noun = "cluster" if schema.grouped_by else "row"
    features = [
        {
            "name": feature.name,
            "gaps": _build_gaps_table(results, feature),
            "rates": _build_rates_table(
                results, feature, ("selection_rate", "tpr", "fpr"), unit_noun
            ),
            "calibration": _build_rates_table(
                results, feature, ("precision", "prevalence", CALIBRATION_ERROR), unit_noun
            ),
            "has_probabilities": CALIBRATION_ERROR in feature.rates,
            "small_groups": [
                formatting.format_quoted(name)
                for index, name in enumerate(feature.group_names)
                if _is_small(feature, "prevalence", index)
            ],
            "is_withheld": not feature.group_names,
            "pooled_value_count": feature.pooled_value_count,
        }
        for feature in results.fairness
    ]
    return {
        "features": features,
        "positive_class": formatting.format_quoted(schema.class_names[schema.positive_class_index]),
        "min_size": formatting.format_quantity(MIN_JUDGED_UNITS, unit_noun),
    }


def _is_small(feature: SensitiveFeature, rate_key: str, index: int) -> bool:
    """Return whether group `index` has under `MIN_JUDGED_UNITS` in `rate_key`'s denominator."""
    return bool(feature.unit_counts[rate_key][index] < MIN_JUDGED_UNITS)


def _build_gaps_table(results: Results, feature: SensitiveFeature) -> Table:
    """Build the table of the four gaps of `feature`, with the groups that determine each.

    The column of those groups is omitted if any of the feature's values were pooled.
    """
    table = Table(f"Gaps by {feature.name}", ["Gap", "Value", "Observed extremes"], results.digits)
    table.text_columns = (0, 2)
    metric_values, schema = results.metric_values, results.schema
    for family, definition in GAP_DEFINITIONS.items():
        key = f"{family}/{feature.name}"
        value = metric_values.get_value(key, schema)
        cell = table.make_number_cell(value, metric_values.get_undefined_reason(key, schema))
        extremes = Cell("")
        if not math.isnan(value):
            if interval := results.get_interval(key):
                cell.text, cell.annotation = table.format_estimate(value, *interval)
            else:
                cell.footnote_number = table.add_footnote(results.get_no_interval_reason(key))
            if not feature.pooled_value_count:
                extremes = _describe_extremes(feature, definition, table)
        table.rows.append([Cell(definition.title), cell, extremes])
    if feature.pooled_value_count:  # An extreme group may be one that cannot be named.
        table.headers, table.text_columns = table.headers[:2], (0,)
        table.rows = [row[:2] for row in table.rows]
    return table


def _describe_extremes(feature: SensitiveFeature, definition: GapDefinition, table: Table) -> Cell:
    """Return a cell that names the groups with the highest and the lowest rate in a gap.

    A gap of several rates uses the one with the largest range. An undefined rate counts as 0.
    """
    rates = {key: np.nan_to_num(feature.rates[key][0]) for key in definition.rate_keys}
    key = max(rates, key=lambda key: np.ptp(rates[key]))
    highest, lowest = int(rates[key].argmax()), int(rates[key].argmin())
    if highest == lowest:
        return Cell("All are equal")
    cell = Cell(f"{feature.group_names[highest]} > {feature.group_names[lowest]}")
    if len(rates) > 1:
        cell.text += f", in {_HEADERS[key]}"
    if _is_small(feature, key, highest) or _is_small(feature, key, lowest):
        cell.footnote_number = table.add_footnote(
            "at least one of the two rates has too small a sample to judge, so rely on the interval"
        )
    return cell


def _build_rates_table(
    results: Results, feature: SensitiveFeature, rate_keys: tuple[str, ...], unit_noun: str
) -> Table:
    """Build the table of those `rate_keys` that `feature` has, with a row for each group."""
    keys = [key for key in rate_keys if key in feature.rates]
    headers = [_HEADERS[key] for key in keys]
    caption = f"{formatting.join_items(headers, len(rate_keys))} by {feature.name}"
    has_sizes = "selection_rate" in rate_keys  # The second table does not repeat them.
    table = Table(caption, ["Group", *["Rows"] * has_sizes, *headers], results.digits)
    if not keys:
        return table
    min_size = formatting.format_quantity(MIN_JUDGED_UNITS, unit_noun)
    for index, name in enumerate(feature.group_names):
        is_small = _is_small(feature, "prevalence", index)
        row = [Cell(name, "too small to judge" if is_small else "")]
        if has_sizes:
            row.append(make_count_cell(feature.row_counts[index]))
        for key in keys:
            value, low, high = feature.rates[key][:, index].tolist()
            is_signed = key == CALIBRATION_ERROR
            cell = table.make_number_cell(value, _UNDEFINED_REASONS.get(key, ""), signed=is_signed)
            if not math.isnan(low):
                cell.text, cell.annotation = table.format_estimate(
                    value, low, high, signed=is_signed
                )
            if not (is_small or cell.footnote_number) and _is_small(feature, key, index):
                cell.footnote_number = table.add_footnote(
                    f"too small a sample to judge: the denominator has fewer than {min_size}"
                )
            row.append(cell)
        table.rows.append(row)
    if has_sizes:
        table.add_plot_column(3, feature.rates[keys[0]].T.tolist())
    elif keys[-1] == CALIBRATION_ERROR:
        points = feature.rates[CALIBRATION_ERROR].T.tolist()
        table.add_plot_column(len(table.headers), points, reference=0)
    return table
