"""What the optimiser is asked on one date, and what it answers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.feasible_set import FeasibleSet, L1Norm
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import ConfigError
from blresearch.core.units import check_decimal
from blresearch.costs import CostRates
from blresearch.market.history import History
from blresearch.risk.covariance import Covariance

DEFAULT_RISK_AVERSION = 2.5
ObjectiveKind = Literal["utility", "max_sharpe", "target_volatility", "min_variance", "min_cvar"]


class Costs(NamedTuple):
    """What trading and holding cost on one date, a year, as shares of wealth.

    The caller spreads the one-off costs of a trade over the years for which the position is held.
    """

    trading: Array | None = None
    """Each asset's charge on |w − h|, where h are the holdings."""
    impact: Array | None = None
    """Each asset's charge on |w − h|^1.5."""
    borrow: Array | None = None
    """Each asset's fee on a short position."""
    financing: float = 0.0
    """The spread over cash on borrowed money."""
    fee: Array | None = None
    """Each asset's fee on a long position."""

    @classmethod
    def of(cls, rates: CostRates, trades_a_year: float) -> "Costs":
        """A date's rates, if a trade's costs come `trades_a_year` times. With none, trades count as free."""
        if not trades_a_year:
            return cls(None, None, rates.borrow, rates.financing, rates.fee)
        impact = None if rates.impact is None else trades_a_year * rates.impact
        return cls(trades_a_year * rates.linear, impact, rates.borrow, rates.financing, rates.fee)

    def charged_on(self, feasible: FeasibleSet, held: Array) -> FeasibleSet:
        """The feasible set with those of the costs that can arise in it."""
        trading, impact = _unless_zero(self.trading), _unless_zero(self.impact)
        if trading is not None or impact is not None:
            centre, limit, *_ = feasible.trading or L1Norm(held)
            feasible = feasible._replace(trading=L1Norm(centre, limit, trading, impact))
        rates = [rate for rate in (_unless_zero(self.borrow), _unless_zero(self.fee)) if rate is not None]
        if (fee := _unless_zero(self.fee)) is not None:
            feasible = feasible._replace(carry=fee)
        if rates and np.count_nonzero(feasible.lower < 0):
            # A short position, which is (|w| − w) / 2, pays to borrow, and does not earn the fee.
            gross, half = feasible.gross or L1Norm(np.zeros(len(held))), np.sum(rates, axis=0) / 2
            carry = -half if fee is None else fee - half
            feasible = feasible._replace(gross=gross._replace(costs=half), carry=carry)
        if self.financing and feasible.most[0] > max(feasible.least[0], 1):
            feasible = feasible._replace(financing=self.financing)
        return feasible


def _unless_zero(rates: Array | None) -> Array | None:
    return rates if rates is not None and np.count_nonzero(rates) else None


class Objective(NamedTuple):
    """What to optimise. "utility" is μ'w − costs − (δ/2) w'Σw."""

    kind: ObjectiveKind = "utility"
    target_volatility: float | None = None
    trading_costs: bool = False
    """Whether problems come with costs of trading, so that they need the holdings."""
    target_return: float | None = None
    """The least expected return, under an objective that seeks the lowest risk."""

    @classmethod
    def of(
        cls, kind: ObjectiveKind, volatility: float | None, target_return: float | None, trading_costs: bool
    ) -> "Objective":
        """From a user's `objective`, `target_volatility` and `target_return`."""
        check_decimal("target_return", target_return)
        if volatility is not None and kind != "utility":
            raise ConfigError("give objective or target_volatility, not both.")
        if target_return is not None and (volatility is not None or kind == "max_sharpe"):
            raise ConfigError(
                "target_return seeks the least risk. Leave out target_volatility and max_sharpe."
            )
        if kind == "utility" and (volatility, target_return) != (None, None):
            kind = "min_variance" if volatility is None else "target_volatility"
        return cls(kind, volatility, trading_costs, target_return)


class RiskRatios(NamedTuple):
    """A strategy's past ratios of realised to claimed risk."""

    total: float = 1.0
    active: float = 1.0
    target: float = 1.0
    """What a target for volatility is divided by."""
    beta: float = 0.0
    """What is added to an asset's beta for each standard deviation of its alpha."""


class IndexResidual(NamedTuple):
    """What an index has beyond the portfolio that best explains it, which stands for it as the benchmark."""

    variance: float
    """The annual variance of the difference. No portfolio can track the index more closely."""
    returns: Array
    """The index's total return on each of the market's bars. A decision must read no later one."""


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
    residual: IndexResidual | None = None
    """Given if `benchmark` stands for an index whose weights are unknown."""

    @property
    def untracked(self) -> float:
        """The variance of the benchmark that no portfolio shares."""
        return 0.0 if self.residual is None else self.residual.variance

    @property
    def held(self) -> Array:
        """The holdings of the eligible assets."""
        return np.zeros(len(self.assets)) if self.previous is None else self.previous[self.assets] + 0.0


class Note(NamedTuple):
    """Something that the user should know about one date's solution."""

    kind: str
    detail: str


class Deferred:
    """Weights that are given, or worked out when first read. Till then the work keeps `nbytes`, and Σ."""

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
