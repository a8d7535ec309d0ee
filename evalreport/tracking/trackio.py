"""The adapter for a Trackio run."""

import re
from typing import Any

import trackio

from evalreport.tracking.location import PAGE_FILE
from evalreport.tracking.time_series import TimeSeriesTracker, get_figure_paths
from evalreport.tracking.tracker import Destination, Upload


class TrackioTracker(TimeSeriesTracker):
    """A tracker that logs to a Trackio run."""

    def describe(self, name: str, step: int | None) -> Destination:
        """Return the id and name of the Trackio run."""
        return Destination(self.run.id, self.run.name)

    def get_next_step(self, name: str) -> int:
        """Return the step after the highest of these reports and of the user's own metrics."""
        return max(super().get_next_step(name), int(self.run._next_step))

    def log_point(self, upload: Upload, step: int) -> None:
        """Log the metrics, the figures and the page at `step`."""
        figures = {key: trackio.Image(str(path)) for key, path in get_figure_paths(upload).items()}
        self._write_report(upload, "report", step, upload.metrics | figures)

    def log_summary(self, upload: Upload, step: int) -> None:
        """Log the page under "<name>/final_report", with no metrics."""
        self._write_report(upload, "final_report", step, {})

    def _write_report(self, upload: Upload, page_key: str, step: int, row: dict[str, Any]) -> None:
        """Log the files as an artifact, and `row` with the page under `page_key` at `step`."""
        run, page_path = self.run, upload.files[PAGE_FILE]
        # The artifact goes first: `log_artifact` raises on failure, whereas `log` only warns.
        run.log_artifact(
            page_path.parent,
            name=re.sub(r"[^\w.-]", "-", f"{upload.name}-{run.id}", flags=re.ASCII),
            type="evaluation",
            aliases=[f"step-{step}"],
        )
        row[f"{upload.name}/{page_key}"] = trackio.Html(str(page_path), inject=False)
        if self.framework_step_key is not None:
            row[self.framework_step_key] = step
        # `log` advances the counter that numbers the user's own rows.
        next_step = run._next_step
        run.log(row, step=step)
        run._next_step = next_step
