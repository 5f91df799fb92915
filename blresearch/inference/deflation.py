"""Probabilistic and deflated Sharpe ratios (Bailey and López de Prado 2012, 2014)."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from blresearch.arrays import Array
from blresearch.errors import ConfigError, DataError
from blresearch.inference.inputs import as_returns, bars_per_year, check_risky, check_whole
from blresearch.inference.series import originals, standardised
from blresearch.results.measures import sharpe_ratio


def probability_above(hurdle: float, sharpe: Any, bars: int, skewness: Any, kurtosis: Any) -> Array:
    """The confidence that the true Sharpe ratio exceeds `hurdle`. Both are per bar; normal kurtosis is 3."""
    variance = np.maximum(1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-300)
    return ndtr((sharpe - hurdle) * np.sqrt((bars - 1) / variance))


def expected_best(trials: int, variance: float) -> float:
    """The highest Sharpe ratio to expect from `trials` strategies without skill, whose ratios so vary."""
    if trials < 2:
        return 0.0
    first, second = ndtri(1 - 1 / trials), ndtri(1 - 1 / (trials * np.e))
    return float(np.sqrt(variance) * ((1 - np.euler_gamma) * first + np.euler_gamma * second))


def shape(returns: Array) -> tuple[Array, int, Array, Array]:
    """Each series' Sharpe ratio per bar, the number of bars, and each series' skewness and kurtosis."""
    mean, deviation, scores = standardised(returns)
    bars, squares = returns.shape[1], scores**2
    variance = 1 - 1 / bars  # Of the scores, with divisor T.
    skewness = np.vecdot(squares, scores) / bars / variance**1.5
    return sharpe_ratio(mean, deviation), bars, skewness, np.vecdot(squares, squares) / bars / variance**2


def probabilistic_sharpe(
    returns: Any, benchmark: float = 0.0, *, periods_per_year: float | None = None
) -> Any:
    """The confidence that the true Sharpe ratio is above `benchmark`, an annual Sharpe ratio.

    It allows for the length, skewness and kurtosis of `returns`, which are excess returns per bar.
    A series gives a number, and a frame gives a Series with one for each column.
    """
    if not isinstance(benchmark, Real) or not np.isfinite(benchmark):
        raise ConfigError("benchmark is an annual Sharpe ratio. To compare two series, use sharpe_test.")
    columns = _columns(returns)
    hurdle = benchmark and benchmark / np.sqrt(_periods(columns[0], periods_per_year, "benchmark"))
    return _above(hurdle, columns, returns)


def deflated_sharpe(
    returns: Any,
    trials: int | None = None,
    variance: float | None = None,
    *,
    periods_per_year: float | None = None,
) -> Any:
    """The confidence that the true Sharpe ratio is above the best that luck would give in `trials` tries.

    Give a frame of the excess returns of everything that was tried, for a Series with a figure for each
    column. Or give one series, the number of `trials`, and the `variance` of their annual Sharpe ratios.
    """
    columns = _columns(returns)
    if len(columns) == 1 and (trials is None or variance is None):
        raise ConfigError(
            "With one series, give trials= and variance=, the variance of the trials' annual Sharpe ratios. "
            "Or give a frame with a column for each strategy that was tried."
        )
    tried = np.unique(originals(pd.concat(columns, axis=1, sort=False).fillna(0.0).to_numpy().T))
    if variance is None:
        ratios = [sharpe_ratio(columns[at].mean(), columns[at].std()) for at in tried]
        variance = float(np.var(ratios, ddof=1)) if len(tried) > 1 else 0.0
    elif isinstance(variance, Real) and 0 <= variance < np.inf:
        variance /= _periods(columns[0], periods_per_year, "variance")
    else:
        raise ConfigError(f"variance must be a number, zero or more, not {variance!r}.")
    count = len(tried) if trials is None else check_whole("trials", trials, len(tried))
    return _above(expected_best(count, variance), columns, returns)


def _columns(returns: Any) -> list[pd.Series]:
    named = (
        [(repr(name), column) for name, column in returns.items()]
        if isinstance(returns, pd.DataFrame)
        else [("the series", returns)]
    )
    if not named:
        raise DataError("The frame of returns has no columns.")
    columns = [as_returns(values, what).dropna() for what, values in named]
    for (what, _), column in zip(named, columns, strict=True):
        check_risky(column, what)
    return columns


def _periods(returns: pd.Series, given: float | None, annual: str) -> float:
    periods = bars_per_year(returns.index, given)
    if periods is None:
        raise ConfigError(f"{annual} is annual, and the returns have no dates. Give periods_per_year=.")
    return periods


def _above(hurdle: float, columns: list[pd.Series], given: Any) -> Any:
    found = [probability_above(hurdle, *shape(column.to_numpy()[None])).item() for column in columns]
    return pd.Series(found, given.columns) if isinstance(given, pd.DataFrame) else found[0]
