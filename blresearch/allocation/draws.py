"""The means and covariances that other histories would have given, drawn without the histories."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from blresearch.core.arrays import Array, Positions
from blresearch.risk.covariance import FactoredCovariance
from blresearch.risk.linalg import Cholesky

_SINGLE_PRECISION_FROM = 200  # Assets. From here, the draws are most of the time that resampling takes.
_NO_FACTOR = 1e-6  # A mix of factors that moves the assets by this share of the strongest is rounding.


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


class FactorHistories:
    """`Histories` under a factor model whose exposures are known. No matrix of asset by asset is formed.

    The draws depend on Σ and on `order`, and not on the order or the signs of the factors.
    """

    def __init__(
        self, risk: FactoredCovariance, bars: int, years: float, order: Positions, random: np.random.Generator
    ) -> None:
        self._risk, self._freedom, self._years, self._random = risk, bars - 1, years, random
        self._ranks, self._scales = np.argsort(order), np.sqrt(risk.specific)
        # Σ = D^½ (I + U S² U') D^½, where U S V' is D^-½ B R and RR' = F.
        root = root_of(risk.factor_covariance).T
        left, sizes, right = np.linalg.svd(risk.exposures @ root / self._scales[:, None], full_matrices=False)
        kept = sizes > _NO_FACTOR * sizes.max(initial=0.0)
        self._directions, self._stretches = left[:, kept], np.sqrt(1 + sizes[kept] ** 2) - 1
        # U is unique only up to signs and ties. Turning it to face some noise by asset takes that away.
        before, _, after = np.linalg.svd(self._directions.T @ self._noise(int(kept.sum())).T)
        self._root = root @ right[kept].T @ before @ after

    def mean_errors(self, count: int) -> Array:
        """Draw by asset: sample means less the true mean."""
        noise = self._noise(count)
        noise += (noise @ self._directions * self._stretches) @ self._directions.T
        return noise * self._scales / np.sqrt(self._years)

    def covariances(self, count: int) -> Iterator[FactoredCovariance]:
        """The same exposures, with a sample covariance of the factors and sample specific variances."""
        risk, freedom, rank = self._risk, self._freedom, self._root.shape[1]
        draws: Iterable[Array] = repeat(np.zeros((0, 0)), count)
        if rank:
            draws = Histories(np.eye(rank), freedom + 1, 1.0, np.arange(rank), self._random).covariances(
                count
            )
        for common in draws:
            specific = risk.specific * self._random.chisquare(freedom, len(risk))[self._ranks] / freedom
            yield FactoredCovariance(
                risk.exposures, self._root @ common @ self._root.T, specific, risk.factors
            )

    def _noise(self, count: int) -> Array:
        return self._random.standard_normal((count, len(self._ranks))).take(self._ranks, 1)
