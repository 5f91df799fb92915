"""A term is one setting of a mandate, for a whole study. On each date it gives the limits that then hold."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.problem import Note, Problem
from blresearch.allocation.solvers.feasible_set import (
    CvarBound,
    Discrete,
    Ellipsoid,
    FeasibleSet,
    L1Norm,
    OutOfReach,
)
from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError
from blresearch.market.history import History
from blresearch.risk.covariance import Covariance

T = TypeVar("T")
BINDING_TOLERANCE = 1e-9
"""Weights this near to a limit rest on it."""


@lru_cache(maxsize=4)
def _unlimited(size: int) -> tuple[Array, Array, Array]:
    """No lower bounds, no upper bounds, and the budget's row. Limits replace these, and never change them."""
    return np.full(size, -np.inf), np.full(size, np.inf), np.ones(size)


class SetBuilder:
    """A feasible set while the limits add themselves to it. The first row is the budget."""

    def __init__(self, size: int) -> None:
        self.lower, self.upper, ones = _unlimited(size)
        self.rows = [(ones, -np.inf, np.inf)]
        self.gross: L1Norm | None = None
        self.trading: L1Norm | None = None
        self.tracking: Ellipsoid | None = None
        self.volatility: Ellipsoid | None = None
        self.tail: CvarBound | None = None
        self.discrete: Discrete | None = None

    def build(self) -> FeasibleSet:
        rows, least, most = map(np.array, zip(*self.rows, strict=True))
        linear = (self.lower, self.upper, rows, least, most, self.gross, self.trading)
        return FeasibleSet(*linear, None, 0.0, self.tracking, self.volatility, self.tail, self.discrete)


class OtherLimits(NamedTuple):
    """What a limit is up against: the feasible set of the other limits."""

    feasible: FeasibleSet
    risk: Covariance


class Normal(NamedTuple):
    """How a binding limit resists a change of weights."""

    gradient: Array
    """The rise in the limited quantity for each unit of each weight."""
    signs: tuple[float, float] = (0.0, np.inf)
    """The range of its multiplier: above zero at an upper end, and below zero at a lower one."""
    kinks: Array | None = None
    """Further directions, one in each row, in which the limit holds the weights still."""


class Limit(ABC):
    """One limit on one date, over the eligible assets."""

    name: str
    size: float | None
    """Its setting, if that is one number."""
    remedy_order = 9
    """In a clash, the limits with the lowest are the first to be asked for a remedy."""
    is_linear = True
    """Otherwise it limits risk, and the solvers say how low that can go."""
    unreported = False
    """Whether resting on it can go without saying, so that `binding` does not tell."""
    is_soft = False
    """Whether it widens, in a study, when the other limits need that."""

    @abstractmethod
    def restrict(self, feasible: SetBuilder) -> None:
        """Add itself to the feasible set."""

    @abstractmethod
    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        """Its name, if the weights rest on it."""

    @abstractmethod
    def excess(self, portfolios: Array) -> Array:
        """How far past it each row of weights is, in its own unit. It is zero for those that meet it."""

    def describe(self) -> str:
        """Its name and size, for a message."""
        return self.name if self.size is None else f"{self.name}={self.size:g}"

    def level(self) -> str:
        """Where it stands, for the memo."""
        return (
            percent(self.size) if self.size is not None else "0%" if self.name == "long_only" else "by asset"
        )

    def remedy(self, others: OtherLimits) -> str | None:
        """How far it is from meeting the others, and what to do; None if it cannot say."""
        return None

    def advice(self, least: float, others: Iterable["Limit"]) -> str:
        """What to do when it limits risk, and `least` is the lowest within reach."""
        raise NotImplementedError

    def eased(self, feasible: FeasibleSet, failure: OutOfReach) -> "Limit":
        """Itself, widened if the failure shows at a glance that it may be and must be."""
        return self

    def widened(self, others: OtherLimits) -> "Limit | None":
        """If it `is_soft`: itself, as little wider as meets the others; None if they clash anyway."""
        return self

    def note(self) -> Note | None:
        """What to tell the user once it has given way."""
        return None

    def normal(self, weights: Array) -> Normal | None:
        """How it resists at weights that rest on it; None if it holds single weights."""
        return None

    def holding(self, weights: Array) -> Mask | None:
        """If it holds single weights, which of them rest on it."""
        return None


class Term(ABC):
    """One setting of `Constraints`, with its names resolved against all of the market's assets."""

    setting: ClassVar[str]
    """The field of `Constraints` that states it, which is also the name of its limit."""
    dated = True
    """Otherwise its limits change only with the eligible assets and the budget, and so are kept."""
    needs_holdings = False
    needs_benchmark = False
    needs_scenarios = False
    uses_benchmark = False
    """Whether it refers to the benchmark if there is one."""
    depends_on_risk = False
    """Whether its limits would differ under another covariance."""

    def __init__(self, value: Any, assets: Assets) -> None:
        self.value = value

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator["Term"]:
        """The terms of this kind that the constraints state."""
        value = getattr(constraints, cls.setting)
        if value is not None and value is not False:
            yield cls(value, assets)

    @abstractmethod
    def limits(self, problem: Problem) -> Iterable[Limit | Note]:
        """The limits on this date, or a note that says why one was left out."""


def market_of(problem: Problem, what: str, instead: str) -> History:
    """The market that `what` refers to. One date's problem has none, and must give `instead`."""
    if problem.history is None:
        raise ConfigError(f"{what} refers to a study's market, and there is none here. Give {instead}.")
    return problem.history


def benchmark_of(problem: Problem) -> Array:
    """The benchmark's weights, for a term that `needs_benchmark`."""
    assert problem.benchmark is not None
    if problem.residual is not None:
        raise ConfigError(
            "An Index has no known weights, so only max_tracking_error can be relative to it. Give the other "
            'limits outright, such as Exposure("beta", low=1, high=1), or give a benchmark with weights.'
        )
    return problem.benchmark


def in_market(named: dict[str, T], assets: Assets) -> dict[str, T]:
    """A table for a wider universe is common. If it covers every asset, no other name in it is a typo."""
    complete = all(name in named for name in assets.names)
    return {name: named[name] for name in assets.names} if complete else named


def percent(value: float) -> str:
    return f"{100 * round(value, 8) + 0.0:.5g}%"


def enough(value: float) -> str:
    """A limit that a user can type and that is sure to do."""
    return f"{np.ceil(value * 1e4 + 1e-4) / 1e4:g}"
