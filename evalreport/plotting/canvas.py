"""The canvas for figures that are returned to the user."""

from collections.abc import Sequence
from typing import Any, ClassVar

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from evalreport.plotting.base import (
    AxisName,
    AxisSpec,
    BaseCanvas,
    LegendEntry,
    LineStyle,
    PlotArea,
    TextLabel,
)
from evalreport.plotting.fonts import resolve_fonts
from evalreport.plotting.style import (
    ACCENT_COLOUR,
    FONT_SIZE,
    HEATMAP_COLOUR_MAP,
    LEGEND_WIDTH,
    MARKER_EDGE_WIDTH,
    MARKER_SIZE,
    POINTS_PER_INCH,
    SERIES_COLOURS,
    truncate_names,
)
from evalreport.utils.types import FloatArray


class EditableCanvas(BaseCanvas):
    """A canvas of ordinary matplotlib artists, which follow `rcParams` and which users can edit."""

    legend_width = LEGEND_WIDTH
    has_narrow_layout = False
    zooms_to_curves = False
    target_axes: ClassVar[Axes | None] = None
    """The caller's axes, or None to create a figure."""

    def __init__(self, width: float, height: float, plot_area: PlotArea) -> None:
        """Draw on `target_axes`, or on a new figure of this size unless `rcParams` set one."""
        super().__init__(width, height, plot_area)
        if self.target_axes is None:
            inches = width / POINTS_PER_INCH, height / POINTS_PER_INCH
            size = None if _is_customized("figure.figsize") else inches
            self.axes = Figure(size, layout="constrained").add_subplot()
        else:
            self.axes = self.target_axes
        root_figure = self.axes.figure.figure  # The axes may be in a subfigure.
        assert isinstance(root_figure, Figure)
        self.figure = root_figure
        self._notes: list[str] = []

    @classmethod
    def bind_axes(cls, axes: Axes | None) -> type["EditableCanvas"]:
        """Return a canvas class whose instances draw on `axes`."""
        return type(cls.__name__, (cls,), {"target_axes": axes})

    def set_limits(self, x: tuple[float, float], y: tuple[float, float]) -> None:
        """Set the data limits of the canvas and of its axes."""
        super().set_limits(x, y)
        self.axes.set(xlim=x, ylim=y)

    def draw_line(self, x: Any, y: Any, style: LineStyle) -> None:
        """Add a line to the axes. Markers are on top, and are not clipped."""
        self.axes.add_artist(
            _make_line(x, y, style, clip_on=not style.marker, zorder=4 if style.marker else 3)
        )

    def fill_polygons(self, polygons: Sequence[Any], colour: Any) -> None:
        """Add the polygons to the axes as one collection."""
        if isinstance(colour, str):
            colour = _map_colour(colour)
        self.axes.add_collection(
            PolyCollection(polygons, facecolors=colour, linewidths=0), autolim=False
        )

    def draw_heatmap(self, intensities: FloatArray) -> None:
        """Draw a seaborn heatmap on the axes."""
        import seaborn as sns  # Deferred: it imports pyplot and scipy.stats, which are slow.

        sns.heatmap(
            intensities,
            vmin=0,
            vmax=1,
            cmap=HEATMAP_COLOUR_MAP,
            cbar=False,
            linewidths=1,
            xticklabels=False,
            yticklabels=False,
            ax=self.axes,
        )

    def set_marker_positions(self, x: Any, y: Any) -> None:
        """Do nothing: only the page has a slider."""

    def add_clickable_cell(self, name: str, x: float, y: float) -> None:
        """Do nothing: only the page has links."""

    def draw_text(self, label: TextLabel) -> None:
        """Add `label` at its position relative to the axes.

        A label above the plot area is appended to the title instead.
        """
        area = self.plot_area
        if label.y > area.bottom + area.height + FONT_SIZE:
            self._notes.append(label.text)
            _set_text(self.axes.set_title("", fontsize="small", wrap=True), "\n".join(self._notes))
            return
        x, y = (label.x - area.left) / area.width, (label.y - area.bottom) / area.height
        text = self.axes.text(x, y, "", transform=self.axes.transAxes, va="center", ha=label.align)
        size = mpl.rcParams["font.size"] * label.size / FONT_SIZE
        text.set(rotation=label.angle, rotation_mode="anchor", fontsize=size)
        if any(isinstance(collection, QuadMesh) for collection in self.axes.collections):
            text.set(color=label.colour)  # It must contrast with its cell, in any style.
        _set_text(text, label.text)

    def draw_axis(self, axis: AxisName, spec: AxisSpec) -> None:
        """Configure matplotlib's own ticks and axis label."""
        axis_artist = self.axes.xaxis if axis == "x" else self.axes.yaxis
        axis_artist.set_ticks(list(spec.ticks), [resolve_fonts(label)[0] for label in spec.labels])
        for text, label in zip(axis_artist.get_ticklabels(), spec.labels, strict=False):
            _set_text(text, label)
            text.set(rotation=spec.label_angle)
            if spec.label_angle:
                text.set(ha="right", rotation_mode="anchor")
        if not spec.has_grid:
            axis_artist.grid(False)
        _set_text(axis_artist.label, spec.title)

    def set_legend(self, title: str, entries: Sequence[LegendEntry]) -> None:
        """Add a legend: to the right in a new figure, and at `legend.loc` on the caller's axes."""
        handles = [_make_line([], [], entry.style) for entry in entries]
        position: dict[str, Any] = {}
        if self.target_axes is None:
            position = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
        legend = self.axes.legend(
            handles, ["-"] * len(entries), title=title, alignment="left", **position
        )
        _set_text(legend.get_title(), title)
        names = truncate_names([entry.name for entry in entries], 34)
        for text, name, entry in zip(legend.get_texts(), names, entries, strict=True):
            _set_text(text, f"{name}  {entry.value}".rstrip())


def _is_customized(parameter: Any) -> bool:
    """Return whether `parameter` in `rcParams` differs from matplotlib's default."""
    return bool(mpl.rcParams[parameter] != mpl.rcParamsDefault[parameter])


def _map_colour(colour: str) -> Any:
    """Return the counterpart of a series' `colour` in the caller's colour cycle, if one is set.

    Any other colour, or any colour under the default cycle, is returned unchanged.
    """
    if colour not in (ACCENT_COLOUR, *SERIES_COLOURS) or not _is_customized("axes.prop_cycle"):
        return colour
    return mpl.colors.to_hex(f"C{0 if colour == ACCENT_COLOUR else SERIES_COLOURS.index(colour)}")


def _make_line(x: Any, y: Any, style: LineStyle, **properties: Any) -> Line2D:
    """Return a line in `style`, with the caller's colours and a width relative to the caller's."""
    scale = mpl.rcParams["lines.linewidth"] / mpl.rcParamsDefault["lines.linewidth"]
    colour = _map_colour(style.colour)
    linestyle: Any = "-" if style.width else ""
    if style.dashes:
        linestyle = (0, style.dashes)
    return Line2D(
        x,
        y,
        color=colour,
        linewidth=style.width * scale,
        linestyle=linestyle,
        marker=style.marker,
        markersize=MARKER_SIZE,
        markeredgecolor="white",
        markeredgewidth=MARKER_EDGE_WIDTH,
        markerfacecolor=colour,
        solid_capstyle="butt",
        **properties,
    )


def _set_text(text: Text, content: str) -> None:
    """Set `text` to the literal `content`, with fallback fonts for glyphs that its own lack."""
    drawable_text, families = resolve_fonts(content)
    text.set(text=drawable_text, parse_math=False, usetex=False)
    if not content.isascii():
        text.set(fontfamily=list(dict.fromkeys([*text.get_fontfamily(), *families])))
