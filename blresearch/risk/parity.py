"""Long-only weights whose contributions to risk match given budgets."""

import numpy as np

from blresearch.core.arrays import Array
from blresearch.risk.covariance import Covariance

# On each share of risk. Rounding leaves about 1e-15 unless assets hedge each other almost perfectly.
_TOLERANCE = 1e-9
_SETTLED = 1e-13  # The relative change in the weights at which the fixed point has been reached.
_NEWTON_STEPS = 200


def risk_parity(covariance: Covariance, budgets: Array) -> Array:
    """Positive weights that sum to 1, with w_i (Σw)_i in proportion to the positive `budgets`.

    Raises `LinAlgError` if there are none, which is when some long-only portfolio has no risk.
    """
    with np.errstate(all="ignore"):
        start = np.sqrt(budgets / covariance.variances)
        for method in (_fixed_point, _newton):
            weights = method(covariance, budgets, start)
            if weights is not None and _meets_budgets(covariance, budgets, weights):
                return weights / weights.sum()
    raise np.linalg.LinAlgError("a long-only portfolio has no risk")


def _meets_budgets(covariance: Covariance, budgets: Array, weights: Array) -> bool:
    """The defining conditions. Each comparison fails on NaN."""
    contributions = weights * (covariance @ weights)
    error = np.abs(contributions / contributions.sum() - budgets / budgets.sum()).max()
    return bool(weights.min() > 0 and contributions.min() > 0 and error < _TOLERANCE)


def _fixed_point(covariance: Covariance, budgets: Array, weights: Array) -> Array | None:
    """Iterate w ← b/Σw, which converges fast when one factor dominates. None if it does not."""
    error = np.inf
    while True:
        for _ in range(4):
            previous, weights = weights, budgets / (covariance @ weights)
        change = weights / previous
        last, error = error, change.max() / change.min() - 1
        if not _SETTLED < error < 0.1 * last:
            return weights if error <= _SETTLED else None


def _newton(covariance: Covariance, budgets: Array, weights: Array) -> Array:
    """Damped Newton steps on w'Σw/2 − b'log(w), which is self-concordant for b ≥ 1 (Spinu, 2013)."""
    budgets = budgets / budgets.min()
    weights = weights * np.sqrt(budgets.sum() / covariance.quadratic(weights))
    for _ in range(_NEWTON_STEPS):
        if not np.isfinite(weights).all():
            break
        gradient = covariance @ weights - budgets / weights
        step = covariance.plus_diagonal(budgets / weights**2).solve(gradient)
        size = np.abs(step / weights).max()
        weights = weights - (step / (1 + size) if size > 0.25 else step)
        if size < 1e-8:  # Convergence is quadratic, so what is left is rounding.
            break
    return weights
