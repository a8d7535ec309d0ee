"""Reader for Delta tables, and detection of paths that belong to a transactional table.

The data files of such a table include deleted rows, so they are never read as plain Parquet.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from evalreport.readers.formats import columnar
from evalreport.readers.formats.source import Source
from evalreport.utils import formatting
from evalreport.utils.errors import InputError

_EXPORT_FIX = "Export the table to plain Parquet, outside its directory."


def find_delta_root(path: Path, files: list[Path]) -> Path | None:
    """Return the root of the Delta table that contains `path`, or None.

    Raises
    ------
    InputError
        If any of `files`, the Parquet files under `path`, belongs to a Delta table below `path`,
        or to an Iceberg or Hudi table.
    """
    path = path.resolve()
    ancestors = [path, *path.parents]
    descendants = {parent for file in files for parent in file.resolve().parents} - {*ancestors}
    for directory in [*ancestors, *sorted(descendants)]:
        if (directory / "_delta_log").is_dir():
            if directory in ancestors:
                return directory
            raise InputError(
                "The path contains a Delta table, whose files may include deleted rows. Pass "
                f"that table, {str(directory)!r}."
            )
        if (directory / ".hoodie").is_dir() or any(directory.glob("metadata/*.metadata.json")):
            raise InputError(
                f"{str(directory)!r} is an Iceberg or Hudi table, whose files may include deleted "
                f"rows. {_EXPORT_FIX}"
            )
    return None


def open_delta(root: Path, path: Path) -> Source:
    """Open the current version of the table at `root`, or of its partition directory `path`."""
    try:
        import deltalake
    except ImportError:
        raise InputError(
            "Reading a Delta table requires the delta extra. In a clone of evalreport, run "
            'pip install ".[delta]".'
        ) from None
    try:
        table = deltalake.DeltaTable(root)
        schema = pa.schema(table.scan().schema)
    except deltalake.exceptions.DeltaError as error:
        raise InputError(
            f"The Delta table cannot be read ({formatting.truncate(str(error), 200)}). "
            f"{_EXPORT_FIX}"
        ) from None
    partition_columns = table.metadata().partition_columns
    row_filter = _parse_partition_filter(root, path, schema, partition_columns)

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        # Both passes over a large table must see the rows in the same order.
        reader = table.scan(
            columnar.find_root_fields(schema, [*columns, *partition_columns]),
            session_config={"datafusion.execution.target_partitions": 1},
        )
        for batch in pa.RecordBatchReader.from_stream(reader):
            rows = columnar.normalize_batch(batch)
            yield rows if row_filter is None else rows.filter(row_filter)

    return Source(
        columnar.normalize_schema(schema).names,
        read_batches,
        metadata=columnar.parse_spark_metadata(table.schema().to_json()),
        has_row_order=False,
    )


def _parse_partition_filter(
    root: Path, path: Path, schema: pa.Schema, partition_columns: list[str]
) -> Any:
    """Return the Arrow expression that selects the partition `path`, or None for the root."""
    from pyarrow import dataset

    segments = path.resolve().relative_to(root).parts
    if not segments:
        return None
    partition_schema = pa.schema([schema.field(name) for name in partition_columns])
    partitioning = dataset.HivePartitioning(columnar.normalize_schema(partition_schema))
    expression = partitioning.parse("/".join([*segments, ""]))
    if len(dataset.get_partition_keys(expression)) != len(segments):
        raise InputError(
            "The path is inside a Delta table, whose files may include deleted rows. Pass that "
            f"table, {str(root)!r}, or one of its partition directories."
        )
    return expression
