"""The efficient frontier of one date's mandate, at evenly spaced expected returns."""

from collections.abc import Sequence
from typing import NamedTuple

import daqp
import numpy as np

from blresearch.allocation.objectives import best_weights
from blresearch.allocation.problem import Problem
from blresearch.allocation.solvers.active_set import PRIMAL_TOLERANCE
from blresearch.allocation.solvers.feasible_set import FeasibleSet, OutOfReach
from blresearch.allocation.solvers.hessian import UNBOUNDED_WEIGHT, Hessian
from blresearch.allocation.solvers.program import ProgramSolver
from blresearch.core.arrays import Array

_SAME_RETURN = 1e-9
_FEW_ASSETS = 40  # Up to this many, one call to daqp is quicker than rounds from the last point.


class OpportunitySet(NamedTuple):
    """The portfolios that a mandate allows, and the estimates that rank them. Costs are left out."""

    problem: Problem
    """Only its estimates and its benchmark count."""
    feasible: FeasibleSet
    names: Sequence[str]
    """Those of all the market's assets."""

    def efficient(self, points: int) -> Array:
        """Point by asset: the weights of least variance, from their minimum up to the highest return.

        If returns have no maximum, they end at the best asset's, and span at least the assets' range. If the
        least risk has the highest return too, there is one point.
        """
        problem, feasible, names = self
        mean, solver = problem.mean, ProgramSolver()
        safest = best_weights("min_variance", problem, feasible, solver, names)
        boldest = best_weights("target_volatility", problem, feasible, ProgramSolver(), names)
        bounded, low = np.abs(boldest).max() < UNBOUNDED_WEIGHT, float(mean @ safest)
        high = (
            float(mean @ boldest)
            if bounded
            else max(mean.max(), low + np.ptp(mean), low + abs(mean).max() / 2)
        )
        if high - low <= _SAME_RETURN:
            return safest[None]
        unit, found = np.abs(mean).max(), [safest]
        rows, most = np.vstack([feasible.rows, mean / unit]), np.append(feasible.most, np.inf)
        matrix = self._small_matrix()
        for target in np.linspace(low, high, points)[1 : points - int(bounded)]:
            some = feasible._replace(rows=rows, least=np.append(feasible.least, target / unit), most=most)
            weights = None if matrix is None else _least_variance(matrix, some)
            try:
                found.append(
                    best_weights("min_variance", problem, some, solver, names) if weights is None else weights
                )
            except OutOfReach:  # A search among choices of assets may miss one that it has found before.
                found.append(boldest)
        return np.array(found + [boldest] * int(bounded))

    def _small_matrix(self) -> Array | None:
        """Σ, if it is small and definite and the only limits are bounds and rows."""
        feasible = self.feasible
        others = feasible.norms or feasible.ellipsoids or feasible.tail or feasible.discrete
        if (
            others
            or len(feasible.lower) > _FEW_ASSETS
            or (hessian := Hessian(self.problem.risk)).ridge is not None
        ):
            return None
        return np.array(hessian.matrix) / self.problem.risk.variances.mean()


def _least_variance(matrix: Array, feasible: FeasibleSet) -> Array | None:
    """By one call to daqp. None if that does not prove its answer."""
    most, least = np.append(feasible.upper, feasible.most), np.append(feasible.lower, feasible.least)
    weights, _, status, _ = daqp.solve(
        matrix, np.zeros(len(matrix)), feasible.rows, most, least, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
    )
    return feasible.snap(weights, PRIMAL_TOLERANCE) if status == 1 else None
