"""The declaration of a finding rule, and the data that a rule reads."""

from collections.abc import Callable
from dataclasses import dataclass

from evalreport.aggregation.score_sums import ScoreSums
from evalreport.results.report import Results
from evalreport.results.verdict import Severity
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray

_MAX_CLASS_NAME_LENGTH = 30


@dataclass(frozen=True)
class FindingContext:
    """The input of a finding rule: the results, and statistics that a report does not store."""

    results: Results
    class_sizes: FloatArray
    """The effective number of sampling units that contain each class."""
    score_sums: ScoreSums

    def get_per_class(self, column: str) -> FloatArray:
        """Return one column of the per-class table, such as "recall"."""
        return self.results.metric_values.per_class[column]

    def format_class_name(self, class_index: int) -> str:
        """Return the quoted and truncated name of one class."""
        name = self.results.schema.class_names[class_index]
        return formatting.format_quoted(formatting.truncate(name, _MAX_CLASS_NAME_LENGTH))

    def format_class_names(
        self,
        class_indices: Array,
        format_detail: Callable[[int], str] | None = None,
        max_count: int = 3,
    ) -> str:
        """Name the first `max_count` classes, each with its detail, and count the others."""
        names = [
            self.format_class_name(index) + (f" ({format_detail(index)})" if format_detail else "")
            for index in class_indices[:max_count]
        ]
        omitted = [""] * len(class_indices[max_count:])
        return formatting.join_items(names + omitted, max_count)

    def format_number(self, value: float, *, signed: bool = False) -> str:
        """Format `value` with the report's number of decimal places."""
        return formatting.format_number(value, self.results.digits, signed=signed)


@dataclass(frozen=True)
class FindingRule:
    """A check that reports one condition.

    Two rules may share a code if their severities differ. The warning then replaces the info.
    """

    code: str
    """The documented `Finding.code`. Users' programs and stored reports depend on it."""
    check: Callable[[FindingContext], str | None]
    """Returns the finding's message, or None if the problem is absent."""
    rank: int
    """The position among the findings of one severity. A lower rank comes first."""
    needs_predictions: bool = True
    """Whether the rule is skipped for an evaluation that has scores but no predictions."""
    suppressed_by: tuple[str, ...] = ()
    """The codes of the findings that explain this one, and so replace it."""
    severity: Severity = "warning"
    """A rule that also fires for a sound model on sound data must be "info"."""
