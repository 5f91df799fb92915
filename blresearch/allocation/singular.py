"""Optimising on a covariance that gives some portfolios no risk."""

from collections.abc import Sequence

import numpy as np

from blresearch.allocation.solvers.region import Region
from blresearch.arrays import Array
from blresearch.errors import EstimationError, listing
from blresearch.risk.cholesky import Cholesky
from blresearch.risk.covariance import DenseCovariance

ABSURD = 1e3
"""A weight this large comes only from an objective that has no maximum."""
# Adding this share to each variance splits ties evenly. Much less would be too little for daqp.
_RIDGE = 1e-6
_RISKLESS = 1e-12


class Definite(DenseCovariance):
    """A covariance that is known not to be singular."""

    __slots__ = ()


def is_singular(risk: DenseCovariance) -> bool:
    if risk.variances.min() < _RISKLESS:
        return True
    # Shrinkage makes the matrix definite, which saves factorising it to find out.
    return not (risk.shrinkage > 1e-4 or isinstance(risk, Definite)) and risk.singular


def definite(risk: DenseCovariance) -> Array:
    """The covariance itself, or if it is singular a definite matrix next to it."""
    if not is_singular(risk):
        return risk.matrix
    matrix = risk.matrix.copy()
    matrix.ravel()[:: len(matrix) + 1] += _RIDGE * np.where(risk.variances < _RISKLESS, 0.01, risk.variances)
    return matrix


def unbiased(linear: Array, weights: Array, definite: Array, risk: DenseCovariance) -> Array:
    """The linear term that centres the addition on `weights`. Solving again squares its small effect."""
    return linear + (definite.diagonal() - risk.variances) * weights


def check_determined(weights: Array, risk: DenseCovariance, region: Region, names: Sequence[str]) -> None:
    """Refuse weights that a riskless long-short position could improve, or change freely, without end."""
    free = np.flatnonzero((weights > region.lower) & (weights < region.upper))
    if np.abs(weights).max() < ABSURD:
        floored, capped = np.isfinite(region.lower).all(), np.isfinite(region.upper).all()
        limited = any(each.limit < np.inf or each.costs is not None for each in region.distances)
        if floored or capped or limited or not len(free):
            return
        rows = region.rows[np.isfinite(region.least) & np.isfinite(region.most)][:, free]
        free_risk = risk.matrix[np.ix_(free, free)] + rows.T @ rows * (risk.variances.mean() or 1.0)
        if not Cholesky(free_risk).singular:
            return
    largest = [names[asset] for asset in free[np.argsort(-np.abs(weights[free]))]]
    raise EstimationError(
        f"The covariance is singular: some mix of {listing(largest)} seems to have no risk, so the "
        "weights are unbounded or arbitrary. Use a shrinkage estimator such as ConstantCorrelation, or a "
        "window with more bars than there are assets; drop duplicate and riskless assets; or bound the "
        "weights."
    )
