"""Ledoit and Wolf's shrinkage estimators. Each returns a covariance times `scale`.

The linear ones mix the sample with a target, and also return the target's weight, the intensity. Their sums
over pairs of assets factor into sums over rows, so given the scatter they cost O(TN). The nonlinear ones
correct each eigenvalue separately.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array
from blresearch.risk.linalg import add_products, positive_eigenpairs
from blresearch.risk.moments import Moments

# A target this close to the sample, relative to its size, is the sample but for rounding.
_SAME = 1e-13


def towards_identity(moments: Moments, scale: float, intensity: float | None) -> tuple[Array, float]:
    """Ledoit and Wolf (2004), "A well-conditioned estimator", with divisor T as in scikit-learn."""
    data, mean, scatter = moments.data, moments.mean, moments.scatter
    count, size = data.shape
    level = float(np.add.reduce(scatter.diagonal())) / (count * size)
    if intensity is None:
        norms = moments.row_squares - data.dot(mean + mean) + mean.dot(mean)
        squares = float(np.vdot(scatter, scatter)) / count**2
        error = float(norms.dot(norms)) / count - squares
        intensity = _intensity(error, squares - size * level**2, squares, count)
    matrix = scatter * (scale * (1 - intensity) / count)
    matrix.ravel()[:: size + 1] += scale * intensity * level
    return matrix, intensity


def towards_constant_correlation(
    moments: Moments, scale: float, intensity: float | None
) -> tuple[Array, float]:
    """Ledoit and Wolf (2004), "Honey, I shrunk the sample covariance matrix"."""
    scatter, (count, size) = moments.scatter, moments.data.shape
    count -= 1
    variances = scatter.diagonal() / count
    deviations = np.sqrt(variances)
    inverse = 1 / deviations
    correlation = (inverse @ scatter @ inverse / count - size) / max(size * (size - 1), 1)
    if intensity is None:
        centred = moments.centred
        exposure = centred @ deviations
        powers = centred * centred
        norms, fourth = powers @ np.ones(size), np.vdot(powers, powers) / count
        powers *= centred
        own_error = fourth - variances @ variances
        quadratic = deviations @ scatter @ deviations / count
        cross_error = exposure @ (powers @ inverse) / count - quadratic - own_error
        shared = own_error + correlation * cross_error
        intensity = _rank_one_intensity(moments, norms, shared, deviations, correlation, quadratic)
    return _mix_rank_one(moments, scale, intensity, deviations, correlation), intensity


def towards_single_index(moments: Moments, scale: float, intensity: float | None) -> tuple[Array, float]:
    """Ledoit and Wolf (2003), with the equal-weighted average of the assets as the index."""
    scatter, (count, size) = moments.scatter, moments.data.shape
    count -= 1
    variances = scatter.diagonal() / count
    loadings = scatter @ np.full(size, 1 / (size * count))
    index_variance = loadings.mean()
    if index_variance <= _SAME * variances.mean():  # The assets cancel, so there is no index.
        return scatter * (scale / count), 0.0
    if intensity is None:
        centred = moments.centred
        index, exposure = centred @ np.full(size, 1 / size), centred @ loadings
        powers = centred * centred
        norms, loaded = powers @ np.ones(size), powers @ loadings**2
        own_error = np.vdot(powers, powers) / count - variances @ variances
        powers *= centred
        quadratic = loadings @ scatter @ loadings / count
        off_diagonal = quadratic - loadings**2 @ variances
        first = index @ (norms * exposure - powers @ loadings) / count - off_diagonal
        second = index**2 @ (exposure**2 - loaded) / count - index_variance * off_diagonal
        shared = own_error + 2 * first / index_variance - second / index_variance**2
        intensity = _rank_one_intensity(moments, norms, shared, loadings, 1 / index_variance, quadratic)
    return _mix_rank_one(moments, scale, intensity, loadings, 1 / index_variance), intensity


def _intensity(error: float, distance: float, squares: float, count: int) -> float:
    return 0.0 if distance <= _SAME * squares else float(min(max(error / (distance * count), 0.0), 1.0))


def _rank_one_intensity(
    moments: Moments, norms: Array, shared: float, vector: Array, weight: float, quadratic: float
) -> float:
    """(π − ρ)/γ/n for a target that is weight·vv' off the diagonal. `shared` is ρ; `quadratic` is v'Sv."""
    count = len(norms) - 1
    squares = np.vdot(moments.scatter, moments.scatter) / count**2
    diagonal = weight * vector**2 - moments.scatter.diagonal() / count
    distance = (weight * (vector @ vector)) ** 2 - 2 * weight * quadratic + squares - diagonal @ diagonal
    return _intensity(norms @ norms / count - squares - shared, distance, squares, count)


def _mix_rank_one(moments: Moments, scale: float, intensity: float, vector: Array, weight: float) -> Array:
    scatter, count = moments.scatter, len(moments.data) - 1
    row = vector[None]
    matrix = add_products(
        scatter.copy(), scale * (1 - intensity) / count, scale * intensity * weight * row, row
    )
    matrix.ravel()[:: len(vector) + 1] = scatter.diagonal() * (scale / count)
    return matrix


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


def nonlinear_covariance(moments: Moments, scale: float) -> Array:
    """Quadratic-inverse shrinkage (Ledoit and Wolf, 2022) as published, times `scale`."""
    spectrum = _spectrum(moments, np.ones(len(moments.mean)))
    matrix = _assemble(spectrum, *_quadratic_inverse(spectrum))
    matrix *= scale * spectrum.values.sum() / matrix.trace()
    return matrix


def nonlinear_correlation(moments: Moments, scale: float) -> Array:
    """Quadratic-inverse shrinkage of the correlations, with the sample variances times `scale`."""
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
        values, vectors = positive_eigenpairs(moments.scatter * (multipliers[:, None] * multipliers))
    else:  # The smaller matrix, of bar by bar, has the same positive eigenvalues.
        rows = moments.centred * multipliers
        values, vectors = positive_eigenpairs(rows @ rows.T)
        vectors = (vectors / np.sqrt(values)[:, None]) @ rows
    rank = len(values)
    if rank < min(size, freedom):
        # Either some assets repeat others, and their difference truly has no risk, or some bars do, as
        # holidays filled with zeros do, and the directions that the sample has not seen still have risk.
        moving = moments.moving
        size, freedom = (size, rank) if 0 < moving <= size and 2 * rank > moving else (rank, freedom)
    return _Spectrum(values, vectors, size, freedom)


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
    if not unseen:
        roots = spectrum.vectors * np.sqrt(shrunk)[:, None]
        return roots.T.dot(roots)
    roots, below = spectrum.vectors * np.sqrt(np.abs(shrunk - unseen))[:, None], shrunk < unseen
    higher, lower = roots[~below], roots[below]
    matrix = higher.T @ higher
    if len(lower):
        matrix -= lower.T @ lower
    matrix.ravel()[:: len(matrix) + 1] += unseen
    return matrix
