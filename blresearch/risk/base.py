"""The contract between a built-in risk model and the backtest, and which assets a window can cover."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.spans import default_window
from blresearch.market import History, Panel
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.risk.young import padded_window

_SAME = 1e-12  # Two returns this close differ by rounding alone.
_RECENT_BARS = 4
_FEWEST_BARS = 3  # A new listing has not yet had the time to move.
_BARS_PER_CHANGE = 25  # Fewer changes than this, as of a deposit's rate, are steps and not risk.
WHY_CONSTANT = "Its return has stopped changing, so it would seem riskless. Give a deposit as cash_returns=."


class RiskWalk(ABC):
    """A risk model at work in one run. It sees dates in order, and may carry sums from one to the next.

    On each date `covered` comes first. The others are called at most once, and only if they are needed.
    """

    why_uncovered = "The risk model gives it no risk."
    """What users are told about an asset that `covered` leaves out."""

    def covered(self, history: History, candidates: Positions) -> Positions:
        """Those of the members that have `shortest` returns to which it can give a risk today."""
        return candidates

    @abstractmethod
    def covariance(self, history: History, assets: Positions) -> Covariance:
        """The annualised covariance of the covered `assets`."""

    def window(self, history: History, assets: Positions) -> Moments:
        """The recent excess returns of `assets`, for plug-in means and for scenarios.

        Here, the default window, in which a young asset's missing rows hold the average of the others.
        """
        longest = history.bars(default_window(history.periods_per_year))
        return padded_window(history, assets, max(min(int(history.age[assets].max()), longest), 1))


class CovarianceModel(ABC):
    """The settings of a risk model: what a strategy takes as `covariance=`."""

    dense: ClassVar[bool] = True
    """Whether it gives matrices, whose memory limits how many strategies run together."""

    @abstractmethod
    def start(self, periods_per_year: float) -> RiskWalk:
        """A walk that has seen no date."""

    def shortest(self, periods_per_year: float) -> int:
        """The number of returns that an asset needs to be eligible."""
        return 0

    def has_window(self, periods_per_year: float) -> bool:
        """Whether it waits for a window of returns before its first estimate. A vendor's model does not."""
        return self.shortest(periods_per_year) > 0

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the model has its own history and dated inputs."""
        return 0

    def keeps_state(self) -> bool:
        """Whether its estimate may depend on the dates on which it was called before."""
        return False

    def estimates_last(self) -> bool:
        """Whether a date's covariance and window stay as they are when its walk goes on to later dates."""
        return False

    def resolved(self, periods_per_year: float) -> Self:
        """These settings with the defaults filled in, so that equal models are seen to be equal."""
        return self


def without_constant(history: History, assets: Positions, bars: int) -> Positions:
    """`assets` less those whose total or excess return is constant over their last `bars`.

    That is so when it has not changed in the later half of them, or has changed on at most one bar in 25.
    Such an asset would seem riskless, and would take nearly all of any portfolio that is built on risk.
    """
    # Nearly every asset is cleared by its last few bars.
    recent = min(bars, _RECENT_BARS)
    excess, cash = history.window(recent), history.recent(recent)[1]
    change = excess[1:] - excess[:-1]
    change *= change + (cash[1:] - cash[:-1])[:, None]  # Next to zero if either kind of return repeats.
    if not np.count_nonzero(np.abs(change, change) < _SAME):
        return assets
    suspects = assets[np.logical_or.reduce(_repeats(excess, cash))[assets]]
    suspects = suspects[(history.age[suspects] >= _FEWEST_BARS) & ~np.isin(suspects, history.appraised)]
    if not len(suspects):
        return assets
    window, cash = history.window(bars), history.recent(bars)[1]
    ages, back = np.minimum(history.age[suspects], bars), np.arange(len(window) - 1, 0, -1)[:, None]
    changed = ~_repeats(window.take(suspects, axis=1), cash) & (back < ages)
    constant = (_BARS_PER_CHANGE * changed.sum(axis=0) <= ages) | ~(changed & (2 * back <= ages)).any(axis=0)
    return np.setdiff1d(assets, suspects[constant], assume_unique=True) if constant.any() else assets


def _repeats(excess: Array, cash: Array) -> Mask:
    """For each bar but the first, whether each asset's excess or total return is that of the bar before."""
    change = excess[1:] - excess[:-1]
    return np.minimum(np.abs(change), np.abs(change + (cash[1:] - cash[:-1])[:, None])) < _SAME
