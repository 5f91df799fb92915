"""One convex program after another: each goes to the quickest method, and starts from the last answer."""

from collections.abc import Sequence
from typing import NamedTuple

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


class _Program(NamedTuple):
    """Minimise ½w'Σw − q'w + cost_scale × costs over a feasible set, and the ways to do it."""

    hessian: Hessian
    linear: Array
    feasible: FeasibleSet
    cost_scale: float

    @classmethod
    def of(cls, hessian: Hessian, linear: Array, feasible: FeasibleSet, cost_scale: float) -> "_Program":
        """With the charges on w itself moved into q."""
        feasible.check_bounds()
        if feasible.carry is not None:
            linear, feasible = linear - cost_scale * feasible.carry, feasible._replace(carry=None)
        return cls(hessian, linear, feasible, cost_scale)

    @property
    def needs_dual(self) -> bool:
        """The active-set method takes only a matrix, and only costs that are made of straight pieces."""
        curved = self.feasible.trading is not None and self.feasible.trading.impact is not None
        return self.hessian.matrix is None or (curved and self.cost_scale > 0)

    def primal_dual(self, guess: Iterate, ellipsoid: Ellipsoid | None = None) -> Iterate | None:
        if self.hessian.matrix is None or not self.feasible.is_simplex:
            return None
        return simplex.primal_dual(
            self.hessian.matrix, self.linear, self.feasible, self.cost_scale, guess, ellipsoid
        )

    def rounds(
        self, guess: Iterate, moves: int = 0, ellipsoid: Ellipsoid | None = None
    ) -> tuple[Iterate, bool]:
        assert self.hessian.matrix is not None
        return descend(
            self.hessian.matrix, self.linear, self.feasible, self.cost_scale, guess, moves, ellipsoid
        )

    def newton(self, guess: Iterate, ellipsoids: Sequence[Ellipsoid] = ()) -> Iterate | None:
        root, diagonal = self.hessian.split
        return dual.solve(root, diagonal, self.linear, self.feasible, self.cost_scale, guess, ellipsoids)

    def by_dual(self, guess: Iterate) -> Iterate:
        """Newton's method, from the guess or else from the interior-point method's answer."""
        if (point := self.newton(guess)) is not None:
            return point
        self._any_point()
        rough = self._by_interior_point()
        return self.newton(Iterate(rough)) or self._checked(rough)

    def by_active_set(self, guess: Iterate, expected_moves: int) -> Iterate:
        """The rounds, from the guess, or else a feasible point, or else an interior-point answer."""
        point, proven = self.rounds(guess, expected_moves)
        if not proven:
            # With no objective to resist them, the rounds get to a feasible point nearby.
            near = np.clip(point.weights, -1, 1)
            point, proven = descend(1e-3 * np.eye(len(near)), 1e-3 * near, self.feasible, 0.0, Iterate(near))
            point, proven = self.rounds(Iterate(point.weights if proven else self._any_point()))
        if proven:
            return point
        rough = self._by_interior_point()
        point, proven = self.rounds(Iterate(self.feasible.snap(rough, _NEAR)))
        # Where the multipliers are not unique, the rounds can reach the optimum and fail to prove it.
        as_good = self._loss(point.weights) <= self._loss(rough) + 1e-10 * self._scale
        if proven or (as_good and self.feasible.meets_linear_limits(point.weights)):
            return point
        return self._checked(rough)

    @property
    def _scale(self) -> float:
        return max(self.hessian.definite.variances.mean(), np.abs(self.linear).max())

    def _loss(self, weights: Array) -> float:
        total = self.hessian.definite.quadratic(weights) / 2 - self.linear @ weights
        return float(total) + self.cost_scale * self.feasible.cost(weights)

    def _any_point(self) -> Array:
        """Some feasible weights. It raises `OutOfReach` if there are none."""
        if (found := conic.minimise(self.feasible, 0 * self.linear, self.hessian.risk, 0.0, 0.0)) is None:
            raise OutOfReach
        return found

    def _by_interior_point(self) -> Array:
        risk, scale = self.hessian.definite, self._scale
        rough = conic.minimise(self.feasible, self.linear / scale, risk, 1 / scale, self.cost_scale / scale)
        if rough is None:
            raise OutOfReach
        return rough

    def _checked(self, rough: Array) -> Iterate:
        """The interior-point method's answer, unless it misses the limits by more than that method can."""
        weights = self.feasible.tidy(rough)
        if not self.feasible.meets_linear_limits(weights, 1e-7 * max(1.0, np.abs(weights).sum())):
            raise EstimationError(
                "The optimiser could not meet the constraints accurately. They may leave next to no room, or "
                "the covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
            )
        return Iterate(weights)


class ProgramSolver:
    """Solves one program after another. What it remembers changes the work, and not the answer."""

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
        if feasible.carry is not None:
            linear, feasible = linear - cost_scale * feasible.carry, feasible._replace(carry=None)
        plain = feasible.trading is None and feasible.is_simplex
        if plain and (weights := self.on_simplex(hessian, linear, feasible)) is not None:
            return weights
        if feasible.financing and cost_scale:
            return self._financed(hessian, linear, feasible, cost_scale)
        program, guess = _Program.of(hessian, linear, feasible, cost_scale), self._guess(feasible)
        if program.needs_dual:
            return self._keep(program.by_dual(guess))
        point = None if feasible.trading is None else program.primal_dual(guess)
        return self._keep(point or program.by_active_set(guess, self.expected_moves))

    def on_simplex(self, hessian: Hessian, linear: Array, feasible: FeasibleSet) -> Array | None:
        """The optimum on a simplex without costs. None if the quick method does not take it, or stalls."""
        start = np.zeros(len(linear)) if self.weights is None else self.weights
        weights = None if hessian.matrix is None else simplex.solve(hessian.matrix, linear, feasible, start)
        if weights is not None:
            self.weights = weights
        return weights

    def within(
        self,
        hessian: Hessian,
        linear: Array,
        feasible: FeasibleSet,
        cost_scale: float,
        ellipsoids: Sequence[Ellipsoid],
    ) -> Array | None:
        """The optimum under limits on volatility too. None if that takes a search over their multipliers."""
        if hessian.ridge is not None or feasible.financing:
            return None
        program, point = _Program.of(hessian, linear, feasible, cost_scale), None
        if program.needs_dual:
            if cost_scale < MAX_TOLERANCE:
                point = program.newton(self._guess(feasible, len(ellipsoids)), ellipsoids)
        elif len(ellipsoids) == 1:
            point = self._within_one(program, ellipsoids[0])
        return None if point is None else self._keep(point)

    def _within_one(self, program: _Program, ellipsoid: Ellipsoid) -> Iterate | None:
        """By active-set rounds, from the tolerance for risk that the limit last left."""
        last, proven = self.guesses.get(ellipsoid.name, 1.0), True
        guess = self._guess(program.feasible, share=min(last / program.cost_scale, 1.0))
        point = program.primal_dual(guess, ellipsoid) if last > LOW_TOLERANCE else None
        if point is None:
            point, proven = program.rounds(guess, self.expected_moves, ellipsoid)
        self.guesses[ellipsoid.name] = min(max(point.share * program.cost_scale, LOW_TOLERANCE), 1.0)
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
