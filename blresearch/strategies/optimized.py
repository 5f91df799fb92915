"""What the optimising strategies share: their settings, and the step from beliefs to weights."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from typing import Any, Literal

import numpy as np

from blresearch.allocation import (
    DEFAULT_RISK_AVERSION,
    Constraints,
    Costs,
    Objective,
    Optimizer,
    Problem,
    Resampler,
    Scenarios,
)
from blresearch.allocation.calibration import Calibration
from blresearch.arrays import Positions
from blresearch.components import NonNegative, Positive, component, fields_of
from blresearch.context import DecisionContext
from blresearch.errors import ConfigError, DataError, EstimationError, InfeasibleError
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance, as_covariance_model
from blresearch.risk.young import padded_window
from blresearch.spans import to_bars
from blresearch.strategies.bands import Banded
from blresearch.strategies.base import Allocator, Decision, Holdings, Models
from blresearch.strategies.beliefs import Assessment, BeliefModel
from blresearch.strategies.run_context import RunContext
from blresearch.views.beliefs import Beliefs
from blresearch.views.priors import AnyBenchmark, BenchmarkRule, Portfolio, as_rule


@component
class Optimized(Banded):
    """A strategy that solves for its weights.

    Parameters
    ----------
    covariance
        The risk model: an estimator such as `LedoitWolf("3y")`, one of scikit-learn's, or your own
        `RiskModel`.
    constraints
        The mandate. By default it is long-only and fully invested.
    benchmark
        What tracking error and relative limits refer to. A Black-Litterman strategy defaults to its prior.
    on_failure
        On a date when the constraints clash: "raise" an error, or "hold" the holdings and record an event.
    """

    covariance: AnyCovariance = field(default_factory=DefaultCovariance)
    constraints: Constraints = field(default_factory=Constraints, kw_only=True)
    benchmark: AnyBenchmark | None = field(default=None, kw_only=True)
    on_failure: Literal["raise", "hold"] = field(default="raise", kw_only=True)

    @abstractmethod
    def start(self, run: RunContext, models: Models) -> "Solver": ...

    def estimator(self) -> CovarianceModel:
        return as_covariance_model(self.covariance)

    def prior_benchmark(self) -> BenchmarkRule | None:
        """The portfolio that it holds when it has no views, if there is one."""
        return None

    def benchmarks(self) -> list[BenchmarkRule]:
        stated = None if self.benchmark is None else as_rule(self.benchmark)
        return [each for each in (stated, self.prior_benchmark()) if each is not None]

    def references(self) -> list[BenchmarkRule]:
        """The benchmarks that its weights depend on: that of relative limits first, the prior last."""
        benchmarks = self.benchmarks()
        if self.constraints.relative and not benchmarks:
            raise ConfigError("The constraints are relative to a benchmark. Give the strategy benchmark=.")
        if self.constraints.relative or self.constraints.exposures:
            return benchmarks
        return [] if self.prior_benchmark() is None else benchmarks[-1:]

    def goal(self, run: RunContext) -> Objective:
        """What the optimiser is to do."""
        return Objective("min_variance")

    def cost_multiple(self, run: RunContext) -> float:
        """The multiple of the study's trading costs and market impact that is in the objective."""
        return 0.0

    def spreads_costs(self) -> bool:
        """Whether the costs in its objective are spread over the measured life of its tilt."""
        return False

    def remembers(self) -> bool:
        return self.constraints.calibrate

    def outline(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().outline(stated) | {"constraints": _in_words(self.constraints)}


@component
class ReturnSeeking(Optimized):
    """An optimising strategy with expected returns.

    Parameters
    ----------
    risk_aversion
        δ in the utility μ'w − (δ/2) w'Σw. It is 2.5 by default.
    objective
        "utility", "max_sharpe" for the highest Sharpe ratio, or "min_cvar" for the lowest conditional value
        at risk over the window's returns, centred on the expected ones.
    target_volatility
        In place of `objective`: seek the highest return at this annual volatility, as a decimal. A prior of
        `RiskParity` or `InverseVolatility` is levered to it.
    trading_costs
        Put the study's trading costs and market impact in the objective: True, False, or a multiple of them.
        By default `TrackRecord` spreads them over the time that its blend lasts, and other strategies have
        them in full if the study has market impact. Borrow fees and financing are always in the objective.
    """

    risk_aversion: Positive | None = field(default=None, kw_only=True)
    objective: Literal["utility", "max_sharpe", "min_cvar"] = field(default="utility", kw_only=True)
    target_volatility: Positive | None = field(default=None, kw_only=True)
    trading_costs: bool | NonNegative | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.target_volatility is not None and self.objective != "utility":
            raise ConfigError("give objective or target_volatility, not both.")
        if self.objective == "min_cvar" and self.trading_costs:
            raise ConfigError("min_cvar has no return to set costs against. Use max_turnover instead.")

    def preferred_risk_aversion(self) -> float:
        return self.risk_aversion or DEFAULT_RISK_AVERSION

    def goal(self, run: RunContext) -> Objective:
        kind = self.objective if self.target_volatility is None else "target_volatility"
        costed = self.cost_multiple(run) > 0 or (self.spreads_costs() and run.trading.costs.charges_trading)
        return Objective(kind, self.target_volatility, costed)

    def outline(self, stated: Sequence[bool]) -> dict[str, Any]:
        costs = "spread" if self.spreads_costs() else self.trading_costs
        return super().outline(stated) | {"trading_costs": costs}

    def cost_multiple(self, run: RunContext) -> float:
        costs = run.trading.costs
        wanted = costs.impact is not None if self.trading_costs is None else self.trading_costs
        return float(wanted) * costs.charges_trading


class Solver(Allocator):
    """On each date: beliefs from `model`, a problem from those and the mandate, and its solution."""

    def __init__(self, strategy: Optimized, run: RunContext, model: BeliefModel) -> None:
        self._strategy, self._model, costs = strategy, model, run.trading.costs
        optimizer = Optimizer(strategy.constraints, strategy.goal(run), run.assets, strategy.has_prior())
        self.optimizer: Optimizer | Resampler = optimizer
        self._calibration = Calibration() if strategy.constraints.calibrate else None
        self._cvar_bars = None
        if optimizer.needs_scenarios:
            holding = max(round(run.trading.holding_years * run.periods_per_year), 1)
            self._cvar_bars = to_bars(strategy.constraints.cvar_horizon or holding, run.periods_per_year)
        self._uses_views = optimizer.uses_views
        self._trades_a_year = strategy.cost_multiple(run) / run.trading.holding_years
        self._spreads_costs = strategy.spreads_costs() and costs.charges_trading
        self._holding_years = run.trading.holding_years
        self._always_costed = bool(costs.capital or costs.charges_holding)
        self.needs_holdings, self._relative = optimizer.needs_previous, optimizer.uses_benchmark

    def observe(self, context: DecisionContext, ready: bool) -> None:
        context.shared(self._model.learn, context)
        if ready:
            with suppress(DataError, EstimationError):  # A date on which it could not decide teaches nothing.
                context.shared(self._model, context)

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        today = context.shared(self._model, context)
        assets, beliefs = today.context.assets, today.beliefs if self._uses_views else None
        problem = self._problem(today, holdings)
        if self._cvar_bars is not None:
            problem = problem._replace(scenarios=self._scenarios(today, problem, self._cvar_bars))
        if self._calibration is not None:
            problem = problem._replace(risk_ratios=self._calibration.ratios(context.history))
        try:
            weights, binding, frictionless, _, notes = self.optimizer.solve(problem)
        except InfeasibleError as error:
            # A clash that a halt does not cause comes back on the next date.
            if self._strategy.on_failure == "raise" and problem.frozen is None:
                raise error.advising(' Or set on_failure="hold" to keep the holdings.') from None
            context.note("infeasible", None, f"The holdings were kept. {error}")
            return Decision(assets, None, beliefs=beliefs)
        if self._calibration is not None:
            self._calibration.record(problem, weights)
        for kind, detail in notes:
            context.note(kind, None, detail)
        if len(weights) > len(assets):
            inside = problem.assets.searchsorted(assets)
            weights, frictionless = weights[inside], None if frictionless is None else frictionless[inside]
        return Decision(assets, weights, binding, frictionless, beliefs, problem)

    def _scenarios(self, today: Assessment, problem: Problem, bars: int) -> Scenarios:
        """The window's bars, or the beliefs' own scenarios, stretched to the horizon of CVaR."""
        context, scenarios = today.context, today.beliefs.scenarios
        if scenarios is None:
            scenarios = Scenarios.equally_likely(context.window.data)
        if len(problem.assets) > len(context.assets):  # Halted positions that are no longer eligible.
            returns = padded_window(context.history, problem.assets, len(scenarios.returns)).data.copy()
            returns[:, problem.assets.searchsorted(context.assets)] = scenarios.returns
            scenarios = scenarios._replace(returns=returns)
        limited = self._strategy.constraints.max_cvar is not None  # Hopeful views must not loosen a limit.
        return scenarios.over(bars, None if limited else problem.mean / context.history.periods_per_year)

    def beliefs(self, date: DecisionContext) -> Beliefs:
        """Its beliefs on a date, worked out afresh from the run's forecasts."""
        return self._model(date).beliefs

    def without_holdings(self, date: DecisionContext, assets: Positions, beliefs: Beliefs) -> Problem:
        """The problem of a past date, with `beliefs` about `assets`, had trading been free."""
        today = Assessment(date.including(assets), self._model.benchmarks(date), beliefs)
        return self._problem(today, None)._replace(costs=None)

    def _problem(self, today: Assessment, holdings: Holdings | None) -> Problem:
        """The date's beliefs and holdings, as the optimiser takes them."""
        context, benchmarks, beliefs = today
        frozen = None
        if holdings is not None and len(holdings.frozen):
            context, beliefs = _around_halts(today, holdings)
            frozen = np.isin(context.assets, holdings.frozen)
        assets, fixed = context.assets, None
        if benchmarks and context.young is not None:  # With no risk of their own yet, they take no bet.
            held = benchmarks[0].over(assets) if frozen is None or beliefs.ideal is None else beliefs.ideal
            fixed = np.where(context.young, held, np.nan)
        trades_a_year = self._trading_rate(today.beliefs)
        rates = context.costs if trades_a_year or self._always_costed else None
        return Problem(
            beliefs.risk,
            assets,
            beliefs.mean,
            beliefs.risk_aversion,
            benchmarks[0].over(assets) if self._relative and benchmarks else None,
            None if holdings is None else holdings.weights,
            frozen,
            beliefs.ideal,
            benchmarks[-1].invested if benchmarks else 1.0,
            fixed,
            beliefs.prior,
            None if rates is None or not self._uses_views else Costs.of(rates, trades_a_year),
            context.history,
            None if rates is None else rates.traded_value,
            None if rates is None else rates.caps,
        )

    def _trading_rate(self, beliefs: Beliefs) -> float:
        """How many times a year the objective counts the cost of a trade."""
        if self._spreads_costs:
            if beliefs.persistence is not None:
                # A forecast and the trade made on it both fade by φ, so it pays for 1 / (1 − φ²) periods.
                return (1 - beliefs.persistence**2) / self._holding_years
            if beliefs.tilts is not None and not beliefs.tilts.any():  # It trades as its benchmark does.
                return 0.0
        return self._trades_a_year


def _around_halts(today: Assessment, holdings: Holdings) -> tuple[DecisionContext, Beliefs]:
    """The date with every frozen position in it. One that is no longer eligible still carries risk."""
    context, benchmarks, beliefs = today
    assets = np.union1d(context.assets, holdings.frozen[holdings.weights[holdings.frozen] != 0])
    ideal = None
    if benchmarks and beliefs.tilts is not None and not beliefs.tilts.any() and beliefs.ideal is not None:
        # With no view it does just what its benchmark does, or else it would seem to be making bets.
        anchor = Portfolio(context.assets, beliefs.ideal).over(assets)
        ideal = holdings.around(assets, anchor, anchor.sum())
    if len(assets) == len(context.assets):
        return context, beliefs._replace(ideal=ideal)
    wider = context.including(assets)
    mean, prior = (
        None if values is None else Portfolio(context.assets, values).over(assets)
        for values in (beliefs.mean, beliefs.prior)
    )
    assert mean is not None
    return wider, Beliefs(mean, wider.risk, beliefs.risk_aversion, prior, ideal=ideal)


def _in_words(constraints: Constraints) -> str:
    """A mandate with its defaults spelt out."""
    settings = {
        name: value for name, value in (fields_of(constraints) or {}).items() if _is_stated(name, value)
    }
    words = ["long-only" if settings.pop("long_only") else "long-short"]
    if settings.pop("fully_invested", True) and not {"min_cash", "max_cash"} & settings.keys():
        words.append("fully invested")
    limits = (f"{name}={value:g}" if isinstance(value, float) else name for name, value in settings.items())
    return ", ".join([*words, *limits])


def _is_stated(name: str, value: Any) -> bool:
    empty = value is None or (isinstance(value, tuple | dict) and not value)
    return not empty and not (name == "calibrate" and not value)
