"""Tables of bar by column that are not held as a full array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blresearch.arrays import Array, Mask, Positions


@dataclass(frozen=True, eq=False)
class Dated:
    """A table that changes on some bars only, such as a monthly signal on daily bars.

    Index it as an array of bar by column: `table[row]`, `table[rows]` or `table[rows, columns]`.
    """

    values: NDArray[Any]
    """One row for each bar on which anything changes."""
    rows: Positions
    """For each bar, the row of `values` that holds on it."""

    def __getitem__(self, key: Any) -> Any:
        bars, *columns = key if isinstance(key, tuple) else (key,)
        if columns and isinstance(bars, slice):
            return self.values[:, columns[0]][self.rows[bars]]
        return self.values[(self.rows[bars], *columns)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __len__(self) -> int:
        return len(self.excess)


def private(values: Any) -> Any:
    """An array that no caller can change: `values` itself if its memory is read-only, else a copy."""
    root = values
    while isinstance(root.base, np.ndarray):
        root = root.base
    frozen = root.base is None and not root.flags.writeable
    return values if frozen and values.flags.c_contiguous else np.array(values, order="C")
