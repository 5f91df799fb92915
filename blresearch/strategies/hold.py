"""Holding a benchmark."""

from blresearch.components import component
from blresearch.context import DecisionContext
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance
from blresearch.strategies.base import Allocator, Decision, Holdings, Models, Strategy
from blresearch.strategies.run_context import RunContext
from blresearch.views.priors import AnyBenchmark, Benchmark


@component
class Hold(Strategy):
    """Rebalances to a benchmark.

    With a `covariance`, only the assets that have its window are held, as in a strategy that uses it.
    Benchmarks that need one use the default covariance.
    """

    benchmark: AnyBenchmark
    covariance: AnyCovariance | None = None

    def estimator(self) -> CovarianceModel | None:
        return self.covariance or (DefaultCovariance() if self.benchmark.needs_covariance else None)

    def benchmarks(self) -> list[Benchmark]:
        return [self.benchmark]

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _Holder(self.benchmark, run.token(self.benchmark))


class _Holder(Allocator):
    def __init__(self, benchmark: Benchmark, token: int) -> None:
        self._portfolio, self._token = benchmark.portfolio, token

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        weights = context.shared(self._token, self._portfolio, context)
        if holdings is None or not len(holdings.frozen):
            return Decision(weights)
        return Decision(holdings.around(context, weights))
