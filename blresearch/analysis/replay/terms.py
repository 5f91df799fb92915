"""What a replay starts from: prices, fees and target weights, read from a run's tables."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from blresearch.analysis.replay.fees import Fees, fees_of
from blresearch.core.arrays import Array, Mask
from blresearch.market.bars import calendar_years
from blresearch.results import Record

_FIRST_PRICE = 100.0
# vectorbt refuses a price of zero, so a total loss leaves this share of the price: less than rounding.
_LEAST_GROWTH = 1e-17


class Quotes(NamedTuple):
    """The market, bar by asset, from the first trade on."""

    prices: pd.DataFrame
    """Total-return indices that start at 100, and stand still where there is no return."""
    priced: Mask
    delisted: Mask
    resumed: Mask


class Terms(NamedTuple):
    """One strategy's instructions. It has the assets that it ever holds, and the bars that it lives."""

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


def terms_of(record: Record, strategy: str) -> Terms:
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
    return Terms(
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
