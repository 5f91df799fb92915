"""What is held today, given as weights or as money."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.data.reading import File, names
from blresearch.data.reading.file import as_table_input
from blresearch.data.reading.undated import (
    CASH,
    MOST_LEVERAGE,
    ROUNDING,
    Amounts,
    read_amounts,
    under_heading,
)
from blresearch.errors import ConfigError, DataError

_LEAST_MONEY = 100 * MOST_LEVERAGE  # Smaller amounts could be percentages.


class Held(NamedTuple):
    """Holdings as shares of wealth. What is left over is cash."""

    weights: Array
    wealth: float | None = None
    """Their total with cash, if they came as money."""


def read_holdings(holdings: Any, assets: Assets) -> Held:
    """Holdings from a dict, a Series or a file. Assets left out are not held; None is all in cash."""
    if holdings is None:
        return Held(np.zeros(len(assets)))
    amounts = _amounts(holdings, assets)
    if amounts.are_counts:
        raise DataError(
            f"The holdings are under {amounts.heading!r}. Give each position's value or its weight."
        )
    given = amounts.values
    is_cash = np.array([name not in assets and bool(CASH.fullmatch(name)) for name in given.index], bool)
    positions = assets.vector(given[~is_cash], "the holdings", 0.0)
    cash = float(given[is_cash].sum())
    total, gross = positions.sum() + cash, np.abs(positions).sum() + abs(cash)
    if amounts.are_money and gross <= MOST_LEVERAGE and 0 < total < 1 - ROUNDING:
        raise DataError(
            f"The holdings under {amounts.heading!r} sum to {total:.3g}, so they could be money or weights. "
            "Head them Weight, or write the amounts in full."
        )
    if amounts.are_money or (not amounts.are_weights and gross > _LEAST_MONEY):
        if total <= 0:
            raise DataError(
                f"The holdings are worth {total:,.2f} in all. Add a row named Cash with the balance."
            )
        return Held(positions / total, float(total))
    # A total of 1 settles that they are decimals, however leveraged.
    scale = 1 if amounts.in_percent or gross <= MOST_LEVERAGE or abs(total - 1) <= ROUNDING else 100
    whole = abs(total / scale - 1) <= ROUNDING
    if scale == 100 and not whole and not (amounts.are_weights and 20 <= gross <= _LEAST_MONEY):
        raise DataError(
            f"The holdings sum to {total:,.6g}, so they could be money or percentages. Head them Value or "
            "Weight (%), or give weights as decimals."
        )
    if is_cash.any() and not whole:
        raise DataError(
            f"With cash, the holdings' weights sum to {total / scale:.1%}. Make them sum to 100%."
        )
    return Held(positions / scale)


def _amounts(holdings: Any, assets: Assets) -> Amounts:
    if isinstance(holdings, pd.DataFrame) and 1 in holdings.shape:
        holdings = holdings.iloc[:, 0] if holdings.shape[1] == 1 else holdings.iloc[0]
    if isinstance(holdings, Mapping):
        holdings = pd.Series(dict(holdings), dtype=object)
    if isinstance(holdings, pd.Series):
        given = Assets(names.respell(holdings.index, assets.names))
        values = given.vector(holdings.set_axis(given.index), "the holdings")
        return under_heading(pd.Series(values, given.names), str(holdings.name or ""), "the holdings")
    try:
        file = as_table_input(holdings)
    except ConfigError:
        file = None
    if not isinstance(file, File):
        raise DataError(
            f"Give holdings as a dict, a Series by asset or a path, not as {type(holdings).__name__}."
        )
    return read_amounts(file, assets)
