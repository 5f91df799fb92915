"""Risk limits and objectives as searches along the efficient frontier.

With a tolerance t for risk, the frontier portfolio maximises t(μ'w − costs) − ½w'Σw. The multiplier of a
volatility limit lowers t, and that of a tracking-error limit blends the objective with the distance from
the benchmark. Either way the program keeps its Σ and its region, and only its linear term changes. While
the same constraints bind, a variance is linear in t², so each search ends exactly, after a few programs.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from blresearch.allocation.solvers.program import OutOfReach
from blresearch.allocation.solvers.region import SLACK, Ellipsoid, Region
from blresearch.allocation.solvers.search import crossing
from blresearch.arrays import Array

BOLDEST = 1e5
"""The tolerance that stands for ignoring risk: it gives up less than 1e-7 of return to avoid any."""


class Frontier:
    """The efficient portfolios of one date. `weights` is the last one found.

    `solve(q, toll)` minimises ½w'Σw − q'w + toll × costs. `guesses` carries the searches from date to date.
    """

    def __init__(
        self,
        solve: Callable[[Array, float], Array],
        covariance: Array,
        mean: Array,
        region: Region,
        tracking: Ellipsoid | None,
        guesses: dict[str, float],
    ) -> None:
        self._solve, self._covariance, self._mean, self._region = solve, covariance, mean, region
        self._tracking, self._guesses = tracking, guesses
        self._anchor = None if tracking is None else covariance @ tracking.centre
        self._tolerance: float | None = None
        self.weights = np.empty(0)

    @property
    def variance(self) -> float:
        return max(float(self.weights @ self._covariance @ self.weights), 0.0)

    @property
    def net_return(self) -> float:
        return float(self._mean @ self.weights) - self._region.cost(self.weights)

    def at(self, tolerance: float) -> None:
        """Move to the portfolio for a tolerance, within the tracking-error limit."""
        if tolerance == self._tolerance:
            return
        tracking, anchor, self._tolerance = self._tracking, self._anchor, tolerance
        if tracking is None or anchor is None:
            self.weights = self._solve(tolerance * self._mean, tolerance)
            return

        def excess(square: float) -> float:
            share = sqrt(square)
            self.weights = self._solve(
                share * tolerance * self._mean + (1 - share) * anchor, share * tolerance
            )
            return tracking.variance(self._covariance, self.weights) / tracking.limit**2 - 1

        scale = 1 + tolerance**2
        square = crossing(excess, self._guesses.get("tracking", 1.0) / scale, 1.0)
        if square:
            self._guesses["tracking"] = square * scale
        elif (least := sqrt(tracking.variance(self._covariance, self.weights))) > tracking.limit + SLACK:
            raise OutOfReach("tracking error", least)

    def within(self, volatility: float, tolerance: float) -> float:
        """Move to the boldest portfolio, up to `tolerance`, within a volatility. Returns its tolerance."""

        def excess(square: float) -> float:
            self.at(sqrt(square))
            return self.variance / volatility**2 - 1

        square = crossing(excess, self._guesses.get("volatility", 0.1), tolerance**2)
        if square:
            self._guesses["volatility"] = min(square, 1.0)
        elif (least := sqrt(self.variance)) > volatility + SLACK:
            raise OutOfReach("volatility", least)
        return sqrt(square)

    def sharpest(self, tolerance: float) -> float:
        """Move to the highest Sharpe ratio, and return its tolerance; `BOLDEST` if it rises to the end.

        There, t = variance / return. Where cash can scale a portfolio and leave its ratio as it is, the
        scale nearest to that of `tolerance` wins.
        """
        self.at(tolerance)
        scale = max(self.variance, abs(tolerance * self.net_return)) or 1.0
        first = (tolerance * self.net_return - self.variance) / scale
        # This tips a stretch of equal ratios just off zero, so that the search stops at its near end.
        nudge = 1e-10 if first > 0 else -1e-10
        if abs(first) <= abs(nudge):
            return tolerance

        def excess(point: float) -> float:
            self.at(point)
            return (point * self.net_return - self.variance) / scale - nudge

        return crossing(excess, tolerance, BOLDEST)
