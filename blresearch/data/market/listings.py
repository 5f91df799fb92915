"""Listings, halts and delistings, each decided from that row and earlier ones alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blresearch.arrays import Array, Mask


class Listings(NamedTuple):
    """Bar-by-asset arrays, with the meanings that `Panel` gives them."""

    returns: Array
    observed: Mask
    priced: Mask
    delisted: Mask
    age: NDArray[np.int32]


def compound_into_bars(returns: Array, bars: Mask) -> Array:
    """Returns on the rows that are bars. A move on another row joins the asset's next return."""
    kept = returns[bars]
    affected = np.flatnonzero(~np.isnan(returns[~bars]).all(axis=0))
    pending, bar = np.zeros(len(affected)), 0
    for is_bar, moves in zip(bars, returns[:, affected], strict=True) if len(affected) else ():
        joined = pending + moves + pending * moves
        if is_bar:
            kept[bar, affected], bar = joined, bar + 1
        pending = np.where(np.isnan(moves), pending, 0.0 if is_bar else joined)
    return kept


def follow_listings(values: Array, are_prices: bool, max_gap: int, first_return: int) -> Listings:
    """Turn prices or returns with holes into returns, and the state of each asset on each bar."""
    priced = values == values
    if first_return and not are_prices:
        priced[0] = priced[1]  # A return on the second row says that the first had a price.
    rows = np.arange(len(values), dtype=np.int32)[:, None]
    holed = np.flatnonzero(~priced.all(axis=0))
    # Only the assets with holes need their state followed.
    quoted = priced.take(holed, axis=1)
    last = np.where(quoted, rows, np.int32(-max_gap - 2))
    np.maximum.accumulate(last, axis=0, out=last)
    listed, ending = last >= rows - max_gap, last == rows - max_gap - 1
    earning = listed.copy()
    earning[:first_return] = False
    if are_prices:
        earning[1:] &= listed[:-1]
        returns = np.empty(values.shape)
        np.divide(values[1:], values[:-1], out=returns[1:])
        before, column = np.nonzero(quoted[1:] & ~quoted[:-1] & listed[:-1])
        asset = holed[column]
        returns[before + 1, asset] = values[before + 1, asset] / values[last[before, column], asset]
        returns[0] = 1.0
        returns -= 1.0
    else:
        returns = np.array(values, order="C")
    if len(holed) or first_return:
        np.copyto(returns, 0.0, where=returns != returns)

    observed, delisted = np.ones(values.shape, bool), np.zeros(values.shape, bool)
    observed[:first_return] = False
    observed[:, holed], delisted[:, holed] = earning | ending, ending
    age = np.empty(values.shape, np.int32)
    age[:] = rows + 1 - first_return
    age[:, holed] = rows - np.maximum.accumulate(np.where(earning, np.int32(-1), rows), axis=0)
    return Listings(returns, observed, priced, delisted, age)
