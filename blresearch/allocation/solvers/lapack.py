"""Direct calls to LAPACK for small definite matrices, where SciPy's checks would outlast the arithmetic.

The transpose of a symmetric C array is the Fortran array that LAPACK can overwrite without a copy.
"""

from scipy.linalg.lapack import dposv, dpotrf, dpotrs, dtrtrs

from blresearch.core.arrays import Array


def cholesky(matrix: Array) -> Array | None:
    """The lower triangular L with LL' = `matrix`, which is overwritten. None if it is not definite."""
    root, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
    return None if failed else root


def solve_definite(matrix: Array, right: Array) -> Array | None:
    """matrix⁻¹·right. The matrix is overwritten. None if it is not definite."""
    _, solution, failed = dposv(matrix.T, right, lower=1, overwrite_a=1)
    return None if failed else solution


def solve_factored(root: Array, right: Array) -> Array:
    """(LL')⁻¹·right, for the lower triangular `root` L."""
    return dpotrs(root, right, lower=1)[0]


def solve_triangular(root: Array, right: Array, transposed: bool = False) -> Array:
    """L⁻¹·right or L'⁻¹·right, for the lower triangular `root` L, which may be empty."""
    return dtrtrs(root, right, lower=1, trans=transposed)[0] if len(root) else right
