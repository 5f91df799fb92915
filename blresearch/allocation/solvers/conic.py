"""The same problems for Clarabel's interior-point method: slow, but sure of itself where others are not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blresearch.allocation.draws import root_of
from blresearch.allocation.solvers.region import Distance, Ellipsoid, Region
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import EstimationError
from blresearch.risk.covariance import Covariance, FactoredCovariance

# Tolerances and regularisation. Pressed for more digits than a problem has, the method can lose those that it
# had. With Clarabel's own regularisation of 1e-8, the linear programs of CVaR stall near 1e-8.
_ATTEMPTS = ((1e-12, 1e-7), (1e-12, 1e-8), (1e-10, 1e-8), (1e-10, 1e-6), (1e-8, 1e-8))
_SMALL = 400  # Up to about this many variables, the simpler factorisation takes half the time.

_Part = tuple[Positions, Any]
"""Some variables and their coefficients: a matrix, or a number or vector for one variable in each row."""


class ConicProgram:
    """Minimise ½x'Px + c'x over cones. It starts as a region's linear limits, its costs and −q'w."""

    def __init__(self, region: Region, linear: Array, cost_scale: float = 0.0) -> None:
        self._slopes: list[Array] = []
        self._entries: list[tuple[Any, Any, Any]] = []
        self._curvature: list[tuple[Any, Any, Any]] = []
        self._constants: list[Array] = []
        self._cones: list[tuple[str, int]] = []
        self._width = self._height = 0
        self.slopes = np.empty(0)
        carry = 0.0 if region.carry is None else cost_scale * region.carry
        self.weights = weights = self.variables(carry - linear)
        for least, most, rows in (
            (region.lower, region.upper, None),
            (region.least, region.most, region.rows),
        ):
            fixed = least == most
            sides = ("zero", fixed, 1, most), ("positive", ~fixed, 1, most), ("positive", ~fixed, -1, least)
            for cone, chosen, sign, end in sides:
                some = (chosen & np.isfinite(end)).nonzero()[0]
                part = (weights[some], -sign) if rows is None else (weights, -sign * rows[some])
                self.require(cone, sign * end[some], part)
        for distance in region.distances:
            self._add_distance(distance, cost_scale)
        if region.financing and cost_scale:
            borrowed = self.variables([cost_scale * region.financing])
            self.require("positive", [0.0], (borrowed, 1.0))
            self.require("positive", [1.0], (borrowed, 1.0), (weights, -region.rows[:1]))

    def variables(self, slopes: Any) -> Positions:
        """New variables, with these slopes in the objective."""
        self._slopes.append(np.asarray(slopes, float))
        self._width += len(slopes)
        return np.arange(self._width - len(slopes), self._width)

    def require(self, cone: str, constants: Any, *parts: _Part) -> Positions:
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

        def matrix(entries: list[tuple[Any, Any, Any]], height: int) -> Any:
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
        raise EstimationError(
            f"The optimiser could not finish ({solution.status}). The constraints may leave next to no room, "
            "or the covariance be nearly singular. Loosen the constraints, or use a shrinkage estimator."
        )

    def _add_distance(self, distance: Distance, cost_scale: float) -> None:
        centre, limit, costs, impact = distance
        size = len(centre)
        if limit == np.inf and not (cost_scale and distance.charged):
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

    def _rows(self, constants: Any) -> Positions:
        self._constants.append(np.asarray(constants, float))
        self._height += len(constants)
        return np.arange(self._height - len(constants), self._height)

    def _put(self, rows: Positions, variables: Positions, coefficients: Any) -> None:
        if np.ndim(coefficients) == 2:
            down, across = coefficients.nonzero()
            self._entries.append((rows[down], variables[across], -coefficients[down, across]))
        else:
            self._entries.append((rows, variables + 0 * rows, np.zeros(len(rows)) - coefficients))


def minimise(
    region: Region, linear: Array, risk: Covariance, aversion: float, cost_scale: float
) -> Array | None:
    """The weights that minimise (aversion / 2) w'Σw − q'w + cost_scale × costs, under the linear limits."""
    program = ConicProgram(region, linear, cost_scale)
    program.add_risk(risk, aversion)
    found = program.solve()
    return None if found is None else found[program.weights]
