"""Objectives and risk limits as moves along the efficient frontier.

With a tolerance t for risk, the frontier portfolio maximises t(μ'w − costs) − ½w'Σw. The multiplier of a
volatility limit lowers t, and that of a tracking-error limit blends the objective with the distance from
the benchmark. Either way the program keeps its Σ and its region, and only its linear term changes.

The active-set method finds one such multiplier within its rounds, and Newton's method on the dual finds
both. What they do not take or cannot finish is a search over whole programs. While the same constraints
bind, a variance is linear in t², so each search ends exactly, after a few programs.
"""

from math import sqrt

import numpy as np

from blresearch.allocation.solvers import tail
from blresearch.allocation.solvers.conic import ConicProgram
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.program import BOLDEST, Programs
from blresearch.allocation.solvers.region import SLACK, Ellipsoid, OutOfReach, Region
from blresearch.allocation.solvers.search import crossing
from blresearch.core.arrays import Array

_QUICK_SIMPLEX = 200  # Up to this many assets, a search by `simplex` is quicker than one general program.


class Frontier:
    """The efficient portfolios of one date, but for a limit on CVaR. `weights` is the last one found."""

    precision = 1e-12
    """How near to zero a search can bring a quantity of order 1."""

    def __init__(self, programs: Programs, hessian: Hessian, mean: Array, region: Region) -> None:
        self._programs, self._hessian, self._risk = programs, hessian, hessian.risk
        self._mean, self._region, self._guesses = mean, region, programs.guesses
        self._simplex = hessian.matrix is not None and region.is_simplex
        self._caps = region.caps if self._simplex else None
        self._tolerance: float | None = None
        self.weights = np.empty(0)

    @property
    def variance(self) -> float:
        return max(float(self._risk.quadratic(self.weights)), 0.0)

    @property
    def net_return(self) -> float:
        return float(self._mean @ self.weights) - self._region.cost(self.weights)

    def at(self, tolerance: float) -> None:
        """Move to the portfolio for a tolerance, within the tracking-error limit."""
        if tolerance == self._tolerance:
            return
        tracking, self._tolerance = self._region.tracking, tolerance
        if tracking is None:
            self._solve(tolerance * self._mean, tolerance)
            return
        if self._in_one_go(tolerance, [tracking]):
            return
        anchor = self._risk @ tracking.centre

        def excess(square: float) -> float:
            share = sqrt(square)
            self._solve(share * tolerance * self._mean + (1 - share) * anchor, share * tolerance)
            return self._excess(tracking)

        scale = 1 + tolerance**2
        square = crossing(excess, self._guesses.get("tracking", 1.0) / scale, 1.0)
        if square:
            self._guesses["tracking"] = square * scale
        self._check(tracking)

    def within(self, tolerance: float) -> None:
        """Move to the boldest portfolio, up to `tolerance`, that is within the limit on volatility."""
        ceiling = self._region.volatility
        if ceiling is None:
            self.at(tolerance)
            return
        if self._in_one_go(tolerance, self._region.ellipsoids):
            self._tolerance = None
            return

        def excess(square: float) -> float:
            self.at(sqrt(square))
            return self._excess(ceiling)

        square = crossing(excess, self._guesses.get("volatility", 0.1), tolerance**2)
        if square:
            self._guesses["volatility"] = min(square, 1.0)
        self._check(ceiling)

    def sharpest(self, tolerance: float) -> float:
        """Move to the highest Sharpe ratio, and return its tolerance; `BOLDEST` if it rises to the end.

        There, t = variance / return. Where cash can scale a portfolio and leave its ratio as it is, the
        scale nearest to that of `tolerance` wins.
        """
        self.at(tolerance)
        scale = max(self.variance, abs(tolerance * self.net_return)) or 1.0
        first = (tolerance * self.net_return - self.variance) / scale
        # This tips a stretch of equal ratios just off zero, so that the search stops at its near end.
        nudge = 100 * self.precision * (1 if first > 0 else -1)
        if abs(first) <= abs(nudge):
            return tolerance

        def excess(point: float) -> float:
            self.at(point)
            return (point * self.net_return - self.variance) / scale - nudge

        return crossing(excess, tolerance, BOLDEST, self.precision)

    def _in_one_go(self, tolerance: float, ellipsoids: list[Ellipsoid]) -> bool:
        """Whether the program could take the limits on risk as they are, which saves searching."""
        if not tolerance or (self._simplex and len(self._mean) <= _QUICK_SIMPLEX):
            return False
        found = self._programs.within(
            self._hessian, tolerance * self._mean, self._region, tolerance, ellipsoids
        )
        self.weights = self.weights if found is None else found
        return found is not None

    def _solve(self, linear: Array, cost_scale: float) -> None:
        self.weights = self._once(linear, cost_scale)
        if self._hessian.ridge is not None:  # Centring the ridge on the answer squares its small effect.
            self.weights = self._once(linear + self._hessian.ridge * self.weights, cost_scale)

    def _once(self, linear: Array, cost_scale: float) -> Array:
        programs, region, matrix = self._programs, self._region, self._hessian.matrix
        if self._simplex and matrix is not None:
            weights = programs.on_simplex(matrix, linear, self._caps, region.most.item())
            if weights is not None:
                return weights
        return programs.solve(self._hessian, linear, region, cost_scale)

    def _excess(self, ellipsoid: Ellipsoid) -> float:
        return max(float(self._risk.quadratic(self.weights - ellipsoid.centre)), 0.0) / ellipsoid.limit**2 - 1

    def _check(self, ellipsoid: Ellipsoid) -> None:
        least = ellipsoid.limit * sqrt(1 + self._excess(ellipsoid))
        if not least <= ellipsoid.limit + SLACK:
            raise OutOfReach(ellipsoid, least)


class TailFrontier(Frontier):
    """The efficient portfolios under a limit on CVaR too. One program holds all the limits on risk."""

    precision = 1e-7

    def at(self, tolerance: float) -> None:
        if tolerance == self._tolerance:
            return
        region, risk, guess = self._region, self._risk, self._programs.weights
        scale = max(risk.variances.mean(), tolerance * np.abs(self._mean).max())
        linear, cost_scale = tolerance * self._mean / scale, tolerance / scale
        found = tail.solve(
            region, risk, lambda some: ConicProgram(some, linear, cost_scale), guess, None, 1 / scale, linear
        )
        if found is None:
            assert region.tail is not None
            least = tail.least_cvar(region._replace(tail=None), risk, region.tail.scenarios, guess)
            raise OutOfReach(region.tail, region.tail.scenarios.cvar(least))
        self._tolerance, self.weights = tolerance, found
        self._programs.weights = found

    def within(self, tolerance: float) -> None:
        self.at(tolerance)
