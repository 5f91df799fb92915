"""An optimising strategy's decision: from a date's beliefs and holdings to a problem, and on to weights."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from blresearch.allocation import Constraints, Costs, Optimizer, Problem, Scenarios, Solution
from blresearch.allocation.calibration import Calibration
from blresearch.allocation.objectives import NoPremium
from blresearch.allocation.problem import RiskRatios
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.errors import DataError, Error, EstimationError, InfeasibleError
from blresearch.core.spans import to_bars
from blresearch.risk.young import padded_window, with_young_assets
from blresearch.strategies.base import Allocator, Decision, Holdings, Inputs, RunContext
from blresearch.strategies.belief_model import BeliefModel, DateBeliefs
from blresearch.views.beliefs import Beliefs
from blresearch.views.priors.base import Portfolio

_FIRST_PURCHASE_YEARS = 1.0  # The least time over which the costs of the first purchase are spread.
_IDLE = 1e-7  # Less cash than this is a solver's rounding.


class CostWeighting(NamedTuple):
    """How the cost of one trade is set against a year's expected return."""

    multiple: float
    """The multiple of the study's trading costs that is in the objective."""
    spread: bool
    """Whether they are spread over the measured life of the tilt instead."""
    holding_years: float
    has_benchmark_prior: bool
    """Whether the prior is a portfolio, which the strategy holds for good, and not a forecast."""
    selects: bool
    """Whether the mandate must choose among the assets, so that it can hold only a sample of that prior."""

    def trades_a_year(self, beliefs: Beliefs, first_purchase: bool) -> float:
        """How many times a year the objective counts the cost of a trade. The first purchase is made once."""
        # With no view it trades as its prior's portfolio does, whatever that costs. But many samples of a
        # prior are nearly as good, and another one must repay its cost as a first purchase would.
        if self.has_benchmark_prior and _has_no_tilt(beliefs):
            counted = self.selects and (self.multiple or self.spread)
            return max(self.multiple, 1) / _FIRST_PURCHASE_YEARS if counted else 0.0
        learnt = beliefs.cost_multiple if self.spread else None
        if learnt is None and self.spread and _has_no_tilt(beliefs):
            return 0.0
        multiple = self.multiple if learnt is None else learnt
        usual = multiple / self.holding_years
        # A multiple below 1 already spreads a cost over a longer time, and must not spread it again.
        return min(usual, max(multiple, 1) / _FIRST_PURCHASE_YEARS) if first_purchase else usual


class ProblemMaker:
    """Poses each date's problem, with only the inputs that `optimizer` has a use for."""

    def __init__(
        self, optimizer: Optimizer, constraints: Constraints, weighting: CostWeighting, run: RunContext
    ) -> None:
        self._optimizer, self._weighting, self._constraints = optimizer, weighting, constraints
        self._limits_cvar = constraints.max_cvar is not None
        self._limits_total_risk = optimizer.limits_total_risk
        self._uses_benchmark, self._uses_views = optimizer.uses_benchmark, optimizer.uses_views
        self._always_costed = bool(run.trading.costs.capital or run.trading.costs.charges_holding)
        self._cvar_bars = None
        if optimizer.needs_scenarios:
            holding_bars = max(round(run.trading.holding_years * run.periods_per_year), 1)
            self._cvar_bars = to_bars(constraints.cvar_horizon or holding_bars, run.periods_per_year)

    def problem(self, today: DateBeliefs, inputs: Inputs) -> Problem:
        """The problem over the assets of `today`, and any halted holdings besides."""
        context, benchmarks, beliefs = today
        holdings, limits = inputs.holdings, inputs.limits or inputs.context
        frozen = fixed = None
        if holdings is not None and len(holdings.frozen):
            context, beliefs = _around_halts(today, holdings)
            frozen = np.isin(context.assets, holdings.frozen)
        assets = context.assets
        if benchmarks and context.young is not None:  # With no risk of their own yet, they take no bet.
            held = benchmarks[0].over(assets) if frozen is None or beliefs.ideal is None else beliefs.ideal
            fixed = np.where(context.young, held, np.nan)
        first_purchase = holdings is not None and self._is_first_purchase(today, holdings)
        passive = self._weighting.has_benchmark_prior and _has_no_tilt(today.beliefs)
        trades_a_year = self._weighting.trades_a_year(today.beliefs, first_purchase)
        rates = limits.market_costs.subset(assets) if trades_a_year or self._always_costed else None
        costs = Costs.of(rates, trades_a_year) if rates is not None and self._uses_views else None
        if passive and costs is not None and not trades_a_year:  # A fee counts as a view would.
            costs = None if costs.fee is None else Costs(fee=costs.fee)
        benchmark = benchmarks[0].over(assets) if self._uses_benchmark and benchmarks else None
        residual = None if benchmark is None else benchmarks[0].residual
        if passive and benchmark is not None and residual is None and holdings and frozen is not None:
            benchmark = holdings.around(assets, benchmark, benchmarks[0].invested)
        problem = Problem(
            beliefs.risk,
            assets,
            beliefs.mean,
            beliefs.risk_aversion,
            benchmark=benchmark,
            previous=None if holdings is None else holdings.weights,
            first_purchase=first_purchase,
            frozen=frozen,
            ideal=beliefs.ideal,
            budget=benchmarks[-1].invested if benchmarks else 1.0,
            fixed=fixed,
            prior=beliefs.prior,
            costs=costs,
            history=limits.history,
            traded_value=None if rates is None else rates.traded_value,
            caps=None if rates is None else rates.caps,
            risk_ratios=inputs.risk_ratios,
            relaxed=inputs.relaxed,
            residual=residual,
        )
        return problem if self._cvar_bars is None else self._with_scenarios(problem, today, self._cvar_bars)

    def _is_first_purchase(self, today: DateBeliefs, holdings: Holdings) -> bool:
        """A book that holds only bets has no first purchase: its first bet is a trade like any other."""
        if holdings.has_held or np.count_nonzero(holdings.weights):
            return False
        neutral = today.benchmarks[-1].over(today.context.assets) if today.benchmarks else None
        return not self._constraints.holds_only_bets(neutral)

    def without_idle_cash(self, problem: Problem, solution: Solution) -> Problem | None:
        """The problem with a floor on what is invested, if costs left cash that prior and views would invest.

        Cash from a delisting or a deposit is no bet, so investing it need not repay its cost in one period.
        Costs still choose what is bought. None if there is no such cash.
        """
        if solution.frictionless is None or not self._weighting.has_benchmark_prior or problem.budget <= 0:
            return None
        # Where no cash is allowed, none is idle, and that saves solving without costs.
        if problem.relaxed is None and self._constraints.invested(problem.budget)[0] >= problem.budget:
            return None
        if problem.costs is not None and problem.costs.fee is not None:  # Cash that avoids a fee is not idle.
            wanted = float(
                self._optimizer.solve(problem._replace(costs=Costs(fee=problem.costs.fee))).weights.sum()
            )
        else:
            wanted = float(solution.frictionless.get().sum())
        # Under a limit on risk, how much can be invested depends on what is held.
        if self._limits_total_risk and wanted < problem.budget - _IDLE:
            return None
        floor = min(wanted, problem.budget)
        if solution.weights.sum() >= floor - _IDLE or self._constraints.is_dollar_neutral(problem.budget):
            return None
        return problem._replace(least_invested=floor)

    def _with_scenarios(self, problem: Problem, today: DateBeliefs, horizon: int) -> Problem:
        """For CVaR, add the beliefs' scenarios, or else the window's bars, over `horizon` bars."""
        context, scenarios = today.context, today.beliefs.scenarios
        if scenarios is None:
            scenarios = Scenarios.equally_likely(context.window.data)
        if len(problem.assets) > len(context.assets):  # Halted positions that are no longer eligible.
            returns = padded_window(context.history, problem.assets, len(scenarios.returns)).data.copy()
            returns[:, problem.assets.searchsorted(context.assets)] = scenarios.returns
            scenarios = scenarios._replace(returns=returns)
        # Hopeful views must not loosen a limit, so only an objective centres the scenarios on them.
        mean = None if self._limits_cvar else problem.mean / context.history.periods_per_year
        return problem._replace(scenarios=scenarios.over(horizon, mean))


def _has_no_tilt(beliefs: Beliefs) -> bool:
    """Whether the beliefs are a prior that no view has moved."""
    return beliefs.tilts is not None and not beliefs.tilts.any()


def _around_halts(today: DateBeliefs, holdings: Holdings) -> tuple[DecisionContext, Beliefs]:
    """The date with every frozen position in it. One that is no longer eligible still carries risk."""
    context, benchmarks, beliefs = today
    assets = np.union1d(context.assets, holdings.frozen[holdings.weights[holdings.frozen] != 0])
    ideal = None
    if benchmarks and benchmarks[-1].residual is None and _has_no_tilt(beliefs) and beliefs.ideal is not None:
        # With no view it does just what its benchmark does, or else it would seem to be making bets.
        anchor = Portfolio(context.assets, beliefs.ideal).over(assets)
        ideal = holdings.around(assets, anchor, anchor.sum())
    if len(assets) == len(context.assets):
        return context, beliefs._replace(ideal=ideal)
    wider = context.including(assets)
    mean = Portfolio(context.assets, beliefs.mean).over(assets)
    prior = None if beliefs.prior is None else Portfolio(context.assets, beliefs.prior).over(assets)
    risk = wider.risk
    if beliefs.risk is not context.risk:  # Views have changed it, and they still hold.
        risk = with_young_assets(beliefs.risk, context.history, assets, ~np.isin(assets, context.assets))
    return wider, Beliefs(mean, risk, beliefs.risk_aversion, prior, ideal=ideal)


class OptimizingAllocator(Allocator):
    """On each date: beliefs from `model`, a problem from those and the holdings, and its solution."""

    def __init__(
        self,
        model: BeliefModel,
        maker: ProblemMaker,
        optimizer: Optimizer,
        calibration: Calibration | None,
        holds_on_failure: bool,
    ) -> None:
        self.model, self.maker, self.optimizer = model, maker, optimizer
        self._calibration, self.holds_on_failure = calibration, holds_on_failure
        self._uses_views, self.needs_holdings = optimizer.uses_views, optimizer.needs_previous
        self.stateful = model.learns or calibration is not None

    def observe(self, context: DecisionContext, ready: bool) -> None:
        context.shared(self.model.learn, context)
        if ready:
            with suppress(DataError, EstimationError):  # A date on which it could not decide teaches nothing.
                self.model.on(context)

    def prepare(self, context: DecisionContext) -> None:
        if self.model.learns:
            context.shared(self.model.learn, context)
        if len(context.assets):
            self.model.on(context)

    def risk_ratios(self, context: DecisionContext) -> RiskRatios:
        if self._calibration is None or not len(context.assets):
            return super().risk_ratios(context)
        return self._calibration.ratios(context.history)

    def decide(self, inputs: Inputs, solve: Callable[[Problem], Solution] | None = None) -> Decision:
        """`solve` answers the date's problem. By default the optimiser does."""
        context, solve = inputs.context, solve or self.optimizer.solve
        today = self.model.on(context, inputs.views)
        assets, beliefs = today.context.assets, today.beliefs if self._uses_views else None
        if today.beliefs.unmet is not None:
            return self._hold(today.beliefs.unmet, context, Decision(assets, None, beliefs=beliefs))
        problem = self.maker.problem(today, inputs)
        try:
            solution = solve(problem)
            if (floored := self.maker.without_idle_cash(problem, solution)) is not None:
                problem = floored
                solution = solve(problem)._replace(frictionless=solution.frictionless)
        except InfeasibleError as error:
            if (
                inputs.risk_ratios.beta
            ):  # Calibration must not make limits clash that the risk model can meet.
                return self.decide(inputs._replace(risk_ratios=inputs.risk_ratios._replace(beta=0.0)), solve)
            # A clash that only a halt causes will pass, so it holds whatever `on_failure` says.
            passing = not self.holds_on_failure and self._is_due_to_halts(problem)
            return self._hold(error, context, Decision(assets, None, beliefs=beliefs), passing)
        weights, binding, frictionless, _, notes = solution
        for kind, detail in notes:
            context.note(kind, None, detail)
        if len(weights) > len(assets):  # The others are halted holdings, which stay as they are.
            inside = problem.assets.searchsorted(assets)
            weights, frictionless = weights[inside], frictionless and frictionless.take(inside)
        return Decision(assets, weights, binding, frictionless, beliefs, problem, solution.weights)

    def record(self, decision: Decision) -> None:
        if self._calibration is not None and decision.problem is not None and decision.solution is not None:
            self._calibration.record(decision.problem, decision.solution)

    def snapshot(self) -> "OptimizingAllocator":
        twin = copy(self)
        twin.model = self.model.snapshot()
        return twin

    def unlimited_targets(self, decision: Decision) -> Array | None:
        return self.unlimited_targets_with(self.optimizer.solve, decision)

    def unlimited_targets_with(
        self, solve: Callable[[Problem], Solution], decision: Decision
    ) -> Array | None:
        """`unlimited_targets`, if `solve` answers the date's problem."""
        if decision.problem is None or not self.optimizer.limits_trading:
            return decision.weights
        try:
            weights = solve(decision.problem._replace(limits_trading=False)).weights
        except (EstimationError, NoPremium):  # Only the limits on trading kept the weights finite.
            return None
        return weights[decision.problem.assets.searchsorted(decision.assets)]

    def _is_due_to_halts(self, problem: Problem) -> bool:
        """Whether a problem that has no solution would have one if every asset could trade."""
        if problem.frozen is None:
            return False
        try:
            self.optimizer.solve(problem._replace(frozen=None))
        except InfeasibleError:
            return False
        return True

    def _hold(self, error: Error, context: DecisionContext, kept: Decision, always: bool = False) -> Decision:
        """The decision that keeps the holdings, or else the error, as `on_failure` says."""
        if not self.holds_on_failure and not always:
            raise error.advising(' Or set on_failure="hold" to keep the holdings.') from None
        context.note("infeasible", None, f"The holdings were kept. {error}")
        return kept
