"""The probabilities of least relative entropy that meet linear constraints, by Newton's method on the dual.

Minimising Σ p log(p/p₀) subject to E[g] = 0 or E[g] ≥ 0 gives p ∝ p₀·exp(λ'g), where λ minimises the convex
function log Σ p₀·exp(λ'g), with λ ≥ 0 for the inequalities (Meucci, 2008).
"""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf

from blresearch.core.arrays import Array, Mask

_TOLERANCE = 1e-11  # In standard deviations of each g. An annual mean from daily bars is then met to 1e-10.
_RIDGE = 1e-11  # Repeated constraints leave λ open. This takes the shortest step.
_MOST_STEPS = 100


class UnreachableError(ArithmeticError):
    """No probabilities meet the constraints. `culprits` marks those that strained the most."""

    def __init__(self, culprits: Mask) -> None:
        super().__init__(culprits)
        self.culprits = culprits


class Reweighting(NamedTuple):
    """The new probabilities, with the λ and g that give them."""

    probabilities: Array
    log_ratio: Array
    """log(p/p₀)."""
    multipliers: Array
    gaps: Array

    def parts(self, prior: Array, owners: Array) -> Array:
        """Each owner's change in probability. Each sums to zero, and together they are p − p₀.

        `owners` is owner by constraint. p − p₀ is the logarithmic mean of the two times log(p/p₀), which is
        a sum over the constraints.
        """
        logarithm = self.log_ratio + 1e-300  # So that no change gives a factor of one.
        mean, own = prior * np.expm1(logarithm) / logarithm, (owners * self.multipliers) @ self.gaps
        return mean * (own - (own @ mean / mean.sum())[:, None])


def reweight(prior: Array, gaps: Array, at_least: Mask, start: Array) -> Reweighting:
    """Meet `gaps`, constraint by scenario: each has a mean of zero or, if `at_least`, of zero or more.

    `start` is a guess at λ.
    """
    scales = np.sqrt(np.square(gaps) @ prior) + 1e-300
    rows = gaps / scales[:, None]
    # No distribution is further from p₀ than the least likely scenario alone, so the dual stays above this.
    floor, bounded = math.log(prior.min()) - 1e-9, at_least.nonzero()[0].tolist()

    def evaluate(multipliers: Array) -> tuple[float, Array, Array]:
        """The dual, the probabilities, and λ'g."""
        exponents = multipliers.dot(rows)
        weights = np.exp(exponents)
        total = float(weights.dot(prior))
        weights *= prior
        weights /= total
        return math.log(total) if total > 0 else -math.inf, weights, exponents

    with np.errstate(all="ignore"):  # A step that overflows is halved.
        multipliers = start * scales
        value, chances, exponents = evaluate(multipliers)
        if not value <= 1e-14:  # The guess is worse than none.
            value, chances, exponents = evaluate(multipliers := 0 * start)
        for _ in range(_MOST_STEPS):
            slope = rows.dot(chances)
            errors = slope.tolist()
            slack = [at for at in bounded if multipliers[at] == 0 and errors[at] >= 0]
            for at in slack:
                errors[at] = 0.0
            if all(-_TOLERANCE < error < _TOLERANCE for error in errors):
                return Reweighting(chances, exponents - value, multipliers / scales, gaps)
            curvature = (rows * chances).dot(rows.T) - slope[:, None] * slope
            curvature.ravel()[:: len(slope) + 1] += _RIDGE
            if value < floor or (step := _newton_step(curvature, slope, multipliers, bounded, slack)) is None:
                break
            gain = float(slope.dot(step))
            for _ in range(60):
                trial = evaluate(moved := multipliers + step)
                if trial[0] <= value + 1e-4 * gain + 1e-14:  # The last term is rounding.
                    break
                step, gain = step / 2, gain / 2
            multipliers, (value, chances, exponents) = moved, trial
    raise UnreachableError(np.abs(multipliers) >= 0.1 * np.abs(multipliers).max())


def _newton_step(
    curvature: Array, slope: Array, multipliers: Array, bounded: list[int], slack: list[int]
) -> Array | None:
    """The minimum of the quadratic model, keeping the `bounded` multipliers at zero or more.

    None if the probability has gathered on too few scenarios for the model to have one.
    """
    step = _step_holding(slack, curvature, slope, multipliers)
    if step is None or all(multipliers[at] + step[at] >= 0 for at in bounded):
        return step
    from scipy.optimize import nnls

    # With the equalities first, the lower block of the Cholesky factor is the model with them eliminated.
    order, last = (
        [*(at for at in range(len(slope)) if at not in bounded), *bounded],
        slice(-len(bounded), None),
    )
    root, failed = dpotrf(curvature[order][:, order], lower=1)
    if failed:
        return None
    target = root.T @ multipliers[order] - np.linalg.solve(root, slope[order])
    kept = nnls(root.T[last, last], target[last], maxiter=30 * len(slope))[0] > 0
    step = _step_holding(list(compress(bounded, ~kept)), curvature, slope, multipliers)
    if step is not None:
        step[bounded] = np.maximum(step[bounded], -multipliers[bounded])  # Against rounding.
    return step


def _step_holding(zeros: list[int], curvature: Array, slope: Array, multipliers: Array) -> Array | None:
    """Newton's step, with some multipliers taken to zero."""
    right = -slope
    if zeros:
        curvature = curvature.copy()
        for at in zeros:
            right += curvature[at] * multipliers[at]
            curvature[at] = curvature[:, at] = 0
            curvature[at, at], right[at] = 1, -multipliers[at]
    _, step, failed = dposv(curvature, right)
    return None if failed else step
