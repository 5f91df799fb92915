"""From target weights to orders: in money, and then in whole lots that the cash and the limits allow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.allocation import Optimizer, Problem
from blresearch.allocation.limits.base import BINDING_TOLERANCE, Limit
from blresearch.allocation.limits.sums import BudgetLimit
from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing
from blresearch.costs import CostRates, kept_share
from blresearch.io.holdings import Held

PART_OF_THE_OBJECTIVE = ("fully_invested", "idle_cash", "target_volatility")
"""The limits that say what is aimed at, and so are neither priced nor breached."""
_NO_TRADE = 1e-9  # Of wealth. A smaller gap between a holding and its target is rounding.
_NO_OVERDRAFT = 1e-13  # Of wealth: what is left of adding the orders up.
_MOVES_AT_ONCE = 128
# What an overdraft counts for beside a breach. Limits first borrow the cash that they need, and then repay.
_CASH_FIRST_LAST = (1e-3, 1e3)


class Orders(NamedTuple):
    """Orders in shares, and where they leave the account. `Allocation` describes each part."""

    table: pd.DataFrame
    cash_left: float
    breaches: dict[str, float]


def trades_after_costs(weights: Array, held: Array, costs: CostRates) -> Array:
    """Each trade as a share of today's wealth.

    An asset that is at its target has none. The others and the cash pay the costs, by all shrinking alike.
    """
    traded = np.abs(weights - held) > _NO_TRADE
    targets, held = np.where(traded, weights, 0.0), np.where(traded, held, 0.0)
    paying = min(np.abs(targets).sum() + abs(1 - weights.sum()), 1.0) or 1.0
    impact = None if costs.impact is None else costs.impact * np.sqrt(paying)
    return kept_share(targets[None] / paying, held[None] / paying, costs.linear, impact)[0] * targets - held


def orders_in_shares(
    assets: Assets,
    account: Held,
    weights: Array,
    trades: Array,
    costs: CostRates,
    optimizer: Optimizer | None,
    problem: Problem | None,
) -> Orders:
    """The `trades` towards the target `weights`, in whole lots. The `account` has prices and a wealth.

    A position whose target is zero is closed, odd lots and all.
    """
    quotes, wealth = account.quotes, account.wealth
    assert quotes is not None and wealth is not None
    if (unpriced := np.isnan(quotes.prices) & (trades != 0)).any():
        raise DataError(f"There is no price for {listing(assets.index[unpriced])} to trade at. Add them.")
    share = np.where(trades != 0, quotes.in_base / wealth, 1.0)
    held = account.weights / share if account.shares is None else account.shares
    # Money is rounded to the cent, and may be from other prices, so only its whole shares are sure.
    owned = np.trunc(held + np.sign(held) * 0.01 / wealth / share) if account.shares is None else held
    held = np.where(np.abs(owned) > np.abs(held), owned, held)
    closed = (trades != 0) & (weights == 0)

    limits, eligible = list[Limit](), np.arange(0)
    if optimizer is not None and problem is not None:
        limits, eligible = list(optimizer.limits(problem)), problem.assets
    # Only a portfolio that is meant to borrow may end with less than no cash.
    least_cash = min(1 - weights.sum() + BINDING_TOLERANCE, 0.0)
    for limit in limits:
        if isinstance(limit, BudgetLimit) and limit.name not in PART_OF_THE_OBJECTIVE:
            least_cash = max(least_cash, 1 - limit.most)
    limits = [limit for limit in limits if limit.name not in PART_OF_THE_OBJECTIVE]
    sales = np.where(closed, -owned, 0.0)
    cash = 1 - account.weights.sum() - sales @ share - costs.of_trades(sales * share).sum()
    start = np.where((trades != 0) & ~closed, account.weights, weights)
    rounding = _Rounding(
        np.where(closed, 0.0, trades),
        quotes.lots * share,
        start,
        weights,
        cash - least_cash,
        costs,
        limits,
        eligible,
    )
    lots = rounding.search()

    shares = np.where(closed, sales, lots * quotes.lots)
    values = shares * np.nan_to_num(quotes.in_base)
    table = pd.DataFrame(
        {"held_shares": held, "shares": shares, "price": quotes.prices, "value": values}, assets.index
    )
    spare, excesses = rounding.spare_cash(lots[None]).item(), rounding.excesses(lots[None])[:, 0]
    breaches = {limit.name: float(excess) for limit, excess in zip(limits, excesses, strict=True) if excess}
    if spare < -_NO_OVERDRAFT:
        breaches["cash"] = -spare
    left = least_cash + (spare if "cash" in breaches else max(spare, 0.0))
    return Orders(table[shares != 0], left * wealth, breaches)


class _Rounding:
    """A search for the whole lots that are nearest to some `trades`, and that the cash and the limits allow.

    Each of `lot`, `trades`, `held` and `targets` is a share of wealth for every asset. `cash` is what may be
    spent, and the `limits` are on the assets that are `eligible`. Candidates are rows of numbers of lots.
    """

    def __init__(
        self,
        trades: Array,
        lot: Array,
        held: Array,
        targets: Array,
        cash: float,
        costs: CostRates,
        limits: Sequence[Limit],
        eligible: Positions,
    ) -> None:
        self._trades, self._lot, self._held, self._cash, self._costs = trades, lot, held, cash, costs
        self._limits, self._eligible = limits, eligible
        # After a halt, or if it gave way, the targets themselves are past a limit. Rounding cannot mend that.
        self._allowed = [limit.excess(targets[None, eligible]) for limit in limits]
        self._idle = max(self.spare_cash(trades[None] / lot).item(), 0.0)
        # No order goes against its trade, or takes a position past zero unless its target is there.
        room = np.floor(np.abs(held) / lot + 1e-9)
        room = np.where((trades * held < 0) & (targets * held > 0), room, np.inf)
        self._fewest, self._most = np.where(trades < 0, -room, 0.0), np.where(trades > 0, room, 0.0)

    def spare_cash(self, lots: Array) -> Array:
        trades = lots * self._lot
        return self._cash - (trades + self._costs.of_trades(trades)).sum(axis=1)

    def excesses(self, lots: Array) -> Array:
        """Limit by candidate: how much further past the limit it is than the targets are."""
        weights = (self._held + lots * self._lot)[:, self._eligible]
        rows = [each.excess(weights) - less for each, less in zip(self._limits, self._allowed, strict=True)]
        excesses = np.reshape(rows, (len(rows), len(lots)))
        return np.where(excesses > BINDING_TOLERANCE, excesses, 0.0)

    def search(self) -> Array:
        """From the nearest lots, change one order at a time while that mends a breach or comes nearer."""
        lots = np.round(self._trades / self._lot).clip(self._fewest, self._most)
        for urgency in _CASH_FIRST_LAST:
            while (better := self._improved(lots, urgency)) is not None:
                lots = better
        return lots

    def _breach(self, lots: Array, urgency: float) -> Array:
        overdraft = -self.spare_cash(lots)
        return self.excesses(lots).sum(axis=0) + urgency * np.where(overdraft > _NO_OVERDRAFT, overdraft, 0.0)

    def _improved(self, lots: Array, urgency: float) -> Array | None:
        """The lots after the best change to one order. In a large fund, long strides come before one lot."""
        breach, spare = self._breach(lots[None], urgency).item(), self.spare_cash(lots[None]).item()
        assets = np.tile(np.flatnonzero(self._trades), 2)
        lot, signs = self._lot[assets], np.repeat([1.0, -1.0], len(assets) // 2)
        gaps, idle = lots[assets] * lot - self._trades[assets], spare - self._idle
        stride = max(self.excesses(lots[None]).sum(), -spare, abs(idle))
        while len(assets):
            stride /= 4
            steps = signs * np.maximum(np.floor(stride / lot), 1)
            # The rise in the sum of the squared gaps from the trades, among which cash is one.
            harm = 2 * steps * lot * (gaps - idle + steps * lot)
            allowed = (self._fewest[assets] <= lots[assets] + steps) & (
                lots[assets] + steps <= self._most[assets]
            )
            moves = np.flatnonzero(allowed & ((harm < -1e-3 * lot**2) | (breach > 0)))
            moves = moves[np.argsort(harm[moves] / np.abs(steps * lot)[moves], kind="stable")]
            for at in range(0, len(moves), _MOVES_AT_ONCE):
                some = moves[at : at + _MOVES_AT_ONCE]
                tried = np.tile(lots, (len(some), 1))
                tried[np.arange(len(some)), assets[some]] += steps[some]
                mended = breach - self._breach(tried, urgency)
                if (mends := np.flatnonzero(mended > 1e-6 * breach)).size:
                    return tried[mends[np.argmin(harm[some[mends]] / mended[mends])]]
                if (nearer := np.flatnonzero((mended >= 0) & (harm[some] < -1e-3 * lot[some] ** 2))).size:
                    return tried[nearer[0]]
            if stride < 2 * lot.min():
                break
        return None
