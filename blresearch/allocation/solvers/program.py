"""One quadratic program after another, each starting from the answer to the last."""

import numpy as np

from blresearch.allocation.solvers import conic, simplex
from blresearch.allocation.solvers.active_set import Point, descend
from blresearch.allocation.solvers.region import SLACK, Region
from blresearch.arrays import Array

_NEAR = 1e-7  # An interior-point solution is this close to the bounds that it rests on.


class OutOfReach(Exception):
    """No weights meet the limits. If it is a limit on risk that fails, `least` is the lowest within reach."""

    def __init__(self, risk: str = "", least: float = 0.0) -> None:
        self.risk, self.least = risk, least


class Programs:
    """Solves min ½w'Hw − q'w + toll × costs. What it remembers changes the work, and not the answer."""

    __slots__ = ("breadth", "prices", "weights")

    def __init__(self) -> None:
        self.weights: Array | None = None
        self.prices: Array | None = None
        self.breadth = 0

    def on_simplex(self, hessian: Array, linear: Array, region: Region, caps: Array | None) -> Array:
        """For a region that is only a fixed budget, bounds of zero below, and perhaps `caps` above."""
        guess = np.zeros(len(linear)) if self.weights is None else self.weights
        weights = simplex.solve(hessian, linear, caps, region.most.item(), guess)
        if weights is None:
            return self.solve(hessian, linear, region, 0.0)
        self.weights = weights
        return weights

    def solve(self, hessian: Array, linear: Array, region: Region, toll: float) -> Array:
        """For any region. H must be positive definite."""
        if np.count_nonzero(region.lower > region.upper):
            raise OutOfReach
        start = np.zeros(len(linear)) if self.weights is None else self.weights
        known = self.prices is not None and len(self.prices) == len(region.rows) + len(region.distances)
        guess = Point(start, self.prices if known else None)
        point, proven = descend(hessian, linear, region, toll, guess, self.breadth)
        if not proven:
            point, proven = descend(hessian, linear, region, toll, _enter(region, point.weights))
        if not proven:
            point = _surely(hessian, linear, region, toll)
        self.weights, self.prices = point
        self.breadth = 0
        return point.weights


def _enter(region: Region, weights: Array) -> Point:
    """A point of the region near `weights`. With no objective to resist them, the rounds get there."""
    weights = np.clip(weights, -1, 1)
    point, proven = descend(1e-3 * np.eye(len(weights)), 1e-3 * weights, region, 0.0, Point(weights))
    found = point.weights if proven else conic.minimise(region, np.zeros(len(weights)))
    if found is None:
        raise OutOfReach
    return Point(found)


def _surely(hessian: Array, linear: Array, region: Region, toll: float) -> Point:
    """Find the neighbourhood of the answer by the interior-point method, and then the exact point."""
    scale = max(hessian.diagonal().mean(), np.abs(linear).max())
    rough = conic.minimise(region, linear / scale, hessian / scale, toll / scale)
    if rough is None:
        raise OutOfReach
    point, proven = descend(hessian, linear, region, toll, Point(_snapped(rough, region, _NEAR)))

    def loss(weights: Array) -> float:
        return (weights @ (hessian @ weights / 2 - linear) + toll * region.cost(weights)) / scale

    # Where the prices are not unique, the rounds can reach the optimum and fail to prove it.
    if proven or (region.holds(point.weights) and loss(point.weights) <= loss(rough) + 1e-10):
        return point
    return Point(_snapped(rough, region, SLACK))


def _snapped(weights: Array, region: Region, reach: float) -> Array:
    """The weights, with those within `reach` of a bound or a centre put exactly on it."""
    for end in (*(distance.centre for distance in region.distances), region.lower, region.upper):
        weights = np.where(np.abs(weights - end) < reach, end, weights)
    return region.clip(weights)
