"""`Report.figure` on the caller's axes and with the caller's `rcParams`."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

from evalreport import InputError, evaluate
from evalreport.plotting.registry import get_available_figures
from tests.data_generators import generate_masks, generate_predictions

REPORT = evaluate(*generate_predictions(300, 2))


@pytest.mark.parametrize("task", ["classification", "regression", "segmentation"])
def test_every_figure_draws_only_on_its_axes(task):
    rng = np.random.default_rng(0)
    arguments = {
        "classification": generate_predictions(300, 2),
        "regression": rng.normal(size=(2, 100)),
        "segmentation": generate_masks(8, 3, rng),
    }
    report = evaluate(*arguments[task], task=task)
    for name in get_available_figures(report._results):
        figure = Figure((8, 4))
        other_axes, axes = figure.subfigures(1, 1).subplots(1, 2)
        assert report.figure(name, ax=axes) is figure
        figure.savefig(io.BytesIO(), format="svg")
        assert figure.axes == [other_axes, axes] and figure.get_size_inches().tolist() == [8, 4]
        assert axes.has_data() and not other_axes.has_data()
        assert all(axes.bbox.padded(30).overlaps(text.get_window_extent()) for text in axes.texts)


def test_figure_follows_rcparams():
    parameters = {
        "axes.labelsize": 19,
        "axes.labelcolor": "green",
        "axes.prop_cycle": mpl.cycler(color=["#123456"]),
        "font.family": "serif",
        "figure.figsize": (9, 3),
        "figure.facecolor": "black",
        "lines.linewidth": 3,
    }
    with mpl.rc_context(parameters):
        figure = REPORT.figure("gains")
    label, line = figure.axes[0].xaxis.label, figure.axes[0].lines[-1]
    assert (label.get_fontsize(), label.get_color()) == (19, "green")
    assert label.get_fontfamily() == ["serif"] and figure.get_facecolor() == (0, 0, 0, 1)
    assert figure.get_size_inches().tolist() == [9, 3] and line.get_color() == "#123456"
    assert line.get_linewidth() == 2 * REPORT.figure("gains").axes[0].lines[-1].get_linewidth()


def test_array_of_axes_is_refused():
    with pytest.raises(InputError, match="ax must be one matplotlib Axes or None; got ndarray"):
        REPORT.figure("roc", ax=Figure().subplots(1, 2))
