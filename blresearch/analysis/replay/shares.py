"""From weights to orders for shares.

This is a second ledger, in shares and money, and it has no code in common with the engine's on purpose:
the replay is a check on that one.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.analysis.replay.terms import Terms, terms_of
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError
from blresearch.results import Record

INIT_CASH = 1_000_000.0
_DUST = 1e-12  # An order for less than this share of wealth is rounding.
_LEAST_CHARGE = 1e-15  # Less than this share of wealth is the spread on an overdraft that is rounding.
# vectorbt ignores an order for up to 1e-12 shares, and zeroes what is left of a position below 1e-9 of it.
_FEWEST_SHARES = 2e-12
_LEAST_REMAINDER = 2e-9


class Book(NamedTuple):
    """The orders on each bar that has any. Purchases are positive, and sales negative."""

    rows: Positions
    sizes: Array
    """Row by asset, in shares."""
    fees: Array
    """Row by asset, in money. A delisting is free."""
    cash_sizes: Array
    """Units of the cash account, which pays for the rest."""
    financing: Array
    """Borrow fees and the spread on borrowed cash, in money."""


def book_of(terms: Terms, init_cash: float) -> Book:
    """The orders that turn `init_cash` into the strategy, and keep it there."""
    if not isinstance(init_cash, Real) or not 1 <= init_cash < np.inf:
        raise ConfigError(f"init_cash must be an amount of 1 or more, not {init_cash!r}.")
    # `written_off` holds the shares that were sold for want of prices, and `spent` whether a rebalancing has
    # used that money since. They are bought back, at the same price, on the bar before trading resumes.
    shares, written_off = np.zeros((2, len(terms.assets)))
    spent = np.zeros(len(terms.assets), bool)
    units, uninvested, financing = 0.0, float(init_cash), 0.0
    returning = np.vstack([terms.resumed[1:], np.zeros_like(spent)])
    relisted = np.vstack([np.zeros_like(spent), terms.priced[1:] & ~terms.priced[:-1] & ~terms.resumed[1:]])
    busy = (terms.delisted | terms.resumed | returning | relisted).any(axis=1) | terms.fees.on_holdings
    busy[list(terms.targets)] = True
    entries = []
    for row in np.flatnonzero(busy).tolist():
        prices, cash_price = terms.prices[row], terms.cash_prices[row]
        wealth = shares @ prices + units * cash_price + uninvested - financing
        if financing < _LEAST_CHARGE * wealth:
            financing = 0.0
        written_off = np.where(terms.delisted[row], shares, np.where(relisted[row], 0.0, written_off))
        sizes = np.where(terms.delisted[row] | (terms.resumed[row] & spent), -shares, 0.0)
        spent &= ~terms.delisted[row]
        fees = np.zeros(len(sizes))
        if row in terms.targets and wealth > 0:
            trades, fees = _rebalance(terms, row, shares + sizes, wealth)
            sizes, spent = sizes + trades, np.ones_like(spent)
        paid = sizes @ prices + fees.sum() + financing - uninvested
        coming = terms.fees.annual(row, (shares + sizes) * prices, units * cash_price - paid)
        coming *= terms.years[row + 1 : row + 2].sum()
        bought_back = np.where(returning[row], written_off, 0.0)
        sizes, paid = sizes + bought_back, paid + bought_back @ prices
        if paid or sizes.any():
            entries.append((row, sizes, fees, -paid / cash_price, financing))
        shares, units, uninvested, financing = shares + sizes, units - paid / cash_price, 0.0, coming
    return Book(*map(np.array, zip(*entries, strict=True)))


def _rebalance(terms: Terms, row: int, shares: Array, wealth: float) -> tuple[Array, Array]:
    """The shares to trade so that, once their fees are paid, the weights are the targets; and those fees."""
    weights, prices, priced = terms.targets[row], terms.prices[row], terms.priced[row]
    values, stated = shares * prices, terms.fees.rows[row]
    linear, impact = terms.fees.linear[stated] * priced, terms.fees.impact[stated] * priced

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
    terms = terms_of(record, strategy)
    book = book_of(terms, init_cash)
    entries, assets = np.nonzero(book.sizes)
    rows, sizes = book.rows[entries], book.sizes[entries, assets]
    prices = terms.prices[rows, assets]
    values = np.abs(sizes) * prices
    traded = np.isin(rows, list(terms.targets)) & terms.priced[rows, assets]
    returning = ~traded & ~terms.delisted[rows, assets]
    columns = {
        "date": terms.dates[rows],
        "asset": terms.assets[assets].astype("str"),
        "side": np.where(sizes > 0, "buy", "sell"),
        "size": np.abs(sizes),
        "price": prices,
        "value": values,
        "fees": book.fees[entries, assets],
        "reason": np.where(
            terms.delisted[rows, assets], "delisting", np.where(returning, "resumption", "rebalance")
        ),
    }
    return pd.DataFrame(columns)
