"""A strategy's trades as orders for shares, and their replay in vectorbt. See docs/vectorbt.md.

This is a second ledger, in shares and money, and it has no code in common with the engine's on purpose:
the replay is a check on that one.
"""

from numbers import Real
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError
from blresearch.market.bars import calendar_years
from blresearch.results import Record

_FIRST_PRICE = 100.0
# vectorbt refuses a price of zero, so a total loss leaves this share of the price: less than rounding.
_LEAST_GROWTH = 1e-17
INIT_CASH = 1_000_000.0
_DUST = 1e-12  # An order for less than this share of wealth is rounding.
_LEAST_CHARGE = 1e-15  # Less than this share of wealth is the spread on an overdraft that is rounding.
# vectorbt ignores an order for up to 1e-12 shares, and zeroes what is left of a position below 1e-9 of it.
_FEWEST_SHARES = 2e-12
_LEAST_REMAINDER = 2e-9
# vectorbt charges a fee only with an order, so financing is the fee on buying one thing that is worthless.
_WORTHLESS = 1e-100
# vectorbt's cash keeps the rounding of its richest days, about 1e-15 of the peak. So a difference is measured
# against no less than this share of the peak, or a deep enough loss would look like a fault.
_LEAST_SCALE = 1e-4


class Fees(NamedTuple):
    """Rates in decimals. The first five have a row for each date on which any is stated."""

    linear: Array
    """By asset, per unit traded."""
    impact: Array
    """By asset, the coefficient on the share of wealth traded, to the power of 1.5."""
    borrow: Array
    """By asset, a year, on the value sold short."""
    fee: Array
    """By asset, a year, on the value held long."""
    spread: Array
    """A year, on negative cash."""
    rows: Positions
    """For each bar, the row that is in force."""

    @property
    def on_holdings(self) -> bool:
        """Whether positions cost anything, or borrowing more than the cash return."""
        return bool(self.spread.any() or self.borrow.any() or self.fee.any())

    def annual(self, bar: int, values: Array, cash: float) -> float:
        """What positions worth `values`, and `cash`, pay a year from the close of `bar`."""
        row = self.rows[bar]
        fees = np.maximum(values, 0) @ self.fee[row] + np.maximum(-values, 0) @ self.borrow[row]
        return float(fees + max(-cash, 0) * self.spread[row])


def fees_of(record: Record, dates: pd.DatetimeIndex, assets: Positions) -> Fees:
    """The rates of some of a run's assets on `dates`."""
    *by_asset, spread = (
        record.by_asset(column, "cost_rates").fillna(0.0)
        for column in ("trading_cost", "impact", "borrow_fee", "fee", "financing_spread")
    )
    if len(spread):
        rows = spread.index.get_indexer(dates, method="ffill")
        linear, impact, borrow, fee = (each.to_numpy()[:, assets] for each in by_asset)
        return Fees(linear, impact, borrow, fee, spread.max(axis=1).to_numpy(), rows)
    study = record.manifest["study"]
    linear, borrow, fee = (
        Assets(record.assets).vector(bps, "the fees", 0.0)
        if isinstance(bps, dict)
        else np.full(len(record.assets), bps)
        for bps in (study["cost_bps"], study["borrow_bps"], study["fee_bps"])
    )
    return Fees(
        linear[None, assets] / 1e4,
        np.zeros((1, len(assets))),
        borrow[None, assets] / 1e4,
        fee[None, assets] / 1e4,
        np.array([study["financing_bps"] / 1e4]),
        np.zeros(len(dates), np.intp),
    )


class Quotes(NamedTuple):
    """The market, bar by asset, from the first trade on."""

    prices: pd.DataFrame
    """Total-return indices that start at 100, and stand still where there is no return."""
    priced: Mask
    delisted: Mask
    resumed: Mask


class ReplayInputs(NamedTuple):
    """One strategy's prices, targets and fees: of the assets that it ever holds, on the bars it lives."""

    dates: pd.DatetimeIndex
    assets: pd.Index
    prices: Array
    priced: Mask
    delisted: Mask
    resumed: Mask
    cash_prices: Array
    """The value of 1 left in cash from the first bar."""
    targets: dict[int, Array]
    """For each bar with a trade, the weights after it."""
    fees: Fees
    years: Array
    """The length of each bar."""


# An audit replays many strategies of one run. An entry lives as long as its record.
_QUOTES: WeakKeyDictionary[Record, Quotes] = WeakKeyDictionary()


def _quotes(record: Record) -> Quotes:
    if record not in _QUOTES:
        returns, *states = (
            record.by_asset(column, "market", fill=0.0)
            for column in ("return", "priced", "delisted", "resumed")
        )
        growth = (1 + returns.fillna(0.0)).clip(lower=_LEAST_GROWTH)
        growth.iloc[0] = _FIRST_PRICE
        _QUOTES[record] = Quotes(growth.cumprod(), *(each.to_numpy(bool) for each in states))
    return _QUOTES[record]


def replay_inputs(record: Record, strategy: str) -> ReplayInputs:
    """Of the strategy's own results, only the dates and the cash return are used."""
    returns, (prices, priced, delisted, resumed) = (
        record.table("returns", record.check(strategy)),
        _quotes(record),
    )
    trades = record.table("diagnostics", strategy).dropna(subset="trade_date")
    targets = record.weights[strategy].reindex(trades.date, fill_value=0.0).to_numpy()
    fills = record.by_asset("weight", "fills", strategy).reindex(trades.date).to_numpy()
    weights = np.where(np.isnan(fills), targets, fills)
    held = np.flatnonzero(weights.any(axis=0))
    dates = pd.DatetimeIndex([trades.trade_date.iloc[0], *returns.date], name="date")
    # On a bar when no asset is listed, the market table has no rows.
    cells = np.ix_(prices.index.get_indexer(dates, method="ffill"), held)
    quoted = dates.isin(prices.index)[:, None]
    years = np.full(len(dates), 1 / record.periods_per_year)
    if record.manifest["data"].get("day_count") == "dates":
        years = calendar_years(dates, record.periods_per_year)
    return ReplayInputs(
        dates,
        prices.columns[held],
        prices.to_numpy()[cells],
        priced[cells] & quoted,
        delisted[cells] & quoted,
        resumed[cells] & quoted,
        np.cumprod([1.0, *(1 + returns["return"] - returns.excess_return)]),
        dict(zip(dates.get_indexer(trades.trade_date).tolist(), weights[:, held], strict=True)),
        fees_of(record, dates, held),
        years,
    )


class OrderBook(NamedTuple):
    """The orders on each bar that has any. Purchases are positive, and sales negative."""

    rows: Positions
    sizes: Array
    """Row by asset, in shares."""
    fees: Array
    """Row by asset, in money. A delisting is free."""
    cash_sizes: Array
    """Units of the cash account, which pays for the rest."""
    financing: Array
    """Fees on positions and the spread on borrowed cash, in money."""


def order_book(inputs: ReplayInputs, init_cash: float) -> OrderBook:
    """The orders that turn `init_cash` into the strategy, and keep it there."""
    if not isinstance(init_cash, Real) or not 1 <= init_cash < np.inf:
        raise ConfigError(f"init_cash must be an amount of 1 or more, not {init_cash!r}.")
    # `written_off` holds the shares that were sold for want of prices, and `spent` whether a rebalancing has
    # used that money since. They are bought back, at the same price, on the bar before trading resumes.
    shares, written_off = np.zeros((2, len(inputs.assets)))
    spent = np.zeros(len(inputs.assets), bool)
    units, uninvested, financing = 0.0, float(init_cash), 0.0
    returning = np.vstack([inputs.resumed[1:], np.zeros_like(spent)])
    relisted = np.vstack(
        [np.zeros_like(spent), inputs.priced[1:] & ~inputs.priced[:-1] & ~inputs.resumed[1:]]
    )
    busy = (inputs.delisted | inputs.resumed | returning | relisted).any(axis=1) | inputs.fees.on_holdings
    busy[list(inputs.targets)] = True
    entries = []
    for row in np.flatnonzero(busy).tolist():
        prices, cash_price = inputs.prices[row], inputs.cash_prices[row]
        wealth = shares @ prices + units * cash_price + uninvested - financing
        if financing < _LEAST_CHARGE * wealth:
            financing = 0.0
        written_off = np.where(inputs.delisted[row], shares, np.where(relisted[row], 0.0, written_off))
        sizes = np.where(inputs.delisted[row] | (inputs.resumed[row] & spent), -shares, 0.0)
        spent &= ~inputs.delisted[row]
        fees = np.zeros(len(sizes))
        if row in inputs.targets and wealth > 0:
            trades, fees = _rebalance(inputs, row, shares + sizes, wealth)
            sizes, spent = sizes + trades, np.ones_like(spent)
        paid = sizes @ prices + fees.sum() + financing - uninvested
        coming = inputs.fees.annual(row, (shares + sizes) * prices, units * cash_price - paid)
        coming *= inputs.years[row + 1 : row + 2].sum()
        bought_back = np.where(returning[row], written_off, 0.0)
        sizes, paid = sizes + bought_back, paid + bought_back @ prices
        if paid or sizes.any():
            entries.append((row, sizes, fees, -paid / cash_price, financing))
        shares, units, uninvested, financing = shares + sizes, units - paid / cash_price, 0.0, coming
    return OrderBook(*map(np.array, zip(*entries, strict=True)))


def _rebalance(inputs: ReplayInputs, row: int, shares: Array, wealth: float) -> tuple[Array, Array]:
    """The shares to trade so that, once their fees are paid, the weights are the targets; and those fees."""
    weights, prices, priced = inputs.targets[row], inputs.prices[row], inputs.priced[row]
    values, stated = shares * prices, inputs.fees.rows[row]
    linear, impact = inputs.fees.linear[stated] * priced, inputs.fees.impact[stated] * priced

    def fees(money: Array) -> Array:
        return np.abs(money) * (linear + impact * np.sqrt(np.abs(money) / wealth))

    # Wealth after fees is the top root of a convex function, to which Newton's method falls from above.
    after = wealth
    for _ in range(len(weights) + 100):
        money = weights * after - values
        slope = 1 + (linear + 1.5 * impact * np.sqrt(np.abs(money) / wealth)) * np.sign(money) @ weights
        step = (after + fees(money).sum() - wealth) / slope if slope > 0 else after
        after = max(after - step, 0.0)
        if step <= 1e-15 * wealth or not after:
            break
    wanted = weights * after / prices
    wanted[np.abs(wanted) < _LEAST_REMAINDER * np.abs(shares)] = 0.0
    sizes = wanted - shares
    worthwhile = (np.abs(sizes) * prices > _DUST * wealth) | (wanted == 0)
    sizes = np.where(priced & worthwhile & (np.abs(sizes) > _FEWEST_SHARES), sizes, 0.0)
    return sizes, fees(sizes * prices)


def orders(record: Record, strategy: str, *, init_cash: float = INIT_CASH) -> pd.DataFrame:
    """Every purchase and sale of an asset, for an account that starts with `init_cash`.

    `size` is in shares of a total-return index that is 100 at the first trade; `value` and `fees` are money.
    `reason` is "rebalance", "delisting", or "resumption" when a delisted asset trades again.
    """
    inputs = replay_inputs(record, strategy)
    book = order_book(inputs, init_cash)
    entries, assets = np.nonzero(book.sizes)
    rows, sizes = book.rows[entries], book.sizes[entries, assets]
    prices = inputs.prices[rows, assets]
    values = np.abs(sizes) * prices
    traded = np.isin(rows, list(inputs.targets)) & inputs.priced[rows, assets]
    returning = ~traded & ~inputs.delisted[rows, assets]
    columns = {
        "date": inputs.dates[rows],
        "asset": inputs.assets[assets].astype("str"),
        "side": np.where(sizes > 0, "buy", "sell"),
        "size": np.abs(sizes),
        "price": prices,
        "value": values,
        "fees": book.fees[entries, assets],
        "reason": np.where(
            inputs.delisted[rows, assets], "delisting", np.where(returning, "resumption", "rebalance")
        ),
    }
    return pd.DataFrame(columns)


def to_vectorbt(record: Record, strategy: str, *, init_cash: float = INIT_CASH) -> Any:
    """A `vectorbt.Portfolio` that replays the strategy share by share, from its first trade to its last bar.

    Beside the assets that it ever holds, the column "(cash)" earns the cash return and is short when the
    strategy borrows; "(financing)", if there is any, carries fees on positions and the spread as its fees.
    """
    inputs = replay_inputs(record, strategy)
    book = order_book(inputs, init_cash)
    import vectorbt as vbt

    # A sale and a purchase of one asset can net to less than their fee, and vectorbt would refuse that order.
    values = np.abs(book.sizes) * inputs.prices[book.rows]
    covered = book.fees < values
    rates = np.divide(book.fees, values, np.zeros(values.shape), where=covered)
    charges = book.financing + book.fees.sum(axis=1, where=~covered)
    width = len(inputs.assets) + 1 + int(charges.any())
    close = pd.DataFrame(
        np.column_stack([inputs.prices, inputs.cash_prices, np.full(len(inputs.dates), _WORTHLESS)])[
            :, :width
        ],
        inputs.dates,
        pd.Index([*inputs.assets.astype("str"), "(cash)", "(financing)"][:width], name="asset"),
    )
    free = np.zeros((len(book.rows), 2))
    sizes, fees, fixed_fees = (
        np.ascontiguousarray(np.column_stack(parts)[:, :width])
        for parts in (
            (book.sizes, book.cash_sizes, charges > 0),
            (rates, free),
            (np.zeros(book.sizes.shape), free[:, 0], charges),
        )
    )
    # Every setting is given, as the user's own `vectorbt.settings` would otherwise fill it in.
    filled = vbt.Portfolio.from_orders(
        # Always in row order, as each memory layout costs another compilation.
        pd.DataFrame(np.ascontiguousarray(close.iloc[book.rows]), columns=close.columns, copy=False),
        np.where(sizes == 0, np.nan, sizes),
        size_type="amount",
        direction="both",
        fees=fees,
        fixed_fees=fixed_fees,
        slippage=0.0,
        min_size=0.0,
        max_size=np.inf,
        size_granularity=np.nan,
        reject_prob=0.0,
        lock_cash=False,
        allow_partial=True,  # Only rounding can leave the last purchase short of cash.
        raise_reject=False,
        log=False,
        init_cash=float(init_cash),
        cash_sharing=True,
        group_by=pd.Index([str(strategy)] * width, name="strategy"),
        call_seq="auto",
        attach_call_seq=False,
        max_orders=int(np.count_nonzero(sizes)),
        # vectorbt's year has 365 days. With bars of this length, it has as many of them as ours.
        freq=pd.Timedelta(days=365) / record.periods_per_year,
    )
    # Filling on the bars with orders alone is ten times faster. Valuation then takes every bar.
    records = filled.order_records.copy()
    records["idx"] = book.rows[records["idx"]]
    return filled.replace(
        wrapper=filled.wrapper.replace(index=close.index), close=close, order_records=records
    )


def replay_gap(record: Record, strategy: str) -> float:
    """The largest relative difference between vectorbt's wealth and the run's, after each bar's costs."""
    returns = record.table("returns", record.check(strategy))
    # vectorbt pays for a trade on its own bar, and the run books that cost on the next.
    ours = np.cumprod([1.0, *(1 + returns["return"])]) * (1 - np.append(returns.cost, 0.0))
    # After ruin the run has nothing, where vectorbt has a debt.
    theirs = np.maximum(to_vectorbt(record, strategy).value().to_numpy() / INIT_CASH, 0)
    scale = np.maximum(ours, _LEAST_SCALE * np.maximum.accumulate(np.maximum(ours, 1)))
    return float(np.nan_to_num(np.abs(theirs - ours) / scale, nan=np.inf).max())
