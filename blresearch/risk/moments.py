"""Means and cross-products of a moving window, updated with the rows that enter and leave."""

from functools import cached_property, lru_cache

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.risk.linalg import add_products

# Rounding grows with the squares that have passed through a column. Start afresh once they are this many
# times what is left, as after an outlier leaves the window; errors then stay near 1e-13.
_TURNOVER = 200.0


class Moments:
    """The rows of one window, with their mean and `scatter`, the sum of centred outer products."""

    def __init__(self, data: Array, decay: float = 1.0) -> None:
        self.data = data
        self.count = len(data)
        self.decay = decay
        self.weights = _weights(len(data), decay)
        """Each row's weight. The newest has 1."""
        self.total = float(len(data) if decay == 1 else self.weights.sum())

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.data / self.total

    @cached_property
    def centred(self) -> Array:
        return self.data - self.mean

    @cached_property
    def scatter(self) -> Array:
        scaled = self.centred if self.decay == 1 else self.centred * np.sqrt(self.weights)[:, None]
        return scaled.T @ scaled

    @cached_property
    def row_squares(self) -> Array:
        """Each row's sum of squares, not centred."""
        return np.vecdot(self.data, self.data)

    @cached_property
    def squares(self) -> Array:
        """The diagonal of `scatter`."""
        if self._has_scatter:
            return self.scatter.diagonal().copy()
        return np.einsum("ti,ti->i", self.data, self.data) - self.total * self.mean**2

    @property
    def moving(self) -> int:
        """The number of rows on which the assets' returns differ, unlike a holiday filled with zeros."""
        suspects = self.data[self.data[:, 0] == self.data[:, -1]]
        return self.count - int(np.count_nonzero((suspects == suspects[:, :1]).all(axis=1)))

    def times_scatter(self, rows: Array) -> Array:
        """Each of `rows` times `scatter`."""
        if self._has_scatter:
            return rows @ self.scatter
        returns = rows @ self.data.T  # Centring these saves a centred copy of the window.
        return (returns - returns.mean(axis=1, keepdims=True)) @ self.data

    @property
    def _has_scatter(self) -> bool:
        """Whether to work from `scatter`. It is not formed in place of a smaller window of equal weights."""
        return len(self.mean) <= self.count or self.decay != 1 or "scatter" in vars(self)


@lru_cache(maxsize=8)
def _weights(count: int, decay: float) -> Array:
    return decay ** np.arange(count - 1.0, -1.0, -1.0)


@lru_cache(maxsize=64)
def _signs(before: int, after: int, entering: int, decay: float) -> tuple[Array, Array]:
    """The weights of the rows that enter, those that leave and the mean's move; and their sizes."""
    old, new = _weights(before, decay), _weights(after, decay)
    leaving = -(decay**entering) * old[: before + entering - after]
    signs = np.concatenate([new[-entering:], leaving, [-new.sum()]])
    return signs, np.abs(signs)


class RollingMoments:
    """Hands out the `Moments` of successive windows. Each takes over the scatter of the one before."""

    def __init__(self, decay: float = 1.0) -> None:
        self._decay = decay
        self._last: Moments | None = None
        self._stop = 0
        self._columns: Positions = np.empty(0, np.intp)
        self._passed: Array = np.empty(0)

    def advance(self, window: Array, stop: int, columns: Positions, rewritten: Mask | None = None) -> Moments:
        """The moments of some columns, in increasing order, of a window that ends before row `stop`.

        `rewritten` marks those of the columns whose earlier rows have changed since the last call.
        """
        whole = len(columns) == window.shape[1]
        now = Moments(window if whole else window.take(columns, axis=1), self._decay)
        last, entering = self._last, stop - self._stop
        reusable = last is not None and "scatter" in vars(last) and 0 < 3 * entering < len(window)
        if last is None or not reusable or not self._update(last, now, entering, columns, rewritten):
            self._passed = np.zeros(len(columns))
        self._last, self._stop, self._columns = now, stop, columns
        return now

    def _update(
        self, last: Moments, now: Moments, entering: int, columns: Positions, joined: Mask | None
    ) -> bool:
        leaving = len(last.data) + entering - len(now.data)
        if not 0 <= 3 * leaving < len(now.data):
            return False
        scatter, mean, gone, passed = vars(last).pop("scatter"), last.mean, last.data[:leaving], self._passed
        if columns is not self._columns and not np.array_equal(columns, self._columns):
            # Columns that have just joined borrow a neighbour's place, and are computed afresh below.
            source = np.searchsorted(self._columns, columns).clip(max=len(mean) - 1)
            joined = (self._columns[source] != columns) | (False if joined is None else joined)
            scatter = scatter.take(source, 0).take(source, 1)
            mean, gone, passed = mean[source], gone[:, source], passed[source]

        # Around the old mean: add the new rows, take out the old, and move to the new mean.
        fade = self._decay**entering
        rows = np.concatenate([now.data[-entering:], gone, mean[None]])
        rows -= mean
        signs, sizes = _signs(last.count, now.count, entering, self._decay)
        rows[-1] = signs.dot(rows) / now.total
        mean = mean + rows[-1]
        scatter = add_products(scatter, fade, rows * signs[:, None], rows)
        if joined is not None and joined.any():
            mean[joined] = now.weights @ now.data[:, joined] / now.total
            fresh = ((now.data[:, joined] - mean[joined]) * now.weights[:, None]).T
            cross = fresh @ now.data - np.outer(fresh.sum(axis=1), mean)
            scatter[joined], scatter[:, joined], passed[joined] = cross, cross.T, 0.0

        self._passed = sizes.dot(rows * rows) + fade * passed
        if np.count_nonzero(self._passed > _TURNOVER * scatter.diagonal()):
            return False
        now.mean, now.scatter = mean, scatter
        if joined is None and "row_squares" in vars(last):
            entered = now.data[-entering:]
            now.row_squares = np.concatenate([last.row_squares[leaving:], np.vecdot(entered, entered)])
        return True
