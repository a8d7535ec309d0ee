"""The protocol that both canvases implement, and the types that its methods take.

Lengths are in points from the lower left corner of the figure, unless they are data coordinates.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from matplotlib.ticker import MaxNLocator
from typing_extensions import Self

from evalreport.plotting.style import FONT_SIZE, MUTED_COLOUR, NARROW_WIDTH, SOLID, TEXT_COLOUR
from evalreport.utils.types import FloatArray

AxisName = Literal["x", "y"]
# The magnitude from which tick labels have a suffix, with its value.
_TICK_UNITS = ((1e9, (1e9, "B")), (1e6, (1e6, "M")), (1e4, (1e3, "k")))


@dataclass(frozen=True)
class LineStyle:
    """The appearance of a line. A `width` of 0 draws only the markers."""

    colour: str
    width: float = 1.6
    dashes: tuple[float, ...] = SOLID
    marker: Literal["", "o"] = ""


@dataclass(frozen=True)
class TextLabel:
    """A text, positioned in points from the figure's lower left corner and centred vertically."""

    x: float
    y: float
    text: str
    align: Literal["left", "center", "right"] = "center"
    colour: str = TEXT_COLOUR
    size: float = FONT_SIZE
    angle: float = 0


REFERENCE_LINE = LineStyle(MUTED_COLOUR, 0.9, (3, 3))


@dataclass(frozen=True)
class AxisSpec:
    """The title, ticks and tick labels of an axis."""

    title: str
    ticks: Sequence[float]
    labels: Sequence[str]
    title_offset: float
    """The distance from the edge of the plot area to the title."""
    label_angle: float = 0
    """In degrees."""
    has_grid: bool = True
    font_size: float = FONT_SIZE - 1


class PlotArea(NamedTuple):
    """The rectangle that holds the data."""

    left: float
    bottom: float
    width: float
    height: float


class LegendEntry(NamedTuple):
    """A line of a legend, with an optional formatted value."""

    style: LineStyle
    name: str
    value: str = ""


class Ticks(NamedTuple):
    """Tick positions in data coordinates, and their labels."""

    positions: list[float]
    labels: list[str]


class BaseCanvas(ABC):
    """A figure with one plot and a fixed layout, which uses neither pyplot nor rcParams.

    Figures are drawn against this protocol. `EditableCanvas` implements it with matplotlib
    artists, and `FastCanvas` for the page and the PNG files.
    """

    legend_width: ClassVar[float]
    """The width that `create_square` reserves for the legend."""
    has_narrow_layout: ClassVar[bool]
    """Whether a wide figure should also draw a `narrow_variant`."""
    zooms_to_curves: ClassVar[bool]
    """Whether to show only the region where curves differ, because the viewer cannot zoom."""

    def __init__(self, width: float, height: float, plot_area: PlotArea) -> None:
        """Create an empty figure whose data limits are (0, 1) on both axes."""
        self.size = width, height
        self.plot_area = plot_area
        self.limits = {"x": (0.0, 1.0), "y": (0.0, 1.0)}
        self.narrow_variant: Self | None = None
        """The same figure, laid out for a phone."""

    @classmethod
    def create_square(cls) -> Self:
        """Create a canvas whose square plot area fits a phone, with the legend beside it."""
        return cls(NARROW_WIDTH + cls.legend_width, 340, PlotArea(52, 46, 284, 284))

    def set_limits(self, x: tuple[float, float], y: tuple[float, float]) -> None:
        """Set the data coordinates of the edges of the plot area."""
        self.limits = {"x": x, "y": y}

    def to_points(self, value: Any, axis: AxisName) -> Any:
        """Convert a data coordinate along `axis`, or an array of them, to points."""
        area = self.plot_area
        offset, length = (area.left, area.width) if axis == "x" else (area.bottom, area.height)
        start, end = self.limits[axis]
        return offset + length * (value - start) / (end - start)

    def draw_axes(
        self,
        x_title: str,
        x_limits: tuple[float, float],
        y_title: str,
        y_limits: tuple[float, float],
    ) -> None:
        """Set the limits, and draw both axes with ticks at round numbers."""
        self.set_limits(x_limits, y_limits)
        self.draw_axis("x", AxisSpec(x_title, *compute_ticks(*x_limits), title_offset=34))
        self.draw_axis("y", AxisSpec(y_title, *compute_ticks(*y_limits), title_offset=44))

    @abstractmethod
    def draw_axis(self, axis: AxisName, spec: AxisSpec) -> None:
        """Draw the title, tick labels and grid lines of one axis."""

    @abstractmethod
    def draw_line(self, x: Any, y: Any, style: LineStyle) -> None:
        """Draw a line through data coordinates. NaN leaves a gap."""

    @abstractmethod
    def fill_polygons(self, polygons: Sequence[Any], colour: Any) -> None:
        """Fill polygons of shape (n_vertices, 2) in data coordinates, in one colour or one each."""

    @abstractmethod
    def draw_heatmap(self, intensities: FloatArray) -> None:
        """Fill the unit square at (column, row) by each of `intensities`, which are in [0, 1]."""

    @abstractmethod
    def draw_text(self, label: TextLabel) -> None:
        """Draw `label` literally, without math parsing."""

    @abstractmethod
    def set_legend(self, title: str, entries: Sequence[LegendEntry]) -> None:
        """Set the legend, which appears to the right of the plot area."""

    @abstractmethod
    def set_marker_positions(self, x: Any, y: Any) -> None:
        """Set the data coordinates of the slider's marker at each threshold."""

    @abstractmethod
    def add_clickable_cell(self, name: str, x: float, y: float) -> None:
        """Link the unit square from (x, y) to (x + 1, y + 1) to the error group `name`."""


def compute_ticks(low: float, high: float) -> Ticks:
    """Return up to six ticks at round numbers in [low, high]."""
    candidates = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    tolerance = 1e-9 * (high - low)
    positions = [float(tick) for tick in candidates if low - tolerance <= tick <= high + tolerance]
    magnitude = max(abs(low), abs(high))
    unit, suffix = next((unit for limit, unit in _TICK_UNITS if magnitude >= limit), (1, ""))
    # Digits are added until neighboring labels differ, as on a narrow range far from 0.
    for digits in range(4, 16):
        labels = [
            f"{tick / unit:.{digits}g}{suffix}" if abs(tick) > tolerance else "0"
            for tick in positions
        ]
        if len(set(labels)) == len(labels):
            break
    return Ticks(positions, [label.replace("-", "−") for label in labels])
