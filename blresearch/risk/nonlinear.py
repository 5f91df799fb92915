"""Ledoit and Wolf's (2022) quadratic-inverse shrinkage, which corrects each eigenvalue separately."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd

from blresearch.arrays import Array
from blresearch.risk.moments import Moments

# An eigenvalue this small beside the largest is zero but for rounding.
_ZERO = 1e-13


class _Spectrum(NamedTuple):
    """The part of a sample covariance that the sample has seen."""

    values: Array
    """The positive eigenvalues, in increasing order."""
    vectors: Array
    """Their eigenvectors, one in each row."""
    size: int
    """The number of assets, less those that are exact combinations of others."""
    freedom: int
    """The number of bars less one, or fewer if some bars say nothing new."""


def of_covariances(moments: Moments, scale: float) -> Array:
    """The estimator as published, times `scale`."""
    spectrum = _spectrum(moments, np.ones(len(moments.mean)))
    matrix = _assemble(spectrum, *_quadratic_inverse(spectrum))
    matrix *= scale * spectrum.values.sum() / matrix.trace()
    return matrix


def of_correlations(moments: Moments, scale: float) -> Array:
    """The estimator applied to the correlations, with the sample variances times `scale`."""
    deviations = np.sqrt(moments.squares / (moments.count - 1))
    spectrum = _spectrum(moments, 1 / deviations)
    matrix = _assemble(spectrum, *_pool_smallest(spectrum, *_quadratic_inverse(spectrum)))
    stretch = deviations * np.sqrt(scale / matrix.diagonal())
    matrix *= stretch[:, None] * stretch
    return matrix


def _spectrum(moments: Moments, multipliers: Array) -> _Spectrum:
    """The spectrum of the window with each asset's returns multiplied by a number."""
    size, freedom = len(multipliers), moments.count - 1
    multipliers = multipliers / sqrt(freedom)
    if size <= moments.count:
        values, vectors = _positive_part(moments.scatter * (multipliers[:, None] * multipliers))
    else:  # The smaller matrix, of bar by bar, has the same positive eigenvalues.
        rows = moments.centred * multipliers
        values, vectors = _positive_part(rows @ rows.T)
        vectors = (vectors / np.sqrt(values)[:, None]) @ rows
    rank = len(values)
    if rank < min(size, freedom):
        # Either some assets repeat others, and their difference truly has no risk, or some bars do, as
        # holidays filled with zeros do, and the directions that the sample has not seen still have risk.
        moving = np.count_nonzero(np.ptp(moments.data, axis=1))
        size, freedom = (size, rank) if size >= moving and 2 * rank > moving else (rank, freedom)
    return _Spectrum(values, vectors, size, freedom)


def _positive_part(matrix: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of a symmetric matrix, which is overwritten, and their eigenvectors."""
    values, vectors, failed = dsyevd(matrix.T, lower=1, overwrite_a=1)  # A sixth quicker than NumPy's.
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    first = values.searchsorted(_ZERO * values[-1])
    return values[first:], vectors.T[first:]


def _quadratic_inverse(spectrum: _Spectrum) -> tuple[Array, float]:
    """The corrected eigenvalues, and the one that all unseen directions share."""
    ratio, inverse = spectrum.size / spectrum.freedom, 1 / spectrum.values
    bandwidth = min(ratio**2, ratio**-2) ** 0.35 / spectrum.size**0.35
    gaps = inverse - inverse[:, None]
    kernel = np.square(gaps)
    kernel += (bandwidth * inverse) ** 2
    np.reciprocal(kernel, out=kernel)
    gaps *= kernel
    stein = gaps.dot(inverse) / len(inverse)
    amplitude = stein**2 + (bandwidth / len(inverse) * kernel.dot(inverse**2)) ** 2
    if ratio > 1:
        return 1 / (inverse * amplitude), 1 / ((ratio - 1) * inverse.mean())
    return 1 / (inverse * ((1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * stein + ratio**2 * amplitude)), 0.0


def _pool_smallest(spectrum: _Spectrum, shrunk: Array, unseen: float) -> tuple[Array, float]:
    """Give the smallest eigenvalues one value when there are about as many assets as bars.

    They then lie so close to zero that the kernel cannot smooth them, and would claim that some portfolios
    are nearly riskless. Generalised cross-validation gives their average true variance: with k(z) the sum
    of λ/(λ + z) and n the degrees of freedom, tr Σ(S + z)⁻¹ ≈ k/(1 − k/n) (Ledoit and Péché, 2011).
    """
    values, _, size, freedom = spectrum
    pooled = min(int(2 * sqrt(len(values)) - abs(size - freedom) / 2), len(values) // 2)
    if pooled < 1:
        return shrunk, unseen
    ridge = values[pooled - 1]
    weights = 1 / (values + ridge)
    fitted = values @ weights
    level = fitted / (1 - fitted / freedom) / (weights.sum() + (size - len(values)) / ridge)
    return np.concatenate([np.full(pooled, level), shrunk[pooled:]]), level if unseen else 0.0


def _assemble(spectrum: _Spectrum, shrunk: Array, unseen: float) -> Array:
    """The matrix with these eigenvalues. A product of the form A'A is symmetric, at half the cost."""
    roots, below = spectrum.vectors * np.sqrt(np.abs(shrunk - unseen))[:, None], shrunk < unseen
    if np.count_nonzero(below):
        roots, lower = roots[~below], roots[below]
        matrix = roots.T @ roots - lower.T @ lower
    else:
        matrix = roots.T @ roots
    matrix.ravel()[:: len(matrix) + 1] += unseen
    return matrix
