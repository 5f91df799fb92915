"""The market as arrays of bar by asset. Row t holds what was known at the close of bar t."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array, Mask
from blresearch.assets import Assets
from blresearch.errors import DataError, suggestion


@dataclass(frozen=True, eq=False)
class Panel:
    """Everything that the engine reads. No cell depends on a later row."""

    dates: pd.DatetimeIndex
    assets: Assets
    periods_per_year: float
    first_return: int
    """1 when the data came as prices, whose first row has no return; else 0."""
    returns: Array
    """Total returns. Zero, never NaN, where `observed` is false."""
    excess: Array
    """Returns less cash. Zero where `observed` is false."""
    cash: Array
    observed: Mask
    """The asset has a return on this bar: it traded, is halted or is being delisted."""
    priced: Mask
    """The asset has a price on this bar, so an order can fill."""
    tradable: Mask
    """Priced, and a member of the universe."""
    delisted: Mask
    """The asset turns into cash at the close of this bar."""
    age: NDArray[np.int32]
    """The number of unbroken returns that end on this bar."""
    caps: Array | None
    signals: dict[str, Array]
    """Each is bar by asset, or bar by its own columns (see `signal_columns`). NaN where unknown."""
    signal_columns: dict[str, pd.Index]

    def map(self, change: Callable[[str, Any], Any], bars: int) -> "Panel":
        """A panel of the first `bars` dates, with `change(name, array)` in place of each array."""
        changed: dict[str, Any] = {
            field.name: change(field.name, value)
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        signals = {name: change(f"signal {name}", values) for name, values in self.signals.items()}
        return replace(self, dates=self.dates[:bars], signals=signals, **changed)

    def head(self, bars: int) -> "Panel":
        """The first `bars` bars, sharing memory with this panel."""
        return self.map(lambda _, values: np.asarray(values)[:bars], bars)

    @cached_property
    def days(self) -> NDArray[np.datetime64]:
        """`dates`, as NumPy's type."""
        return self.dates.to_numpy()

    @cached_property
    def _delistings(self) -> NDArray[np.intp]:
        return np.concatenate([[0], self.delisted.any(axis=1).cumsum()])

    def growth(self, start: int, stop: int) -> tuple[Array, Array | None]:
        """The value on each bar after `start`, through `stop`, of 1 put in each asset at `start`.

        The second array, None without delistings, holds what a position pays into cash on the bar that
        it is delisted. From that bar on its value is zero.
        """
        path = self.returns[start + 1 : stop + 1] + 1.0
        np.multiply.accumulate(path, axis=0, out=path)
        if self._delistings[stop + 1] == self._delistings[start + 1]:
            return path, None
        delisted = self.delisted[start + 1 : stop + 1]
        count = delisted.cumsum(axis=0)
        return np.where(count > 0, 0.0, path), np.where(delisted & (count == 1), path, 0.0)

    def period_excess(self, start: int, stop: int) -> Array:
        """Each asset's compounded return from the close of `start` to that of `stop`, less cash's."""
        path, proceeds = self.growth(start, stop)
        cash = np.multiply.accumulate(self.cash[start + 1 : stop + 1] + 1.0)
        excess = path[-1] - cash[-1]
        return excess if proceeds is None else excess + (cash[-1] / cash) @ proceeds

    def halted(self, rows: Any) -> Mask:
        """Whether each asset, on some rows, has no price and is not yet delisted."""
        return self.observed[rows] & ~self.priced[rows] & ~self.delisted[rows]

    def signal(self, name: str) -> tuple[Array, pd.Index]:
        """A signal's values and columns."""
        if name not in self.signals:
            raise DataError(f"The market has no signal {name!r}. {suggestion(name, self.signals)}")
        return self.signals[name], self.signal_columns[name]

    def day(self, row: int) -> str:
        """The date of a row, for messages."""
        return f"{self.dates[row]:%Y-%m-%d}"

    def digest(self) -> str:
        """Changes whenever any label or number in the panel does."""
        columns = {name: index.tolist() for name, index in self.signal_columns.items()}
        hashed = hashlib.sha256(repr((self.assets.names, self.periods_per_year, columns)).encode())
        hashed.update(self.days.tobytes())
        self.map(lambda _, values: hashed.update(np.ascontiguousarray(values).data), len(self.dates))
        return hashed.hexdigest()
