"""What the optimiser is asked on one date, and what it answers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from blresearch.allocation.costs import Costs
from blresearch.allocation.scenarios import Scenarios
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market.history import History
from blresearch.risk.covariance import Covariance

DEFAULT_RISK_AVERSION = 2.5


class Objective(NamedTuple):
    """What to optimise. "utility" is μ'w − costs − (δ/2) w'Σw."""

    kind: Literal["utility", "max_sharpe", "target_volatility", "min_variance", "min_cvar"] = "utility"
    target_volatility: float | None = None
    trading_costs: bool = False
    """Whether problems come with costs of trading, so that they need the holdings."""


class RiskRatios(NamedTuple):
    """A strategy's past ratios of realised to claimed risk."""

    total: float = 1.0
    active: float = 1.0
    target: float = 1.0
    """What a target for volatility is divided by."""


class Problem(NamedTuple):
    """One date's estimates and holdings. Vectors follow `assets`, but for `previous`."""

    risk: Covariance
    assets: Positions
    """The eligible assets, as increasing positions among the market's."""
    mean: Array
    risk_aversion: float = DEFAULT_RISK_AVERSION
    benchmark: Array | None = None
    previous: Array | None = None
    """The holdings, over all of the market's assets. Those that are not eligible are sold.

    Without them, no limit on trading applies.
    """
    frozen: Mask | None = None
    """The assets that stay at `previous`, whatever their bounds."""
    ideal: Array | None = None
    """The unconstrained optimum, if known. When it meets the limits, it is returned as it is."""
    budget: float = 1.0
    """What fully invested means: the sum of the benchmark's weights."""
    fixed: Array | None = None
    """Weights to hold, as far as their bounds and the other limits allow; NaN where a weight is free."""
    prior: Array | None = None
    """The part of `mean` that is the equilibrium return. A dollar-neutral mandate leaves it out."""
    costs: Costs | None = None
    history: History | None = None
    """The market, for limits that refer to its categories, signals or date."""
    traded_value: Array | None = None
    """Each asset's usual traded value in a day, as a share of the fund's capital."""
    caps: Array | None = None
    """Each asset's market cap, as a share of the fund's capital."""
    scenarios: Scenarios | None = None
    risk_ratios: RiskRatios = RiskRatios()
    first_purchase: bool = False
    """Whether it buys its first portfolio, from cash. Turnover is then not limited."""
    limits_trading: bool = True
    """False leaves out the limits on turnover and on the size of trades."""
    least_invested: float | None = None
    """A floor on the sum of the weights, beyond the mandate's own."""
    relaxed: str | None = None
    """A limit to leave out, by its name among the keys of `Sensitivity.implied`."""


class Note(NamedTuple):
    """Something that the user should know about one date's solution."""

    kind: str
    detail: str


class Deferred:
    """Weights that are given, or worked out when first read. Till then the work keeps `nbytes` in memory."""

    __slots__ = ("_source", "nbytes")

    def __init__(self, source: Array | Callable[[], Array], nbytes: int = 0) -> None:
        self._source, self.nbytes = source, nbytes

    def get(self) -> Array:
        if callable(self._source):
            self._source = self._source()
        return self._source

    def take(self, positions: Positions) -> "Deferred":
        """Some of the weights."""
        return Deferred(partial(self._taken, positions), self.nbytes)

    def _taken(self, positions: Positions) -> Array:
        return self.get()[positions]


class Solution(NamedTuple):
    weights: Array
    binding: str
    """For display, the limits that the weights rest on, such as "long_only, max_weight, group Tech"."""
    frictionless: Deferred | None = None
    """The weights without costs in the objective, if there are costs and attribution was asked for."""
    exceeded: Sequence[str] = ()
    """The limits that had to give way to the others."""
    notes: Sequence[Note] = ()


class Position:
    """A problem as its limits see it: with the holdings over the eligible assets, and a place for notes."""

    __slots__ = ("assets", "held", "notes", "problem", "rebalancing", "sold")

    def __init__(self, problem: Problem) -> None:
        self.problem, self.assets, previous = problem, problem.assets, problem.previous
        self.held = np.zeros(len(self.assets)) if previous is None else previous[self.assets] + 0.0
        self.sold = 0.0
        """The turnover of selling what is no longer eligible."""
        if previous is not None and len(self.assets) < len(previous):
            self.sold = float(np.abs(np.delete(previous, self.assets)).sum())
        self.rebalancing = bool(self.sold or np.count_nonzero(self.held))
        """Whether anything is held."""
        self.notes: list[Note] = []

    @property
    def limits_trading(self) -> bool:
        """Whether there are holdings, perhaps all cash, from which trades are limited."""
        return self.problem.limits_trading and self.problem.previous is not None

    @property
    def benchmark(self) -> Array:
        assert self.problem.benchmark is not None
        return self.problem.benchmark
