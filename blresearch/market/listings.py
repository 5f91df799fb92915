"""Listings, halts and delistings, each decided from that row and earlier ones alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.numerics import Array, Mask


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
    level = np.nancumprod(1 + returns[:, affected], axis=0)[bars]
    level[np.isnan(kept[:, affected])] = np.nan
    with np.errstate(invalid="ignore"):
        kept[:, affected] = level / pd.DataFrame(level).ffill().shift().fillna(1.0).to_numpy() - 1
    return kept


def follow_listings(values: Array, are_prices: bool, max_gap: int) -> Listings:
    """Turn prices or returns with holes into returns, and the state of each asset on each bar."""
    priced = ~np.isnan(values)
    rows = np.arange(len(values), dtype=np.int32)[:, None]
    complete = bool(priced.all())
    if complete:
        listed, delisted = priced, np.zeros(priced.shape, bool)
    else:
        silence = rows - np.maximum.accumulate(np.where(priced, rows, np.int32(-max_gap - 2)), axis=0)
        listed, delisted = silence <= max_gap, silence == max_gap + 1
    has_return = listed.copy()
    if are_prices:
        has_return[0] = False
        has_return[1:] &= listed[:-1]
        last = values if complete else pd.DataFrame(values, copy=False).ffill().to_numpy()
        returns = np.zeros(values.shape)
        np.divide(last[1:], last[:-1], out=returns[1:])
        returns -= 1
        returns[~has_return] = 0.0
    else:
        returns = np.ascontiguousarray(np.where(priced, values, 0.0))
    age = rows - np.maximum.accumulate(np.where(has_return, np.int32(-1), rows), axis=0)
    return Listings(returns, has_return | delisted, priced, delisted, age)
