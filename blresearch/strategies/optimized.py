"""What the optimising strategies share: their settings, and the call to the optimiser."""

from dataclasses import field
from typing import Literal

import numpy as np

from blresearch.allocation import Constraints, Costs, Objective, Optimizer, Problem, Resampler, Solution
from blresearch.arrays import Array, Positions
from blresearch.components import NonNegative, Positive, component
from blresearch.context import DecisionContext
from blresearch.errors import ConfigError, InfeasibleError
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance
from blresearch.risk.covariance import Covariance
from blresearch.strategies.base import Allocator, Beliefs, Decision, Holdings, Strategy
from blresearch.strategies.run_context import RunContext
from blresearch.views.priors import AnyBenchmark, Benchmark


@component
class Optimized(Strategy):
    """A strategy that solves for its weights under `constraints`.

    `benchmark` is what tracking error and relative bounds refer to. With `on_failure="hold"`, a date on
    which the constraints clash keeps the holdings and records an event.
    """

    covariance: AnyCovariance = field(default_factory=DefaultCovariance)
    constraints: Constraints = field(default_factory=Constraints, kw_only=True)
    benchmark: AnyBenchmark | None = field(default=None, kw_only=True)
    on_failure: Literal["raise", "hold"] = field(default="raise", kw_only=True)

    def estimator(self) -> CovarianceModel:
        return self.covariance

    def benchmarks(self) -> list[Benchmark]:
        return [] if self.benchmark is None else [self.benchmark]

    def goal(self, run: RunContext) -> Objective:
        """What the optimiser is to do."""
        return Objective("min_variance")

    def cost_rates(self, run: RunContext) -> Array | None:
        """Each asset's annual cost of trading in the objective."""
        return None


@component
class ReturnSeeking(Optimized):
    """An optimising strategy with expected returns. It maximises μ'w − (δ/2) w'Σw unless told otherwise.

    `trading_costs` puts the study's costs in the objective: True, or a multiple of them.
    """

    risk_aversion: Positive | None = field(default=None, kw_only=True)
    objective: Literal["utility", "max_sharpe"] = field(default="utility", kw_only=True)
    target_volatility: Positive | None = field(default=None, kw_only=True)
    trading_costs: bool | NonNegative = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.target_volatility is not None and self.objective != "utility":
            raise ConfigError("give objective or target_volatility, not both.")

    def goal(self, run: RunContext) -> Objective:
        kind = self.objective if self.target_volatility is None else "target_volatility"
        return Objective(kind, self.target_volatility, self.cost_rates(run) is not None)

    def cost_rates(self, run: RunContext) -> Array | None:
        costs = self.trading_costs * run.trading.costs / run.trading.holding_years
        return costs if costs.any() else None


class Solver(Allocator):
    """An allocator that ends each date with `solve`."""

    def __init__(self, strategy: Optimized, run: RunContext, attribution: bool = False) -> None:
        self._strategy, self._rates = strategy, strategy.cost_rates(run)
        optimizer = Optimizer(strategy.constraints, strategy.goal(run), run.assets, attribution)
        self.optimizer: Optimizer | Resampler = optimizer
        self.needs_holdings = optimizer.needs_previous
        self._benchmark = None
        if optimizer.needs_benchmark:
            if not strategy.benchmarks():
                raise ConfigError(
                    "The constraints are relative to a benchmark. Give the strategy benchmark=."
                )
            self._benchmark = strategy.benchmarks()[0]
            self._benchmark_token = run.token(self._benchmark)

    def solve(
        self,
        context: DecisionContext,
        holdings: Holdings | None,
        beliefs: Beliefs | None,
        risk: Covariance,
        ideal: Array | None = None,
    ) -> Decision:
        """Optimise on `outlook`, or for least variance without one. `ideal` is the unconstrained answer."""
        assets = context.assets
        mean, risk_aversion = (np.zeros(len(assets)), 1.0) if beliefs is None else beliefs[:2]
        benchmark = None
        if self._benchmark is not None:
            benchmark = context.shared(self._benchmark_token, self._benchmark.portfolio, context)
        halted = holdings is not None and len(holdings.frozen) > 0
        try:
            if holdings is not None and halted:
                solution = self._around_halts(context, holdings, risk, mean, risk_aversion, benchmark)
            else:
                previous = None if holdings is None else holdings.weights
                problem = Problem(risk, assets, mean, risk_aversion, benchmark, previous, None, ideal)
                solution = self.optimizer.solve(self._dated(context, problem))
        except InfeasibleError as error:
            # A clash that a halt does not cause comes back on the next date.
            if self._strategy.on_failure == "raise" and not halted:
                raise InfeasibleError(f'{error} Or set on_failure="hold" to keep the holdings.') from None
            context.note("infeasible", None, f"The holdings were kept. {error}")
            return Decision(None, beliefs=beliefs)
        for kind, detail in solution.notes:
            context.note(kind, None, detail)
        return Decision(*solution[:3], beliefs)

    def _dated(self, context: DecisionContext, problem: Problem) -> Problem:
        costs = None if self._rates is None else Costs(self._rates[problem.assets])
        return problem._replace(costs=costs, history=context.history)

    def _around_halts(
        self,
        context: DecisionContext,
        holdings: Holdings,
        risk: Covariance,
        mean: Array,
        risk_aversion: float,
        benchmark: Array | None,
    ) -> Solution:
        """A frozen position may also lie outside the eligible assets, as one that has left the index does."""
        wider = np.union1d(context.assets, holdings.frozen)
        inside = np.isin(wider, context.assets)
        if not inside.all():
            risk = context.shared(wider.tobytes(), self._risk_with_halted, context, wider)

        def widened(values: Array) -> Array:
            full = np.zeros(len(wider))
            full[inside] = values
            return full

        problem = Problem(
            risk,
            wider,
            widened(mean),
            risk_aversion,
            None if benchmark is None else widened(benchmark),
            holdings.weights,
            np.isin(wider, holdings.frozen),
        )
        solution = self.optimizer.solve(self._dated(context, problem))
        free = solution.frictionless
        return solution._replace(
            weights=solution.weights[inside], frictionless=None if free is None else free[inside]
        )

    def _risk_with_halted(self, context: DecisionContext, assets: Positions) -> Covariance:
        """A halted position still carries risk, so the rest is optimised with it in the covariance."""
        model = self._strategy.covariance.start(context.history.periods_per_year)
        return DecisionContext(context.history, assets, model).risk
