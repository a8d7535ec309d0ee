import subprocess
import sys
from xml.etree import ElementTree as ET

import matplotlib as mpl
import numpy as np

from evalreport.plotting.base import LineStyle, PlotArea, TextLabel
from evalreport.plotting.fast_canvas import FastCanvas
from evalreport.plotting.png import render_image
from evalreport.plotting.svg import render_svg


def create_canvas():
    return FastCanvas(120, 120, PlotArea(10, 10, 100, 100))


def parse_svg(canvas):
    return ET.fromstring(f"<svg>{render_svg(canvas, 'figure')}</svg>")


def test_line_has_a_gap_at_nan_and_no_redundant_vertices():
    canvas = create_canvas()
    x, y = [0, 0.1, 0.2, np.nan, 0.5, 1], [0, 0.1, 0.2, np.nan, 1, 0.5]
    canvas.draw_line(x, y, LineStyle("#000000", 2, (3, 1)))
    path = parse_svg(canvas).find(".//path")
    subpaths = [
        list(dict.fromkeys(map(tuple, np.array(part.split(), float).reshape(-1, 2))))
        for part in path.get("d").split("M")[1:]
    ]
    assert subpaths == [[(10, 110), (30, 90)], [(60, 10), (110, 60)]]
    assert path.get("stroke-dasharray") == "6 2"


def test_markers_outside_the_plot_area_are_omitted():
    canvas = create_canvas()
    canvas.draw_line([0.5, 2, 1], [0.25, 0.5, 1], LineStyle("#ff0000", 0, marker="o"))
    canvas.draw_line([np.nan], [np.nan], LineStyle("#ff0000", 0, marker="o"))
    centres = [(circle.get("cx"), circle.get("cy")) for circle in parse_svg(canvas).iter("circle")]
    assert centres == [("60", "85"), ("110", "10")]
    assert render_image(canvas).getpixel((105, 149)) == (255, 0, 0)


def test_label_is_escaped():
    canvas, text = create_canvas(), "</text><script>&amp;"
    canvas.draw_text(TextLabel(60, 60, text))
    assert [element.text for element in parse_svg(canvas).iter("text")] == [text]


def test_heatmap_pixels_have_the_colours_of_their_cells():
    canvas, intensities = create_canvas(), np.array([[1, 0.25], [0, 0.5]])
    canvas.set_limits((0, 2), (2, 0))
    canvas.draw_heatmap(intensities)
    pixels = np.asarray(render_image(canvas))[np.ix_([61, 149], [61, 149])]
    expected = mpl.colormaps["Blues"](intensities)[..., :3] * 255
    np.testing.assert_allclose(pixels, expected, atol=0.5)


def test_logged_files_need_no_slow_import():
    script = """
import sys
from evalreport import evaluate
from evalreport.tracking.plan import prepare_attachments, render_files
results = evaluate([0, 0, 1, 1], scores=[0.1, 0.6, 0.4, 0.9])._results
files = render_files(results, prepare_attachments(results, None), None)
assert {"confusion_matrix.png", "roc.png"} <= files.keys()
assert "evalreport.tasks.segmentation" not in sys.modules
assert not {"seaborn", "matplotlib.figure", "matplotlib.pyplot", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
