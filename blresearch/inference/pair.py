"""The test of two Sharpe ratios."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.errors import ConfigError, DataError, suggestion
from blresearch.inference.differences import MIN_BARS, Differences, differences
from blresearch.inference.inputs import as_returns, bars_per_year, check_level, check_risky, check_whole
from blresearch.inference.series import standardised
from blresearch.results.measures import NO_RISK, sharpe_ratio

_METHODS = ("hac", "memmel", "bootstrap")
_CHUNK_CELLS = 500_000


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
    a: Any,
    b: Any,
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
    periods = bars_per_year(pair.index, periods_per_year)
    difference, lower, upper, error = (
        (np.sqrt(periods or 1) * each).item() for each in (found.estimate, low, high, found.error)
    )
    return SharpeTest(
        difference, pvalue, (lower, upper), error, found.statistic.item(), method, bars, periods
    )


def _aligned(a: Any, b: Any) -> pd.DataFrame:
    first, second = as_returns(a, "a"), as_returns(b, "b")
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
        check_risky(returns, name)
    return pair


def _memmel(found: Differences, returns: Array) -> Differences:
    mean, deviation, scores = standardised(returns)
    (first, second), correlation = sharpe_ratio(mean, deviation), np.vecdot(*scores) / (returns.shape[1] - 1)
    variance = 2 - 2 * correlation + (first**2 + second**2) / 2 - first * second * correlation**2
    error = np.sqrt([max(variance, 0) / returns.shape[1]])
    return found._replace(estimate=np.where(np.abs(found.estimate) > NO_RISK, found.estimate, 0), error=error)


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
