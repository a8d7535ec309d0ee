"""Conversion of the output of the Transformers evaluation loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from transformers.trainer_pt_utils import LengthGroupedSampler

from evalreport.integrations.data_loaders import get_sampler
from evalreport.integrations.outputs import ROW_INDEX, ModelOutputs, flatten_tokens
from evalreport.utils.types import Array


def peek_row_order(loader: Any) -> Array | None:
    """Return the indices that a length-grouped `loader` will yield next, or None for any other."""
    sampler = get_sampler(loader)
    if not isinstance(sampler, LengthGroupedSampler) or sampler.generator is None:
        return None
    generator_state = sampler.generator.get_state()
    row_order = np.fromiter(sampler, np.int64)
    sampler.generator.set_state(generator_state)
    return row_order


def read_loop_output(
    output: Any, trainer: Any, row_order: Array | None, task: str | None
) -> ModelOutputs | None:
    """Return the rows of an `EvalLoopOutput` in data set order, or None if it has no labels.

    Missing predictions, or integer labels that are all negative, also give None.
    """
    if output.label_ids is None or output.predictions is None:
        return None
    batches, start = [], 0
    for y, predictions in _iterate_batches(output, trainer.args.eval_do_concat_batches):
        indices = np.arange(start, start := start + len(y))
        # `preprocess_logits_for_metrics` may have reduced the logits to classes.
        key = "y_pred" if predictions.dtype.kind in "iub" else "scores"
        indices = indices if row_order is None else row_order[indices]
        batches.append(flatten_tokens({"y": y, key: predictions, ROW_INDEX: indices}, task))
    outputs = ModelOutputs.from_batches(batches, trainer.preprocess_logits_for_metrics is None)
    y = outputs.arguments["y"]
    return None if y.dtype.kind == "i" and (y < 0).all() else outputs


def count_output_rows(output: Any, is_concatenated: bool) -> int:
    """Return the number of rows in all batches of `output`.

    `is_concatenated` means that `output` holds one batch, not a list of batches.
    """
    return sum(len(y) for y, _ in _iterate_batches(output, is_concatenated))


def _iterate_batches(output: Any, is_concatenated: bool) -> Iterator[tuple[Array, Array]]:
    """Yield (labels, predictions), taking the first of several label or output tensors.

    `is_concatenated` means that `output` holds one batch, not a list of batches.
    """
    pair = output.label_ids, output.predictions
    for batch in [pair] if is_concatenated else zip(*pair, strict=True):
        y, predictions = (x[0] if isinstance(x, tuple | list) else x for x in batch)
        yield y, predictions
