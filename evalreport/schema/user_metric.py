"""The declaration of a custom metric."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from evalreport.utils.errors import InputError


@dataclass(frozen=True)
class Metric:
    """A metric of your own, for the `metrics` option.

    It works in gates, slices, comparisons and stored reports like any other. The function is
    called 61 times: for the value, its approximate interval and its block sums. Where it raises
    or returns NaN, the metric is undefined, with that reason.

    Parameters
    ----------
    key : str
        Its name in `report.metrics`, in gates and in the run.
    function : callable
        In scikit-learn's style: `(y, y_pred)`, or `(y, scores)`. It also gets `sample_weight` if
        the rows have weights.
    higher_is_better : bool
    needs : "predictions", "scores" or "masks"
        The scores are the positive class's, of shape (rows,), or else (rows, classes) in the order
        of the labels. They are probabilities wherever yours give those.
        Segmentation takes only "masks": the function is called once for each image, with its true
        and its predicted mask, and the results that are not NaN are averaged.

    Examples
    --------
    >>> from evalreport import evaluate
    >>> flagged = Metric("flagged", lambda y, y_pred: y_pred.mean(), higher_is_better=False)
    >>> evaluate([0, 0, 1, 1], [0, 1, 1, 1], metrics=[flagged]).metrics["flagged"]
    0.75
    """

    key: str
    function: Callable[..., Any]
    _: KW_ONLY
    higher_is_better: bool = True
    needs: Literal["predictions", "scores", "masks"] = "predictions"

    def __post_init__(self) -> None:
        """Validate `key`, `function` and `needs`."""
        key = self.key
        if not isinstance(key, str) or not re.fullmatch(r"\w[\w.-]{0,99}(?<!\.)", key, re.ASCII):
            raise InputError(
                f'{key!r} cannot be the key of a Metric. Use letters, digits, "_", "-" and ".", '
                'such as "f2". The order is Metric(key, function).'
            )
        if not callable(self.function):
            raise InputError(f"Metric({key!r}) needs a function of (y, y_pred), or of (y, scores).")
        if self.needs not in ("predictions", "scores", "masks"):
            raise InputError(
                f'needs must be "predictions", "scores" or "masks", not {self.needs!r}.'
            )
