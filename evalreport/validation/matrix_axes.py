"""Orient a data frame of true × predicted classes by the names of its axes."""

import re
from typing import Literal

import pandas as pd

from evalreport.utils.errors import InputError

_ROLE = re.compile(
    r"(?<![a-z])(?:(?P<predicted>y?pred(?:s|icted|ictions?)?|y?hat|forecast|decision|estimated)"
    r"|(?P<true>y?true|truth|actuals?|gold|reference|observed))(?![a-z])"
)


def orient_matrix(frame: pd.DataFrame, argument: str) -> pd.DataFrame:
    """Return `frame` with the true classes as rows and the predicted classes as columns.

    Parameters
    ----------
    frame : DataFrame
        It is transposed if `index.name` denotes predictions or `columns.name` denotes true labels.
    argument : str
        The parameter that `frame` was passed as, for the error message.

    Raises
    ------
    InputError
        If the axes have different names that denote the same role.
    """
    if frame.index.name == frame.columns.name:  # One Index object was used for both axes.
        return frame
    index_role, column_role = (_parse_axis_role(axis.name) for axis in frame.axes)
    if index_role is not None and index_role == column_role:
        raise InputError(
            f"{argument} has the axis names {frame.index.name!r} and {frame.columns.name!r}, which "
            f"both denote {index_role} classes. Name one axis 'true' and the other 'predicted'."
        )
    return frame.T if index_role == "predicted" or column_role == "true" else frame


def _parse_axis_role(name: object) -> Literal["true", "predicted"] | None:
    """Return the first role in `name`, so that a corner cell "true/predicted" denotes its rows."""
    match = _ROLE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    if match is None:
        return None
    return "true" if match["true"] else "predicted"
