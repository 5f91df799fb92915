"""Caps, signals, volumes and categories, each carried from its own calendar to the market's bars."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions, blocks
from blresearch.core.errors import DataError
from blresearch.core.spans import is_daily
from blresearch.market.as_of import Calendar, as_of, cutoffs
from blresearch.market.bars import usual_days
from blresearch.market.listings import Listings
from blresearch.market.panel import Dated, private

_MOST_PATCHED = 30  # Bars in a row without a cap.
# In days. A signal lasts twice the longest of its asset's last few intervals, within these bounds.
_SHORTEST_LIFE, _LONGEST_LIFE = 31, 735
_FIRST_LIFE = 457  # Fifteen months, which outlasts the first value of an annual series.
_INTERVALS = 4
Unit = Literal["value", "shares"]
# Listed stocks trade ten times this share of their cap in a year, or more. A count of shares is smaller
# than their value by the price.
_LEAST_TURNOVER = 0.05
_MOST_COMPARED = 300


def carry_caps(
    table: pd.DataFrame, what: str, lag: int | str, calendar: Calendar, listings: Listings
) -> Array:
    """Each asset's latest published cap, moved by its returns since the date of that report.

    A value that repeats the one before it has been filled in, and is no new report.
    """
    values, joined = table.to_numpy(), calendar.join(table.index, what, lag)
    latest, stood = joined.rows, _bars_of(joined.known, calendar)
    fresh, listed = _fresh(values), listings.observed | listings.priced
    bars = np.arange(len(latest))
    same_day = (latest >= 0) & (stood[latest] == bars)
    if same_day.all() and np.array_equal(latest, latest[0] + bars):
        rows = slice(latest[0], latest[-1] + 1)
        if (caps := _patched(values[rows], fresh[rows], listed, listings.returns)) is not None:
            return caps
    caps = _growth(listings.returns)
    np.multiply.accumulate(caps, axis=0, out=caps)
    shares = np.empty(values.shape)  # In units of each asset's total-return index.
    for block in blocks(values.shape):
        reported = np.where(fresh[:, block], values[:, block] / caps[stood, block], np.nan)
        shares[:, block] = pd.DataFrame(reported, copy=False).ffill().to_numpy()
    for rows in blocks(caps.shape[::-1]):
        reports, today = latest[rows], np.flatnonzero(same_day[rows])
        moved = np.where(listed[rows] & (reports >= 0)[:, None], caps[rows] * shares[reports], np.nan)
        moved[today] = np.where(fresh[reports[today]], values[reports[today]], moved[today])
        caps[rows] = moved
    return caps


def _patched(values: Array, fresh: Mask, listed: Mask, returns: Array) -> Array | None:
    """The caps from a table with a row for each bar, if it lacks a report for only a few bars at a time."""
    caps, fresh = private(values), np.ascontiguousarray(fresh)
    if np.array_equal(fresh, listed) and np.array_equal(fresh, caps == caps):
        return caps
    caps, size = caps if caps.flags.writeable else caps.copy(), values.shape[1]
    np.copyto(caps, np.nan, where=~fresh)
    flat, cells = caps.reshape(-1), np.flatnonzero(listed > fresh)
    if len(cells) > caps.size // 20 or (cells < size).any():
        return None
    for _ in range(_MOST_PATCHED):
        flat[cells] = flat[cells - size] * _growth(returns.take(cells))
        cells = cells[np.isnan(flat[cells])]
    return None if len(cells) else caps


def _growth(returns: Array) -> Array:
    """1 + the returns. After a total loss the index goes on, in case the name is listed again."""
    growth = returns + 1.0
    np.copyto(growth, 1.0, where=growth <= 0)
    return growth


def _fresh(values: Array) -> Mask:
    """Which values are new reports."""
    fresh, repeats = values == values, values[1:] == values[:-1]
    holed = np.flatnonzero((fresh[1:] > fresh[:-1]).sum(axis=0) + fresh[0] > 1)
    for block in blocks((len(values), len(holed))):
        some = values[:, holed[block]]
        fresh[1:, holed[block]] &= some[1:] != pd.DataFrame(some[:-1], copy=False).ffill().to_numpy()
    fresh[1:] &= ~repeats
    # In a series that changes on every row, one repeat is a coincidence of rounding.
    fresh[2:] |= fresh[1:-1] & fresh[:-2] & repeats[1:]
    return np.asarray(fresh)


def _bars_of(days: pd.DatetimeIndex, calendar: Calendar) -> Positions:
    """The bar at whose prices each report was made: the last daily one, or the nearest coarser one."""
    closes = calendar.dates
    if is_daily(calendar.periods_per_year):
        return np.maximum(closes.searchsorted(days, "right") - 1, 0)
    return (closes[:-1] + (closes[1:] - closes[:-1]) / 2).searchsorted(days)


def carry_signal(
    table: pd.DataFrame, what: str, lag: int | str, calendar: Calendar, max_age: int | None, expires: bool
) -> Dated:
    """Each column's latest value on each bar, from `lag` after its date.

    One that `expires` is dropped `max_age` bars after it is published, or else once its updates have stopped.
    """
    values, joined = table.to_numpy(), calendar.join(table.index, what, lag)
    given = values == values
    lapses: list[tuple[int, int, int]] = []
    if expires:
        days, seen = (_day_numbers(each) for each in (table.index, cutoffs(calendar, lag)))
        stops = None if max_age is None else as_of(table.index, calendar, lag, max_age + 1).stop
        complete = given.all(axis=0)
        shared: Any = None  # Columns without blanks all lapse together.
        for column in range(values.shape[1]):
            if shared is None or not complete[column]:
                rows = np.flatnonzero(given[:, column])
                if stops is None:
                    stale = seen.searchsorted(days[rows] + _lives(days, rows), "right")
                else:
                    stale = stops[rows]
                renewed = np.append(joined.start[rows[1:]], joined.bars)[: len(rows)]
                spans = np.column_stack([stale, renewed])[stale < renewed].tolist()
                shared = spans if complete[column] else shared
            lapses += [(start, stop, column) for start, stop in (shared if complete[column] else spans)]
    if _has_holes(given):
        values = table.ffill().to_numpy()
    signal = joined.take(values, changes=[start for start, _, _ in lapses])
    for start, stop, column in lapses:
        signal.values[signal.rows[start] : signal.rows[stop - 1] + 1, column] = np.nan
    return signal


def _day_numbers(dates: pd.DatetimeIndex) -> Array:
    return dates.to_numpy().astype("datetime64[D]").astype(float)


def _has_holes(given: Mask) -> bool:
    return bool((given[:-1] > given[1:]).any())


def _lives(days: Array, rows: np.ndarray) -> Array:
    """How many days each of an asset's values lasts, judged by the intervals between those so far."""
    intervals = np.diff(days[rows], prepend=-np.inf)
    longest = intervals = np.where(np.isfinite(intervals), intervals, 0)
    for back in range(1, min(_INTERVALS, len(rows))):
        longest = np.maximum(longest, np.append(np.zeros(back), intervals[:-back]))
    lives = np.clip(2 * longest, _SHORTEST_LIFE, _LONGEST_LIFE)
    lives[:1] = _FIRST_LIFE
    return lives


def traded_value(
    table: pd.DataFrame, what: str, unit: Unit | None, calendar: Calendar, prices: Array | None
) -> NDArray[np.float32]:
    """The volumes of the days in each bar, summed, and valued at the bar's price if they are in shares."""
    if unit == "shares" and prices is None:
        raise DataError(
            f"The volumes in {what} are in shares, and a market of returns has no prices to value them at. "
            "Multiply them by the prices, and give the traded value."
        )
    step, bar = usual_days(table.index), usual_days(calendar.dates)
    if step > 1.5 * bar + 1:
        apart = f"are {step:g} days apart, and the bars {bar:g}" if len(table) > 1 else "have one date"
        raise DataError(f"The volumes in {what} {apart}. Give the value traded in each bar.")
    joined = calendar.join(table.index, what)
    starts = np.append(0, joined.rows + 1)
    starts[0] = min(joined.known.searchsorted(calendar.opens[0], "right"), starts[1])
    covered = np.flatnonzero(np.diff(starts))
    if not len(covered):
        raise DataError(f"The volumes in {what} end on {table.index[-1]:%Y-%m-%d}, before the market starts.")
    values = table.to_numpy()[: starts[-1]]
    volumes = np.full((len(calendar.dates), values.shape[1]), np.nan, np.float32)
    for block in blocks(values.shape):
        part = values[starts[covered], block]
        if len(covered) < starts[-1] - starts[0]:
            known = np.logical_or.reduceat(~np.isnan(values[:, block]), starts[covered])
            part = np.where(known, np.add.reduceat(np.nan_to_num(values[:, block]), starts[covered]), np.nan)
        volumes[covered, block] = (
            part * prices[covered, block] if prices is not None and unit == "shares" else part
        )
    return volumes


def check_unit(
    table: pd.DataFrame, what: str, volumes: NDArray[np.float32], caps: Array | None, periods: float
) -> None:
    """Refuse volumes that look like counts of shares."""
    sample = table.to_numpy()[:: len(table) // 64 + 1]
    varied = sample[:, np.fmax.reduce(sample, axis=0) > np.fmin.reduce(sample, axis=0)]
    varied = varied[varied > 0]
    reason = None
    if len(varied) and np.mean(varied % 1 == 0) > 0.5:
        reason = "are whole numbers, like counts of shares"
    elif caps is not None:
        rows = slice(None, None, len(caps) // 64 + 1)
        known = (volumes[rows] > 0) & (caps[rows] > 0)
        if (
            known.any()
            and (share := periods * np.median(volumes[rows][known] / caps[rows][known])) < _LEAST_TURNOVER
        ):
            reason = f"come to only {share:.2%} of the caps in a year, like counts of shares"
    if reason:
        raise DataError(
            f'The volumes in {what} {reason}. Give volumes_in="shares" to multiply them by the prices, or '
            'volumes_in="value" if they are already money.'
        )


def carry_codes(codes: NDArray[np.int16]) -> NDArray[np.int16]:
    """`codes` with each blank given the code above it."""
    codes = np.array(codes, order="C")
    for above, row in pairwise(codes):
        np.copyto(row, above, where=row < 0)
    return codes


def by_first_use(codes: NDArray[np.int16], labels: list[str]) -> tuple[NDArray[np.int16], tuple[str, ...]]:
    """The codes numbered in the order of their first date, so that none tells of a label still to come."""
    order: dict[int, None] = {}
    for row in codes[np.append(True, (codes[1:] != codes[:-1]).any(axis=1))]:
        order |= dict.fromkeys(sorted(np.unique(row[row >= 0]).tolist(), key=labels.__getitem__))
    lookup = np.full(len(labels) + 1, -1, np.int16)
    lookup[list(order)] = np.arange(len(order))
    return lookup[codes], tuple(labels[code] for code in order)


def near_misses(latest: NDArray[np.int16], labels: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each rare label that is spelt almost as a common one, with that one."""
    counts = np.zeros(len(labels), int)
    for code in range(len(labels) if len(labels) <= _MOST_COMPARED else 0):
        counts[code] = np.count_nonzero((latest == code).any(axis=0))
    common = [label for label, count in zip(labels, counts, strict=True) if count >= 10]
    for label, count in zip(labels, counts, strict=True):
        if count <= 2 and len(label) > 5 and not any(map(str.isdigit, label)):
            yield from ((label, match) for match in get_close_matches(label, common, 1, 0.85))
