"""One estimator walked through time."""

import numpy as np

from blresearch.arrays import Positions
from blresearch.data.market import History
from blresearch.errors import EstimationError, listing
from blresearch.risk.backfill import backfill
from blresearch.risk.base import Estimator
from blresearch.risk.covariance import Risk
from blresearch.risk.moments import Moments, RollingMoments

# A per-bar variance below this, a volatility of a millionth of a percent, is rounding.
_NO_VARIANCE = 1e-16


class RiskModel:
    """Estimates the covariance at each date, reusing the sums of the date before."""

    def __init__(self, estimator: Estimator, periods_per_year: float) -> None:
        self.estimator = estimator
        self._longest = estimator.longest(periods_per_year)
        self._equal_ages = estimator.shortest(periods_per_year) == self._longest
        self._decay = estimator.decay(periods_per_year)
        self._rolling = RollingMoments(self._decay)

    def moments(self, history: History, assets: Positions) -> Moments:
        """The window of eligible `assets`, completed for those that are younger than it."""
        if self._equal_ages and self._longest:
            return self._rolling.advance(history.window(self._longest), history.row + 1, assets)
        ages = history.age[assets]
        bars = min(int(ages.max()), self._longest or history.row + 1)
        if ages.min() >= bars:
            return self._rolling.advance(history.window(bars), history.row + 1, assets)
        return Moments(backfill(history.window(bars).take(assets, axis=1), ages), self._decay)

    def risk(self, history: History, assets: Positions, moments: Moments) -> Risk:
        """The annualised covariance of a window from `moments`."""
        flat = moments.scatter.diagonal() < _NO_VARIANCE * moments.total
        if np.count_nonzero(flat):
            raise EstimationError(
                f"The excess returns of {listing(history.assets.index[assets[flat]])} never change in the "
                "covariance window. Pass a cash series as cash_returns, and blank prices after a delisting."
            )
        return self.estimator.estimate(moments, history.periods_per_year)
