"""A few statistical factors and a diagonal, in place of a large correlation matrix.

The leading principal components are found without the rest of the spectrum, and shrunk by the formulas of the
spiked covariance model, in which all other eigenvalues are equal.
"""

import numpy as np

from blresearch.core.arrays import Array
from blresearch.risk.covariance import FactoredCovariance
from blresearch.risk.linalg import positive_eigenpairs, whitened
from blresearch.risk.moments import Moments

# Components that stand clear of the noise have settled by then, and the others are shrunk away. With many
# more steps, the weights can hand a whole factor to a single asset.
_ITERATIONS = 3
# Each factor needs this many bars and assets, or too few are left to measure the noise by.
_OBSERVATIONS_PER_FACTOR = 3
_PILES_PER_FACTOR = 4  # The rows to which a long window of many assets is summed, for the early steps.
_LEAST_SPECIFIC_SHARE = 1e-4  # Of an asset's variance. It keeps copies of an asset from seeming riskless.


def factored_correlation(moments: Moments, scale: float, most: int) -> FactoredCovariance:
    """The sample variances times `scale`, with the correlations of at most `most` statistical factors.

    This is subspace iteration, with a fixed number of steps from a start that the window gives, so the
    answer depends neither on earlier dates nor on the order of the assets. As in factor analysis, each step
    weights an asset by the inverse of the variance that the step before left unexplained.
    """
    # Holidays filled with zeros say nothing of correlations. If they counted, noise would pass for factors.
    size, freedom = len(moments.mean), min(moments.count - 1, max(moments.moving, 2))
    count = max(min(most, min(size, freedom) // _OBSERVATIONS_PER_FACTOR), 1)
    rough, piles = moments, _PILES_PER_FACTOR * (count + 1)
    if piles < moments.count < size:
        # Each step now reads the whole window twice, so all but the last make do with sums of its rows.
        rough = Moments(_dealt(moments, piles))
    unit = 1 / np.sqrt(moments.squares)
    # The sums add up to zero, so one of them says nothing new.
    loadings, unexplained = _dealt(rough, count + 1)[1:] * unit, np.ones(size)
    for sample in [rough] * (_ITERATIONS - 1) + [moments]:
        weights = unexplained**-0.5
        scaled = loadings * weights
        portfolios = whitened(scaled, scaled @ scaled.T) * (weights * unit)
        # The assets' correlations with uncorrelated mixes of these portfolios: Nyström's approximation.
        products = sample.times_scatter(portfolios)
        loadings = whitened(products, products @ portfolios.T) * unit
        explained = np.einsum("ki,ki->i", loadings, loadings)
        unexplained = np.maximum(sample.squares * unit**2 - explained, _LEAST_SPECIFIC_SHARE)

    scaled = loadings * weights
    values, vectors = positive_eigenpairs(scaled @ scaled.T)
    noise = _noise_variance(values, float(unexplained @ weights**2), size, freedom)
    kept = spike_shares(values / noise, size / freedom)
    # LAPACK takes no empty arrays, so the largest factor stays even if nothing is left of it.
    loadings = (vectors * np.sqrt(kept)[:, None])[::-1][: np.count_nonzero(kept) or 1] @ loadings
    explained = np.einsum("ki,ki->i", loadings, loadings)
    specific = np.maximum(1 - explained, _LEAST_SPECIFIC_SHARE)
    variances = moments.squares * (scale / (moments.count - 1)) / (explained + specific)
    return FactoredCovariance.of_loadings((loadings * np.sqrt(variances)).T, specific * variances)


def spike_shares(values: Array, ratio: float) -> Array:
    """The share of each sample eigenvalue that is a factor's variance, and not noise or sampling error.

    `values` are in units of the noise's variance, and `ratio` is the number of assets over that of bars. This
    is the optimal shrinkage under Frobenius loss (Donoho, Gavish and Johnstone, 2018). It is zero up to
    (1 + √ratio)², which noise alone reaches.
    """
    middle = values - 1 - ratio
    spikes = (middle + np.sqrt(np.maximum(middle**2 - 4 * ratio, 0.0))) / 2
    clear = middle > 2 * np.sqrt(ratio)
    return np.divide(spikes**2 - ratio, (spikes + ratio) * values, out=np.zeros(len(values)), where=clear)


def _noise_variance(values: Array, rest: float, size: int, freedom: int) -> float:
    """The variance per asset that is left by the last of the leading eigenvalues that noise cannot explain.

    `values` are in increasing order, and `rest` is the sum of all the others.
    """
    factors = np.arange(len(values), -1, -1)
    left = (rest + np.append(0.0, values.cumsum())) / ((size - factors) * (1 - factors / freedom))
    clear = np.append(values > left[:-1] * (1 + np.sqrt(size / freedom)) ** 2, True)
    return float(left[clear.argmax()])


def _dealt(moments: Moments, piles: int) -> Array:
    """The sums of the centred rows, dealt in turn into so many piles.

    When the window moves on, the rows that stay keep their company. So the sums span nearly the same
    subspace as before, and add little to turnover.
    """
    data = moments.data
    rounds, extra = divmod(len(data), piles)
    sums = data[extra:].reshape(rounds, piles, -1).sum(axis=0) - rounds * moments.mean
    sums[piles - extra :] += data[:extra] - moments.mean
    return sums
