"""Each date's weights had costs not been in the objective. They take a second solve, which can often wait."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from blresearch.allocation.objectives import NoPremium, best_weights
from blresearch.allocation.plain import PlainMandate
from blresearch.allocation.problem import Deferred, Position, Problem
from blresearch.allocation.solvers.program import Programs
from blresearch.allocation.solvers.region import OutOfReach, Region
from blresearch.core.arrays import Array
from blresearch.core.errors import EstimationError
from blresearch.risk.covariance import FactoredCovariance

_VECTORS = 8  # About how many vectors over the assets a problem and its region hold, besides the rows.


class Frictionless:
    """Solves one optimiser's problems without their costs. `names` are those of all the market's assets.

    Each solve starts from the last. Asked for in the same order, now or later, the weights are the same to
    the last digit.
    """

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        self._kind, self._names = kind, names
        self.programs, self._assets = Programs(), np.arange(0)

    def of(self, problem: Problem, region: Region, weights: Array, plain: PlainMandate | None) -> Deferred:
        """The optimum in `region`, which has no costs. `plain`, which uses `programs`, is tried first.

        If only the costs give the objective a maximum, it is `weights`, the optimum with them.
        """
        held = None if problem.previous is None else problem.previous.copy()
        work = partial(self._solve, problem._replace(history=None, previous=held), region, weights, plain)
        if problem.scenarios is not None:  # They may be rows of a window, which moves on.
            return Deferred(work())
        risk, size = problem.risk, len(weights)
        columns = risk.loadings.shape[1] if isinstance(risk, FactoredCovariance) else size
        # A covariance may hold a factorisation as large as itself.
        return Deferred(work, weights.nbytes * (2 * columns + len(region.rows) + _VECTORS))

    def _solve(self, problem: Problem, region: Region, weights: Array, plain: PlainMandate | None) -> Array:
        if problem.assets is not self._assets:
            self.programs.move(self._assets, problem.assets, len(self._names))
            self._assets = problem.assets
        if plain is not None and (found := plain.solve(problem)) is not None:
            return found.weights
        try:
            return best_weights(self._kind, problem, Position(problem), region, self.programs, self._names)
        except (EstimationError, NoPremium, OutOfReach):
            return weights
