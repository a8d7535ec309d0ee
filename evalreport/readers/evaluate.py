"""Evaluate a predictions file: in memory if it fits, and otherwise in two passes."""

import csv
import json
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError
from tqdm import tqdm

from evalreport.aggregation.from_counts import aggregate_counted_rows
from evalreport.api.builder import build_report, evaluate_arguments, evaluate_batch
from evalreport.api.report import Report
from evalreport.builder.input_summary import InputSummary
from evalreport.builder.stream import depends_on_rows
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.readers import counted
from evalreport.readers.columns import (
    describe_omitted_confidence,
    drop_inapplicable_flags,
    find_roles,
)
from evalreport.readers.explicit_options import (
    build_options,
    describe_roles,
    get_explicit_labels,
    parse_label_options,
)
from evalreport.readers.flags import Flags
from evalreport.readers.formats.opening import open_seekable_path, open_source
from evalreport.readers.formats.source import SUPPORTED_FORMATS, Source
from evalreport.readers.matrices import read_matrix
from evalreport.readers.multilabel import convert_multilabel_source
from evalreport.readers.named_arrays import load_arrays, read_arrays
from evalreport.readers.row_filters import TableRows
from evalreport.readers.table import OMIT_SCORES_FIX, Layout, PredictionTable
from evalreport.readers.truth import join_truth
from evalreport.schema.options import Options
from evalreport.serialization.predictions import FORMAT_VERSION_KEY
from evalreport.tasks import get_task
from evalreport.utils import formatting
from evalreport.utils.errors import SCORES, InputError
from evalreport.utils.parallel import iter_prefetched
from evalreport.validation.arrays import RowError
from evalreport.validation.counted_rows import read_confusion_matrix, read_counted_pairs
from evalreport.validation.encoder import get_encoder
from evalreport.validation.spark_ml import find_string_indexing

MAX_BUFFERED_BYTES = 2**27
# The factor for `MAX_BUFFERED_BYTES` if a gate or a comparison needs the individual rows.
_COMPARISON_BUFFER_FACTOR = 4
Notify = Callable[[str], None]


def evaluate_file(
    path: Path, flags: Flags, options: Options, request: ReportRequest, notify: Notify
) -> Report:
    """Evaluate the predictions in `path`.

    The labels in `options` are strings. `notify` receives a line for each decision in reading it.
    """
    try:
        with ExitStack() as stack:
            seekable_path = stack.enter_context(open_seekable_path(path))
            if flags.truth is not None:
                flags = replace(flags, truth=stack.enter_context(open_seekable_path(flags.truth)))
            return _evaluate_seekable_file(seekable_path, flags, options, request, notify)
    except InputError as error:
        if SCORES in error.message and flags.scores != ("",):
            raise InputError(f"{error.message} {OMIT_SCORES_FIX}") from None
        raise
    except (
        UnicodeError,
        LookupError,
        pa.ArrowException,
        CalamineError,
        csv.Error,
        json.JSONDecodeError,
        zipfile.BadZipFile,
        OSError,
    ) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            example = "" if flags.encoding == "cp1252" else ", such as --encoding cp1252"
            raise InputError(
                f"The file is not {flags.encoding} text. Save it as UTF-8, or pass its "
                f"encoding{example}."
            ) from None
        raise InputError(
            f"The file cannot be read ({formatting.truncate(str(error), 200)}). Check that it is "
            f"complete. {SUPPORTED_FORMATS}"
        ) from None


def _evaluate_seekable_file(
    path: Path, flags: Flags, options: Options, request: ReportRequest, notify: Notify
) -> Report:
    """Dispatch on the content of `path`: named arrays, a confusion matrix or a table."""
    if (arrays := load_arrays(path, flags.encoding)) is not None:
        if flags.truth or flags.count or flags.matrix:
            raise InputError(
                "--truth, --count and --matrix require a table, but this file has arrays. "
                "Omit them."
            )
        if FORMAT_VERSION_KEY in arrays:
            _reject_sensitive_features(flags, "a logged predictions.npz")
            from evalreport.readers.logged import read_logged  # It imports every task.

            plan, batch = read_logged(path, arrays, options)
            # The file determines the task, which `request` was parsed without.
            task_metrics = get_task_metrics(plan.schema.task).metric_set
            metric_set = task_metrics.with_named(request.metric_set.named.values())
            return evaluate_batch(plan, batch, replace(request, metric_set=metric_set))
        if not flags.scores and not _has_classes(options):
            flags = replace(flags, scores=("",))  # No array is searched for scores.
        arguments, roles, parsed_options = read_arrays(arrays, flags, options, notify)
        notify(describe_roles(roles, parsed_options))
        examples = None if roles.example is None else arrays[roles.example]
        return evaluate_arguments(replace(arguments, examples=examples), parsed_options, request)
    source = open_source(path, flags)
    try:
        if flags.matrix:
            _reject_sensitive_features(flags, "a confusion matrix")
            counts, classes = read_matrix(source, get_explicit_labels(options))
            matrix = read_confusion_matrix(
                counts, parse_label_options(options, classes), get_task(options.get("task"))
            )
            return build_report(aggregate_counted_rows(matrix), request)
        if flags.truth is not None:
            source, flags = join_truth(
                source, open_source(flags.truth, replace(flags, sheet=None)), flags, notify
            )
        flags = drop_inapplicable_flags(flags, source.header) if flags.is_baseline else flags
        source, options = _decode_spark_indices(source, flags, options)
        input_sources = get_encoder(get_task(options.get("task"))).input_sources
        labels = get_explicit_labels(options)
        if "multilabel_table" in input_sources:
            source, flags, labels = convert_multilabel_source(source, flags, labels)
            options = {**options, "labels": labels}
        table: PredictionTable
        if "sequence_table" in input_sources:
            from evalreport.readers.sequences import SequenceTable  # It imports its task.

            table = SequenceTable(source, flags, labels)
        else:
            table = PredictionTable(source, flags, labels, has_classes=_has_classes(options))
        return _evaluate_table(table, flags, options, request, notify)
    except RowError as error:
        raise InputError(error.format_message(source.row_term)) from None


def _reject_sensitive_features(flags: Flags, content: str) -> None:
    """Raise `InputError` if `flags` name sensitive features, which a file of `content` lacks.

    A baseline file is exempt.
    """
    if flags.sensitive_features and not flags.is_baseline:
        raise InputError(
            f"--sensitive-feature requires a column, but {content} has none. Pass a table."
        )


def _has_classes(options: Options) -> bool:
    """Return whether the task's outcomes are classes, and not numbers."""
    return get_encoder(get_task(options.get("task"))).build_fixed_schema(options) is None


def _decode_spark_indices(source: Source, flags: Flags, options: Options) -> tuple[Source, Options]:
    """Replace the indices from Spark's `StringIndexer` with their class labels.

    The inputs are returned unchanged without Spark metadata, with --labels, or if the task has no
    classes.
    """
    if not source.metadata or get_explicit_labels(options) or not _has_classes(options):
        return source, options
    roles = find_roles(source.header, flags)
    indexing = find_string_indexing(
        source.metadata,
        roles.label,
        roles.prediction,
        lambda names: next(source.read(names)).select(names)[:1000],
    )
    if indexing is None:
        return source, options

    def read_batches(names: list[str]) -> Iterator[pa.Table]:
        """Yield the columns `names`, with class indices decoded."""
        return map(indexing.decode, source.read([*names, *indexing.sources.values()]))

    labels = list(map(str, indexing.classes.to_pylist()))
    return replace(source, read=read_batches), {**options, "labels": labels}


def _show_progress(batches: Iterator[TableRows], description: str) -> Iterator[TableRows]:
    """Yield `batches` while counting their rows in a progress bar."""
    # `disable=None` shows the bar on a terminal only.
    with tqdm(
        desc=description, unit=" rows", unit_scale=True, disable=None, delay=1, leave=False
    ) as bar:
        for rows in batches:
            yield rows
            bar.update(len(rows.table))


def _run_with_line_numbers(rows: TableRows, function: Callable[[], Any]) -> Any:
    """Call `function`, translating the row indices in a `RowError` into line numbers."""
    try:
        return function()
    except RowError as error:
        raise error.map_row_indices(rows.line_numbers) from None


def _evaluate_table(
    table: PredictionTable, flags: Flags, options: Options, request: ReportRequest, notify: Notify
) -> Report:
    """Evaluate `table` in memory, as counted rows, or as a stream if it is too large.

    --exact, --example and a task without chunked input disable streaming.
    """
    is_counted = table.get_layout().roles.count is not None
    can_stream = (
        not (flags.exact or flags.example or is_counted)
        and "chunked_table" in get_encoder(get_task(options.get("task"))).input_sources
    )
    needs_rows = flags.is_baseline or depends_on_rows(request)
    byte_limit = math.inf
    if can_stream:
        byte_limit = MAX_BUFFERED_BYTES * (_COMPARISON_BUFFER_FACTOR if needs_rows else 1)
    first_pass_result = None
    while first_pass_result is None:
        first_pass_result = _run_first_pass(table, options, byte_limit)
    layout = table.get_layout()
    parsed_options = build_options(layout.roles, options, layout.classes)
    notify(describe_roles(layout.roles, parsed_options))
    for notice in _generate_parsing_notices(table):
        notify(notice)
    if isinstance(first_pass_result, InputSummary):
        notify(
            f"Streaming {first_pass_result.row_count:,} rows, since their columns exceed "
            f"{byte_limit / 2**20:.3g} MB. Ranking metrics may come from binned scores. Pass "
            "--exact to load all rows."
        )
        return _evaluate_stream(
            table,
            first_pass_result,
            iter_prefetched(table.iter_batches(layout.roles)),
            parsed_options,
            request,
        )
    if is_counted:
        return _evaluate_counted(table, first_pass_result, parsed_options, request)
    report: Report = _run_with_line_numbers(
        first_pass_result,
        lambda: evaluate_arguments(
            table.build_arguments(first_pass_result.table, layout), parsed_options, request
        ),
    )
    return report


def _generate_parsing_notices(table: PredictionTable) -> Iterator[str]:
    """Yield a notice for each merged label, omitted row or unused column of `table`."""
    if merged_labels := table.get_layout().classes.merged:
        yield f"Parsed {formatting.join_reprs(merged_labels)} as numbers; equal ones are one class."
    if table.omitted_confidence:
        yield describe_omitted_confidence(table.omitted_confidence)
    if table.unused_count:
        yield f"Each line is one row. If it counts several, pass --count {table.unused_count!r}."
    if table.units_line_number:
        yield f"Omitted {table.source.row_term} {table.units_line_number}, a row of units."
    for line_number in sorted(table.totals_line_numbers):
        yield f"Omitted {table.source.row_term} {line_number}, a totals row."


def _evaluate_stream(
    table: PredictionTable,
    input_summary: InputSummary,
    batches: Iterator[TableRows],
    parsed_options: Options,
    request: ReportRequest,
) -> Report:
    """Run the second pass, which aggregates `batches` under the first pass's schema."""
    layout = table.get_layout()
    builder = input_summary.create_stream_builder(parsed_options, request, layout.roles.columns)
    for rows in _show_progress(batches, "Evaluating"):
        _run_with_line_numbers(
            rows,
            lambda: builder.update(table.build_arguments(rows.table, layout)),  # noqa: B023
        )
    return Report(builder.build_source(request))


def _evaluate_counted(
    table: PredictionTable, rows: TableRows, parsed_options: Options, request: ReportRequest
) -> Report:
    """Evaluate a table in which each line has a row count.

    Margin lines are dropped. Lines are expanded into rows only if the task has no classes, or if
    there are scores, slices or per-row columns other than ids.
    """
    layout = table.get_layout()
    roles = layout.roles
    assert roles.count is not None
    counts = counted.parse_counts(rows, roles.count)
    counts *= ~counted.find_margin_rows(rows, counts, (roles.label, roles.prediction))
    rows, counts = rows.take(np.flatnonzero(counts)), counts[counts > 0]
    has_other_columns = roles.scores or roles.category_columns or roles.columns.keys() - {"ids"}
    if has_other_columns or not _has_classes(parsed_options):
        batch_summaries = (
            _summarize_batch(table, batch, layout, parsed_options)
            for batch in counted.repeat_rows(rows, counts)
        )
        # An id names a line here, and the rows that a line counts are independent.
        input_summary = replace(reduce(InputSummary.merge, batch_summaries), id_hashes=())
        return _evaluate_stream(
            table, input_summary, counted.repeat_rows(rows, counts), parsed_options, request
        )
    arguments = table.build_arguments(rows.table, layout)
    task = get_task(parsed_options.get("task"))
    pairs = _run_with_line_numbers(
        rows,
        lambda: read_counted_pairs(arguments.y, arguments.y_pred, counts, parsed_options, task),
    )
    return build_report(aggregate_counted_rows(pairs), request)


def _run_first_pass(
    table: PredictionTable, options: Options, byte_limit: float
) -> TableRows | InputSummary | None:
    """Return all rows if they fit in `byte_limit`, and otherwise their summary.

    Return None if a late cell changed the layout, so that the pass must be repeated.
    """
    layout = table.get_layout()
    byte_count = 0
    buffered: list[TableRows] = []
    input_summary = None
    for rows in _show_progress(table.iter_batches(layout.roles, first_pass=True), "Reading"):
        current_layout = table.get_layout()
        if current_layout.roles != layout.roles or (
            input_summary is not None and not layout.is_compatible_with(current_layout)
        ):
            return None
        layout = current_layout
        byte_count += rows.table.nbytes + rows.line_numbers.nbytes
        buffered.append(rows)
        while byte_count > byte_limit and buffered:
            batch_summary = _summarize_batch(
                table, buffered.pop(0), layout, parse_label_options(options, layout.classes)
            )
            input_summary = (
                batch_summary if input_summary is None else input_summary.merge(batch_summary)
            )
    return input_summary or TableRows(
        pa.concat_tables([rows.table for rows in buffered], promote_options="permissive"),
        np.concatenate([rows.line_numbers for rows in buffered]),
    )


def _summarize_batch(
    table: PredictionTable, rows: TableRows, layout: Layout, parsed_options: Options
) -> InputSummary:
    """Return the summary of `rows` that schema inference needs."""
    input_summary: InputSummary = _run_with_line_numbers(
        rows,
        lambda: InputSummary.from_batch(
            table.build_arguments(rows.table, layout), parsed_options, rows.line_numbers
        ),
    )
    return input_summary
