"""Historical means, shrunk towards one grand mean."""

import numpy as np

from blresearch.core.components import component
from blresearch.core.errors import ConfigError
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.market import History
from blresearch.risk.linalg import Cholesky
from blresearch.risk.moments import Moments
from blresearch.risk.shrinkage import towards_constant_correlation
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views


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

    def warmup(self, periods_per_year: float) -> int:
        bars = to_bars(self.window or default_window(periods_per_year), periods_per_year)
        if bars < 3:
            raise ConfigError(f"BayesStein needs a window of 3 bars or more, not {bars}.")
        return bars

    def views(self, history: History) -> Views | None:
        bars = self.warmup(history.periods_per_year)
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
