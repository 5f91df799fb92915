"""Signals on the market's bars. A value holds until the next, or until it is too old."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask
from blresearch.data.market.as_of import as_of, cutoffs
from blresearch.data.market.calendar import Calendar
from blresearch.data.market.dated import Dated

# In days. A value lasts twice the longest of its asset's last few intervals, within these bounds.
_SHORTEST_LIFE, _LONGEST_LIFE = 31, 735
_FIRST_LIFE = 457  # Fifteen months, which outlasts the first value of an annual series.
_INTERVALS = 4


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
