"""Series through time as traces: thinned, and with a crowd of strategies reduced to a band."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.present import style
from blresearch.present.report.subject import NothingToDrawError, Subject

Trace = dict[str, Any]

_BUCKETS = 300
_FEW_POINTS = 24  # Up to this many get markers, as a line through one point is invisible.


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


def strategies_as_lines(
    subject: Subject, frame: pd.DataFrame, outside: pd.Series | None = None
) -> list[Trace]:
    """A line for each featured strategy and for an `outside` benchmark, over bands of the other columns."""
    drawn = frame[subject.featured].to_numpy()
    looks = [
        (subject.label(name), subject.colours[name], name == subject.benchmark) for name in subject.featured
    ]
    if outside is not None:
        drawn = np.column_stack([drawn, outside.reindex(frame.index)])
        looks.append((style.escape(subject.benchmark_label), style.INK, True))
    crowd = frame.to_numpy() if subject.crowded and frame.shape[1] > len(subject.featured) else None
    rows = thinned(drawn if crowd is None else np.column_stack([drawn, np.fmin.reduce(crowd, axis=1)]))
    x = days(frame.index[rows])
    traces = [
        line(x, values, name, colour, **({"width": 1.1, "dash": "3px,2px"} if dotted else {}))
        | {"legendrank": rank}
        for rank, (values, (name, colour, dotted)) in enumerate(zip(drawn[rows].T, looks, strict=True), 1)
    ]
    traces = sorted((trace for trace in traces if np.isfinite(trace["y"]).any()), key=_layer)
    return traces if crowd is None else [*_bands(x, crowd[rows]), *traces]


def _layer(trace: Trace) -> tuple[bool, int]:
    """The best is drawn last, so that nothing hides it but the dots of the benchmark."""
    return "dash" in trace["line"], -trace["legendrank"]


def _bands(x: list[str], crowd: Array) -> list[Trace]:
    ordered, last = np.sort(crowd, axis=1), np.maximum(np.isfinite(crowd).sum(axis=1) - 1, 0)
    known = np.flatnonzero(np.isfinite(ordered[:, 0]))
    dates = [x[row] for row in known]
    traces = []
    members = np.isfinite(crowd).any(axis=0).sum()
    for name, tail, opacity in ((f"range of all {members:,}", 0.0, 0.25), ("middle half", 0.25, 0.45)):
        low, high = (ordered[known, np.rint(share * last[known]).astype(int)] for share in (tail, 1 - tail))
        edge = {"x": dates, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "legendgroup": name}
        fill = {"fill": "tonexty", "fillcolor": style.translucent(style.GREY, opacity), "name": name}
        traces += [edge | {"y": low, "showlegend": False}, edge | fill | {"y": high}]
    return traces


def date_axis(traces: list[Trace], **settings: Any) -> dict[str, Any]:
    """The axis for the dates of `traces`. A lone date gets one tick, where Plotly would show microseconds."""
    if len(dates := {date for trace in traces for date in trace["x"]}) == 1:
        settings |= {"tickvals": list(dates), "tickformat": "%Y-%m-%d"}
    return style.axis(type="date", showgrid=False, **settings)


def through_time(title: str, traces: list[Trace], y: dict[str, Any], **layout: Any) -> style.Chart:
    """A chart with dates along the bottom."""
    if not any(np.isfinite(trace["y"]).any() for trace in traces):
        raise NothingToDrawError(f"There are too few figures to draw the chart {title!r}.")
    x = date_axis(traces, hoverformat="%Y-%m-%d", showline=True, ticks="outside", tickcolor=style.GREY)
    return style.chart(title, traces, x, y, **{"hovermode": "x unified", "showlegend": True} | layout)
