"""Accounting for a batch of strategies: drift, trades, costs, interest and ruin."""

from collections import deque
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask
from blresearch.costs import CostModel, CostRates, kept_share
from blresearch.market import Panel

_BATCH_CELLS = 20_000  # Trades at equal rates are costed together, in batches that fit the CPU's cache.


class Account(NamedTuple):
    """One strategy's record. Returns run from the bar after the first trade, and stop at ruin."""

    returns: Array
    gross_returns: Array
    financing: Array
    """Fees on positions and the financing spread on each bar, as a share of the wealth before it."""
    turnover: Array
    """For each trade."""
    cost: Array
    """For each trade, the share of wealth that it used up."""
    fills: Array
    """Rows of (trade, asset, weight), for each weight after a trade that differs from its target."""
    reopened: Array | None = None
    """For each trade, what was gained until the next on assets that had been written off and traded again."""


class Ledger:
    """Follows `size` strategies that all trade on the same bars. Weights are strategy by asset."""

    def __init__(self, panel: Panel, costs: CostModel, size: int, first_trade: int) -> None:
        self._panel, self._costs, self._first = panel, costs, first_trade
        self._financed = costs.charges_holding
        self._constant = costs.on(panel, first_trade) if costs.constant else None
        self._all_priced = np.asarray(panel.priced.all(axis=1))
        self._cash_growth = panel.cash[:, None] + 1.0
        self._orders: deque[tuple[int, Array, Mask | None]] = deque()
        self._trades: list[int] = []
        self._weights = np.zeros((size, len(panel.assets)))
        # Wealth on each bar, and what was paid for financing, in units of the wealth after the last trade.
        self._wealth = np.ones((len(panel.days) - 1 - first_trade, size))
        self._paid = np.zeros(self._wealth.shape)
        self._uncosted: list[tuple[Array, Array, CostRates]] = []
        self._kept: list[Array] = []
        self._turnover: list[Array] = []
        self._fills: list[list[Array]] = [[] for _ in range(size)]
        self._claims = Claims(panel)
        self._reopened: dict[int, Array] = {}
        self.alive = np.ones(size, bool)
        """False once a strategy is known to be ruined."""

    def order(self, row: int, targets: Array, idle: Mask | None = None) -> None:
        """Trade to `targets` at the close of `row`. Strategies marked `idle` do not trade."""
        self._orders.append((row, targets, idle))

    def advance(self, row: int) -> None:
        """Carry out the orders that are due by the close of `row`."""
        while self._orders and self._orders[0][0] <= row:
            due, targets, idle = self._orders.popleft()
            held = self._drift(due)
            if self._claims.possible and self._trades:
                self._claims.roll(self._trades[-1], due, self._weights)
            self._trade(due, targets, idle, held)

    def holdings(self, row: int) -> Array:
        """The weights that the next order will start from, as far as is known at the close of `row`."""
        self.advance(row)
        return self._orders[-1][1] if self._orders else self._drift(row)

    def close(self) -> list[Account]:
        """Run to the end of the data, and give each strategy's record."""
        last = len(self._panel.days) - 1
        self.advance(last - 1)
        self._drift(last)
        self._cost_trades()
        size, booked = len(self.alive), np.array(self._trades) - self._first
        kept, turnover = (np.concatenate(parts).reshape(-1, size) for parts in (self._kept, self._turnover))
        before = np.vstack([np.ones(size), self._wealth[:-1]])
        before[booked] = 1.0
        before[before <= 0] = np.nan
        growth, financing = self._wealth / before, self._paid / before
        gross = growth + financing - 1
        growth[booked] *= kept
        reopened = np.zeros(kept.shape)
        for trade, gains in self._reopened.items():
            reopened[trade] = gains
        accounts = []
        for column, fills in enumerate(self._fills):
            ruin = np.flatnonzero(growth[:, column] <= 0)
            bars = ruin[0] + 1 if len(ruin) else len(growth)
            trades = np.count_nonzero(booked < bars)
            accounts.append(
                Account(
                    np.maximum(growth[:bars, column], 0) - 1,
                    gross[:bars, column].copy(),
                    financing[:bars, column].copy(),
                    turnover[:trades, column].copy(),
                    1 - kept[:trades, column],
                    np.concatenate([np.empty((0, 3)), *(fill for fill in fills if fill[0, 0] < trades)]),
                    reopened[:trades, column].copy() if reopened[:trades, column].any() else None,
                )
            )
        return accounts

    def _drift(self, row: int) -> Array:
        """Record wealth from the last trade through `row`, and return the weights there."""
        if not self._trades or self._trades[-1] == row:
            return self._weights
        start, weights = self._trades[-1], self._weights
        bars = slice(start - self._first, row - self._first)
        path, proceeds = self._panel.growth(start, row)
        cash = 1 - np.add.reduce(weights, 1)
        interest = self._cash_growth[start + 1 : row + 1]
        flows = self._flows(start, row, proceeds)
        if flows is None and not self._financed:
            balances = np.multiply.accumulate(interest) * cash
        else:
            balances = self._run_cash(start, cash, path, flows, self._paid[bars])
        wealth = np.add(path.dot(weights.T), balances, out=self._wealth[bars])
        final = wealth[-1]
        if np.count_nonzero(wealth <= 0):
            self.alive &= (wealth > 0).all(axis=0)
            final = np.where(self.alive, final, np.inf)
        return weights * path[-1] / final[:, None]

    def _flows(self, start: int, stop: int, proceeds: Array | None) -> Array | None:
        """Bar by strategy, the cash that comes from delistings and from claims; None if there is none."""
        flows = None if proceeds is None else proceeds @ self._weights.T
        if (gains := self._claims.gains(start, stop)) is None:
            return flows
        interest = np.multiply.accumulate(self._cash_growth[start + 1 : stop + 1, 0])
        self._reopened[len(self._trades) - 1] = (interest[-1] / interest) @ gains
        return gains if flows is None else flows + gains

    def _run_cash(self, start: int, cash: Array, path: Array, flows: Array | None, paid: Array) -> Array:
        """The cash balance bar by bar, with fees going out and `flows` coming in."""
        # A bar pays the fees that stood at the close before it.
        opens, bars = slice(start, start + len(path)), slice(start + 1, start + 1 + len(path))
        balances, years = np.zeros(paid.shape) if flows is None else flows, self._panel.years[bars]
        paid[:], spreads = 0.0, self._costs.financing[opens][:, 0] * years
        if self._financed:
            values = np.vstack([np.ones(path.shape[1]), path[:-1]]) * years[:, None]
            paid[:] = (values * self._costs.borrow[opens]) @ np.maximum(-self._weights, 0).T
            if self._costs.charges_fees:
                paid += (values * self._costs.fee[opens]) @ np.maximum(self._weights, 0).T
        for bar, growth in enumerate(self._cash_growth[bars]):
            paid[bar] -= np.minimum(cash, 0) * spreads[bar]
            cash = balances[bar] = cash * growth + balances[bar] - paid[bar]
        return balances

    def _trade(self, row: int, targets: Array, idle: Mask | None, held: Array) -> None:
        self._weights, rates = targets, self._constant or self._costs.on(self._panel, row)
        if idle is not None or not self._all_priced[row]:
            stuck = ~self._panel.priced[row] | (False if idle is None else idle[:, None])
            stuck = stuck & ((targets != 0) | (held != 0))
            if stuck.any():
                self._weights = self._fill_around(targets, held, stuck, rates)
        self._trades.append(row)
        self._uncosted.append((self._weights, held, rates))
        if self._claims:  # They are shares of wealth, so they need this trade's cost at once.
            self._cost_trades()
            self._claims.rebase(self._wealth[row - self._first - 1] * self._kept[-1][-len(held) :])
        elif self._constant is None or len(self._uncosted) * held.size > _BATCH_CELLS:
            self._cost_trades()

    def _fill_around(self, targets: Array, held: Array, stuck: Mask, rates: CostRates) -> Array:
        """Weights after a trade in which some positions keep their value, whatever their targets.

        A purchase that cannot fill stays in cash. A sale that cannot fill is not made up for by borrowing:
        the other long positions shrink.
        """
        frozen, movable, free = (
            np.where(stuck, held, 0),
            np.where(stuck, 0, held),
            np.where(stuck, 0, targets),
        )
        longs = np.maximum(free, 0)
        room = np.maximum(targets.sum(axis=1), 1) - free.sum(axis=1)
        kept, filled = np.ones(len(targets)), free
        for _ in range(100):
            share = np.maximum(kept, 1e-12)[:, None]
            excess = np.maximum(frozen.sum(axis=1) / share[:, 0] - room, 0)
            filled = free - longs * np.minimum(excess / np.maximum(longs.sum(axis=1), 1e-300), 1)[:, None]
            previous, kept = kept, kept_share(filled, movable, rates.linear, rates.impact)
            if np.abs(kept - previous).max() < 1e-15:
                break
        weights = np.where(stuck.any(axis=1, keepdims=True), filled + frozen / share, targets)
        for column in np.flatnonzero((weights != targets).any(axis=1)):
            assets = np.flatnonzero(weights[column] != targets[column])
            trade = np.full(len(assets), len(self._trades))
            self._fills[column].append(np.column_stack([trade, assets, weights[column, assets]]))
        return weights

    def _cost_trades(self) -> None:
        if self._uncosted:
            *parts, (rates, *_) = zip(*self._uncosted, strict=True)
            weights, held = map(np.concatenate, parts)
            self._kept.append(kept_share(weights, held, rates.linear, rates.impact))
            self._turnover.append(np.abs(weights - held).sum(axis=1))
            self._uncosted.clear()


class Claims:
    """The open claims of a batch of strategies, as shares of their wealth after the last trade.

    No decision can know whether a silent asset will return, so after `max_gap` bars its holders are paid its
    last value and may invest that elsewhere. If it does return, they gain or lose its move since, in excess
    of that bar's interest. Only the assets that return are followed, which changes no number before they do.
    """

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        rows = np.flatnonzero(panel.resumed.any(axis=1))
        gaps = [
            (np.flatnonzero(panel.delisted[:row, asset])[-1], row, asset)
            for row in rows.tolist()
            for asset in np.flatnonzero(panel.resumed[row]).tolist()
        ]
        self._gaps = sorted(gaps, reverse=True)
        self.possible = bool(gaps)
        """Whether any asset is written off and then trades again."""
        self._open: dict[tuple[int, int], Array] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def gains(self, start: int, stop: int) -> Array | None:
        """Bar by strategy, what the claims pay after `start`, through `stop`; None if none falls due."""
        gains = None
        for (row, asset), amounts in self._open.items():
            if row <= stop:
                gains = np.zeros((stop - start, len(amounts))) if gains is None else gains
                gains[row - start - 1] += amounts * self._panel.excess[row, asset]
        return gains

    def roll(self, start: int, stop: int, weights: Array) -> None:
        """End the holding period of `weights`: drop the claims that were paid, and open its new ones."""
        self._open = {due: amounts for due, amounts in self._open.items() if due[0] > stop}
        proceeds = None
        while self._gaps and self._gaps[-1][0] <= stop:
            settled, row, asset = self._gaps.pop()
            if start < settled and stop < row and weights[:, asset].any():
                proceeds = self._panel.growth(start, stop)[1] if proceeds is None else proceeds
                assert proceeds is not None
                self._open[row, asset] = weights[:, asset] * proceeds[settled - start - 1, asset]

    def rebase(self, wealth: Array) -> None:
        """Restate the claims as shares of each strategy's new `wealth`. The ruined have none."""
        for amounts in self._open.values():
            amounts /= np.where(wealth > 0, wealth, np.inf)
