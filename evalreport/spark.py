"""Distributed evaluation of a Spark data frame. evalreport must be installed on the executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.functions import when
from typing_extensions import Unpack

from evalreport.api.report import Report, build_request
from evalreport.builder.input_summary import InputSummary
from evalreport.builder.stream import StreamBuilder
from evalreport.schema.options import Options, add_options_to_signature
from evalreport.schema.row_columns import get_row_columns
from evalreport.tasks import get_task
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.parallel import split_range
from evalreport.validation.arrays import RowError
from evalreport.validation.arrow import ColumnRoles, extract_arguments
from evalreport.validation.encoder import get_encoder
from evalreport.validation.prepare import RawArguments
from evalreport.validation.spark_ml import StringIndexing, find_string_indexing

# A state can take 70 MB, so the cluster merges them in two rounds before the driver gets any.
_MAX_INTERMEDIATE_STATES = 32
_MAX_COLLECTED_STATES = 4
# Spark limits an Arrow batch by rows and not by bytes, so a pickle is sent in small chunks.
_CHUNK_BYTES = 2**13
_CHUNKS_PER_BATCH = 1000
# Arrow batches are concatenated until they reach either size.
_TABLE_ROWS = 200_000
_TABLE_BYTES = 2**25
# The rows that are collected to identify a StringIndexer's columns.
_SAMPLE_ROWS = 1000


class _MergedSummary(NamedTuple):
    """The input summary of several nonempty partitions, and their number."""

    summary: InputSummary
    partition_count: int


@dataclass(frozen=True)
class _TableReader:
    """Converts an executor's Arrow tables to arguments."""

    roles: ColumnRoles
    indexing: StringIndexing | None

    def list_column_names(self) -> list[str]:
        """Return the distinct names of the columns to select, in order."""
        index_columns = self.indexing.sources.values() if self.indexing else ()
        return list(dict.fromkeys([*self.roles.list_column_names(), *index_columns]))

    def read_arguments(self, table: pa.Table) -> RawArguments:
        """Return the arguments in `table`, with StringIndexer indices decoded to labels."""
        table = table.rename_columns(self.list_column_names())
        if self.indexing:
            table = self.indexing.decode(table)
        return extract_arguments(table, self.roles)


@add_options_to_signature
def evaluate(
    frame: DataFrame,
    label: str = "label",
    prediction: str | None = "prediction",
    scores: str | Sequence[str] | None = "probability",
    **options: Unpack[Options],
) -> Report:
    """Evaluate the output of a Spark ML model's `transform`.

    The frame is read twice, and once more for `ids`, so cache one that is costly to compute. An
    option that has an entry for each row names a column here.

    Parameters
    ----------
    frame : DataFrame
    label, prediction : str
        The columns of the true and the predicted class or number.
    scores : str, or a sequence of them
        A vector, array or number column, or a column for each class.
    {options}
    """
    request = build_request(options)
    if options.get("examples") is not None:
        raise InputError(
            "examples needs all rows at once, so that only those shown are read. Omit it, or "
            "use evalreport.evaluate()."
        )
    encoder = get_encoder(get_task(options.get("task")))
    if "spark" not in encoder.input_sources:
        raise InputError(
            "Spark evaluates classification and regression. For other tasks, fill an Accumulator "
            "in each partition and merge them."
        )
    roles = _resolve_column_roles(frame, label, prediction, scores, options)
    indexing = None
    if encoder.build_fixed_schema(options) is None:
        indexing = _find_string_indexing(frame, roles, options)
    elif scores == "probability":  # Only a task with classes reads that column by default.
        roles = _resolve_column_roles(frame, label, prediction, None, options)
    reader = _TableReader(roles, indexing)
    # Numbered, since mapInArrow cannot find a column whose name holds a dot.
    selected = frame.select(
        [
            _select_column(frame, name).alias(f"c{index}")
            for index, name in enumerate(reader.list_column_names())
        ]
    )
    executor_options: Any = {**options, "baseline": None, "metrics": None}
    if reader.indexing is not None:
        executor_options["labels"] = reader.indexing.build_labels_option()

    partition_summaries = _map_partitions(
        selected, partial(_summarize_partition, reader, executor_options)
    )
    summaries = list(
        _collect_states(
            _merge_on_cluster(partition_summaries, _MAX_COLLECTED_STATES, _merge_summaries)
        )
    )
    if not summaries:
        raise InputError("The frame has no rows. Pass at least one.")
    has_repeated_ids = False
    if "ids" in roles.columns and "groups" not in roles.columns:
        id_index = reader.list_column_names().index(roles.columns["ids"])
        has_repeated_ids = not selected.groupBy(f"c{id_index}").count().where("count > 1").isEmpty()
    summary: InputSummary = reduce(InputSummary.merge, [merged.summary for merged in summaries])
    try:
        builder = summary.create_stream_builder(
            executor_options, request, roles.columns, has_repeated_ids=has_repeated_ids
        )
    except RowError as error:
        raise _drop_row_indices(error) from None

    states = _map_partitions(
        selected, partial(_accumulate_partition, reader, pickle.dumps(builder))
    )
    partition_count = sum(merged.partition_count for merged in summaries)
    for max_states in (_MAX_INTERMEDIATE_STATES, _MAX_COLLECTED_STATES):
        if partition_count > max_states:
            states = _merge_on_cluster(states, max_states, _merge_builders)
    for state in _collect_states(states):
        builder.merge(state)
    return Report(builder.build_source(request))


def _resolve_column_roles(
    frame: DataFrame, label: str, prediction: str | None, scores: Any, options: Options
) -> ColumnRoles:
    """Return the columns of `frame` that the arguments and the per-row options name."""

    def resolve_column(name: Any, default: str | None = None) -> Any:
        """Match `name` case-insensitively, as Spark does. Return None for an absent `default`."""
        if name is None or (isinstance(name, str) and name in frame.columns):
            return name
        matches = [column for column in frame.columns if column.lower() == str(name).lower()]
        if len(matches) != 1 and (matches or name != default):
            raise InputError(
                f"The frame has no column {formatting.join_reprs([name])}. Name one of "
                f"{formatting.join_reprs(frame.columns, 30)}."
            )
        return matches[0] if matches else None

    def resolve_columns(value: Any, default: str | None = None) -> tuple[str, ...]:
        """Resolve one name or a sequence of names, omitting an absent `default`."""
        names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        return tuple(filter(None, (resolve_column(name, default) for name in names)))

    roles = ColumnRoles(
        resolve_column(label),
        resolve_column(prediction, "prediction"),
        resolve_columns(scores, "probability"),
        {option: resolve_column(name) for option, name in get_row_columns(options).items()},
        resolve_columns(options.get("slices")),
        sensitive_features=resolve_columns(options.get("sensitive_features")),
    )
    if roles.prediction is None and not roles.scores:
        raise InputError(
            "Name the prediction or the scores column. The frame has "
            f"{formatting.join_reprs(frame.columns, 30)}."
        )
    return roles


def _find_string_indexing(
    frame: DataFrame, roles: ColumnRoles, options: Options
) -> StringIndexing | None:
    """Return how to decode the classes that a StringIndexer numbered, or None if not needed."""

    def collect_sample(names: list[str]) -> pa.Table:
        """Return the first `_SAMPLE_ROWS` rows of the columns `names`."""
        rows = (
            frame.select([_select_column(frame, name) for name in names])
            .limit(_SAMPLE_ROWS)
            .collect()
        )
        return pa.table({name: [row[index] for row in rows] for index, name in enumerate(names)})

    metadata = {field.name: field.metadata for field in frame.schema}
    indexing = find_string_indexing(metadata, roles.label, roles.prediction, collect_sample)
    label_is_index = indexing is not None and indexing.sources[roles.label] == roles.label
    # Explicit labels then refer to those indices, so the column is not decoded.
    return None if label_is_index and options.get("labels") is not None else indexing


def _select_column(frame: DataFrame, name: str) -> Any:
    """Return the column `name`, with Spark ML vectors converted to arrays."""
    column = frame["`" + name.replace("`", "``") + "`"]
    if not isinstance(frame.schema[name].dataType, VectorUDT):
        return column
    return when(column.isNotNull(), vector_to_array(column))


def _map_partitions(
    frame: DataFrame, compute_state: Callable[[Iterator[pa.Table]], Any]
) -> DataFrame:
    """Return a frame of the pickled state that `compute_state` returns for each partition.

    A partition whose state is None has no rows in it.
    """

    def process_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the chunks of one partition's state, or of its `InputError`."""
        try:
            state = compute_state(_concatenate_batches(batches))
        except InputError as error:  # If raised, it would reach the driver inside a Java trace.
            state = _drop_row_indices(error) if isinstance(error, RowError) else error
        if state is not None:
            yield from _split_into_chunks(pickle.dumps(state))

    return frame.mapInArrow(process_partition, "source long, chunk_index long, chunk binary")


def _split_into_chunks(content: bytes) -> list[pa.RecordBatch]:
    """Return `content` as rows of the current partition id, a chunk index and a chunk."""
    task_context = TaskContext.get()
    assert task_context is not None
    chunks = [content[byte_range] for byte_range in split_range(len(content), _CHUNK_BYTES)]
    columns = {
        "source": [task_context.partitionId()] * len(chunks),
        "chunk_index": range(len(chunks)),
        "chunk": chunks,
    }
    batches: list[pa.RecordBatch] = pa.table(columns).to_batches(_CHUNKS_PER_BATCH)
    return batches


def _load_states(rows: Iterable[tuple[int, bytes]]) -> Iterator[Any]:
    """Yield the state of each source from ordered (source, chunk) rows, or raise its error."""
    for _, source_rows in groupby(rows, itemgetter(0)):
        state = pickle.loads(b"".join(chunk for _, chunk in source_rows))
        if isinstance(state, InputError):
            raise state
        yield state


def _collect_states(states: DataFrame) -> Iterator[Any]:
    """Return the states in a frame from `_map_partitions`, on the driver."""
    return _load_states((row.source, row.chunk) for row in states.collect())


def _merge_on_cluster(
    states: DataFrame, max_states: int, merge: Callable[[Iterator[Any]], Any]
) -> DataFrame:
    """Reduce a frame from `_map_partitions` to at most `max_states` states with `merge`."""

    def merge_partition(tables: Iterator[pa.Table]) -> Any:
        """Return the merge of the states whose chunks are in `tables`."""
        rows = chain.from_iterable(
            zip(table["source"].to_pylist(), table["chunk"].to_pylist(), strict=True)
            for table in tables
        )
        return merge(_load_states(rows))

    shuffled = states.repartition(max_states, "source")
    return _map_partitions(shuffled.sortWithinPartitions("source", "chunk_index"), merge_partition)


def _concatenate_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Yield consecutive `batches` as nonempty tables of about `_TABLE_ROWS` or `_TABLE_BYTES`."""
    pending: list[pa.RecordBatch] = []
    for batch in batches:
        pending.append(batch)
        byte_count = sum(part.nbytes for part in pending)
        if sum(map(len, pending)) >= _TABLE_ROWS or byte_count > _TABLE_BYTES:
            yield pa.Table.from_batches(pending)
            pending = []
    if sum(map(len, pending)):
        yield pa.Table.from_batches(pending)


def _drop_row_indices(error: RowError) -> InputError:
    """Return `error` without its row indices, which a Spark frame does not have."""
    return InputError(f"{error.argument} {error.problem} in some rows. {error.fix}")


def _summarize_partition(
    reader: _TableReader, options: Options, tables: Iterator[pa.Table]
) -> InputSummary | None:
    """Run the schema inference pass on one partition. Return None if it is empty."""
    # The cluster checks the ids for repeats, so the driver collects no value for each row.
    merged = _merge_summaries(
        InputSummary.from_batch(
            reader.read_arguments(table), options, np.arange(len(table)), hashes_ids=False
        )
        for table in tables
    )
    return None if merged is None else merged.summary


def _merge_summaries(summaries: Iterator[InputSummary]) -> _MergedSummary | None:
    """Return the merge of `summaries` with their number, or None if there are none."""
    merged = None
    count = 0
    for summary in summaries:
        merged = summary if merged is None else merged.merge(summary)
        count += 1
    return None if merged is None else _MergedSummary(merged, count)


def _accumulate_partition(
    reader: _TableReader, pickled_builder: bytes, tables: Iterator[pa.Table]
) -> StreamBuilder:
    """Return a copy of the empty `pickled_builder` with the rows of one partition added."""
    builder: StreamBuilder = pickle.loads(pickled_builder)
    for table in tables:
        builder.update(reader.read_arguments(table))
    builder.compress()
    return builder


def _merge_builders(builders: Iterator[StreamBuilder]) -> StreamBuilder | None:
    """Merge `builders` into the first and return it, or None if there are none."""
    merged = next(builders, None)
    if merged is not None:
        for builder in builders:
            merged.merge(builder)
    return merged
