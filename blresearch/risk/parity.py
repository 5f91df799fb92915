"""Long-only weights whose contributions to risk match given budgets."""

import numpy as np

from blresearch.arrays import Array
from blresearch.risk.cholesky import Cholesky

_TOLERANCE = 1e-13  # On each risk contribution, relative to its budget.
_NEWTON_STEPS = 200


def risk_parity(covariance: Array, budgets: Array) -> Array:
    """Weights that sum to 1, with w_i (Σw)_i in proportion to the positive `budgets`."""
    start = np.sqrt(budgets / covariance.diagonal())
    with np.errstate(all="ignore"):
        weights = _fixed_point(covariance, budgets, start)
    if weights is None:
        weights = _newton(covariance, budgets / budgets.min(), start)
    return weights / weights.sum()


def _fixed_point(covariance: Array, budgets: Array, weights: Array) -> Array | None:
    """Iterate w ← b/Σw, which needs no factorisation and converges fast when one factor dominates."""
    error = np.inf
    while True:
        for _ in range(4):
            previous, weights = weights, budgets / covariance.dot(weights)
        if not weights.min() > 0:
            return None
        change = weights / previous
        last, error = error, change.max() / change.min() - 1
        if error < _TOLERANCE:
            return weights
        if not error < 0.1 * last:
            return None


def _newton(covariance: Array, budgets: Array, weights: Array) -> Array:
    """Damped Newton steps on w'Σw/2 − b'log(w), which is self-concordant for b ≥ 1 (Spinu, 2013)."""
    variance = weights @ covariance @ weights
    if variance > 0:
        weights = weights * np.sqrt(budgets.sum() / variance)
        for _ in range(_NEWTON_STEPS):
            gradient = covariance @ weights - budgets / weights
            step = Cholesky(covariance, budgets / weights**2).solve(gradient)
            size = np.abs(step / weights).max()
            weights = weights - (step / (1 + size) if size > 0.25 else step)
            if size < 1e-8:  # Convergence is quadratic, so what is left is rounding.
                if np.allclose(weights * (covariance @ weights), budgets, rtol=1e-6):
                    return weights
                break
    raise np.linalg.LinAlgError("a long-only portfolio has no risk")
