"""A benchmark scaled to a volatility."""

from typing import ClassVar

from blresearch.context import DecisionContext
from blresearch.core.components import Positive, component
from blresearch.core.errors import EstimationError
from blresearch.core.units import check_decimal
from blresearch.market import Panel
from blresearch.views.priors.base import BenchmarkRule, Portfolio, covering
from blresearch.views.priors.users import AnyBenchmark, as_rule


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
