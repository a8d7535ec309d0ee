"""The outputs that a leaderboard and a data set comparison have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from evalreport.api import saving
from evalreport.rendering.environment import escape_markdown
from evalreport.tracking.location import PAGE_FILE, SUMMARY_FILE, ArtifactLocation
from evalreport.tracking.registry import create_tracker
from evalreport.tracking.tracker import Destination
from evalreport.utils.console import make_printable

_MAX_TAG_LENGTH = 500


class ComparisonOutputs(ABC):
    """Rendering, saving and logging of a result that compares several reports."""

    _title: ClassVar[str]

    @abstractmethod
    def html(self) -> str:
        """Return a self-contained HTML page."""

    @abstractmethod
    def _render_markdown(self, link: str | None) -> str:
        """Return a Markdown summary. `link` is the URL of the page."""

    @abstractmethod
    def _render_text(self) -> str:
        """Return plain text for a terminal."""

    @abstractmethod
    def _format_summary(self) -> str:
        """Return the sentence that leads every output."""

    def markdown(self) -> str:
        """Return a Markdown summary."""
        return self._render_markdown(None)

    def save(self, path: str | PathLike[str]) -> None:
        """Atomically write an .html or .md file, by the suffix of `path`."""
        saving.save_all(self, [Path(path)], COMPARISON_FORMATS)

    def _upload(
        self,
        run: Any,
        client: Any,
        location: ArtifactLocation,
        metrics: Mapping[str, float],
        tags: Mapping[str, str | None],
    ) -> None:
        """Log the page and the summary, with `metrics` and `tags` under the name of `location`."""
        from evalreport.tracking.upload import UploadContents, upload_contents

        logged_metrics = {f"{location.name}/{key}": value for key, value in metrics.items()}
        logged_tags = {
            location.get_tag_key(key): value and value[:_MAX_TAG_LENGTH]
            for key, value in tags.items()
        } | {location.get_tag_key("report"): location.page_path}
        headline = f"**{escape_markdown(self._format_summary(), use_entities=True)}**"

        def build_contents(destination: Destination | None) -> UploadContents:
            """Render the page, and a summary that links to it at `destination`."""
            summary = self._render_markdown(destination.link if destination else None)
            files = {PAGE_FILE: self.html().encode(), SUMMARY_FILE: summary.encode()}
            return UploadContents(files, logged_metrics, logged_tags, headline)

        upload_contents(
            create_tracker(run, client),
            location,
            build_contents,
            lambda directory: f"The {self._title.lower()} is in {directory}.",
        )

    def __str__(self) -> str:
        """Return a plain-text table for a terminal."""
        return make_printable(self._render_text())

    def __repr__(self) -> str:
        """Return a one-line summary."""
        return make_printable(f"<evalreport.{type(self).__name__}: {self._format_summary()}>")

    def _repr_html_(self) -> str:
        """Return the page in an iframe, for a notebook."""
        from evalreport.rendering.html import wrap_in_iframe

        return wrap_in_iframe(self.html(), self._title)


COMPARISON_FORMATS: Mapping[str, Callable[[ComparisonOutputs], str]] = {
    ".html": lambda outputs: outputs.html(),
    ".md": lambda outputs: outputs.markdown(),
}


def add_metric_columns(
    frame: pd.DataFrame, keys: Sequence[str], values: Sequence[Mapping[str, float]]
) -> pd.DataFrame:
    """Return `frame` with a column for each of `keys`. `values` has one mapping per row.

    A key that is already the name of a column gets the suffix "_metric".
    """
    columns = {
        f"{key}_metric" if key in frame else key: [row_values[key] for row_values in values]
        for key in keys
    }
    return frame.assign(**columns)
