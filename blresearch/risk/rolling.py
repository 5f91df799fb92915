"""Estimators of a covariance from a window of returns, and their walk through time."""

from abc import abstractmethod
from dataclasses import field, replace
from typing import ClassVar, Self

import numpy as np

from blresearch.core.arrays import Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, EstimationError, listing
from blresearch.core.spans import EXPANDING, Span, Window, default_window, to_bars
from blresearch.market import History
from blresearch.market.clocks import overlapping
from blresearch.risk.base import WHY_CONSTANT, CovarianceModel, RiskWalk, without_constant
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments, RollingMoments
from blresearch.risk.sampling import weekly, with_appraisals
from blresearch.risk.young import ExpandingBackfill, backfill

# A per-bar variance below this, a volatility of a millionth of a percent, is rounding.
_NO_VARIANCE = 1e-16
_FEWEST_BARS = 3


@component
class Estimator(CovarianceModel):
    """The base of the estimators that turn a window of excess returns into an annualised covariance.

    Parameters
    ----------
    window : int or str, optional
        A number of bars, a span such as "2y", or "expanding" for all history. The default is 3 years of
        daily bars or 5 of coarser ones.
    min_history : int or str, optional
        The history that makes an asset eligible. The default is the window, or the default window if it
        expands. The missing rows of a younger asset are filled in by regression on older ones.
    """

    window: Window | None = None
    min_history: Span | None = field(default=None, kw_only=True)
    shrinks: ClassVar[bool] = True
    """Whether it judges its sampling error by the number of rows, which must then be independent."""

    @abstractmethod
    def estimate(self, moments: Moments, periods_per_year: float) -> Covariance:
        """The covariance of a complete window."""

    def start(self, periods_per_year: float) -> "RollingWindow":
        return RollingWindow(self, periods_per_year)

    def resolved(self, periods_per_year: float) -> Self:
        return self if self.window else replace(self, window=default_window(periods_per_year))

    def estimates_last(self) -> bool:
        return self.window != EXPANDING  # An expanding window rewrites the filled rows of its young assets.

    def decay(self, periods_per_year: float) -> float:
        """The weight of each bar relative to the next."""
        return 1.0

    def longest(self, periods_per_year: float) -> int | None:
        """The window in bars; None if it expands."""
        if self.window == EXPANDING:
            return None
        return to_bars(self.window or default_window(periods_per_year), periods_per_year)

    def shortest(self, periods_per_year: float) -> int:
        """The number of returns that makes an asset eligible."""
        longest = self.longest(periods_per_year)
        bars = to_bars(self.min_history or longest or default_window(periods_per_year), periods_per_year)
        if longest is not None and bars > longest:
            raise ConfigError(f"min_history is {bars} bars, longer than the window of {longest}. Shorten it.")
        if bars < _FEWEST_BARS:
            raise ConfigError(
                f"A covariance needs {_FEWEST_BARS} bars or more, not {bars}. Use a longer window."
            )
        return bars


class RollingWindow(RiskWalk):
    """Estimates the covariance at each date, reusing the sums of the date before."""

    why_uncovered = WHY_CONSTANT

    def __init__(self, estimator: Estimator, periods_per_year: float) -> None:
        self.estimator = estimator
        self._longest = estimator.longest(periods_per_year)
        self._shortest = estimator.shortest(periods_per_year)
        self._usual = self._longest or to_bars(default_window(periods_per_year), periods_per_year)
        self._decay = estimator.decay(periods_per_year)
        self._rolling = RollingMoments(self._decay)
        self._expanding = ExpandingBackfill(self._shortest, self._usual, self._decay)
        self._latest: tuple[int, Moments] | None = None

    def covered(self, history: History, candidates: Positions) -> Positions:
        return without_constant(history, candidates, self._usual)

    def window(self, history: History, assets: Positions) -> Moments:
        """The window of eligible `assets`, completed for those that are younger than it."""
        bars, overlap = self._bars(history, assets), history.overlap
        return bars if overlap == 1 else Moments(overlapping(bars.data, overlap), self._decay)

    def _bars(self, history: History, assets: Positions) -> Moments:
        if self._latest is None or self._latest[0] != history.row:
            self._latest = history.row, self._advance(history, assets)
        return self._latest[1]

    def _advance(self, history: History, assets: Positions) -> Moments:
        reported = not len(history.appraised)  # Estimated returns change from date to date, and so do sums.
        if reported and self._longest is None:
            return self._expanding.moments(history, assets)
        if reported and self._shortest == self._longest:
            return self._rolling.advance(history.window(self._longest), history.row + 1, assets)
        ages = history.age[assets]
        bars = min(int(ages.max()), self._longest or history.row + 1)
        if reported and ages.min() >= bars:
            return self._rolling.advance(history.window(bars), history.row + 1, assets)
        return Moments(backfill(with_appraisals(history, bars).take(assets, axis=1), ages), self._decay)

    def covariance(self, history: History, assets: Positions) -> Covariance:
        moments = self._bars(history, assets)
        flat = moments.squares < _NO_VARIANCE * moments.total
        if np.count_nonzero(flat):
            raise EstimationError(
                f"The excess returns of {listing(history.assets.index[assets[flat]])} never change in the "
                "covariance window. Pass a cash series as cash_returns, and blank prices after a delisting."
            )
        if history.overlap > 1:
            moments = (
                Moments(weekly(moments.data)) if self.estimator.shrinks else self.window(history, assets)
            )
        return self.estimator.estimate(moments, history.periods_per_year)
