"""Probabilistic and deflated Sharpe ratios (Bailey and López de Prado 2012, 2014)."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.errors import ConfigError, DataError
from blresearch.inference.inputs import as_returns, bars_per_year, check_risky, check_whole
from blresearch.inference.series import normal_cdf, normal_quantile, originals, standardised
from blresearch.results.measures import sharpe_ratio


def probability_above(hurdle: float, sharpe: Any, bars: int, skewness: Any, kurtosis: Any) -> Array:
    """The confidence that the true Sharpe ratio exceeds `hurdle`. Both are per bar; normal kurtosis is 3."""
    variance = np.maximum(1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-300)
    return normal_cdf((sharpe - hurdle) * np.sqrt((bars - 1) / variance))


def expected_best(trials: int, variance: float) -> float:
    """The highest Sharpe ratio to expect from `trials` strategies without skill, whose ratios so vary."""
    if trials < 2:
        return 0.0
    first, second = normal_quantile(1 - 1 / trials), normal_quantile(1 - 1 / (trials * np.e))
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

    It allows for the length, skewness and kurtosis of the returns, and assumes that bars are independent.

    Parameters
    ----------
    returns : Series, DataFrame or array
        Excess returns per bar, as decimals.
    benchmark : float, default 0
        The annual Sharpe ratio to exceed.
    periods_per_year : float, optional
        The bars in a year. It is needed only for a `benchmark` other than zero, on returns without dates.

    Returns
    -------
    float or Series
        A probability, or for a frame one for each column.

    References
    ----------
    Bailey and López de Prado (2012), "The Sharpe ratio efficient frontier", Journal of Risk 15(2).

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.probabilistic_sharpe([0.02, -0.01, 0.03, -0.02] * 30, benchmark=0.5, periods_per_year=12) > 0.8
    True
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

    Parameters
    ----------
    returns : DataFrame, Series or array
        Excess returns per bar, as decimals: a column for each strategy that was tried, or one series.
    trials : int, optional
        How many strategies were tried. The default is the number of distinct columns; one series needs it.
    variance : float, optional
        The variance of the trials' annual Sharpe ratios. The default is that of the columns; one series
        needs it.
    periods_per_year : float, optional
        The bars in a year. It is needed only with `variance`, on returns without dates.

    Returns
    -------
    float or Series
        A probability, or for a frame one for each column.

    References
    ----------
    Bailey and López de Prado (2014), "The deflated Sharpe ratio", Journal of Portfolio Management 40(5).

    Examples
    --------
    >>> import blresearch as bl
    >>> returns = [0.02, -0.01, 0.03, -0.02] * 30
    >>> few, many = (bl.deflated_sharpe(returns, trials, 0.1, periods_per_year=12) for trials in (2, 200))
    >>> few > 0.95 > many
    True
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
