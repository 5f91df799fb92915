"""A covariance matrix, and view portfolios under it, with factorisations computed once."""

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.risk.cholesky import Cholesky

# A sweep over confidences would otherwise keep one N-by-N factor for each.
_CACHED_CELLS = 16_000_000


class Risk:
    """An annualised covariance. `matrix` is shared by many strategies and must not be changed."""

    __slots__ = ("everything", "least_variance", "matrix", "shrinkage", "subsets", "variances")

    def __init__(self, matrix: Array, shrinkage: float = np.nan) -> None:
        self.matrix = matrix
        self.variances: Array = matrix.diagonal().copy()
        self.least_variance = float(np.minimum.reduce(self.variances))
        self.shrinkage = shrinkage
        self.everything = Picks(matrix, self.variances)
        """The views P = I."""
        self.subsets: dict[bytes, Picks] = {}

    @property
    def factor(self) -> Cholesky:
        """The factorisation of the covariance."""
        return self.everything.factor()

    def on_assets(self, rows: Positions) -> "Picks":
        """One absolute view on each of some assets, given in increasing order."""
        if len(rows) == len(self.variances):
            return self.everything
        name = rows.tobytes()
        if name not in self.subsets:
            self.subsets[name] = Picks(self.matrix, self.variances[rows], rows=rows)
        return self.subsets[name]

    def on_portfolios(self, weights: Array) -> "Picks":
        """One view on each row of `weights`."""
        return Picks(self.matrix, np.vecdot(weights @ self.matrix, weights), weights=weights)


class Picks:
    """The matrix P of a set of views. Rows of the identity are never multiplied out."""

    __slots__ = ("_covariance", "_factors", "_risk", "rows", "variances", "weights")

    def __init__(
        self, risk: Array, variances: Array, rows: Positions | None = None, weights: Array | None = None
    ) -> None:
        self._risk = risk
        self.variances = variances
        """The diagonal of PΣP'."""
        self.rows = rows
        self.weights = weights
        self._covariance = risk if rows is None and weights is None else None
        self._factors: dict[bytes, Cholesky] = {}

    def of(self, values: Array) -> Array:
        """P times a vector or matrix over assets."""
        if self.weights is not None:
            return self.weights @ values
        return values if self.rows is None else values[self.rows]

    def spread(self, values: Array) -> Array:
        """P' times a vector or matrix over views."""
        if self.weights is not None:
            return self.weights.T @ values
        if self.rows is None:
            return values
        full = np.zeros((len(self._risk), *values.shape[1:]))
        full[self.rows] = values
        return full

    def dense(self) -> Array:
        """P itself."""
        return self.of(np.eye(len(self._risk))) if self.weights is None else self.weights

    @property
    def covariance(self) -> Array:
        """PΣP'."""
        if self._covariance is None:
            if self.rows is None:
                self._covariance = self.of(self.of(self._risk).T)
            else:
                self._covariance = self._risk.take(self.rows, 0).take(self.rows, 1)
        return self._covariance

    def factor(self, diagonal: Array | None = None) -> Cholesky:
        """The factorisation of PΣP' plus a diagonal."""
        name = b"" if diagonal is None else diagonal.tobytes()
        factor = self._factors.get(name)
        if factor is None:
            if len(self._factors) * len(self.variances) ** 2 >= _CACHED_CELLS:
                self._factors.popitem()
            factor = self._factors[name] = Cholesky(self.covariance, diagonal)
        return factor
