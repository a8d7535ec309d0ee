"""The public call that ranks many runs, and its result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalreport.api.comparison_outputs import ComparisonOutputs, add_metric_columns
from evalreport.api.run_loading import load_runs
from evalreport.builder.leaderboard.ranking import build_leaderboard
from evalreport.rendering import leaderboard as pages
from evalreport.results.leaderboard import LeaderboardResults
from evalreport.tracking.location import ArtifactLocation

if TYPE_CHECKING:
    from mlflow import MlflowClient


def compare(
    models: Any,
    *,
    metric: str | None = None,
    metrics: str | Sequence[str] | None = None,
    group_by: str | list[str] | None = None,
    name: str = "eval",
    client: MlflowClient | None = None,
) -> Leaderboard:
    """Rank models that were evaluated on one test set, and identify those that could be best.

    Parameters
    ----------
    models : a mapping from names, a list, or the frame from `mlflow.search_runs`
        Each entry is whatever `baseline` takes, or a list of those, one for each seed of a model.
    metric : str, optional
        The key to rank by. The default is the primary metric of most runs.
    metrics : str or sequence of str, optional
        The keys of more columns in `table` and on the page.
    group_by : str or a list of them, optional
        Such as "params.model_type". Runs that agree in it are seeds of one model.
    name : str
        The name that the reports were logged under.
    client : MlflowClient, optional
        For a store other than the global one.

    Raises
    ------
    InputError
        If fewer than two entries can be ranked.

    Examples
    --------
    >>> from evalreport import evaluate
    >>> y = [0, 1, 1, 0] * 50
    >>> constant, model = evaluate(y, [0] * 200), evaluate(y, y[:180] + [0] * 20)
    >>> board = compare({"constant": constant, "model": model})
    >>> board.best, board.contenders
    ('model', ['model'])
    """
    runs = load_runs(models, group_by, ArtifactLocation(name, None), client)
    return Leaderboard(build_leaderboard(runs.loaded, runs.excluded, metric, metrics))


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(ComparisonOutputs):
    """The immutable result of `compare`."""

    _results: LeaderboardResults
    _title = pages.TITLE

    @property
    def table(self) -> pd.DataFrame:
        """One row for each name, best first. The intervals of the gaps are simultaneous."""
        rows = self._results.rows
        records = [
            {
                "value": row.value,
                "low": row.low,
                "high": row.high,
                "runs": len(row.run_names),
                "gap": row.gap,
                "gap_low": row.gap_low,
                "gap_high": row.gap_high,
                "contender": row.is_contender,
            }
            for row in rows
        ]
        frame = pd.DataFrame(records, pd.Index([row.name for row in rows], name="name"))
        values = [row.other_metrics for row in rows]
        return add_metric_columns(frame, self._results.requested_keys, values)

    @property
    def best(self) -> str:
        """The name with the best value."""
        return self._results.rows[0].name

    @property
    def contenders(self) -> list[str]:
        """The names that are not significantly worse than the best, best first."""
        return [row.name for row in self._results.rows if row.is_contender]

    @property
    def bias_corrected_value(self) -> float:
        """The best entry's expected value on new rows, corrected for its selection on these.

        It is NaN if several entries are contenders, and one of them is unpaired.
        """
        return self._results.bias_corrected_value

    def html(self) -> str:
        """Return the leaderboard as a self-contained HTML page."""
        return pages.render_html(self._results)

    def log(
        self,
        run: Any = None,
        *,
        name: str = "leaderboard",
        step: int | None = None,
        client: MlflowClient | None = None,
    ) -> None:
        """Log the page, the summary and the best value to a run, such as a sweep's parent."""
        metrics = {
            "best_value": self._results.rows[0].value,
            "contenders": float(len(self.contenders)),
        }
        if not math.isnan(self.bias_corrected_value):
            metrics["bias_corrected_value"] = self.bias_corrected_value
        tags = {"best": self.best, "metric": self._results.metric_key}
        self._upload(run, client, ArtifactLocation(name, step), metrics, tags)

    def _render_markdown(self, link: str | None) -> str:
        return pages.render_markdown(self._results, link)

    def _render_text(self) -> str:
        return pages.render_text(self._results)

    def _format_summary(self) -> str:
        return pages.format_summary(self._results)
