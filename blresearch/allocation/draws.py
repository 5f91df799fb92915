"""The means and covariances that other histories would have given, drawn without the histories."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from blresearch.arrays import Array, Positions
from blresearch.risk.cholesky import Cholesky

_SINGLE_PRECISION_FROM = 200  # Assets. From here, the draws are most of the time that resampling takes.


def root_of(covariance: Array) -> Array:
    """A matrix R with R'R = Σ. It is upper triangular if it can be, and otherwise the one symmetric root."""
    if not Cholesky(covariance).singular:
        return np.linalg.cholesky(covariance, upper=True).astype(float, copy=False)
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.where(values > 1e-13 * values[-1], values, 0))) @ vectors.T


class Histories:
    """Normal histories of some `bars` over some `years`, with an annual covariance Σ.

    Random numbers go to the assets in the given `order`, so that moving a column moves its draws with it.
    """

    def __init__(
        self, covariance: Array, bars: int, years: float, order: Positions, random: np.random.Generator
    ) -> None:
        self._root = root_of(covariance.take(order, 0).take(order, 1)).take(np.argsort(order), 1)
        self._freedom, self._years, self._random = bars - 1, years, random

    def mean_errors(self, count: int) -> Array:
        """Draw by asset: sample means less the true mean. They are independent of the sample covariances."""
        return self._random.standard_normal((count, len(self._root))) @ self._root / np.sqrt(self._years)

    def covariances(self, count: int) -> Iterator[Array]:
        """Sample covariances, by Bartlett's decomposition: its work does not grow with the bars."""
        size, random = len(self._root), self._random
        rank = min(size, self._freedom)
        above = np.flatnonzero(np.triu(np.ones((rank, size), bool), 1))
        root, freedoms = self._root / np.sqrt(self._freedom), self._freedom - np.arange(rank)
        # Rounding the factor to 1e-7 is nothing beside a draw's noise, and its square is still a covariance.
        kind: Any = np.float32 if size > _SINGLE_PRECISION_FROM else np.float64
        noise, root = np.zeros((size, size), kind), root.astype(kind)
        multiply = get_blas_funcs("trmm", dtype=kind)
        for _ in range(count):
            noise.ravel()[above] = random.standard_normal(len(above), kind)
            noise.ravel()[: rank * (size + 1) : size + 1] = np.sqrt(random.chisquare(freedoms))
            sample = multiply(1.0, noise.T, root.T, 1, 1).T[:rank].astype(float, copy=False)
            yield sample.T @ sample
