"""A report whose rows are loaded on demand, so that hundreds of reports fit in memory."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from evalreport.comparison.test_set import get_test_set
from evalreport.results.report import Evaluation, Results
from evalreport.results.test_set import DatasetFingerprint


class RowSummary(NamedTuple):
    """Which columns the stored rows of a report have."""

    has_groups: bool
    has_folds: bool
    has_ids: bool
    order_key: Hashable
    """Equal for reports whose rows are likely in the same order."""


@dataclass(frozen=True)
class LoadedReport:
    """The results of a report, and the function that loads them with its rows."""

    source_name: str
    """The run, title or path that identifies it to a reader."""
    results: Results
    params: Mapping[str, str]
    test_set: DatasetFingerprint
    rows: RowSummary | None
    """None if the report has no rows."""
    reload: Callable[[], Evaluation]

    @classmethod
    def from_evaluation(
        cls, source_name: str, evaluation: Evaluation, reload: Callable[[], Evaluation]
    ) -> "LoadedReport":
        """Summarize `evaluation` without retaining its rows."""
        results, record = evaluation.results, evaluation.record
        rows = None
        if record is not None:
            ids = record.ids
            rows = RowSummary(
                has_groups=record.groups is not None,
                has_folds=record.folds is not None,
                has_ids=ids is not None,
                order_key=(results.fingerprint, None if ids is None else (ids[0], ids[-1])),
            )
        test_set = get_test_set(results, record)
        return cls(source_name, results, evaluation.params, test_set, rows, reload)

    def load_evaluation(self, *, with_rows: bool) -> Evaluation:
        """Return the evaluation, with its rows only if `with_rows` is set and it has any."""
        return self.reload() if with_rows and self.rows else Evaluation(self.results, None)
