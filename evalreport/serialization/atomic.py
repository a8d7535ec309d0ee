"""Atomic writes of several files."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from evalreport.utils.errors import InputError


def write_all(files: Mapping[Path, bytes]) -> None:
    """Write each content to a temporary file, and replace the paths once all are written.

    Missing parent directories are created, and an existing file keeps its permissions.

    Raises
    ------
    InputError
        If a path cannot be written.
    """
    temporary_paths: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            target = path.resolve()  # Replace the target of a symbolic link, not the link.
            if target.is_dir():
                raise IsADirectoryError(0, "It is a directory")
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = temporary_paths.setdefault(
                target, target.with_name(f".{uuid.uuid4().hex}.tmp")
            )
            # The target may be private, so its replacement must not be readable in the meantime.
            temporary_path.touch(0o600 if target.exists() else 0o666)
            temporary_path.write_bytes(content)
            if target.exists():
                shutil.copymode(target, temporary_path)
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
    finally:
        for temporary_path in temporary_paths.values():
            temporary_path.unlink(missing_ok=True)
