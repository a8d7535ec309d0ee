"""Computes the predictions and scores of an MLflow model."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from evalreport.utils.types import Array


def select_features(model: Any, features: Any) -> Any:
    """Return the model's input columns, in its order. Other columns may hold slices or ids.

    `features` is returned unchanged if it is not a DataFrame or has none of the input names.
    """
    if not isinstance(features, pd.DataFrame):
        return features
    schema = model.metadata.get_input_schema() if getattr(model, "metadata", None) else None
    if schema is not None and schema.has_input_names():
        names = schema.input_names()
    else:
        names = getattr(_get_raw_model(model), "feature_names_in_", ())
    present_names = [name for name in names if name in features.columns]
    return features[present_names] if present_names else features


def is_score_array(output: Array, y: Array) -> bool:
    """Return whether `output` has fractional floats, or several floats for each label.

    Any NaN or infinity gives False.
    """
    is_finite = output.dtype.kind == "f" and np.isfinite(output).all()
    return bool(is_finite and (output.size > y.size or (output % 1).any()))


def compute_scores(model: Any, features: Any) -> pd.DataFrame | None:
    """Return a column of scores for each class, if the model has scikit-learn's interface."""
    estimator = _get_raw_model(model)
    if not hasattr(estimator, "classes_"):
        return None
    if hasattr(estimator, "predict_proba"):
        scores = np.asarray(estimator.predict_proba(features))
    elif hasattr(estimator, "decision_function"):
        scores = np.asarray(_to_one_vs_rest(estimator).decision_function(features))
    else:
        return None
    if scores.ndim == 1:  # A single decision score belongs to the second class.
        scores = np.column_stack([np.zeros_like(scores), scores])
    return pd.DataFrame(scores, columns=list(estimator.classes_))


def _get_raw_model(model: Any) -> Any:
    """Return the native model inside the pyfunc `model`, or None if it exposes none."""
    try:
        return model.get_raw_model()
    except (AttributeError, NotImplementedError):
        return None


def _to_one_vs_rest(estimator: Any) -> Any:
    """Return a copy with a decision score for each class, where an SVC has one for each pair."""
    fitted = getattr(estimator, "best_estimator_", estimator)
    parameters = fitted.get_params() if hasattr(fitted, "get_params") else {}
    overrides = {
        key: "ovr"
        for key, value in parameters.items()
        if key.endswith("decision_function_shape") and value == "ovo"
    }
    return copy.deepcopy(fitted).set_params(**overrides) if overrides else estimator
