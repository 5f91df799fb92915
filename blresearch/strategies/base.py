"""The contract between a strategy and the engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from blresearch.arrays import Array, Positions
from blresearch.components import role
from blresearch.context import DecisionContext
from blresearch.risk import CovarianceModel
from blresearch.strategies.run_context import RunContext
from blresearch.views.forecasts.calling import models_of
from blresearch.views.priors import Benchmark

Models = Mapping[str, tuple[int, ...]]
"""For each role in `Strategy.forecasters`, the numbers of its models at the desk."""


class Beliefs(NamedTuple):
    """What a strategy expects on one date, over the eligible assets."""

    mean: Array
    risk_aversion: float
    prior: Array | None = None
    anchor: Array | None = None
    """The unconstrained portfolio under the prior alone."""
    tilts: Array | None = None
    """What each of the "views" models adds to the anchor, model by asset."""
    confidence: Sequence[float] | None = None
    tau: float = np.nan


class Decision(NamedTuple):
    """Targets for the eligible assets. Frozen assets keep their weights, and all others are sold."""

    weights: Array | None
    """None keeps all the holdings as they are."""
    binding: str = ""
    frictionless: Array | None = None
    """The targets had trading costs not been in the objective."""
    beliefs: Beliefs | None = None


class Holdings(NamedTuple):
    """What a strategy holds as it decides."""

    weights: Array
    """Drifted weights over all of the market's assets."""
    frozen: Positions
    """The halted assets that are held or eligible. Their targets must be their weights."""

    def around(self, context: DecisionContext, targets: Array, total: float = 1.0) -> Array:
        """`targets` with the frozen weights put in, and the other long ones scaled to make `total`."""
        frozen = np.isin(context.assets, self.frozen)
        free = np.where(frozen, 0.0, targets)
        longs = np.maximum(free, 0)
        if longs.any():
            free += longs * max((total - self.weights[self.frozen].sum() - free.sum()) / longs.sum(), -1)
        return np.where(frozen, self.weights[context.assets], free)


class Allocator(ABC):
    """A strategy at work in one run."""

    needs_holdings = False
    """Otherwise `decide` gets holdings only on dates when some asset is halted."""

    def observe(self, context: DecisionContext) -> None:  # noqa: B027
        """Learn from a date before the study starts."""

    @abstractmethod
    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        """The targets for this date."""


class Strategy(ABC):
    """A strategy's settings. These methods tell the engine what it needs."""

    @abstractmethod
    def start(self, run: RunContext, models: Models) -> Allocator:
        """An allocator with nothing learnt yet."""

    def estimator(self) -> CovarianceModel | None:
        """Its covariance, whose window also decides which assets are eligible."""
        return None

    def forecasters(self) -> dict[str, tuple[Any, ...]]:
        """Its forecasters by role. Those in the role "views" are scored and attributed."""
        return {}

    def core(self) -> "Strategy":
        """The strategy that it wraps, or else itself."""
        return self

    def view_models(self) -> list[Any]:
        """The separate models behind its views."""
        return [model for each in self.forecasters().get("views", ()) for model in models_of(each)]

    def benchmarks(self) -> list[Benchmark]:
        """The benchmarks that it uses. Tracking error is measured against the first."""
        return []

    def learns(self) -> bool:
        """Whether it should `observe` the dates before the study starts."""
        return False

    def follows(self, names: Iterable[str]) -> list[str]:
        """Those of the study's strategies that must run before it."""
        return []


AnyStrategy = Annotated[Strategy, role(Strategy, "a strategy, such as BlackLitterman() or Hold(MarketCap())")]
