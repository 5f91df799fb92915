"""Σ as an operator, so that the maths is the same whether it is a matrix or a factor model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol, TypeGuard

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.risk.linalg import Cholesky, square_root

_EXACT_UP_TO = 600  # Past this many assets, a full spectrum costs several times a Lanczos iteration.
_ROUNDING = 1e-6  # A covariance typed from a table is definite only to its printed precision.


class Solver(Protocol):
    """A positive semi-definite system of equations, ready to solve."""

    @property
    def singular(self) -> bool: ...
    def solve(self, values: Array, /) -> Array: ...


class Covariance(ABC):
    """An annualised covariance. Many strategies share one, so it never changes."""

    variances: Array
    """The diagonal."""
    shrinkage: float = np.nan
    """The intensity of the linear shrinkage that made it, if any did."""

    def __len__(self) -> int:
        return len(self.variances)

    @abstractmethod
    def __matmul__(self, values: Array) -> Array:
        """Σ times a vector, or times each column of a matrix."""

    @abstractmethod
    def solve(self, values: Array) -> Array:
        """Σ⁻¹ times a vector or matrix; the least-squares solution if Σ is singular."""

    @property
    @abstractmethod
    def singular(self) -> bool:
        """Whether some portfolio has no risk."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory it holds, with its factorisation."""

    def subset(self, assets: Positions) -> "Covariance":
        """The covariance of some of the assets, in the order given."""
        whole = len(assets) == len(self) and (assets[1:] > assets[:-1]).all()
        return self if whole else self._subset(assets)

    @abstractmethod
    def _subset(self, assets: Positions) -> "Covariance": ...

    @abstractmethod
    def plus_diagonal(self, diagonal: Array) -> "Covariance":
        """Σ with independent variances added."""

    @abstractmethod
    def extended(self, portfolio: Array, betas: Array, specific: Array) -> "Covariance":
        """Σ with more assets at its end, each `betas` times `portfolio` plus its own `specific` variance."""

    @abstractmethod
    def dense(self) -> "DenseCovariance":
        """The same covariance as a matrix, for the few uses that need every cell."""

    @abstractmethod
    def rows(self, assets: Positions) -> Array:
        """Some of the assets' covariances with all of them."""

    def solver(self, diagonal: Array) -> Solver:
        """`plus_diagonal`, for a caller that only solves with it."""
        return self.plus_diagonal(diagonal)

    def quadratic(self, weights: Array) -> Array:
        """w'Σw, for a vector or for each row of a matrix."""
        return np.vecdot((self @ weights.T).T, weights)


class DenseCovariance(Covariance):
    """A covariance held as its symmetric `matrix`, which it takes over."""

    def __init__(self, matrix: Array, shrinkage: float = np.nan) -> None:
        matrix.flags.writeable = False
        self.matrix = matrix
        self.variances = matrix.diagonal().copy()
        self.shrinkage = shrinkage
        self._cholesky: Cholesky | None = None

    @property
    def cholesky(self) -> Cholesky:
        """The factorisation, made when it is first needed."""
        if self._cholesky is None:
            self._cholesky = Cholesky(self.matrix)
        return self._cholesky

    @property
    def singular(self) -> bool:
        return self.cholesky.singular

    def __matmul__(self, values: Array) -> Array:
        return self.matrix.dot(values)

    def solve(self, values: Array) -> Array:
        return self.cholesky.solve(values)

    def solver(self, diagonal: Array) -> Solver:
        return Cholesky(self.matrix, diagonal)

    def quadratic(self, weights: Array) -> Array:
        return np.vecdot(weights.dot(self.matrix), weights)

    def rows(self, assets: Positions) -> Array:
        return self.matrix.take(assets, 0)

    @property
    def nbytes(self) -> int:
        return 2 * self.matrix.nbytes

    def _subset(self, assets: Positions) -> "DenseCovariance":
        return DenseCovariance(self.matrix.take(assets, 0).take(assets, 1), self.shrinkage)

    def plus_diagonal(self, diagonal: Array) -> "DenseCovariance":
        matrix = self.matrix.copy()
        matrix.ravel()[:: len(matrix) + 1] += diagonal
        return DenseCovariance(matrix)

    def extended(self, portfolio: Array, betas: Array, specific: Array) -> "DenseCovariance":
        marginal = self @ portfolio
        cross = np.outer(marginal, betas)
        own = np.outer(betas, betas) * (portfolio @ marginal) + np.diag(specific)
        return DenseCovariance(np.block([[self.matrix, cross], [cross.T, own]]), self.shrinkage)

    def dense(self) -> "DenseCovariance":
        return self


class FactoredCovariance(Covariance):
    """Σ = BFB' + D, never formed. Products cost O(NK), and solves O(NK²) by Woodbury's identity.

    `exposures` is B, asset by factor; `factor_covariance` is F, which may be singular; `specific` is the
    diagonal of D, above zero; and `factors` names the columns of B. Factors without names are only a
    compact form of the matrix: users see that, and no factors.
    """

    def __init__(
        self, exposures: Array, factor_covariance: Array, specific: Array, factors: Sequence[str] = ()
    ) -> None:
        self.exposures, self.factor_covariance, self.specific = exposures, factor_covariance, specific
        self.factors = factors

    @classmethod
    def of_loadings(cls, loadings: Array, specific: Array) -> "FactoredCovariance":
        """LL' + D, for the `loadings` L, asset by factor, on uncorrelated factors that have no names."""
        risk = cls(loadings, np.eye(loadings.shape[1]), specific)
        risk.loadings = loadings
        return risk

    @cached_property
    def loadings(self) -> Array:
        """B times a square root of F: the exposures to uncorrelated factors of unit variance."""
        return self.exposures @ square_root(self.factor_covariance)

    @cached_property
    def variances(self) -> Array:  # type: ignore[override]
        return np.vecdot(self.loadings, self.loadings) + self.specific

    @property
    def singular(self) -> bool:
        return False

    def __len__(self) -> int:
        return len(self.specific)

    def __matmul__(self, values: Array) -> Array:
        return self.loadings @ (self.loadings.T @ values) + (values.T * self.specific).T

    def rows(self, assets: Positions) -> Array:
        rows = self.loadings[assets] @ self.loadings.T
        rows[np.arange(len(assets)), assets] += self.specific[assets]
        return rows

    @cached_property
    def information(self) -> Array:
        """L'D⁻¹L, for the loadings L: how well one period's returns reveal the factors'."""
        scaled = self.loadings * (1 / np.sqrt(self.specific))[:, None]
        return scaled.T @ scaled

    @cached_property
    def _capacitance(self) -> Cholesky:
        return Cholesky(self.information, np.ones(len(self.information)))

    def solve(self, values: Array) -> Array:
        first = (values.T / self.specific).T
        common = self.loadings @ self._capacitance.solve(self.loadings.T @ first)
        return first - (common.T / self.specific).T

    @property
    def nbytes(self) -> int:
        return 2 * self.exposures.nbytes

    def _subset(self, assets: Positions) -> "FactoredCovariance":
        return self._with(self.exposures[assets], self.loadings[assets], self.specific[assets])

    def plus_diagonal(self, diagonal: Array) -> "FactoredCovariance":
        return self._with(self.exposures, self.loadings, self.specific + diagonal)

    def extended(self, portfolio: Array, betas: Array, specific: Array) -> "FactoredCovariance":
        """The new assets take the portfolio's exposures. Its specific risk becomes part of their own."""
        return self._with(
            np.vstack([self.exposures, np.outer(betas, portfolio @ self.exposures)]),
            np.vstack([self.loadings, np.outer(betas, portfolio @ self.loadings)]),
            np.concatenate([self.specific, specific + betas**2 * (portfolio**2 @ self.specific)]),
        )

    def dense(self) -> DenseCovariance:
        return DenseCovariance(self.loadings @ self.loadings.T).plus_diagonal(self.specific)

    def _with(self, exposures: Array, loadings: Array, specific: Array) -> "FactoredCovariance":
        other = FactoredCovariance(exposures, self.factor_covariance, specific, self.factors)
        other.loadings = loadings
        return other


def has_named_factors(risk: Covariance | None) -> TypeGuard[FactoredCovariance]:
    """Whether it is a factor model whose exposures users can see, limit and attribute returns to."""
    return isinstance(risk, FactoredCovariance) and len(risk.factors) > 0


def has_negative_variance(risk: DenseCovariance) -> bool:
    """Whether some portfolio's variance is below zero by more than rounding."""
    return risk.singular and np.linalg.eigvalsh(risk.matrix)[0] < -_ROUNDING * abs(risk.variances.max())


def condition_number(risk: Covariance) -> float:
    """The largest eigenvalue over the smallest; infinite if singular. Within 1% if large or factored."""
    size = len(risk)
    if risk.singular:
        return np.inf
    if isinstance(risk, DenseCovariance) and size <= _EXACT_UP_TO:
        values = np.linalg.eigvalsh(risk.matrix)
        return float(values[-1] / values[0])
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.empty(size)  # Dealt out by variance, so that the order of the assets changes nothing.
    start[risk.variances.argsort()] = np.random.default_rng(0).standard_normal(size)
    largest, inverse_smallest = (
        eigsh(
            LinearOperator((size, size), times, dtype=float),
            1,
            v0=start,
            ncv=12,
            tol=1e-2,
            return_eigenvectors=False,
        )[0]
        for times in (risk.__matmul__, risk.solve)
    )
    return float(largest * inverse_smallest)
