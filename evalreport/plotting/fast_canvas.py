"""The canvas for the page and the PNG files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from evalreport.plotting.base import (
    AxisName,
    AxisSpec,
    BaseCanvas,
    LegendEntry,
    LineStyle,
    PlotArea,
    TextLabel,
)
from evalreport.plotting.style import GRID_COLOUR, HEATMAP_COLOUR_MAP, MUTED_COLOUR, TEXT_COLOUR
from evalreport.utils.types import FloatArray

_GRID_LINE = LineStyle(GRID_COLOUR, 0.8)
_CELL_BORDER = LineStyle("#ffffff", 1)
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
_SIMPLIFY_THRESHOLD = 1 / 9  # In points. It is matplotlib's default, which rcParams can change.


class Shape(NamedTuple):
    """A line or a polygon, in points. Its path has only finite vertices and straight segments."""

    path: Path
    style: LineStyle
    is_filled: bool = False


def build_line(x: Any, y: Any, style: LineStyle, clip_area: Bbox | None = None) -> Shape:
    """Return a line through points, with a gap at each NaN.

    Unless it has markers, the vertices that do not visibly change it within `clip_area` are
    removed.
    """
    path = Path(np.column_stack([x, y]))
    path.simplify_threshold = _SIMPLIFY_THRESHOLD
    clip: Any = None if clip_area is None or style.marker else tuple(clip_area.extents)
    path = path.cleaned(remove_nans=True, clip=clip, simplify=not style.marker)
    vertices, codes = np.asarray(path.vertices), np.asarray(path.codes)
    is_drawn = (codes != Path.STOP) & np.isfinite(vertices).all(axis=1)
    path = Path(vertices[is_drawn], codes[is_drawn])
    path.should_simplify = False
    return Shape(path, style)


class Legend(NamedTuple):
    """A legend that is stored for the page to render as text."""

    title: str = ""
    entries: Sequence[LegendEntry] = ()


class ClickableCell(NamedTuple):
    """A rectangle, in points from the top left corner, that links to the error group `name`."""

    name: str
    x: int
    y: int
    width: int
    height: int


class FastCanvas(BaseCanvas):
    """A canvas that records shapes and labels once, for export both as SVG and as PNG.

    It has no figure, axes or artists, whose creation takes most of matplotlib's time.
    """

    legend_width = 0  # The page sets the legend as text, which can wrap below the plot.
    has_narrow_layout = True
    zooms_to_curves = True

    def __init__(self, width: float, height: float, plot_area: PlotArea) -> None:
        """Create an empty canvas."""
        super().__init__(width, height, plot_area)
        self.clip_area = Bbox.from_bounds(*plot_area).padded(1.5)
        """The plot area, padded so that a line along its edge is not clipped."""
        self._grid_lines: list[Shape] = []
        self._polygons: list[Shape] = []
        self._lines: list[Shape] = []
        self.marked_lines: list[Shape] = []
        """The lines with markers, which are in front of `clipped_shapes`."""
        self.labels: list[TextLabel] = []
        self.legend = Legend()
        self.marker_positions: list[tuple[float, float]] = []
        """In points from the top left corner. x is NaN outside the plot area."""
        self.clickable_cells: list[ClickableCell] = []

    @property
    def clipped_shapes(self) -> list[Shape]:
        """The shapes that are clipped to `clip_area`, from back to front."""
        return [*self._grid_lines, *self._polygons, *self._lines]

    def draw_text(self, label: TextLabel) -> None:
        """Add `label`, in front of all shapes."""
        self.labels.append(label)

    def _transform(self, x: Any, y: Any, *, mask_outside: bool = False) -> tuple[Any, Any]:
        """Convert data coordinates to points; `mask_outside` sets x to NaN outside the plot."""
        x, y = self.to_points(np.asarray(x, float), "x"), self.to_points(np.asarray(y, float), "y")
        if not mask_outside:
            return x, y
        left, bottom, plot_width, plot_height = self.plot_area
        is_inside = (abs(x - left - plot_width / 2) <= plot_width / 2 + 1) & (
            abs(y - bottom - plot_height / 2) <= plot_height / 2 + 1
        )
        return np.where(is_inside, x, np.nan), y

    def draw_line(self, x: Any, y: Any, style: LineStyle) -> None:
        """Add a line. Markers are on top, and are not clipped."""
        x, y = self._transform(x, y, mask_outside=not style.width)
        line = build_line(x, y, style, self.clip_area)
        (self.marked_lines if style.marker else self._lines).append(line)

    def fill_polygons(self, polygons: Sequence[Any], colour: Any) -> None:
        """Add the polygons, behind all lines but the grid."""
        channels = np.round(to_rgba_array(colour)[:, :3] * 255).astype(np.uint8)
        channels = np.broadcast_to(channels, (len(polygons), 3))
        points = np.column_stack(self._transform(*np.concatenate([np.empty((0, 2)), *polygons]).T))
        stops = np.cumsum([len(polygon) for polygon in polygons], dtype=np.intp)
        for vertices, rgb in zip(np.split(points, stops)[:-1], channels, strict=True):
            path = Path(vertices[np.isfinite(vertices).all(axis=1)])
            path.should_simplify = False
            style = LineStyle(f"#{rgb.tobytes().hex()}", 0)
            self._polygons.append(Shape(path, style, is_filled=True))

    def draw_heatmap(self, intensities: FloatArray) -> None:
        """Add a background in the colour of 0, the nonzero cells, and the cells' borders."""
        row_count, column_count = intensities.shape
        cells = np.argwhere(intensities > 0)[:, None, ::-1] + _UNIT_SQUARE
        colours = colormaps[HEATMAP_COLOUR_MAP](np.append(0.0, intensities[intensities > 0]))
        self.fill_polygons([_UNIT_SQUARE * (column_count, row_count), *cells], colours)
        segments = [[(x, 0), (x, row_count)] for x in range(column_count + 1)]
        segments += [[(0, y), (column_count, y)] for y in range(row_count + 1)]
        x, y = _join_segments(segments)
        self.draw_line(x, y, _CELL_BORDER)

    def set_marker_positions(self, x: Any, y: Any) -> None:
        """Store the positions of the slider's marker in SVG coordinates."""
        x_points, y_points = self._transform(x, y, mask_outside=True)
        self.marker_positions = list(
            zip(x_points.tolist(), (self.size[1] - y_points).tolist(), strict=True)
        )

    def add_clickable_cell(self, name: str, x: float, y: float) -> None:
        """Store the cell's rectangle in SVG coordinates."""
        (left, right), (top, bottom) = self._transform([x, x + 1], [y, y + 1])
        size = round(right - left), round(top - bottom)
        self.clickable_cells.append(
            ClickableCell(name, round(left), round(self.size[1] - top), *size)
        )

    def draw_axis(self, axis: AxisName, spec: AxisSpec) -> None:
        """Draw the tick labels and title as text, and the grid as one line."""
        left, bottom, plot_width, plot_height = self.plot_area
        colour = MUTED_COLOUR if spec.has_grid else TEXT_COLOUR
        grid_lines = []
        for tick, label in zip(spec.ticks, spec.labels, strict=True):
            position = self.to_points(tick, axis)
            if axis == "y":
                self.draw_text(
                    TextLabel(left - 7, position, label, "right", colour, spec.font_size)
                )
                grid_lines.append([(left, position), (left + plot_width, position)])
                continue
            if spec.label_angle:
                self.draw_text(
                    TextLabel(
                        position + 2,
                        bottom - 8,
                        label,
                        "right",
                        colour,
                        spec.font_size,
                        spec.label_angle,
                    )
                )
            else:
                self.draw_text(
                    TextLabel(position, bottom - 13, label, "center", colour, spec.font_size)
                )
            grid_lines.append([(position, bottom), (position, bottom + plot_height)])
        if spec.has_grid and grid_lines:
            x, y = _join_segments(grid_lines)
            self._grid_lines.append(build_line(x, y, _GRID_LINE))
        if axis == "x":
            self.draw_text(TextLabel(left + plot_width / 2, bottom - spec.title_offset, spec.title))
        else:
            self.draw_text(
                TextLabel(left - spec.title_offset, bottom + plot_height / 2, spec.title, angle=90)
            )

    def set_legend(self, title: str, entries: Sequence[LegendEntry]) -> None:
        """Store the legend, which the page sets as text and `render_image` draws."""
        self.legend = Legend(title, entries)


def _join_segments(segments: Sequence[Sequence[tuple[float, float]]]) -> FloatArray:
    """Return the x and the y of one line through `segments`, with NaN between them."""
    return np.transpose([point for segment in segments for point in (*segment, (np.nan, np.nan))])
