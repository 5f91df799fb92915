"""Michaud's resampling: the average of the optimal portfolios for many estimates that could have been.

The means and covariances that other histories would have given are drawn without the histories.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.linalg.blas import get_blas_funcs

from blresearch.allocation.objectives import NoPremium
from blresearch.allocation.optimizer import Optimizer
from blresearch.allocation.problem import Deferred, Problem, Solution
from blresearch.allocation.solvers.hessian import Definite, is_singular, root_of
from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.risk.covariance import Covariance, DenseCovariance, FactoredCovariance

Draws = Annotated[int, Field(ge=1, le=10_000)]
Seed = Annotated[int, Field(ge=0)]
_SINGLE_PRECISION_FROM = 200  # Assets. From here, the draws are most of the time that resampling takes.
_NO_FACTOR = 1e-6  # A mix of factors that moves the assets by this share of the strongest is rounding.


class Resampler:
    """Stands in for an `Optimizer`. Call `prepare` before each `solve`.

    Each draw meets the constraints, and they are convex, so the average meets them too. That holds for
    limits on risk only if all draws share one covariance, so under those only the means are drawn.
    """

    def __init__(
        self, optimizer: Optimizer, assets: Assets, draws: int, draw_covariance: bool | None
    ) -> None:
        if optimizer.targets_return:
            raise ConfigError("A draw's means may not reach target_return. Resample another objective.")
        if optimizer.needs_scenarios and not optimizer.seeks_return:
            raise ConfigError(
                'objective="min_cvar" uses no estimate that resampling draws. Do not resample it.'
            )
        if optimizer.is_discrete:
            raise ConfigError(
                "An average of portfolios does not keep max_assets, min_position or min_trade. Leave those "
                "out, or do not resample."
            )
        if draw_covariance and optimizer.depends_on_risk:
            raise ConfigError("draw_covariance=True cannot keep a limit on risk or beta. Leave it out.")
        self._covariances = not optimizer.depends_on_risk if draw_covariance is None else draw_covariance
        if not self._covariances and not optimizer.seeks_return:
            raise ConfigError(
                "Minimum variance ignores the means, and the covariance is not drawn, so resampling has no "
                "effect. Leave out draw_covariance=False and any limit on risk, or do not resample."
            )
        self._optimizer, self._draws = optimizer, draws
        self._names = np.array(assets.names)

    def prepare(self, seed: Sequence[int], bars: int, periods_per_year: float) -> None:
        """Set the seed of the next draws, and the length of the history that each stands for."""
        self._seed, self._bars, self._years = seed, bars, bars / periods_per_year

    def estimates(
        self, risk: Covariance, assets: Positions, mean: Array
    ) -> Iterator[tuple[Array, Covariance]]:
        """Each draw's mean and covariance."""
        random, order = np.random.default_rng(self._seed), np.argsort(self._names[assets])
        histories: Histories | FactorHistories
        risks: Iterator[Covariance]
        if isinstance(risk, FactoredCovariance):
            histories = FactorHistories(risk, self._bars, self._years, order, random)
            risks = histories.covariances(self._draws)
        else:
            histories = Histories(risk.dense().matrix, self._bars, self._years, order, random)
            # With bars to spare, the draws of a definite covariance are definite.
            kind = Definite if self._bars > len(assets) + 10 and not is_singular(risk) else DenseCovariance
            risks = map(kind, histories.covariances(self._draws))
        means = mean + histories.mean_errors(self._draws)
        return zip(means, risks if self._covariances else repeat(risk), strict=False)

    def solve(self, problem: Problem) -> Solution:
        """As `Optimizer.solve`. No draw has the problem's `ideal` as its optimum, so that is not used."""
        solutions, free, refusal, risk = [], [], None, problem.risk
        for mean, drawn in self.estimates(risk, problem.assets, problem.mean):
            try:
                solution = self._optimizer.solve(problem._replace(risk=drawn, mean=mean, ideal=None))
                solutions.append(solution)
                if solution.frictionless is not None:  # To wait would keep every draw's covariance.
                    free.append(solution.frictionless.get())
            except NoPremium as error:
                refusal = error  # This draw has no best portfolio, so it has no say.
            except EstimationError as error:
                if drawn is risk or not drawn.singular or self._bars > len(risk) or risk.singular:
                    raise
                raise EstimationError(
                    f"A covariance drawn from {self._bars} bars of {len(risk)} assets is singular. Give a "
                    "longer history, set draw_covariance=False, or bound the weights."
                ) from error
        if refusal is not None and not solutions:
            raise refusal
        weights = _average([solution.weights for solution in solutions])
        average = solutions[0]._replace(
            weights=weights, frictionless=Deferred(_average(free)) if free else None
        )
        return average._replace(binding=self._optimizer.binding(problem, average))


def _average(portfolios: list[Array]) -> Array:
    """The mean, exact for a weight on which all agree, such as one at its cap or one left untraded."""
    return portfolios[0] + np.mean(np.subtract(portfolios, portfolios[0]), axis=0)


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
        kind: type[np.float32] | type[np.float64] = (
            np.float32 if size > _SINGLE_PRECISION_FROM else np.float64
        )
        noise, root = np.zeros((size, size), kind), root.astype(kind)
        multiply = get_blas_funcs("trmm", dtype=kind)
        for _ in range(count):
            noise.ravel()[above] = random.standard_normal(len(above), kind)
            noise.ravel()[: rank * (size + 1) : size + 1] = np.sqrt(random.chisquare(freedoms))
            sample = multiply(1.0, noise.T, root.T, side=1, lower=1).T[:rank].astype(float, copy=False)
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
