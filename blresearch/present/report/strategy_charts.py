"""Charts of one strategy: what it believed, what came of that, and its exposures under a factor model."""

import re
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, axis, chart, escape
from blresearch.present.document import Block, figures_of
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.history import years_in_words
from blresearch.present.tables import number
from blresearch.results.attribution import COSTS, SPECIFIC
from blresearch.results.measures import volatility

_MOST_MODELS = 10
_DUST = 1e-9
_LEAST_SHOWN = 5e-5  # A smaller annual return would be written as 0.00%.
_MOST_BARS = 14
_MOST_LINES = 8
_STATISTICAL = "statistical"


def title_of(run: FeaturedRun, name: str, words: str) -> str:
    """The title of a chart of one strategy."""
    return f"{words}: {run.label(name)}"


def _rows(run: FeaturedRun, table: str, name: str, lacks: str) -> pd.DataFrame:
    rows = run.record.table(table, name)
    if rows.empty:
        raise NothingToDrawError(f"The strategy {name!r} has no {lacks}. Choose another.")
    return rows


def _largest(sizes: pd.Series, most: int) -> pd.Index:
    """The labels of the `most` largest, in the order that they came in."""
    return sizes.index[np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:most])]


def prior_posterior(run: FeaturedRun, name: str, date: Any = None, top: int = 16) -> Chart:
    rows = _rows(run, "expected_returns", name, "expected returns").dropna(subset="posterior")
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
    traces = charts.dumbbells(shown.asset, ends, charts.BLUE)
    some = f" ({len(shown)} of {len(today):,} assets)" if len(shown) < len(today) else ""
    x = charts.percent_axis(f"Expected excess return a year, on {dates.max():%Y-%m-%d}{some}")
    title = title_of(run, name, "Expected returns" if plugged else "Prior against posterior")
    height = charts.rows_height(len(shown) - 2)
    return chart(
        title, traces, x, charts.rows_axis(charts.labels_of(shown.asset)), showlegend=True, height=height
    )


def confidence(run: FeaturedRun, name: str) -> Chart:
    rows = _rows(run, "confidence", name, "views")
    frame = rows.pivot(index="date", columns="model", values="confidence")[rows.model.unique()]
    frame = frame[_largest(frame.mean().fillna(0), _MOST_MODELS)]
    traces = charts.columns_as_lines(
        frame, charts.labels_of(frame), [run.model_colours[model] for model in frame]
    )
    most = max(frame.fillna(0).max(axis=None), 0.01)
    y = charts.percent_axis("Confidence", hoverformat=".1%", range=[-0.03 * most, 1.1 * most])
    return charts.through_time(title_of(run, name, "Confidence"), traces, y)


def scorecard(run: FeaturedRun, name: str) -> Chart:
    rows = run.scores(name).dropna(subset="rank_correlation")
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
    trace = charts.intervals(middle, middle - reach, middle + reach, charts.BLUE, **hover)
    x = axis("Rank correlation with later returns", rangemode="tozero", zerolinewidth=2)
    title, y = title_of(run, name, "Forecast skill"), charts.rows_axis(charts.labels_of(rows.index))
    return chart(title, [trace], x, y, showlegend=False, height=charts.rows_height(len(rows) + 1, 0))


def _sources(run: FeaturedRun, name: str) -> list[tuple[str, float]]:
    """The mean annual return by source, with the scorecard's figure for each model and the summary's costs.

    The stored attribution has each model's tilt before constraints, which can be many times its share.
    """
    rows = _rows(run, "attribution", name, "attribution")
    codes, sources = rows.source.factorize()
    totals = np.bincount(codes, rows["return"].to_numpy()) / run.years(name)
    stored = dict(zip(sources.tolist(), totals.tolist(), strict=True))
    shares = run.scores(name).contribution.dropna()
    major = _largest(shares.abs(), _MOST_MODELS)
    models = list(shares[major].items())
    if len(major) < len(shares):
        models.append((f"{len(shares) - len(major)} other models", shares.drop(major).sum()))
    last = [("unfilled orders", stored["unfilled"])] if "unfilled" in stored else []
    last.append(("costs", -run.summary.cost[name]))
    first, base = ("prior portfolio" if "prior" in stored else "portfolio"), totals[0]
    rest = totals.sum() - base - sum(amount for _, amount in [*models, *last])
    if not models and "prior" in stored and len(run.scores(name)):  # One of a large study's many.
        return [(first, base), ("all models, constraints", rest), *last]
    if not models or abs(rest) < _LEAST_SHOWN:
        return [(first, base + rest), *models, *last]
    return [(first, base), *models, ("constraints, other", rest), *last]


def attribution(run: FeaturedRun, name: str) -> Chart:
    if pd.notna(run.summary.ruined[name]):  # Its last period's parts can be any size, and of any sign.
        raise NothingToDrawError(f"The strategy {name!r} was ruined, so it has no annual return to split.")
    sources, parts = zip(*_sources(run, name), strict=True)
    mean, compound = sum(parts), run.summary.annual_return[name]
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
        "connector": {"line": {"color": charts.GREY, "width": 1}},
        "increasing": {"marker": {"color": charts.GREEN}},
        "decreasing": {"marker": {"color": charts.RED}},
        "totals": {"marker": {"color": charts.MUTED}},
    }
    # The figures stand beside the names, as a bar may be too thin for one or end at the chart's edge.
    figures = (number(amount, "+.2%").text for amount in amounts)
    y = charts.rows_axis(
        [f"{label}  <b>{figure}</b>" for label, figure in zip(charts.labels_of(names), figures, strict=True)]
    )
    x = charts.percent_axis("Return a year")
    return chart(title_of(run, name, "Attribution"), [trace], x, y, showlegend=False)


def risk(run: FeaturedRun, name: str) -> Chart:
    returns, periods = run.record.returns[name].dropna(), run.record.periods_per_year
    claims = run.claims[name][returns.index]
    if claims.isna().all():
        raise NothingToDrawError(f"The strategy {name!r} estimates no covariance. Choose another.")
    bars = max(min(round(periods), len(returns) // 2), 2)
    trailing = [np.sqrt((claims**2).rolling(bars).mean()), volatility(returns.rolling(bars), periods)]
    if len(both := pd.concat(trailing, axis=1).dropna()) < 2:
        raise NothingToDrawError(
            f"The strategy {name!r} has too few returns to follow its risk through time."
        )
    traces = charts.columns_as_lines(both, ["claimed", "realised"], [charts.BLUE, charts.RED])
    title = f"Volatility over {years_in_words(bars / periods)}"
    y = charts.percent_axis(title, hoverformat=".1%", rangemode="tozero")
    return charts.through_time(title_of(run, name, "Claimed against realised risk"), traces, y)


def factor_blocks(run: FeaturedRun, name: str) -> list[Block | None]:
    """These charts for the tab of one strategy. They are None unless it has a factor model."""
    relative = run.table("factor_exposures", name).benchmark_exposure.any()
    less = " less its own benchmark's" if relative else ""
    drawn = figures_of(run, name)
    return [
        drawn(
            factor_attribution,
            "Factor attribution",
            "Against the strategy's own benchmark, or cash if it has none. The bars sum to the totals. "
            "Specific is what the factors do not explain: the choice of assets.",
            wide=True,
        ),
        drawn(exposures, "Factor exposures", f"The portfolio's exposure{less}, for the largest bets."),
        drawn(
            category_exposures, "Category exposures", f"The portfolio's weight{less}, for the largest bets."
        ),
    ]


def _factor_rows(run: FeaturedRun, table: str, name: str) -> pd.DataFrame:
    rows = run.table(table, name)
    if rows.empty:
        raise NothingToDrawError(
            f"The strategy {name!r} has no factor model. Give it covariance=FactorRisk()."
        )
    return rows


def _family(factor: str) -> str:
    """The category of a factor such as "sector: Energy". Any other but a statistical one stands alone."""
    return _STATISTICAL if re.fullmatch(rf"{_STATISTICAL} \d+", factor) else factor.partition(": ")[0]


def _by_family(rows: pd.DataFrame, years: float, realised_risk: float) -> pd.DataFrame:
    """Each family's annual active return, and its part of the claimed and the realised tracking error.

    The realised parts are shares of `realised_risk`, in the proportions that the holding periods show.
    """
    families = rows.factor.map({factor: _family(factor) for factor in rows.factor.unique()})
    returns, risks = (
        rows.groupby([rows.date, families], sort=False)[column].sum().unstack(fill_value=0.0)
        for column in ("active_return", "active_risk")
    )
    # A part of a deviation is its covariance with the whole, over the whole's deviation.
    claimed = risks.mul(risks.sum(axis=1), axis=0).mean()
    surprises = returns - returns.mean()
    realised = surprises.mul(surprises.sum(axis=1), axis=0).sum()
    parts = pd.DataFrame({"return": returns.sum() / years, "claimed": claimed, "realised": realised})
    parts["claimed"] /= np.sqrt(max(claimed.sum(), _DUST**2))
    parts["realised"] *= realised_risk / max(realised.sum(), _DUST**2)
    factors = parts.drop([SPECIFIC, COSTS])
    factors = factors.loc[factors.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    if len(factors) > _MOST_BARS:
        minor = factors.iloc[_MOST_BARS - 1 :]
        factors = pd.concat(
            [factors.iloc[: _MOST_BARS - 1], minor.sum().to_frame(f"{len(minor)} other factors").T]
        )
    return pd.concat([factors, parts.loc[[SPECIFIC, COSTS]], parts.sum().to_frame("total").T])


def factor_attribution(run: FeaturedRun, name: str) -> Chart:
    """Active return beside active risk, by family of factors."""
    years = run.record.returns[name].count() / run.record.periods_per_year
    relative = _factor_rows(run, "factor_exposures", name).benchmark_exposure.any()
    realised = run.risks.loc[name, "realised_tracking_error" if relative else "realised_volatility"]
    parts = _by_family(_factor_rows(run, "factor_attribution", name), years, realised)
    if parts.abs().max(axis=None) < _DUST:
        raise NothingToDrawError(f"The strategy {name!r} holds its benchmark. Choose another.")
    labels = charts.labels_of(parts.index)
    over, risk = ("its own benchmark", "tracking error") if relative else ("cash", "volatility")

    def bars(column: str, legend: str, colour: str, **settings: Any) -> dict[str, Any]:
        return {
            "type": "bar",
            "orientation": "h",
            "x": parts[column].to_numpy(),
            "y": np.arange(len(parts)),
            "name": legend,
            "marker": {"color": colour},
            "hovertext": labels,
            "hovertemplate": "%{hovertext}: %{x:.2%}",
        } | settings

    traces = [
        bars("return", "active return", charts.GREEN, width=0.6, offset=-0.3),
        bars("claimed", "claimed risk", charts.BLUE, xaxis="x2", width=0.35, offset=-0.35),
        bars("realised", "realised risk", charts.RED, xaxis="x2", width=0.35, offset=0),
    ]
    return chart(
        title_of(run, name, "Factor attribution"),
        traces,
        charts.percent_axis(f"Mean return a year over {over}", domain=[0, 0.47]),
        charts.rows_axis(labels),
        xaxis2=charts.percent_axis(f"Part of the {risk}", domain=[0.53, 1], anchor="y"),
        barmode="overlay",
        showlegend=True,
        height=charts.rows_height(len(parts) + 6),
    )


def exposures(run: FeaturedRun, name: str, factors: list[str] | None = None) -> Chart:
    """Active exposures to some `factors`: by default, the largest to the market and the styles."""
    frame = _active(run, name)
    if factors is None:
        frame = _largest_exposures(frame[[factor for factor in frame if _family(factor) == factor]], name)
    else:
        for unknown in (factor for factor in factors if factor not in frame):
            raise ConfigError(
                f"The strategy {name!r} has no factor {unknown!r}. {suggestion(unknown, frame)}"
            )
        frame = frame[factors]
    y = axis("Active exposure", hoverformat=".3f", rangemode="tozero")
    return charts.through_time(title_of(run, name, "Factor exposures"), _lines(frame, frame.columns), y)


def category_exposures(run: FeaturedRun, name: str) -> Chart:
    """The largest active weights in categories, such as sectors."""
    frame = _active(run, name)
    frame = _largest_exposures(frame[[factor for factor in frame if ": " in factor]], name)
    alone = len(set(map(_family, frame))) == 1
    labels = [factor.partition(": ")[2] if alone else factor for factor in frame]
    y = charts.percent_axis("Active weight", hoverformat=".1%", rangemode="tozero")
    return charts.through_time(title_of(run, name, "Category exposures"), _lines(frame, labels), y)


def _active(run: FeaturedRun, name: str) -> pd.DataFrame:
    rows = _factor_rows(run, "factor_exposures", name)
    return rows.pivot(index="date", columns="factor", values="active_exposure")[rows.factor.unique()]


def _largest_exposures(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    sizes = frame.abs().mean()
    if not (sizes > _DUST).any():
        raise NothingToDrawError(f"The strategy {name!r} has no such active exposures. Choose another.")
    return frame[sizes.nlargest(_MOST_LINES).index]


def _lines(frame: pd.DataFrame, labels: Any) -> list[dict[str, Any]]:
    return charts.columns_as_lines(
        frame, charts.labels_of(labels), [charts.colour(at) for at in range(frame.shape[1])]
    )
