import pandas as pd
import pytest

from evalreport import InputError, Report, evaluate

Y, Y_PRED = [0, 0, 1, 1], [0, 0, 0, 1]
COSTS = pd.DataFrame([[0, 1], [5, 0]])


@pytest.mark.parametrize("axis", [pd.RangeIndex(2), pd.Index([1, 0])])
@pytest.mark.parametrize(
    ("true_name", "predicted_name"),
    [
        ("true", "predicted"),
        ("Actual class", None),
        (None, "y_pred"),
        ("label", "predictedLabel"),
        ("Reference", "Prediction"),
    ],
)
def test_axis_names_orient_cost_frame(axis, true_name, predicted_name):
    costs = COSTS.reindex(index=axis, columns=axis)
    costs = costs.rename_axis(index=true_name, columns=predicted_name)
    for frame in (costs, costs.T):
        assert evaluate(Y, Y_PRED, costs=frame).metrics["cost"] == 1.25


@pytest.mark.parametrize("names", [("y_true", "y_true"), ("true/predicted", None), ("a", "b")])
def test_other_axis_names_keep_true_classes_as_rows(names):
    costs = COSTS.rename_axis(index=names[0], columns=names[1])
    assert evaluate(Y, Y_PRED, costs=costs).metrics["cost"] == 1.25


def test_axis_names_orient_confusion_matrix():
    counts = pd.crosstab(pd.Series(Y_PRED, name="y_pred"), pd.Series(Y, name="y"))
    assert Report.from_confusion_matrix(counts).metrics["recall"] == 0.5


def test_axes_with_same_role_raise():
    with pytest.raises(InputError, match="both denote predicted"):
        evaluate(Y, Y_PRED, costs=COSTS.rename_axis(index="pred", columns="y_hat"))
