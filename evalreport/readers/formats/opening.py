"""Format detection by magic bytes and then by suffix, and dispatch to a reader."""

import contextlib
import shutil
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal

import pyarrow as pa

from evalreport.readers.flags import Flags
from evalreport.readers.formats import columnar, delimited, delta, records, sheets
from evalreport.readers.formats.source import SUPPORTED_FORMATS, Source
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.temporary import TemporaryDirectory

Format = Literal["parquet", "feather", "arrow_stream", "sheet", "npz", "zip", "json", "text"]
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xls", ".xlsm", ".ods"], "sheet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "text"),
    ".npz": "npz",
}
_FORMAT_BY_MAGIC: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "feather",
    b"FEA1": "feather",
    b"\xff\xff\xff\xff": "arrow_stream",
    b"\xd0\xcf\x11\xe0": "sheet",
}
_JSON_PREFIXES = (b'{"', b"[{", b"{\n", b"[\n")
_GZIP_MAGIC = b"\x1f\x8b"


def detect_format(path: Path) -> Format:
    """Detect the format of a file or directory."""
    if path.is_dir():
        return "parquet"
    with pa.input_stream(str(path)) as file:
        prefix = file.read(64)
    if prefix.startswith(b"PK\x03\x04"):
        if path.suffix == ".gz":
            return "zip"  # Its members are listed after decompression.
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return "sheet"
        return "npz" if all(name.endswith(".npy") for name in names) else "zip"
    for magic, file_format in _FORMAT_BY_MAGIC.items():
        if prefix.startswith(magic):
            return file_format
    for suffix in map(str.lower, path.suffixes[:-3:-1]):
        if suffix in _FORMAT_BY_SUFFIX:
            return _FORMAT_BY_SUFFIX[suffix]
    return "json" if prefix.lstrip().startswith(_JSON_PREFIXES) else "text"


@contextlib.contextmanager
def open_seekable_path(path: Path) -> Iterator[Path]:
    """Yield a path that can be read twice, and that is seekable if its format is binary.

    A pipe, a zip member or a gzipped binary file is copied to a temporary file.
    """
    with contextlib.ExitStack() as stack:

        def copy_stream(stream: IO[bytes], name: str) -> Path:
            """Copy `stream` to a temporary file, adding ".gz" to `name` if it is compressed."""
            directory = stack.enter_context(TemporaryDirectory())
            prefix = stream.read(2)
            target = directory / (f"{name}.gz" if prefix == _GZIP_MAGIC else name)
            with target.open("wb") as file:
                file.write(prefix)
                shutil.copyfileobj(stream, file)
            return target

        if str(path) == "-":
            path = copy_stream(sys.stdin.buffer, "input")
        elif not path.is_file() and not path.is_dir():
            path = copy_stream(stack.enter_context(path.open("rb")), "input")
        if path.suffix == ".gz" and detect_format(path) not in ("text", "json"):
            path = copy_stream(stack.enter_context(pa.input_stream(str(path))), path.stem)
        if detect_format(path) == "zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = [
                name
                for name in archive.namelist()
                if not name.endswith("/") and not Path(name).name.startswith(".")
            ]
            if len(members) != 1:
                raise InputError(
                    f"The file is a zip archive of {formatting.join_reprs(members)}. Extract it, "
                    f"and pass one file. {SUPPORTED_FORMATS}"
                )
            path = copy_stream(stack.enter_context(archive.open(members[0])), Path(members[0]).name)
        yield path


def open_source(path: Path, flags: Flags) -> Source:
    """Open a table with the reader for its format."""
    file_format = detect_format(path)
    if flags.sheet is not None and file_format != "sheet":
        raise InputError("--sheet requires a workbook, and this file is not one. Omit --sheet.")
    match file_format:
        case "parquet":
            files = columnar.list_parquet_files(path) if path.is_dir() else [path]
            root = delta.find_delta_root(path, files)
            return delta.open_delta(root, path) if root else columnar.open_parquet(path, files)
        case "feather":
            return columnar.open_feather(path)
        case "arrow_stream":
            return columnar.open_arrow_stream(path)
        case "json":
            return records.open_json(path, flags.encoding)
        case "sheet":
            return sheets.open_sheet(path, flags)
        case "text":
            return delimited.open_delimited(path, flags)
    raise InputError(f"Expected a table, but the file's format is {file_format}. Pass a CSV file.")
