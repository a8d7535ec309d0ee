"""Readers for JSON Lines, and for JSON documents that contain a table."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from evalreport.readers.formats.source import Source

_BLOCK_BYTES = 2**24


def _open_as_utf8(path: Path, encoding: str) -> IO[bytes]:
    """Open `path` as a binary stream that is transcoded from `encoding` to UTF-8."""
    stream = pa.transcoding_input_stream(pa.input_stream(str(path)), encoding, "utf-8")
    return io.BufferedReader(stream)


def read_document(path: Path, encoding: str) -> Any:
    """Return the file's single JSON value, or None if the file is JSON Lines."""
    with _open_as_utf8(path, encoding) as file:
        nonblank_lines = filter(bytes.strip, file)
        first, second = next(nonblank_lines, b""), next(nonblank_lines, b"")
        if (
            first.rstrip().endswith(b"}")
            and second.lstrip().startswith(b"{")
            and not first.lstrip().startswith(b"[")
        ):
            return None
        return json.loads(first + second + file.read())


def open_json(path: Path, encoding: str) -> Source:
    """Open a JSON or JSON Lines file as a table."""
    document = read_document(path, encoding)
    if document is None:
        return _open_json_lines(lambda: _open_as_utf8(path, encoding))
    lines = "\n".join(map(json.dumps, _extract_records(document))).encode()
    return _open_json_lines(lambda: io.BytesIO(lines))


def _extract_records(document: Any) -> list[Any]:
    """Return the records of a list, or of any layout that pandas' `to_json` writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    lists = [value for value in document.values() if isinstance(value, list) and value]
    if record_lists := [value for value in lists if isinstance(value[0], dict)]:
        return max(record_lists, key=len)
    if document and all(isinstance(value, dict) for value in document.values()):
        if all(map(str.isdecimal, document)):
            return list(document.values())
        rows = next(iter(document.values()))
        return [{name: column.get(row) for name, column in document.items()} for row in rows]
    return [document]


def _open_json_lines(open_stream: Callable[[], IO[bytes]]) -> Source:
    """Return a `Source` that parses JSON Lines in blocks of whole lines."""

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        # pyarrow's streaming JSON reader needs a release that MLflow 2.22 does not allow.
        with open_stream() as file:
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if block.isspace():
                    continue
                table = _parse_block(block).flatten()
                for name in set(columns) - set(table.column_names):
                    table = table.append_column(name, pa.nulls(len(table)))
                yield table

    return Source(next(read_batches([]), pa.table({})).column_names, read_batches, "record")


def _parse_block(block: bytes) -> pa.Table:
    """Parse JSON Lines, keeping date strings as strings and 64-bit integers as integers."""

    def read_with_schema(schema: pa.Schema | None) -> pa.Table:
        """Parse the block with `schema`, or with inferred types if it is None."""
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(block_size=len(block)),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    def get_lossless_type(column: pa.ChunkedArray) -> pa.DataType:
        """Return the type that preserves the values, where pyarrow's inferred type does not."""
        if pa.types.is_timestamp(column.type):
            return pa.string()
        if pa.types.is_floating(column.type) and 2**63 <= (pc.max(column).as_py() or 0) < 2**64:
            return pa.uint64()
        return column.type

    try:
        table = read_with_schema(None)
    except pa.ArrowInvalid as error:
        if "changed from" not in str(error):
            raise
        block = _stringify_mixed_fields(block)
        table = read_with_schema(None)
    schema = pa.schema({name: get_lossless_type(table[name]) for name in table.column_names})
    return table if schema == table.schema else read_with_schema(schema)


def _stringify_mixed_fields(block: bytes) -> bytes:
    """Convert each field that has any string value to strings, such as an LLM's answers."""
    records = [json.loads(line) for line in block.splitlines() if line.strip()]
    string_fields = {name for record in records for name in record if isinstance(record[name], str)}
    for record in records:
        for name in string_fields & record.keys():
            if not isinstance(record[name], str | None):
                record[name] = json.dumps(record[name])
    return "\n".join(map(json.dumps, records)).encode()
