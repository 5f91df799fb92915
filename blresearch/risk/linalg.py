"""Factorisations and updates of symmetric matrices that may be singular, by direct calls to LAPACK.

The transpose of a symmetric C array is the Fortran array that LAPACK can overwrite without a copy.
"""

import numpy as np
from scipy.linalg.blas import dgemm, dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dpstrf, dsyevd

from blresearch.core.arrays import Array

# A variable with less than this share of its variance unexplained by the others is redundant. Rounding
# leaves about 1e-14 in a matrix that is truly singular, and real near-duplicates sit above 1e-8.
_REDUNDANT = 1e-11
_ZERO = 1e-13  # An eigenvalue or pivot this small beside the largest is zero but for rounding.


class Cholesky:
    """A factorisation of a positive semi-definite matrix plus an optional diagonal.

    Cholesky where the matrix is definite; otherwise `solve` gives the least-squares solution.
    """

    __slots__ = ("_basis", "_inverses", "_lower", "_null", "singular")

    def __init__(self, matrix: Array, diagonal: Array | None = None) -> None:
        work = _plus_diagonal(matrix, diagonal)
        scale = work.diagonal() * _REDUNDANT
        self._lower, failed = dpotrf(work.T, lower=1, clean=0, overwrite_a=1)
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
            halfway = dtrsv(self._lower, right, lower=1)
            return dtrsv(self._lower, halfway, lower=1, trans=1, overwrite_x=1)
        return dpotrs(self._lower, right, lower=1)[0]

    def unreachable(self, right: Array) -> Array:
        """The part of a vector that no solution can reproduce: zero unless the matrix is singular."""
        if not self.singular:
            return np.zeros_like(right)
        unit, null = self._null
        return null @ (null.T @ (unit[:, 0] * right)) / unit[:, 0]


def square_root(matrix: Array) -> Array:
    """R with RR' equal to a positive semi-definite matrix."""
    # Categories that sum to the market make F singular, which Cholesky's method allows if it may pivot.
    factor, order, rank, _ = dpstrf(matrix, lower=1)
    root = np.zeros(matrix.shape)
    root[order - 1, :rank] = np.tril(factor)[:, :rank]
    if rank == len(matrix) or np.abs(root @ root.T - matrix).max() <= 1e-13 * matrix.max():
        return root
    values, vectors = np.linalg.eigh(matrix)  # A vendor's rounding can leave it slightly indefinite.
    return vectors * np.sqrt(np.maximum(values, 0))


def positive_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of a symmetric matrix, in increasing order, and their eigenvectors as rows.

    The matrix is overwritten.
    """
    values, vectors, failed = dsyevd(matrix.T, lower=1, overwrite_a=1)  # A sixth quicker than NumPy's.
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    first = values.searchsorted(_ZERO * values[-1])
    return values[first:], vectors.T[first:]


def add_products(matrix: Array, scale: float, left: Array, right: Array) -> Array:
    """scale·matrix + left'·right, for a symmetric matrix and product. The matrix is overwritten."""
    return dgemm(1.0, left.T, right.T, beta=scale, c=matrix.T, trans_b=1, overwrite_c=1).T


def whitened(rows: Array, gram: Array) -> Array:
    """L⁻¹·rows, where LL' is `gram`. Rows that `gram` shows to be combinations of others are left out.

    With `gram` equal to rows·rows', that is an orthonormal basis of the rows.
    """
    lower, order, rank, _ = dpstrf(gram, tol=_ZERO * gram.trace(), lower=1)
    kept = rows.take(order[:rank] - 1, axis=0)
    return dtrsm(1.0, lower[:rank, :rank], kept.T, side=1, lower=1, trans_a=1, overwrite_b=1).T


def _plus_diagonal(matrix: Array, diagonal: Array | None) -> Array:
    work = matrix.copy()
    if diagonal is not None:
        cells = work.ravel()[:: len(work) + 1]
        cells += diagonal
    return work
