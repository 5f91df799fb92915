"""Forecasts from the assets' past means. An asset without the whole window or lookback gets no view."""

import numpy as np

from blresearch.core.components import component
from blresearch.core.errors import ConfigError
from blresearch.core.spans import EXPANDING, Offset, Span, Window, default_window, to_bars
from blresearch.market import History
from blresearch.risk.linalg import Cholesky
from blresearch.risk.moments import Moments
from blresearch.risk.shrinkage import towards_constant_correlation
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views


@component
class HistoricalMean(BuiltInForecaster):
    """Each asset's annualised mean excess return.

    Parameters
    ----------
    window : span or "expanding", optional
        The time over which the mean is taken: by default 3 years of daily bars, and 5 of coarser ones. An
        expanding mean starts once it has that much. A younger asset gets no view.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> history = market.history()
    >>> forecast = bl.HistoricalMean("2y").forecast(history)
    >>> bool((forecast - 12 * history.excess_returns.iloc[-24:].mean()).abs().max() < 1e-12)
    True
    """

    window: Window | None = None

    def history_bars(self, periods_per_year: float) -> int:
        fixed = None if self.window == EXPANDING else self.window
        return to_bars(fixed or default_window(periods_per_year), periods_per_year)

    def views(self, history: History) -> Views:
        bars = self.history_bars(history.periods_per_year)
        if self.window != EXPANDING:
            return Views(history.mean(bars))
        mean = history.mean_since_listing()
        mean[history.age < bars] = float("nan")
        return Views(mean)


@component
class Momentum(BuiltInForecaster):
    """The annualised mean excess return over the last `lookback`, without the latest `skip`.

    Parameters
    ----------
    lookback : span
        How far back the mean reaches. A younger asset gets no view.
    skip : span or 0
        The most recent time to leave out, over which returns tend to reverse.

    References
    ----------
    Jegadeesh and Titman (1993), "Returns to Buying Winners and Selling Losers".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> bl.Momentum("6m").forecast(market.history()).index.tolist()
    ['S1', 'S2', 'S3', 'S4']
    """

    lookback: Span = "12m"
    skip: Offset = "1m"

    def history_bars(self, periods_per_year: float) -> int:
        bars = to_bars(self.lookback, periods_per_year)
        if to_bars(self.skip, periods_per_year) >= bars:
            raise ConfigError(
                f"{type(self).__name__} skips {self.skip}, which leaves nothing of its lookback of "
                f"{self.lookback}. Lengthen lookback, or set skip=0."
            )
        return bars

    def views(self, history: History) -> Views:
        return Views(history.mean(self.history_bars(history.periods_per_year), history.bars(self.skip)))


@component
class Reversal(Momentum):
    """Minus the annualised mean excess return over the last `lookback`, without the latest `skip`.

    Parameters
    ----------
    lookback : span
        How far back the mean reaches. A younger asset gets no view.
    skip : span or 0
        The most recent time to leave out.

    References
    ----------
    Jegadeesh (1990), "Evidence of Predictable Behavior of Security Returns".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> history = market.history()
    >>> bl.Reversal().forecast(history).idxmax() == history.returns.iloc[-1].idxmin()
    True
    """

    lookback: Span = "1m"
    skip: Offset = 0

    def views(self, history: History) -> Views:
        return Views(-super().views(history).values)


@component
class BayesStein(BuiltInForecaster):
    """Historical means, each shrunk towards that of the minimum-variance portfolio.

    Jorion's covariance needs more bars than assets, and is wild until there are twice as many. Below that,
    the constant-correlation estimate takes its place.

    Parameters
    ----------
    window : span, optional
        The time over which means and covariances are taken: by default 3 years of daily bars, and 5 of
        coarser ones. A younger asset gets no view.

    References
    ----------
    Jorion (1986), "Bayes-Stein Estimation for Portfolio Analysis".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> history = market.history()
    >>> bool(bl.BayesStein().forecast(history).std() < bl.HistoricalMean().forecast(history).std())
    True
    """

    window: Span | None = None

    def history_bars(self, periods_per_year: float) -> int:
        bars = to_bars(self.window or default_window(periods_per_year), periods_per_year)
        if bars < 3:
            raise ConfigError(f"BayesStein needs a window of 3 bars or more, not {bars}.")
        return bars

    def views(self, history: History) -> Views | None:
        bars = self.history_bars(history.periods_per_year)
        window = history.window(bars)
        assets = np.flatnonzero(history.tradable & (history.age >= bars) & (np.ptp(window, axis=0) > 0))
        if not len(assets):
            return None
        moments, size = Moments(window[:, assets]), len(assets)
        if bars >= 2 * (size + 2):
            factor = Cholesky(moments.scatter / (bars - size - 2))
        else:
            factor = Cholesky(towards_constant_correlation(moments, 1.0, None)[0])
        weights = factor.solve(np.ones(size))
        gaps = moments.mean - weights @ moments.mean / weights.sum()
        intensity = (size + 2) / (size + 2 + bars * gaps @ factor.solve(gaps))
        values = np.full(len(history.assets), np.nan)
        values[assets] = history.periods_per_year * (moments.mean - intensity * gaps)
        return Views(values)
