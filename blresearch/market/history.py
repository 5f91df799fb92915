"""What a component may see at a decision date."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import DataError
from blresearch.core.spans import to_bars
from blresearch.market.panel import Dated, Panel, TotalReturns

T = TypeVar("T")
_ByBar = np.ndarray | Dated | TotalReturns


class History:
    """The market up to and including the close of one date.

    The frames are date by asset, hold NaN where an asset was not listed, and are yours to change.

    Examples
    --------
    >>> import blresearch as bl
    >>> history = bl.Simulated(assets=3, years=2).load().history()
    >>> history.returns.tail(history.bars("1y")).shape
    (252, 3)
    """

    def __init__(self, panel: Panel, row: int, memo: dict[Hashable, Any] | None = None) -> None:
        self._panel = panel
        self.row = row
        self.assets = panel.assets
        self.periods_per_year = panel.periods_per_year
        self.memo: dict[Hashable, Any] = {} if memo is None else memo
        """Scratch space that lasts from date to date. A forecast must not depend on what it holds."""

    @property
    def date(self) -> pd.Timestamp:
        """The decision date."""
        return self._panel.dates[self.row]

    def bars(self, span: int | str) -> int:
        """The number of bars in a span such as "6m"."""
        return to_bars(span, self.periods_per_year)

    @property
    def returns(self) -> pd.DataFrame:
        """Total returns per bar."""
        return self._observed("returns")

    @property
    def excess_returns(self) -> pd.DataFrame:
        """Returns per bar, less the cash return of the same bar."""
        return self._observed("excess")

    @property
    def cash_returns(self) -> pd.Series:
        """The cash return per bar."""
        past = self.past
        return pd.Series(past.cash, index=past.dates, name="cash").iloc[past.first_return :]

    @property
    def prices(self) -> pd.DataFrame:
        """A total-return index for each asset. Adjusted price levels would reveal later splits."""
        past = self.past
        level = np.where(past.observed | past.priced, np.cumprod(1 + past.returns[:], axis=0), np.nan)
        return pd.DataFrame(level, index=past.dates, columns=self.assets.index, copy=False)

    @property
    def caps(self) -> pd.DataFrame:
        """Market caps, as published by each date."""
        if self._panel.caps is None:
            raise DataError("The market has no caps. Give it caps=.")
        return self._frame("caps", self._panel.caps, self.assets.index)

    @property
    def volumes(self) -> pd.DataFrame:
        """The value traded in each bar; NaN where unknown."""
        if self._panel.volumes is None:
            raise DataError("The market has no volumes. Give it volumes=.")
        return self._frame("volumes", self._panel.volumes, self.assets.index)

    @property
    def universe(self) -> pd.Index:
        """The assets that are members and have a price today."""
        return self.assets.index[self.tradable]

    def signal(self, name: str) -> pd.DataFrame:
        """One of the market's signals, as published by each date."""
        return self._frame(("signal", name), *self._panel.signal(name))

    def category(self, name: str) -> pd.DataFrame:
        """One of the market's categories: each asset's label as it stood on each date; NaN where unknown."""
        codes, labels = self._panel.category(name)[0].head(self.row + 1), self._panel.labels(name, self.row)
        spelt = Dated(np.array([*labels, np.nan], object)[codes.values], codes.rows)
        return self._frame(("category", name), spelt, self.assets.index)

    def _observed(self, name: str) -> pd.DataFrame:
        panel = self._panel
        frame = self._frame(name, getattr(panel, name), self.assets.index, panel.observed)
        return frame.iloc[panel.first_return :]

    def _frame(
        self, name: Hashable, values: _ByBar, columns: pd.Index, known: Mask | None = None
    ) -> pd.DataFrame:
        shown = _extended_copy(self.memo, ("frame", name), values, self.row + 1, known)
        frame = pd.DataFrame(shown, index=self.past.dates, columns=columns, dtype=shown.dtype, copy=False)
        # While this reference lives, pandas copies on write, so changes stay in the caller's frame.
        self.__dict__.setdefault("_frames", []).append(frame)
        return frame.copy(deep=False)

    # The rest serves the built-in components, which work on arrays over all of the market's assets.

    @cached_property
    def past(self) -> Panel:
        """The market's arrays, through today."""
        return self._panel.head(self.row + 1)

    @property
    def market(self) -> Panel:
        """For matching names and dates, once. Unless the history is sealed it has later rows: read none."""
        return self._panel

    @property
    def day(self) -> np.datetime64:
        """`date`, as NumPy's type."""
        return self._panel.days[self.row]

    def remember(self, owner: Hashable, make: Callable[[], T]) -> T:
        """`make()`, called once in a walk through time for each `owner`, such as (purpose, component)."""
        try:
            return self.memo[owner]
        except KeyError:
            return self.memo.setdefault(owner, make())

    def prepared(self, owner: Hashable, make: Callable[[Panel], T]) -> T:
        """`remember` for a dated table of `owner`'s, which `make` aligns to all of the market's bars."""
        return self.remember(owner, lambda: make(self._panel))

    @property
    def halted(self) -> Mask:
        """Whether each asset has no price today, and is not yet delisted."""
        return self._panel.halted(self.row)

    @property
    def overlap(self) -> int:
        """The bars over which returns are summed for risk: 1, unless the closes are known to be staggered."""
        return self._panel.overlap(self.row)

    @property
    def appraised(self) -> Positions:
        """The assets whose risk is measured between valuations: the rarely valued and the unsmoothed."""
        return self._panel.appraised(self.row)

    def latest_signal(self, name: str) -> tuple[Array, bool]:
        """Today's row of a signal, and whether it is by asset."""
        values, columns = self._panel.signal(name)
        return values[self.row], columns.equals(self.assets.index)

    def latest_category(self, name: str) -> tuple[NDArray[np.int16], tuple[str, ...]]:
        """Today's code of each asset, -1 where unknown, and the labels that the codes stand for."""
        return self._panel.category(name)[0][self.row], self._panel.labels(name, self.row)

    @property
    def tradable(self) -> Mask:
        """Whether each asset is a member and has a price today."""
        return self._panel.tradable[self.row]

    @property
    def age(self) -> NDArray[np.int32]:
        """How many bars of returns each asset has had since its listing or its last long gap."""
        return self._panel.age[self.row]

    @property
    def latest_caps(self) -> Array | None:
        """Today's caps."""
        return None if self._panel.caps is None else self._panel.caps[self.row]

    def window(self, bars: int) -> Array:
        """The last `bars` excess returns. Cells from before an asset's `age` mean nothing."""
        return self._panel.excess[max(self.row + 1 - bars, 0) : self.row + 1]

    def recent(self, bars: int) -> tuple[NDArray[np.datetime64], Array, Mask]:
        """For the rows of `window(bars)`: their dates, their cash returns, and who had a return on each."""
        panel, rows = self._panel, slice(max(self.row + 1 - bars, 0), self.row + 1)
        return panel.days[rows], panel.cash[rows], panel.observed[rows]

    def mean(self, bars: int, skip: int = 0) -> Array:
        """Annualised mean excess return over the last `bars` less the latest `skip`; NaN if too young."""
        block = self.window(bars)[: bars - skip]
        mean = np.full(len(block), self.periods_per_year / (bars - skip)) @ block
        mean[self.age < bars] = np.nan
        return mean

    def mean_since_listing(self) -> Array:
        """Annualised mean excess return over each asset's whole `age`; NaN if it has none."""
        panel = self._panel
        row, total = self.memo.get("running total", (-1, 0.0))
        if row > self.row:
            row, total = -1, 0.0
        for bar in range(row + 1, self.row + 1):
            total = total * (panel.age[bar] != 1) + panel.excess[bar]
        self.memo["running total"] = (self.row, total)
        return self.periods_per_year * total / np.where(self.age > 0, self.age, np.nan)

    def period_excess(self, start: int, stop: int) -> Array:
        """Compounded excess returns between the closes of two rows, neither of them after today."""
        return self._panel.period_excess(start, self._not_after_today(stop))

    def at(self, row: int) -> "History":
        """The history as it stood on an earlier row."""
        return History(self._panel, self._not_after_today(row), self.memo)

    def _not_after_today(self, row: int) -> int:
        if not 0 <= row <= self.row:
            raise DataError(f"Row {row} is outside the history, which ends on row {self.row}.")
        return row

    def sealed(self, owner: Hashable) -> "History":
        """A read-only history for users' code, from which no attribute or array base leads to a later row.

        Each `owner` has its own `memo`.
        """
        memo, last = self.memo.get(("sealed", owner), ({}, -1))
        if last > self.row:
            memo = {}
        self.memo["sealed", owner] = (memo, self.row)
        panel = self._panel.map(lambda _, values: np.asarray(_Detached(values)), self.row + 1)
        object.__setattr__(panel, "dates", panel.dates.copy(deep=True))
        return History(panel, self.row, memo)


class _Detached:
    """The cells of a view, read-only. An array made from it has no `base` that leads to the rest."""

    base = None

    def __init__(self, view: np.ndarray) -> None:
        interface = view.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], True)}
        _VIEWS[self] = view


_VIEWS: WeakKeyDictionary[_Detached, np.ndarray] = WeakKeyDictionary()
"""Keeps the memory of each detached view alive."""


def _extended_copy(
    store: dict[Hashable, Any], name: Hashable, source: _ByBar, bars: int, known: Mask | None = None
) -> np.ndarray:
    """A read-only copy of `source[:bars]`, NaN where not `known`, that extends the last such copy."""
    buffer, filled = store.get(name, (source[:0], 0))
    if filled > bars:
        buffer, filled = source[:0], 0
    if len(buffer) < bars:
        grown = np.zeros((2 * bars, *buffer.shape[1:]), buffer.dtype)
        grown[:filled] = buffer[:filled]
        buffer = grown
    fresh = source[filled:bars]
    buffer[filled:bars] = fresh if known is None else np.where(known[filled:bars], fresh, np.nan)
    store[name] = (buffer, bars)
    shown = buffer[:bars]
    shown.flags.writeable = False
    return shown
