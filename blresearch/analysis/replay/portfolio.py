"""The replay in vectorbt, which fills the orders, charges their fees and values the positions."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.analysis.replay.shares import INIT_CASH, book_of
from blresearch.analysis.replay.terms import terms_of
from blresearch.results import Record

# vectorbt charges a fee only with an order, so financing is the fee on buying one thing that is worthless.
_WORTHLESS = 1e-100
# vectorbt's cash keeps the rounding of its richest days, about 1e-15 of the peak. So a difference is measured
# against no less than this share of the peak, or a deep enough loss would look like a fault.
_LEAST_SCALE = 1e-4


def to_vectorbt(record: Record, strategy: str, *, init_cash: float = INIT_CASH) -> Any:
    """A `vectorbt.Portfolio` that replays the strategy share by share, from its first trade to its last bar.

    Beside the assets that it ever holds, the column "(cash)" earns the cash return and is short when the
    strategy borrows; "(financing)", if there is any, carries borrow fees and the spread as its fees.
    """
    terms = terms_of(record, strategy)
    book = book_of(terms, init_cash)
    import vectorbt as vbt

    # A sale and a purchase of one asset can net to less than their fee, and vectorbt would refuse that order.
    values = np.abs(book.sizes) * terms.prices[book.rows]
    covered = book.fees < values
    rates = np.divide(book.fees, values, np.zeros(values.shape), where=covered)
    charges = book.financing + book.fees.sum(axis=1, where=~covered)
    width = len(terms.assets) + 1 + int(charges.any())
    close = pd.DataFrame(
        np.column_stack([terms.prices, terms.cash_prices, np.full(len(terms.dates), _WORTHLESS)])[:, :width],
        terms.dates,
        pd.Index([*terms.assets.astype("str"), "(cash)", "(financing)"][:width], name="asset"),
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
