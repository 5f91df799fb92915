"""The chart kit: the look, axes and traces that the report, the evaluation and the lab share.

A chart is a plain dict in Plotly's format, as Plotly's own objects take longer to validate than a small
study takes to run. `to_figure` makes the object when someone asks for it.
"""

from collections.abc import Iterable
from colorsys import hls_to_rgb
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError
from blresearch.results.names import shorten

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Settings = dict[str, Any]
"""Any part of a figure, in Plotly's format: an axis, a marker, a layout."""
Chart = Settings
Trace = Settings

INK, MUTED, GREY, FAINT = "#1c2430", "#5b6675", "#a9b2bf", "#e8ebf0"
BLUE, ORANGE, GREEN, RED = "#1f66c1", "#e07b1a", "#14917a", "#c93c4b"
CHOSEN = "#d0119b"
COLOURS = (
    *(BLUE, ORANGE, GREEN, "#8e55c0", RED, "#45b1e0"),
    *("#a08a12", "#e283b6", "#7a5340", "#7fbf4d", "#25397a", "#f2c14e"),
)
SHADES = [[0.0, "#f1f6fc"], [0.5, "#86b4e6"], [1.0, "#174f99"]]
"""A colour scale, from low to high."""

_FONT = "system-ui, -apple-system, 'Segoe UI', 'Liberation Sans', Arial, sans-serif"
_AXIS = {
    "gridcolor": FAINT,
    "linecolor": GREY,
    "zerolinecolor": GREY,
    "automargin": True,
    "ticklabelstandoff": 4,
}
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;"})
_BUCKETS = 300
_FEW_DATES = 8
_FEW_POINTS = 24  # Up to this many get markers, as a line through one point is invisible.


def escape(text: object) -> str:
    """A user's text, such that Plotly reads no tag, entity, formula or template field in it."""
    return str(text).translate(_ENTITIES).replace("%{", "&#37;{")


def colour(position: int) -> str:
    """The colour of the nth series. Past the palette, each hue is a golden angle on from the last."""
    if position < len(COLOURS):
        return COLOURS[position]
    parts = hls_to_rgb(position * 0.381966 % 1, (0.72, 0.36, 0.55)[position % 3], 0.5)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def translucent(hexadecimal: str, opacity: float) -> str:
    """A colour such as "#1f66c1", seen through."""
    red, green, blue = bytes.fromhex(hexadecimal[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axis(title: str = "", **settings: object) -> Settings:
    """An axis, with any of Plotly's settings."""
    named = {"title": {"text": title, "standoff": 8, "font": {"size": 12}}} if title else {}
    return _AXIS | named | settings


def chart(
    title: str,
    traces: Iterable[Trace],
    x: Settings | None = None,
    y: Settings | None = None,
    **layout: object,
) -> Chart:
    """Traces on two axes, in the shared look. Users' text must have been through `escape`."""
    shared = {
        "title": {"text": title, "x": 0.01, "xanchor": "left", "font": {"size": 15, "color": INK}},
        "font": {"family": _FONT, "size": 12, "color": MUTED},
        "colorway": COLOURS,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "height": 380,
        "margin": {"l": 10, "r": 16, "t": 48, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1, "bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "xaxis": x or axis(),
        "yaxis": y or axis(),
    }
    return {"data": list(traces), "layout": shared | layout}


def joining(trace: Trace, **arrays: Array) -> Trace:
    """A hidden trace that a page fills with one row of each of the `arrays`: that of the chosen strategy."""
    return trace | {"y": np.empty(0), "visible": False, "meta": arrays}


def page_layout(drawn: Chart) -> Settings:
    """A chart's layout without its title, as a page gives it a heading that can wrap."""
    layout = {name: setting for name, setting in drawn["layout"].items() if name != "title"}
    return layout | {"margin": layout["margin"] | {"t": 22}}


def to_figure(drawn: Chart) -> "Figure":
    """A chart as a `plotly.graph_objects.Figure`."""
    from plotly.graph_objects import Figure

    return Figure(
        [each for each in drawn["data"] if "meta" not in each], drawn["layout"] | {"template": "none"}
    )


class NothingToDrawError(ConfigError):
    """A chart does not apply to these strategies. The report leaves it out."""


def thinned(values: Array) -> Positions:
    """The rows to draw of date by series: the ends, and each series' high and low in every short stretch."""
    bars = len(values)
    if bars <= 3 * _BUCKETS:
        return np.arange(bars)
    width = -(-bars // _BUCKETS)
    starts = np.arange(0, bars, width)
    stretches = values[np.minimum(starts[:, None] + np.arange(width), bars - 1)]
    missing = np.isnan(stretches)
    lows, highs = (
        np.where(missing, np.inf, stretches).argmin(1),
        np.where(missing, -np.inf, stretches).argmax(1),
    )
    known = ~np.isnan(values)
    ends = [[0, bars - 1], known.argmax(0), bars - 1 - known[::-1].argmax(0)]
    return np.unique(np.concatenate([*ends, *((starts[:, None] + each).ravel() for each in (lows, highs))]))


def days(dates: ArrayLike) -> list[str]:
    """Dates as text, which a browser does not move into its own time zone."""
    return np.datetime_as_string(np.asarray(dates), unit="auto").tolist()


def line(x: ArrayLike, y: Array, name: str, colour: str, **look: object) -> Trace:
    """A line. `name` must be escaped."""
    mode = "lines+markers" if np.isfinite(y).sum() <= _FEW_POINTS else "lines"
    return {"x": x, "y": y, "name": name, "mode": mode, "line": {"color": colour, "width": 1.6} | look}


def columns_as_lines(frame: pd.DataFrame, names: list[str], colours: list[str]) -> list[Trace]:
    """A line for each column."""
    values = frame.to_numpy(float)
    rows = thinned(values)
    x = days(frame.index[rows])
    return [line(x, *each) for each in zip(values[rows].T, names, colours, strict=True)]


def date_axis(traces: list[Trace], **settings: object) -> Settings:
    """The axis for the dates of `traces`. A few get a tick each, where Plotly might show hours or less."""
    if len(dates := {date for trace in traces for date in trace["x"]}) <= _FEW_DATES:
        settings |= {"tickvals": sorted(dates), "tickformat": "%Y-%m-%d"}
    return axis(type="date", showgrid=False) | settings


def through_time(title: str, traces: list[Trace], y: Settings, **layout: object) -> Chart:
    """A chart with dates along the bottom."""
    if not any(np.isfinite(trace["y"]).any() for trace in traces):
        raise NothingToDrawError(f"There are too few figures to draw the chart {title!r}.")
    x = date_axis(traces, hoverformat="%Y-%m-%d", showline=True, ticks="outside", tickcolor=GREY)
    return chart(title, traces, x, y, **{"hovermode": "x unified", "showlegend": True} | layout)


def rows_axis(labels: list[str]) -> Settings:
    """An axis that lists escaped labels from the top. Traces place themselves on it by position."""
    positions = list(range(len(labels)))
    return axis(tickvals=positions, ticktext=labels, range=[len(labels) - 0.4, -0.6], zeroline=False)


def by_row(
    title: str,
    traces: Iterable[Trace],
    x: Settings,
    labels: list[str],
    room: int | None = None,
    least: int = 380,
    **layout: object,
) -> Chart:
    """A chart on a `rows_axis`, with `room` for so many rows or else its own, and at `least` so high."""
    height = max(100 + 20 * (len(labels) if room is None else room), least)
    return chart(title, traces, x, rows_axis(labels), height=height, **layout)


def dots(x: ArrayLike, y: ArrayLike, marker: Settings, **settings: object) -> Trace:
    """A marker at each point."""
    return {"x": x, "y": y, "mode": "markers", "marker": marker} | settings


def dumbbells(names: Iterable[str], ends: dict[str, Array], colour: str | list[str]) -> list[Trace]:
    """On each row of a `rows_axis`, a ring at the first of two named `ends` and a dot at the second."""
    (first, before), (second, after) = ends.items()
    places = np.arange(len(after))
    hover = {"hovertext": escaped(names), "hovertemplate": "%{hovertext}: %{x:.2%}"}
    last = dots(after, places, {"color": colour, "size": 9}, name=second) | hover
    if np.isnan(before).all():
        return [last]
    links = {"x": np.column_stack([before, after, places * np.nan]).ravel(), "y": places.repeat(3)}
    ring = {"color": "white", "size": 12, "line": {"color": MUTED, "width": 1.5}}
    return [
        links | {"mode": "lines", "line": {"color": GREY}, "hoverinfo": "skip", "showlegend": False},
        dots(before, places, ring, name=first) | hover,
        last,
    ]


def intervals(
    middle: ArrayLike, low: ArrayLike, high: ArrayLike, y: ArrayLike, colour: str, size: int = 9
) -> Trace:
    """Dots with whiskers from `low` to `high`, on the rows `y`."""
    x = np.asarray(middle)
    whiskers = {"array": np.asarray(high) - x, "arrayminus": x - np.asarray(low), "color": colour, "width": 0}
    return dots(x, y, {"color": colour, "size": size}, error_x=whiskers)


def two_errors(means: pd.Series, errors: pd.Series, y: ArrayLike, colour: str) -> Trace:
    """`intervals` that reach two standard errors each way."""
    return intervals(means, means - 2 * errors, means + 2 * errors, y, colour)


def bars(x: ArrayLike, y: ArrayLike, name: str, colour: str, **settings: object) -> Trace:
    """Upright bars, unless they are given `orientation="h"`."""
    return {"type": "bar", "x": x, "y": y, "name": name, "marker": {"color": colour}} | settings


def heatmap(z: Array, low: float, high: float, scale: object, spec: str, gap: int) -> Trace:
    """Cells `gap` pixels apart, coloured by a `scale` from `low` to `high`. Its key has the format `spec`."""
    key = {"thickness": 10, "outlinewidth": 0, "tickformat": spec}
    colours = {"zmin": low, "zmax": high, "colorscale": scale, "colorbar": key}
    return {"type": "heatmap", "z": z, "xgap": gap, "ygap": gap, "hoverongaps": False} | colours


def labels_of(names: Iterable[str]) -> list[str]:
    """Names of assets or models, short and escaped for a chart."""
    return [escape(name) for name in shorten(names, 32)]


def percent_axis(title: str = "", **settings: object) -> Settings:
    """An axis of decimals, shown as percentages."""
    return axis(title, tickformat=",~%") | settings


def category_axis(title: str = "", **settings: object) -> Settings:
    """An axis of names, even if they look like numbers or dates."""
    return axis(title, type="category", showgrid=False, showline=False, ticks="") | settings


def escaped(labels: Iterable[object]) -> list[str]:
    """Users' labels as text for a chart."""
    return [escape(label) for label in labels]
