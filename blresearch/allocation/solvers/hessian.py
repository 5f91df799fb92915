"""A covariance made fit for the solvers, even if it gives some portfolios no risk."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import eigvalsh, null_space

from blresearch.allocation.solvers.feasible_set import FeasibleSet
from blresearch.core.arrays import Array
from blresearch.core.errors import EstimationError, listing
from blresearch.risk.covariance import Covariance, DenseCovariance, FactoredCovariance
from blresearch.risk.linalg import Cholesky

UNBOUNDED_WEIGHT = 1e3
"""A weight this large comes only from an objective that has no maximum."""
DENSE_UP_TO = 150
"""Up to this many assets, a factor model is solved more quickly as a matrix."""
# Adding this share to each variance splits ties evenly. Much less would be too little for daqp.
_RIDGE = 1e-6
_RISKLESS = 1e-12


class Definite(DenseCovariance):
    """A covariance that is known not to be singular."""


def is_singular(risk: Covariance) -> bool:
    if not isinstance(risk, DenseCovariance):
        return risk.singular
    if risk.variances.item(risk.variances.argmin()) < _RISKLESS:
        return True
    # Shrinkage makes the matrix definite, which saves factorising it to find out.
    return not (risk.shrinkage > 1e-4 or isinstance(risk, Definite)) and risk.singular


def root_of(covariance: Array) -> Array:
    """A matrix R with R'R = Σ. It is upper triangular if it can be, and otherwise the one symmetric root."""
    if not Cholesky(covariance).singular:
        return np.linalg.cholesky(covariance, upper=True).astype(float, copy=False)
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.where(values > 1e-13 * values[-1], values, 0))) @ vectors.T


class Hessian:
    """`definite` is the covariance `risk` itself or, if that is singular, `risk` plus a small `ridge`."""

    def __init__(self, risk: Covariance) -> None:
        self.risk, self.ridge = risk, None
        if is_singular(risk):
            self.ridge = _RIDGE * np.where(risk.variances < _RISKLESS, 0.01, risk.variances)
        self.definite = risk if self.ridge is None else risk.plus_diagonal(self.ridge)
        dense = isinstance(risk, DenseCovariance) or len(risk) <= DENSE_UP_TO
        self.matrix = self.definite.dense().matrix if dense else None
        """`definite` as a matrix, unless it is quicker to solve by its factors."""

    @cached_property
    def split(self) -> tuple[Array, Array]:
        """L and a positive diagonal D such that `definite` is LL' + D. For a dense one, L is square."""
        if isinstance(self.definite, FactoredCovariance):
            return self.definite.loadings, self.definite.specific
        matrix, variances = self.definite.dense().matrix, self.definite.variances
        correlations = matrix / np.sqrt(np.outer(variances, variances))
        diagonal = 0.9 * eigvalsh(correlations, subset_by_index=(0, 0))[0] * variances
        return np.linalg.cholesky(matrix - np.diag(diagonal)), diagonal

    def check_determined(self, weights: Array, feasible: FeasibleSet, names: Sequence[str]) -> None:
        """Refuse weights that a riskless long-short position could improve, or change freely, without end."""
        risk, free = self.risk, np.flatnonzero((weights > feasible.lower) & (weights < feasible.upper))
        sizes = np.abs(weights[free])
        if np.abs(weights).max() < UNBOUNDED_WEIGHT:
            floored, capped = np.isfinite(feasible.lower).all(), np.isfinite(feasible.upper).all()
            limited = any(each.limit < np.inf or each.charged for each in feasible.norms)
            if floored or capped or limited or not len(free):
                return
            rows = feasible.rows[np.isfinite(feasible.least) & np.isfinite(feasible.most)][:, free]
            free_risk = risk.subset(free).dense().matrix + rows.T @ rows * (risk.variances.mean() or 1.0)
            if not Cholesky(free_risk).singular:
                return
            # The weights are modest, so they do not show which assets make up the riskless mix.
            sizes = np.linalg.norm(null_space(free_risk, rcond=1e-10), axis=1).round(6)
        largest = [names[free[at]] for at in np.argsort(-sizes, kind="stable") if sizes[at]]
        raise EstimationError(
            f"The covariance is singular: some mix of {listing(largest)} seems to have no risk, so the "
            "weights are unbounded or arbitrary. Use a shrinkage estimator such as ConstantCorrelation, or a "
            "window with more bars than there are assets; drop duplicate and riskless assets; or bound the "
            "weights."
        )
