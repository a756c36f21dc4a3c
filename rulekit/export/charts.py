"""Charts are drawn here as inline SVG.

Places within the plot are percentages, and the labels stand in a margin of fixed size. So a chart
stretches to the width of its page while its type keeps its size, and labels that were set apart
at the least width never overlap at a greater one.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from rulekit.export.blocks import HALF_WIDTH, Axis, Chart, Series
from rulekit.export.palette import GRID, INK, LINE, MUTED
from rulekit.export.text_width import text_ems, wrap_name

# These are in pixels. The least widths are those of a phone of 360 pixels, and of A4 paper.
_NARROW, _WIDE = 328, 700
_PIXELS_PER_INCH, _PLOT_HEIGHT = 82, 200
_TYPE, _LINE_HEIGHT, _GAP = 12, 14, 6
_LEAST_ROW, _MOST_ROW = 19, 34  # for a name of one line

_MOST_STEPS = 6  # between the ticks of an axis
_NAMES_SHARE = 0.45  # of the width, when the names stand at the side
_BAR_SHARE = 0.7  # of the room that each name has
_FEWEST_BARS = 6  # fewer are drawn no thicker than these would be
_DASHES = {"solid": "none", "dashed": "6 3", "dotted": "1.5 3"}
_MARKERS = {
    "dot": '<circle r="2.5"/>',
    "circle": '<circle r="4"/>',
    "ring": '<circle r="6.5" fill="none" stroke="currentColor" stroke-width="2.5"/>',
    "square": '<path d="M-3-3h6v6h-6z"/>',
    "diamond": '<path d="M0-4.5 4.5 0 0 4.5-4.5 0z"/>',
    "triangle": '<path d="M0-4.5 4.5 3.5h-9z"/>',
}


@dataclass(frozen=True)
class Scale:
    """The ends of an axis, and the label of each of its ticks by the tick's value."""

    low: float
    high: float
    ticks: dict[float, str]

    def percent(self, value: float) -> float:
        return 100 * (value - self.low) / (self.high - self.low)

    @property
    def label_width(self) -> float:
        return max(map(_pixels, self.ticks.values()), default=0)


def number_scale(axis: Axis, values: Sequence[float], room: float = math.inf) -> Scale:
    """Cover the values with round ticks, as many as have `room` pixels to stand side by side."""
    known = [value for value in (*values, *axis.reach) if math.isfinite(value)] or [0]
    low, high = min(known), max(known)
    if math.isclose(low, high):
        high = low + (abs(low) / 10 or 1)
    power = math.floor(math.log10((high - low) / _MOST_STEPS))
    steps = [(digit * 10.0**each, each) for each in range(power, power + 3) for digit in (1, 2, 5)]
    for step, power in steps:
        if axis.kind == "count" and step < 1:
            step, power = 1, 0
        # The rounding keeps a sum such as 1.0000000002 from adding a step.
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        ticks = [n * step for n in range(first, max(last, first + 1) + 1)]
        if axis.kind == "percent":
            labels = [f"{100 * tick:z.{max(-power - 2, 0)}f}%" for tick in ticks]
        else:
            labels = [f"{tick:z,.{max(-power, 0)}f}" for tick in ticks]
        scale = Scale(ticks[0], ticks[-1], dict(zip(ticks, labels, strict=True)))
        n_steps = len(ticks) - 1
        if n_steps <= _MOST_STEPS and (n_steps == 1 or n_steps * (scale.label_width + _GAP) < room):
            break
    return scale


def chart_svg(chart: Chart) -> str:
    """Draw a chart under its legend. A wide one has a second drawing, for phones, if need be."""
    hatch = f"hatch-{zlib.crc32(chart.title.encode(errors='replace')):x}"
    keys = "".join(_legend_key(series, hatch) for series in chart.legend)
    drawings = narrow = _drawing(chart, _NARROW, hatch)
    if chart.size[0] > HALF_WIDTH and (wide := _drawing(chart, _WIDE, hatch)) != narrow:
        drawings = f'<div class="roomy">{wide}</div><div class="cramped" hidden>{narrow}</div>'
    legend = f'<div style="display: flex; flex-wrap: wrap; gap: 0 1.2em">{keys}</div>'
    return f'<div class="plot" style="font-size: {_TYPE}px">{legend}{drawings}</div>'


def _drawing(chart: Chart, width: int, hatch: str) -> str:
    """Draw the chart upright, unless its names have no room side by side."""
    y, right = (
        number_scale(axis, chart.values(on_right)) if axis else None
        for axis, on_right in ((chart.y, False), (chart.right, True))
    )
    assert y is not None
    left_margin = y.label_width + _LINE_HEIGHT + 2 * _GAP
    right_margin = right.label_width + _LINE_HEIGHT + 2 * _GAP if right else 4 * _GAP
    room = width - left_margin - right_margin
    names = chart.x.names
    x = Scale(-0.5, len(names) - 0.5, dict(enumerate(names)))
    every = math.ceil(len(names) * (x.label_width + _GAP / 2) / room)
    n_rows = max(every, 1) if chart.x.kind == "names" else 1  # of labels, which take turns
    if chart.has_texts or n_rows > (2 if width == _WIDE else 1):
        return _drawing_on_its_side(chart, width, hatch)
    if not names:
        x = number_scale(chart.x, [each for series in chart.series for each in series.xs], room)
    elif chart.x.kind == "months":
        x = Scale(x.low, x.high, dict(list(x.ticks.items())[::every]))
    parts = [*_bottom_axis(chart.x, x, room, n_rows), *_side_axis(chart.y, y, 0)]
    if chart.right and right:
        parts += _side_axis(chart.right, right, 100)
    for series, bases in chart.stacked():
        parts += _marks(series, bases, x, right if right and series.on_right else y, hatch)
    height = chart.size[1] * _PIXELS_PER_INCH
    # It grows a little taller on a wide screen.
    css_height = f"clamp({height:.0f}px, {height / 9:.0f}vw, {1.4 * height:.0f}px)"
    return _svg(parts, css_height, left_margin, max(right_margin, x.label_width / 2), n_rows)


def _drawing_on_its_side(chart: Chart, width: int, hatch: str) -> str:
    """Write the names in full down the left, so that two long ones can be told apart."""
    names = [wrap_name(name, _NAMES_SHARE * width / _TYPE) for name in chart.x.names]
    left_margin = max((_pixels(line) for lines in names for line in lines), default=0) + _GAP
    texts = [text for series in chart.series for text in series.texts]
    right_margin = max([3 * _GAP, *map(_pixels, texts)]) + _GAP
    room = width - left_margin - right_margin
    x = Scale(-0.5, max(len(names), 1) - 0.5, {})
    y = number_scale(chart.y, chart.values(), room)
    parts = list(_bottom_axis(chart.y, y, room))
    for position, lines in enumerate(names):
        if chart.series[0].shape != "bars":  # a line leads the eye from the name to its points
            parts.append(_line((0, x.percent(position)), (100, x.percent(position)), GRID))
        for number, line in enumerate(lines):
            down = (number - (len(lines) - 1) / 2) * _LINE_HEIGHT
            parts.append(_text(line, (0, x.percent(position)), (-_GAP, down), "end", INK))
    for series, bases in chart.stacked():
        parts += _marks(series, bases, x, y, hatch, on_its_side=True)
    row = max([_LEAST_ROW, *(len(lines) * _LINE_HEIGHT + _GAP for lines in names)])
    height = max(len(names) * row, min(len(names) * _MOST_ROW, _PLOT_HEIGHT))
    return _svg(parts, f"{height + 4 * _LINE_HEIGHT}px", left_margin, right_margin)


def _svg(parts: Sequence[str], height: str, left: float, right: float, n_rows: int = 1) -> str:
    padding = f"{_LINE_HEIGHT}px {right:.0f}px {(n_rows + 2) * _LINE_HEIGHT}px {left:.0f}px"
    style = (
        f"display: block; box-sizing: border-box; width: 100%; height: {height}; "
        f"overflow: visible; padding: {padding}"
    )
    return f'<svg style="{style}" fill="currentColor">{"".join(parts)}</svg>'


def _bottom_axis(axis: Axis, scale: Scale, room: float, n_rows: int = 1) -> Iterator[str]:
    for number, (value, label) in enumerate(scale.ticks.items()):
        at = scale.percent(value)
        if axis.kind != "names":
            yield _line((at, 0), (at, 100), GRID)
        yield _text(label, (at, 100), (0, (1 + number % n_rows) * _LINE_HEIGHT))
    yield _line((0, 100), (100, 100), LINE)
    # A title that is wider than the plot runs into the left margin, where there is room.
    at, anchor = (50, "middle") if _pixels(axis.title) < room else (100, "end")
    title = wrap_name(axis.title, _NARROW * 0.8 / _TYPE, most_lines=1)[0]
    yield _text(title, (at, 100), (0, (n_rows + 1.3) * _LINE_HEIGHT), anchor, INK)


def _side_axis(axis: Axis, scale: Scale, edge: float) -> Iterator[str]:
    """Draw an axis at the left edge, which is 0, or at the right, which is 100."""
    outwards, anchor = (1, "start") if edge else (-1, "end")
    for value, label in scale.ticks.items():
        at = 100 - scale.percent(value)
        if not edge:
            yield _line((0, at), (100, at), GRID if at < 100 else LINE)
        yield _text(label, (edge, at), (outwards * _GAP, 0), anchor)
    shift = outwards * (scale.label_width + 1.5 * _GAP + _LINE_HEIGHT / 2)
    title = _text(axis.title, (0, 0), (0, shift), colour=INK)
    yield _placed(f'<g transform="rotate(-90)">{title}</g>', (edge, 50))


Place = tuple[float, float]  # in percent of the plot, from its top left corner


def _marks(
    series: Series, bases: np.ndarray, x: Scale, y: Scale, hatch: str, on_its_side: bool = False
) -> Iterator[str]:
    def place(along: float, value: float) -> Place:
        if on_its_side:
            return y.percent(value), x.percent(along)
        return x.percent(along), 100 - y.percent(value)

    xs, ys = series.xs, series.ys
    if series.shape == "bars":
        ys = ys + bases
    elif series.is_level:
        xs, ys = np.array([x.low, x.high]), np.repeat(ys, 2)
    is_known = np.isfinite(xs + ys)
    path = []
    half_bar = _BAR_SHARE / 2 * (1 if on_its_side else min(len(xs) / _FEWEST_BARS, 1))
    yield f'<g color="{series.colour}">'
    for n in np.flatnonzero(is_known).tolist():
        end = place(xs[n], ys[n])
        if series.shape == "bars" and series.colour:
            start = place(xs[n] - half_bar, bases[n])
            yield _bar(series, start, place(xs[n] + half_bar, ys[n]), hatch)
        elif series.shape == "intervals" and math.isfinite(bases[n]):
            yield _line(place(xs[n], bases[n]), end, series.colour)
        if series.shown_marker:
            yield _placed(_MARKERS[series.shown_marker], end)
        if series.texts:
            yield _text(series.texts[n], end, (_GAP / 2, 0), "start", INK)
        path.append(f"{'L' if n and is_known[n - 1] else 'M'}{end[0]:.2f} {end[1]:.2f}")
    if series.is_line:
        stretched = 'viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible"'
        yield f"<svg {stretched}>{_stroke(series, ''.join(path))}</svg>"
    yield "</g>"


def _legend_key(series: Series, hatch: str) -> str:
    if series.shape == "bars":
        key = _bar(series, (0, 15), (100, 85), hatch)
    elif series.shape == "intervals":
        key = _line((50, 0), (50, 100), series.colour)
    else:
        key = _stroke(series, "M0 7h22") if series.is_line else ""
        key += _placed(_MARKERS[series.shown_marker], (50, 50)) if series.shown_marker else ""
    if series.is_hatched:  # the bars refer to this
        key += (
            f'<pattern id="{hatch}" width="6" height="6" patternUnits="userSpaceOnUse" '
            'patternTransform="rotate(45)"><path d="M0 0h1v6H0z" fill="white"/></pattern>'
        )
    style = "display: inline; width: 22px; height: 14px; vertical-align: middle; overflow: visible"
    svg = f'<svg style="{style}" color="{series.colour}" fill="currentColor">{key}</svg>'
    return f"<span>{svg} {escape(series.label)}</span>"


def _bar(series: Series, corner: Place, opposite: Place, hatch: str) -> str:
    (left, right), (top, bottom) = map(sorted, zip(corner, opposite, strict=True))
    box = f'x="{left:.2f}%" y="{top:.2f}%" width="{right - left:.2f}%" height="{bottom - top:.2f}%"'
    return f"<rect {box}/>" + (f'<rect {box} fill="url(#{hatch})"/>' if series.is_hatched else "")


def _stroke(series: Series, path: str) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="currentColor" stroke-width="1.6" '
        f'stroke-dasharray="{_DASHES[series.shape]}" vector-effect="non-scaling-stroke"/>'
    )


def _line(start: Place, end: Place, colour: str) -> str:
    ends = f'x1="{start[0]:.2f}%" y1="{start[1]:.2f}%" x2="{end[0]:.2f}%" y2="{end[1]:.2f}%"'
    return f'<line {ends} stroke="{colour}" stroke-width="1.2"/>'


def _placed(drawing: str, at: Place) -> str:
    """Put a drawing of fixed size at a place that moves as the plot stretches."""
    return f'<svg x="{at[0]:.2f}%" y="{at[1]:.2f}%" overflow="visible">{drawing}</svg>'


def _text(
    text: str, at: Place, shift: tuple[float, float], anchor: str = "middle", colour: str = MUTED
) -> str:
    """Write a line whose middle is `shift` pixels from a place."""
    return (
        f'<text x="{at[0]:.2f}%" y="{at[1]:.2f}%" dx="{shift[0]:.0f}" '
        f'dy="{shift[1] + _TYPE / 3:.0f}" text-anchor="{anchor}" fill="{colour}">'
        f"{escape(text)}</text>"
    )


def _pixels(text: str) -> float:
    return text_ems(text) * _TYPE
