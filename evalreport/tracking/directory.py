"""A tracker that writes a report's files to a local directory, in the layout of a run."""

import shutil
from pathlib import Path

from evalreport.serialization.bundle import PREDICTIONS_FILE
from evalreport.tracking.location import CLASS_FILE, LOGGED_FIGURES, ArtifactLocation
from evalreport.tracking.tracker import Destination, Upload

_OPTIONAL_FILES = {CLASS_FILE, PREDICTIONS_FILE, *(f"{figure}.png" for figure in LOGGED_FIGURES)}


class DirectoryTracker:
    """A tracker that copies a report's files into the directory `root`."""

    def __init__(self, root: str | Path) -> None:
        self._root = Path(root)

    def describe(self, name: str, step: int | None) -> Destination:
        """Return a destination whose run id and name are the root directory's name."""
        run_name = self._root.resolve().name
        return Destination(run_name, run_name)

    def log(self, upload: Upload) -> None:
        """Copy the files of `upload` into the root directory."""
        self.copy_files(upload)

    def copy_files(self, upload: Upload) -> dict[str, Path]:
        """Replace the files at the upload's location, and return the new paths by file name.

        An existing figure, per-class table or predictions file that `upload` lacks is deleted.
        """
        directory = self._root / ArtifactLocation(upload.name, upload.step).directory
        directory.mkdir(parents=True, exist_ok=True)
        for stale_file in _OPTIONAL_FILES - upload.files.keys():
            (directory / stale_file).unlink(missing_ok=True)
        return {
            name: shutil.copyfile(path, directory / name) for name, path in upload.files.items()
        }
