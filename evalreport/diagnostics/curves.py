"""The points of the ROC and precision-recall curves."""

import numpy as np

from evalreport.aggregation.ranking import Ranking, Rankings
from evalreport.results.curves import Curve, Curves
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import to_threshold_scale

_GRID_SIZE = 200
"""The cells on each axis of the grid that thins a curve, which is finer than a plotted line."""


def compute_curves(rankings: Rankings | None, schema: InputSchema) -> Curves:
    """Compute the curve of each scored class that has positives, and their micro-average."""
    if rankings is None:
        return Curves({}, None)
    by_class = {
        class_index: _compute_curve(ranking, column, schema)
        for column, (class_index, ranking) in enumerate(
            zip(schema.scored_classes, rankings.columns, strict=True)
        )
        if ranking.effective_positives > 0
    }
    return Curves(by_class, _compute_curve(rankings.micro, -1, schema) if by_class else None)


def _compute_curve(ranking: Ranking, column: int, schema: InputSchema) -> Curve:
    """Compute the true and false positives at each threshold of one score column.

    Each table row gives two points: just above its scores, and at them. `column` is -1 for the
    micro-average.
    """
    table = ranking.get_curve_table()

    def interleave(first: float, above: Array, at_least: Array, last: float) -> FloatArray:
        """Alternate `above` and `at_least` by decreasing threshold, between two end values."""
        values = np.empty(2 * len(at_least) + 2)
        values[0] = first
        values[1:-1:2] = above[::-1]
        values[2:-1:2] = at_least[::-1]
        values[-1] = last
        return values

    low, high = (to_threshold_scale(bounds, column, schema) for bounds in (table.low, table.high))
    threshold = interleave(np.inf, np.nextafter(high, high.dtype.type(np.inf)), low, -np.inf)
    tp, fp = (
        interleave(0, scores.above, scores.at_least, scores.total)
        for scores in (table.positives, table.negatives)
    )
    # Keep the first point in each cell of the (TPR, FPR, precision) grid, and the last point.
    cells = np.floor(
        np.stack([tp / tp[-1], safe_divide(fp, fp[-1], 0), safe_divide(tp, tp + fp, 1)])
        * _GRID_SIZE
    )
    is_kept = np.append(True, (cells[:, 1:] != cells[:, :-1]).any(axis=0))
    is_kept[np.argmax(tp + fp == tp[-1] + fp[-1])] = True
    return Curve(threshold[is_kept], tp[is_kept], fp[is_kept])
