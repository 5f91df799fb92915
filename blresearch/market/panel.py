"""The market as arrays of bar by asset. Row t holds what was known at the close of bar t."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, suggestion
from blresearch.core.spans import is_daily
from blresearch.market.clocks import OVERLAP, first_staggered_row
from blresearch.market.valuations import rarely_valued

_WIDE = 200  # NumPy accumulates one column at a time. With this many assets, a loop over the bars is quicker.


class Event(NamedTuple):
    """One row of the `events` table, less the strategy."""

    date: pd.Timestamp | None
    kind: str
    asset: str | None
    detail: str


class Currencies(NamedTuple):
    """The currency of a market's figures and, by asset, what they were converted from."""

    base: str
    quoted: tuple[str, ...]
    """The unit of its prices, such as "GBp" for pence."""
    codes: tuple[str, ...]
    """The currency of that unit, such as "GBP"."""
    hedge: tuple[float, ...]
    """The share of a position's value that is sold forward."""


@dataclass(frozen=True, eq=False)
class Dated:
    """A table that changes on some bars only, such as a monthly signal on daily bars.

    Index it as an array of bar by column: `table[row]`, `table[rows]` or `table[rows, columns]`.
    """

    values: np.ndarray
    """One row for each bar on which anything changes."""
    rows: Positions
    """For each bar, the row of `values` that holds on it."""

    def __getitem__(self, key: Any) -> Any:
        bars, *columns = key if isinstance(key, tuple) else (key,)
        if columns and isinstance(bars, slice):
            return self.values[:, columns[0]][self.rows[bars]]
        return self.values[(self.rows[bars], *columns)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def first_known(self) -> int:
        """The first bar with any value; the number of bars if there is none."""
        row = next(
            (at for at, values in enumerate(self.values) if not np.isnan(values).all()), len(self.values)
        )
        return int(self.rows.searchsorted(row))

    def head(self, bars: int) -> "Dated":
        """The first `bars` bars, sharing memory with this table."""
        rows = np.asarray(self.rows)[:bars]
        return Dated(np.asarray(self.values)[: rows[-1] + 1 if len(rows) else 0], rows)


@dataclass(frozen=True, eq=False)
class TotalReturns:
    """Excess returns plus cash, worked out for the cells that are asked for. Index it as an array."""

    excess: Array
    cash: Array
    observed: Mask

    def __getitem__(self, key: Any) -> Any:
        cash = np.broadcast_to(self.cash[:, None], self.excess.shape)[key]
        return np.maximum(self.excess[key] + cash * self.observed[key], -1.0)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __len__(self) -> int:
        return len(self.excess)


def immutable_or_copy(values: np.ndarray) -> np.ndarray:
    """An array that no caller can change: `values` itself if its memory is read-only, else a copy."""
    root = values
    while isinstance(root.base, np.ndarray):
        root = root.base
    frozen = root.base is None and not root.flags.writeable
    return values if frozen and values.flags.c_contiguous else np.array(values, order="C")


@dataclass(frozen=True, eq=False)
class Panel:
    """Everything that the engine reads. No cell depends on a later row."""

    dates: pd.DatetimeIndex
    assets: Assets
    periods_per_year: float
    first_return: int
    """1 when the data came as prices, whose first row has no return; else 0."""
    years: Array
    """The length of each bar in years, by the real dates."""
    excess: Array
    """Returns less cash. Zero, never NaN, where `observed` is false."""
    cash: Array
    """The cash return of each bar."""
    cash_rates: Array
    """The annual cash rate as it stood at each close."""
    observed: Mask
    """The asset has a return on this bar: it traded, is halted or is being delisted."""
    priced: Mask
    """The asset has a price on this bar, so an order can fill."""
    tradable: Mask
    """Priced, and a member of the universe."""
    delisted: Mask
    """The asset turns into cash at the close of this bar."""
    resumed: Mask
    """The asset was delisted for want of prices, and this bar's return is its move since then."""
    age: NDArray[np.int32]
    """The number of bars of returns that end on this bar, with no long gap among them."""
    caps: Array | None
    volumes: NDArray[np.float32] | None
    """The value traded in each bar. NaN where unknown."""
    signals: dict[str, Dated]
    """Each is bar by asset, or bar by its own columns (see `signal_columns`). NaN where unknown."""
    signal_columns: dict[str, pd.Index]
    categories: dict[str, Dated]
    """Bar by asset: a position in `category_labels`, or -1 where unknown."""
    category_labels: dict[str, tuple[str, ...]]
    """The labels of each category, in the order of their first appearance."""
    currencies: Currencies | None = None
    """None, as are the next three, if nothing was converted."""
    exchange_rates: Array | None = None
    """What one quoted unit is worth in the base currency, whatever the hedge. NaN where not listed."""
    local_returns: Array | None = None
    """Total returns in each asset's own currency. Zero where `observed` is false."""
    carry: Array | None = None
    """The part of each return that its hedge earned from the gap in cash rates. None without hedges."""
    staggered: bool | None = None
    """Whether the assets close at different times of day, if that was stated."""
    unsmoothed: tuple[int, ...] = ()
    """The assets whose returns are unsmoothed for risk."""

    @property
    def returns(self) -> TotalReturns:
        """Total returns. Zero where `observed` is false."""
        return TotalReturns(self.excess, self.cash, self.observed)

    def map(self, change: Callable[[str, np.ndarray], np.ndarray], bars: int) -> "Panel":
        """A panel of the first `bars` dates, with `change(name, array)` in place of each of their arrays."""

        def changed(name: str, table: Dated) -> Dated:
            table = table.head(bars)
            return Dated(change(name, table.values), change(f"rows of {name}", table.rows))

        arrays: dict[str, Any] = {
            field.name: change(field.name, np.asarray(value)[:bars])
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        return replace(
            self,
            dates=self.dates[:bars],
            signals={name: changed(f"signal {name}", table) for name, table in self.signals.items()},
            categories={name: changed(f"category {name}", table) for name, table in self.categories.items()},
            category_labels={name: self.labels(name, bars - 1) for name in self.categories},
            **arrays,
        )

    def head(self, bars: int) -> "Panel":
        """The first `bars` bars, sharing memory with this panel."""
        return self.map(lambda _, values: values, min(bars, len(self.dates)))

    def arrays(self) -> dict[str, np.ndarray]:
        """Every array that the panel holds, by the names that `map` gives them."""
        found: dict[str, np.ndarray] = {}
        self.map(found.setdefault, len(self.dates))
        return found

    @cached_property
    def days(self) -> NDArray[np.datetime64]:
        """`dates`, as NumPy's type."""
        return self.dates.to_numpy()

    @cached_property
    def _delistings(self) -> NDArray[np.intp]:
        return np.concatenate([[0], self.delisted.any(axis=1).cumsum()])

    @cached_property
    def _cash_growth(self) -> Array:
        return self.cash[:, None] + 1.0

    def growth(self, start: int, stop: int) -> tuple[Array, Array | None]:
        """The value on each bar after `start`, through `stop`, of 1 put in each asset at `start`.

        The second array, None without delistings, holds what a position pays into cash. On the bar that
        delists it, it pays its whole value. If trading resumes, it takes that back and has a value again.
        """
        bars = slice(start + 1, stop + 1)
        path = self.excess[bars] + self._cash_growth[bars]
        if path.shape[1] < _WIDE:
            np.multiply.accumulate(path, axis=0, out=path)
        else:
            for before, bar in pairwise(path):
                bar *= before
        if self._delistings[stop + 1] == self._delistings[start + 1]:
            return path, None
        some = np.flatnonzero(self.delisted[bars].any(axis=0))
        delisted, resumed = self.delisted[bars, some], self.resumed[bars, some]
        value = np.cumprod(1 + self.returns[bars, some], axis=0)
        # A ticker that is used again may be delisted twice, and only the first time concerns this position.
        depth = delisted.cumsum(axis=0) - resumed.cumsum(axis=0)
        paid = np.where(delisted & (depth == 1), value, 0.0)
        paid[1:] -= np.where(resumed[1:] & (depth[:-1] == 1), value[:-1] * self._cash_growth[bars][1:], 0.0)
        proceeds = np.zeros(path.shape)
        path[:, some], proceeds[:, some] = np.where(depth > 0, 0.0, value), paid
        return path, proceeds

    def period_excess(self, start: int, stop: int) -> Array:
        """Each asset's compounded return from the close of `start` to that of `stop`, less cash's."""
        path, proceeds = self.growth(start, stop)
        cash = np.multiply.accumulate(self.cash[start + 1 : stop + 1] + 1.0)
        excess = path[-1] - cash[-1]
        return excess if proceeds is None else excess + (cash[-1] / cash) @ proceeds

    def halted(self, rows: int | slice | Positions) -> Mask:
        """Whether each asset, on some rows, has no price and is not yet delisted."""
        return self.observed[rows] & ~self.priced[rows] & ~self.delisted[rows]

    def moved(self, rows: slice, asset: int) -> Mask:
        """Whether an asset's own price changed on each of some rows, whatever its currency did."""
        returns = self.returns if self.local_returns is None else self.local_returns
        return np.asarray(returns[rows, asset] != 0)

    def overlap(self, row: int = -1) -> int:
        """The bars over which returns are summed for risk, as known on `row`, by default the last."""
        return OVERLAP if row % len(self.dates) >= self.staggered_from else 1

    @cached_property
    def staggered_from(self) -> int:
        """The first row by which the closes are known to differ; the number of bars if they never are."""
        if self.staggered is None and is_daily(self.periods_per_year):
            return first_staggered_row(self.excess, self.priced)
        return 0 if self.staggered else len(self.dates)

    def appraised(self, row: int) -> Positions:
        """The assets that are unsmoothed, or that are known on `row` to be valued rarely."""
        assets, flags = self._appraised
        return assets[flags[:, row]] if len(assets) else assets

    @cached_property
    def _appraised(self) -> tuple[Positions, Mask]:
        """The assets that ever are, and asset by bar, when."""
        found = dict.fromkeys(self.unsmoothed, np.ones(len(self.dates), bool))
        halted = self.halted(slice(None))
        for asset in np.flatnonzero((halted[:-1] & self.priced[1:]).any(axis=0)).tolist():
            rare = rarely_valued(self.moved(slice(None), asset), halted[:, asset], self.periods_per_year)
            if rare.any():
                found.setdefault(asset, rare)
        return np.array(list(found), np.intp), np.array(list(found.values()))

    def signal(self, name: str) -> tuple[Dated, pd.Index]:
        """A signal's values and columns."""
        if name not in self.signals:
            raise DataError(f"The market has no signal {name!r}. {suggestion(name, self.signals)}")
        return self.signals[name], self.signal_columns[name]

    def category(self, name: str) -> tuple[Dated, tuple[str, ...]]:
        """A category's codes, -1 where unknown, and the labels that they stand for."""
        if name not in self.categories:
            remedy = suggestion(name, self.categories) if self.categories else "Give it categories=."
            raise DataError(f"The market has no category {name!r}. {remedy}")
        return self.categories[name], self.category_labels[name]

    def labels(self, name: str, row: int) -> tuple[str, ...]:
        """The labels of a category that have been used by `row`."""
        codes, labels = self.category(name)
        return labels[: self._labels_used[name][codes.rows[row]]]

    @cached_property
    def _labels_used(self) -> dict[str, NDArray[np.intp]]:
        return {
            name: np.maximum.accumulate(codes.values.max(axis=1)).astype(np.intp) + 1
            for name, codes in self.categories.items()
        }

    def day(self, row: int) -> str:
        """The date of a row, for messages."""
        return f"{self.dates[row]:%Y-%m-%d}"


def row_after(panel: Panel, bars: int) -> int:
    """The first row by which the market has `bars` returns."""
    return bars + panel.first_return - 1 if bars else 0


def first_with_age(panel: Panel, bars: int, what: str, remedy: str = "") -> int:
    """The first row on which some member has `bars` returns of its own, which `what` needs."""
    for row in range(max(bars - 1, 0), len(panel.days)):
        if (panel.tradable[row] & (panel.age[row] >= bars)).any():
            return row
    raise DataError(
        f"Too little history: {what} needs {bars} bars of returns, and no asset has more than "
        f"{panel.age.max()}. Shorten the window, {remedy}or load more data."
    )
