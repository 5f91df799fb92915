"""Tests of returns that users bring themselves, and the checks on what they hand in."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blresearch.analysis.inference.differences import (
    MIN_BARS,
    Differences,
    differences,
    originals,
    standardised,
)
from blresearch.analysis.inference.multiple import expected_best, probability_above, shape
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, DataError, suggestion
from blresearch.market.bars import infer_periods_per_year
from blresearch.results.measures import NO_RISK, sharpe_ratio

_METHODS = ("hac", "memmel", "bootstrap")
_CHUNK_CELLS = 500_000
Returns: TypeAlias = pd.Series | pd.DataFrame | ArrayLike
_NORMAL = 1e12  # With so many degrees of freedom, Student's t is the normal distribution.


@dataclass(frozen=True)
class SharpeTest:
    """The outcome of `sharpe_test`. Figures are annual, or per bar if `periods_per_year` is None.

    Attributes
    ----------
    difference : float
        The Sharpe ratio of `a` less that of `b`.
    pvalue : float
        Two-sided, for the hypothesis that the true ratios are equal.
    interval : tuple of float
        The confidence interval for the difference.
    standard_error, statistic : float
        The standard error of the difference, and the difference over it.
    method : str
        The test that was used.
    bars : int
        The number of bars that both series have.
    periods_per_year : float or None
        The bars in a year, as given or as the dates imply.
    """

    difference: float
    pvalue: float
    interval: tuple[float, float]
    standard_error: float
    statistic: float
    method: str
    bars: int
    periods_per_year: float | None


def sharpe_test(
    a: Returns,
    b: Returns,
    method: Literal["hac", "memmel", "bootstrap"] = "hac",
    *,
    level: float = 0.95,
    periods_per_year: float | None = None,
    prewhiten: bool = True,
    block: int | None = None,
    draws: int | None = None,
    seed: int | None = None,
) -> SharpeTest:
    """Test whether two series of excess returns have the same Sharpe ratio, on the bars that both have.

    Parameters
    ----------
    a, b : Series or array
        Excess returns per bar, as decimals. Series are matched by label. Leverage has no effect.
    method : {"hac", "memmel", "bootstrap"}, default "hac"
        "hac" is Ledoit and Wolf's test, which allows for fat tails and autocorrelation, and "bootstrap" is
        their studentised circular block bootstrap. Both need 24 bars. "memmel" is the corrected
        Jobson-Korkie test, which assumes independent normal returns.
    level : float, default 0.95
        The coverage of the confidence interval.
    periods_per_year : float, optional
        The bars in a year. By default it follows from the dates; without dates, figures are per bar.
    prewhiten : bool, default True
        Whether to filter the moments by a VAR(1) before their long-run variance is estimated.
    block : int, optional
        For the bootstrap, the bars in a block. The default is the cube root of the number of bars.
    draws : int, optional
        For the bootstrap, the number of samples, 4,999 by default.
    seed : int, optional
        For the bootstrap, the random seed, 0 by default.

    Returns
    -------
    SharpeTest
        The difference, its confidence interval and the two-sided p-value.

    References
    ----------
    Ledoit and Wolf (2008), "Robust performance hypothesis testing with the Sharpe ratio", Journal of
    Empirical Finance 15(5). Memmel (2003), "Performance hypothesis testing with the Sharpe ratio".

    Examples
    --------
    >>> import blresearch as bl
    >>> returns = bl.Simulated(assets=2, years=20, frequency="monthly").load().returns
    >>> test = bl.sharpe_test(returns.iloc[:, 0] + 0.03, returns.iloc[:, 1])
    >>> test.difference > 0, test.pvalue < 0.05
    (True, True)
    """
    if method not in _METHODS:
        raise ConfigError(f"There is no method {method!r}. {suggestion(method, _METHODS)}")
    if method != "bootstrap" and (block, draws, seed) != (None, None, None):
        raise ConfigError(f'block, draws and seed have no effect on "{method}". Give method="bootstrap".')
    if method == "memmel" and not prewhiten:
        raise ConfigError('prewhiten has no effect on "memmel". Leave it out.')
    check_level(level)
    pair = _aligned(a, b)
    returns, bars = pair.to_numpy().T, len(pair)
    if method != "memmel" and bars < MIN_BARS:
        raise DataError(f'"{method}" needs {MIN_BARS} bars, and a and b share {bars}. Use method="memmel".')
    found = differences(returns[:1], returns[1], prewhiten=prewhiten)[0]
    if method == "memmel":
        found = _memmel(found, returns)
    pvalue, (low, high) = found.pvalue.item(), found.interval(level)
    if method == "bootstrap":
        drawn = _bootstrap(
            returns,
            int(np.cbrt(bars)) if block is None else check_whole("block", block, 1, bars // 4),
            4999 if draws is None else check_whole("draws", draws, 99, 1_000_000),
            0 if seed is None else check_whole("seed", seed, 0),
        )
        pvalue = float(np.count_nonzero(drawn >= np.abs(found.statistic)) + 1) / (len(drawn) + 1)
        margin = np.quantile(drawn, level) * found.error
        low, high = found.estimate - margin, found.estimate + margin
    periods = _bars_per_year(pair.index, periods_per_year)
    difference, lower, upper, error = (
        (np.sqrt(periods or 1) * each).item() for each in (found.estimate, low, high, found.error)
    )
    return SharpeTest(
        difference, pvalue, (lower, upper), error, found.statistic.item(), method, bars, periods
    )


def _aligned(a: Returns, b: Returns) -> pd.DataFrame:
    first, second = _as_returns(a, "a"), _as_returns(b, "b")
    labelled = [isinstance(each, pd.Series | pd.DataFrame | dict) for each in (a, b)]
    if not all(labelled):
        if len(first) != len(second):
            raise DataError(
                f"a has {len(first)} returns and b has {len(second)}. Give two Series, to match them by date."
            )
        if any(labelled):
            raise DataError("Only one of a and b has labels. Give two Series, or two arrays.")
    pair = pd.DataFrame({"a": first, "b": second.reindex(first.index)}).dropna()
    if len(pair) < 3:
        raise DataError(f"a and b share {len(pair)} bars. Give them the same dates, of the same type.")
    spacings = [np.median(np.diff(each.index.get_indexer(pair.index))) for each in (first, second)]
    if max(spacings) > 1:
        raise DataError("a and b have bars of different lengths. Compound the finer one to match the other.")
    for name, returns in pair.items():
        _check_risky(returns, name)
    return pair


def _memmel(found: Differences, returns: Array) -> Differences:
    mean, deviation, scores = standardised(returns)
    (first, second), correlation = sharpe_ratio(mean, deviation), np.vecdot(*scores) / (returns.shape[1] - 1)
    variance = 2 - 2 * correlation + (first**2 + second**2) / 2 - first * second * correlation**2
    error = np.sqrt([max(variance, 0) / returns.shape[1]])
    estimate = np.where(np.abs(found.estimate) > NO_RISK, found.estimate, 0)
    return found._replace(estimate=estimate, error=error, freedom=np.array([_NORMAL]))


def _bootstrap(returns: Array, block: int, draws: int, seed: int) -> Array:
    """For each draw, the distance of its difference from the sample's, in its own standard errors."""
    scaled = returns / returns.std(axis=1, keepdims=True)
    moments = np.stack([scaled, scaled**2])
    around = np.concatenate([moments, moments[..., : block - 1]], axis=-1)
    block_means = np.lib.stride_tricks.sliding_window_view(around, block, axis=-1).mean(axis=-1)
    bars, random = returns.shape[1], np.random.default_rng(seed)
    blocks, sample = bars // block, scaled[0].mean() - scaled[1].mean()
    step, distances = max(_CHUNK_CELLS // blocks, 1), []
    for done in range(0, draws, step):
        means, squares = block_means[..., random.integers(bars, size=(min(step, draws - done), blocks))]
        mean, square = means.mean(axis=-1, keepdims=True), squares.mean(axis=-1, keepdims=True)
        deviation = np.sqrt(np.maximum(square - mean**2, NO_RISK))
        terms = (square * (means - mean) - mean / 2 * (squares - square)) / deviation**3
        error = np.sqrt(np.mean((terms[0] - terms[1]) ** 2, axis=-1) / blocks)
        sharpe = (mean / deviation)[..., 0]
        distances.append(np.abs(sharpe[0] - sharpe[1] - sample) / np.maximum(error, NO_RISK))
    return np.concatenate(distances)


def probabilistic_sharpe(
    returns: Returns, benchmark: float = 0.0, *, periods_per_year: float | None = None
) -> float | pd.Series:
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
    returns: Returns,
    trials: int | None = None,
    variance: float | None = None,
    *,
    periods_per_year: float | None = None,
) -> float | pd.Series:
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


def _columns(returns: Returns) -> list[pd.Series]:
    named = (
        [(repr(name), column) for name, column in returns.items()]
        if isinstance(returns, pd.DataFrame)
        else [("the series", returns)]
    )
    if not named:
        raise DataError("The frame of returns has no columns.")
    columns = [_as_returns(values, what).dropna() for what, values in named]
    for (what, _), column in zip(named, columns, strict=True):
        _check_risky(column, what)
    return columns


def _periods(returns: pd.Series, given: float | None, annual: str) -> float:
    periods = _bars_per_year(returns.index, given)
    if periods is None:
        raise ConfigError(f"{annual} is annual, and the returns have no dates. Give periods_per_year=.")
    return periods


def _above(hurdle: float, columns: list[pd.Series], given: Returns) -> float | pd.Series:
    found = [probability_above(hurdle, *shape(column.to_numpy()[None])).item() for column in columns]
    return pd.Series(found, given.columns) if isinstance(given, pd.DataFrame) else found[0]


def _as_returns(values: Returns, what: str) -> pd.Series:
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


def _check_risky(returns: pd.Series, what: str) -> None:
    """Refuse a series that has no Sharpe ratio."""
    if len(returns) < 3:
        raise DataError(f"There are {len(returns)} returns in {what}, and at least 3 are needed.")
    if returns.std() <= NO_RISK:
        raise DataError(f"The returns of {what} never vary, so there is no Sharpe ratio.")


def _bars_per_year(index: pd.Index, given: float | None) -> float | None:
    """`given`, else what the dates imply, else None."""
    if given is not None:
        if not isinstance(given, Real) or not 0 < given < np.inf:
            raise ConfigError(f"periods_per_year must be a positive number, not {given!r}.")
        return given
    dates = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return infer_periods_per_year(dates.tz_localize(None)) if isinstance(dates, pd.DatetimeIndex) else None


def check_whole(name: str, value: object, least: int, most: float = np.inf) -> int:
    """`value`, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise ConfigError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def check_level(level: object) -> None:
    """Refuse what cannot be the coverage of an interval."""
    if not isinstance(level, Real) or not 0.5 <= float(level) < 1:
        raise ConfigError(f"level is the coverage of an interval, from 0.5 to below 1, not {level!r}.")
