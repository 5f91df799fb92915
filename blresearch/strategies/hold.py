"""Holding a benchmark."""

from dataclasses import field
from typing import ClassVar

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.components import Positive, component
from blresearch.core.errors import ConfigError
from blresearch.core.units import check_decimal
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance, as_covariance_model
from blresearch.strategies.bands import Banded
from blresearch.strategies.base import Allocator, Decision, Holdings, Inputs, Models, RunContext
from blresearch.views.priors.base import AnyBenchmark, BenchmarkRule, as_rule, covering
from blresearch.views.priors.benchmarks import Levered
from blresearch.views.priors.index import check_can_be_held


@component
class Hold(Banded):
    """Rebalances to a benchmark on each decision date.

    Parameters
    ----------
    benchmark
        What to hold, such as `MarketCap()`, `FixedWeights({...})`, `Fitted(optimiser)` or your own
        `Benchmark`.
    covariance
        The risk model of a benchmark that needs one, such as `RiskParity()`, which otherwise gets the
        default. With one, the diagnostics also show the volatility that it claims.
    target_volatility
        Lever the benchmark, with cash or borrowing, to this annual volatility. See `Levered`.
    buy_and_hold
        Buy the benchmark once, and never rebalance.

    Examples
    --------
    >>> import blresearch as bl
    >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
    >>> study.run(bl.Simulated(assets=4, years=1)).weights["equal"].iloc[-1].tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    passive: ClassVar[bool] = True
    baseline_rank: ClassVar[int] = 1
    benchmark: AnyBenchmark
    covariance: AnyCovariance | None = None
    target_volatility: Positive | None = field(default=None, kw_only=True)
    buy_and_hold: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_decimal("target_volatility", self.target_volatility)
        check_can_be_held(self.benchmark)
        if self.buy_and_hold and self.band is not None:
            raise ConfigError("band has no effect with buy_and_hold. Leave one of them out.")

    def estimator(self) -> CovarianceModel | None:
        if self.covariance is not None:
            return as_covariance_model(self.covariance)
        return DefaultCovariance() if self.benchmarks()[0].needs_covariance else None

    def benchmarks(self) -> list[BenchmarkRule]:
        target = self.target_volatility
        return [as_rule(self.benchmark) if target is None else Levered(self.benchmark, target)]

    def start(self, run: RunContext, models: Models) -> Allocator:
        holder = _BuyAndHold if self.buy_and_hold else Holder
        return holder(run, self.benchmarks()[0], claims_risk=self.estimator() is not None)


class Holder(Allocator):
    """Holds a benchmark's portfolio, as far as halted assets allow.

    With `claims_risk` it has the covariance estimated on each date, so that its volatility is recorded.
    """

    def __init__(self, run: RunContext, rule: BenchmarkRule, claims_risk: bool = False) -> None:
        self._portfolio, self.needs_risk = run.benchmark(rule), rule.needs_covariance
        self._claims_risk = claims_risk

    def decide(self, inputs: Inputs) -> Decision:
        context, holdings = inputs.context, inputs.holdings
        if self._claims_risk and len(context.assets):
            _ = context.risk
        return self._targets(context, holdings)

    def _targets(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        if not len(context.members):
            return Decision(context.members, np.zeros(0))
        portfolio = context.shared(self._portfolio, context)
        assets = covering(context, portfolio).assets
        weights = portfolio.over(assets)
        if holdings is not None and len(holdings.frozen) and portfolio.residual is None:
            weights = holdings.around(assets, weights, portfolio.invested)
        return Decision(assets, weights)


class _BuyAndHold(Holder):
    needs_holdings = True

    def _targets(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        if holdings is not None and holdings.weights.any():
            return Decision(np.union1d(context.assets, np.flatnonzero(holdings.weights)), None)
        return super()._targets(context, holdings)
