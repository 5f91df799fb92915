"""Solving with symmetric matrices that may be singular."""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from blresearch.arrays import Array

# A variable with less than this share of its variance unexplained by the others is redundant. Rounding
# leaves about 1e-14 in a matrix that is truly singular, and real near-duplicates sit above 1e-8.
_REDUNDANT = 1e-11


class Cholesky:
    """A factorisation of a positive semi-definite matrix plus an optional diagonal.

    Cholesky where the matrix is definite; otherwise `solve` gives the least-squares solution.
    """

    __slots__ = ("_basis", "_inverses", "_lower", "_null", "singular")

    def __init__(self, matrix: Array, diagonal: Array | None = None) -> None:
        work = _plus_diagonal(matrix, diagonal)
        scale = work.diagonal() * _REDUNDANT
        # The transpose of a symmetric C array is the Fortran array that LAPACK overwrites without a copy.
        self._lower, failed = dpotrf(work.T, 1, 0, 1)
        margins = np.square(self._lower.diagonal()) - scale
        self.singular = bool(failed or (len(margins) and margins.item(margins.argmin()) < 0))
        if self.singular:
            unit = 1 / np.sqrt(np.where(scale > 0, scale / _REDUNDANT, 1.0))[:, None]
            values, vectors = np.linalg.eigh(unit * _plus_diagonal(matrix, diagonal) * unit.T)
            kept = values > _REDUNDANT * max(values[-1], 1.0)
            self._basis, self._inverses = unit * vectors[:, kept], 1 / values[kept]
            self._null = (unit, vectors[:, ~kept])

    def solve(self, right: Array) -> Array:
        """The solution for a vector, or for each column of a matrix."""
        if self.singular:
            return (self._basis * self._inverses) @ (self._basis.T @ right)
        if right.ndim == 1:  # Two triangular solves of a vector are several times quicker than LAPACK's one.
            return dtrsv(self._lower, dtrsv(self._lower, right, 1, 0, 1), 1, 0, 1, 1, 0, 1)
        return dpotrs(self._lower, right, 1)[0]

    def unreachable(self, right: Array) -> Array:
        """The part of a vector that no solution can reproduce: zero unless the matrix is singular."""
        if not self.singular:
            return np.zeros_like(right)
        unit, null = self._null
        return null @ (null.T @ (unit[:, 0] * right)) / unit[:, 0]


def _plus_diagonal(matrix: Array, diagonal: Array | None) -> Array:
    work = matrix.copy()
    if diagonal is not None:
        cells = work.ravel()[:: len(work) + 1]
        cells += diagonal
    return work
