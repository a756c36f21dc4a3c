"""A page's chart is written here as the XML of one of Excel's own charts.

Its numbers are held in the chart and not in cells, so it shows in Protected View, and sorting a
table cannot scramble it.
"""

import math
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape

import numpy as np

from rulekit._utils.values import printable
from rulekit.export.blocks import Axis, Chart, Series
from rulekit.export.charts import number_scale
from rulekit.export.palette import GRID, INK, LINE, MUTED
from rulekit.export.text_width import wrap_name

_SCHEMAS = "http://schemas.openxmlformats.org/drawingml/2006"
_MOST_POINTS = 200  # Excel holds a series in a formula, of 8,192 characters at most.
_DASHES = {"solid": "solid", "dashed": "dash", "dotted": "sysDot"}
_MARKERS = {"": ("none", 2), "dot": ("circle", 4), "circle": ("circle", 8), "ring": ("circle", 11)}
_LINE_WIDTH = 15_875  # 1.25 points
_PIXELS_PER_INCH, _PIXELS_PER_LINE = 88, 15
_LEAST_WIDTH, _LEGEND = 560, 50  # in pixels
_NAME_EMS = 22


def chart_pixels(chart: Chart) -> tuple[int, int]:
    """Give a chart's width and height. Bars on their side have room for each name in full."""
    width, height = chart.size[0] * _PIXELS_PER_INCH, chart.size[1] * _PIXELS_PER_INCH + _LEGEND
    if chart.has_texts:
        n_lines = max(len(wrap_name(name, _NAME_EMS)) for name in chart.x.names)
        height = (len(chart.x.names) * (n_lines + 0.5) + 4) * _PIXELS_PER_LINE
    return max(round(width), _LEAST_WIDTH), round(height)


def chart_xml(chart: Chart) -> str:
    """Write bars and lines over the names, or else a scatter chart for each upright axis."""
    groups: dict[tuple[str, bool], str] = {}
    xs = [each for series in chart.series for each in series.xs]
    x_scale = number_scale(chart.x, xs)
    hidden_keys = ""
    # A legend counts the series in the order of their groups.
    in_order = sorted(chart.stacked(), key=lambda each: (each[0].shape != "bars", each[0].on_right))
    for number, (series, lows) in enumerate(in_order):
        kind = "bar" if series.shape == "bars" else "line" if chart.x.names else "scatter"
        written = _series(chart, series, lows, (x_scale.low, x_scale.high))
        key = kind, series.on_right
        groups[key] = groups.get(key, "") + _tag("ser", _values(idx=number, order=number), written)
        if series not in chart.legend:
            hidden_keys += _tag("legendEntry", _values(idx=number, delete=1))
    plots = [_group(chart, kind, on_right, written) for (kind, on_right), written in groups.items()]
    x_edge, y_edge = "lb" if chart.has_texts else "bl"
    axes = [_axis(chart.x, xs, 1, x_edge), _axis(chart.y, chart.values(), 2, y_edge)]
    if chart.right:  # it needs an axis of its own to cross, which is hidden
        axes += [_axis(chart.x, xs, 3, "t"), _axis(chart.right, chart.values(True), 4, "r")]
    legend = _tag("legend", _values(legendPos="t"), hidden_keys, _values(overlay=0))
    body = _tag(
        "chart",
        _values(autoTitleDeleted=1),
        _tag("plotArea", *plots, *axes),
        legend if chart.legend else "",
        _values(dispBlanksAs="gap"),
    )
    return (
        f'<chartSpace xmlns="{_SCHEMAS}/chart" xmlns:a="{_SCHEMAS}/main">'
        f"{_values(roundedCorners=0)}{body}{_tag('spPr', _fill('#ffffff'), _stroke(''))}"
        f"{_tag('txPr', _paragraph(INK))}</chartSpace>"
    )


def _group(chart: Chart, kind: str, on_right: bool, series: str) -> str:
    before, after = {
        "bar": (
            _values(barDir="bar" if chart.has_texts else "col"),
            _values(gapWidth=45, overlap=0 if chart.has_texts else 100),
        ),
        "line": (_values(grouping="standard"), _values(marker=1)),
        "scatter": (_values(scatterStyle="lineMarker"), ""),
    }[kind]
    if kind == "bar":  # only bars that are not stacked can have their values outside them
        before += _values(grouping="clustered" if chart.has_texts else "stacked")
    axes = "".join(_values(axId=number) for number in ((3, 4) if on_right else (1, 2)))
    return _tag(f"{kind}Chart", before, _values(varyColors=0), series, after, axes)


def _series(chart: Chart, series: Series, lows: np.ndarray, ends: tuple[float, float]) -> str:
    names = chart.x.names
    xs, ys = series.xs, series.ys
    if series.is_level:
        xs = np.arange(len(names)) if names else np.array(ends)
        ys, lows = np.resize(ys, len(xs)), np.resize(lows, len(xs))
    if names:
        at_names = np.full((2, len(names)), np.nan)
        at_names[:, xs.round().astype(int)] = ys, lows
        ys, lows = at_names
    elif len(xs) > _MOST_POINTS:
        kept = np.linspace(0, len(xs) - 1, _MOST_POINTS).astype(int)
        xs, ys, lows = xs[kept], ys[kept], lows[kept]
    # A legend has no key for error bars, so their label brings its own.
    label = f"|  {series.label}" if series.shape == "intervals" else series.label
    parts = [_tag("tx", _tag("v", _text(label))), *_look(series)]
    if series.texts:
        parts.append(_value_labels(series.texts[0]))
    if series.shape == "intervals":
        below = _tag("minus", _numbers(ys - lows))
        kind = _values(errDir="y", errBarType="minus", errValType="cust", noEndCap=1)
        parts.append(_tag("errBars", kind, below, _tag("spPr", _stroke(series.colour))))
    if names:
        labels = ["\n".join(wrap_name(name, _NAME_EMS)) for name in names]
        parts += [_tag("cat", _tag("strLit", _points(labels))), _tag("val", _numbers(ys))]
    else:
        parts += [_tag("xVal", _numbers(xs)), _tag("yVal", _numbers(ys))]
    return "".join(parts) + ("" if series.shape == "bars" else _values(smooth=0))


def _look(series: Series) -> Iterator[str]:
    colour = series.colour
    if series.shape == "bars":
        stripes = f"<a:fgClr>{_colour('#ffffff')}</a:fgClr><a:bgClr>{_colour(colour)}</a:bgClr>"
        hatch = f'<a:pattFill prst="ltUpDiag">{stripes}</a:pattFill>'
        yield _tag("spPr", hatch if series.is_hatched else _fill(colour))
        yield _values(invertIfNegative=0)
        return
    yield _tag("spPr", _stroke(colour, _DASHES[series.shape]) if series.is_line else _stroke(""))
    symbol, size = _MARKERS.get(series.shown_marker, (series.marker, 6))
    look = _tag("spPr", _fill(colour), _stroke(colour))
    yield _tag("marker", _values(symbol=symbol, size=size), look)


def _value_labels(example: str) -> str:
    shown = _values(dLblPos="outEnd", showLegendKey=0, showVal=1, showCatName=0, showSerName=0)
    return _tag("dLbls", _format_like(example), shown, _values(showPercent=0, showBubbleSize=0))


def _axis(axis: Axis, values: list[float], number: int, edge: str) -> str:
    """Write axis 1 or 2, which cross each other, or 3 or 4. `edge` is l, r, t or b."""
    scale = number_scale(axis, values)
    runs_down = axis.names and edge == "l"
    scaling = _values(orientation="maxMin" if runs_down else "minMax")
    scaling += "" if axis.names else _values(max=f"{scale.high:.12g}", min=f"{scale.low:.12g}")
    parts = [_values(axId=number), _tag("scaling", scaling)]
    parts.append(_values(delete=int(edge == "t"), axPos=edge))
    if not axis.names and edge in "lb":
        parts.append(_tag("majorGridlines", _tag("spPr", _stroke(GRID))))
    if axis.title and edge != "t":
        words = _tag("tx", _tag("rich", _paragraph(INK, axis.title)))
        parts.append(_tag("title", words, _values(overlay=0)))
    parts += [
        "" if axis.names else _format_like(scale.ticks[scale.high]),
        _values(majorTickMark="none", minorTickMark="none", tickLblPos="nextTo"),
        _tag("spPr", _stroke(LINE)),
        _tag("txPr", _paragraph(MUTED)),
        _values(crossAx=number + 1 if number % 2 else number - 1),
        # Under bars that run from the top down, the far end of their names is the bottom.
        _values(crosses="max" if edge == "r" or (number, edge) == (2, "b") else "min"),
    ]
    if axis.names:
        return _tag("catAx", *parts, _values(tickLblSkip=1) if axis.kind == "names" else "")
    step = (scale.high - scale.low) / (len(scale.ticks) - 1)
    return _tag("valAx", *parts, _values(crossBetween="between", majorUnit=f"{step:.12g}"))


def _format_like(example: str) -> str:
    """Give the number format that writes a figure as the example is written."""
    decimals = len(example.removesuffix("%").partition(".")[2])
    code = "#,##0" + ("." + "0" * decimals if decimals else "") + "%" * example.endswith("%")
    return f'<numFmt formatCode="{code}" sourceLinked="0"/>'


def _numbers(values: np.ndarray) -> str:
    texts = [f"{value:.9g}" if math.isfinite(value) else None for value in values.tolist()]
    return _tag("numLit", _tag("formatCode", "General"), _points(texts))


def _points(texts: Iterable[str | None]) -> str:
    texts = list(texts)
    points = (
        f'<pt idx="{n}"><v>{_text(text)}</v></pt>'
        for n, text in enumerate(texts)
        if text is not None
    )
    return _values(ptCount=len(texts)) + "".join(points)


def _paragraph(colour: str, text: str = "") -> str:
    look = f'sz="900" b="0">{_fill(colour)}'
    run = f"<a:r><a:rPr {look}</a:rPr><a:t>{_text(text)}</a:t></a:r>" if text else ""
    return f"<a:bodyPr/><a:p><a:pPr><a:defRPr {look}</a:defRPr></a:pPr>{run}</a:p>"


def _stroke(colour: str, dash: str = "solid") -> str:
    return f'<a:ln w="{_LINE_WIDTH}">{_fill(colour)}<a:prstDash val="{dash}"/></a:ln>'


def _fill(colour: str) -> str:
    return f"<a:solidFill>{_colour(colour)}</a:solidFill>" if colour else "<a:noFill/>"


def _colour(colour: str) -> str:
    return f'<a:srgbClr val="{colour[1:].upper()}"/>'


def _text(text: str) -> str:
    return escape(printable(text))


def _tag(name: str, *children: str) -> str:
    return f"<{name}>{''.join(children)}</{name}>"


def _values(**values: object) -> str:
    """Write an empty element for each keyword. Excel insists on their order."""
    return "".join(f'<{name} val="{value}"/>' for name, value in values.items())
