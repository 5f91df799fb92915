"""Performance measures, and returns over calendar years, named periods and drawdowns.

Most take the mean and standard deviation of excess returns, as numbers or arrays. Both are per bar, or both
are annual, and so is the result.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from blresearch.allocation.scenarios import Scenarios
from blresearch.core.arrays import Array
from blresearch.core.components import Day
from blresearch.core.components.fields import DayLike, first_day, last_day
from blresearch.core.errors import ConfigError
from blresearch.results.schemas import Manifest

# A deviation below this is rounding, and a ratio to it means nothing.
NO_RISK = 1e-10
# A fall, or a shortfall from the peak, below this is rounding.
_ROUNDING = 1e-12
_LONG_WEEKEND = pd.Timedelta(days=3)


def annualised(mean: Any, deviation: Any, periods_per_year: float) -> tuple[Any, Any]:
    """The annual mean and standard deviation of independent returns, from those per bar."""
    return periods_per_year * mean, np.sqrt(periods_per_year) * deviation


def volatility(returns: Any, periods_per_year: float) -> Any:
    """The annual standard deviation of net returns: an array, a Series, a frame or their rolling windows.

    Of the returns less a benchmark's, it is the tracking error. Every realised figure of either is this one.
    """
    if isinstance(returns, np.ndarray) and len(returns) < 2:
        return np.nan
    return np.sqrt(periods_per_year) * returns.std(ddof=1)


def overlap_of(manifest: Manifest) -> int:
    """The bars over which a run's returns are summed for its realised risk: 1 unless closes are staggered."""
    return manifest["data"].get("overlap", 1)


def sharpe_ratio(mean: Any, deviation: Any) -> Any:
    """The mean over the deviation, or NaN where there is no risk.

    Of active returns it is the information ratio, and over the downside deviation it is Sortino's.
    """
    return mean / np.where(deviation > NO_RISK, deviation, np.nan)


def certainty_equivalent(mean: Any, deviation: Any, risk_aversion: float) -> Any:
    """The riskless excess return that is worth as much to a mean-variance investor: μ − (δ/2)σ²."""
    return mean - risk_aversion / 2 * deviation**2


def cvar(returns: Array) -> float:
    """The mean loss over the worst 5% of the bars, as a positive number. One may count in part."""
    return Scenarios.equally_likely(returns[:, None]).cvar(np.ones(1))


def beta(excess: Array, benchmark_excess: Array) -> float:
    """The slope of a strategy's excess returns on its benchmark's; NaN if the benchmark has no risk."""
    deviations = benchmark_excess - benchmark_excess.mean()
    variance = float(deviations @ deviations)
    return float(deviations @ excess) / variance if variance > len(excess) * NO_RISK**2 else np.nan


def below_peak(wealth: Array) -> Array:
    """The drawdown on each bar, as a negative share of the highest wealth so far. Wealth starts from 1."""
    return wealth / np.fmax.accumulate(np.maximum(wealth, 1)) - 1


def calendar_returns(returns: pd.DataFrame) -> pd.DataFrame:
    """The compound return in each calendar year, year by series. NaN in a year with no return."""
    return (1 + returns).groupby(returns.index.year.rename("year")).prod(min_count=1) - 1


def checked_day(date: object) -> str:
    """A year, a month or a day that a user gave, in ISO order."""
    try:
        return TypeAdapter(Day).validate_python(date)
    except ValidationError:
        raise ConfigError(f'date must be a date such as "2020-03-31" or "2020-03", not {date!r}.') from None


def period_bounds(
    periods: Mapping[str, tuple[DayLike, DayLike]],
) -> dict[str, tuple[pd.Timestamp, pd.Timestamp]]:
    """The first and last day of each period, whose ends are written as years, months or days."""
    example = '{"2008": ("2007-10", "2009-03")}'
    if not isinstance(periods, Mapping) or not periods:
        raise ConfigError(f"Give the periods as a dict of each name to its start and end, such as {example}.")
    bounds, pair = {}, TypeAdapter(tuple[Day, Day])
    for name, ends in periods.items():
        try:
            start, end = pair.validate_python(ends)
        except ValidationError:
            raise ConfigError(
                f"The period {name!r} needs a start and an end, each with its year first, as in {example}. "
                f"It has {ends!r}."
            ) from None
        if first_day(start) > last_day(end):
            raise ConfigError(f"The period {name!r} starts in {start}, after it ends in {end}. Swap them.")
        bounds[name] = first_day(start), last_day(end)
    return bounds


def period_returns(
    returns: pd.DataFrame, bounds: Mapping[str, tuple[pd.Timestamp, pd.Timestamp]]
) -> pd.DataFrame:
    """The compound return of the bars dated within each period, period by series."""
    growth, days = 1 + returns.to_numpy(), returns.index
    compounded = np.full((len(bounds), returns.shape[1]), np.nan)
    for row, (start, end) in zip(compounded, bounds.values(), strict=True):
        bars = growth[days.searchsorted(start) : days.searchsorted(end, "right")]
        np.copyto(row, np.nanprod(bars, axis=0) - 1, where=~np.isnan(bars).all(axis=0))
    return pd.DataFrame(compounded, pd.Index(list(bounds), name="period"), returns.columns)


def covers(dates: pd.DatetimeIndex, start: pd.Timestamp, end: pd.Timestamp) -> bool:
    """Whether a run has every bar from `start` to `end`. `dates` are its first trade's and its returns'."""
    first, last = dates[0], dates[-1]
    # The last bar of a period may fall a few days before its end.
    slack = max((last - first) / (len(dates) - 1) / 2, _LONG_WEEKEND)
    return bool(first < start and end <= last + slack)


def drawdowns(returns: pd.DataFrame, first_trade: pd.Timestamp, top: int | None) -> pd.DataFrame:
    """The `top` deepest falls of each series from a peak: strategy, peak, trough, recovery and depth."""
    dates = np.concatenate([[first_trade.to_datetime64()], returns.index, [np.datetime64("NaT", "us")]])
    parts = []
    for name, column in zip(returns.columns, returns.to_numpy().T, strict=True):
        wealth = np.cumprod(np.append(1.0, 1 + column[~np.isnan(column)]))
        fall = below_peak(wealth)
        edges = np.diff((fall < -_ROUNDING).astype(int), append=0)
        peaks, ends = np.flatnonzero(edges == 1), np.flatnonzero(edges == -1) + 1
        deepest = np.argsort(np.minimum.reduceat(fall, peaks), kind="stable")[:top]
        peaks, ends = peaks[deepest], ends[deepest]
        troughs = np.array([at + fall[at:end].argmin() for at, end in zip(peaks, ends, strict=True)], int)
        recoveries = np.where(ends < len(fall), ends, -1)
        parts.append(
            (
                np.full(len(peaks), name, object),
                dates[peaks],
                dates[troughs],
                dates[recoveries],
                fall[troughs],
            )
        )
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    table = pd.DataFrame(dict(zip(("strategy", "peak", "trough", "recovery", "depth"), columns, strict=True)))
    return table.astype({"strategy": "str"})
