"""How near a covariance is to being singular, or to being no covariance at all."""

import numpy as np

from blresearch.risk.covariance import DenseCovariance

_EXACT_UP_TO = 600  # Past this many assets, a full spectrum costs several times a Lanczos iteration.
_ROUNDING = 1e-6  # A covariance typed from a table is definite only to its printed precision.


def has_negative_variance(risk: DenseCovariance) -> bool:
    """Whether some portfolio's variance is below zero by more than rounding."""
    return risk.singular and np.linalg.eigvalsh(risk.matrix)[0] < -_ROUNDING * abs(risk.variances.max())


def condition_number(risk: DenseCovariance) -> float:
    """The largest eigenvalue over the smallest; infinite if singular. Within 1% on large matrices."""
    size = len(risk.matrix)
    if risk.singular:
        return np.inf
    if size <= _EXACT_UP_TO:
        values = np.linalg.eigvalsh(risk.matrix)
        return float(values[-1] / values[0])
    from scipy.sparse.linalg import LinearOperator, eigsh

    inverse = LinearOperator((size, size), risk.solve, dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    largest, inverse_smallest = (
        eigsh(operator, 1, v0=start, ncv=12, tol=1e-2, return_eigenvectors=False)[0]
        for operator in (risk.matrix, inverse)
    )
    return float(largest * inverse_smallest)
