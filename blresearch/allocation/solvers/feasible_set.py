"""The set that weights must lie in, and what they are charged, as the solvers take them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blresearch.allocation.scenarios import Scenarios
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.risk.covariance import Covariance

SLACK = 1e-10
"""How far past a limit a solution may be: well above rounding, and far below one share of any fund."""


class L1Norm(NamedTuple):
    """Σ|w − centre|, which may be limited, charged for or both. Turnover and leverage are L1 norms."""

    centre: Array
    limit: float = np.inf
    costs: Array | None = None
    """Each asset's charge on |w − centre|."""
    impact: Array | None = None
    """Each asset's charge on |w − centre|^1.5."""

    def of(self, weights: Array) -> float:
        return float(np.add.reduce(np.abs(weights - self.centre)))

    @property
    def charged(self) -> bool:
        return self.costs is not None or self.impact is not None

    def cost(self, weights: Array) -> float:
        sizes = np.abs(weights - self.centre)
        linear = 0.0 if self.costs is None else self.costs @ sizes
        return float(linear if self.impact is None else linear + self.impact @ (sizes * np.sqrt(sizes)))

    def among(self, assets: Positions) -> "L1Norm":
        """The norm of some assets, with what is left of its limit if the others are not held."""
        left = max(self.limit - np.abs(np.delete(self.centre, assets)).sum(), 0.0)
        return L1Norm(self.centre[assets], left, _some(self.costs, assets), _some(self.impact, assets))


def _some(charges: Array | None, assets: Positions) -> Array | None:
    return None if charges is None else charges[assets]


class Ellipsoid(NamedTuple):
    """A limit on the volatility of w − centre."""

    centre: Array
    limit: float
    name: str = ""


class CvarBound(NamedTuple):
    """A limit on conditional value at risk."""

    scenarios: Scenarios
    limit: float
    name: str = ""


class Discrete(NamedTuple):
    """At `most` so many weights are not zero. Each of those is at least `position` in size, and is either the
    `held` weight or at least `trade` from it."""

    most: float = np.inf
    position: Array | float = 0.0
    trade: Array | float = 0.0
    held: Array | float = 0.0


class OutOfReach(Exception):
    """No weights meet the limits. If one on risk fails, `least` is the lowest within reach, at `weights`."""

    def __init__(
        self, risk: Ellipsoid | CvarBound | None = None, least: float = 0.0, weights: Array | None = None
    ) -> None:
        self.risk, self.least, self.weights = risk, least, weights


class Iterate(NamedTuple):
    """A solution, or a guess at one."""

    weights: Array
    multipliers: Array | None = None
    """The multipliers of the rows, and then of the L1 norms."""
    share: float = 1.0
    """In the active-set method, 1 / (1 + λ) for the multiplier λ of a limit on risk."""


class FeasibleSet(NamedTuple):
    """lower ≤ w ≤ upper, least ≤ rows·w ≤ most, two L1 norms and limits on risk. Row 0 is the budget."""

    lower: Array
    upper: Array
    rows: Array
    least: Array
    most: Array
    gross: L1Norm | None = None
    """The distance from no holdings."""
    trading: L1Norm | None = None
    """The distance from the holdings."""
    carry: Array | None = None
    """Each asset's charge on w itself."""
    financing: float = 0.0
    """The charge on Σw beyond 1."""
    tracking: Ellipsoid | None = None
    volatility: Ellipsoid | None = None
    tail: CvarBound | None = None
    discrete: Discrete | None = None
    """The limits that are not convex. Only `discrete.search` heeds them."""

    @property
    def norms(self) -> tuple[L1Norm, ...]:
        gross, trading = self.gross, self.trading
        if gross is None:
            return () if trading is None else (trading,)
        return (gross,) if trading is None else (gross, trading)

    @property
    def ellipsoids(self) -> list[Ellipsoid]:
        return [each for each in (self.tracking, self.volatility) if each is not None]

    @property
    def is_simplex(self) -> bool:
        """Whether its linear limits are only a fixed, positive budget, floors of zero, and perhaps caps.

        Some weights may be fixed, and trading may have a proportional cost.
        """
        if len(self.rows) > 1 or self.gross is not None:
            return False
        if self.trading is not None and (self.trading.limit < np.inf or self.trading.impact is not None):
            return False
        floored = self.lower.nonzero()[0]
        if len(floored) and np.count_nonzero(self.lower[floored] != self.upper[floored]):
            return False
        return self.least.item() == self.most.item() > 0

    def check_bounds(self) -> None:
        """Raise `OutOfReach` if some weight's own bounds cross."""
        if np.count_nonzero(self.lower > self.upper):
            raise OutOfReach

    def may_meet_rows(self) -> bool:
        """False if the bounds alone rule out some row or L1 norm. It is quicker than a solver's failure."""
        lower, upper = np.maximum(self.lower, -1e9), np.minimum(self.upper, 1e9)
        ups, downs = np.maximum(self.rows, 0), np.minimum(self.rows, 0)
        gaps = np.maximum(ups @ lower + downs @ upper - self.most, self.least - ups @ upper - downs @ lower)
        return gaps.max() <= SLACK and all(
            norm.of(nearest := self.clip(norm.centre))
            + max(self.least[0] - nearest.sum(), nearest.sum() - self.most[0], 0)
            <= norm.limit + SLACK
            for norm in self.norms
        )

    def uncharged(self) -> "FeasibleSet":
        gross, trading = (norm and L1Norm(norm.centre, norm.limit) for norm in (self.gross, self.trading))
        return self._replace(gross=gross, trading=trading, carry=None, financing=0.0)

    def among(self, assets: Positions) -> "FeasibleSet":
        """The linear limits and the costs of some assets, if the others are not held."""
        gross, trading = (norm and norm.among(assets) for norm in (self.gross, self.trading))
        bounds = (self.lower[assets], self.upper[assets], self.rows[:, assets], self.least, self.most)
        return FeasibleSet(*bounds, gross, trading, _some(self.carry, assets), self.financing)

    def with_budget(self, least: float, most: float) -> "FeasibleSet":
        return self._replace(least=np.append(least, self.least[1:]), most=np.append(most, self.most[1:]))

    def meets_linear_limits(self, weights: Array, slack: float = SLACK) -> bool:
        """Whether the weights meet their own bounds exactly, and the rows and L1 norms within `slack`."""
        if np.count_nonzero(weights < self.lower) or np.count_nonzero(weights > self.upper):
            return False
        sums = self.rows @ weights
        if np.count_nonzero(np.maximum(self.least - sums, sums - self.most) <= slack) < len(sums):
            return False
        return all(norm.of(weights) <= norm.limit + slack for norm in self.norms)

    def cost(self, weights: Array) -> float:
        """All that the weights are charged."""
        total = sum((each.cost(weights) for each in self.norms if each.charged), 0.0)
        if self.carry is not None:
            total += float(self.carry @ weights)
        return total + self.financing * max(float(weights.sum()) - 1, 0.0) if self.financing else total

    def marginal_costs(self, weights: Array) -> tuple[Array, Array]:
        """The costs' slope, and how far either way it may differ for a weight that is at a kink."""
        slopes, fees = np.zeros(len(weights)), np.zeros(len(weights))
        for centre, _, linear, impact in self.norms:
            offsets = weights - centre
            if linear is not None:
                slopes, fees = slopes + linear * np.sign(offsets), fees + linear * (offsets == 0)
            if impact is not None:
                slopes = slopes + 1.5 * impact * np.sign(offsets) * np.sqrt(np.abs(offsets))
        if self.carry is not None:
            slopes = slopes + self.carry
        return slopes + self.financing * (weights.sum() > 1 + SLACK), fees

    def clip(self, weights: Array) -> Array:
        """The nearest weights within their own bounds, with no negative zeros."""
        return np.minimum(np.maximum(weights, self.lower), self.upper) + 0.0

    def snap(self, weights: Array, reach: float) -> Array:
        """The weights, with those within `reach` of a bound or a centre put exactly on it."""
        weights = weights.copy()
        for end in [norm.centre for norm in self.norms] + [self.lower, self.upper]:
            np.putmask(weights, np.abs(weights - end) < reach, end)
        return self.clip(weights)

    def tidy(self, rough: Array, allowed: Callable[[Array], bool] = lambda weights: True) -> Array:
        """An interior-point solution, with as many weights on bounds as leaves it feasible and `allowed`.

        Weights next to a bound go onto it, and the free ones make up the rows that they then miss.
        """
        for reach in (1e-7, 1e-8, 1e-9, 1e-10):
            weights = self.snap(rough, reach)
            sums, free = self.rows @ weights, self.inside(weights)
            gaps = np.clip(sums, self.least, self.most) - sums
            tight = (sums <= self.least + reach) | (sums >= self.most - reach)
            weights[free] += np.linalg.lstsq(self.rows[tight][:, free], gaps[tight], 1e-9)[0]
            if self.meets_linear_limits(weights) and allowed(weights):
                return weights
        return self.snap(rough, 1e-12)

    def meets_risk_limits(self, weights: Array, risk: Covariance) -> bool:
        """Whether the weights are within the limits on risk."""
        if self.tail is not None and self.tail.scenarios.cvar(weights) > self.tail.limit + SLACK:
            return False
        return all(
            risk.quadratic(weights - centre) <= (limit + SLACK) ** 2 for centre, limit, _ in self.ellipsoids
        )

    def inside(self, weights: Array) -> Mask:
        """Which weights are on no bound and no centre, so that a small change in any slope moves them."""
        inside = (weights > self.lower) & (weights < self.upper)
        for norm in self.norms:
            inside &= weights != norm.centre
        return inside
