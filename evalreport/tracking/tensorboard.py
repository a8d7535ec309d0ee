"""The adapter for a `SummaryWriter` of PyTorch or tensorboardX."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from evalreport.tracking.directory import DirectoryTracker
from evalreport.tracking.location import PAGE_FILE, SUMMARY_FILE
from evalreport.tracking.time_series import TimeSeriesTracker, get_figure_paths
from evalreport.tracking.tracker import Destination, Upload


class TensorBoardTracker(TimeSeriesTracker):
    """TensorBoard cannot render HTML, so it gets the Markdown summary and the page's path."""

    def __init__(self, run: Any) -> None:
        super().__init__(run)
        self._log_directory = str(getattr(run, "log_dir", None) or run.logdir)

    def describe(self, name: str, step: int | None) -> Destination:
        """Return a destination whose run id and name are the log directory's name."""
        run_name = PurePath(self._log_directory).name
        return Destination(run_name, run_name)

    def log_point(self, upload: Upload, step: int) -> None:
        """Write the metrics, the figures and the summary at `step`."""
        for key, value in upload.metrics.items():
            self.run.add_scalar(key, value, step)
        for key, path in get_figure_paths(upload).items():
            with Image.open(path) as image:
                self.run.add_image(key, np.array(image), step, dataformats="HWC")
        self._write_report(upload, f"{upload.name}/summary", step)

    def log_summary(self, upload: Upload, step: int) -> None:
        """Write the summary under "<name>/final_summary", with no metrics."""
        self._write_report(upload, f"{upload.name}/final_summary", step)

    def _write_report(self, upload: Upload, tag: str, step: int) -> None:
        """Copy the files to a local log directory, and write the summary text under `tag`.

        If the log directory is a URI, no files are copied and the text omits the page's path.
        """
        # TensorBoard's Markdown supports only some backslash escapes, and all HTML entities.
        text = re.sub(r"\\(.)", _to_html_entity, upload.files[SUMMARY_FILE].read_text("utf-8"))
        if "://" not in self._log_directory:
            page_path = (
                DirectoryTracker(self._log_directory).copy_files(upload)[PAGE_FILE].absolute()
            )
            escaped_path = re.sub(r"([^A-Za-z0-9/.-])", _to_html_entity, str(page_path))
            text += f"\n\nFull report: {escaped_path}"
        self.run.add_text(tag, text, step)
        self.run.flush()


def _to_html_entity(match: re.Match[str]) -> str:
    """Return the numeric HTML entity of the character in the first group of `match`."""
    return f"&#{ord(match[1])};"
