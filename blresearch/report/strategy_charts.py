"""Charts of one strategy: what it held, what it believed, and what came of that."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.errors import ConfigError
from blresearch.report import style
from blresearch.report.names import shorten
from blresearch.report.series import columns_as_lines, days, through_time
from blresearch.report.standings import dumbbells, intervals, rows_axis, rows_height
from blresearch.report.style import Chart, axis, chart, escape
from blresearch.report.subject import NothingToDrawError, Subject
from blresearch.report.tables import count

MOST_STACKED = 12
_MOST_DECISIONS = 600
_MOST_MODELS = 10
_DUST = 1e-9


def _labels(names: Any) -> list[str]:
    return [escape(name) for name in shorten(names, 32)]


def _title(subject: Subject, name: str, words: str) -> str:
    return f"{words}: {subject.label(name)}"


def _rows(subject: Subject, table: str, name: str, lacks: str) -> pd.DataFrame:
    rows = subject.record.table(table, name)
    if rows.empty:
        raise NothingToDrawError(f"The strategy {name!r} has no {lacks}. Choose another.")
    return rows


def _largest(sizes: pd.Series, most: int) -> pd.Index:
    """The labels of the `most` largest, in the order that they came in."""
    return sizes.index[np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:most])]


def _sampled(subject: Subject, name: str) -> tuple[pd.DataFrame, list[str]]:
    """Targets at evenly spaced decisions; and those dates, followed by the last day that they were held."""
    frame = subject.weights(name)
    frame = frame.iloc[np.unique(np.linspace(0, len(frame) - 1, _MOST_DECISIONS).round().astype(int))]
    end = max(subject.summary.end[name], frame.index[-1] + pd.Timedelta(days=1))
    return frame, days(np.append(frame.index, end.to_datetime64()))


def weights(subject: Subject, name: str, top: int | None = None) -> Chart:
    frame, x = _sampled(subject, name)
    values = frame.to_numpy()
    sizes = np.abs(values).mean(axis=0)
    held = np.flatnonzero(sizes > _DUST)
    if top is None:  # Slivers too thin to see would only fill the legend.
        top = MOST_STACKED if np.sort(sizes)[-MOST_STACKED:].sum() >= 0.1 * sizes.sum() else 0
    # While all fit, an asset has the same colour in every strategy.
    if len(sizes) > top:
        held = held[np.argsort(-sizes[held], kind="stable")]
    named, rest = held[:top], held[top:]
    looks = [
        (label, style.colour(asset if len(sizes) <= top else position), values[:, [asset]])
        for position, (asset, label) in enumerate(zip(named, _labels(frame.columns[named]), strict=True))
    ]
    looks.append((count(len(rest), "other" if top else "asset"), "#c2c9d4", values[:, rest]))
    looks.append(("cash", "#eee0ae", 1 - values.sum(axis=1, keepdims=True)))
    traces = []
    for group, (label, colour, parts) in enumerate(looks):
        sides = {"long": np.maximum(parts, 0).sum(axis=1), "short": np.minimum(parts, 0).sum(axis=1)}
        sides = {side: amounts for side, amounts in sides.items() if np.abs(amounts).max() > _DUST}
        for position, (side, amounts) in enumerate(sides.items()):
            trace = {"x": x, "y": np.append(amounts, amounts[-1]), "name": label, "stackgroup": side}
            trace |= {
                "mode": "lines",
                "fillcolor": style.translucent(colour, 1 if side == "long" else 0.6),
                "line": {"width": 0, "shape": "hv", "color": colour},
            }
            trace |= {"legendgroup": str(group), "showlegend": not position}
            if len(sides) == 2:  # One entry in the hover label, with the net weight.
                net = parts.sum(axis=1)
                shown = {"customdata": np.append(net, net[-1]), "hovertemplate": "%{customdata:.1%}"}
                trace |= {"hoverinfo": "skip"} if position else shown
            traces.append(trace)
    y = axis("Target weight", tickformat=",~%", hoverformat=".1%")
    return through_time(_title(subject, name, "Weights"), traces, y, height=420)


def holdings(subject: Subject, name: str, top: int = 25) -> Chart:
    frame, edges = _sampled(subject, name)
    sizes = frame.abs().mean()
    shown = frame[sizes[sizes > _DUST].nlargest(top).index]
    if shown.empty:
        raise NothingToDrawError(f"The strategy {name!r} never held an asset. Choose another.")
    values = shown.to_numpy().T
    most, short = np.abs(values).max(), values.min() < -_DUST
    scale = [[0, style.RED], [0.5, "white"], [1, style.BLUE]] if short else [[0, "white"], [1, style.BLUE]]
    trace = {"type": "heatmap", "x": edges, "y": _labels(shown.columns), "z": values, "colorscale": scale}
    trace |= {
        "zmin": -most if short else 0,
        "zmax": most,
        "hovertemplate": "%{y}: %{z:.2%}<br>%{x|%b %Y}<extra></extra>",
    }
    trace["colorbar"] = {"thickness": 10, "outlinewidth": 0, "tickformat": ",~%"}
    x, y = axis(type="date", showgrid=False), axis(type="category", autorange="reversed", dtick=1, ticks="")
    return chart(
        _title(subject, name, "Largest holdings"), [trace], x, y, height=100 + 16 * max(len(values), 6)
    )


def prior_posterior(subject: Subject, name: str, date: Any = None, top: int = 16) -> Chart:
    rows = _rows(subject, "expected_returns", name, "expected returns").dropna(subset="posterior")
    shift = (rows.posterior - rows.prior.fillna(rows.posterior)).abs()
    if date is None:
        dates = rows.date[shift > _DUST] if (shift > _DUST).any() else rows.date
    else:
        dates = rows.date[rows.date <= date]
    if dates.empty:
        when = "" if date is None else f" by {date:%Y-%m-%d}. Give a later date"
        raise (ConfigError if when else NothingToDrawError)(
            f"The strategy {name!r} had no expected returns{when}."
        )
    today = rows[rows.date == dates.max()]
    moves = shift[today.index]
    sizes = moves if (moves > _DUST).any() else (today.posterior - today.posterior.median()).abs()
    shown = today.loc[_largest(sizes, top)].sort_values("posterior", ascending=False)
    plugged = shown.prior.isna().all()
    ends = {
        "prior": shown.prior.to_numpy(),
        "mean plugged in" if plugged else "posterior": shown.posterior.to_numpy(),
    }
    traces = dumbbells(shown.asset, ends, style.BLUE)
    some = f" ({len(shown)} of {len(today):,} assets)" if len(shown) < len(today) else ""
    x = axis(f"Expected excess return a year, on {dates.max():%Y-%m-%d}{some}", tickformat=",~%")
    title = _title(subject, name, "Expected returns" if plugged else "Prior against posterior")
    height = rows_height(len(shown) - 2)
    return chart(title, traces, x, rows_axis(_labels(shown.asset)), showlegend=True, height=height)


def confidence(subject: Subject, name: str) -> Chart:
    rows = _rows(subject, "confidence", name, "views")
    frame = rows.pivot(index="date", columns="model", values="confidence")[rows.model.unique()]
    frame = frame[_largest(frame.mean().fillna(0), _MOST_MODELS)]
    traces = columns_as_lines(frame, _labels(frame), [style.colour(at) for at in range(frame.shape[1])])
    most = max(frame.fillna(0).max(axis=None), 0.01)
    y = axis("Confidence", tickformat=",~%", hoverformat=".1%", range=[-0.03 * most, 1.1 * most])
    return through_time(_title(subject, name, "Confidence"), traces, y)


def scorecard(subject: Subject, name: str) -> Chart:
    rows = subject.scorecard[subject.scorecard.strategy == name].dropna(subset="rank_correlation")
    if rows.empty:
        raise NothingToDrawError(
            f"The strategy {name!r} has no forecasts that could be scored. Choose another."
        )
    rows = rows.sort_values("rank_correlation", ascending=False, kind="stable")
    rows = rows.loc[_largest(rows.rank_correlation.abs(), 3 * _MOST_MODELS)]
    middle = rows.rank_correlation.to_numpy()
    reach = 2 * (rows.rank_correlation / rows.t_statistic).abs().to_numpy()
    hover = {"hovertext": [escape(model) for model in rows.model], "y": np.arange(len(rows))}
    hover["hovertemplate"] = "%{hovertext}: %{x:.3f}<extra></extra>"
    trace = intervals(middle, middle - reach, middle + reach, style.BLUE, **hover)
    x = axis("Rank correlation with the returns that followed", rangemode="tozero", zerolinewidth=2)
    title, y = _title(subject, name, "Forecast skill"), rows_axis(_labels(rows.model))
    return chart(title, [trace], x, y, showlegend=False, height=rows_height(len(rows) + 1, 0))


def attribution(subject: Subject, name: str) -> Chart:
    rows = _rows(subject, "attribution", name, "attribution")
    years = subject.record.returns[name].count() / subject.record.periods_per_year
    parts = rows.groupby("source", sort=False)["return"].sum() / years
    models = parts[parts.index.isin(subject.outlines[name]["models"])].abs()
    minor = models.index.difference(_largest(models, _MOST_MODELS))
    parts = parts.groupby(
        parts.index.where(~parts.index.isin(minor), f"{len(minor)} other models"), sort=False
    ).sum()
    amounts = np.append(parts, parts.sum())
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "x": amounts,
        "y": np.arange(len(amounts)),
        "measure": ["relative"] * len(parts) + ["total"],
        "hoverinfo": "skip",
        "connector": {"line": {"color": style.GREY, "width": 1}},
        "increasing": {"marker": {"color": style.GREEN}},
        "decreasing": {"marker": {"color": style.RED}},
        "totals": {"marker": {"color": style.MUTED}},
    }
    # The figures stand beside the names, as a bar may be too thin for one or end at the chart's edge.
    figures = (f"{amount:+.2%}".replace("-", "−") for amount in amounts.round(4) + 0.0)
    labels = zip(_labels([*parts.index, "net return"]), figures, strict=True)
    x = axis("Mean return a year, not compounded", tickformat=",~%")
    y = rows_axis([f"{label}  <b>{figure}</b>" for label, figure in labels])
    return chart(_title(subject, name, "Attribution"), [trace], x, y, showlegend=False)


def risk(subject: Subject, name: str) -> Chart:
    rows = subject.record.table("diagnostics", name).set_index("date")
    variances = rows[["claimed_volatility", "realised_volatility"]].dropna() ** 2
    if variances.empty:
        raise NothingToDrawError(f"The strategy {name!r} estimates no covariance. Choose another.")
    # One holding period may be a single bar, whose size says little of the risk.
    smooth = np.sqrt(variances.rolling("360D").mean())
    full = smooth.index >= smooth.index[0] + pd.Timedelta(days=330)
    smooth = smooth[full] if full.mean() > 0.5 else smooth
    traces = columns_as_lines(smooth, ["claimed", "realised"], [style.BLUE, style.RED])
    y = axis("Volatility over the past year", tickformat=",~%", hoverformat=".1%", rangemode="tozero")
    return through_time(_title(subject, name, "Claimed against realised risk"), traces, y)
