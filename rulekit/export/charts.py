"""Charts are rendered here in one style, as inline SVG or as PNG.

The helpers at the end are for the `draw` functions of the pages' charts.
"""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rulekit._utils.language import _, current_language
from rulekit._utils.values import printable
from rulekit.errors import warn
from rulekit.export.blocks import HALF_WIDTH, Chart, Field
from rulekit.export.palette import INK, LINE, MUTED, STRONG

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure

MAX_RULE_BARS = 40  # in a chart that has a bar for each rule
MAX_CHARTED_SEGMENTS = 20  # the names of more would overlap

_FONT_SIZE = 9  # which is still over 8 points when a chart is shrunk to the width of A4
_SMALLEST_TYPE = 8.05  # in points, with a little for the browser's rounding
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser sets the text, so any script shows
    "text.parse_math": False,
    "font.size": _FONT_SIZE,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e9edf1",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.5,
}
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "PingFang SC",
    "SimHei",
    "Hiragino Sans GB",
    "Noto Sans CJK JP",
)
_MAX_LABEL_LENGTH = 30
_MAX_MONTH_TICKS = 4
_MAX_SLANTED_LABELS = 12
_MAX_HORIZONTAL_LETTERS = 70  # in all the labels of an x axis together

# A chart that is in both the report and the workbook is laid out once.
_figures: "WeakKeyDictionary[Chart, Figure]" = WeakKeyDictionary()


def chart_svg(chart: Chart) -> str:
    """Render a chart as an <svg> element that can stand among others in an HTML page."""
    no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    document = _render_chart(chart, format="svg", metadata=no_metadata).decode()
    element = document[document.index("<svg") :]
    # The page's style has a chart scroll sideways rather than shrink below this.
    least_width = chart.size[0] * _SMALLEST_TYPE / _FONT_SIZE
    element = element.replace("<svg", f'<svg style="--least-width: {least_width:.3f}in"', 1)
    # Matplotlib gives its groups the same ids in every chart, and its <style> would apply to the
    # whole page.
    return re.sub(r'(?<=<g) id="[\w.]+"|<style.*?</style>', "", element)


def chart_png(chart: Chart) -> bytes:
    return _render_chart(chart, format="png", dpi=150)


def _render_chart(chart: Chart, **options: Any) -> bytes:
    """Draw the chart, and save it with these options of matplotlib's `savefig`."""
    import matplotlib.style
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    chinese_fonts = [font for font in _CHINESE_FONTS if font in installed]
    if not chinese_fonts and current_language() == "zh" and options["format"] == "png":
        warn("No Chinese font is installed, so pictures show boxes. Install Noto Sans CJK.")
    style = _STYLE | {"svg.hashsalt": chart.title, "font.family": ["DejaVu Sans", *chinese_fonts]}
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if chart not in _figures:
            _figures[chart] = _laid_out_figure(chart)
        _figures[chart].savefig(buffer, **options)
    return buffer.getvalue()


def _laid_out_figure(chart: Chart) -> "Figure":
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    figure = Figure(chart.size)
    FigureCanvasAgg(figure)  # this measures the text
    chart.draw(figure.subplots())
    # A figure that keeps its layout engine is laid out again, and drawn twice, at each save.
    ConstrainedLayoutEngine().execute(figure)
    return figure


def label_axes(
    axes: "Axes", x: str, y: str, percent: str = "", legend_columns: int = 3, **limits: Any
) -> None:
    """Name the axes, and put the legend above them. `percent` is "x", "y", "xy" or neither."""
    axes.set(xlabel=x, ylabel=y, **limits)
    for letter in percent:
        axis = axes.xaxis if letter == "x" else axes.yaxis
        axis.set_major_formatter(lambda value, _position: f"{round(value * 100, 6):g}%")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=legend_columns)


def label_rule_axes(axes: "Axes", names: Iterable[str], y: str, **options: Any) -> None:
    """Label a chart of percentages that has one position for each rule."""
    labels = [short_label(name) for name in names]
    rotation = 90 if sum(map(len, labels)) > _MAX_HORIZONTAL_LETTERS else 0
    axes.set_xticks(range(len(labels)), labels, rotation=rotation)
    axes.grid(False, axis="x")
    label_axes(axes, _("Rule"), y, "y", **options)


def by_period(figure: str, are_segments: bool) -> str:
    words = _("{figure} by segment") if are_segments else _("{figure} by month")
    return words.format(figure=figure)


def period_chart(
    field: Field, periods: Sequence[str], are_segments: bool, plot: Callable[["Axes"], None]
) -> Chart:
    """Build a chart of one figure, which `plot` draws at one position for each month or segment."""

    def draw(axes: "Axes") -> None:
        plot(axes)
        positions, labels = range(len(periods)), [short_label(name) for name in periods]
        if are_segments:
            rotation = 40 if len(labels) <= _MAX_SLANTED_LABELS else 90
            axes.set_xticks(
                positions, labels, rotation=rotation, ha="right", rotation_mode="anchor"
            )
            axes.set_xlim(-0.5, len(labels) - 0.5)
        else:
            step = math.ceil(len(labels) / _MAX_MONTH_TICKS)
            axes.set_xticks(positions[::step], labels[::step])
        x_label = _("Segment") if are_segments else _("Month")
        label_axes(axes, x_label, field.title, "y" if field.kind == "percent" else "")

    return Chart(by_period(field.title, are_segments), draw)


def short_label(text: str) -> str:
    """Put the text on one line, and cut it short if it is too long for a tick label."""
    text = " ".join(printable(text).split())
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"


def bar_chart(
    title: str,
    names: Sequence[str],
    values: Sequence[float],
    axis: Field,
    width: float = HALF_WIDTH,
) -> Chart:
    """Build a chart of horizontal bars from the top down, each with its value written beside it."""

    def draw(axes: "Axes") -> None:
        positions = range(len(names))
        bars = axes.barh(positions, values, height=0.65, color=STRONG[None])
        axes.bar_label(bars, [str(axis.figure(value)) for value in values], padding=3)
        axes.set_yticks(positions, [short_label(name) for name in names])
        n_slots = max(len(names), 4)  # one or two bars would otherwise be very thick
        axes.set(xlabel=axis.title, xticks=[], ylim=(n_slots - 0.4, -0.6))
        axes.margins(x=0.18)
        axes.grid(False)

    height = max(3.0, 0.2 * len(names) + 0.5)
    return Chart(title, draw, size=(width, height))
