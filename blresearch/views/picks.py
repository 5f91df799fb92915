"""The pick matrix P, which says what portfolio each view is about."""

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.risk.covariance import Covariance, DenseCovariance


class Picks:
    """P, under a covariance. Rows of the identity are never multiplied out.

    The views are on the assets in `rows`, given in increasing order; or on each row of `weights`; or, with
    neither, on every asset. Picks of the same portfolios under one covariance are equal.
    """

    __slots__ = ("_covariance", "_risk", "_value", "rows", "variances", "weights")

    def __init__(self, risk: Covariance, rows: Positions | None = None, weights: Array | None = None) -> None:
        self._risk, self.weights = risk, weights
        self.rows = None if rows is None or len(rows) == len(risk.variances) else rows
        self.variances = self.of(risk.variances) if weights is None else risk.quadratic(weights)
        """The diagonal of PΣP'."""
        self._covariance = risk if self.rows is None and weights is None else None
        stated = self.rows if weights is None else weights
        self._value = (risk, weights is None, None if stated is None else stated.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picks) and self._value == other._value

    def __hash__(self) -> int:
        return hash(self._value)

    @property
    def everything(self) -> bool:
        """Whether P is the identity."""
        return self.rows is None and self.weights is None

    def only(self, kept: Mask) -> "Picks":
        """Some of these views."""
        if self.weights is not None:
            return Picks(self._risk, weights=self.weights[kept])
        return Picks(self._risk, np.flatnonzero(kept) if self.rows is None else self.rows[kept])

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
        return self.spread(np.eye(len(self.variances))).T if self.weights is None else self.weights

    @property
    def covariance(self) -> Covariance:
        """PΣP'. For views on single assets it is factored if Σ is."""
        if self._covariance is None:
            if self.rows is None:
                self._covariance = DenseCovariance(self.of(self._risk @ self.dense().T))
            else:
                self._covariance = self._risk.subset(self.rows)
        return self._covariance
