"""The adapter for a Weights & Biases run."""

from typing import Any
from weakref import WeakKeyDictionary

import wandb

from evalreport.tracking.directory import DirectoryTracker
from evalreport.tracking.location import PAGE_FILE
from evalreport.tracking.time_series import TimeSeriesTracker, get_figure_paths
from evalreport.tracking.tracker import Destination, Upload

# By run and report name, the value of `run.step` when a report was last logged.
_LAST_ROW_INDICES: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()


class WandbTracker(TimeSeriesTracker):
    """W&B drops a `step` below `run.step`, so a report's step is the metric "<name>/step"."""

    def describe(self, name: str, step: int | None) -> Destination:
        """Return the id and name of the W&B run, and its URL unless it is offline."""
        run = self.run
        return Destination(run.id, run.name or run.id, None if run.offline else run.url)

    def log_point(self, upload: Upload, step: int) -> None:
        """Save the files, and log the metrics and media as a history row for `step`.

        Unless `framework_step_key` is set, the row is left uncommitted, so that the user's next row
        can use the same `run.step`.
        """
        run, step_key = self.run, f"{upload.name}/step"
        self._save_files_and_tags(upload)
        row = upload.metrics | _create_media(upload)
        run.define_metric(step_key, hidden=True)
        if self.framework_step_key is not None:
            # The framework has defined the x-axis, and its next row would overwrite an open one.
            run.log(row | {step_key: step, self.framework_step_key: step})
            return
        # A glob would also move the user's own metrics with this prefix to our x-axis.
        for key in row:
            run.define_metric(key, step_metric=step_key)
        # A commit increments `run.step`, after which W&B could drop the user's next row. So the
        # report joins the open row, unless that row already has a report with this name.
        last_row_indices = _LAST_ROW_INDICES.setdefault(run, {})
        if last_row_indices.get(upload.name) == run.step:
            run.log({}, commit=True)
        run.log(row | {step_key: step}, commit=False)
        last_row_indices[upload.name] = run.step

    def log_summary(self, upload: Upload, step: int) -> None:
        """Save the files, and write the metrics and media to the run's summary only."""
        run = self.run
        if _LAST_ROW_INDICES.get(run, {}).get(upload.name) == run.step:
            run.log({}, commit=True)  # A later commit of this row would overwrite the summary.
        self._save_files_and_tags(upload)
        run.summary.update(upload.metrics | _create_media(upload) | {f"{upload.name}/step": step})

    def _save_files_and_tags(self, upload: Upload) -> None:
        """Save the files of `upload` with the run, and write its tags to the run's summary."""
        run = self.run
        for path in DirectoryTracker(run.dir).copy_files(upload).values():
            run.save(str(path), base_path=run.dir, policy="now", glob=False)
        existing_keys = run.summary.keys()
        run.summary.update(
            {key: value for key, value in upload.tags.items() if value or key in existing_keys}
        )


def _create_media(upload: Upload) -> dict[str, Any]:
    """Return the figures and the page as W&B media objects, by key."""
    page = wandb.Html(upload.files[PAGE_FILE].read_text("utf-8"), inject=False)
    figures = {key: wandb.Image(str(path)) for key, path in get_figure_paths(upload).items()}
    return figures | {f"{upload.name}/report": page}
