"""One convex program after another: each goes to the quickest method, and starts from the last answer."""

from collections.abc import Sequence

import numpy as np

from blresearch.allocation.solvers import conic, dual, simplex
from blresearch.allocation.solvers.active_set import LOW_TOLERANCE, descend
from blresearch.allocation.solvers.feasible_set import SLACK, Ellipsoid, FeasibleSet, Iterate, OutOfReach
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import EstimationError

MAX_TOLERANCE = 1e5
"""The tolerance that stands for ignoring risk: it gives up less than 1e-7 of return to avoid any."""
_NEAR = 1e-7  # An interior-point solution is this close to the bounds that it rests on.


class ProgramSolver:
    """Solves min ½w'Σw − q'w + cost_scale × costs. What it remembers changes the work, and not the answer."""

    __slots__ = ("expected_moves", "guesses", "multipliers", "traded", "weights")

    def __init__(self) -> None:
        self.weights: Array | None = None
        self.multipliers: Array | None = None
        self.expected_moves = 0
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

    def solve(self, hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float) -> Array:
        """The optimum under the linear limits. The limits on risk are ignored."""
        matrix = hessian.matrix if feasible.is_simplex else None
        if matrix is not None and feasible.trading is None:
            start = np.zeros(len(linear)) if self.weights is None else self.weights
            if (weights := simplex.solve(matrix, linear, feasible, start)) is not None:
                self.weights = weights
                return weights
        feasible.check_bounds()
        if feasible.carry is not None:
            linear, feasible = linear - cost_scale * feasible.carry, feasible._replace(carry=None)
        if feasible.financing and cost_scale:
            return self._financed(hessian, linear, feasible, cost_scale)
        if _needs_dual(hessian, feasible, cost_scale):
            return self._keep(_by_dual(hessian, linear, feasible, cost_scale, self._guess(feasible)))
        guess, point, moves = self._guess(feasible), None, self.expected_moves
        if matrix is not None and feasible.trading is not None:
            point = simplex.primal_dual(matrix, linear, feasible, cost_scale, guess)
        return self._keep(point or _by_active_set(hessian, linear, feasible, cost_scale, guess, moves))

    def within(
        self,
        hessian: Hessian,
        linear: Array,
        feasible: FeasibleSet,
        cost_scale: float,
        ellipsoids: Sequence[Ellipsoid],
    ) -> Array | None:
        """The same program with limits on volatility, in one go. None if that takes a search."""
        by_dual = _needs_dual(hessian, feasible, cost_scale)
        if hessian.ridge is not None or feasible.financing or (len(ellipsoids) > 1 and not by_dual):
            return None
        feasible.check_bounds()
        if feasible.carry is not None:
            linear = linear - cost_scale * feasible.carry
        if not by_dual:
            point = self._within_one(hessian, linear, feasible, cost_scale, ellipsoids[0])
        elif cost_scale < MAX_TOLERANCE:
            guess = self._guess(feasible, len(ellipsoids))
            point = dual.solve(*hessian.split, linear, feasible, cost_scale, guess, ellipsoids)
        else:
            return None
        return None if point is None else self._keep(point)

    def _within_one(
        self, hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float, ellipsoid: Ellipsoid
    ) -> Iterate | None:
        """By the active-set method, from the tolerance for risk that the limit last left."""
        matrix, name = hessian.matrix, ellipsoid.name
        assert matrix is not None
        last, point, proven = self.guesses.get(name, 1.0), None, True
        guess = self._guess(feasible, share=min(last / cost_scale, 1.0))
        if last > LOW_TOLERANCE and feasible.is_simplex:
            point = simplex.primal_dual(matrix, linear, feasible, cost_scale, guess, ellipsoid)
        if point is None:
            point, proven = descend(
                matrix, linear, feasible, cost_scale, guess, self.expected_moves, ellipsoid
            )
        self.guesses[name] = min(max(point.share * cost_scale, LOW_TOLERANCE), 1.0)
        return point if proven else None

    def _keep(self, point: Iterate) -> Array:
        self.weights, self.multipliers, self.expected_moves = point.weights, point.multipliers, 0
        return point.weights

    def _guess(self, feasible: FeasibleSet, ellipsoids: int = 0, share: float = 1.0) -> Iterate:
        count = len(feasible.rows) + len(feasible.norms) + ellipsoids
        known = self.multipliers is not None and len(self.multipliers) == count
        return Iterate(
            np.zeros(len(feasible.lower)) if self.weights is None else self.weights,
            self.multipliers if known else None,
            share,
        )

    def _financed(self, hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float) -> Array:
        """Either the optimum borrows, and every weight bears the rate, or it is the best that does not."""
        free = feasible._replace(financing=0.0)
        weights = self.solve(hessian, linear - cost_scale * feasible.financing, free, cost_scale)
        if weights.sum() >= 1 - SLACK:
            return weights
        return self.solve(hessian, linear, free.with_budget(feasible.least[0], 1.0), cost_scale)


def _needs_dual(hessian: Hessian, feasible: FeasibleSet, cost_scale: float) -> bool:
    """The active-set method takes only a matrix, and only costs that are made of straight pieces."""
    curved = feasible.trading is not None and feasible.trading.impact is not None
    return hessian.matrix is None or (curved and cost_scale > 0)


def _by_dual(
    hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float, guess: Iterate
) -> Iterate:
    point = dual.solve(*hessian.split, linear, feasible, cost_scale, guess)
    if point is not None:
        return point
    if conic.ConicProgram(feasible, np.zeros(len(linear))).solve() is None:
        raise OutOfReach
    rough = _by_interior_point(hessian, linear, feasible, cost_scale)
    return dual.solve(*hessian.split, linear, feasible, cost_scale, Iterate(rough)) or _checked(
        rough, feasible
    )


def _by_active_set(
    hessian: Hessian,
    linear: Array,
    feasible: FeasibleSet,
    cost_scale: float,
    guess: Iterate,
    expected_moves: int,
) -> Iterate:
    matrix = hessian.matrix
    assert matrix is not None
    point, proven = descend(matrix, linear, feasible, cost_scale, guess, expected_moves)
    if not proven:
        point, proven = descend(
            matrix, linear, feasible, cost_scale, _feasible_start(feasible, point.weights)
        )
    if proven:
        return point
    # The interior-point method finds the neighbourhood of the answer, and the rounds then the exact point.
    rough = _by_interior_point(hessian, linear, feasible, cost_scale)
    point, proven = descend(matrix, linear, feasible, cost_scale, Iterate(feasible.snap(rough, _NEAR)))

    def loss(weights: Array) -> float:
        total = weights @ (matrix @ weights / 2 - linear) + cost_scale * feasible.cost(weights)
        return float(total) / _scale(hessian, linear)

    # Where the multipliers are not unique, the rounds can reach the optimum and fail to prove it.
    if proven or (feasible.meets_linear_limits(point.weights) and loss(point.weights) <= loss(rough) + 1e-10):
        return point
    return _checked(rough, feasible)


def _feasible_start(feasible: FeasibleSet, weights: Array) -> Iterate:
    """A point of the feasible set near `weights`. With no objective to resist them, the rounds get there."""
    weights, size = np.clip(weights, -1, 1), len(weights)
    point, proven = descend(1e-3 * np.eye(size), 1e-3 * weights, feasible, 0.0, Iterate(weights))
    found = point.weights if proven else conic.ConicProgram(feasible, np.zeros(size)).solve()
    if found is None:
        raise OutOfReach
    return Iterate(found[:size])


def _scale(hessian: Hessian, linear: Array) -> float:
    return max(hessian.definite.variances.mean(), np.abs(linear).max())


def _by_interior_point(hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float) -> Array:
    scale = _scale(hessian, linear)
    rough = conic.minimise(feasible, linear / scale, hessian.definite, 1 / scale, cost_scale / scale)
    if rough is None:
        raise OutOfReach
    return rough


def _checked(rough: Array, feasible: FeasibleSet) -> Iterate:
    """The interior-point method's answer, unless it misses the limits by more than that method can."""
    weights = feasible.tidy(rough)
    if not feasible.meets_linear_limits(weights, 1e-7 * max(1.0, np.abs(weights).sum())):
        raise EstimationError(
            "The optimiser could not meet the constraints accurately. They may leave next to no room, or the "
            "covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
        )
    return Iterate(weights)
