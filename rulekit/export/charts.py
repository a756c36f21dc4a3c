"""Charts in one style, as inline SVG or as PNG."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rulekit._utils.language import current_language
from rulekit._utils.values import printable
from rulekit.errors import warn
from rulekit.export.blocks import Chart
from rulekit.export.palette import INK, LINE, MUTED, STRONG

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser sets the text, so any script shows
    "text.parse_math": False,
    "font.size": 8.5,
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
_LONGEST_LABEL = 30


def chart_svg(chart: Chart) -> str:
    svg = _render_chart(
        chart, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    text = svg.decode()
    # Matplotlib names its groups alike in every chart, and its style rule would reach the page.
    return re.sub(r'(?<=<g) id="[\w.]+"|<style.*?</style>', "", text[text.index("<svg") :])


def chart_png(chart: Chart) -> bytes:
    return _render_chart(chart, format="png", dpi=150)


def _render_chart(chart: Chart, **options: Any) -> bytes:
    import matplotlib.style
    from matplotlib import font_manager
    from matplotlib.figure import Figure

    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(each for each in _CHINESE_FONTS if each in installed)]
    if len(fonts) == 1 and current_language() == "zh" and options["format"] == "png":
        warn("No Chinese font is installed, so pictures show boxes. Install Noto Sans CJK.")
    style = _STYLE | {"svg.hashsalt": chart.title, "font.family": fonts}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(chart.size, layout="constrained")
        chart.draw(figure.subplots())
        figure.savefig(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(value * 100, 6):g}%")


def legend_above(axes: "Axes", **options: Any) -> None:
    options = {"ncols": 3, "columnspacing": 1.2, "handletextpad": 0.5} | options
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2, **options)


def month_ticks(axes: "Axes", months: Sequence[str]) -> None:
    step = -(-len(months) // 6)
    axes.set_xticks(range(0, len(months), step), months[::step], fontsize=7.5)


def label(text: str) -> str:
    text = " ".join(printable(text).split())
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def bars(
    title: str,
    names: Sequence[str],
    values: Sequence[float],
    shown: Sequence[str],
    axis: str,
    width: float = 4.0,
) -> Chart:
    """Horizontal bars from the top down, each with its value written beside it."""

    def draw(axes: "Axes") -> None:
        drawn = axes.barh(range(len(names)), values, 0.65, color=STRONG[None])
        axes.bar_label(drawn, list(shown), padding=3)
        axes.set_yticks(range(len(names)), [label(name) for name in names])
        axes.set(xlabel=axis, xticks=[], ylim=(max(len(names), 4) - 0.4, -0.6))
        axes.margins(x=0.18)
        axes.grid(False)

    return Chart(title, draw, (width, max(3.0, 0.2 * len(names) + 0.5)))
