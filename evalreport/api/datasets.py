"""The public call that compares one model on several data sets, and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalreport.api.comparison_outputs import ComparisonOutputs, add_metric_columns
from evalreport.api.run_loading import load_datasets
from evalreport.builder.datasets import build_dataset_comparison
from evalreport.rendering import datasets as pages
from evalreport.results.datasets import DatasetResults
from evalreport.tracking.location import ArtifactLocation

if TYPE_CHECKING:
    from mlflow import MlflowClient


def compare_datasets(
    datasets: Mapping[Any, Any],
    *,
    metric: str | None = None,
    metrics: str | Sequence[str] | None = None,
    name: str = "eval",
    client: MlflowClient | None = None,
) -> DatasetComparison:
    """Compare one model's reports on several data sets, each with the first.

    Parameters
    ----------
    datasets : mapping
        The report on each split, site or month, by name and in order. A value is whatever
        `baseline` takes.
    metric : str, optional
        The key to compare. The default is the primary metric of most reports, or a metric that
        does not depend on the class shares if those differ.
    metrics : str or sequence of str, optional
        The keys of more columns in `table` and on the page.
    name : str
        The name that the reports were logged under.
    client : MlflowClient, optional
        For a store other than the global one.

    Raises
    ------
    InputError
        If there are fewer than two data sets, a report cannot be loaded, the tasks differ, or
        `metric` is undefined on the first data set.

    Examples
    --------
    >>> from evalreport import evaluate
    >>> y = [0, 1, 1, 0] * 50
    >>> reports = {"train": evaluate(y, y), "test": evaluate(y, y[:160] + [0] * 40)}
    >>> compare_datasets(reports).table["verdict"].to_dict()
    {'train': 'reference', 'test': 'worse'}
    """
    reports = load_datasets(datasets, ArtifactLocation(name, None), client)
    return DatasetComparison(build_dataset_comparison(reports, metric, metrics))


@dataclass(frozen=True, eq=False, repr=False)
class DatasetComparison(ComparisonOutputs):
    """The immutable result of `compare_datasets`."""

    _results: DatasetResults
    _title = pages.TITLE

    @property
    def metric(self) -> str:
        """The key of the compared metric."""
        return self._results.metric_key

    @property
    def table(self) -> pd.DataFrame:
        """One row for each data set, in order. The verdicts have Holm's correction."""
        rows = self._results.rows
        records = [
            {
                "rows": row.unit_count,
                "value": row.value,
                "low": row.low,
                "high": row.high,
                "difference": row.difference,
                "verdict": row.verdict,
                "psi": row.score_drift.index if row.score_drift else float("nan"),
            }
            for row in rows
        ]
        frame = pd.DataFrame(records, pd.Index([row.name for row in rows], name="name"))
        values = [row.other_metrics for row in rows]
        return add_metric_columns(frame, self._results.requested_keys, values)

    def html(self) -> str:
        """Return the comparison as a self-contained HTML page."""
        return pages.render_html(self._results)

    def log(
        self,
        run: Any = None,
        *,
        name: str = "datasets",
        step: int | None = None,
        client: MlflowClient | None = None,
    ) -> None:
        """Log the page, the summary and the number of significant drops to a run."""
        largest_drop = self._results.largest_drop
        metrics = {"worse_count": float(len(self._results.drops))}
        tags = {"metric": self.metric, "largest_drop": largest_drop.name if largest_drop else None}
        self._upload(run, client, ArtifactLocation(name, step), metrics, tags)

    def _render_markdown(self, link: str | None) -> str:
        return pages.render_markdown(self._results, link)

    def _render_text(self) -> str:
        return pages.render_text(self._results)

    def _format_summary(self) -> str:
        return pages.format_summary(self._results)
