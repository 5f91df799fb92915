"""Holding a benchmark."""

from typing import ClassVar

import numpy as np

from blresearch.components import component
from blresearch.context import DecisionContext
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance, as_covariance_model
from blresearch.strategies.base import Allocator, Decision, Holdings, Models, Strategy
from blresearch.strategies.run_context import RunContext
from blresearch.views.priors import AnyBenchmark, BenchmarkRule, as_rule, covering


@component
class Hold(Strategy):
    """Rebalances to a benchmark on each decision date.

    Parameters
    ----------
    benchmark
        What to hold, such as `MarketCap()`, `FixedWeights({...})`, `Fitted(optimiser)` or your own
        `Benchmark`.
    covariance
        The risk model of a benchmark that needs one, such as `RiskParity()`, which otherwise gets the
        default. With one, the diagnostics also show the volatility that it claims.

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

    def estimator(self) -> CovarianceModel | None:
        if self.covariance is not None:
            return as_covariance_model(self.covariance)
        return DefaultCovariance() if as_rule(self.benchmark).needs_covariance else None

    def benchmarks(self) -> list[BenchmarkRule]:
        return [as_rule(self.benchmark)]

    def start(self, run: RunContext, models: Models) -> Allocator:
        return Holder(run, as_rule(self.benchmark))


class Holder(Allocator):
    """Holds a benchmark's portfolio, as far as halted assets allow."""

    def __init__(self, run: RunContext, rule: BenchmarkRule) -> None:
        self._portfolio, self.needs_risk = run.benchmark(rule), rule.needs_covariance

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        if not len(context.members):
            return Decision(context.members, np.zeros(0))
        portfolio = context.shared(self._portfolio, context)
        assets = covering(context, portfolio).assets
        weights = portfolio.over(assets)
        if holdings is not None and len(holdings.frozen):
            weights = holdings.around(assets, weights, portfolio.invested)
        return Decision(assets, weights)
