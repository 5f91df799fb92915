"""How well a history pins down a mean and a volatility."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from blresearch.analysis.inference.differences import critical_value
from blresearch.analysis.lab.inputs import experiment
from blresearch.core.arrays import Array
from blresearch.core.errors import DataError, listing
from blresearch.market import Market
from blresearch.risk.from_returns import panel_of

_NORMAL_KURTOSIS = 3.0
_FEWEST_RETURNS = 4


def _volatility_error(volatility: float | Array, bars: Array, kurtosis: float | Array) -> Array:
    """By the delta method, from the variance of a sample variance. σ/√(2T) for normal returns."""
    return volatility * np.sqrt((kurtosis - 1) / (4 * bars))


@experiment
def standard_errors(
    volatility: float,
    years: float | Iterable[float] = (1, 3, 5, 10, 20, 30, 50, 100),
    *,
    periods_per_year: float = 12,
    level: float = 0.95,
) -> pd.DataFrame:
    """The errors in the annual mean and volatility of normal returns, by years of history.

    Each `_error` is a standard error, and each `_margin` is half the width of the interval at `level`.
    More bars a year sharpen the volatility, and do nothing for the mean.

    Parameters
    ----------
    volatility
        The true annual volatility, as a decimal.
    years
        One length of history, or several.
    periods_per_year
        The number of bars in a year.
    level
        The probability that an interval covers the truth.

    References
    ----------
    Merton (1980), "On Estimating the Expected Return on the Market".

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.lab.standard_errors(0.16, years=[16, 64])["mean_error"].tolist()
    [0.04, 0.02]
    """
    spans = np.array(years, float)
    of_mean = volatility / np.sqrt(spans)
    of_volatility = _volatility_error(volatility, spans * periods_per_year, _NORMAL_KURTOSIS)
    columns = {
        "mean_error": of_mean,
        "mean_margin": of_mean * critical_value(level),
        "volatility_error": of_volatility,
        "volatility_margin": of_volatility * critical_value(level),
        "volatility": volatility,
        "level": level,
    }
    return pd.DataFrame(columns, pd.Index(spans, name="years"))


@experiment
def years_needed(
    volatility: float,
    precision: float | Iterable[float] = (0.05, 0.03, 0.02, 0.01, 0.005),
    *,
    periods_per_year: float = 12,
    level: float | None = None,
) -> pd.DataFrame:
    """The years of normal returns that bring the standard error down to each `precision`.

    Parameters
    ----------
    volatility
        The true annual volatility, as a decimal.
    precision
        One standard error to reach, or several, as annual decimals.
    periods_per_year
        The number of bars in a year.
    level
        With a probability, such as 0.95, the precision is half the width of that interval instead.

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.lab.years_needed(0.16, precision=0.01).round().iloc[0, :2].tolist()
    [256.0, 11.0]
    """
    errors = np.array(precision) / (1 if level is None else critical_value(level))
    after_a_year = _volatility_error(volatility, np.array(periods_per_year), _NORMAL_KURTOSIS)
    columns = {
        "years_for_mean": (volatility / errors) ** 2,
        "years_for_volatility": (after_a_year / errors) ** 2,
        "volatility": volatility,
        "level": np.nan if level is None else level,
    }
    return pd.DataFrame(columns, pd.Index(precision, name="precision"))


@experiment
def intervals(
    returns: pd.DataFrame | pd.Series | Market, *, level: float = 0.95, periods_per_year: float | None = None
) -> pd.DataFrame:
    """Each asset's annual mean and volatility, with standard errors and intervals, over its own history.

    Bars are taken to be independent. The error in volatility allows for the returns' own fat tails.

    Parameters
    ----------
    returns
        Returns per bar in decimals, as a frame or a Series; or a `Market`, which gives its excess returns.
    level
        The probability that an interval covers the truth.
    periods_per_year
        The number of bars in a year. By default it is read from the dates.

    Examples
    --------
    >>> import blresearch as bl
    >>> len(bl.lab.intervals(bl.Simulated(assets=3, years=2).load(), level=0.9))
    3
    """
    from scipy.special import stdtrit

    panel = panel_of(returns.to_frame() if isinstance(returns, pd.Series) else returns, periods_per_year)
    # The bars after an asset's last price carry that price along, and are no returns of its own.
    traded_later = np.logical_or.accumulate(panel.priced[::-1])[::-1]
    counted = panel.observed & (traded_later | (panel.returns[:] != 0))
    bars = counted.sum(axis=0)
    if (short := bars < _FEWEST_RETURNS).any():
        raise DataError(
            f"{listing(panel.assets.index[short])} have under {_FEWEST_RETURNS} returns. Drop them."
        )
    per_bar = np.mean(panel.excess, axis=0, where=counted)
    squares = np.where(counted, panel.excess - per_bar, 0.0) ** 2
    total, years = squares.sum(axis=0), bars / panel.periods_per_year
    if (flat := total < 1e-16 * bars).any():
        raise DataError(f"The returns of {listing(panel.assets.index[flat])} never change. Drop them.")
    mean, volatility = per_bar * panel.periods_per_year, np.sqrt(total / (bars - 1) * panel.periods_per_year)
    of_mean = volatility / np.sqrt(years)
    kurtosis = np.maximum(bars * (squares**2).sum(axis=0) / total**2, 1)
    of_volatility = _volatility_error(volatility, bars, kurtosis)
    deviations = stdtrit(bars - 1, (1 + level) / 2)
    spread = np.exp(deviations * of_volatility / volatility)  # On a log scale, so that it stays above zero.
    columns = {
        "years": years,
        "mean": mean,
        "mean_error": of_mean,
        "mean_low": mean - deviations * of_mean,
        "mean_high": mean + deviations * of_mean,
        "volatility": volatility,
        "volatility_error": of_volatility,
        "volatility_low": volatility / spread,
        "volatility_high": volatility * spread,
        "level": level,
    }
    return pd.DataFrame(columns, panel.assets.index)
