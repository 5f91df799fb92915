"""Signals and categories: each asset's latest value or label on each of the market's bars."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import DataError, listing
from blresearch.core.spans import to_bars
from blresearch.io import Schema, is_undated, load, names, units
from blresearch.io.membership import read_categories
from blresearch.market.as_of import AsOf, Axes, as_of, cutoffs
from blresearch.market.panel import Dated

# In days. A signal lasts twice the longest of its asset's last few intervals, within these bounds.
_SHORTEST_LIFE, _LONGEST_LIFE = 31, 735
_FIRST_LIFE = 457  # Fifteen months, which outlasts the first value of an annual series.
_INTERVALS = 4
_MOST_COMPARED = 300


def align_signal(
    axes: Axes, name: str, value: object, lag: int | str, max_age: int | str | None
) -> tuple[Dated, pd.Index]:
    """A signal and its columns: the market's assets if it names any of them, else its own."""
    what = f"the signal {name!r}"
    if is_undated(value):
        remedy = "Date each value by when it was known."
        raise DataError(f"There are no dates in {what}, which would be look-ahead. {remedy}")
    if isinstance(value, pd.Series) and value.name is None:
        value = value.rename(name)
    table, source, *_ = load(value, Schema(f"signal {name!r}", generic=(names.plain(name), "value")))
    infinite = np.isinf(table.to_numpy())
    if infinite.any():  # Ratios divide by zero now and then.
        detail = f"Infinite values in {what} count as missing: {units.first_cell(table, infinite)}."
        axes.note(table.index[infinite.any(axis=1)][0], "infinite_signal", None, detail)
        table = table.mask(infinite)
    units.extremes(table, source)
    columns = table.columns.rename(None)
    by_asset = columns.equals(axes.assets.index) or any(
        label in axes.everything for label in names.respell(columns, axes.everything.names)
    )
    expires = max_age is not None or (by_asset and len(table) > 1)
    fate = "is too old to last until" if expires else "is carried on to"
    axes.note_early_end(table.index, "stale_signal", what, fate)
    if by_asset:
        table, columns = axes.by_asset(table, what), axes.assets.index
    elif len(columns) == len(axes.everything) > 6:
        detail = (
            f"No column of {what} names an asset (its first is {str(columns[0])!r}), so it is kept as "
            "market-wide series. If it is meant per asset, label it as the prices are."
        )
        axes.note(None, "unmatched_signal", None, detail)
    joined, given = axes.join(table.index, source, lag), ~np.isnan(table.to_numpy())
    lapses = _lapses(axes, table.index, given, joined, lag, max_age) if expires else []
    carried = table.ffill() if (given[:-1] > given[1:]).any() else table
    signal = joined.take(carried.to_numpy(), changes=[start for start, _, _ in lapses])
    for start, stop, column in lapses:
        signal.values[signal.rows[start] : signal.rows[stop - 1] + 1, column] = np.nan
    return signal, columns


def _lapses(
    axes: Axes, dates: pd.DatetimeIndex, given: Mask, joined: AsOf, lag: int | str, max_age: int | str | None
) -> list[tuple[int, int, int]]:
    """The start, the stop and the column of each stretch of bars on which the latest value is too old.

    A value lasts `max_age` from its publication, or else until its updates seem to have stopped.
    """
    days, seen = (each.to_numpy().astype("M8[D]").astype(float) for each in (dates, cutoffs(axes, lag)))
    life = None if max_age is None else to_bars(max_age, axes.periods_per_year) + 1
    stops = None if life is None else as_of(dates, axes, lag, life).stop

    def after(rows: Positions) -> list[list[int]]:
        stale = seen.searchsorted(days[rows] + _lives(days, rows), "right") if stops is None else stops[rows]
        renewed = np.append(joined.start[rows[1:]], joined.bars)[: len(rows)]
        return np.column_stack([stale, renewed])[stale < renewed].tolist()

    shared = after(np.arange(len(dates)))  # Columns without blanks all lapse together.
    return [
        (start, stop, column)
        for column, complete in enumerate(np.asarray(given.all(axis=0)))
        for start, stop in (shared if complete else after(np.flatnonzero(given[:, column])))
    ]


def _lives(days: Array, rows: Positions) -> Array:
    """How many days each of an asset's values lasts, judged by the intervals between those so far."""
    intervals = np.diff(days[rows], prepend=-np.inf)
    longest = intervals = np.where(np.isfinite(intervals), intervals, 0)
    for back in range(1, min(_INTERVALS, len(rows))):
        longest = np.maximum(longest, np.append(np.zeros(back), intervals[:-back]))
    lives = np.clip(2 * longest, _SHORTEST_LIFE, _LONGEST_LIFE)
    lives[:1] = _FIRST_LIFE
    return lives


def align_category(
    axes: Axes, name: str, value: object, aliases: Mapping[str, str]
) -> tuple[Dated, tuple[str, ...]]:
    """The code of each asset's latest label on each bar, and the labels."""
    what = f"the category {name!r}"
    table, spellings = read_categories(name, value, what, axes.everything, aliases)
    carried = np.array(axes.by_asset(table, what, -1), np.int16, order="C")
    for above, row in pairwise(carried):  # A blank takes the code above it.
        np.copyto(row, above, where=row < 0)
    changed = np.append(True, (carried[1:] != carried[:-1]).any(axis=1))
    dated = axes.join(table.index[changed], what).take(carried[changed], -1)
    codes, labels = _by_first_use(dated.values, spellings)
    for rare, common in _near_misses(codes, labels):
        detail = (
            f"In {what}, {rare!r} is a group of its own. If it means {common!r}, give "
            f'category_aliases={{"{rare}": "{common}"}}.'
        )
        axes.note(None, "similar_labels", None, detail)
    if len(lacking := axes.assets.index[codes[-1] < 0]):
        detail = f"There is no label in {what} for {len(lacking):,} of the assets: {listing(lacking)}."
        axes.note(None, "no_label", None, detail)
    return Dated(codes, dated.rows), labels


def _by_first_use(codes: NDArray[np.int16], labels: list[str]) -> tuple[NDArray[np.int16], tuple[str, ...]]:
    """The codes numbered in the order of their first date, so that none tells of a label still to come."""
    order: dict[int, None] = {}
    for row in codes[np.append(True, (codes[1:] != codes[:-1]).any(axis=1))]:
        order |= dict.fromkeys(sorted(np.unique(row[row >= 0]).tolist(), key=labels.__getitem__))
    lookup = np.full(len(labels) + 1, -1, np.int16)
    lookup[list(order)] = np.arange(len(order))
    return lookup[codes], tuple(labels[code] for code in order)


def _near_misses(latest: NDArray[np.int16], labels: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each rare label that is spelt almost as a common one, with that one."""
    counts = np.zeros(len(labels), int)
    for code in range(len(labels) if len(labels) <= _MOST_COMPARED else 0):
        counts[code] = np.count_nonzero((latest == code).any(axis=0))
    common = [label for label, count in zip(labels, counts, strict=True) if count >= 10]
    for label, count in zip(labels, counts, strict=True):
        if count <= 2 and len(label) > 5 and not any(map(str.isdigit, label)):
            yield from ((label, match) for match in get_close_matches(label, common, 1, 0.85))
