"""The chart kit: the look, axes and traces that the report, the evaluation and the lab share.

A chart is a plain dict in Plotly's format, as Plotly's own objects take longer to validate than a small
study takes to run. `to_figure` makes the object when someone asks for it.
"""

from collections.abc import Iterable
from colorsys import hls_to_rgb
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError
from blresearch.results.names import shorten

Chart = dict[str, Any]
Trace = dict[str, Any]
Settings = dict[str, Any]
"""Plotly's settings of an axis or a layout."""

INK, MUTED, GREY, FAINT = "#1c2430", "#5b6675", "#a9b2bf", "#e8ebf0"
BLUE, ORANGE, GREEN, RED = "#1f66c1", "#e07b1a", "#14917a", "#c93c4b"
COLOURS = (
    *(BLUE, ORANGE, GREEN, "#8e55c0", RED, "#45b1e0"),
    *("#a08a12", "#e283b6", "#7a5340", "#7fbf4d", "#25397a", "#f2c14e"),
)
SHADES = [[0.0, "#f1f6fc"], [0.5, "#86b4e6"], [1.0, "#174f99"]]
"""A colour scale, from low to high."""
DIVERGING = [[0.0, ORANGE], [0.5, "#ffffff"], [1.0, BLUE]]
"""A colour scale, from negative through zero to positive."""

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
_FEW_POINTS = 24  # Up to this many get markers, as a line through one point is invisible.
SECOND = {"xaxis": "x2", "yaxis": "y2"}
"""Puts a trace in the second panel."""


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


def axis(title: str = "", **settings: Any) -> Settings:
    """An axis, with any of Plotly's settings."""
    named = {"title": {"text": title, "standoff": 8, "font": {"size": 12}}} if title else {}
    return _AXIS | named | settings


def chart(
    title: str,
    traces: Iterable[Trace],
    x: Settings | None = None,
    y: Settings | None = None,
    **layout: Any,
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


def page_layout(drawn: Chart) -> Settings:
    """A chart's layout without its title, as a page gives it a heading that can wrap."""
    layout = {name: setting for name, setting in drawn["layout"].items() if name != "title"}
    return layout | {"margin": layout["margin"] | {"t": 22}}


def to_figure(drawn: Chart) -> Any:
    """A chart as a `plotly.graph_objects.Figure`."""
    from plotly.graph_objects import Figure

    return Figure(drawn["data"], drawn["layout"] | {"template": "none"})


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


def days(dates: Any) -> list[str]:
    """Dates as text, which a browser does not move into its own time zone."""
    return np.datetime_as_string(np.asarray(dates), unit="auto").tolist()


def line(x: list[str], y: Array, name: str, colour: str, **look: Any) -> Trace:
    """A line. `name` must be escaped."""
    mode = "lines+markers" if np.isfinite(y).sum() <= _FEW_POINTS else "lines"
    return {"x": x, "y": y, "name": name, "mode": mode, "line": {"color": colour, "width": 1.6} | look}


def columns_as_lines(frame: pd.DataFrame, names: list[str], colours: list[str]) -> list[Trace]:
    """A line for each column."""
    values = frame.to_numpy(float)
    rows = thinned(values)
    x = days(frame.index[rows])
    return [line(x, *each) for each in zip(values[rows].T, names, colours, strict=True)]


def date_axis(traces: list[Trace], **settings: Any) -> Settings:
    """The axis for the dates of `traces`. A lone date gets one tick, where Plotly would show microseconds."""
    if len(dates := {date for trace in traces for date in trace["x"]}) == 1:
        settings |= {"tickvals": list(dates), "tickformat": "%Y-%m-%d"}
    return axis(type="date", showgrid=False, **settings)


def through_time(title: str, traces: list[Trace], y: Settings, **layout: Any) -> Chart:
    """A chart with dates along the bottom."""
    if not any(np.isfinite(trace["y"]).any() for trace in traces):
        raise NothingToDrawError(f"There are too few figures to draw the chart {title!r}.")
    x = date_axis(traces, hoverformat="%Y-%m-%d", showline=True, ticks="outside", tickcolor=GREY)
    return chart(title, traces, x, y, **{"hovermode": "x unified", "showlegend": True} | layout)


def rows_axis(labels: list[str]) -> Settings:
    """An axis that lists escaped labels from the top. Traces place themselves on it by position."""
    positions = list(range(len(labels)))
    return axis(tickvals=positions, ticktext=labels, range=[len(labels) - 0.4, -0.6], zeroline=False)


def rows_height(rows: int, least: int = 380) -> int:
    """The height of a chart with that many rows."""
    return max(100 + 20 * rows, least)


def dumbbells(names: Any, ends: dict[str, Array], colour: str | list[str]) -> list[Trace]:
    """On each row of a `rows_axis`, a ring at the first of two named `ends` and a dot at the second."""
    (first, before), (second, after) = ends.items()
    places = np.arange(len(after))
    dots = {"y": places, "mode": "markers", "hovertext": [escape(name) for name in names]}
    dots["hovertemplate"] = "%{hovertext}: %{x:.2%}"
    traces = [dots | {"x": after, "name": second, "marker": {"color": colour, "size": 9}}]
    if np.isnan(before).all():
        return traces
    links = {"x": np.column_stack([before, after, places * np.nan]).ravel(), "y": places.repeat(3)}
    ring = {"color": "white", "size": 12, "line": {"color": MUTED, "width": 1.5}}
    return [
        links | {"mode": "lines", "line": {"color": GREY}, "hoverinfo": "skip", "showlegend": False},
        dots | {"x": before, "name": first, "marker": ring},
        *traces,
    ]


def intervals(middle: Any, low: Any, high: Any, colour: str, **trace: Any) -> Trace:
    """Dots with whiskers, for a `rows_axis`."""
    whiskers = {
        "array": high - middle,
        "arrayminus": middle - low,
        "color": colour,
        "width": 0,
        "thickness": 2,
    }
    return {
        "x": middle,
        "error_x": whiskers,
        "mode": "markers",
        "marker": {"color": colour, "size": 9},
    } | trace


def labels_of(names: Any) -> list[str]:
    """Names of assets or models, short and escaped for a chart."""
    return [escape(name) for name in shorten(names, 32)]


def titled(
    title: str, subtitle: str, traces: Iterable[Trace], x: Settings, y: Settings, **layout: Any
) -> Chart:
    """A chart with a line under its title that says how to read it."""
    drawn = chart(title, traces, x, y, **{"height": 440, "showlegend": True} | layout)
    settings = drawn["layout"]
    settings["title"] |= {
        "y": 1 - 22 / settings["height"],
        "subtitle": {"text": subtitle, "font": {"size": 12, "color": MUTED}},
    }
    settings["margin"] = settings["margin"] | {"t": 108 if "annotations" in layout else 86, "r": 24}
    return drawn


def panels(
    title: str,
    subtitle: str,
    traces: Iterable[Trace],
    headings: tuple[str, str],
    x: tuple[Settings, Settings],
    y: Settings,
    **layout: Any,
) -> Chart:
    """Two panels side by side, on one y axis."""
    domains = ([0, 0.465], [0.535, 1])
    second = y | {"matches": "y", "ticks": "", "showticklabels": False, "title": {"text": ""}}
    place = {
        "xref": "paper",
        "yref": "paper",
        "y": 1,
        "xanchor": "left",
        "yanchor": "bottom",
        "showarrow": False,
    }
    notes = [
        place | {"text": heading, "x": domain[0], "font": {"size": 13, "color": INK}}
        for heading, domain in zip(headings, domains, strict=True)
    ]
    return titled(
        title,
        subtitle,
        traces,
        x[0] | {"domain": domains[0]},
        y,
        xaxis2=x[1] | {"domain": domains[1], "anchor": "y2"},
        yaxis2=second | {"anchor": "x2"},
        annotations=notes,
        **layout,
    )


def percent_axis(title: str = "", **settings: Any) -> Settings:
    """An axis of decimals, shown as percentages."""
    return axis(title, **{"tickformat": ",~%"} | settings)


def padded(values: pd.DataFrame) -> list[float]:
    """A range for bars from zero, with room for a figure at the end of each."""
    low, high = min(values.min(axis=None), 0), max(values.max(axis=None), 0)
    room = 0.22 * (high - low)
    return [low - room * (low < 0), high + room]


def category_axis(title: str = "", **settings: Any) -> Settings:
    """An axis of names, even if they look like numbers or dates."""
    return axis(title, **{"type": "category", "showgrid": False, "showline": False, "ticks": ""} | settings)


def escaped(labels: Iterable[Any]) -> list[str]:
    """Users' labels as text for a chart."""
    return [escape(label) for label in labels]


def curve(name: str, values: pd.Series, colour: str, dash: str = "solid", **settings: Any) -> Trace:
    """A Series against its index."""
    values = values.sort_index()
    mode = "lines+markers" if len(values) <= 12 else "lines"
    trace = {"type": "scatter", "mode": mode, "name": name, "x": values.index.tolist(), "y": values.tolist()}
    return trace | {"line": {"color": colour, "dash": dash, "width": 2}} | settings


def bars(name: str, values: pd.Series, colour: str, **settings: Any) -> Trace:
    """Horizontal bars, one for each label of a Series."""
    trace = {"type": "bar", "orientation": "h", "y": escaped(values.index), "x": values.tolist()}
    return trace | {"name": name, "marker": {"color": colour}} | settings


def heatmap(table: pd.DataFrame, spec: str) -> Trace:
    """Signed values, which are written in their cells when there is room."""
    reach = float(np.abs(table.to_numpy()).max()) or 1.0
    trace = {"type": "heatmap", "x": escaped(table.columns), "y": escaped(table.index), "z": table.to_numpy()}
    written = max(table.shape) <= 12
    if written:
        texts = [[format(cell, f"+z{spec}") for cell in row] for row in table.to_numpy()]
        unsigned = [[text if text.strip("+0.%") else "0" for text in row] for row in texts]
        trace |= {"text": unsigned, "texttemplate": "%{text}"}
    return trace | {
        "colorscale": DIVERGING,
        "zmin": -reach,
        "zmax": reach,
        "xgap": int(written),
        "ygap": int(written),
        "showscale": not written,
        "colorbar": {"tickformat": spec, "thickness": 12, "outlinewidth": 0},
        "hovertemplate": f"%{{y}}<br>%{{x}}<br>%{{z:{spec}}}<extra></extra>",
    }


def titled_height(rows: int, each: int = 22) -> int:
    """A chart's height in pixels, with room for a label on each row up to a page's worth."""
    return min(max(440, 210 + each * rows), 1400)
