"""Michaud's resampling: the average of the optimal portfolios for many estimates that could have been."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Annotated

import numpy as np
from pydantic import Field

from blresearch.allocation.draws import Histories
from blresearch.allocation.optimizer import EXCEEDED, NoPremium, Optimizer, Solution
from blresearch.allocation.singular import Definite, is_singular
from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.errors import ConfigError, EstimationError
from blresearch.risk.covariance import DenseCovariance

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
        if draw_covariance and optimizer.limits_risk:
            raise ConfigError(
                "draw_covariance=True cannot keep a limit on volatility or tracking error. Leave it out."
            )
        self._covariances = not optimizer.limits_risk if draw_covariance is None else draw_covariance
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
        self, risk: DenseCovariance, assets: Positions, mean: Array
    ) -> Iterator[tuple[Array, DenseCovariance]]:
        """Each draw's mean and covariance."""
        random, order = np.random.default_rng(self._seed), np.argsort(self._names[assets])
        histories = Histories(risk.matrix, self._bars, self._years, order, random)
        means = mean + histories.mean_errors(self._draws)
        # With bars to spare, the draws of a definite covariance are definite.
        kind = Definite if self._bars > len(assets) + 10 and not is_singular(risk) else DenseCovariance
        risks = map(kind, histories.covariances(self._draws)) if self._covariances else repeat(risk)
        return zip(means, risks, strict=False)

    def solve(
        self,
        risk: DenseCovariance,
        assets: Positions,
        mean: Array,
        risk_aversion: float,
        benchmark: Array | None = None,
        previous: Array | None = None,
        frozen: Mask | None = None,
        ideal: Array | None = None,
    ) -> Solution:
        """As `Optimizer.solve`. No draw has `ideal` as its optimum, so it is not used."""
        solutions, refusal = [], None
        for its_mean, its_risk in self.estimates(risk, assets, mean):
            try:
                solutions.append(
                    self._optimizer.solve(
                        its_risk, assets, its_mean, risk_aversion, benchmark, previous, frozen
                    )
                )
            except NoPremium as error:
                refusal = error  # This draw has no best portfolio, so it has no say.
            except EstimationError as error:
                if its_risk is risk or self._bars > len(assets) or risk.singular:
                    raise
                raise EstimationError(
                    f"A covariance drawn from {self._bars} bars of {len(assets)} assets is singular. Give a "
                    "longer history, set draw_covariance=False, or bound the weights."
                ) from error
        if refusal is not None and not solutions:
            raise refusal
        weights = _average([solution.weights for solution in solutions])
        binding = self._optimizer.binding(weights, risk, benchmark, previous, frozen)
        if solutions[0].binding.endswith(EXCEEDED):
            binding = [name for name in binding if name != "max_turnover"] + [EXCEEDED]
        free = [solution.frictionless for solution in solutions if solution.frictionless is not None]
        return Solution(weights, ", ".join(binding), _average(free) if free else None)


def _average(portfolios: list[Array]) -> Array:
    """The mean, exact for a weight on which all agree, such as one at its cap or one left untraded."""
    return portfolios[0] + np.mean(np.subtract(portfolios, portfolios[0]), axis=0)
