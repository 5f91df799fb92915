"""The default mandate, long-only and fully invested with or without caps, by the fewest calls."""

import numpy as np

from blresearch.allocation.limits.weights import Bounds
from blresearch.allocation.mandate import Mandate
from blresearch.allocation.problem import Position, Problem, Solution
from blresearch.allocation.solvers import rebalance, simplex
from blresearch.allocation.solvers.hessian import definite_matrix
from blresearch.allocation.solvers.program import Programs
from blresearch.allocation.solvers.region import Region
from blresearch.core.arrays import Array


class PlainMandate:
    """Solves a mandate whose region is a simplex, or hands the problem back."""

    def __init__(self, mandate: Mandate, programs: Programs, seeks_return: bool) -> None:
        self._mandate, self._region, self._programs = mandate, mandate.region, programs
        self._caps, self._total = mandate.region.caps, mandate.region.most.item()
        self._seeks_return = seeks_return
        # Usually one limit gives the floors and at most one the caps, and then naming them takes no search.
        bounds = [limit for limit in mandate.limits if isinstance(limit, Bounds)]
        self._floors = [limit.name for limit in bounds if limit.lower is not None]
        self._ceilings = [limit.name for limit in bounds if limit.upper is not None]

    def solve(self, problem: Problem) -> Solution | None:
        programs, risk, ideal, fixed = self._programs, problem.risk, problem.ideal, problem.fixed
        if not self._seeks_return:
            linear = np.zeros(len(problem.mean))
        else:
            if ideal is not None:
                ideal = ideal if fixed is None else ideal_within(ideal, fixed)
                if ideal[ideal.argmin()] >= 0 and self._region.holds(ideal) and _agrees(ideal, fixed):
                    programs.weights = ideal
                    return Solution(ideal, "")
                if programs.weights is None:
                    programs.weights = first_guess(ideal, self._region)
            linear = problem.mean / problem.risk_aversion
        if (matrix := definite_matrix(risk)) is None:
            return None
        if fixed is None:
            weights = programs.on_simplex(matrix, linear, self._caps, self._total)
        else:
            weights = self._around(fixed, matrix, linear)
        return None if weights is None else Solution(weights, self._binding(weights))

    def with_costs(self, problem: Problem, costs: Array) -> Solution | None:
        """The optimum net of proportional `costs` of trading away from the holdings."""
        programs, risk, fixed, delta = self._programs, problem.risk, problem.fixed, problem.risk_aversion
        if (matrix := definite_matrix(risk)) is None:
            return None
        lower, upper, held = self._region.lower, self._region.upper, Position(problem).held
        if fixed is not None:
            free, within = np.isnan(fixed), self._region.clip(fixed)
            lower, upper = np.where(free, lower, within), np.where(free, upper, within)
        found = rebalance.solve(
            matrix, problem.mean / delta, costs / delta, lower, upper, self._total, held, programs.traded
        )
        if found is None:
            return None
        weights = found.weights
        programs.weights, programs.traded = weights, int(np.count_nonzero(weights != held))
        return Solution(weights, self._binding(weights))

    def _binding(self, weights: Array) -> str:
        if len(self._floors) > 1 or len(self._ceilings) > 1:
            return self._mandate.binding(weights)
        names = [] if weights[weights.argmin()] else self._floors
        if self._caps is not None and np.count_nonzero(weights >= self._caps):
            names = names + self._ceilings
        return ", ".join(names)

    def _around(self, fixed: Array, matrix: Array, linear: Array) -> Array | None:
        """The free weights share what the fixed ones leave of the budget."""
        programs, free = self._programs, np.isnan(fixed).nonzero()[0]
        weights = self._region.clip(fixed)
        weights[free] = 0
        left = self._total - np.add.reduce(weights)
        if not len(free) or left <= 0:
            return None
        rows, caps = matrix.take(free, 0), None if self._caps is None else self._caps.take(free)
        guess = np.zeros(len(free)) if programs.weights is None else programs.weights.take(free)
        found = simplex.solve(rows.take(free, 1), linear.take(free) - rows @ weights, caps, left, guess)
        if found is None:
            return None
        weights[free] = found
        programs.weights = weights
        return weights


def ideal_within(ideal: Array, fixed: Array | None) -> Array:
    """The unconstrained optimum, with the fixed weights that it meets to rounding put in exactly."""
    return ideal if fixed is None else np.where(np.abs(ideal - fixed) <= 1e-12, fixed, ideal)


def _agrees(ideal: Array, fixed: Array | None) -> bool:
    return fixed is None or not np.count_nonzero(np.abs(ideal - fixed) > 0)


def first_guess(ideal: Array | None, region: Region) -> Array | None:
    """Mild views leave most of the unconstrained portfolio in place. Strong ones leave a few assets."""
    if ideal is None:
        return None
    guess = region.clip(ideal)
    return guess if np.abs(ideal - guess).sum() < 0.5 else None
