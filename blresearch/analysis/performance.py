"""What the report measures of a run beyond its stored tables: through time, by source, and across a grid.

`returns` are per bar, as a frame of date by strategy or as one of its columns. Results are annual decimals.
"""

import re

import numpy as np
import pandas as pd

from blresearch.analysis.inference.comparison import trackers
from blresearch.core.arrays import Array
from blresearch.results import Record, measures
from blresearch.results.measures import annualised, sharpe_ratio, volatility

_MONTH = pd.Timedelta(days=365.25 / 12)
_LEAST_VARIANCE = 1e-18
_STATISTICAL = "statistical"
_TRAILING = {"1 month": 1, "3 months": 3, "Year to date": 0, "1 year": 12}
_TRAILING |= {f"{years} years": 12 * years for years in (3, 5, 10)}


def ranking(record: Record, metric: str) -> pd.Series:
    """Each strategy's `metric`, from the best down. The ruined and mere trackers have none, and come last."""
    summary = record.summary()
    scores = summary[metric].where(summary.ruined.isna())
    if metric == "information_ratio":
        scores = scores.mask(scores.index.isin(trackers(record)))
    return scores.sort_values(ascending=False, kind="stable")


def shown_summary(record: Record) -> pd.DataFrame:
    """The summary with `one_way_turnover`, and without the annual figures of a life that ruin cut short."""
    summary = record.summary()
    cut = ("excess_return", "volatility", "tracking_error", "cvar", "beta")
    blanked = {column: summary[column].where(summary.ruined.isna()) for column in cut}
    return summary.assign(one_way_turnover=summary.turnover / 2, **blanked)


def key_figures(record: Record, benchmark: pd.DataFrame) -> pd.DataFrame:
    """`shown_summary`, with the mean `net_exposure`, and two figures against one `benchmark_returns`."""
    summary, excess = shown_summary(record), record.excess_returns
    market = benchmark.excess_return.reindex(excess.index).to_numpy()
    return summary.assign(
        net_exposure=1 - record.wide("cash", "diagnostics").mean(),
        market_lead=record.periods_per_year
        * excess.sub(market, axis=0).mean(skipna=False).where(summary.ruined.isna()),
        market_beta=[measures.beta(each, market) for each in excess.to_numpy().T],
    )


def index_figures(record: Record, benchmark: pd.DataFrame) -> dict[str, float]:
    """The summary's main figures, for `benchmark_returns` that are no strategy's."""
    net, excess, periods = benchmark["return"], benchmark.excess_return, record.periods_per_year
    wealth = growth(net).to_numpy()
    return {
        "annual_return": wealth[-1] ** (1 / years_lived(record).max()) - 1,
        "volatility": volatility(net, periods),
        "sharpe": sharpe_ratio(*annualised(excess.mean(), excess.std(), periods)),
        "max_drawdown": measures.below_peak(wealth).min(),
    }


def years_lived(record: Record) -> pd.Series:
    """The length of each strategy's history, as its summary reckons it, or in bars if it never traded."""
    traded = record.wide("turnover")
    return (traded.sum() / record.summary().turnover).fillna(traded.count() / record.periods_per_year)


def benchmark_returns(record: Record, name: str) -> pd.DataFrame:
    """By date, the `return` and `excess_return` of a strategy's benchmark."""
    rows = record.table("returns", name).set_index("date")
    net = rows.benchmark_return
    return pd.DataFrame({"return": net, "excess_return": net - rows["return"] + rows.excess_return}).dropna()


def trading_cost(record: Record, name: str) -> float:
    """The part of a strategy's annual cost that is paid on trades, and not on financing."""
    trading, financing = record.table("returns", name)[["cost", "financing"]].sum()
    return record.summary().cost[name] * trading / (trading + financing) if trading > 0 else 0.0


def leverage_before(record: Record, name: str, date: pd.Timestamp) -> float:
    """The sum of absolute weights in the last targets that a strategy traded to before a date."""
    weights = record.weights[name]
    return weights[record.trade_dates[weights.index] < date].iloc[-1].abs().sum()


# Through time.


def growth(returns: pd.DataFrame) -> pd.DataFrame:
    """The value of 1."""
    return (1 + returns).cumprod()


def monthly_returns(returns: pd.Series) -> pd.DataFrame:
    """Year by month from 1 to 12: the compound return of the bars that are dated in it."""
    months = (1 + returns).groupby([returns.index.year, returns.index.month]).prod(min_count=1) - 1
    return months.unstack().reindex(columns=range(1, 13))


def trailing_returns(record: Record, returns: pd.DataFrame) -> pd.DataFrame:
    """Series by period, up to the last date. Over more than a year they are annual. NaN after ruin.

    A period is left out if the study, or the length of its bars, cannot give it.
    """
    dates, last = record.dates, record.dates[-1]
    wealth = np.vstack([np.ones(returns.shape[1]), np.cumprod(1 + returns.to_numpy(), axis=0)])
    final, found = np.where(wealth[-1] > 0, wealth[-1], np.nan), {}
    next_bar = last + (pd.offsets.BDay() if record.periods_per_year < 300 else pd.offsets.Day())
    whole_months = record.periods_per_year < 13 or next_bar.month != last.month
    for period, months in _TRAILING.items():
        start = last - pd.DateOffset(months=months or last.month)
        start += pd.offsets.MonthEnd(0) if whole_months or not months else pd.Timedelta(0)
        if start >= dates[0] and (months or 12) * record.periods_per_year >= 12:
            before = wealth[dates.searchsorted(start, "right") - 1]
            found[period] = (final / np.where(before > 0, before, np.nan)) ** (12 / max(months, 12)) - 1
    found["Whole study"] = final ** (1 / max(years_lived(record).max(), 1)) - 1
    return pd.DataFrame(found, returns.columns)


def relative_growth(returns: pd.DataFrame, benchmarks: pd.DataFrame) -> pd.DataFrame:
    """Wealth over the benchmark's. NaN once either is ruined."""
    relative = ((1 + returns) / (1 + benchmarks).where(benchmarks > -1)).cumprod()
    return relative.where(relative > 0)


def drawdown(returns: pd.DataFrame) -> pd.DataFrame:
    """How far wealth is below its last peak, as a negative share of it."""
    return growth(returns).apply(measures.below_peak, raw=True)


def deepest_drawdowns(record: Record, names: list[str], top: int) -> pd.DataFrame:
    """The `top` deepest falls of some strategies, with the months from each peak to trough and recovery."""
    falls = measures.drawdowns(record.returns[names], record.dates[0], top)
    return falls.assign(
        months_down=(falls.trough - falls.peak) / _MONTH, months_under=(falls.recovery - falls.peak) / _MONTH
    )


def rolling_sharpe(excess: pd.DataFrame, bars: int, periods_per_year: float) -> pd.DataFrame:
    """The Sharpe ratio of the last so many `bars`, from the first full window on."""
    trailing = excess.rolling(bars)
    return sharpe_ratio(*annualised(trailing.mean(), trailing.std(), periods_per_year)).iloc[bars - 1 :]


def rolling_volatility(returns: pd.DataFrame, bars: int, periods_per_year: float) -> pd.DataFrame:
    """The same for the volatility. Of active returns, it is the tracking error."""
    return volatility(returns.rolling(bars), periods_per_year).iloc[bars - 1 :]


def claimed_volatility(record: Record) -> pd.DataFrame:
    """The volatility that was claimed for the targets in force on each bar, date by strategy."""
    claims, trades = record.wide("claimed_volatility", "diagnostics"), record.trade_dates.dropna()
    bars = record.returns.index
    return claims.reindex(trades.index).iloc[trades.searchsorted(bars) - 1].set_axis(bars)


def rolling_risk(claims: pd.Series, returns: pd.Series, bars: int, periods_per_year: float) -> pd.DataFrame:
    """The root mean square of the `claimed` volatility, and the `realised` one, over the last `bars`."""
    claimed = np.sqrt((claims**2).rolling(bars).mean())
    realised = rolling_volatility(returns, bars, periods_per_year)
    return pd.DataFrame({"claimed": claimed, "realised": realised}).dropna()


def calendar_turnover(traded: pd.DataFrame, periods_per_year: float) -> pd.DataFrame:
    """Turnover by calendar year. Part years are left out if two whole ones remain.

    A rolling year of bars would hold now 12 monthly trades and now 13.
    """
    years = traded.groupby(traded.index.year)
    yearly, whole = years.sum(min_count=1), years.size() >= 0.9 * periods_per_year
    return yearly[whole] if whole.sum() >= 2 else yearly


def return_without(returns: pd.Series, year: int, years: float) -> float:
    """The compound annual return, with one calendar year left out of a history of so many `years`."""
    rest = returns[returns.index.year != year]
    return (1 + rest).prod() ** (len(returns) / len(rest) / years) - 1


def effective_holdings(weights: pd.DataFrame) -> pd.Series:
    """On each date, (Σ|w|)² / Σw²: the number of equal positions that would be as concentrated."""
    sizes = np.abs(weights.to_numpy())
    squares = np.vecdot(sizes, sizes)
    return pd.Series(sizes.sum(axis=1) ** 2 / np.where(squares > 0, squares, np.nan), weights.index)


def across_strategies(values: Array, shares: list[float]) -> Array:
    """Share by date: quantiles of each row of date by strategy, ignoring NaN. Each is one of the values."""
    # np.nanquantile loops over the rows.
    last = np.maximum(np.isfinite(values).sum(axis=1) - 1, 0)
    return np.sort(values, axis=1)[np.arange(len(values)), np.rint(np.outer(shares, last)).astype(int)]


# By source.


def mean_by_source(attribution: pd.DataFrame, years: float) -> pd.Series:
    """The mean annual return of each source in one strategy's `attribution`, in the order of the table."""
    codes, sources = attribution.source.factorize()
    return pd.Series(np.bincount(codes, attribution["return"].to_numpy()) / years, sources.tolist())


def family(factor: str) -> str:
    """The category of a factor such as "sector: Energy". Any other but a statistical one stands alone."""
    return _STATISTICAL if re.fullmatch(rf"{_STATISTICAL} \d+", factor) else factor.partition(": ")[0]


def by_family(rows: pd.DataFrame, years: float, realised_risk: float) -> pd.DataFrame:
    """Each family's annual active return, and its part of the claimed and the realised tracking error.

    The realised parts are shares of `realised_risk`, in the proportions that the holding periods show.
    """
    families = rows.factor.map({factor: family(factor) for factor in rows.factor.unique()})
    returns, risks = (
        rows.groupby([rows.date, families], sort=False)[column].sum().unstack(fill_value=0.0)
        for column in ("active_return", "active_risk")
    )
    # A part of a deviation is its covariance with the whole, over the whole's deviation.
    claimed = risks.mul(risks.sum(axis=1), axis=0).mean()
    surprises = returns - returns.mean()
    realised = surprises.mul(surprises.sum(axis=1), axis=0).sum()
    parts = pd.DataFrame({"return": returns.sum() / years, "claimed": claimed, "realised": realised})
    parts["claimed"] /= np.sqrt(max(claimed.sum(), _LEAST_VARIANCE))
    parts["realised"] *= realised_risk / max(realised.sum(), _LEAST_VARIANCE)
    return parts


# Across a grid.


def grids_of(record: Record) -> dict[str, pd.DataFrame]:
    """For each grid, its strategies' settings on the axes that vary."""
    points: dict[str, dict[str, object]] = {}
    for name, outline in record.manifest["strategies"].items():
        if outline["axes"]:
            points.setdefault(outline["grid"], {})[name] = outline["axes"]
    frames = {grid: pd.DataFrame.from_dict(each, orient="index").fillna("-") for grid, each in points.items()}
    varied = {grid: frame.loc[:, frame.nunique() > 1] for grid, frame in frames.items()}
    return {grid: frame for grid, frame in varied.items() if frame.shape[1]}


def grid_values(record: Record, points: pd.DataFrame, metric: str) -> pd.Series:
    """The `metric` of each strategy among a grid's `points`. The ruined have none."""
    summary = record.summary().loc[points.index]
    return summary[metric].where(summary.ruined.isna())


def grid_means(record: Record, points: pd.DataFrame, metric: str) -> dict[str, pd.Series]:
    """For each axis, the mean of `metric` at each setting. The axis that moves it furthest comes first."""
    values = grid_values(record, points, metric)
    means = {path: values.groupby(points[path], sort=False).mean() for path in points}
    spans = pd.Series({path: each.max() - each.min() for path, each in means.items()}).round(10)
    return {str(path): means[path] for path in spans.sort_values(ascending=False, kind="stable").index}


def grid_cells(values: pd.Series, across: pd.Series, down: pd.Series) -> pd.DataFrame:
    """The mean of `values` at each pair of two settings. NaN if any strategy there has no value.

    A mean that left out the ruined would flatter the settings that caused the ruin.
    """
    return values.groupby([down, across]).mean(skipna=False).unstack().reindex(down.unique())[across.unique()]
