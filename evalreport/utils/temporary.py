"""Temporary directories that are removed even if a `KeyboardInterrupt` arrives at any point."""

import secrets
import shutil
import tempfile
import weakref
from pathlib import Path


class TemporaryDirectory:
    """A context manager that creates a private directory, and removes it unless it is kept.

    `tempfile.TemporaryDirectory` leaves its directory if it is interrupted during creation or
    removal. Here a finalizer is registered before creation, and completes the removal. It also
    runs at interpreter exit, which covers a daemon thread that is still uploading.
    """

    def __init__(self) -> None:
        self._path = Path(tempfile.gettempdir(), f"evalreport-{secrets.token_hex(8)}")
        self._finalizer = weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)

    def __enter__(self) -> Path:
        """Create the directory with mode 0o700, and return its path."""
        try:
            self._path.mkdir(mode=0o700)
        except KeyboardInterrupt:
            self._finalizer()
            raise
        return self._path

    def __exit__(self, *exception_info: object) -> None:
        """Remove the directory and its contents, unless `keep` was called."""
        try:
            if self._finalizer.alive:
                shutil.rmtree(self._path, ignore_errors=True)
        finally:
            self._finalizer()  # Completes an interrupted removal.

    def keep(self) -> None:
        """Cancel the directory's removal, for a caller that reports its path to the user."""
        self._finalizer.detach()
