"""Ledoit and Wolf's linear shrinkage estimators. Each returns a covariance times `scale`, and its intensity.

Their sums over pairs of assets factor into sums over rows, so given the scatter they cost O(TN).
"""

import numpy as np
from scipy.linalg.blas import dgemm

from blresearch.arrays import Array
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
    column = vector[:, None]
    matrix = dgemm(scale * intensity * weight, column, column.T, scale * (1 - intensity) / count, scatter.T).T
    matrix.ravel()[:: len(vector) + 1] = scatter.diagonal() * (scale / count)
    return matrix
