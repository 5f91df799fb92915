"""Benchmarks that are built from the strategy's own covariance, or scaled to a volatility by it."""

from typing import ClassVar

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import AssetValues, Positive, component
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.core.units import check_decimal
from blresearch.market import Panel
from blresearch.risk.parity import risk_parity
from blresearch.views.picks import Picks
from blresearch.views.priors.base import BenchmarkRule, Portfolio, covering
from blresearch.views.priors.users import AnyBenchmark, as_rule


@component
class InverseVolatility(BenchmarkRule):
    """Weights in proportion to 1 / volatility, over the assets that the strategy's risk model covers.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.Hold(bl.InverseVolatility(), covariance=bl.Sample("1y"))
    """

    needs_covariance: ClassVar[bool] = True
    scale_free: ClassVar[bool] = True

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, context.risk.variances**-0.5)


@component
class RiskParity(BenchmarkRule):
    """Long-only weights under which each asset contributes equally to risk, or as its `budgets` say.

    An asset's contribution is w_i(Σw)_i, under the strategy's own risk model and over the assets it covers.

    Parameters
    ----------
    budgets
        Each asset's share of the risk, in any scale. They must name every asset, and zero means not held.

    References
    ----------
    Maillard, Roncalli and Teïletche (2010), "The Properties of Equally Weighted Risk Contribution
    Portfolios".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.RiskParity({"Equities": 2, "Bonds": 1}))
    """

    needs_covariance: ClassVar[bool] = True
    scale_free: ClassVar[bool] = True
    budgets: AssetValues | None = None

    def __post_init__(self) -> None:
        if self.budgets is not None and min(self.budgets.values(), default=-1) < 0:
            raise ConfigError("budgets must be zero or more for each asset.")

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, self._sizes(context))

    def _sizes(self, context: DecisionContext) -> Array:
        risk, history = context.risk, context.history
        try:
            if self.budgets is None:
                return risk_parity(risk, np.ones(len(context.assets)))
            budgets = history.remember(self, lambda: history.assets.vector(self.budgets, "the risk budgets"))
            budgets = budgets[context.assets]
            held = Picks(risk, np.flatnonzero(budgets))
            return held.spread(risk_parity(held.covariance, held.of(budgets))) if budgets.any() else budgets
        except np.linalg.LinAlgError as error:
            raise EstimationError(
                f"Risk parity does not exist, as {error} under this covariance. "
                "Use a shrinkage estimator or a longer window."
            ) from None


@component
class Levered(BenchmarkRule):
    """A benchmark scaled, with cash or borrowing, to a target volatility under the strategy's risk model.

    The leverage is part of the benchmark, so a strategy that holds it shows no tracking error.

    Parameters
    ----------
    benchmark
        The portfolio to scale, such as `RiskParity()`.
    target_volatility
        Annual, as a decimal.
    max_leverage
        The largest multiple of the benchmark that is held. By default there is no limit.

    Examples
    --------
    >>> import blresearch as bl
    >>> prior = bl.Levered(bl.RiskParity(), target_volatility=0.1, max_leverage=2)
    >>> strategy = bl.BlackLitterman(prior=prior, views=[bl.Momentum()])
    """

    needs_covariance: ClassVar[bool] = True
    benchmark: AnyBenchmark
    target_volatility: Positive
    max_leverage: Positive | None = None

    def __post_init__(self) -> None:
        check_decimal("target_volatility", self.target_volatility)

    def keeps_state(self) -> bool:
        return as_rule(self.benchmark).keeps_state()

    def first_row(self, panel: Panel) -> int:
        return as_rule(self.benchmark).first_row(panel)

    def default_start(self, panel: Panel) -> int:
        return as_rule(self.benchmark).default_start(panel)

    def portfolio(self, context: DecisionContext) -> Portfolio:
        plain = as_rule(self.benchmark).on(context)
        wider = covering(context, plain)
        variance = float(wider.risk.quadratic(plain.over(wider.assets)))
        if not variance > 0:
            raise EstimationError("The benchmark has no risk, so no leverage brings it to target_volatility.")
        scale = min(self.target_volatility / variance**0.5, self.max_leverage or float("inf"))
        return Portfolio(plain.assets, scale * plain.weights, scale * plain.invested)
