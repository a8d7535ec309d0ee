"""Readers for Parquet files and directories, and for Arrow IPC files and streams."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet

from evalreport.readers.formats.source import SUPPORTED_FORMATS, Source
from evalreport.utils.errors import InputError

_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_VECTOR_FIELDS = {"type", "size", "indices", "values"}
# Arrow has no `take` kernel for view types. pyarrow 15 has no constructor for them, only a name.
_VIEW_REPLACEMENTS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_BATCH_ROWS = 2**17


def open_feather(path: Path) -> Source:
    """Open an Arrow IPC file, which is also called Feather."""
    return _wrap_table(pyarrow.feather.read_table(str(path), memory_map=True))


def open_arrow_stream(path: Path) -> Source:
    """Open a file in the Arrow IPC streaming format."""
    return _wrap_table(pa.ipc.open_stream(pa.memory_map(str(path))).read_all())


def _wrap_table(table: pa.Table) -> Source:
    """Return a `Source` for an in-memory table."""

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        selected = table.select(find_root_fields(table.schema, columns))
        return map(normalize_batch, selected.to_batches(_BATCH_ROWS))

    return Source(normalize_schema(table.schema).names, read_batches)


def list_parquet_files(directory: Path) -> list[Path]:
    """List the Parquet files under `directory`, except for names that start with "." or "_"."""
    from pyarrow import dataset

    paths = dataset.dataset(directory, schema=pa.schema([]), format="parquet").files
    return sorted(filter(_is_parquet, map(Path, paths)))


def _is_parquet(path: Path) -> bool:
    """Return whether `path` has a Parquet suffix or Parquet's magic bytes."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"


def open_parquet(path: Path, files: list[Path]) -> Source:
    """Open `files` as one table, with a column for each Hive partition key below `path`."""
    from pyarrow import dataset

    if not files:
        raise InputError(
            "The directory contains no Parquet files. For masks, pass two directories: the true "
            f"and the predicted. {SUPPORTED_FORMATS}"
        )
    schema = pa.unify_schemas(
        [pyarrow.parquet.read_schema(file) for file in files], promote_options="permissive"
    )
    header = normalize_schema(schema).names
    # Arrow's inference would read zip=01067 as an integer, so every key is declared as a string.
    partition_schema = pa.schema(
        {
            key: pa.string()
            for file in files
            for segment in file.relative_to(path).parent.parts
            if "=" in segment and (key := unquote(segment.partition("=")[0])) not in header
        }
    )
    partitioning = dataset.HivePartitioning(partition_schema)

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        root_fields = find_root_fields(schema, columns)
        batch_rows = min(max(2**21 // len(columns), 1024), _BATCH_ROWS)
        for file in files:
            expression = partitioning.parse(file.relative_to(path).as_posix())
            partition_values = dataset.get_partition_keys(expression)
            with pyarrow.parquet.ParquetFile(file) as reader:
                for batch in reader.iter_batches(batch_rows, columns=root_fields):
                    table = normalize_batch(batch)
                    for name in set(columns) - set(table.column_names):
                        data_type = pa.string() if name in partition_schema.names else pa.null()
                        value = pa.scalar(partition_values.get(name), data_type)
                        table = table.append_column(name, pa.repeat(value, len(batch)))
                    yield table

    return Source(
        [*header, *partition_schema.names],
        read_batches,
        untyped_columns=frozenset(partition_schema.names),
        metadata=parse_spark_metadata((schema.metadata or {}).get(_SPARK_SCHEMA_KEY, "{}")),
        has_row_order=len(files) == 1,
    )


def parse_spark_metadata(schema_json: str | bytes) -> dict[str, dict[str, Any]]:
    """Return the metadata of each field of a Spark schema."""
    return {field["name"]: field["metadata"] for field in json.loads(schema_json).get("fields", ())}


def normalize_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema that `normalize_batch` produces for `schema`."""
    batch = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)
    return normalize_batch(batch).schema


def find_root_fields(schema: pa.Schema, columns: list[str]) -> list[str]:
    """Return the top-level fields of `schema` that contain the flattened `columns`."""
    return [
        name
        for name in schema.names
        if any(column == name or column.startswith(f"{name}.") for column in columns)
    ]


def normalize_batch(batch: pa.RecordBatch) -> pa.Table:
    """Convert Spark vectors to lists, flatten structs, and decode dictionaries and views."""
    table = pa.Table.from_batches([batch])
    for index, field in enumerate(table.schema):
        if (
            pa.types.is_struct(field.type)
            and {child.name for child in field.type} == _SPARK_VECTOR_FIELDS
        ):
            table = table.set_column(index, field.name, _densify_vectors(batch.column(index)))
    table = table.flatten()
    arrays = [_decode_array(column.chunk(0)) for column in table.columns]
    return pa.table(arrays, table.column_names)


def _decode_array(array: pa.Array) -> pa.Array:
    """Convert dictionary-encoded and view arrays to their plain types."""
    if pa.types.is_dictionary(array.type):
        return _decode_array(array.dictionary).take(array.indices)
    return array.cast(_VIEW_REPLACEMENTS.get(str(array.type), array.type))


def _densify_vectors(vectors: pa.StructArray) -> pa.Array:
    """Convert Spark ML's dense and sparse vector structs to lists of floats."""
    size, indices, values = (
        pc.struct_field(vectors, name) for name in ("size", "indices", "values")
    )
    if size.null_count == len(size):
        return values
    is_sparse = size.is_valid().to_numpy(zero_copy_only=False)
    dense = np.zeros((len(size), pc.max(size).as_py()))
    rows, numbers = pc.list_parent_indices(values).to_numpy(), pc.list_flatten(values).to_numpy()
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    columns[is_sparse[rows]] = pc.list_flatten(indices).to_numpy()
    dense[rows, columns] = numbers
    dense[vectors.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return pa.FixedSizeListArray.from_arrays(dense.ravel(), dense.shape[1]).cast(values.type)
