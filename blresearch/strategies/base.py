"""The contract between a strategy and the backtest: what a strategy is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from blresearch.allocation import Problem
from blresearch.allocation.problem import Deferred, RiskRatios
from blresearch.context import DecisionContext, Trading
from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.components import key
from blresearch.core.errors import ConfigError
from blresearch.market import Panel
from blresearch.protocols import Forecaster
from blresearch.risk import CovarianceModel
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import models_of
from blresearch.views.forecasts.views import Views
from blresearch.views.priors.base import BenchmarkRule, PortfolioRule
from blresearch.views.resolve import ViewSet, resolve_forecasts

P = TypeVar("P", bound="Part")
_UNCALIBRATED = RiskRatios()
Forecasts = Mapping[int, Views | None]
"""One model's views, by row. A row from before its first forecast is absent."""
Models = Mapping[str, tuple[int, ...]]
"""For each role in `Strategy.forecasters`, the numbers of its models in the run."""


class Peer(NamedTuple):
    """The targets and returns of a strategy that has already run, for `BestOf` to choose among."""

    weights: Array
    """Targets, decision by asset."""
    excess_returns: Array
    """Net of costs, for each row of the market; NaN before its first trade and after ruin."""


@dataclass(eq=False)
class RunContext:
    """The study's forecasts and trading rules, and the parts that strategies with equal settings share."""

    assets: Assets
    periods_per_year: float
    trading: Trading
    names: Sequence[str]
    """The name of each model."""
    stated: Sequence[bool]
    """Whether a person stated each model's views."""
    forecasts: Mapping[int, Forecasts] = field(default_factory=dict)
    peers: Mapping[str, Peer] = field(default_factory=dict)
    _parts: dict[Hashable, "Part"] = field(default_factory=dict)
    _benchmarks: dict[Hashable, PortfolioRule] = field(default_factory=dict)

    def shared(self, part: P) -> P:
        """`part`, or an earlier strategy's with equal settings, so that their work is done once."""
        settings = (getattr(part, each.name) for each in fields(part) if each.name != "run")
        identity = (type(part), *(each if isinstance(each, Part) else key(each) for each in settings))
        return cast(P, self._parts.setdefault(identity, part))

    def benchmark(self, rule: BenchmarkRule) -> PortfolioRule:
        """The function that gives a benchmark's portfolio on a date. Equal rules get the same one."""
        return self._benchmarks.setdefault(key(rule), rule.on)

    def views(self, context: DecisionContext, model: int) -> ViewSet | None:
        """A model's views on the eligible assets."""
        return context.shared(self._own_views, context, model)

    def expectations(self, context: DecisionContext, model: int) -> Array:
        """A model's expected return for each eligible asset, halted ones too; NaN where it gives none."""
        views = self.forecasts[model].get(context.history.row)
        if views is None or views.picks is not None or views.over_prior:
            return np.full(len(context.assets), np.nan)
        return views.values[context.assets]

    def _own_views(self, context: DecisionContext, model: int) -> ViewSet | None:
        views = self.forecasts[model].get(context.history.row)
        return None if views is None else resolve_forecasts(views, context, self.names[model])


@dataclass(eq=False, repr=False)
class Part:
    """A part of a strategy that others may share: see `RunContext.shared`. Its fields are its settings."""

    run: RunContext


class Decision(NamedTuple):
    """Targets for some of the market's `assets`. Frozen assets keep their weights, and others are sold."""

    assets: Positions
    weights: Array | None
    """None keeps all the holdings as they are."""
    binding: str = ""
    """For display: the limits that the weights rest on."""
    frictionless: Deferred | None = None
    """The targets had trading costs not been in the objective."""
    beliefs: Beliefs | None = None
    problem: Problem | None = None
    """What the optimiser was asked, for whoever explains the decision."""
    solution: Array | None = None
    """Its answer, over the problem's assets, before any band."""


class Holdings(NamedTuple):
    """A strategy's current weights, as an input to its decision."""

    weights: Array
    """Drifted weights over all of the market's assets."""
    frozen: Positions
    """The halted assets that are held or are members. Their targets must be their weights."""
    has_held: bool = False
    """Whether it has held anything before. If not, and it holds nothing, this is its first purchase."""

    def around(self, assets: Positions, targets: Array, invested: float) -> Array:
        """`targets` with the frozen weights put in, and the other long ones scaled to make `invested`."""
        frozen = np.isin(assets, self.frozen)
        free = np.where(frozen, 0.0, targets)
        longs = np.maximum(free, 0)
        if longs.any():
            free += longs * max((invested - self.weights[self.frozen].sum() - free.sum()) / longs.sum(), -1)
        return np.where(frozen, self.weights[assets], free)


class Inputs(NamedTuple):
    """All that a decision depends on, but for what the strategy has learnt. A what-if replaces one field."""

    context: DecisionContext
    """The date: its history, its eligible assets and their covariance, and from those the prior."""
    holdings: Holdings | None = None
    risk_ratios: RiskRatios = _UNCALIBRATED
    """What calibration divides the limits on risk by."""
    views: Mapping[int, Views | None] = MappingProxyType({})
    """By source, views that take the place of its own for the date. None leaves the source out."""
    limits: DecisionContext | None = None
    """The date whose limits and costs apply, if it is another."""
    relaxed: str | None = None
    """The name of a limit to leave out."""


class Allocator(ABC):
    """Makes one strategy's decisions in one run, and holds the state that it carries from date to date.

    `observe`, `prepare` and `record` change that state. `decide` does not, unless it calls a user's policy or
    counts its way through other strategies' decisions.
    """

    needs_holdings = False
    """Otherwise its inputs have holdings only on dates when some asset is halted."""
    needs_risk = True
    """It holds cash, and is not asked to decide, on a date when no asset is eligible."""
    holds_on_failure = False
    """It keeps the holdings on a date when its limits clash."""
    stateful = False
    """It has a track record or a calibration, so each decision needs `prepare` and then `record`."""
    wrapped: "Allocator | None" = None
    """The allocator whose decisions it holds back or resamples, if any. That one carries the state."""

    @property
    def unwrapped(self) -> "Allocator":
        """The allocator without any band or resampling."""
        return self if self.wrapped is None else self.wrapped.unwrapped

    def observe(self, context: DecisionContext, ready: bool) -> None:  # noqa: B027
        """Learn from a date before its first decision. If `ready`, it has a covariance and a prior."""

    def prepare(self, context: DecisionContext) -> None:  # noqa: B027
        """Learn from a decision date, and form its beliefs. Earlier dates may not have been decided yet."""

    def risk_ratios(self, context: DecisionContext) -> RiskRatios:
        """The ratios of realised to claimed risk of the decisions that it has recorded, as of a date."""
        return _UNCALIBRATED

    @abstractmethod
    def decide(self, inputs: Inputs) -> Decision:
        """The targets for one date."""

    def record(self, decision: Decision) -> None:  # noqa: B027
        """Store the decision that was traded, such as its claimed risk for calibration."""

    def snapshot(self) -> "Allocator":
        """A copy with the state that it has now, which later learning does not change."""
        return self

    def unlimited_targets(self, decision: Decision) -> Array | None:
        """The targets of one of its decisions, had trading not been limited. None if there are none."""
        return decision.weights


class Strategy(ABC):
    """A strategy's frozen settings. `allocator` gives the object that makes its decisions in a run."""

    passive: ClassVar[bool] = False
    """It holds its benchmark."""
    baseline_rank: ClassVar[int] = 2
    """Unless a study names its baseline, that is the strategy with the lowest rank."""

    @abstractmethod
    def start(self, run: RunContext, models: Models) -> Allocator:
        """An allocator with nothing learnt yet."""

    def allocator(self, run: RunContext, models: Models) -> Allocator:
        """What the backtest runs: `start`'s allocator, under any rule on when to trade."""
        return self.start(run, models)

    def estimator(self) -> CovarianceModel | None:
        """Its risk model, which also decides which assets are eligible."""
        return None

    def forecasters(self) -> dict[str, tuple[Forecaster, ...]]:
        """Its forecasters by role. Those in the role "views" are scored and attributed."""
        return {}

    def view_models(self) -> list[ForecastModel]:
        """The separate models behind its views."""
        return [model for each in self.forecasters().get("views", ()) for model in models_of(each)]

    def with_models(self, models: Sequence[ForecastModel]) -> "Strategy":
        """A copy whose views come from `models`."""
        raise ConfigError(f"{type(self).__name__} takes no views or forecasts.")

    def benchmarks(self) -> list[BenchmarkRule]:
        """The benchmarks that it uses. Tracking error is measured against the first."""
        return []

    def optimizing(self) -> "Strategy":
        """The strategy whose beliefs and limits it decides by: itself, unless it wraps another."""
        return self

    def has_prior(self) -> bool:
        """Whether it blends views into a prior."""
        return False

    def preferred_risk_aversion(self) -> float | None:
        """The δ that it optimises with, if it weighs return against risk."""
        return None

    def first_row(self, panel: Panel) -> int:
        """The first bar on which it can decide, apart from its risk model, benchmarks and forecasters."""
        return 0

    def learns(self) -> bool:
        """Whether it should `observe` the dates before the study starts."""
        return False

    def remembers(self) -> bool:
        """Whether a decision depends on its own earlier ones in more than its holdings."""
        return self.shares_state()

    def shares_state(self) -> bool:
        """Whether its risk model or a benchmark, which other strategies may use too, keeps state."""
        return any(part.keeps_state() for part in (self.estimator(), *self.benchmarks()) if part is not None)

    def follows(self, names: Iterable[str]) -> list[str]:
        """Those of the study's strategies that must run before it."""
        return []

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        """Its entries in the manifest. `stated` tells, for each of its models, if a person stated it."""
        return {"kind": type(self).__name__, "constraints": None}
