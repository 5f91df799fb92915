"""One program after another, each starting from the answer to the last."""

from collections.abc import Sequence

import numpy as np

from blresearch.allocation.solvers import conic, dual, rebalance, simplex
from blresearch.allocation.solvers.active_set import TIMID, descend
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.region import SLACK, Ellipsoid, OutOfReach, Point, Region
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import EstimationError

BOLDEST = 1e5
"""The tolerance that stands for ignoring risk: it gives up less than 1e-7 of return to avoid any."""
_NEAR = 1e-7  # An interior-point solution is this close to the bounds that it rests on.


class Programs:
    """Solves min ½w'Σw − q'w + cost_scale × costs. What it remembers changes the work, and not the answer."""

    __slots__ = ("breadth", "guesses", "multipliers", "traded", "weights")

    def __init__(self) -> None:
        self.weights: Array | None = None
        self.multipliers: Array | None = None
        self.breadth = 0
        """About how many weights will leave the guess in the next program."""
        self.traded = 0
        """How many weights left the holdings on the last date."""
        self.guesses: dict[str, float] = {}
        """Where the searches along the frontier last ended."""

    def move(self, old: Positions, new: Positions, size: int) -> None:
        """Carry the last weights from the `old` of a market's `size` assets over to the `new`."""
        if self.weights is not None:
            everywhere = np.zeros(size)
            everywhere[old] = self.weights
            self.weights = everywhere[new]

    def on_simplex(self, matrix: Array, linear: Array, caps: Array | None, total: float) -> Array | None:
        """For a fixed budget, bounds of zero below and perhaps `caps` above. None if that does not finish."""
        guess = np.zeros(len(linear)) if self.weights is None else self.weights
        weights = simplex.solve(matrix, linear, caps, total, guess)
        if weights is not None:
            self.weights = weights
        return weights

    def solve(self, hessian: Hessian, linear: Array, region: Region, cost_scale: float) -> Array:
        """For any region. It ignores the region's limits on risk."""
        if np.count_nonzero(region.lower > region.upper):
            raise OutOfReach
        if region.carry is not None:
            linear, region = linear - cost_scale * region.carry, region._replace(carry=None)
        if region.financing and cost_scale:
            return self._financed(hessian, linear, region, cost_scale)
        guess = self._guess(region)
        if _needs_dual(hessian, region, cost_scale):
            point = _by_dual(hessian, linear, region, cost_scale, guess)
        else:
            point = _by_active_set(hessian, linear, region, cost_scale, guess, self.breadth)
        self.weights, self.multipliers, _ = point
        self.breadth = 0
        return point.weights

    def within(
        self,
        hessian: Hessian,
        linear: Array,
        region: Region,
        cost_scale: float,
        ellipsoids: Sequence[Ellipsoid],
    ) -> Array | None:
        """The same program with limits on volatility, in one go. None if that takes a search."""
        by_dual = _needs_dual(hessian, region, cost_scale)
        if hessian.ridge is not None or region.financing or (len(ellipsoids) > 1 and not by_dual):
            return None
        if np.count_nonzero(region.lower > region.upper):
            raise OutOfReach
        if region.carry is not None:
            linear = linear - cost_scale * region.carry
        if not by_dual:
            point = self._within_one(hessian, linear, region, cost_scale, ellipsoids[0])
        elif cost_scale < BOLDEST:
            guess = self._guess(region, len(ellipsoids))
            point = dual.solve(*hessian.split, linear, region, cost_scale, guess, ellipsoids)
        else:
            return None
        if point is None:
            return None
        self.weights, self.multipliers, _ = point
        return point.weights

    def _within_one(
        self, hessian: Hessian, linear: Array, region: Region, cost_scale: float, ellipsoid: Ellipsoid
    ) -> Point | None:
        """By the active-set method, from the tolerance for risk that the limit last left."""
        matrix, trading = hessian.matrix, region.trading
        assert matrix is not None
        last, point, proven = self.guesses.get(ellipsoid.name, 1.0), None, True
        share = min(last / cost_scale, 1.0)
        if last > TIMID and trading and trading.costs is not None and region.is_simplex_but_for_costs:
            # The harder the forecasts pull the holdings against the limit, the lower the share that meets it.
            centre, limit, name = ellipsoid
            pull = float((linear - matrix.dot(centre)).dot(trading.centre - centre)) / limit**2
            before, self.guesses[f"pull on {name}"] = self.guesses.get(f"pull on {name}", 0.0), pull
            if share < 1 and before > 0 and pull > 0:
                share = min(share * min(max(before / pull, 0.5), 2.0), 1.0)
            limits = (region.lower, region.upper, region.most.item(), trading.centre, self.breadth)
            point = rebalance.solve(matrix, linear, cost_scale * trading.costs, *limits, ellipsoid, share)
        if point is None:
            guess = self._guess(region)._replace(share=share)
            point, proven = descend(matrix, linear, region, cost_scale, guess, self.breadth, ellipsoid)
        self.guesses[ellipsoid.name] = min(max(point.share * cost_scale, TIMID), 1.0)
        if not proven:
            return None
        self.breadth = 0
        return point

    def _guess(self, region: Region, ellipsoids: int = 0) -> Point:
        count = len(region.rows) + len(region.distances) + ellipsoids
        known = self.multipliers is not None and len(self.multipliers) == count
        return Point(
            np.zeros(len(region.lower)) if self.weights is None else self.weights,
            self.multipliers if known else None,
        )

    def _financed(self, hessian: Hessian, linear: Array, region: Region, cost_scale: float) -> Array:
        """Either the optimum borrows, and every weight bears the rate, or it is the best that does not."""
        free = region._replace(financing=0.0)
        weights = self.solve(hessian, linear - cost_scale * region.financing, free, cost_scale)
        if weights.sum() >= 1 - SLACK:
            return weights
        return self.solve(hessian, linear, free.with_budget(region.least[0], 1.0), cost_scale)


def _needs_dual(hessian: Hessian, region: Region, cost_scale: float) -> bool:
    """The active-set method takes only a matrix, and only costs that are made of straight pieces."""
    curved = region.trading is not None and region.trading.impact is not None
    return hessian.matrix is None or (curved and cost_scale > 0)


def _by_dual(hessian: Hessian, linear: Array, region: Region, cost_scale: float, guess: Point) -> Point:
    point = dual.solve(*hessian.split, linear, region, cost_scale, guess)
    if point is not None:
        return point
    if conic.ConicProgram(region, np.zeros(len(linear))).solve() is None:
        raise OutOfReach
    rough = _roughly(hessian, linear, region, cost_scale)
    return dual.solve(*hessian.split, linear, region, cost_scale, Point(rough)) or _checked(rough, region)


def _by_active_set(
    hessian: Hessian, linear: Array, region: Region, cost_scale: float, guess: Point, breadth: int
) -> Point:
    matrix = hessian.matrix
    assert matrix is not None
    point, proven = descend(matrix, linear, region, cost_scale, guess, breadth)
    if not proven:
        point, proven = descend(matrix, linear, region, cost_scale, _enter(region, point.weights))
    if proven:
        return point
    # The interior-point method finds the neighbourhood of the answer, and the rounds then the exact point.
    rough = _roughly(hessian, linear, region, cost_scale)
    point, proven = descend(matrix, linear, region, cost_scale, Point(region.snap(rough, _NEAR)))

    def loss(weights: Array) -> float:
        total = weights @ (matrix @ weights / 2 - linear) + cost_scale * region.cost(weights)
        return float(total) / _scale(hessian, linear)

    # Where the multipliers are not unique, the rounds can reach the optimum and fail to prove it.
    if proven or (region.holds(point.weights) and loss(point.weights) <= loss(rough) + 1e-10):
        return point
    return _checked(rough, region)


def _enter(region: Region, weights: Array) -> Point:
    """A point of the region near `weights`. With no objective to resist them, the rounds get there."""
    weights, size = np.clip(weights, -1, 1), len(weights)
    point, proven = descend(1e-3 * np.eye(size), 1e-3 * weights, region, 0.0, Point(weights))
    found = point.weights if proven else conic.ConicProgram(region, np.zeros(size)).solve()
    if found is None:
        raise OutOfReach
    return Point(found[:size])


def _scale(hessian: Hessian, linear: Array) -> float:
    return max(hessian.definite.variances.mean(), np.abs(linear).max())


def _roughly(hessian: Hessian, linear: Array, region: Region, cost_scale: float) -> Array:
    scale = _scale(hessian, linear)
    rough = conic.minimise(region, linear / scale, hessian.definite, 1 / scale, cost_scale / scale)
    if rough is None:
        raise OutOfReach
    return rough


def _checked(rough: Array, region: Region) -> Point:
    """The interior-point method's answer, unless it misses the limits by more than that method can."""
    weights = region.tidy(rough)
    if not region.holds(weights, 1e-7 * max(1.0, np.abs(weights).sum())):
        raise EstimationError(
            "The optimiser could not meet the constraints accurately. They may leave next to no room, or the "
            "covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
        )
    return Point(weights)
