import io
import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from evalreport import Report, evaluate
from evalreport.plotting import png
from evalreport.plotting.fonts import resolve_fonts
from evalreport.plotting.registry import draw_all_figures
from tests.data_generators import generate_predictions
from tests.support import UNUSUAL_LABELS, make_labeled_arguments, render_report, skip_unless


def get_figure_texts(figure):
    figure.savefig(io.BytesIO())
    return [text.get_text() for text in figure.findobj(Text)]


def test_labels_are_text_in_every_figure():
    report = evaluate(**make_labeled_arguments(UNUSUAL_LABELS))
    page = render_report(report)
    figures = re.findall(r"<figure>.*?</figure>", page, re.DOTALL)
    for label in UNUSUAL_LABELS[:-1]:
        assert all(f">{label}</" in figure for figure in figures[:3])
    assert UNUSUAL_LABELS[-1] in page and not any(
        UNUSUAL_LABELS[-1] in figure for figure in figures
    )
    for name in ("confusion_matrix", "roc", "pr"):
        texts = get_figure_texts(report.figure(name))
        assert all(
            any(text.startswith(label) for text in texts)
            for label in ("$$", "$5-$10", "_other", "кошка")
        )


def test_heatmap_has_true_classes_as_rows_and_exact_counts():
    report = Report.from_confusion_matrix([[1234, 5], [0, 70]], labels=["a", "b"])
    figure = report.figure("confusion_matrix")
    axes = figure.axes[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("True class", "Predicted class")
    cells = sorted(
        (-text.get_position()[1], text.get_position()[0], text.get_text()) for text in axes.texts
    )
    assert [text for _, _, text in cells] == ["1,234", "5", "0", "70"]
    assert (
        ">1,234</text>" in render_report(report) and report.figure("confusion_matrix") is not figure
    )


def test_pngs_use_a_font_that_has_the_glyphs():
    skip_unless(resolve_fonts("猫")[0] == "猫", "no installed font has Chinese glyphs")
    cat, dog = (
        np.asarray(
            png.render_image(
                draw_all_figures(evaluate(**make_labeled_arguments([name, "b"]))._results)["roc"]
            )
        )
        for name in "猫狗"
    )
    assert (cat != dog).any()


def test_rendering_neither_reads_nor_changes_matplotlib_state():
    arguments = generate_predictions(200, 3)
    expected = render_report(evaluate(*arguments))
    with plt.style.context(
        [
            "dark_background",
            {
                "text.usetex": True,
                "lines.marker": "x",
                "axes.grid": True,
                "figure.autolayout": True,
            },
        ]
    ):
        plt.close("all")  # MLflow's own evaluator leaves one open.
        user_figure = plt.figure()
        original_params = dict(matplotlib.rcParams)
        assert render_report(evaluate(*arguments)) == expected
        assert (
            dict(matplotlib.rcParams) == original_params
            and plt.get_fignums() == [user_figure.number]
            and not user_figure.axes
        )
    plt.close(user_figure)


def test_concurrent_rendering_matches_serial_rendering():
    def render_with_seed(seed):
        report = evaluate(*generate_predictions(200, 3, seed=seed))
        return render_report(report), png.render_image(
            draw_all_figures(report._results)["roc"]
        ).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(render_with_seed, range(8))) == list(map(render_with_seed, range(8)))


@pytest.mark.parametrize("class_count", [20, 100])
def test_only_the_worst_curves_are_drawn_for_many_classes(class_count):
    report = evaluate(*generate_predictions(class_count * 50, class_count))
    texts = get_figure_texts(report.figure("roc"))
    assert f"Other {class_count - 5}, 5th–95th percentile" in texts
    assert any(text.startswith(f"Class {report.per_class['roc_auc'].idxmin()}  ") for text in texts)
    assert len(report.figure("confusion_matrix").axes[0].get_xticks()) <= 25


@pytest.mark.parametrize(("accuracy", "is_zoomed"), [(0.7, False), (0.95, True)])
def test_crowded_curves_are_zoomed_in(accuracy, is_zoomed):
    assert (
        "rate, zoomed in" in render_report(evaluate(*generate_predictions(900, 3, accuracy)))
    ) == is_zoomed
