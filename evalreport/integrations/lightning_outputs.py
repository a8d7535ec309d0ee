"""Collection of the outputs of Lightning's `validation_step` and `test_step`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.data import extract_batch_size, sized_len
from torch.utils.data import BatchSampler, DistributedSampler

from evalreport.api.accumulator import Accumulator
from evalreport.api.report import Report
from evalreport.integrations.data_loaders import get_sampler
from evalreport.integrations.evaluator import Evaluator, has_non_finite_scores
from evalreport.integrations.outputs import ROW_INDEX, Coverage, ModelOutputs, flatten_tokens
from evalreport.schema.batch import take_rows
from evalreport.schema.row_columns import PER_ROW_OPTIONS
from evalreport.utils.errors import InputError
from evalreport.validation.arrays import unwrap_array_like

# For each argument of `evaluate`, the keys of a step's output that supply it, by priority.
_OUTPUT_KEYS = {
    "y": ("y", "labels", "label", "targets", "target"),
    "scores": ("logits", "scores", "probabilities", "probs"),
    "y_pred": ("y_pred", "predictions", "preds"),
    **{option: (option,) for option in (*PER_ROW_OPTIONS, "spacing")},
}
RETURN_VALUE_HINT = (
    "Return the labels and the scores from validation_step and test_step, as in "
    '{"y": labels, "logits": logits}.'
)
# Separates the row indices of ranks whose loaders are sharded by the user.
_RANK_INDEX_OFFSET = 1 << 40


def parse_step_output(output: Any) -> tuple[dict[str, Any], bool]:
    """Return CPU copies of the arguments in `output`, and whether its scores are logits.

    `output` is a mapping or a (labels, scores or predictions) pair. Only a "logits" key marks
    logits.
    """
    if isinstance(output, tuple | list) and len(output) == 2:
        is_float = np.asarray(unwrap_array_like(output[1])).dtype.kind == "f"
        output = {"y": output[0], "scores" if is_float else "y_pred": output[1]}
    values = output if isinstance(output, Mapping) else {}
    arguments = {
        name: values[key]
        for name, keys in _OUTPUT_KEYS.items()
        for key in reversed(keys)
        if key in values
    }
    if "y" not in arguments or not arguments.keys() & {"scores", "y_pred"}:
        raise InputError(f"ReportCallback cannot read the step's output. {RETURN_VALUE_HINT}")
    return _copy_to_numpy(arguments), "logits" in values


def _copy_to_numpy(value: Any) -> Any:
    """Copy an array-like, or each one in a mapping, to an array of at least one dimension."""
    if isinstance(value, Mapping):
        return {name: _copy_to_numpy(column) for name, column in value.items()}
    return np.array(unwrap_array_like(value), ndmin=1)


class OutputCollector:
    """One rank's outputs for one data loader, without the rows that pad a distributed sampler.

    It holds no reference to the loader or the model, because it is pickled between ranks.

    Parameters
    ----------
    name : str
        The report name.
    loader : iterable
    batch_limit : int or float
        The number of batches that the trainer runs, or infinity.
    """

    def __init__(self, name: str, loader: Any, batch_limit: float) -> None:
        self.name = name
        self.has_outputs = False
        self._loader_length, self._batch_limit = sized_len(loader), batch_limit
        self._batch_count = self._visited_count = self._evaluated_count = 0
        self._has_skipped = self._has_diverged = self._are_logits = False
        self._is_aligned = True
        self._batches: list[dict[str, Any]] = []
        self._accumulator: Accumulator | None = None
        self._error_message: str | None = None

        sampler = get_sampler(loader)
        batch_sampler: Any = getattr(loader, "batch_sampler", None)
        self._first_index, self._stride = 0, 1
        self._batch_size = self._sample_count = self._row_count = None
        if type(batch_sampler) is BatchSampler and (sample_count := sized_len(sampler)):
            self._batch_size = batch_sampler.batch_size
            self._sample_count = self._row_count = sample_count
        if isinstance(sampler, DistributedSampler):
            self._first_index, self._stride = sampler.rank, sampler.num_replicas
            self._row_count = sized_len(sampler.dataset)
        elif torch.distributed.is_available() and torch.distributed.is_initialized():
            self._first_index = torch.distributed.get_rank() * _RANK_INDEX_OFFSET
            self._row_count = None

    @property
    def is_truncated(self) -> bool:
        """Whether the loop ended before the number of batches that the trainer was to run.

        Always False for a loader of unknown length.
        """
        return self._loader_length is not None and self._batch_count < self._batch_limit

    def add_batch(self, output: Any, batch: Any, evaluator: Evaluator, model: Any) -> None:
        """Add the `output` of one step. None skips the rows of `batch`."""
        self._batch_count += 1
        input_count = None
        if self._batch_size is not None and self._sample_count is not None:
            full_batch_rows = (self._batch_count - 1) * self._batch_size
            input_count = min(self._batch_size, self._sample_count - full_batch_rows)
        if output is None:
            self._has_skipped = True
            if input_count is None and evaluator.row_option_names:
                input_count = extract_batch_size(batch)
            self._visited_count += input_count or 0
            return
        arguments, self._are_logits = parse_step_output(output)
        output_count = len(arguments["y"])
        # A step that filters or flattens its rows no longer has one per row of the data set.
        self._is_aligned &= input_count in (None, output_count)
        indices = self._first_index + self._stride * (self._visited_count + np.arange(output_count))
        self._visited_count += output_count
        if self._is_aligned and self._row_count is not None:
            unpadded = slice(np.count_nonzero(indices < self._row_count))
            arguments, indices = take_rows(arguments, unpadded), indices[unpadded]
        self.has_outputs = True
        self._evaluated_count += len(indices)
        if (task := evaluator.options.get("task")) == "segmentation":
            self._stream_masks(arguments, evaluator, model)
        else:
            self._batches.append(flatten_tokens(arguments | {ROW_INDEX: indices}, task))

    def _stream_masks(self, arguments: dict[str, Any], evaluator: Evaluator, model: Any) -> None:
        """Add a batch of masks to the accumulator, and defer any `InputError` of the update."""
        self._has_diverged |= has_non_finite_scores(arguments)
        arguments, score_kind = evaluator.prepare_scores(arguments, self._are_logits)
        if self._accumulator is None:
            options = evaluator.get_options(self.name, arguments, model)
            options["score_kind"] = score_kind
            self._accumulator = Accumulator(**options)
        try:
            self._accumulator.update(**arguments)
        except InputError as error:  # Rank 0 decides whether it ends training.
            self._error_message = self._error_message or str(error)

    def _is_partial(self) -> bool:
        """Return whether some of the loader's batches were, or may have been, left out."""
        if self._loader_length is None:
            return self._has_skipped or self._batch_count >= self._batch_limit
        return self._has_skipped or self._batch_count < self._loader_length


def evaluate_collectors(
    collectors: Sequence[OutputCollector], evaluator: Evaluator, model: Any
) -> Report | None:
    """Return the report on all ranks' `collectors` for one loader. One must have outputs."""
    first = next(collector for collector in collectors if collector.has_outputs)
    is_aligned = all(collector._is_aligned for collector in collectors)
    row_count = first._row_count if is_aligned else None
    evaluated_count = sum(collector._evaluated_count for collector in collectors)
    is_partial = any(collector._is_partial() for collector in collectors)
    coverage = Coverage(row_count, is_partial if row_count is None else evaluated_count < row_count)
    if first._accumulator is None:
        batches = [batch for collector in collectors for batch in collector._batches]
        outputs = ModelOutputs.from_batches(batches, first._are_logits)
        return evaluator.evaluate(first.name, outputs, coverage, model)
    return evaluator.build_report(
        first.name,
        partial(_merge_accumulators, collectors),
        has_diverged=any(collector._has_diverged for collector in collectors),
        coverage=coverage,
        evaluated_count=evaluated_count,
    )


def _merge_accumulators(collectors: Sequence[OutputCollector]) -> Report:
    """Return the report of the merged accumulators, or raise the first deferred error."""
    for collector in collectors:
        if collector._error_message is not None:
            raise InputError(collector._error_message)
    merged, *others = filter(None, (collector._accumulator for collector in collectors))
    for accumulator in others:
        merged.merge(accumulator)
    return merged.report()
