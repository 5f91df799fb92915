"""The same problems for Clarabel's interior-point method: slow, but sure of itself where others are not.

It alone takes all the limits on risk at once, conditional value at risk among them.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.feasible_set import Ellipsoid, FeasibleSet, L1Norm, OutOfReach
from blresearch.allocation.solvers.hessian import root_of
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import EstimationError
from blresearch.risk.covariance import Covariance, FactoredCovariance

# Tolerances and regularisation. Pressed for more digits than a problem has, the method can lose those that it
# had. With Clarabel's own regularisation of 1e-8, the linear programs of CVaR stall near 1e-8.
_ATTEMPTS = ((1e-12, 1e-7), (1e-12, 1e-8), (1e-10, 1e-8), (1e-10, 1e-6), (1e-8, 1e-8))
_SMALL = 400  # Up to about this many variables, the simpler factorisation takes half the time.

_Entries = list[tuple[Positions, Positions, Array]]
"""Pieces of a sparse matrix: rows, columns and values."""
_Part = tuple[Positions, Array | float]
"""Some variables and their coefficients: a matrix, or a number or vector for one variable in each row."""
_TAILS = 2.5  # In tails. With fewer scenarios, more programs need a second round.
_FEW = 30  # Up to this many assets, a second round costs more than leaving some out saves.
_CANDIDATES = 10


class ConicProgram:
    """Minimise ½x'Px + c'x over cones. It starts as a feasible set's linear limits, its costs and −q'w."""

    def __init__(self, feasible: FeasibleSet, linear: Array, cost_scale: float = 0.0) -> None:
        self._slopes: list[Array] = []
        self._entries: _Entries = []
        self._curvature: _Entries = []
        self._constants: list[Array] = []
        self._cones: list[tuple[str, int]] = []
        self._width = self._height = 0
        self.slopes = np.empty(0)
        carry = 0.0 if feasible.carry is None else cost_scale * feasible.carry
        self.weights = weights = self.variables(carry - linear)
        for least, most, rows in (
            (feasible.lower, feasible.upper, None),
            (feasible.least, feasible.most, feasible.rows),
        ):
            fixed = least == most
            sides = ("zero", fixed, 1, most), ("positive", ~fixed, 1, most), ("positive", ~fixed, -1, least)
            for cone, chosen, sign, end in sides:
                some = (chosen & np.isfinite(end)).nonzero()[0]
                part = (weights[some], -sign) if rows is None else (weights, -sign * rows[some])
                self.require(cone, sign * end[some], part)
        for norm in feasible.norms:
            self._add_norm(norm, cost_scale)
        if feasible.financing and cost_scale:
            borrowed = self.variables([cost_scale * feasible.financing])
            self.require("positive", [0.0], (borrowed, 1.0))
            self.require("positive", [1.0], (borrowed, 1.0), (weights, -feasible.rows[:1]))

    def variables(self, slopes: Array | list[float]) -> Positions:
        """New variables, with these slopes in the objective."""
        self._slopes.append(np.asarray(slopes, float))
        self._width += len(slopes)
        return np.arange(self._width - len(slopes), self._width)

    def require(self, cone: str, constants: Array | list[float], *parts: _Part) -> Positions:
        """Make constants + Σ coefficients × variables "zero" or "positive". Returns the rows."""
        rows = self._rows(constants)
        for variables, coefficients in parts:
            self._put(rows, variables, coefficients)
        if len(rows):
            self._cones.append((cone, len(rows)))
        return rows

    def gaps(self, centre: Array, slopes: Array, allowance: Array | float = 0.0) -> Positions:
        """A variable for each asset that is at least |w − centre| − allowance."""
        gaps = self.variables(slopes)
        self.require("positive", allowance + centre, (gaps, 1.0), (self.weights, -1.0))
        self.require("positive", allowance - centre, (gaps, 1.0), (self.weights, 1.0))
        return gaps

    def add_squares(self, variables: Positions, multiple: float) -> None:
        """Add `multiple` / 2 times the sum of some variables' squares to the objective."""
        self._curvature.append((variables, variables, np.full(len(variables), multiple)))

    def add_risk(self, risk: Covariance, aversion: float, ellipsoids: Sequence[Ellipsoid] = ()) -> None:
        """Add (aversion / 2) w'Σw to the objective, and limits on volatility."""
        weights, size = self.weights, len(self.weights)
        if not aversion and not ellipsoids:
            return
        if isinstance(risk, FactoredCovariance):
            factors = self.variables(np.zeros(risk.loadings.shape[1]))
            self.require("zero", np.zeros(len(factors)), (factors, -1.0), (weights, risk.loadings.T))
            both, scales = np.append(weights, factors), np.append(risk.specific, np.ones(len(factors)))
            self._curvature.append((both, both, aversion * scales))
            for centre, limit, _ in ellipsoids:
                roots = np.sqrt(scales) / limit
                self._within_unit_ball(-roots * np.append(centre, centre @ risk.loadings), (both, roots))
            return
        matrix, (rows, columns) = risk.dense().matrix, np.triu_indices(size)
        if aversion:
            self._curvature.append((rows, columns, aversion * matrix[rows, columns]))
        for centre, limit, _ in ellipsoids:
            root = root_of(matrix) / limit
            self._within_unit_ball(-root @ centre, (weights, root))

    def solve(self, idle: Positions | None = None) -> Array | None:
        """All the variables, to about 1e-9; None if nothing meets the limits.

        The `idle` variables are left out, as zeros. `slopes` then says what raising each variable would cost.
        """
        import clarabel
        from scipy import sparse

        def matrix(entries: _Entries, height: int) -> sparse.csc_array:
            if not entries:
                return sparse.csc_array((height, self._width))
            rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
            return sparse.csc_array((values, (rows, columns)), (height, self._width))

        kinds = {"zero": clarabel.ZeroConeT, "positive": clarabel.NonnegativeConeT}
        cones = [kinds.get(cone, clarabel.SecondOrderConeT)(size) for cone, size in self._cones]
        curvature, slopes = matrix(self._curvature, self._width), np.concatenate(self._slopes)
        rows, constants = matrix(self._entries, self._height), np.concatenate(self._constants)
        problem, used = (curvature, slopes, rows, constants), np.arange(self._width)
        if idle is not None and len(idle):
            used = np.delete(used, idle)
            problem = (curvature[:, used][used].sorted_indices(), slopes[used], rows[:, used], constants)
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = 1e-8
        settings.direct_solve_method = "qdldl" if len(used) < _SMALL else "auto"
        for tolerance, settings.static_regularization_constant in _ATTEMPTS:
            settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
            solution = clarabel.DefaultSolver(*problem, cones, settings).solve()
            status = str(solution.status).removeprefix("Almost")
            if status == "PrimalInfeasible":
                return None
            if status == "Solved":
                found = np.zeros(self._width)
                found[used] = solution.x
                if len(used) < self._width:  # Only the upper triangle of the curvature is stored.
                    self.slopes = slopes + curvature @ found + found @ curvature + np.array(solution.z) @ rows
                return found
        # Limits that clash by a hair can stall the method. Without the objective, it can prove that they do.
        alone = clarabel.DefaultSolver(0 * problem[0], 0 * problem[1], *problem[2:], cones, settings).solve()
        if str(alone.status).endswith("PrimalInfeasible"):
            return None
        raise EstimationError(
            f"The optimiser could not finish ({solution.status}). The constraints may leave next to no room, "
            "or the covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
        )

    def _add_norm(self, norm: L1Norm, cost_scale: float) -> None:
        centre, limit, costs, impact = norm
        size = len(centre)
        if limit == np.inf and not (cost_scale and norm.charged):
            return
        gaps = self.gaps(centre, np.zeros(size) if costs is None else cost_scale * costs)
        if limit < np.inf:
            self.require("positive", [limit], (gaps, -np.ones((1, size))))
        if impact is not None and cost_scale:
            # With x = N × gap, which is near 1, x^1.5 ≤ t is x² ≤ ts and s² ≤ x.
            gaps, impact = gaps[impact > 0], impact[impact > 0]
            powers, roots = self.variables(cost_scale * impact / size**1.5), self.variables(0 * impact)
            rows = self._triples(np.zeros((len(gaps), 3)))
            for row, variables, value in ((0, powers, 1), (0, roots, 1), (1, powers, 1), (1, roots, -1)):
                self._put(rows[row], variables, value)
            self._put(rows[2], gaps, 2 * size)
            rows = self._triples(np.tile([1.0, -1.0, 0.0], (len(gaps), 1)))
            for row, variables, value in ((0, gaps, size), (1, gaps, size), (2, roots, 2)):
                self._put(rows[row], variables, value)

    def _triples(self, constants: Array) -> Positions:
        """A second-order cone for each row of three constants. Returns their first, second and third rows."""
        self._cones += [("norm", 3)] * len(constants)
        return self._rows(constants.ravel()).reshape(-1, 3).T

    def _within_unit_ball(self, constants: Array, part: _Part) -> None:
        self._put(self._rows(np.append(1.0, constants))[1:], *part)
        self._cones.append(("norm", len(constants) + 1))

    def _rows(self, constants: Array | list[float]) -> Positions:
        self._constants.append(np.asarray(constants, float))
        self._height += len(constants)
        return np.arange(self._height - len(constants), self._height)

    def _put(self, rows: Positions, variables: Positions, coefficients: Array | float) -> None:
        if isinstance(coefficients, np.ndarray) and coefficients.ndim == 2:
            down, across = coefficients.nonzero()
            self._entries.append((rows[down], variables[across], -coefficients[down, across]))
        else:
            self._entries.append((rows, variables + 0 * rows, np.zeros(len(rows)) - coefficients))


def minimise(
    feasible: FeasibleSet, linear: Array, risk: Covariance, aversion: float, cost_scale: float
) -> Array | None:
    """The weights that minimise (aversion / 2) w'Σw − q'w + cost_scale × costs, under the linear limits."""
    program = ConicProgram(feasible, linear, cost_scale)
    program.add_risk(risk, aversion)
    found = program.solve()
    return None if found is None else found[program.weights]


def solve_under_all_limits(
    feasible: FeasibleSet,
    risk: Covariance,
    build: Callable[[FeasibleSet], ConicProgram],
    guess: Array | None = None,
    minimised: Scenarios | None = None,
    aversion: float = 0.0,
    promise: Array | None = None,
) -> Array | None:
    """The weights that solve `build(feasible)` under the limits on risk, or None if there are none.

    The objective gains (aversion / 2) w'Σw, and the CVaR over the `minimised` scenarios. `promise` ranks the
    assets that the guess does not hold.

    Rockafellar and Uryasev write CVaR as the least of α + Σ p·max(loss − α, 0) / (1 − level) over α. Only the
    scenarios in the tail count, so a program starts with those near the tail of the guess, and takes in any
    other whose loss then exceeds α. Likewise it starts without most of the assets that the guess does not
    hold, and takes in any that it would pay to buy. When nothing is missing, the answer is exact.
    """

    def start(idle: Mask) -> ConicProgram:
        lower, upper = np.where(idle, -np.inf, feasible.lower), np.where(idle, np.inf, feasible.upper)
        program = build(feasible._replace(lower=lower, upper=upper))
        program.add_risk(risk, aversion, feasible.ellipsoids)
        return program

    within_risk = partial(feasible.meets_risk_limits, risk=risk)
    size, idle = len(risk), np.zeros(len(risk), bool)
    scenarios = minimised if feasible.tail is None else feasible.tail.scenarios
    if scenarios is None:
        found = start(idle).solve()
        return None if found is None else feasible.tidy(found[:size], within_risk)
    if guess is None or not guess.any():
        guess = np.ones(size)
    elif size > _FEW:
        idle = (guess == 0) & (feasible.lower == 0)
        for score in (scenarios.tail_mean(guess), *([] if promise is None else [promise])):
            idle[np.argsort(np.where(idle, -score, np.inf))[:_CANDIDATES]] = False
    kept, near = np.zeros(len(scenarios.returns), bool), _TAILS * (1 - scenarios.level)
    kept[scenarios.worst(guess, near)] = True
    while True:
        program = start(idle)
        threshold = _add_cvar(program, scenarios, kept, feasible, minimised is not None)
        try:
            found = program.solve(idle.nonzero()[0])
        except EstimationError:  # With shorts, too few scenarios can leave the objective unbounded.
            if kept.all() and not idle.any():
                raise
            kept[:], idle[:] = True, False
            continue
        if found is None and not idle.any():
            return None
        if found is None:
            idle[:] = False
            continue
        weights = found[:size]
        losses = -(scenarios.returns @ weights)
        missed = ~kept & (scenarios.probabilities > 0) & (losses > found[threshold] + 1e-12)
        slopes = (
            np.where(idle & (feasible.upper > 0), program.slopes[:size], np.inf)
            if idle.any()
            else 0 * weights
        )
        if not missed.any() and slopes.min() >= -1e-10:
            return feasible.tidy(weights, within_risk)
        idle[
            np.argsort(slopes)[: min(np.count_nonzero(slopes < 0), size - idle.sum()) + _CANDIDATES // 2]
        ] = False
        worst = scenarios.worst(weights, near)
        kept[worst if missed[worst].any() else missed] = True


def _add_cvar(
    program: ConicProgram, scenarios: Scenarios, kept: Mask, feasible: FeasibleSet, minimise: bool
) -> int:
    """Add CVaR over the `kept` scenarios, as the objective or as a limit. Returns the variable α."""
    shares = np.append(1.0, scenarios.probabilities[kept] / (1 - scenarios.level))
    tail = program.variables(shares * minimise)
    beyond, zeros = tail[1:], np.zeros(len(tail) - 1)
    program.require("positive", zeros, (beyond, 1.0))
    program.require(
        "positive", zeros, (beyond, 1.0), (tail[:1], 1.0), (program.weights, scenarios.returns[kept])
    )
    if feasible.tail is not None:
        program.require("positive", [feasible.tail.limit], (tail, -shares[None]))
    return int(tail[0])


def least_cvar(feasible: FeasibleSet, risk: Covariance, scenarios: Scenarios, guess: Array | None) -> Array:
    """The weights with the lowest CVaR."""
    weights = solve_under_all_limits(
        feasible, risk, lambda some: ConicProgram(some, np.zeros(len(risk))), guess, scenarios
    )
    if weights is None:
        raise OutOfReach
    return weights
