"""Bounds that change with the date. A row holds until the next, and a blank is no limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from blresearch.allocation.limits.base import market_of
from blresearch.allocation.problem import Position
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, listing
from blresearch.io import load_table
from blresearch.market import History, Panel
from blresearch.market.as_of import as_of
from blresearch.market.panel import Dated


class DatedTable:
    """A table, a Series or a file of bounds. `what` names it in errors."""

    def __init__(self, value: Any, what: str) -> None:
        self._table = load_table(value, what)
        self.columns = [str(name) for name in self._table.columns]

    def on(self, history: History) -> Array:
        """The row that holds today. It is blank before the table's first date."""
        return history.prepared(self, self._by_bar)[history.row]

    def _by_bar(self, panel: Panel) -> Dated:
        return as_of(self._table.index, panel).take(self._table.to_numpy(float))


def check_unnamed(value: Any, names: Sequence[str], kind: str) -> None:
    """A Series by date bounds all of `names`, so refuse one that is named for just one of them."""
    if isinstance(value, pd.Series) and str(value.name) in names:
        raise ConfigError(
            f"A Series by date bounds every {kind}, and this one is named {value.name!r}. For that {kind} "
            "alone, give its .to_frame()."
        )


class End:
    """One end of a group or an exposure: nothing, a number, a number for some sectors, or any of them dated.

    The columns of a table are sectors if the limit `has_sectors`. Otherwise it has only one.
    """

    def __init__(self, value: Any, what: str, has_sectors: bool = False) -> None:
        self._value, self._what = value, what
        self.dated = not (value is None or isinstance(value, float | int | dict))
        self._table = DatedTable(value, what) if self.dated and not isinstance(value, str) else None
        self._by_sector = has_sectors and not isinstance(value, pd.Series)
        self.sectors = list(value) if isinstance(value, dict) else []
        """The sectors that it names."""
        if self._table is not None and self._by_sector:
            self.sectors = self._table.columns
        elif self._table is not None and len(self._table.columns) > 1:
            raise ConfigError(f"{what} is one number on each date, not {listing(self._table.columns)}.")

    def on(self, position: Position) -> float | dict[str, float] | None:
        """Its value on the date."""
        if not self.dated:
            return self._value
        history = market_of(position, f"A dated {self._what}", "a number")
        if self._table is None:
            row, by_asset = history.latest_signal(self._value)
            if by_asset or len(row) > 1:
                raise ConfigError(f"{self._what} needs a signal with one column, unlike {self._value!r}.")
        else:
            row = self._table.on(history)
        if self.sectors:
            return {name: each for name, each in zip(self.sectors, row.tolist(), strict=True) if each == each}
        return None if np.isnan(row[0]) else float(row[0])
