"""The keys of report.json that differ from the names of their dataclass fields.

The keys are part of the stored format and never change. To rename a field, add its old name here.
"""

from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.values import MetricValues
from evalreport.results.calibration import Calibration, Coefficient, ReliabilityCurve
from evalreport.results.comparison import Comparison, Degradation
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.curves import Curves, OperatingPoints
from evalreport.results.examples import ErrorGroup, Examples
from evalreport.results.images import ImageSummary, WorstImage
from evalreport.results.report import GroupCount, Results
from evalreport.results.slices import SliceMetrics, WeakSlice, WeakSpot, WeakSpots
from evalreport.results.uncertainty import Uncertainty
from evalreport.results.verdict import GateResult, Headline, Verdict
from evalreport.schema.input_schema import InputSchema
from evalreport.validation.examples import EncodedImage, ExampleContent

STORED_KEYS: dict[type, dict[str, str]] = {
    Results: {
        "schema": "setup",
        "unit_count": "units",
        "effective_unit_count": "effective_units",
        "metric_values": "measures",
        "has_ids": "named_by_id",
        "is_binned": "binned",
        "ignored_count": "ignored",
        "identifier_columns": "identifiers",
    },
    InputSchema: {
        "class_names": "names",
        "pos_label_index": "positive",
        "score_format": "reading",
        "is_weighted": "weighted",
        "threshold_is_explicit": "threshold_is_stated",
        "threshold_is_provisional": "cut_is_a_guess",
        "scores_excluded_reason": "scores_left_out",
    },
    MetricValues: {
        "undefined_reasons": "reasons",
        "error_bounds": "margins",
        "class_bounds": "class_ranges",
    },
    MetricDescription: {"undefined_reason": "why_undefined", "short_title": "head"},
    Uncertainty: {
        "missing_reasons": "reasons",
        "standard_errors": "errors",
        "class_missing_reasons": "class_reasons",
    },
    Headline: {
        "constant_predictor_values": "trivial",
        "constant_class_index": "majority",
        "primary_is_explicit": "primary_is_stated",
        "chance_levels": "guessing",
        "requested_keys": "asked_for",
    },
    ConfusionMatrix: {"weight_sum": "amount", "unpredicted_weights": "unanswered"},
    Curves: {"micro_average": "pooled"},
    OperatingPoints: {
        "thresholds": "stops",
        "index_by_objective": "useful",
        "initial_index": "start",
        "all_negative_cost": "cost_of_none",
    },
    Calibration: {
        "bin_indices": "bins",
        "row_counts": "rows",
        "weight_shares": "share",
        "reliability_curve": "points",
    },
    ReliabilityCurve: {"intervals": "ends"},
    Coefficient: {"standard_error": "error"},
    ImageSummary: {"worst_images": "worst"},
    WorstImage: {"most_missed_class": "most_missed"},
    SliceMetrics: {"unit_counts": "units", "error_bounds": "margins", "tested_metrics": "tested"},
    WeakSlice: {"metric_title": "measure", "complement_value": "rest"},
    Comparison: {
        "unpaired_reason": "unpaired_because",
        "newly_correct_count": "fixed",
        "newly_wrong_count": "broken",
        "degraded_classes": "worse_classes",
        "degraded_slices": "worse_slices",
        "micro_average_curve": "pooled_curve",
        "class_share_difference": "other_test_set",
        "baseline_threshold_text": "baseline_cut",
    },
    Degradation: {"metric_title": "measure"},
    GateResult: {"is_uncertain": "straddles"},
    Verdict: {"summary": "answer", "details": "grounds"},
    GroupCount: {"effective_count": "effective"},
    WeakSpots: {
        "metric_titles": "measures",
        "column_count": "columns",
        "paired_column_count": "paired_columns",
    },
    WeakSpot: {"metric_title": "measure", "complement_value": "rest"},
    Examples: {"error_groups": "kinds", "newly_wrong": "broken", "class_colors": "colours"},
    ErrorGroup: {"row_count": "rows"},
    ExampleContent: {"thumbnail": "picture"},
    EncodedImage: {"image_format": "kind"},
}
