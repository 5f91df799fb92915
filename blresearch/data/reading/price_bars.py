"""Open, high, low and close, known by their shape, whatever the language of their headings."""

from itertools import permutations
from typing import Any

import numpy as np

from blresearch.arrays import Array
from blresearch.errors import DataError, listing

MOST_COLUMNS = 16
_FEWEST_ROWS = 20  # In fewer, four assets can look like bars by chance, unless a volume stands beside them.
_NEARLY_ALL = 0.9  # Vendors' bars have bad rows, and closing auctions outside the day's range.
_WIDEST_RANGE = 8.0  # In mean moves from close to close. A random walk's is 2.
_NIGHT = 0.85
_LEAST_VOLUME_MOVE = 0.1  # The median change in its logarithm from one bar to the next.


def price_column(values: Array, labels: list[Any], what: str) -> Any:
    """The label of the adjusted close, or else of the close, if the columns are one asset's bars; else None.

    A high and a low enclose two other columns on nearly every row. Of those two, the open is the one that
    lies nearer the other's previous value. `values` has its rows in order of date.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.where(values > 0, values, np.nan))
    inside = _enclosed(logs[np.isfinite(logs).sum(axis=1) >= 4])
    if not inside:
        _refuse_part_bars(values, logs, labels, what)
        return None
    rows = np.isfinite(logs[:, inside]).all(axis=1)
    logs, has_volume = logs[rows], _has_volume(values[rows], inside[0])
    if len(logs) < (3 if has_volume else _FEWEST_ROWS):
        return None
    gaps = {(a, b): np.abs(logs[1:, a] - logs[:-1, b]).mean() for a, b in permutations(inside, 2)}
    opening, close = min(gaps, key=gaps.__getitem__)
    move = np.abs(np.diff(logs[:, close])).mean()
    # A night moves the price less than a day and a night do, and far less than two days and a night.
    if gaps[opening, close] < min(_NIGHT * move, _NIGHT**2 * gaps[close, opening]):
        others = [at for at in range(len(labels)) if at != opening]
        if (found := _adjusted(logs, close, others)) is not None and not _enclosed(
            np.delete(logs, inside, 1)
        ):
            return labels[found]
    elif not has_volume:  # Funds that track one index also move in a narrow band.
        return None
    raise UnclearBarsError(
        f"The columns {listing(labels, most=MOST_COLUMNS)} of {what} look like open, high, low and close, "
        "but not which is the price to use. Name the adjusted close with column=. If each is an asset, "
        "list them with assets=."
    )


def _refuse_part_bars(values: Array, logs: Array, labels: list[Any], what: str) -> None:
    """Refuse bars that lack an open: a price beside its volume, or between its high and its low."""
    rows = np.isfinite(logs).all(axis=1)
    if len(labels) < 2 or np.count_nonzero(rows) < _FEWEST_ROWS:
        return
    values, logs = values[rows], logs[rows]
    steps = np.abs(np.diff(logs, axis=0))
    moves = steps.mean(axis=0)
    # A price wanders, and a volume comes back: it is little further off after ten bars than after one.
    returning = np.abs(logs[10:] - logs[:-10]).mean(axis=0) < 2 * moves
    jumpy = (np.median(steps, axis=0) > _LEAST_VOLUME_MOVE) & (moves > 5 * moves.min())
    for at in np.flatnonzero((values % 1 == 0).all(axis=0) & returning & jumpy)[:1]:
        raise UnclearBarsError(
            f"{labels[at]!r} in {what} looks like a volume, not a price. Name the adjusted close with "
            "column=, or list the assets with assets=."
        )
    if len(labels) == 3:
        low, close, high = logs.T[logs.mean(axis=0).argsort()]
        move, ranges = np.abs(np.diff(close)).mean(), high - low
        enclosed = np.mean((low <= close) & (close <= high)) >= _NEARLY_ALL
        # The spread between like assets drifts, but each day has a range of its own.
        if enclosed and ranges.mean() < min(_WIDEST_RANGE * move, 5 * np.abs(np.diff(ranges)).mean()):
            raise UnclearBarsError(
                f"The columns {listing(labels)} of {what} look like one asset's high, low and close. Name "
                "the close with column=. If each is an asset, list them with assets=."
            )


class UnclearBarsError(DataError):
    """A table holds price bars, but their shape does not tell which column is the close."""


def _enclosed(logs: Array) -> list[int]:
    """The columns that lie between a high and a low, if two or more do."""
    some = logs[:: len(logs) // 100 + 1]
    if len(some) < 3:
        return []
    above = (some[:, :, None] >= some[:, None, :] - 1e-6).mean(axis=0) >= _NEARLY_ALL
    np.fill_diagonal(above, False)
    between = above[:, None, :] & above.T[None, :, :]
    for high, low in np.argwhere(above & (between.sum(axis=2) >= 2)):
        inside = np.flatnonzero(between[high, low])
        move = np.nanmean(np.abs(np.diff(logs[:, inside[0]])))
        ranges = logs[:, high] - logs[:, low]
        if 0 < np.nanmean(ranges) < _WIDEST_RANGE * move:
            return inside.tolist()
    return []


def _has_volume(values: Array, price: int) -> bool:
    """Whether some column holds whole numbers that change far more than the price does."""
    whole = ((values % 1 == 0) | np.isnan(values)).all(axis=0)
    change = np.nansum(np.abs(np.diff(np.log1p(np.abs(values)), axis=0)), axis=0)
    return bool((whole & (change > 5 * change[price])).any())


def _adjusted(logs: Array, close: int, columns: list[int]) -> int | None:
    """The close, or the one column that is the close times a factor that seldom changes. None if unclear."""
    twins = []
    for at in columns:
        factor = logs[:, at] - logs[:, close]
        factor = factor[np.isfinite(factor)]
        steady = np.abs(np.diff(factor)) <= 0.05 * np.abs(np.diff(logs[:, close])).mean()
        if len(factor) > 2 and steady.mean() > 0.7:
            twins.append((at, factor))
    # An adjustment is 1 on the last day or the first. A market cap or a P/E also follows the close.
    if any(min(abs(factor[0]), abs(factor[-1])) > 0.01 for _, factor in twins):
        return None
    changed = [(at, factor) for at, factor in twins if np.abs(factor).max() > 1e-6]
    if len(changed) != 1:
        return None if changed else close
    # Small dividends leave both within the day's range. They make the adjusted close grow the faster.
    at, factor = changed[0]
    return at if factor[-1] > factor[0] or np.abs(factor).max() > 0.1 else close
