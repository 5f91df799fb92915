"""Objectives and risk limits as moves along the efficient frontier.

With a tolerance t for risk, the frontier portfolio maximises t(μ'w − costs) − ½w'Σw. The multiplier of a
volatility limit lowers t, and that of a tracking-error limit blends the objective with the distance from
the benchmark. Either way the program keeps its Σ and its feasible set, and only its linear term changes.

The active-set method finds one such multiplier within its rounds, and Newton's method on the dual finds
both. What they do not take or cannot finish is a search over whole programs. While the same constraints
bind, a variance is linear in t², so each search ends exactly, after a few programs.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from blresearch.allocation.solvers import conic
from blresearch.allocation.solvers.feasible_set import SLACK, Ellipsoid, FeasibleSet, OutOfReach
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.program import MAX_TOLERANCE, ProgramSolver
from blresearch.core.arrays import Array

_STRIDE = 100.0
_Sample = tuple[float, float]


class Frontier:
    """The efficient portfolios of one date, but for a limit on CVaR. `weights` is the last one found."""

    precision = 1e-12
    """How near to zero a search can bring a quantity of order 1."""

    def __init__(self, solver: ProgramSolver, hessian: Hessian, mean: Array, feasible: FeasibleSet) -> None:
        self._solver, self._hessian, self._risk = solver, hessian, hessian.risk
        self._mean, self._feasible, self._guesses = mean, feasible, solver.guesses
        self._tolerance: float | None = None
        self.weights = np.empty(0)

    @property
    def variance(self) -> float:
        return max(float(self._risk.quadratic(self.weights)), 0.0)

    @property
    def net_return(self) -> float:
        return float(self._mean @ self.weights) - self._feasible.cost(self.weights)

    def at(self, tolerance: float) -> None:
        """Move to the portfolio for a tolerance, within the tracking-error limit."""
        if tolerance == self._tolerance:
            return
        tracking, self._tolerance = self._feasible.tracking, tolerance
        if tracking is None:
            self._solve(tolerance * self._mean, tolerance)
            return
        if self._without_search(tolerance, [tracking]):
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
        """Move to the riskiest portfolio, up to `tolerance`, that is within the limit on volatility."""
        ceiling = self._feasible.volatility
        if ceiling is None:
            self.at(tolerance)
            return
        if self._without_search(tolerance, self._feasible.ellipsoids):
            self._tolerance = None
            return

        def excess(square: float) -> float:
            self.at(sqrt(square))
            return self._excess(ceiling)

        square = crossing(excess, self._guesses.get("volatility", 0.1), tolerance**2)
        if square:
            self._guesses["volatility"] = min(square, 1.0)
        self._check(ceiling)

    def max_sharpe(self, tolerance: float) -> float:
        """Move to the highest Sharpe ratio, and return its tolerance; `MAX_TOLERANCE` if it rises to the end.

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

        return crossing(excess, tolerance, MAX_TOLERANCE, self.precision)

    def _without_search(self, tolerance: float, ellipsoids: list[Ellipsoid]) -> bool:
        """Whether the program could take the limits on risk as they are, which saves searching."""
        if not tolerance:
            return False
        found = self._solver.within(
            self._hessian, tolerance * self._mean, self._feasible, tolerance, ellipsoids
        )
        self.weights = self.weights if found is None else found
        return found is not None

    def _solve(self, linear: Array, cost_scale: float) -> None:
        solve, hessian = self._solver.solve, self._hessian
        self.weights = solve(hessian, linear, self._feasible, cost_scale)
        if hessian.ridge is not None:  # Centring the ridge on the answer squares its small effect.
            self.weights = solve(hessian, linear + hessian.ridge * self.weights, self._feasible, cost_scale)

    def _excess(self, ellipsoid: Ellipsoid) -> float:
        return max(float(self._risk.quadratic(self.weights - ellipsoid.centre)), 0.0) / ellipsoid.limit**2 - 1

    def _check(self, ellipsoid: Ellipsoid) -> None:
        least = ellipsoid.limit * sqrt(1 + self._excess(ellipsoid))
        if not least <= ellipsoid.limit + SLACK:
            raise OutOfReach(ellipsoid, least, self.weights)


class CvarFrontier(Frontier):
    """The efficient portfolios under a limit on CVaR too. One program holds all the limits on risk."""

    precision = 1e-7

    def at(self, tolerance: float) -> None:
        if tolerance == self._tolerance:
            return
        feasible, risk, guess = self._feasible, self._risk, self._solver.weights
        scale = max(risk.variances.mean(), tolerance * np.abs(self._mean).max())
        linear, cost_scale = tolerance * self._mean / scale, tolerance / scale
        found = conic.solve_under_all_limits(
            feasible,
            risk,
            lambda some: conic.ConicProgram(some, linear, cost_scale),
            guess,
            None,
            1 / scale,
            linear,
        )
        if found is None:
            assert feasible.tail is not None
            least = conic.least_cvar(feasible._replace(tail=None), risk, feasible.tail.scenarios, guess)
            raise OutOfReach(feasible.tail, feasible.tail.scenarios.cvar(least), least)
        self._tolerance, self.weights = tolerance, found
        self._solver.weights = found

    def within(self, tolerance: float) -> None:
        self.at(tolerance)


def crossing(excess: Callable[[float], float], guess: float, top: float, close: float = 1e-12) -> float:
    """The point in [0, top] where `excess` is zero: `top` if it stays below, and 0 if it stays above.

    `excess` is of order 1, and its last call is at the point returned. A secant through two points of one
    piece lands exactly, so this takes about half the calls of Brent's method, and needs no bracket.
    """
    below: list[_Sample] = []
    above: list[_Sample] = []
    point, last, widths = min(guess, top), (0.0, -1.0), [float("inf")] * 4
    while True:
        value = excess(point)
        if abs(value) <= close or point == (top if value < 0 else 0):
            return point
        (below if value < 0 else above).append((point, value))
        low, high = below[-1][0] if below else 0.0, above[-1][0] if above else top
        if below and above and high - low <= 1e-14 * high + 1e-30:
            excess(low)
            return low
        secants = [
            _secant(*pair) for pair in ([last, (point, value)], above[-2:], below[-2:]) if len(pair) == 2
        ]
        # Beside a flat piece, a secant creeps along it.
        margin = 1e-3 * (high - low) if value == last[1] or abs(value / last[1] - 1) < 1e-3 else 0.0
        inside = [each for each in secants if low + margin < each < high - margin]
        last = (point, value)
        if not above:
            reach = _STRIDE ** len(below) * low or top / _STRIDE
            point = min([*inside[:1], reach, top] if len(below) < 12 else [reach, top])
        elif not below:
            point = inside[0] if inside and len(above) < 12 else 0.0
        else:
            widths.append(high - low)
            halved = widths[-1] < widths[-5] / 2
            point = inside[0] if inside and halved else (low * high) ** 0.5 or high / _STRIDE


def _secant(first: _Sample, second: _Sample) -> float:
    rise = second[1] - first[1]
    return second[0] - second[1] * (second[0] - first[0]) / rise if rise else -1.0
