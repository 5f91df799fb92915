"""Charts of one strategy: what it believed, and what came of that."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError
from blresearch.present import style
from blresearch.present.report.history import years_in_words
from blresearch.present.report.series import columns_as_lines, through_time
from blresearch.present.report.standings import dumbbells, intervals, rows_axis, rows_height
from blresearch.present.report.subject import NothingToDrawError, Subject
from blresearch.present.style import Chart, axis, chart, escape
from blresearch.present.tables import number
from blresearch.results.measures import volatility
from blresearch.results.names import shorten

_MOST_MODELS = 10
_DUST = 1e-9
_LEAST_SHOWN = 5e-5  # A smaller annual return would be written as 0.00%.


def labels_of(names: Any) -> list[str]:
    """Names of assets or models, short and escaped for a chart."""
    return [escape(name) for name in shorten(names, 32)]


def title_of(subject: Subject, name: str, words: str) -> str:
    """The title of a chart of one strategy."""
    return f"{words}: {subject.label(name)}"


def _rows(subject: Subject, table: str, name: str, lacks: str) -> pd.DataFrame:
    rows = subject.record.table(table, name)
    if rows.empty:
        raise NothingToDrawError(f"The strategy {name!r} has no {lacks}. Choose another.")
    return rows


def _largest(sizes: pd.Series, most: int) -> pd.Index:
    """The labels of the `most` largest, in the order that they came in."""
    return sizes.index[np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:most])]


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
    title = title_of(subject, name, "Expected returns" if plugged else "Prior against posterior")
    height = rows_height(len(shown) - 2)
    return chart(title, traces, x, rows_axis(labels_of(shown.asset)), showlegend=True, height=height)


def confidence(subject: Subject, name: str) -> Chart:
    rows = _rows(subject, "confidence", name, "views")
    frame = rows.pivot(index="date", columns="model", values="confidence")[rows.model.unique()]
    frame = frame[_largest(frame.mean().fillna(0), _MOST_MODELS)]
    traces = columns_as_lines(frame, labels_of(frame), [subject.model_colours[model] for model in frame])
    most = max(frame.fillna(0).max(axis=None), 0.01)
    y = axis("Confidence", tickformat=",~%", hoverformat=".1%", range=[-0.03 * most, 1.1 * most])
    return through_time(title_of(subject, name, "Confidence"), traces, y)


def scorecard(subject: Subject, name: str) -> Chart:
    rows = subject.scores(name).dropna(subset="rank_correlation")
    if rows.empty:
        raise NothingToDrawError(
            f"The strategy {name!r} has no forecasts that could be scored. Choose another."
        )
    rows = rows.sort_values("rank_correlation", ascending=False, kind="stable")
    rows = rows.loc[_largest(rows.rank_correlation.abs(), 3 * _MOST_MODELS)]
    middle = rows.rank_correlation.to_numpy()
    reach = 2 * rows.standard_error.to_numpy()
    hover = {"hovertext": [escape(model) for model in rows.index], "y": np.arange(len(rows))}
    hover["hovertemplate"] = "%{hovertext}: %{x:.3f}<extra></extra>"
    trace = intervals(middle, middle - reach, middle + reach, style.BLUE, **hover)
    x = axis("Rank correlation with later returns", rangemode="tozero", zerolinewidth=2)
    title, y = title_of(subject, name, "Forecast skill"), rows_axis(labels_of(rows.index))
    return chart(title, [trace], x, y, showlegend=False, height=rows_height(len(rows) + 1, 0))


def _sources(subject: Subject, name: str) -> list[tuple[str, float]]:
    """The mean annual return by source, with the scorecard's figure for each model and the summary's costs.

    The stored attribution has each model's tilt before constraints, which can be many times its share.
    """
    rows = _rows(subject, "attribution", name, "attribution")
    codes, sources = rows.source.factorize()
    totals = np.bincount(codes, rows["return"].to_numpy()) / subject.years(name)
    stored = dict(zip(sources.tolist(), totals.tolist(), strict=True))
    shares = subject.scores(name).contribution.dropna()
    major = _largest(shares.abs(), _MOST_MODELS)
    models = list(shares[major].items())
    if len(major) < len(shares):
        models.append((f"{len(shares) - len(major)} other models", shares.drop(major).sum()))
    last = [("unfilled orders", stored["unfilled"])] if "unfilled" in stored else []
    last.append(("costs", -subject.summary.cost[name]))
    first, base = ("prior portfolio" if "prior" in stored else "portfolio"), totals[0]
    rest = totals.sum() - base - sum(amount for _, amount in [*models, *last])
    if not models and "prior" in stored and len(subject.scores(name)):  # One of a large study's many.
        return [(first, base), ("all models, constraints", rest), *last]
    if not models or abs(rest) < _LEAST_SHOWN:
        return [(first, base + rest), *models, *last]
    return [(first, base), *models, ("constraints, other", rest), *last]


def attribution(subject: Subject, name: str) -> Chart:
    if pd.notna(subject.summary.ruined[name]):  # Its last period's parts can be any size, and of any sign.
        raise NothingToDrawError(f"The strategy {name!r} was ruined, so it has no annual return to split.")
    sources, parts = zip(*_sources(subject, name), strict=True)
    mean, compound = sum(parts), subject.summary.annual_return[name]
    amounts = np.array([*parts, mean, compound - mean, compound])
    names = [*sources, "mean return", "compounding", "compound return"]
    measures = ["relative"] * len(parts) + ["total", "relative", "total"]
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "x": amounts,
        "y": np.arange(len(amounts)),
        "measure": measures,
        "hoverinfo": "skip",
        "connector": {"line": {"color": style.GREY, "width": 1}},
        "increasing": {"marker": {"color": style.GREEN}},
        "decreasing": {"marker": {"color": style.RED}},
        "totals": {"marker": {"color": style.MUTED}},
    }
    # The figures stand beside the names, as a bar may be too thin for one or end at the chart's edge.
    figures = (number(amount, "+.2%").text for amount in amounts)
    y = rows_axis(
        [f"{label}  <b>{figure}</b>" for label, figure in zip(labels_of(names), figures, strict=True)]
    )
    x = axis("Return a year", tickformat=",~%")
    return chart(title_of(subject, name, "Attribution"), [trace], x, y, showlegend=False)


def risk(subject: Subject, name: str) -> Chart:
    returns, periods = subject.record.returns[name].dropna(), subject.record.periods_per_year
    claims = subject.claims[name][returns.index]
    if claims.isna().all():
        raise NothingToDrawError(f"The strategy {name!r} estimates no covariance. Choose another.")
    bars = max(min(round(periods), len(returns) // 2), 2)
    trailing = [np.sqrt((claims**2).rolling(bars).mean()), volatility(returns.rolling(bars), periods)]
    if len(both := pd.concat(trailing, axis=1).dropna()) < 2:
        raise NothingToDrawError(
            f"The strategy {name!r} has too few returns to follow its risk through time."
        )
    traces = columns_as_lines(both, ["claimed", "realised"], [style.BLUE, style.RED])
    title = f"Volatility over {years_in_words(bars / periods)}"
    y = axis(title, tickformat=",~%", hoverformat=".1%", rangemode="tozero")
    return through_time(title_of(subject, name, "Claimed against realised risk"), traces, y)
