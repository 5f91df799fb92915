"""The columns beside a list of amounts that change their meaning: a side, a currency or a date."""

import re

import numpy as np

from blresearch.arrays import Array
from blresearch.data.reading import names
from blresearch.errors import DataError, listing

_SIDES = ("side", "longshort", "ls", "direction", "position", "positiontype")
_CURRENCIES = ("currency", "ccy", "curr", "währung", "devise")
_DATES = ("date", "asofdate", "asof", "positiondate", "holdingsdate")
_IN_ONE_CURRENCY = re.compile(r"[$€£¥]|(?i:base)|\b(USD|EUR|GBP|CHF|JPY|CAD|AUD)\b")


def qualified(
    values: Array, heading: str, are_money: bool, header: list[str], rows: Array, what: str
) -> Array:
    """`values` with the signs that a column of sides gives them. Mixed currencies and dates are refused."""
    for label, cells in zip(header, rows.T, strict=True):
        name, stated = names.plain(label), sorted(set(cells[values != 0]) - {"", "-", "--"})
        if name in _SIDES:
            short = np.array([cell.casefold() in ("short", "s") for cell in cells], bool)
            values = np.where(short, -np.abs(values), values)
        elif name in _DATES and len(stated) > 1:
            raise DataError(f"{what} has several dates under {label!r}: {listing(stated, 3)}. Keep one.")
        elif name in _CURRENCIES and len(stated) > 1 and are_money and not _IN_ONE_CURRENCY.search(heading):
            raise DataError(
                f"{what} has {listing(stated)} under {label!r}, so the amounts under {heading!r} may not add "
                f"up. Convert them, and name their one currency in the heading, as in '{heading} (USD)'."
            )
    return values
