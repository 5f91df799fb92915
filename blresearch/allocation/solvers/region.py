"""The sets that weights must lie in."""

from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array

SLACK = 1e-10
"""How far past a limit a solution may be: well above rounding, and far below one share of any fund."""


class Distance(NamedTuple):
    """Σ|w − centre|, which may be limited, charged for or both. Turnover and leverage are distances."""

    centre: Array
    limit: float = np.inf
    costs: Array | None = None

    def of(self, weights: Array) -> float:
        return float(np.add.reduce(np.abs(weights - self.centre)))


class Ellipsoid(NamedTuple):
    """A limit on the volatility of w − centre."""

    centre: Array
    limit: float

    def variance(self, covariance: Array, weights: Array) -> float:
        offset = weights - self.centre
        return max(float(offset @ covariance @ offset), 0.0)


class Region(NamedTuple):
    """lower ≤ w ≤ upper, least ≤ rows·w ≤ most, and some distances. The first row is the budget."""

    lower: Array
    upper: Array
    rows: Array
    least: Array
    most: Array
    distances: tuple[Distance, ...] = ()

    def holds(self, weights: Array) -> bool:
        """Whether the weights are inside: exactly for their own bounds, and within `SLACK` for sums."""
        if np.count_nonzero(weights < self.lower) or np.count_nonzero(weights > self.upper):
            return False
        sums = self.rows @ weights
        if np.count_nonzero(np.maximum(self.least - sums, sums - self.most) <= SLACK) < len(sums):
            return False
        return all(distance.of(weights) <= distance.limit + SLACK for distance in self.distances)

    def cost(self, weights: Array) -> float:
        """What the distances charge."""
        charged = (each for each in self.distances if each.costs is not None)
        return float(sum(each.costs @ np.abs(weights - each.centre) for each in charged))

    def clip(self, weights: Array) -> Array:
        """The nearest weights within their own bounds, with no negative zeros."""
        return np.minimum(np.maximum(weights, self.lower), self.upper) + 0.0
