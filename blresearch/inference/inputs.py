"""Checks on what users hand to the statistics."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from blresearch.data.market.bars import infer_periods_per_year
from blresearch.errors import ConfigError, DataError
from blresearch.results.measures import NO_RISK


def as_returns(values: Any, what: str) -> pd.Series:
    """One series of numbers, in order of date if it has dates. Missing values are kept."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    try:
        series = pd.Series(values).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"Give {what} as one series of numbers: {error}.") from None
    if series.index.has_duplicates:
        raise DataError(
            f"{series.index[series.index.duplicated()][0]} appears more than once in {what}. "
            "Give one return for each bar."
        )
    if np.isinf(series).any():
        raise DataError(f"The return at {series.index[np.isinf(series)][0]} in {what} is infinite.")
    known = series.dropna()
    # No return series is always positive and this slow to change, except that of cash.
    if len(known) > 20 and known.min() > 0 and known.mean() > 0.2 and known.diff().std() < known.std() / 2:
        raise DataError(f"The values of {what} look like prices or wealth. Give excess returns per bar.")
    return series.sort_index() if isinstance(series.index, pd.DatetimeIndex | pd.PeriodIndex) else series


def check_risky(returns: pd.Series, what: str) -> None:
    """Refuse a series that has no Sharpe ratio."""
    if len(returns) < 3:
        raise DataError(f"There are {len(returns)} returns in {what}, and at least 3 are needed.")
    if returns.std() <= NO_RISK:
        raise DataError(f"The returns of {what} never vary, so there is no Sharpe ratio.")


def bars_per_year(index: pd.Index, given: float | None) -> float | None:
    """`given`, else what the dates imply, else None."""
    if given is not None:
        if not isinstance(given, Real) or not 0 < given < np.inf:
            raise ConfigError(f"periods_per_year must be a positive number, not {given!r}.")
        return given
    dates = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return infer_periods_per_year(dates.tz_localize(None)) if isinstance(dates, pd.DatetimeIndex) else None


def check_whole(name: str, value: Any, least: int, most: float = np.inf) -> int:
    """`value`, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise ConfigError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def check_level(level: Any) -> None:
    """Refuse what cannot be the coverage of an interval."""
    if not isinstance(level, Real) or not 0.5 <= float(level) < 1:
        raise ConfigError(f"level is the coverage of an interval, from 0.5 to below 1, not {level!r}.")
