"""The pieces that the lab's charts are made of. Charts are plain dicts, as in `report.style`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from blresearch.present.style import BLUE, INK, MUTED, ORANGE, Chart, axis, chart, escape

Settings = dict[str, Any]
PERCENT = ",.1~%"
SECOND = {"xaxis": "x2", "yaxis": "y2"}
"""Puts a trace in the second panel."""
DIVERGING = [[0.0, ORANGE], [0.5, "#ffffff"], [1.0, BLUE]]


def titled(
    title: str, subtitle: str, traces: Iterable[Settings], x: Settings, y: Settings, **layout: Any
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
    traces: Iterable[Settings],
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


def percent(title: str = "", **settings: Any) -> Settings:
    """An axis of decimals, shown as percentages."""
    return axis(title, tickformat=PERCENT, hoverformat=",.2%", **settings)


def padded(values: pd.DataFrame) -> list[float]:
    """A range for bars from zero, with room for a figure at the end of each."""
    low, high = min(values.min(axis=None), 0), max(values.max(axis=None), 0)
    room = 0.22 * (high - low)
    return [low - room * (low < 0), high + room]


def categories(title: str = "", **settings: Any) -> Settings:
    """An axis of names, even if they look like numbers or dates."""
    return axis(title, **{"type": "category", "showgrid": False, "showline": False, "ticks": ""} | settings)


def names(labels: Iterable[Any]) -> list[str]:
    """Users' labels as text for a chart."""
    return [escape(label) for label in labels]


def line(name: str, values: pd.Series, colour: str, dash: str = "solid", **settings: Any) -> Settings:
    """A Series against its index."""
    values = values.sort_index()
    mode = "lines+markers" if len(values) <= 12 else "lines"
    trace = {"type": "scatter", "mode": mode, "name": name, "x": values.index.tolist(), "y": values.tolist()}
    return trace | {"line": {"color": colour, "dash": dash, "width": 2}} | settings


def bars(name: str, values: pd.Series, colour: str, **settings: Any) -> Settings:
    """Horizontal bars, one for each label of a Series."""
    trace = {"type": "bar", "orientation": "h", "y": names(values.index), "x": values.tolist()}
    return trace | {"name": name, "marker": {"color": colour}} | settings


def heatmap(table: pd.DataFrame, spec: str) -> Settings:
    """Signed values, which are written in their cells when there is room."""
    reach = float(np.abs(table.to_numpy()).max()) or 1.0
    trace = {"type": "heatmap", "x": names(table.columns), "y": names(table.index), "z": table.to_numpy()}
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


def height(rows: int, each: int = 22) -> int:
    """A chart's height in pixels, with room for a label on each row up to a page's worth."""
    return min(max(440, 210 + each * rows), 1400)
