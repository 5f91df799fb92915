"""The contract between a built-in benchmark and the backtest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.context import DecisionContext
from blresearch.data.market import Panel
from blresearch.errors import DataError


class Portfolio(NamedTuple):
    """Weights on some of the market's assets, whose positions increase."""

    assets: Positions
    weights: Array
    invested: float = 1.0
    """The sum of the weights. The rest of wealth is cash."""

    def over(self, assets: Positions) -> Array:
        """The weights of `assets`, which include all that it holds."""
        if assets is self.assets:
            return self.weights
        everywhere = np.zeros(max(assets.max(initial=0), self.assets.max(initial=0)) + 1)
        everywhere[self.assets] = self.weights
        return everywhere[assets]


PortfolioRule = Callable[[DecisionContext], Portfolio]


class BenchmarkRule(ABC):
    """The settings of a benchmark."""

    needs_covariance: ClassVar[bool] = False
    scale_free: ClassVar[bool] = False
    """It says how to divide risk and not how much to take, so a target for volatility levers it."""

    @abstractmethod
    def portfolio(self, context: DecisionContext) -> Portfolio:
        """What it holds on one date, among the context's members."""

    def on(self, context: DecisionContext) -> Portfolio:
        """`portfolio`, worked out once a date for equal rules."""
        return context.shared(type(self).portfolio, self, context)

    def keeps_state(self) -> bool:
        """Whether its portfolio may depend on the dates on which it was called before."""
        return False

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the rule has its data."""
        return 0

    def default_start(self, panel: Panel) -> int:
        """The bar that a study with no `start` waits for, if the rule is incomplete before it."""
        return 0

    def fully_invested(self, assets: Positions, sizes: Array) -> Portfolio:
        """Weights in proportion to `sizes`."""
        total = np.add.reduce(sizes)
        if not total > 0:
            raise DataError(
                f"{type(self).__name__} puts no weight on the eligible assets. Give some, or start later."
            )
        return Portfolio(assets, sizes / total)


def covering(context: DecisionContext, *portfolios: Portfolio) -> DecisionContext:
    """The date over the eligible assets and any others that `portfolios` hold."""
    assets = context.assets
    for portfolio in portfolios:
        if portfolio.assets is not context.assets:
            assets = np.union1d(assets, portfolio.assets[portfolio.weights != 0])
    return context if assets is context.assets else context.including(assets)
