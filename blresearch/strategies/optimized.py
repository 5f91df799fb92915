"""The settings that the optimising strategies share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator

from blresearch.allocation import (
    DEFAULT_RISK_AVERSION,
    Constraints,
    Objective,
    Optimizer,
)
from blresearch.allocation.calibration import Calibration
from blresearch.core.components import NonNegative, Positive, component, fields_of
from blresearch.core.errors import ConfigError
from blresearch.core.spans import to_bars
from blresearch.market import Panel
from blresearch.market.panel import row_after
from blresearch.risk import AnyCovariance, CovarianceModel, DefaultCovariance, as_covariance_model
from blresearch.strategies.bands import Banded
from blresearch.strategies.base import Models, RunContext
from blresearch.strategies.belief_model import BeliefModel
from blresearch.strategies.solver import CostWeighting, OptimizingAllocator, ProblemMaker
from blresearch.views.priors.base import AnyBenchmark, BenchmarkRule, as_rule
from blresearch.views.priors.benchmarks import FixedWeights

_FEWEST_BARS = 24  # With fewer than 20 scenarios, the worst 5% is less than one of them.


def _as_benchmark(value: object) -> object:
    if isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex):
        raise ConfigError("a Series by date is not weights. For an index's returns, give Index(returns).")
    return FixedWeights(value) if isinstance(value, Mapping | pd.Series) else value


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
        What tracking error and relative limits refer to: a benchmark, or a Series or dict of `FixedWeights`.
        A Black-Litterman strategy defaults to its prior.
    on_failure
        On a date when the constraints clash, or entropy pooling cannot meet a view: "raise" an error, or
        "hold" the holdings and record an event.
    """

    covariance: AnyCovariance = field(default_factory=DefaultCovariance)
    constraints: Constraints = field(default_factory=Constraints, kw_only=True)
    benchmark: Annotated[AnyBenchmark | None, BeforeValidator(_as_benchmark)] = field(
        default=None, kw_only=True
    )
    on_failure: Literal["raise", "hold"] = field(default="raise", kw_only=True)

    @abstractmethod
    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        """The model that gives its mean and covariance on each date."""

    def start(self, run: RunContext, models: Models) -> OptimizingAllocator:
        model, limits, trading = self.belief_model(run, models), self.constraints, run.trading
        optimizer = Optimizer(limits, self.goal(run), run.assets, self.has_prior())
        spread = self.spreads_costs() and trading.costs.charges_trading
        anchored = self.prior_benchmark() is not None
        weighting = CostWeighting(
            self.cost_multiple(run), spread, trading.holding_years, anchored, limits.selects
        )
        maker = ProblemMaker(optimizer, limits, weighting, run)
        betas = limits.calibrates_betas and optimizer.uses_views
        calibration = Calibration(bool(limits.calibrate), betas) if limits.calibrated or betas else None
        return OptimizingAllocator(model, maker, optimizer, calibration, self.on_failure == "hold")

    def estimator(self) -> CovarianceModel:
        return as_covariance_model(self.covariance)

    def uses_window(self) -> bool:
        """Whether it takes means or scenarios from the bars of its risk model's window."""
        return self.constraints.max_cvar is not None

    def first_row(self, panel: Panel) -> int:
        return self.first_row_with_window(panel) if self.uses_window() else 0

    def first_row_with_window(self, panel: Panel) -> int:
        """The first bar with a window of returns, if the risk model does not wait for one itself."""
        if self.estimator().has_window(panel.periods_per_year):
            return 0
        return row_after(panel, max(to_bars("1y", panel.periods_per_year), _FEWEST_BARS))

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
        """The optimiser's objective."""
        return Objective("min_variance")

    def cost_multiple(self, run: RunContext) -> float:
        """The multiple of the study's trading costs and market impact that is in the objective."""
        return 0.0

    def spreads_costs(self) -> bool:
        """Whether the costs in its objective are spread over the measured life of its tilt."""
        return False

    def remembers(self) -> bool:
        return self.constraints.calibrated or self.constraints.calibrates_betas or super().remembers()

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().manifest_entry(stated) | {"constraints": _in_words(self.constraints)}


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
    target_return
        Seek the least variance, or with "min_cvar" the least CVaR, that expects at least this annual return
        over cash, as a decimal. It is net of `fee_bps`, and before other costs.
    trading_costs
        Put the study's trading costs and market impact in the objective: True, False, or a multiple of them.
        By default `TrackRecord` spreads them over the time that its blend lasts, and other strategies have
        them in full if the study has market impact. Fees and financing count whatever it says. With no
        views, a strategy holds its prior's portfolio whatever the costs, but for the study's `fee_bps`.
        If `max_assets` or `min_position` leaves it only a sample of that, costs count over a year.
    """

    risk_aversion: Positive | None = field(default=None, kw_only=True)
    objective: Literal["utility", "max_sharpe", "min_cvar"] = field(default="utility", kw_only=True)
    target_volatility: Positive | None = field(default=None, kw_only=True)
    target_return: float | None = field(default=None, kw_only=True)
    trading_costs: bool | NonNegative | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        kind = Objective.of(self.objective, self.target_volatility, self.target_return, False).kind
        if kind in ("min_variance", "min_cvar") and self.trading_costs:
            raise ConfigError(f"{kind} has no return to set costs against. Use max_turnover instead.")

    def uses_window(self) -> bool:
        return self.objective == "min_cvar" or super().uses_window()

    def preferred_risk_aversion(self) -> float:
        return self.risk_aversion or DEFAULT_RISK_AVERSION

    def goal(self, run: RunContext) -> Objective:
        costed = self.cost_multiple(run) > 0 or (self.spreads_costs() and run.trading.costs.charges_trading)
        return Objective.of(self.objective, self.target_volatility, self.target_return, costed)

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        costs = "spread" if self.spreads_costs() else self.trading_costs
        return super().manifest_entry(stated) | {"trading_costs": costs}

    def cost_multiple(self, run: RunContext) -> float:
        costs = run.trading.costs
        wanted = costs.impact is not None if self.trading_costs is None else self.trading_costs
        return float(wanted) * costs.charges_trading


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


def _is_stated(name: str, value: object) -> bool:
    empty = value is None or (isinstance(value, tuple | dict) and not value)
    return not empty and not (name == "calibrate" and not value)
