"""The metric descriptions that are stored with a report, and the lookup of metric keys."""

import re
from dataclasses import dataclass, field
from typing import Any

from evalreport.metrics.key_segments import HASHED_SEGMENT, make_hashed_segment
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.validation.suggestions import METRIC_SYNONYMS, find_intended_name, format_suggestion

_BY_CLASS = "_by_class/"
# The key of a column with a parameter, such as "surface_dice/2", has a slash of its own.
_PARAMETRIC_CLASS_KEY = re.compile(rf"\w+/[\d.]+{_BY_CLASS}")
GAP_FAMILIES = (
    "demographic_parity_difference",
    "demographic_parity_ratio",
    "equalized_odds_difference",
    "equal_opportunity_difference",
)
"""The keys that are followed by a slash and the name of a sensitive feature."""
# One example of each key that is computed on request, to suggest for a misspelled key.
NAMED_KEY_EXAMPLES = (
    "calibration_slope",
    "calibration_intercept",
    "recall_at_specificity/0.95",
    "specificity_at_recall/0.9",
    "precision_at_recall/0.9",
    "recall_at_precision/0.9",
    "precision_at_top/0.01",
    "recall_at_top/0.01",
    "lift_at_top/0.1",
    "net_benefit/0.2",
    "fpr",
    "fnr",
    "selection_rate",
    "gini",
    "positive_likelihood_ratio",
    "negative_likelihood_ratio",
    *(f"{family}/COLUMN" for family in GAP_FAMILIES),
    "hausdorff_95",
    "average_surface_distance",
    "surface_dice/2",
)


@dataclass(frozen=True)
class MetricDescription:
    """The key, documentation and direction of an overall or per-class metric."""

    key: str
    title: str
    meaning: str = ""
    formula: str = ""
    higher_is_better: bool = True
    undefined_reason: str = "y contains no label"
    column: str | None = None
    """The column that a metric comes from: as an average, or else as the positive class's value."""
    average: str | None = None
    short_title: str | None = None
    """A shorter title, for a column."""
    is_symmetric: bool = False
    """Whether both classes of a binary task have the same value in a column."""
    is_logged: bool = False
    """Whether a tracker gets each class's value of a column."""
    target: float | None = None
    """The optimal value, for a metric that can deviate from it in either direction."""
    is_approximate: bool = False
    """Whether its interval is approximate."""


@dataclass(frozen=True)
class ClassMetricKey:
    """Identifies one class's value of a per-class metric, which is a column of the class table."""

    column: str
    class_index: int


def make_class_key(column: str, label: object) -> str:
    """Return the key of one class's value, such as "recall_by_class/cat"."""
    return f"{column}{_BY_CLASS}{label}"


def split_class_key(key: str) -> tuple[str, str]:
    """Return the column and the label text of `key`, or `key` and "" if it names no class."""
    column, _, label_text = key.partition(_BY_CLASS)
    return column, label_text


@dataclass(frozen=True)
class MetricCatalog:
    """The descriptions of the overall `metrics` and of the per-class `columns`, by key."""

    metrics: dict[str, MetricDescription] = field(default_factory=dict)
    columns: dict[str, MetricDescription] = field(default_factory=dict)

    def find_class_key(self, key: str, schema: InputSchema) -> ClassMetricKey | None:
        """Return the column and class that `key` refers to, or None if it is not one class's value.

        Both "recall_by_class/cat" and the positive class's "recall" refer to one class. The label
        may also be a tracker's hashed key segment.
        """
        if metric := self.metrics.get(key):
            if metric.column is None or metric.average is not None:
                return None
            is_symmetric = schema.is_binary and self.columns[metric.column].is_symmetric
            has_class = schema.pos_label_index is not None or is_symmetric
            return ClassMetricKey(metric.column, schema.positive_class_index) if has_class else None
        column, _, label_text = key.partition(_BY_CLASS)
        class_index = schema.class_index_by_text.get(label_text)
        if class_index is None and HASHED_SEGMENT.fullmatch(
            label_text
        ):  # A key copied from a tracker.
            hashes = (make_hashed_segment(str(label)) for label in schema.labels)
            class_index = next(
                (index for index, digest in enumerate(hashes) if digest == label_text), None
            )
        if column not in self.columns or class_index is None:
            return None
        return ClassMetricKey(column, class_index)

    def get_column(self, key: str) -> str | None:
        """Return the key of the per-class metric that `key` is derived from, or None.

        For a key that is neither in `metrics` nor one class's key, return `key` itself.
        """
        return self.metrics[key].column if key in self.metrics else key.partition(_BY_CLASS)[0]

    def get_title(self, key: str, schema: InputSchema) -> str:
        """Return the display title of `key`, or `key` itself if it is unknown."""
        if key in self.metrics:
            return schema.task.metric_titles.get(key, self.metrics[key].title)
        if class_key := self.find_class_key(key, schema):
            class_name = formatting.format_quoted(schema.class_names[class_key.class_index])
            return f"{self.columns[class_key.column].title} of {class_name}"
        return key

    def get_description(self, key: str) -> MetricDescription:
        """Return the description of the metric `key` or, for one class's key, of its column."""
        return self.metrics.get(key) or self.columns[self.get_column(key) or key]

    def to_higher_is_better(self, key: str, values: Any) -> Any:
        """Transform `values` of the metric `key` to a scale on which higher is better.

        A metric with a `target` gives -|value - target|. Otherwise a lower-is-better one is
        negated.
        """
        description = self.get_description(key)
        if description.target is not None:
            return -abs(values - description.target)
        return values if description.higher_is_better else -values

    def to_portable_key(self, key: str, schema: InputSchema) -> str:
        """Return a form of `key` that does not depend on which class is positive.

        The positive class's "recall" becomes "recall_by_class/<label>". Overall keys are unchanged.
        """
        class_key = self.find_class_key(key, schema)
        return (
            key
            if class_key is None
            else make_class_key(class_key.column, schema.labels[class_key.class_index])
        )

    def strip_prefix(self, key: str) -> str:
        """Return `key` without the report name that precedes it in a run, such as "eval/".

        If no suffix of `key` is a known metric's, a gap's or a class's key, `key` is unchanged.
        """
        parts = key.split("/")
        for start, part in enumerate(parts):
            suffix = "/".join(parts[start:])
            if part in GAP_FAMILIES:  # A feature's name, such as "f1", may also be a key.
                return suffix
            is_class_key = f"{part}/".endswith(_BY_CLASS)
            if is_class_key or suffix in self.metrics or _PARAMETRIC_CLASS_KEY.match(suffix):
                return suffix
        return key

    def validate_key(self, key: object, schema: InputSchema | None, argument: str) -> str:
        """Return `key` if it names a metric or one class's value, else raise `InputError`.

        `argument` names the key's source in the message. With no `schema`, any class is accepted.
        """
        if not isinstance(key, str):
            raise InputError(f"{argument} must be a metric key, such as 'f1_macro', not {key!r}.")
        column, separator, label_text = key.partition(_BY_CLASS)
        if key in self.metrics:
            return key
        if not separator or column not in self.columns:
            hint = self._suggest_key(key)
            hint = hint or f" The keys are {formatting.join_reprs(self.metrics, 99)}."
            raise InputError(f"{argument} names {key!r}, which is not a metric.{hint}")
        if schema is None or self.find_class_key(key, schema):
            return key
        hint = formatting.suggest_closest(label_text, map(str, schema.labels[:1000]))
        if label_text in schema.class_names:
            label = schema.labels[schema.class_names.index(label_text)]
            hint = f" That is a display name: use its label, {label!r}."
        raise InputError(
            f"{argument} names the class {label_text!r}, but the labels are "
            f"{formatting.join_reprs(schema.labels)}.{hint}"
        )

    def _suggest_key(self, key: str) -> str:
        """Return a sentence that suggests a correction of `key`, or an empty string."""
        name, _, argument = key.partition("/")
        class_prefixes = [make_class_key(column, "").rstrip("/") for column in self.columns]
        parametric = [
            named_key.partition("/")[0] for named_key in NAMED_KEY_EXAMPLES if "/" in named_key
        ]
        if argument:
            for spelling in (name, f"{name}_by_class"):
                if match := find_intended_name(
                    spelling, [*class_prefixes, *parametric], METRIC_SYNONYMS
                ):
                    return format_suggestion(f"{match}/{argument}")
        name = key.rpartition("/")[2]
        examples = {named_key.partition("/")[0]: named_key for named_key in NAMED_KEY_EXAMPLES}
        match = find_intended_name(name, [*self.metrics, *examples], METRIC_SYNONYMS)
        return format_suggestion(match and examples.get(match, match))
