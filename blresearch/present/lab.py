"""A chart for each of the lab's frames."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError
from blresearch.present.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SECOND,
    Chart,
    Settings,
    Trace,
    axis,
    bars,
    category_axis,
    colour,
    curve,
    escape,
    escaped,
    heatmap,
    padded,
    panels,
    percent_axis,
    titled,
    titled_height,
    to_figure,
    translucent,
)

_MOST_LINES = 8
_percent = partial(percent_axis, tickformat=",.1~%", hoverformat=",.2%")


def plot(frame: pd.DataFrame) -> Any:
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
                    return to_figure(draw(frame))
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
        traces.append(curve(legend, margin, shade, cliponaxis=False, **extra))
    return titled(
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
            bars(name.capitalize(), years, shade, text=text, textposition="outside", cliponaxis=False)
        )
    meaning = "one standard error" if np.isnan(first.level) else f"half the {first.level:.0%} interval"
    return titled(
        "Years of history needed for a given precision",
        f"For an asset with {first.volatility:.0%} volatility. The precision is {meaning}",
        traces,
        axis("Years", tickformat=",~f"),
        category_axis("Precision, a year", autorange="reversed"),
        height=titled_height(len(frame), 44),
    )


def _intervals(frame: pd.DataFrame) -> Chart:
    frame, traces = frame.sort_values("mean"), []
    for name, shade, panel in (("mean", ORANGE, {}), ("volatility", BLUE, SECOND)):
        above, below = frame[f"{name}_high"] - frame[name], frame[name] - frame[f"{name}_low"]
        errors = {"array": above.tolist(), "arrayminus": below.tolist(), "color": shade, "width": 0}
        dots = {"type": "scatter", "mode": "markers", "x": frame[name].tolist(), "y": escaped(frame.index)}
        traces.append(dots | {"name": name, "marker": {"color": shade, "size": 7}, "error_x": errors} | panel)
    # The same width of scale in both panels, so that the lengths of their intervals can be compared.
    ends = [(frame[f"{name}_low"].min(), frame[f"{name}_high"].max()) for name in ("mean", "volatility")]
    half = 0.55 * max(high - low for low, high in ends)
    starts = [sum(ends[0]) / 2 - half, max(sum(ends[1]) / 2 - half, 0)]
    left, right = (_percent(range=[start, start + 2 * half]) for start in starts)
    return panels(
        "What the history says about each asset",
        f"Annual estimates with their {frame.level.iloc[0]:.0%} intervals. Both panels are on the same scale",
        traces,
        ("Mean", "Volatility"),
        (left, right),
        category_axis(showgrid=True, range=[-0.7, len(frame) - 0.3]),
        height=titled_height(len(frame)),
        showlegend=False,
    )


def _sensitivity(frame: pd.DataFrame) -> Chart:
    step, turnover = frame["step"].iloc[0], frame["turnover"].max()
    return titled(
        f"{'Raising' if step > 0 else 'Lowering'} one expected return by {abs(step):.2%} trades up to "
        f"{turnover:,.0%} of the portfolio",
        "Each row nudges one asset's expected return. Cells show the change in each weight",
        [heatmap(frame["change"], ".0%" if turnover > 0.5 else ".1%")],
        category_axis("Weight of"),
        category_axis("Expected return of", autorange="reversed"),
        height=titled_height(len(frame) + 3, 18),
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
    cells = heatmap(frame["weights"], ".2f")
    return panels(
        f"The quietest combination of assets amplifies errors {worst}",
        "How far an error in expected returns moves the optimal position, relative to the most volatile",
        [bars("Amplification", finite.fillna(0), BLUE, **shown), cells | SECOND],
        ("Amplification", "Weights"),
        (axis(range=padded(finite.fillna(1).to_frame())), category_axis()),
        category_axis("Eigenportfolio and its volatility", autorange="reversed"),
        height=titled_height(len(frame) + 3, 18),
        showlegend=False,
    )


def _simulated_weights(frame: pd.DataFrame) -> Chart:
    weights, labels = frame["weights"], escaped(frame["weights"].columns)
    parts = ("lowerfence", "q1", "median", "q3", "upperfence")
    quantiles = dict(
        zip(parts, np.quantile(weights, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0).tolist(), strict=True)
    )
    box = {"type": "box", "orientation": "h", "y": labels, "line": {"color": BLUE, "width": 1.5}}
    best = {"type": "scatter", "mode": "markers", "x": frame["best_weights"].iloc[0].tolist(), "y": labels}
    claimed, true, possible = (frame[f"{kind}_sharpe"].median() for kind in ("claimed", "true", "best"))
    return titled(
        f"Plug-in weights from {len(frame):,} histories of one market",
        f"The median Sharpe ratio is claimed as {claimed:.2f} and is truly {true:.2f}. "
        f"The best weights have {possible:.2f}",
        [
            box | quantiles | {"name": "Plug-in: middle 50% and 90%", "fillcolor": translucent(BLUE, 0.2)},
            best | {"name": "Best weight", "marker": {"color": ORANGE, "size": 10, "symbol": "diamond"}},
        ],
        _percent("Weight"),
        category_axis(autorange="reversed"),
        height=titled_height(len(labels)),
    )


def _claimed_and_true(frame: pd.DataFrame, level: str, pattern: str) -> list[Trace]:
    """A pair of lines for each value of one level of the index, and the least volatility possible."""
    traces = []
    for position, (value, rows) in enumerate(frame.groupby(level, sort=False)):
        name, rows = escape(pattern.format(value)), rows.droplevel(level)
        traces += [
            curve(f"{name}: true", rows.true_volatility, colour(position)),
            curve(f"{name}: claimed", rows.claimed_volatility, colour(position), "dot"),
        ]
    best = frame.best_volatility.droplevel(level)
    best = best[~best.index.duplicated()]
    return [curve("Best possible", best, INK, "dash", mode="lines" if len(best) > 1 else "markers"), *traces]


def _in_years(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with years in the place of bars in its index."""
    return (
        frame.droplevel("bars")
        .set_index(frame["years"].round(2).to_numpy(), append=True)
        .rename_axis([frame.index.names[1], "history"])
    )


def _minimum_variance(frame: pd.DataFrame) -> Chart:
    frame = _in_years(frame)
    return titled(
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
    dots = {"type": "scatter", "mode": "markers", "x": chosen.tolist(), "y": heights, "marker": marker}
    return titled(
        "What shrinkage does to the risk of minimum variance",
        "Means over simulated histories. An intensity of zero is the sample, and one is the target",
        [*_claimed_and_true(frame, "history", "{:g} years"), dots | {"name": "Estimated intensity"}],
        axis("Shrinkage intensity", zeroline=False),
        _percent("Volatility, a year"),
    )


def _compare_views(frame: pd.DataFrame) -> Chart:
    series = (
        ("Market", "prior", "benchmark", GREY),
        ("Black-Litterman", "posterior", "weight", BLUE),
        ("Plug-in", "plug_in_mean", "plug_in_weight", ORANGE),
    )
    traces = []
    for name, mean, weight, shade in series:
        shown = {
            "legendgroup": name,
            "textposition": "outside" if len(frame) <= 12 else "none",
            "cliponaxis": False,
        }
        traces += [
            bars(name, frame[mean], shade, texttemplate="%{x:.1%}", **shown),
            bars(name, frame[weight], shade, texttemplate="%{x:.0%}", showlegend=False, **shown, **SECOND),
        ]
    blended, plugged = ((frame[name] - frame.benchmark).abs().sum() for name in ("weight", "plug_in_weight"))
    return panels(
        "The same views, blended and plugged straight in",
        f"From the market portfolio, Black-Litterman trades {blended:,.0%} and the plug-in {plugged:,.0%}",
        traces,
        ("Expected excess return", "Weight"),
        (
            _percent(range=padded(frame[[each[1] for each in series]])),
            _percent(range=padded(frame[[each[2] for each in series]])),
        ),
        category_axis(autorange="reversed"),
        height=titled_height(len(frame), 54 if len(frame) <= 12 else 26),
    )


def _sweep(frame: pd.DataFrame) -> Chart:
    views, setting = frame.index.unique("view"), frame.index.names[1]
    if len(views) > 1:
        raise DataError("The frame sweeps several views. Plot one at a time.")
    blended, plugged = (frame[part].droplevel("view") for part in ("weights", "plug_in_weights"))
    movement = np.ptp(blended.to_numpy(), axis=0) + np.ptp(plugged.to_numpy(), axis=0)
    shown = np.sort(np.argsort(-movement.round(10), kind="stable")[:_MOST_LINES])
    traces = []
    for position, at in enumerate(shown):
        name, shade = escape(blended.columns[at]), colour(position)
        traces += [
            curve(name, blended.iloc[:, at], shade, legendgroup=name),
            curve(name, plugged.iloc[:, at], shade, legendgroup=name, showlegend=False, **SECOND),
        ]
    across = _percent(
        "The view's return, a year" if setting == "value" else "Confidence in the view", zeroline=False
    )
    some = (
        f". Showing the {len(shown)} of {len(movement)} assets that move most"
        if len(shown) < len(movement)
        else ""
    )
    return panels(
        f"Weights as the {'size of' if setting == 'value' else 'confidence in'} one view changes",
        f"The view is on {escape(views[0])}{some}",
        traces,
        ("Black-Litterman", "Views plugged straight in"),
        (across, across),
        _percent("Weight"),
    )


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
