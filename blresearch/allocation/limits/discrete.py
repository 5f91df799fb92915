"""Limits on the number of assets held, and on the least position and the least trade. None is convex."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from blresearch.allocation.limits.base import BINDING_TOLERANCE, Limit, OtherLimits, SetBuilder, Term
from blresearch.allocation.limits.weights import AssetTerm
from blresearch.allocation.problem import Problem
from blresearch.allocation.solvers.feasible_set import Discrete
from blresearch.core.arrays import Array, Mask


class DiscreteLimit(Limit):
    """It has no multiplier, and what it costs is found by dropping it."""

    remedy_order = -1  # The others' remedies would not allow for it.

    def remedy(self, others: OtherLimits) -> str:
        return f"{'Raise' if isinstance(self, Cardinality) else 'Lower'} {self.name}, or loosen another."


@dataclass(slots=True)
class Cardinality(DiscreteLimit):
    """At most `size` weights are not zero."""

    name: str
    size: float

    def restrict(self, feasible: SetBuilder) -> None:
        feasible.discrete = (feasible.discrete or Discrete())._replace(most=self.size)

    def level(self) -> str:
        return f"{self.size:g}"

    def holding(self, weights: Array) -> Mask:
        return weights == 0

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if len(weights) > np.count_nonzero(weights) >= self.size else None

    def excess(self, portfolios: Array) -> Array:
        """The weight of the smallest positions, which are too many."""
        return np.sort(np.abs(portfolios))[:, : -int(self.size)].sum(axis=1)


@dataclass(slots=True)
class Threshold(DiscreteLimit):
    """Each weight is zero, is at the `held` one, or is at `least` so far from it. None is no holdings."""

    name: str
    size: float | None
    least: Array
    held: Array | None = None

    def restrict(self, feasible: SetBuilder) -> None:
        discrete = feasible.discrete or Discrete()
        if self.held is None:
            feasible.discrete = discrete._replace(position=self.least)
        else:
            feasible.discrete = discrete._replace(trade=self.least, held=self.held)

    def _sizes(self, weights: Array) -> Array:
        return np.abs(weights if self.held is None else weights - self.held)

    def holding(self, weights: Array) -> Mask:
        return (self.least > 0) & (self._sizes(weights) <= self.least + BINDING_TOLERANCE)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        resting = self.holding(weights)
        return self.name if (resting if movable is None else resting & movable).any() else None

    def excess(self, portfolios: Array) -> Array:
        sizes = self._sizes(portfolios)
        return np.where(portfolios, np.minimum(sizes, self.least - sizes).clip(0), 0).sum(axis=1)


class MaxAssets(Term):
    """The number of positions, long or short, is capped: #{w ≠ 0} ≤ max_assets."""

    setting = "max_assets"
    dated = False

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Cardinality(self.setting, self.value)


class MinPositions(AssetTerm):
    """A position is not worth holding below some size: w = 0 or |w| ≥ min_position."""

    setting = "min_position"
    unlimited = 0.0

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Threshold(self.setting, self.size, self.values(problem))


class MinTrades(AssetTerm):
    """A trade is not worth making below some size, unless it closes: w = h, w = 0 or |w − h| ≥ min_trade."""

    setting = "min_trade"
    unlimited = 0.0
    needs_holdings = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        if problem.limits_trading and problem.previous is not None:
            yield Threshold(self.setting, self.size, self.values(problem), problem.held)
