"""Michaud's resampling: the average of the optimal portfolios for many estimates that could have been."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Annotated

import numpy as np
from pydantic import Field

from blresearch.allocation.draws import FactorHistories, Histories
from blresearch.allocation.objectives import NoPremium
from blresearch.allocation.optimizer import Optimizer
from blresearch.allocation.problem import Deferred, Problem, Solution
from blresearch.allocation.solvers.hessian import Definite, is_singular
from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.risk.covariance import Covariance, DenseCovariance, FactoredCovariance

Draws = Annotated[int, Field(ge=1, le=10_000)]
Seed = Annotated[int, Field(ge=0)]


class Resampler:
    """Stands in for an `Optimizer`. Call `prepare` before each `solve`.

    Each draw meets the constraints, and they are convex, so the average meets them too. That holds for
    limits on risk only if all draws share one covariance, so under those only the means are drawn.
    """

    def __init__(
        self, optimizer: Optimizer, assets: Assets, draws: int, draw_covariance: bool | None
    ) -> None:
        if optimizer.needs_scenarios and not optimizer.seeks_return:
            raise ConfigError(
                'objective="min_cvar" uses no estimate that resampling draws. Do not resample it.'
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
