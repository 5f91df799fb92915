"""A chart for each of the lab's frames."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError
from blresearch.present import charts
from blresearch.present.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    Settings,
    Trace,
    axis,
    category_axis,
    escape,
    escaped,
)
from blresearch.present.tables import largest

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_LINES = 8
_DIVERGING = [[0.0, ORANGE], [0.5, "#ffffff"], [1.0, BLUE]]
_SECOND = {"xaxis": "x2", "yaxis": "y2"}  # Puts a trace in the second panel.
_percent = partial(charts.percent_axis, tickformat=",.1~%", hoverformat=",.2%")


def plot(frame: pd.DataFrame) -> "Figure":
    """The Plotly figure for a frame that the lab returned, or for some of its rows.

    Parameters
    ----------
    frame
        What any function of the lab returned. Its columns tell which chart to draw.

    Examples
    --------
    >>> import blresearch as bl
    >>> figure = bl.lab.plot(bl.lab.standard_errors(0.16))
    """
    if isinstance(frame, pd.DataFrame) and len(frame):
        for index, column, draw in _CHARTS:
            if tuple(frame.index.names) == index and column in frame:
                try:
                    return charts.to_figure(draw(frame))
                except KeyError as error:
                    raise DataError(
                        f"The frame has lost the column {error}. Plot it with all of them."
                    ) from None
    raise DataError("plot takes one of the lab's frames, with its index and all its columns.")


def _standard_errors(frame: pd.DataFrame) -> Chart:
    first, traces = frame.iloc[0], []
    for name, shade in (("mean", ORANGE), ("volatility", BLUE)):
        margin, legend = frame[f"{name}_margin"], name.capitalize()
        labelled = {"mode": "lines+markers+text", "texttemplate": "±%{y:.1%}", "textposition": "top right"}
        extra: Settings = labelled | {"textfont": {"color": shade, "size": 11}} if len(frame) <= 12 else {}
        traces.append(_curve(legend, margin, shade, cliponaxis=False, **extra))
    return _titled(
        "A mean takes far longer to learn than a volatility",
        f"Half the width of the {first.level:.0%} interval, at {first.volatility:.0%} volatility",
        traces,
        _lengths("Years of history", frame.index),
        _percent("Margin of error, a year", rangemode="tozero"),
    )


def _lengths(title: str, values: pd.Index) -> Settings:
    ticks = {"tickvals": sorted(set(values))} if values.nunique() <= 12 else {}
    return axis(title, type="log", **ticks)


def _years_needed(frame: pd.DataFrame) -> Chart:
    first, frame = frame.iloc[0], frame.sort_index(ascending=False)
    labelled, traces = frame.set_axis([f"±{100 * each:g}%" for each in frame.index]), []
    for name, shade in (("mean", ORANGE), ("volatility", BLUE)):
        years = labelled[f"years_for_{name}"]
        text = [f"{each:,.{int(each < 10)}f}" for each in years]
        traces.append(
            _bars(name.capitalize(), years, shade, text=text, textposition="outside", cliponaxis=False)
        )
    meaning = "one standard error" if np.isnan(first.level) else f"half the {first.level:.0%} interval"
    return _titled(
        "Years of history needed for a given precision",
        f"For an asset with {first.volatility:.0%} volatility. The precision is {meaning}",
        traces,
        axis("Years", tickformat=",~f"),
        category_axis("Precision, a year", autorange="reversed"),
        height=_titled_height(len(frame), 44),
    )


def _intervals(frame: pd.DataFrame) -> Chart:
    frame, traces = frame.sort_values("mean"), []
    for name, shade, panel in (("mean", ORANGE, {}), ("volatility", BLUE, _SECOND)):
        trace = charts.intervals(
            frame[name], frame[f"{name}_low"], frame[f"{name}_high"], escaped(frame.index), shade, 7
        )
        traces.append(trace | {"name": name} | panel)
    # The same width of scale in both panels, so that the lengths of their intervals can be compared.
    ends = [(frame[f"{name}_low"].min(), frame[f"{name}_high"].max()) for name in ("mean", "volatility")]
    half = 0.55 * max(high - low for low, high in ends)
    starts = [sum(ends[0]) / 2 - half, max(sum(ends[1]) / 2 - half, 0)]
    left, right = (_percent(range=[start, start + 2 * half]) for start in starts)
    return _panels(
        "What the history says about each asset",
        f"Annual estimates with their {frame.level.iloc[0]:.0%} intervals. Both panels are on the same scale",
        traces,
        ("Mean", "Volatility"),
        (left, right),
        category_axis(showgrid=True, range=[-0.7, len(frame) - 0.3]),
        height=_titled_height(len(frame)),
        showlegend=False,
    )


def _sensitivity(frame: pd.DataFrame) -> Chart:
    step, turnover = frame["step"].iloc[0], frame["turnover"].max()
    return _titled(
        f"{'Raising' if step > 0 else 'Lowering'} one expected return by {abs(step):.2%} trades up to "
        f"{turnover:,.0%} of the portfolio",
        "Each row nudges one asset's expected return. Cells show the change in each weight",
        [_heatmap(frame["change"], ".0%" if turnover > 0.5 else ".1%")],
        category_axis("Weight of"),
        category_axis("Expected return of", autorange="reversed"),
        height=_titled_height(len(frame) + 3, 18),
        showlegend=False,
    )


def _eigenportfolios(frame: pd.DataFrame) -> Chart:
    frame = frame.set_axis(
        [f"{number}: {volatility:.1%}" for number, volatility in frame["volatility"].items()]
    )
    amplification = frame["amplification"]
    finite = amplification.where(np.isfinite(amplification))
    text = [f"{each:,.{int(each < 10)}f}×" if np.isfinite(each) else "no limit" for each in amplification]
    worst = f"{amplification.max():,.0f} times" if finite.notna().all() else "without limit"
    shown = {"text": text, "textposition": "outside", "cliponaxis": False}
    cells = _heatmap(frame["weights"], ".2f")
    return _panels(
        f"The quietest combination of assets amplifies errors {worst}",
        "How far an error in expected returns moves the optimal position, relative to the most volatile",
        [_bars("Amplification", finite.fillna(0), BLUE, **shown), cells | _SECOND],
        ("Amplification", "Weights"),
        (axis(range=_padded(finite.fillna(1).to_frame())), category_axis()),
        category_axis("Eigenportfolio and its volatility", autorange="reversed"),
        height=_titled_height(len(frame) + 3, 18),
        showlegend=False,
    )


def _simulated_weights(frame: pd.DataFrame) -> Chart:
    weights, labels = frame["weights"], escaped(frame["weights"].columns)
    shares = {"lowerfence": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "upperfence": 0.95}
    quantiles = {part: weights.quantile(share).tolist() for part, share in shares.items()}
    box = {"type": "box", "orientation": "h", "y": labels, "line": {"color": BLUE, "width": 1.5}}
    diamond = {"color": ORANGE, "size": 10, "symbol": "diamond"}
    claimed, true, possible = (frame[f"{kind}_sharpe"].median() for kind in ("claimed", "true", "best"))
    return _titled(
        f"Plug-in weights from {len(frame):,} histories of one market",
        f"The median Sharpe ratio is claimed as {claimed:.2f} and is truly {true:.2f}. "
        f"The best weights have {possible:.2f}",
        [
            box
            | quantiles
            | {"name": "Plug-in: middle 50% and 90%", "fillcolor": charts.translucent(BLUE, 0.2)},
            charts.dots(frame["best_weights"].iloc[0].tolist(), labels, diamond, name="Best weight"),
        ],
        _percent("Weight"),
        category_axis(autorange="reversed"),
        height=_titled_height(len(labels)),
    )


def _claimed_and_true(frame: pd.DataFrame, level: str, pattern: str) -> list[Trace]:
    """A pair of lines for each value of one level of the index, and the least volatility possible."""
    traces = []
    for position, (value, rows) in enumerate(frame.groupby(level, sort=False)):
        name, rows = escape(pattern.format(value)), rows.droplevel(level)
        traces += [
            _curve(f"{name}: true", rows.true_volatility, charts.colour(position)),
            _curve(f"{name}: claimed", rows.claimed_volatility, charts.colour(position), "dot"),
        ]
    best = frame.best_volatility.droplevel(level)
    best = best[~best.index.duplicated()]
    return [_curve("Best possible", best, INK, "dash", mode="lines" if len(best) > 1 else "markers"), *traces]


def _in_years(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with years in the place of bars in its index."""
    return (
        frame.droplevel("bars")
        .set_index(frame["years"].round(2).to_numpy(), append=True)
        .rename_axis([frame.index.names[1], "history"])
    )


def _minimum_variance(frame: pd.DataFrame) -> Chart:
    frame = _in_years(frame)
    return _titled(
        "The risk that minimum variance claims, and the risk that it has",
        "Means over simulated histories of a market whose covariance is known",
        _claimed_and_true(frame, "estimator", "{}"),
        _lengths("Years of history", frame.index.get_level_values("history")),
        _percent("Volatility, a year"),
    )


def _shrinkage(frame: pd.DataFrame) -> Chart:
    frame = _in_years(frame)
    lengths = frame.groupby("history", sort=False)
    chosen = lengths.estimated_intensity.first()
    curves = [rows.droplevel("history").true_volatility.sort_index() for _, rows in lengths]
    heights = [np.interp(at, curve.index, curve) for at, curve in zip(chosen, curves, strict=True)]
    marker = {"color": "white", "size": 11, "symbol": "diamond", "line": {"color": INK, "width": 2}}
    dots = charts.dots(chosen.tolist(), heights, marker, name="Estimated intensity")
    return _titled(
        "What shrinkage does to the risk of minimum variance",
        "Means over simulated histories. An intensity of zero is the sample, and one is the target",
        [*_claimed_and_true(frame, "history", "{:g} years"), dots],
        axis("Shrinkage intensity", zeroline=False),
        _percent("Volatility, a year"),
    )


def _compare_views(frame: pd.DataFrame) -> Chart:
    series = (
        ("Market", "prior", "benchmark", GREY),
        ("Black-Litterman", "posterior", "weight", BLUE),
        ("Plug-in", "plug_in_mean", "plug_in_weight", ORANGE),
    )
    traces, place = [], "outside" if len(frame) <= 12 else "none"
    for name, mean, weight, shade in series:
        shown = {"legendgroup": name, "textposition": place, "cliponaxis": False}
        traces += [
            _bars(name, frame[mean], shade, texttemplate="%{x:.1%}", **shown),
            _bars(name, frame[weight], shade, texttemplate="%{x:.0%}", showlegend=False, **shown, **_SECOND),
        ]
    means, weights = (_percent(range=_padded(frame[[each[at] for each in series]])) for at in (1, 2))
    blended, plugged = ((frame[name] - frame.benchmark).abs().sum() for name in ("weight", "plug_in_weight"))
    return _panels(
        "The same views, blended and plugged straight in",
        f"From the market portfolio, Black-Litterman trades {blended:,.0%} and the plug-in {plugged:,.0%}",
        traces,
        ("Expected excess return", "Weight"),
        (means, weights),
        category_axis(autorange="reversed"),
        height=_titled_height(len(frame), 54 if len(frame) <= 12 else 26),
    )


def _sweep(frame: pd.DataFrame) -> Chart:
    views, setting = frame.index.unique("view"), frame.index.names[1]
    if len(views) > 1:
        raise DataError("The frame sweeps several views. Plot one at a time.")
    blended, plugged = (frame[part].droplevel("view") for part in ("weights", "plug_in_weights"))
    movement = np.ptp(blended.to_numpy(), axis=0) + np.ptp(plugged.to_numpy(), axis=0)
    shown = largest(movement.round(10), _MOST_LINES)
    traces = []
    for position, at in enumerate(shown):
        name, shade = escape(blended.columns[at]), charts.colour(position)
        traces += [
            _curve(name, blended.iloc[:, at], shade, legendgroup=name),
            _curve(name, plugged.iloc[:, at], shade, legendgroup=name, showlegend=False, **_SECOND),
        ]
    across = _percent(
        "The view's return, a year" if setting == "value" else "Confidence in the view", zeroline=False
    )
    some = f". Showing the {len(shown)} of {len(movement)} assets that move most"
    return _panels(
        f"Weights as the {'size of' if setting == 'value' else 'confidence in'} one view changes",
        f"The view is on {escape(views[0])}{some * (len(shown) < len(movement))}",
        traces,
        ("Black-Litterman", "Views plugged straight in"),
        (across, across),
        _percent("Weight"),
    )


# The lab's charts stand alone, so they have subtitles, and take their points from labelled data.


def _titled(
    title: str, subtitle: str, traces: Iterable[Trace], x: Settings, y: Settings, **layout: object
) -> Chart:
    """A chart with a line under its title that says how to read it."""
    drawn = charts.chart(title, traces, x, y, **{"height": 440, "showlegend": True} | layout)
    settings = drawn["layout"]
    settings["title"] |= {
        "y": 1 - 22 / settings["height"],
        "subtitle": {"text": subtitle, "font": {"size": 12, "color": charts.MUTED}},
    }
    settings["margin"] = settings["margin"] | {"t": 108 if "annotations" in layout else 86, "r": 24}
    return drawn


def _panels(
    title: str,
    subtitle: str,
    traces: Iterable[Trace],
    headings: tuple[str, str],
    x: tuple[Settings, Settings],
    y: Settings,
    **layout: object,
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
    return _titled(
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


def _padded(values: pd.DataFrame) -> list[float]:
    """A range for bars from zero, with room for a figure at the end of each."""
    low, high = min(values.min(axis=None), 0), max(values.max(axis=None), 0)
    room = 0.22 * (high - low)
    return [low - room * (low < 0), high + room]


def _curve(name: str, values: pd.Series, colour: str, dash: str = "solid", **settings: object) -> Trace:
    """A Series against its index."""
    values = values.sort_index()
    mode = "lines+markers" if len(values) <= 12 else "lines"
    trace = {"mode": mode, "name": name, "x": values.index.tolist(), "y": values.tolist()}
    return trace | {"line": {"color": colour, "dash": dash, "width": 2}} | settings


def _bars(name: str, values: pd.Series, colour: str, **settings: object) -> Trace:
    """Horizontal bars, one for each label of a Series."""
    return charts.bars(values.tolist(), escaped(values.index), name, colour, orientation="h", **settings)


def _heatmap(table: pd.DataFrame, spec: str) -> Trace:
    """Signed values, which are written in their cells when there is room."""
    reach = float(np.abs(table.to_numpy()).max()) or 1.0
    written = max(table.shape) <= 12
    trace = charts.heatmap(table.to_numpy(), -reach, reach, _DIVERGING, spec, gap=int(written))
    trace |= {"x": escaped(table.columns), "y": escaped(table.index), "showscale": not written}
    if written:
        texts = [[format(cell, f"+z{spec}") for cell in row] for row in table.to_numpy()]
        unsigned = [[text if text.strip("+0.%") else "0" for text in row] for row in texts]
        trace |= {"text": unsigned, "texttemplate": "%{text}"}
    return trace | {"hovertemplate": f"%{{y}}<br>%{{x}}<br>%{{z:{spec}}}<extra></extra>"}


def _titled_height(rows: int, each: int = 22) -> int:
    """A chart's height in pixels, with room for a label on each row up to a page's worth."""
    return min(max(440, 210 + each * rows), 1400)


# A frame is known by its index and one of its columns, which outlast filtering and saving.
_CHARTS: list[tuple[tuple[str, ...], str, Callable[[pd.DataFrame], Chart]]] = [
    (("years",), "mean_error", _standard_errors),
    (("precision",), "years_for_mean", _years_needed),
    (("asset",), "mean_error", _intervals),
    (("nudged",), "change", _sensitivity),
    (("eigenportfolio",), "amplification", _eigenportfolios),
    (("history",), "weights", _simulated_weights),
    (("bars", "estimator"), "true_volatility", _minimum_variance),
    (("bars", "intensity"), "true_volatility", _shrinkage),
    (("asset",), "plug_in_weight", _compare_views),
    (("view", "value"), "weights", _sweep),
    (("view", "confidence"), "weights", _sweep),
]
